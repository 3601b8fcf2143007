"""Lines of user, item and rating, however they are named and saved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentry.api.errors import InvalidInput, InvalidOption, TooLarge
from latentry.data.readers.body import read_body
from latentry.data.readers.budget import RequestBudget
from latentry.data.readers.file import read_chunks
from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from support.samples import by_user, ratings

LINES = ratings(range(12), range(9))


def load(data, schema=None, label=(), **columns):
    """Read ratings for training. `columns` name those of the user, the item or the rating."""
    return load_dataset(data, Recipe(method="rbm-cf", options=columns, label=label), schema, grow=True)


def as_objects(schema, values):
    """Encoded rows as `{item: rating}` dicts."""
    return [
        {item: cell for item, cell in row.items() if cell == cell}
        for row in schema.to_json(values, "objects")
    ]


@pytest.fixture(scope="module")
def schema():
    """The schema of `LINES`."""
    return load(LINES).schema


@pytest.mark.parametrize(
    "names",
    [
        {"userId": "userId", "movieId": "movieId", "rating": "rating", "timestamp": "timestamp"},
        {"rating": "Book-Rating", "movieId": "ISBN", "userId": "User-ID"},
        {"timestamp": "when", "movieId": "thing", "rating": "liking", "userId": "reviewerID"},
        {"rating": "a", "userId": "b", "movieId": "c"},
        {"movieId": "product_id", "timestamp": "product_name", "userId": "who", "rating": "stars"},
    ],
)
def test_the_columns_are_found_by_name_or_else_by_their_cells_and_order(names):
    dataset = load(LINES[list(names)].rename(columns=names))
    assert as_objects(dataset.schema, dataset.values) == by_user(LINES)
    assert dataset.schema.item == names["movieId"]


def test_every_format_gives_the_same_data_set(tmp_path):
    halves = LINES.assign(rating=LINES.rating - 0.5)
    halves.to_csv(tmp_path / "a", index=False)
    halves.to_csv(tmp_path / "b", index=False, sep=";", decimal=",")
    halves.to_csv(tmp_path / "c", index=False, sep="\t", header=False)
    halves.to_json(tmp_path / "d", orient="records", lines=True)
    halves.astype(float).to_csv(tmp_path / "f", index=False)
    halves.to_parquet(tmp_path / "e")
    first, *others = map(load, [halves, halves.to_numpy(), *tmp_path.iterdir()])
    assert {dataset.fingerprint for dataset in others} == {first.fingerprint}
    assert first.schema.levels == sorted(set(halves.rating))


def test_unclear_columns_are_asked_for_and_can_be_named():
    vague = LINES.set_axis(list("abcd"), axis=1).assign(d=np.arange(len(LINES)) % 3)
    with pytest.raises(InvalidInput, match="--set user=COLUMN --set item=COLUMN --set rating=COLUMN"):
        load(vague)
    dataset = load(vague, user="a", item="b", rating="c")
    assert as_objects(dataset.schema, dataset.values) == by_user(LINES)
    with pytest.raises(InvalidOption, match="did you mean 'userId'"):
        load(LINES, user="userid")


def test_repeats_blanks_and_users_with_no_ratings_are_dealt_with_and_noted(tmp_path):
    lines = "ann,007,1,uk\nbob,7,2,us\ncy,7,,fr\nann,007,4.3,uk\n,7,5,de\nbob,NA,3,us\n"
    (tmp_path / "r.csv").write_text(f"user,item,rating,land\n{lines}")
    dataset = load(tmp_path / "r.csv", label=["land"])
    assert as_objects(dataset.schema, dataset.values) == [{"007": 4.3}, {"7": 2, "NA": 3}]
    assert dataset.labels["land"].tolist() == ["uk", "us"]
    for note in (
        "3 ratings from 2 to 4.3",
        "passed over: 2",
        "last line counts: 1",
        "no ratings are left out: 1",
    ):
        assert note in dataset.describe()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (LINES.assign(rating=1), "all the same"),
        (LINES.assign(rating=[*LINES.rating[:-1], "good"]), f"Row {len(LINES) - 1} .*'good' is not a number"),
        (LINES.assign(rating=[np.inf, *LINES.rating[1:]]), "Row 0 .*infinite"),
        (LINES[["userId", "movieId"]], "a user, an item and a number"),
    ],
)
def test_what_cannot_be_learned_from_is_refused_with_its_cause(lines, cause):
    with pytest.raises(InvalidInput, match=cause):
        load(lines)


def test_too_many_users_times_items_are_refused_before_they_are_laid_out():
    ids = np.arange(50_000)
    with pytest.raises(TooLarge, match="at most 20,000 users; train on a sample"):
        load(pd.DataFrame({"user": ids, "item": ids, "rating": ids % 5}))


def test_a_fine_scale_gets_even_levels_and_a_retrain_appends_items_and_levels(schema):
    assert len(load(LINES.assign(rating=np.linspace(-10, 10, len(LINES)))).schema.levels) == 21
    grown = load(LINES.assign(movieId=LINES.movieId + 5, rating=LINES.rating.replace(3, 2.5)), schema).schema
    assert grown.items[:9] == schema.items and set(grown.items[9:]) == {"9", "10", "11", "12", "13"}
    assert grown.levels == [*schema.levels, 2.5]


@given(order=st.permutations(range(len(LINES))), size=st.integers(1, 13))
def test_a_users_lines_make_one_row_wherever_they_lie(schema, order, size):
    mixed = LINES.iloc[order]
    chunks = list(read_chunks(mixed, schema, chunk_rows=size))
    assert as_objects(schema, np.concatenate([chunk.values for chunk in chunks])) == by_user(mixed)
    assert [user for chunk in chunks for user in chunk.kept["userId"]] == mixed.userId.unique().tolist()


def test_a_body_may_be_one_users_lines_or_a_row_for_each_user(schema):
    alone = read_body(b"movieId,rating\n1,5\n99,2\n3,9\n", "text/csv", schema)
    assert as_objects(schema, alone.values) == [{"1": 5, "3": 9}]
    assert "'99'" in alone.warnings[0] and "9 is off the scale" in alone.warnings[1]
    wide = read_body(b'{"id":"a","1":5}\n{"id":"b"}\n', "application/x-ndjson", schema, keep=["id"])
    assert (as_objects(schema, wide.values), wide.kept) == ([{"1": 5}, {}], {"id": ["a", "b"]})
    assert wide.warnings == ["Row 1 rates no known item, so it gets the answer for anyone."]


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_the_limit_on_rows_does_not_count_a_bodys_lines(schema, write, tmp_path):
    getattr(LINES, write)(tmp_path / "body")
    body, held = (tmp_path / "body").read_bytes(), []
    budget = RequestBudget(max_rows=12, hold=held.append)
    assert len(read_body(body, "application/vnd.apache.parquet", schema, budget=budget).values) == 12
    assert sum(held) > 80 * len(LINES)


def test_a_line_in_place_of_a_user_is_refused_with_an_example(schema):
    with pytest.raises(InvalidInput, match="one user's ratings by item, such as"):
        schema.encode(LINES.to_dict("records"))
