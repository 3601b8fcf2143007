"""Nested keys become the same columns in every format, and a model finds them in every form of row."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from latentry.api.errors import InvalidInput
from latentry.data.readers.body import read_body
from latentry.data.readers.file import read_chunks
from latentry.data.readers.options import ReadOptions
from latentry.data.readers.tables import json_lines
from latentry.data.readers.training_set import load_dataset

NAMES = ["n", "air.temp", "air.wind.max speed", "point.0", "point.1"]
ROWS = [
    {
        "n": at * 1.5,
        "air": {"id": f"s{at}", "temp": at / 4, "wind": {"max  speed": at % 5 + 0.5} if at % 3 else None},
        "point": [at / 8, -at / 2] if at != 4 else None,
        "tags": ["a", "b"],
    }
    for at in range(30)
]
VALUES = np.array(
    [
        [at * 1.5, at / 4, at % 5 + 0.5 if at % 3 else np.nan, *(row["point"] or [np.nan] * 2)]
        for at, row in enumerate(ROWS)
    ]
)
IDS = {"air.id": [row["air"]["id"] for row in ROWS]}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist]


@pytest.fixture
def lines(tmp_path):
    def save(rows):
        (path := tmp_path / "rows").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return save


@pytest.fixture
def schema(lines):
    return load_dataset(lines(ROWS)).schema


def assert_rows(rows):
    np.testing.assert_array_equal(rows.values, VALUES)
    assert rows.kept == IDS


@pytest.mark.parametrize("form", ["lines", "array", "parquet"])
def test_a_file_is_flattened_for_training_and_for_a_model(lines, form):
    path = lines([ROWS] if form == "array" else ROWS)
    if form == "parquet":
        parquet.write_table(pa.Table.from_pylist(ROWS), path)
    dataset = load_dataset(path)
    assert dataset.schema.names == NAMES and [each.name for each in dataset.schema.left_out] == [
        "air.id",
        "tags",
    ]
    np.testing.assert_array_equal(dataset.values, VALUES)
    assert_rows(*read_chunks(path, dataset.schema, keep=["air.id"], chunk_rows=99))
    assert_rows(read_body(path.read_bytes(), "text/csv", dataset.schema, keep=["air.id"]))


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_is_flattened_alike(schema, frame):
    assert load_dataset(frame(ROWS)).schema == schema
    assert_rows(schema.encode(frame(ROWS), keep=["air.id"]))


def test_a_frames_objects_may_mix_types_under_a_key(schema):
    rows = [row | {"air": row["air"] | {"note": [1, "a"][at % 2]}} for at, row in enumerate(ROWS)]
    assert_rows(schema.encode(pd.DataFrame(rows), keep=["air.id"]))


def test_rows_may_be_nested_or_flat_or_some_of_each(schema, lines):
    flat = [
        dict(zip(NAMES, row, strict=True)) | {"air.id": f"s{at}"} for at, row in enumerate(VALUES.tolist())
    ]
    for rows in (ROWS, flat, flat[:9] + ROWS[9:]):
        assert_rows(schema.encode(rows, keep=["air.id"]))
        assert_rows(*read_chunks(lines(rows), schema, keep=["air.id"], chunk_rows=99))


def test_a_null_object_is_missing_values_but_an_absent_key_is_an_error(schema, lines):
    row = {"n": 1, "air": None, "point": []}
    for rows in (schema.encode([row]), *read_chunks(lines([row]), schema, chunk_rows=9)):
        np.testing.assert_array_equal(rows.values, [[1, *[np.nan] * 4]])
    for air in ({"wind": None}, 5, [{"temp": 1}]):
        with pytest.raises(InvalidInput, match=r"no column 'air\.temp'"):
            schema.encode([row | {"air": air}])
        with pytest.raises(InvalidInput, match=r"no column 'air\.temp'"):
            list(read_chunks(lines([row | {"air": air}]), schema))


def test_a_whole_object_can_still_be_ignored_or_kept(schema, lines):
    assert load_dataset(lines(ROWS), ReadOptions(ignore=["air", "point.1"])).schema.names == ["n", "point.0"]
    (chunk,) = read_chunks(lines(ROWS), schema, keep=["air"], chunk_rows=99)
    assert chunk.kept["air"] == [row["air"] for row in ROWS]


@pytest.mark.parametrize("block_rows", [10, 10_000])
@pytest.mark.parametrize(
    ("cell", "names", "left_out"),
    [
        (lambda at: {f"user {at}": 1}, [], ["c"]),
        (lambda at: {"size": at / 2, f"tag {at}": 1}, ["c.size"], ["c"]),
        (lambda at: {f"key {key}": at for key in range(1001 if at == 50 else 990)}, [], ["c"]),
        (lambda at: [at, 1] if at < 90 else [at, 1, 2], [], ["c"]),
        (lambda at: [at / 2, at / 4] if at % 4 else [[at, 1], [2, 3]], ["c.0", "c.1"], []),
        (lambda at: [at] * 5, [], ["c"]),
        (lambda at: {"a": at / 2} if at > 40 else None, ["c.a"], []),
        (lambda at: {"a": at / 2} if at % 3 else "", ["c.a"], []),
    ],
)
def test_maps_and_series_stay_whole_wherever_they_show_it(
    lines, monkeypatch, block_rows, cell, names, left_out
):
    monkeypatch.setattr(json_lines, "_NESTED_BLOCK_ROWS", block_rows)
    schema = load_dataset(lines({"n": at * 1.5, "c": cell(at)} for at in range(100))).schema
    assert schema.names == ["n", *names] and [each.name for each in schema.left_out] == left_out


@pytest.mark.parametrize("block_rows", [20, 10_000])
@pytest.mark.parametrize(("odd", "read"), [([7, 8, 9], [7, 8]), ([[1, 2], [3, 4]], [np.nan] * 2)])
@pytest.mark.parametrize("place", [0, 50])
def test_one_odd_shape_does_not_cost_the_other_points(lines, monkeypatch, block_rows, odd, read, place):
    monkeypatch.setattr(json_lines, "_NESTED_BLOCK_ROWS", block_rows)
    points = [[at / 8, -at / 2] for at in range(100)]
    rows = [{"point": odd if at == place else point} for at, point in enumerate(points)]
    dataset, points[place] = load_dataset(path := lines(rows)), read
    assert "'point' are not lists of 2 numbers" in dataset.notes[0]
    for each in (dataset, dataset.schema.encode(rows), *read_chunks(path, dataset.schema, chunk_rows=999)):
        np.testing.assert_array_equal(each.values, points)
