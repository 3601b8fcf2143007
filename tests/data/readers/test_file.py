"""Reading a file for a model, a chunk at a time."""

import numpy as np
import pytest

from latentry.api.errors import InvalidInput
from latentry.data.readers.file import read_chunks
from latentry.data.readers.tables import delimited
from latentry.data.schema import Column, TableSchema

SCHEMA = TableSchema(
    columns=[Column(name="x", kind="number"), Column(name="plan", kind="category", values=["basic", "pro"])]
)


@pytest.fixture
def small_pieces(monkeypatch):
    """Text files go to the general reader, in the smallest pieces that it takes."""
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


def test_an_empty_row_among_the_others_is_named_since_it_shifts_the_results(saved):
    (chunk,) = read_chunks(saved("x,plan\n1,pro\n,\n2,pro\n,\n\n"), SCHEMA)
    assert (len(chunk.values), chunk.warnings) == (2, ["Set aside as not data: line 3 (empty)."])


def test_a_column_to_keep_that_is_absent_gets_a_suggestion(saved):
    with pytest.raises(InvalidInput, match="no column 'nam' to keep; did you mean 'name'"):
        list(read_chunks(saved("name,x,plan\na,1,pro\n"), SCHEMA, keep=["nam"]))


def test_an_array_file_gives_the_same_rows_by_either_way(tmp_path):
    schema = TableSchema(columns=[Column(name=name, kind="number") for name in "xy"])
    np.save(tmp_path / "a.npy", np.asfortranarray([[1, 2], [3, np.nan]], ">f4"))
    for chunk_rows in (None, 2):
        (chunk,) = read_chunks(tmp_path / "a.npy", schema, chunk_rows=chunk_rows)
        np.testing.assert_array_equal(chunk.values, [[1, 2], [3, np.nan]])
        assert chunk.form == "arrays"
