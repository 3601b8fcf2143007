"""Inferring a training table's schema: what each column holds, and which are left out."""

import numpy as np
import pandas as pd
import pytest

from latentry.api.errors import AmbiguousFile, InvalidInput, InvalidOption, TooLarge
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.training_set import load_dataset


def table(separator=",", **columns):
    """Delimited text with these columns."""
    rows = max(map(len, columns.values()))
    return pd.DataFrame(columns | {"other": np.arange(rows) % 3 + 5}).to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("cells", "kind", "back"),
    [
        (["1.0", "2", "3e2"], "integer", [1, 2, 300]),
        (["1700000000.25", "1700000100.5"], "number", [1700000000.25, 1700000100.5]),
        (["7", "7"], "integer", [7, 7]),
        (["0", "1", "?"], "boolean", [0, 1, None]),
        (["TRUE", "false"], "boolean", [True, False]),
        (["Y", "N", "y", "Y"], "boolean", ["Y", "N", "Y", "Y"]),
        (["Yes", "Yes"], "boolean", ["Yes", "Yes"]),
        (["F", "F"], "category", ["F", "F"]),
        (["$1,200.50", "-$3"], "number", [1200.5, -3]),
        (["10%", "12.5%"], "number", [10, 12.5]),
        (["5%", "#NV", "10%", "#¡VALOR!"], "integer", [5, None, 10, None]),
        (["01234", "10001"], "category", ["01234", "10001"]),
        (["0", "1", "2", "3+", "3+"], "category", ["0", "1", "2", "3+", "3+"]),
        (["None", "Attached", "NA"], "category", ["None", "Attached", None]),
        (["NA", "ZA", "GB", "FR", "DE", "US"], "category", ["NA", "ZA", "GB", "FR", "DE", "US"]),
        (["+", "-"], "category", ["+", "-"]),
        (["12/25/2024", "1/2/2024"], "datetime", ["12/25/2024", "1/2/2024"]),
        (["03.04.2024", "05.06.2024"], "datetime", ["03.04.2024", "05.06.2024"]),
        (["2024-01-01T10:00+01:00", "2024-01-02T08:30+01:00"], "datetime", None),
    ],
)
def test_a_column_gets_its_kind_and_comes_back_as_written(cells, kind, back, load):
    dataset = load(table(x=cells))
    assert dataset.schema.columns[0].kind == kind
    assert [row["x"] for row in dataset.schema.to_json(dataset.values, "objects")] == (back or cells)


def test_one_late_cell_can_change_the_kind(load):
    dataset = load(table(x=["yes", "no"] * 5000 + ["maybe"], y=["1"] * 10000 + ["2.5"]))
    assert [column.kind for column in dataset.schema.columns[:2]] == ["category", "number"]


def test_text_among_numbers_is_refused_with_the_flags_that_settle_it(load):
    content = table(x=["1.5", "2", "unknown", "4"])
    with pytest.raises(InvalidInput, match=r"Line 4 of data, column 'x': 'unknown' .* --na .* --kind"):
        load(content)
    np.testing.assert_array_equal(load(content, na=["unknown"]).values[:, 0], [1.5, 2, np.nan, 4])
    assert load(content, kind={"x": "category"}).schema.columns[0].values == ["1.5", "2", "4", "unknown"]


@pytest.mark.parametrize("cell", ["inf", "1e39"])
def test_an_infinite_cell_is_named(cell, load):
    with pytest.raises(InvalidInput, match=r"Line 3 of data, column 'x': .* infinite or too large"):
        load(table(x=["1", cell, "3"]))


def test_dates_that_could_go_either_way_need_a_flag_or_another_column(load):
    days = ["03/04/2024", "05/06/2024"]
    with pytest.raises(AmbiguousFile, match=r"Line 2 of data, column 'x': '03/04/2024' .* --date-order"):
        load(table(x=days))
    assert load(table(x=days), date_order="day-first").values[0, 0] == 1712102400
    assert load(table(x=days, y=["12/25/2024", ""])).values[0, 0] == 1709510400


def test_marks_that_could_go_either_way_need_a_flag_or_another_column(load):
    numbers = ["1.234", "2.500"]
    with pytest.raises(AmbiguousFile, match=r"Line 2 of data, column 'x': '1.234' .* --decimal"):
        load(table(";", x=numbers))
    assert load(table(";", x=numbers), decimal=".").values[0, 0] == 1.234
    assert load(table(";", x=numbers, y=["1.000,5", "1"])).values[0, 0] == 1234
    assert load(table(",", x=numbers)).values[0, 0] == 1.234


def test_identifiers_and_free_text_are_left_out_but_distinct_measurements_stay(load):
    shuffled = np.random.default_rng(0).permutation(40)
    dataset = load(
        table(
            row=range(1, 41),
            customerId=shuffled + 1000,
            email=[f"user{index}@example.com" for index in shuffled],
            comment=[f"this is what customer {index} had to say" for index in shuffled],
            blank=[""] * 40,
            salary=shuffled * 997 + 30000,
            year=range(1985, 2025),
            paid=shuffled,
            store_id=shuffled % 4 + 1,
        )
    )
    assert dataset.schema.names == ["salary", "year", "paid", "store_id", "other"]
    assert dataset.schema.columns[3].values == [1, 2, 3, 4]
    assert "Left out comment: free text." in dataset.describe()
    assert [column.name for column in dataset.schema.left_out] == [
        "row",
        "customerId",
        "email",
        "comment",
        "blank",
    ]


