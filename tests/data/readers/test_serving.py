"""Reading files and request bodies for a model that exists."""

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
from latentry.data.readers.file import read_chunks
from latentry.data.readers.tables import delimited
from latentry.data.schema import Column, TableSchema

SCHEMA = TableSchema(
    columns=[Column(name="x", kind="number"), Column(name="plan", kind="category", values=["basic", "pro"])]
)
ARROW = "application/vnd.apache.arrow.stream"


def arrow(table, new=pa.ipc.new_stream):
    file = BytesIO()
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(table)
    return file.getvalue()


def arrow_file(table):
    return arrow(table, pa.ipc.new_file)


def parquet(table):
    file = BytesIO()
    pyarrow.parquet.write_table(table, file, compression="zstd")
    return file.getvalue()


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE_CHARS", 1)
    monkeypatch.setattr("latentry.data.readers.file.MAX_BYTES", 0)


def test_chunks_keep_their_order_and_their_ids_across_pieces(saved, small_pieces):
    lines = [f'{index:05},"pro",{index},"two\nlines"\n' for index in range(6000)]
    chunks = list(
        read_chunks(saved("id,plan,x,note\n" + "".join(lines)), SCHEMA, keep=["id"], chunk_rows=700)
    )
    assert max(len(chunk.values) for chunk in chunks) == 700
    assert np.concatenate([chunk.values[:, 0] for chunk in chunks]).tolist() == list(range(6000))
    assert [cell for chunk in chunks for cell in chunk.kept["id"]] == [f"{index:05}" for index in range(6000)]


def test_a_decimal_comma_that_first_shows_late_is_understood(saved, small_pieces):
    chunks = list(read_chunks(saved("x;plan\n" + "1;pro\n" * 9000 + "2,5;pro\n"), SCHEMA))
    assert len(chunks) > 1
    assert chunks[-1].values[-1, 0] == 2.5


def test_a_file_cannot_change_its_date_order_half_way(saved, small_pieces):
    schema = TableSchema(columns=[Column(name="day", kind="datetime", day_first=True)])
    with pytest.raises(InvalidInput, match="Line 9002 of data, column 'day'"):
        list(read_chunks(saved("day\n" + "03/04/2024\n" * 9000 + "12/25/2024\n"), schema))


def test_lines_that_are_set_aside_become_warnings(saved):
    (chunk,) = read_chunks(saved("x,plan\n1,pro\n2,pro\nEnd of report\n"), SCHEMA)
    assert chunk.warnings == ["Set aside as not data: line 4 ('End of report')."]


@pytest.mark.parametrize(
    "body", [b"id,plan,x\n007,proo,1.5\n", b"Title\n\nID; Plan; x; id\n1; proo; 1,5; 007\n"]
)
def test_a_csv_body_echoes_ids_and_names_unknown_categories_by_line(body):
    rows = read_body(body, "text/csv; charset=utf-8", SCHEMA, keep=["id"])
    assert (rows.values.tolist(), rows.kept, rows.unknown) == ([[1.5, -1]], {"id": ["007"]}, {(0, 1): "proo"})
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


def test_an_empty_row_among_the_others_is_named_since_it_shifts_the_results(saved):
    (chunk,) = read_chunks(saved("x,plan\n1,pro\n,\n2,pro\n,\n\n"), SCHEMA)
    assert (len(chunk.values), chunk.warnings) == (2, ["Set aside as not data: line 3 (empty)."])


def test_a_column_to_keep_that_is_absent_gets_a_suggestion(saved):
    with pytest.raises(InvalidInput, match="no column 'nam' to keep; did you mean 'name'"):
        list(read_chunks(saved("name,x,plan\na,1,pro\n"), SCHEMA, keep=["nam"]))


@pytest.mark.parametrize(
    ("nanoseconds", "kept"), [(1000, datetime(1970, 1, 1, 0, 0, 0, 1)), (1, "1970-01-01 00:00:00.000000001")]
)
def test_a_kept_time_loses_no_nanosecond(nanoseconds, kept):
    table = pa.table({"x": [1], "plan": ["pro"], "at": pa.array([nanoseconds], pa.timestamp("ns"))})
    assert read_body(arrow(table), ARROW, SCHEMA, keep=["at"]).kept == {"at": [kept]}


def test_an_array_file_gives_the_same_rows_by_either_way(tmp_path):
    schema = TableSchema(columns=[Column(name=name, kind="number") for name in "xy"])
    np.save(tmp_path / "a.npy", np.asfortranarray([[1, 2], [3, np.nan]], ">f4"))
    for chunk_rows in (None, 2):
        (chunk,) = read_chunks(tmp_path / "a.npy", schema, chunk_rows=chunk_rows)
        np.testing.assert_array_equal(chunk.values, [[1, 2], [3, np.nan]])
        assert chunk.form == "arrays"
