"""The rows of a JSON document are found however it wraps them, and wherever its text is cut."""

import json
import tracemalloc
from io import StringIO

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from latentry.api.errors import AmbiguousFile, InvalidOption, TooLarge, UnreadableFile
from latentry.data.files import json_scanner
from latentry.data.files.json_documents import JsonDocument
from latentry.data.files.source import Source
from latentry.data.readers.body import read_body
from latentry.data.readers.file import read_chunks

SEEDED = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], derandomize=True, deadline=None
)
ROWS = [{"x": at * 1.5, "y": at % 7} for at in range(30)]
ARRAYS, LINKS = [list(row.values()) for row in ROWS], [{"rel": "next"}, {"rel": "self"}]
BY_COLUMN = {name: [row[name] for row in ROWS] for name in "xy"}
PAGES = [{"page": at, "nextPageToken": "a", "results": ROWS[at : at + 10]} for at in range(0, 40, 10)]
DOCUMENTS = {
    "list first": {"data": ROWS, "count": 30},
    "list between": {"bbox": [1, 2, 3, 4], "features": ROWS, "errors": [], "links": LINKS * 8},
    "deep": {"took": 3, "hits": {"total": {"value": 30}, "hits": ROWS}, "others": LINKS},
    "under like objects": {"a": {"rows": ROWS}, "b": {"rows": []}},
    "in a list of one": {"results": [{"series": [{"columns": ["x", "y"], "values": ARRAYS}]}]},
    "after a page": [{"page": 1}, ROWS],
    "in an array": [{"data": ROWS}],
    "split": {"columns": ["x", "y"], "index": [0, 1], "data": ARRAYS},
    "with a schema": {"schema": {"fields": [{"name": "x"}, {"name": "y"}]}, "data": ROWS},
    "named elsewhere": {"meta": {"view": {"columns": [{"name": "x"}, {"name": "y"}]}}, "data": ARRAYS},
    "lists of columns": {"latitude": 52.5, "hourly_units": {"x": "m", "y": "s"}, "hourly": BY_COLUMN},
    "lists further in": {"meta": {"ranges": [0] * 30}, "x": BY_COLUMN["x"], "in": [{"y": BY_COLUMN["y"]}]},
    "beside included": {"data": ROWS, "included": LINKS * 90},
    "pages": PAGES,
    "first row names": [["x", "y"], *ARRAYS],
    "first row names text": {"range": "A1", "values": [["x", "y"], *([*map(str, row)] for row in ARRAYS)]},
    "column names": {"table": {"columnNames": ["x", "y"], "columnUnits": ["m", "s"], "rows": ARRAYS}},
    "beside their units": {
        "at": dict(enumerate(ROWS)),
        "about": {name: {"unit": "m", "of": "a"} for name in "xy"},
    },
    "by index": dict(enumerate(ROWS)),
    "by columns": {name: dict(enumerate(cells)) for name, cells in BY_COLUMN.items()},
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 10**9) | st.floats(-1e30, 1e30) | st.text('a},]"[{\\\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


def rows_of(text, wanted=None):
    pieces = JsonDocument(
        Source("data", text.encode()), StringIO(text), json_scanner.Position(), [], wanted=wanted
    ).read()
    return pieces and [row for rows, _ in pieces for row in rows]


@pytest.mark.parametrize("piece", [40, 10_000])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("style", DOCUMENTS)
def test_every_wrapper_gives_its_rows(load, saved, monkeypatch, style, indent, piece):
    monkeypatch.setattr(json_scanner, "PIECE_CHARS", piece)
    text = json.dumps(DOCUMENTS[style], indent=indent)
    dataset = load(text)
    assert dataset.schema.names == ["x", "y"] and dataset.values.tolist() == ARRAYS
    assert next(read_chunks(saved(text), dataset.schema)).values.tolist() == ARRAYS
    assert read_body(text.encode(), "application/x-ndjson", dataset.schema).values.tolist() == ARRAYS


def test_several_lists_need_a_choice_unless_only_one_has_the_models_columns(load, saved):
    text = json.dumps({"graph": {"nodes": ROWS, "links": [{"to": at % 3} for at in range(90)]}})
    with pytest.raises(AmbiguousFile, match=r"'graph.links' \(90 rows\), 'graph.nodes' .* with --sheet"):
        load(text)
    with pytest.raises(InvalidOption, match=r"did you mean 'graph\.nodes'"):
        load(text, sheet="graph.node")
    schema = load(text, sheet="graph.nodes").schema
    assert next(read_chunks(saved(text), schema)).values.tolist() == ARRAYS
    with pytest.raises(AmbiguousFile, match=r"'train' .* 'test'"):
        next(read_chunks(saved(json.dumps({"train": ROWS, "test": ROWS[:3]})), schema))


def test_a_short_list_of_data_is_not_passed_over(load):
    with pytest.raises(AmbiguousFile, match=r"'others' \(90 rows\), 'data' \(18 rows\)"):
        load(json.dumps({"data": ROWS[:18], "others": LINKS * 45}))
    dataset = load(json.dumps({"data": ROWS[:18], "included": LINKS * 45}))
    assert dataset.values.tolist() == ARRAYS[:18] and "not 'included' (90 rows)" in dataset.notes[0]


def test_pages_may_be_lines_and_one_without_records_is_noted(load):
    dataset = load("\n".join(map(json.dumps, [*PAGES, {"error": "busy"}])))
    assert dataset.values.tolist() == ARRAYS and "5 objects, of which 1 had no" in dataset.notes[0]


def test_rows_that_hold_records_stay_the_rows_unless_those_are_asked_for(load, saved):
    text = json.dumps([{"paid": at / 4, "total": at, "items": ROWS[at : at + 3]} for at in range(0, 30, 3)])
    orders, items = load(text), load(text, sheet="items")
    assert orders.values[:2, 0].tolist() == [0, 0.75] and "--sheet 'items'" in orders.notes[0]
    assert items.values.tolist() == ARRAYS
    for each in (orders, items):
        assert next(read_chunks(saved(text), each.schema)).values.tolist() == each.values.tolist()


@pytest.mark.parametrize(
    ("document", "rows"),
    [
        (
            {"1": {"key": "C"}, "2": {"key": "D"}},
            [{"row_key": "1", "key": "C"}, {"row_key": "2", "key": "D"}],
        ),
        (
            {"bpi": {"2024-01-01": 5, "2024-01-02": 6}, "time": {"updated": "now"}},
            [{"key": "2024-01-01", "bpi": 5}, {"key": "2024-01-02", "bpi": 6}],
        ),
        ([["land", "2019"], ["a", 5], ["b"]], [{"land": "a", "2019": 5}, {"land": "b", "2019": None}]),
        ([["a", "n/a", "4"], ["b", "5", "6"]], [["a", "n/a", "4"], ["b", "5", "6"]]),
    ],
)
def test_keys_and_first_rows_are_kept_unless_they_are_names(document, rows):
    assert rows_of(json.dumps(document)) == rows


def test_a_header_line_settles_whether_an_array_gives_the_names(load):
    text = json.dumps([["a", "a", ""], *[["x", "y", "z"], ["y", "z", "x"]] * 9])
    assert load(text, header_line=1).schema.names == ["a", "a_2", "column_3"]
    assert len(load(text, header_line=1).values) == 18 and len(load(text).values) == 19


def test_years_may_name_the_columns_of_keyed_rows(load, saved):
    by_row = {f"p{at}": {"2019": x, "2020": y} for at, (x, y) in enumerate(ARRAYS)}
    by_year = {year: {key: row[year] for key, row in by_row.items()} for year in ("2019", "2020")}
    for document in (by_row, by_year):
        dataset = load(json.dumps(document))
        assert dataset.schema.names == ["2019", "2020"] and dataset.values.tolist() == ARRAYS
    few = json.dumps({key: by_row[key] for key in ("p0", "p1")})
    assert next(read_chunks(saved(few), dataset.schema)).values.tolist() == ARRAYS[:2]


@pytest.mark.parametrize("form", ["{}", "[{}]", "# one order\n{}"])
@pytest.mark.parametrize("indent", [None, 1])
def test_one_row_that_has_the_models_columns_is_no_wrapper(load, saved, form, indent):
    schema, text = load(json.dumps(ROWS)).schema, json.dumps({"x": 4, "y": 5, "parts": ROWS}, indent=indent)
    assert next(read_chunks(saved(form.format(text)), schema)).values.tolist() == [[4, 5]]


def test_objects_over_several_lines_each_are_rows(load):
    assert load("\n".join(json.dumps(row, indent=2) for row in ROWS)).values.tolist() == ARRAYS


@pytest.mark.parametrize("text", ['{"count": 0, "features": []}', '{\n "error": "no such station"\n}'])
def test_a_reply_with_no_records_says_so(load, text):
    with pytest.raises(UnreadableFile, match="no records in it"):
        load(text)


@SEEDED
@given(st.lists(VALUES, min_size=1, max_size=9), VALUES, st.sampled_from([None, 1]), st.integers(4, 90))
def test_a_wrapped_list_gives_its_rows_wherever_it_is_cut(monkeypatch, cells, other, indent, size):
    monkeypatch.setattr(json_scanner, "PIECE_CHARS", size)
    rows = [{"cell": cell} for cell in cells]
    text = json.dumps({"before": other, "in": {"rows": rows, "after": other}}, indent=indent)
    assert rows_of(text, "in.rows") == rows


@settings(SEEDED, max_examples=400)
@given(st.data(), st.sampled_from(["", *'{}[],:"1 \n']), st.integers(4, 90))
def test_a_damaged_document_is_called_invalid_only_and_always_if_it_is(monkeypatch, data, mark, size):
    monkeypatch.setattr(json_scanner, "PIECE_CHARS", size)
    text = json.dumps(
        {"n": [1.5e10, None], "rows": [{"a": [1, {"b": "},{"}]}] * 3, "m": {"k": True}}, indent=0
    )
    at = data.draw(st.integers(4, len(text)))
    text = text[:at] + mark + text[at + data.draw(st.sampled_from([0, 1, len(text)])) :]
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(UnreadableFile, match="is not valid JSON"):
            rows_of(text)
    else:
        key = list(expected)[1]
        assert rows_of(text, key) == expected[key]


def test_a_long_list_is_never_held_whole(saved):
    source = Source.from_path(saved(json.dumps({"rows": ROWS * 10_000, "count": 1})))
    tracemalloc.start()
    with source.content.open() as text:
        count = sum(len(rows) for rows, _ in JsonDocument(source, text, json_scanner.Position(), []).read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300_000 and peak < 12e6


def test_what_lies_around_the_rows_has_the_limits_of_a_row(load):
    with pytest.raises(TooLarge, match=r"Apart from its lists of rows.* 1,000,000 values"):
        load(json.dumps({"ids": [0] * 1_100_000, "rows": ROWS}))
