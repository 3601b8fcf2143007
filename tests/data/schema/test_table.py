"""`TableSchema`: encoding rows in every form, decoding them, and the errors."""

import subprocess
import sys
from datetime import datetime
from math import inf, nan
from uuid import UUID

import numpy as np
import orjson
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from latentry.api.errors import InvalidInput, NotAcceptable
from latentry.data.schema import Column, Schema, TableSchema

SCHEMA = TableSchema(
    columns=[
        Column(name="age", kind="integer", typical=40),
        Column(name="spend", kind="number", decimal=","),
        Column(name="plan", kind="category", values=["basic", "pro"]),
        Column(name="active", kind="boolean", values=["No", "Yes"]),
        Column(name="joined", kind="datetime", date_format="%d/%m/%Y", day_first=True, resolution=86400),
    ]
)
NUMERIC = TableSchema(
    columns=[Column(name="x", kind="number"), Column(name="code", kind="category", values=[10, 20, 490])]
)
PLAIN = TableSchema(columns=[Column(name="x", kind="number"), Column(name="y", kind="number")])
ROW = {"age": 41, "spend": 12.5, "plan": "pro", "active": "Yes", "joined": "03/04/2024"}
ENCODED = [41, 12.5, 1, 1, 1712102400]

# A few rows and many rows take different paths.
batch_sizes = pytest.mark.parametrize("count", [1, 50])


@batch_sizes
def test_objects_are_matched_by_name_in_any_order_with_extras(count):
    rows = SCHEMA.encode([{"note": "hi", **dict(reversed(ROW.items()))}] * count)
    assert rows.values.tolist() == [ENCODED] * count
    assert (rows.form, rows.warnings) == ("objects", [])


@batch_sizes
@pytest.mark.parametrize("row", [ROW, list(ROW.values())])
def test_rows_come_back_in_their_form_and_as_training_formatted_them(row, count):
    rows = SCHEMA.encode([row] * count)
    assert orjson.dumps(SCHEMA.to_json(rows.values, rows.form)) == orjson.dumps([row] * count)


@batch_sizes
@pytest.mark.parametrize("frame", [pa.Table.from_pylist, pd.DataFrame, pl.DataFrame])
def test_frames_give_the_same_values_as_objects(frame, count):
    typed = ROW | {"active": True, "joined": datetime(2024, 4, 3)}
    assert SCHEMA.encode(frame([typed] * count)).values.tolist() == [ENCODED] * count


@batch_sizes
def test_text_cells_are_read_as_training_cells_were(count):
    row = {"age": " 41 ", "spend": "12,5", "plan": " pro", "active": "YES", "joined": "2024-04-03"}
    for inputs in ([row] * count, pa.Table.from_pylist([row] * count)):
        assert SCHEMA.encode(inputs).values.tolist() == [ENCODED] * count


@batch_sizes
@pytest.mark.parametrize("missing", [None, "", " ", "?", "NA", nan])
def test_a_missing_value_is_nan_in_every_kind_of_column_and_comes_back_as_null(missing, count):
    rows = SCHEMA.encode([dict.fromkeys(ROW, missing)] * count)
    assert np.isnan(rows.values).all()
    assert SCHEMA.to_json(rows.values, "arrays")[0] == [None] * 5


@batch_sizes
def test_a_number_that_marks_a_missing_value_is_missing_in_every_form(count):
    schema = TableSchema(columns=[Column(name="x", kind="number", gaps=["-999"])])
    for inputs in ([[-999]] * count, [["-999.0"]] * count, np.full((count, 1), -999)):
        assert np.isnan(schema.encode(inputs).values).all()


@batch_sizes
def test_an_unknown_category_is_named_once(count):
    rows = SCHEMA.encode([ROW | {"plan": "proo"}] * count, first_row=7)
    assert rows.values[0, 2] == -1
    assert rows.warnings == [
        "Row 7, column 'plan': 'proo' is treated as an unknown category; did you mean 'pro'?"
    ]


def test_warnings_are_bounded():
    rows = SCHEMA.encode([ROW | {"plan": f"plan {index}"} for index in range(500)])
    assert len(rows.warnings) == 11


