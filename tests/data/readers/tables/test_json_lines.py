"""JSON Lines and JSON arrays give the same rows wherever they are cut into blocks."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from latentry.api.errors import UnreadableFile
from latentry.data.files import json_scanner
from latentry.data.readers.file import read_chunks
from latentry.data.readers.tables import json_lines
from latentry.data.schema import Column, TableSchema
from support.packing import peak_of_arrow

pytestmark = pytest.mark.usefixtures("as_uploads")
SCHEMA = TableSchema(columns=[Column(name="x", kind="number"), Column(name="y", kind="number")])

REUSING_FILES = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], derandomize=True, deadline=None
)


def test_a_model_that_knows_nested_cells_as_categories_reads_them(saved):
    cells = [["x", 1], {"k": 1}]  # 0.1.0 trained on such a mixture
    schema = TableSchema(columns=[Column(name="e", kind="category", values=list(map(str, cells)))])
    file = saved("".join(json.dumps({"e": cell}) + "\n" for cell in cells).encode())
    assert next(read_chunks(file, schema)).values.tolist() == [[0], [1]]


def test_json_booleans_have_one_form_wherever_a_block_ends(load, monkeypatch):
    text = "".join(
        json.dumps({"x": at % 7, "y": at % 2 == 0 if at < 150 else at % 3 + 5}) + "\n" for at in range(300)
    )
    whole = load(text).schema
    monkeypatch.setattr(json_lines, "BLOCK_CELLS", 8)
    assert load(text).schema == whole


CELLS = st.recursive(
    st.none() | st.integers(0, 9) | st.text('a},]"[{\\\n', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@REUSING_FILES
@given(st.lists(CELLS, min_size=1, max_size=12), st.sampled_from([None, 1]), st.integers(8, 90))
def test_a_json_array_gives_its_rows_wherever_it_is_cut(saved, monkeypatch, cells, indent, size):
    monkeypatch.setattr(json_scanner, "PIECE_CHARS", size)
    rows = [{"x": at, "y": float("nan") if at == 3 else 1, "cell": cell} for at, cell in enumerate(cells)]
    (chunk,) = read_chunks(saved(json.dumps(rows, indent=indent)), SCHEMA, keep=["cell"], chunk_rows=99)
    assert chunk.kept["cell"] == cells and chunk.values[:, 0].tolist() == list(range(len(cells)))


@pytest.mark.parametrize("fault", ['{"x": oops},', ",", '{"x": 1} {"x": 1},'])
def test_a_fault_deep_in_a_json_array_is_named_by_its_line(load, fault):
    rows = '{"x": 1, "y": 2},\n' * 30_000
    with pytest.raises(UnreadableFile, match="Line 30002 of data is not valid JSON"):
        load(f"[\n{rows}{fault}\n{rows * 40}{{}}]")


def test_objects_with_keys_of_their_own_are_left_out_without_a_place_for_each(load):
    lines = "".join(f'{{"x": {at % 7}, "about": {{"key {at}": 1}}}}\n' for at in range(5000))
    dataset, peak = peak_of_arrow(lambda: load(lines))
    assert [column.name for column in dataset.schema.left_out] == ["about"] and 0 < peak < 10e6
