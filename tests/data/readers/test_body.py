"""Reading a request body for a model."""

import gzip
from datetime import datetime
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from latentry.api.errors import AmbiguousFile, BadRequest, InvalidInput, TooLarge, UnsupportedMediaType
from latentry.data.readers.body import read_body
from latentry.data.readers.budget import RequestBudget
from latentry.data.schema import Column, TableSchema

SCHEMA = TableSchema(
    columns=[Column(name="x", kind="number"), Column(name="plan", kind="category", values=["basic", "pro"])]
)
ARROW = "application/vnd.apache.arrow.stream"


def arrow(table, new=pa.ipc.new_stream):
    """A table as a compressed Arrow stream."""
    file = BytesIO()
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(table)
    return file.getvalue()


def arrow_file(table):
    """A table as a compressed Arrow IPC file."""
    return arrow(table, pa.ipc.new_file)


def parquet(table):
    """A table as a compressed Parquet file."""
    file = BytesIO()
    pyarrow.parquet.write_table(table, file, compression="zstd")
    return file.getvalue()


@pytest.mark.parametrize(
    "body", [b"id,plan,x\n007,proo,1.5\n", b"Title\n\nID; Plan; x; id\n1; proo; 1,5; 007\n"]
)
def test_a_csv_body_echoes_ids_and_names_unknown_categories_by_line(body):
    rows = read_body(body, "text/csv; charset=utf-8", SCHEMA, keep=["id"])
    assert (rows.values.tolist(), rows.kept) == ([[1.5, -1]], {"id": ["007"]})
    assert f"Line {len(body.splitlines())} of the body, column 'plan'" in rows.warnings[-1] + rows.warnings[0]


def test_the_training_file_settles_what_a_body_leaves_in_doubt():
    schema = TableSchema(
        columns=[
            Column(name="x", kind="number", decimal=","),
            Column(name="day", kind="datetime", day_first=True),
        ]
    )
    assert read_body(b"x;day\n1.234;03/04/2024\n", "text/csv", schema).values.tolist() == [[1234, 1712102400]]
    assert read_body(b"x,day\n1.234,03/04/2024\n", "text/csv", schema).values.tolist() == [
        [1.234, 1712102400]
    ]
    with pytest.raises(AmbiguousFile):
        read_body(b"x;plan\n1,234;pro\n", "text/csv", SCHEMA)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"x,plan\n", "no rows"),
        (b"x,plan\n1,pro\nabc,pro\n", "Line 3 of the body, column 'x': 'abc' is not a number"),
        (b"x,plan\n45%,pro\n", "'45%' is not a number"),
        (b"x,plan\ninf,pro\n", "Line 2 of the body, column 'x': inf"),
        (b"x,plan\n1,pro\n2\n", "Line 3 of the body has 1 cells"),
        (b"x,plna\n1,pro\n", "no column 'plan'; did you mean 'plna'"),
    ],
)
def test_a_bad_csv_body_is_refused_with_its_place(body, message):
    with pytest.raises(InvalidInput, match=message):
        read_body(body, "text/csv", SCHEMA)


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("write", [arrow, arrow_file, parquet])
def test_binary_bodies_are_read_by_name(write, count):
    table = pa.table({"plan": pa.array(["pro"] * count).dictionary_encode(), "x": [2] * count})
    assert read_body(write(table), ARROW, SCHEMA).values.tolist() == [[2, 1]] * count


@pytest.mark.parametrize("write", [arrow, arrow_file, parquet])
@pytest.mark.parametrize(
    "columns",
    [
        {"x": np.zeros(100_000), "plan": pa.nulls(100_000, pa.string())},
        {"x": [0], "plan": ["a" * 1_000_000]},
        {"x": np.zeros(400), "plan": pa.DictionaryArray.from_arrays([0] * 400, ["a" * 1000])},
    ],
    ids=["many rows", "long text", "repeated text"],
)
def test_a_small_body_cannot_unpack_without_bound(write, columns):
    with pytest.raises(TooLarge, match="unpacks to over"):
        read_body(write(pa.table(columns)), ARROW, SCHEMA, budget=RequestBudget(1000))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_csv_body_has_a_limit_too(pack):
    with pytest.raises(TooLarge):
        read_body(pack(b"x,plan\n" + b"1,pro\n" * 10_000), "text/csv", SCHEMA, budget=RequestBudget(1000))


@pytest.mark.parametrize("write", [arrow, arrow_file, parquet])
def test_a_body_that_is_cut_short_is_the_callers_fault(write):
    body = write(pa.table({"x": [1.5], "plan": ["pro"]}))
    for length in range(0, len(body) - 8, 13):
        with pytest.raises(BadRequest):
            read_body(body[:length], ARROW, SCHEMA)


def test_the_wrong_kind_of_body_is_refused():
    with pytest.raises(UnsupportedMediaType, match="text/csv"):
        read_body(b"<a/>", "application/xml", SCHEMA)
    with pytest.raises(InvalidInput, match="takes a table, not an image"):
        read_body(b"", "image/png", SCHEMA)


@pytest.mark.parametrize(
    ("nanoseconds", "kept"), [(1000, datetime(1970, 1, 1, 0, 0, 0, 1)), (1, "1970-01-01 00:00:00.000000001")]
)
def test_a_kept_time_loses_no_nanosecond(nanoseconds, kept):
    table = pa.table({"x": [1], "plan": ["pro"], "at": pa.array([nanoseconds], pa.timestamp("ns"))})
    assert read_body(arrow(table), ARROW, SCHEMA, keep=["at"]).kept == {"at": [kept]}


@pytest.mark.parametrize(
    ("write", "media_type"), [(arrow, ARROW), (lambda table: table.to_pandas().to_csv().encode(), "text/csv")]
)
def test_a_quick_read_takes_a_few_rows_and_refuses_many(write, media_type):
    table = pa.table({"x": [1.5] * 2000, "plan": ["pro"] * 2000})
    assert read_body(write(table[:1]), media_type, SCHEMA, quick=True).values.tolist() == [[1.5, 1]]
    with pytest.raises(TooLarge):
        read_body(write(table), media_type, SCHEMA, quick=True)


def test_a_quick_read_refuses_text_that_needs_the_general_reader():
    with pytest.raises(TooLarge):
        read_body(b"Title\n\nx,plan\n1,pro\n", "text/csv", SCHEMA, quick=True)


def test_unknown_categories_are_counted_to_a_long_bodys_end():
    count = 600_000  # several chunks
    table = pa.table({"x": np.zeros(count), "plan": ["pro"] * (count - 7) + ["gold"] * 7})
    rows = read_body(arrow(table), ARROW, SCHEMA)
    assert [(at, dict(cells)) for at, cells in rows.unknown] == [(1, {"gold": 7})]


def test_a_cell_that_looks_like_a_flag_is_quoted_as_it_is():
    with pytest.raises(InvalidInput, match="'see --sheet 2' is not a number"):
        read_body(b"x,plan\n1,pro\nsee --sheet 2,pro\n3,pro\n", "text/csv", SCHEMA)