def test_a_category_guarded_against_spreadsheets_is_recognised():
    schema = TableSchema(columns=[Column(name="op", kind="category", values=["=x", "y"])])
    assert schema.encode([["'=x"]]).values.tolist() == [[0]]


def test_kept_columns_are_echoed_exactly():
    assert SCHEMA.encode([ROW | {"id": "007"}], keep=["id", "age"]).kept == {"id": ["007"], "age": [41]}


@batch_sizes
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": "forty"}, "column 'age': 'forty' is not a number"),
        ({"age": True}, "column 'age': True is not a number"),
        ({"age": [1]}, r"column 'age': \[1\] is not a number"),
        ({"age": "1_0"}, "column 'age': '1_0' is not a number"),
        ({"spend": "12.5"}, "column 'spend': '12.5' is not a number; write it like 12,5"),
        ({"spend": inf}, "column 'spend': inf is infinite or too large"),
        ({"spend": 1e39}, r"column 'spend': 1e\+39 is infinite or too large"),
        ({"age": 10**400}, "column 'age': inf is infinite or too large"),
        ({"plan": {"a": 1}}, "column 'plan': .* is not a category"),
        ({"active": [1]}, "column 'active': .* is not a boolean; use Yes or No"),
        ({"joined": "12/25/2024"}, "column 'joined': .* is not a date; write it like 31/01/2024"),
        ({"joined": 2024}, "column 'joined': 2024 is not a date"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(change, message, count):
    with pytest.raises(InvalidInput, match=f"Row {count}, {message}"):
        SCHEMA.encode([ROW] * count + [ROW | change])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "no rows"),
        (np.empty((0, 2)), "no rows"),
        ({"x": 1}, "must be a list of rows"),
        ([1, 2], "Row 0 is 1; make it an object or an array"),
        ([[1, 2], [1]], "Row 1 has 1 cells but the model takes 2; send x, y"),
        ([[1, 2], {"x": 1}], "Row 1 is .* an array like the first row"),
        ([{"x": 1, "y": 2}, [1, 2]], "Row 1 is .* an object like the first row"),
        ([{"x": 1, "y": 2}, {"x": 1, "Y": 2}], "Row 1 has no column 'y'; did you mean 'Y'"),
        ([{"x": 1}], "Row 0 has no column 'y'; add it"),
        ([{"age": 1}], "Row 0 has no column 'x', nor any other"),
        (pa.table({"x": [1]}), "The table has no column 'y'"),
        (np.zeros((1, 3)), "Row 0 has 3 cells"),
        (np.zeros(2), r"shape \(2,\)"),
        (np.array([[0, 1], [2, -inf]]), "Row 1, column 'y': -inf"),
    ],
)
def test_a_badly_shaped_input_is_refused(inputs, message):
    with pytest.raises(InvalidInput, match=message):
        PLAIN.encode(inputs)


def test_a_plain_matrix_is_not_copied_and_keeps_its_precision():
    matrix = np.array([[1.7e9 + 0.25, nan]])
    assert PLAIN.encode(matrix).values is matrix
    assert (PLAIN.check(matrix), PLAIN.check(np.ones((1, 2)))) == (True, False)


def test_numeric_categories_stay_numbers():
    rows = NUMERIC.encode(np.array([[0.5, 490], [1, 15], [2, nan]], np.float32))
    np.testing.assert_array_equal(rows.values[:, 1], [2, -1, nan])
    np.testing.assert_array_equal(NUMERIC.to_array(rows.values)[:, 1], [490, nan, nan])
    assert NUMERIC.to_json(rows.values, "arrays")[0] == [0.5, 490]


def test_a_table_with_text_cannot_travel_as_an_array():
    with pytest.raises(InvalidInput, match="'plan' holds text"):
        SCHEMA.encode(np.zeros((1, 5)))
    with pytest.raises(NotAcceptable, match="'plan' is not numeric"):
        SCHEMA.to_array(np.array([ENCODED]))