def test_scattered_remarks_are_left_out_but_a_sparse_category_stays(load):
    content = table(note=["call Ann", "owes us"] + [""] * 98, fault=["leak", "rust"] * 3 + [""] * 94)
    dataset = load(content)
    assert dataset.schema.names == ["fault", "other"]
    assert "Left out note: nearly empty" in dataset.describe()
    assert "note" in load(content, kind={"note": "category"}).schema.names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,x\n1,x\n", "every column is constant"),
        ("id\n4\n5\n6\n", "id is an identifier"),
        ("a,b\n", "no rows"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused(content, message, load):
    with pytest.raises(InvalidInput, match=message):
        load(content)


def test_a_rare_category_and_integer_codes_are_kept_exactly(load):
    dataset = load(
        table(x=["common"] * 99 + ["rare"], code=[*range(0, 500, 10)] * 2), kind={"code": "category"}
    )
    assert dataset.schema.columns[0].values == ["common", "rare"]
    assert dataset.schema.columns[1].values == list(range(0, 500, 10))


def test_a_vocabulary_is_bounded(load):
    dataset = load(table(x=["common"] * 3000 + [f"v{index}" for index in range(1000)] * 2))
    column = dataset.schema.columns[0]
    assert (len(column.values), column.values[int(dataset.values[0, 0])]) == (500, "common")
    assert (dataset.values[:, 0] == -1).sum() == 1002
    assert "1,002 cells outside its 500 commonest values" in dataset.notes[0]


def test_labels_and_ignored_columns_are_never_inputs(load):
    content = table(
        name=["a", "", "b"], score=[0, 1, 1], skip=["x", "1", "2"], day=[20240131, 20240201, 20240202]
    )
    dataset = load(content, label=["name", "score"], ignore=["skip"], kind={"day": "date"})
    assert (dataset.schema.names, dataset.schema.labels) == (["day", "other"], ["name", "score"])
    assert {name: cells.tolist() for name, cells in dataset.labels.items()} == {
        "name": ["a", None, "b"],
        "score": [0, 1, 1],
    }
    assert dataset.values[0, 0] == 1706659200
    with pytest.raises(InvalidOption, match="did you mean 'score'"):
        load(content, label=["scor"])


def test_a_retrain_keeps_the_order_and_kinds_and_may_grow_a_vocabulary(load, saved):
    schema = load("plan,x\npro,1.5\nbasic,2\n").schema
    path = saved("X;extra;plan\n3;a;team\n4;b;pro\n")
    assert load_dataset(path, schema=schema).values.tolist() == [[-1, 3], [1, 4]]
    grown = load_dataset(path, schema=schema, grow=True)
    assert grown.values.tolist() == [[2, 3], [1, 4]]
    assert (grown.schema.columns[0].values, grown.schema.columns[1].kind) == (
        ["basic", "pro", "team"],
        "number",
    )
    with pytest.raises(InvalidInput, match="no column 'plan'; did you mean 'plans'"):
        load_dataset(saved("plans,x\npro,1\n"), schema=schema)


def test_an_array_keeps_all_its_columns(tmp_path):
    matrix = np.column_stack([np.arange(20), np.linspace(0, 1, 20)])
    np.save(tmp_path / "c.npy", matrix)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(matrix.astype(">f8")))
    for source in (matrix, tmp_path / "c.npy", tmp_path / "fortran.npy"):
        dataset = load_dataset(source)
        assert (dataset.schema.names, dataset.schema.plain) == (["column_1", "column_2"], True)
        np.testing.assert_array_equal(dataset.values, matrix)


def test_a_frame_keeps_the_meaning_of_its_types():
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["2024-01-31 10:30", None], utc=True),
            "plan": pd.Categorical(["a", "b"]),
            "count": pd.array([3, None], "Int64"),
            "wait": pd.to_timedelta([90, 30], "s"),
            7: [1.5, "n/a"],
        }
    )
    dataset = load_dataset(frame, ReadOptions())
    row = {"when": "2024-01-31T10:30:00Z", "plan": "a", "count": 3, "wait": "0:01:30", "7": 1.5}
    assert dataset.schema.to_json(dataset.values, "objects")[0] == row
    np.testing.assert_array_equal(dataset.schema.encode(frame).values, dataset.values)


def test_a_table_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("latentry.data.readers.tables.collect.MAX_TABLE_CELLS", 50)
    with pytest.raises(TooLarge, match="at most 50; train on a sample"):
        load(table(x=range(100)))


def test_the_description_gives_kinds_and_missing_values(load):
    assert load("plan,spend\npro,1.5\nbasic,\n").describe().splitlines() == [
        "2 rows, 2 columns",
        "  plan   category  basic, pro",
        "  spend  number    1 gap (50.0%)",
    ]


def test_a_column_that_is_nearly_all_missing_keeps_its_kind(load):
    assert load(table(x=["NA"] * 20_000 + ["1.5", "2.5"])).schema.columns[0].kind == "number"


def test_any_two_values_can_be_asked_to_be_a_boolean(load):
    dataset = load(table(x=[1, 2, 1]), kind={"x": "boolean"})
    assert dataset.schema.encode([[1, 5], [2, 5]]).values[:, 0].tolist() == [0, 1]
    assert dataset.schema.to_array(dataset.values)[:, 0].tolist() == [1, 2, 1]


def test_categories_that_differ_only_in_case_are_pointed_out(load):
    assert "both 'BASIC' and 'Basic'" in load(table(x=["Basic", "BASIC", "Pro"])).notes[0]
