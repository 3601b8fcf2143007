"""`generate` with `given`: the rows hold the cells, and cells that no row can hold are refused."""

import datetime

import numpy as np
import pytest

from latentry.api.errors import InvalidInput, InvalidOption, UnsupportedOperation
from support.samples import RIDE


def test_cells_are_read_as_any_requests_are_and_come_back_as_they_were_given(rides):
    given = {"payment": "CARD", "fare": "$15", "start": datetime.datetime(2024, 3, 20, 9, 10)}
    plain = {"payment": "card", "fare": 15.0, "start": "2024-03-20 09:10"}
    rows, others = (rides.generate(30, seed=1, given=cells).outputs for cells in (given, plain))
    assert all(row == row | given for row in rows) and len({row["tip"] for row in rows}) > 5
    assert [row | plain for row in rows] == others


def test_the_other_cells_fit_the_given_ones_and_obey_the_rules(rides):
    rows = rides.generate(200, seed=1, given={"zone": "airport", "payment": "cash"}, form="pandas").outputs
    assert set(rows.borough) == {"west"} and not rows.tip.any() and 11 < rows.km.median() < 13
    assert not rides.engine.broken_rules(rides.schema.encode(rows).values).any()


def test_a_seeds_rows_go_on_after_a_skip_and_across_chunks(rides):
    given, count = {"zone": "park"}, rides.engine.chunk_rows + 10
    whole = rides.generate(count, seed=1, given=given, form="pandas").outputs
    rest = rides.generate(20, seed=1, skip=count - 20, given=given, form="pandas").outputs
    assert set(whole.zone) == {"park"}
    np.testing.assert_allclose(rest.km, whole.km[-20:], atol=0.11)


def test_condition_and_gaps_still_apply(shared_store):
    model, given = shared_store.load("customers"), {"active": "yes"}
    west, south = (
        model.generate(300, seed=1, given=given, condition=region, form="pandas").outputs
        for region in ("west", "south")
    )
    assert (west.plan == "=team").mean() > (south.plan == "=team").mean() + 0.1 and west.spend.isna().any()
    assert model.generate(300, seed=1, given=given, gaps=False, form="pandas").outputs.spend.notna().all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"fair": 3}, "no column 'fair'; did you mean 'fare'"),
        ({"id": "r-0-00001"}, "'id' was left out of the model"),
        ({"payment": "csh"}, "no category 'csh'; did you mean 'cash'"),
        ({"payment": "cash" + " " * 1000}, "'payment' has over 100 characters"),
        ({"km": None}, "'km' has a missing value"),
        ({"km": "far"}, "'km': 'far' is not a number"),
        ({"km": [1, 2]}, r"'km': \[1, 2\] is not a number"),
        ({"km": 1e300}, "'km': 1e.300 is infinite or too large"),
        ({"fare": -3}, "break the rule 'fare is positive'"),
        ({"zone": "park", "borough": "west"}, "break the rule 'borough follows from zone'"),
        ({"fare": 20, "total": 5}, "break the rule '(total = fare . tip|tip is not negative)'"),
    ],
)
def test_cells_that_no_row_can_hold_are_refused_with_the_cause(rides, given, message):
    with pytest.raises(InvalidInput, match=message):
        rides.generate(given=given)


def test_a_condition_column_is_pointed_to_its_own_option(shared_store):
    with pytest.raises(InvalidInput, match="give its class as 'condition'"):
        shared_store.load("customers").generate(given={"region": "west"})


@pytest.mark.parametrize("source", ["inputs", "codes"])
def test_rows_come_from_given_cells_or_from_another_source_but_not_both(rides, source):
    with pytest.raises(InvalidOption, match=f"not made from '{source}'"):
        rides.generate(given={"km": 2}, **{source: [RIDE] if source == "inputs" else rides.encode(RIDE)})


@pytest.mark.parametrize(
    ("name", "fix"), [("readings", "the default method"), ("digits", "only a model of a table")]
)
def test_a_model_without_the_graph_says_what_to_train(shared_store, name, fix):
    with pytest.raises(UnsupportedOperation, match=fix):
        shared_store.load(name).generate(given={"column_1": 50})
