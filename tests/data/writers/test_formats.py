"""Each format holds the same cells, however many chunks a reply has."""

import csv
import io
import json
from operator import length_hint
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from latentry.api.output_files import MEDIA_TYPES_BY_SUFFIX
from latentry.data.readers.training_set import load_dataset
from latentry.data.result import Result
from latentry.data.schema import Column, Rows, TableSchema
from latentry.data.writers import FORMATS_BY_MEDIA_TYPE
from latentry.data.writers.json import write_json, write_json_per_request
from support import samples

NAMES = ['a,"b"', "100%b", "line\nbreak"]
NUMBERS = TableSchema(columns=[Column(name=name, kind="number") for name in NAMES])
VALUES = np.array([[1.5, -2, 1e-9], [1.7e9 + 0.25, 0, 3e20]])
FIELDS = {
    "outputs": VALUES,
    "errors": np.float32([0.5, 2]),
    "column_errors": np.float32([[1, 2, 3], [4, 5, 6]]),
}
ROWS = [
    {
        "outputs": dict(zip(NAMES, outputs, strict=True)),
        "errors": error,
        "column_errors": dict(zip(NAMES, errors, strict=True)),
    }
    for outputs, error, errors in zip(*(field.tolist() for field in FIELDS.values()), strict=True)
]


def result(fields=FIELDS, schema=NUMBERS, form="objects", **rows):
    """A `Result` of a stand-in model. `rows` are fields of its `Rows`."""
    manifest = SimpleNamespace(data_schema=schema, name="m", version=1)
    return Result(manifest, fields, Rows(np.empty(0), form, **rows))


def written(suffix, *results):
    """The results in the format of this file suffix."""
    return b"".join(FORMATS_BY_MEDIA_TYPE[MEDIA_TYPES_BY_SUFFIX[suffix[1:]]].write(results))


@pytest.mark.parametrize("chunks", [1, 2])
def test_json_names_each_cell_whatever_its_column_is_called(chunks):
    reply = json.loads(written(".json", *[result()] * chunks))
    assert all(reply[field] == [row[field] for row in ROWS] * chunks for field in FIELDS)
    assert list(map(json.loads, written(".jsonl", *[result()] * chunks).splitlines())) == ROWS * chunks


@pytest.mark.parametrize("form", ["objects", "arrays"])
def test_many_mixed_rows_are_written_as_one_would_be(form):
    schema = load_dataset(
        samples.customers(60).assign(on=[True, False] * 30, word=["a,\n%b", "é"] * 30)
    ).schema
    values = np.tile([column.typical for column in schema.columns], (30, 1))
    values[1], values[2, 0], values[3, 1] = np.nan, 0.5, -1
    alone = [written(".jsonl", result({"outputs": row[None]}, schema, form)) for row in values]
    assert written(".jsonl", result({"outputs": values}, schema, form)) == b"".join(alone)
    reply = json.loads(written(".json", result({"outputs": values}, schema, form)))
    assert reply["outputs"] == schema.to_json(values, form)


def test_json_lines_hold_arrays_and_kept_cells():
    lines = written(".jsonl", result({"codes": VALUES}, kept={"%id": ["],[", None]})).splitlines()
    assert list(map(json.loads, lines)) == [
        {"%id": "],[", "codes": VALUES[0].tolist()},
        {"%id": None, "codes": VALUES[1].tolist()},
    ]


def test_one_requests_part_of_a_batch_is_what_its_rows_alone_would_get():
    alone = [
        result({name: cells[at : at + 1] for name, cells in FIELDS.items()}, kept={'5%"': [at]})
        for at in (0, 1)
    ]
    assert write_json_per_request(result(kept={'5%"': [0, 1]}), 1) == [
        next(write_json([each])) for each in alone
    ]


@pytest.mark.parametrize("kept", [{}, {"errors": [7, 8]}])
def test_csv_and_arrow_have_the_same_columns_and_numbers(kept):
    results = [result(kept=kept)] * 2
    table = pa.ipc.open_stream(written(".arrows", *results)).read_all()
    header, *lines = csv.reader(io.StringIO(written(".csv", *results).decode()))
    assert header == table.column_names and len(set(header)) == 7 + len(kept)
    assert [list(map(float, line)) for line in lines] == [list(row.values()) for row in table.to_pylist()]
    assert table[NAMES[0]].to_pylist() == [1.5, 1.7e9 + 0.25] * 2


def test_an_arrow_file_of_several_chunks_can_be_opened_from_its_end():
    assert (
        pa.ipc.open_file(written(".arrow", *[result()] * 3)).read_all()["errors"].to_pylist() == [0.5, 2] * 3
    )


def test_long_json_goes_out_as_it_comes_and_keeps_late_warnings():
    results = iter([result(kept={"id": [at, at]}, warnings=[f"w{at // 3}"]) for at in range(4)])
    parts = write_json(results)
    start = next(parts) + next(parts)
    assert length_hint(results) == 2
    reply = json.loads(start + b"".join(parts))
    assert (reply["id"], reply["warnings"]) == ([0, 0, 1, 1, 2, 2, 3, 3], ["w0", "w1"])


def test_a_kept_uuid_is_written_as_text():
    lines = written(
        ".csv", result({"errors": FIELDS["errors"]}, kept={"id": [UUID(int=7), None]})
    ).splitlines()
    assert lines[1:] == [b'"00000000-0000-0000-0000-000000000007",0.5', b",2"]


def test_a_late_fraction_makes_the_whole_column_fractions():
    schema = TableSchema(columns=[Column(name="count", kind="integer")])
    results = [result({"outputs": np.array([[value]])}, schema) for value in (1.0, 2.5)]
    assert pa.ipc.open_stream(written(".arrows", *results)).read_all()["count"].to_pylist() == [1, 2.5]


def test_long_kept_text_ends_a_parquet_row_group():
    chunks = [result({"errors": np.zeros(1000, np.float32)}) for _ in range(4)]
    for chunk in chunks:
        chunk.rows.kept = {"note": ["a" * 35_000] * 1000}
    assert parquet.ParquetFile(pa.BufferReader(written(".parquet", *chunks))).num_row_groups == 2


def test_short_chunks_share_a_parquet_row_group():
    values = np.arange(250_000, dtype=np.float32)
    chunks = [result({"errors": part}) for part in np.split(values, 250)]
    file = parquet.ParquetFile(pa.BufferReader(written(".parquet", *chunks)))
    assert file.num_row_groups == 2
    np.testing.assert_array_equal(file.read()["errors"], values)