def test_the_words_true_and_false_come_back_as_booleans_but_csv_keeps_their_case():
    schema = TableSchema(columns=[Column(name="on", kind="boolean", values=["FALSE", "TRUE"])])
    values = schema.encode([[True], ["false"], [1]]).values
    assert orjson.dumps(schema.to_json(values, "arrays")) == b"[[true],[false],[true]]"
    assert schema.to_arrow(values).schema.types == [pa.bool_()]
    assert schema.to_arrow(values, formatted=True)["on"].to_pylist() == ["TRUE", "FALSE", "TRUE"]


def test_arrow_has_natural_types_or_the_training_formats():
    values = np.array([[*ENCODED[:4], ENCODED[4] - 3000.0]])
    assert SCHEMA.to_arrow(values).to_pylist() == [ROW | {"joined": datetime(2024, 4, 3)}]
    assert SCHEMA.to_arrow(values).schema.types[0] == pa.int64()
    assert SCHEMA.to_arrow(values, formatted=True).to_pylist() == [ROW | {"age": 41, "spend": "12,5"}]


def test_a_schema_survives_json_and_its_example_is_a_valid_row():
    for schema in (SCHEMA, NUMERIC):
        assert schema.encode([schema.example()]).warnings == []
        assert TypeAdapter(Schema).validate_json(schema.model_dump_json()) == schema


def test_a_changed_copy_forgets_what_the_original_had_cached():
    column = SCHEMA.columns[2]
    assert column.read("team") == -1
    assert column.model_copy(update={"values": ["basic", "pro", "team"]}).read("team") == 2


def test_json_rows_need_neither_arrow_nor_pillow():
    script = """
import sys
from latentry.data.readers.options import ReadOptions
assert "numpy" not in sys.modules
from latentry.data.schema import Column, TableSchema
TableSchema(columns=[Column(name="x", kind="datetime")]).encode([["2024-01-01"]])
assert not {"pyarrow", "PIL"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_id_that_json_has_rounded_is_refused_and_not_echoed():
    (row,) = orjson.loads(b'[{"x": 1, "y": 2, "id": 89014103211118510720}]')
    with pytest.raises(InvalidInput, match=r"Row 0, column 'id': .* send it as text"):
        PLAIN.encode([row], keep=["id"])
    assert PLAIN.encode([row | {"id": 2**64 - 1}], keep=["id"]).kept == {"id": [2**64 - 1]}


def test_a_cell_that_no_reply_could_hold_is_not_kept():
    with pytest.raises(InvalidInput, match="nested too deeply"):
        PLAIN.encode([{"x": 1, "y": 2, "id": orjson.loads("[" * 300 + "]" * 300)}], keep=["id"])
    with pytest.raises(InvalidInput, match="Mars/Gale"):
        PLAIN.encode(
            pa.table({"x": [1], "y": [2], "id": pa.array([0], pa.timestamp("s", "Mars/Gale"))}), keep=["id"]
        )


@batch_sizes
def test_a_uuid_is_its_usual_text(count):
    schema = TableSchema(columns=[Column(name="site", kind="category", values=[str(UUID(int=7))])])
    assert not schema.encode(
        pa.table({"site": pa.array([UUID(int=7).bytes] * count, pa.uuid())})
    ).values.any()


def test_arrow_numbers_of_any_width_keep_every_digit():
    table = pa.table({"x": pa.array([2**24 + 1, None], pa.int32()), "y": pa.array([0.5, None], pa.float32())})
    np.testing.assert_array_equal(
        PLAIN.encode(pa.concat_tables([table, table]).slice(1)).values,
        [[nan, nan], [2**24 + 1, 0.5], [nan, nan]],
    )


def test_a_dictionary_column_is_read_by_the_values_that_its_rows_have():
    x = pa.DictionaryArray.from_arrays([0, None, 0] * 10, ["1.5", "unused"])
    code = pa.DictionaryArray.from_arrays([1, None, 0] * 10, [15, 490])
    rows = NUMERIC.encode(pa.table({"x": x, "code": code}))
    np.testing.assert_array_equal(rows.values, [[1.5, 2], [nan, nan], [1.5, -1]] * 10)
    assert "15 is treated as an unknown" in rows.warnings[0]
