"""Small files that unpack to a great deal are refused from their sizes, or read cheaply and rightly."""

import gc
import gzip
import json
import sys
from contextlib import suppress
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from latentry.api.errors import InvalidInput, TooLarge
from latentry.data.files.limits import LOCAL_ALLOWANCE
from latentry.data.files.source import Source
from latentry.data.readers.body import read_body
from latentry.data.readers.budget import RequestBudget
from latentry.data.readers.file import read_chunks
from latentry.data.readers.json_body import read_request_in_chunks
from latentry.data.readers.tables import collect, delimited, infer_table
from latentry.data.readers.training_set import load_dataset
from latentry.data.schema import Column, ImageSchema, TableSchema, image_files
from latentry.data.schema.given import held_bytes
from support.packing import NOTE, gzipped, peak_of_arrow, zipped

pytestmark = pytest.mark.usefixtures("as_uploads")
SCHEMA = TableSchema(columns=[Column(name="x", kind="number"), Column(name="y", kind="number")])
ROW = b'{"x": 1, "y": 2}\n'
REUSING_FILES = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], derandomize=True, deadline=None
)


def parquet(table, **options):
    """A table as a compressed Parquet file with no Arrow schema."""
    pyarrow.parquet.write_table(table, file := BytesIO(), store_schema=False, compression="zstd", **options)
    return file.getvalue()


def arrow(table, **options):
    """A table as a compressed Arrow IPC file."""
    with pa.ipc.new_file(
        file := BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_table(table, **options)
    return file.getvalue()


def table_with_notes(rows, notes=(NOTE, "short")):
    """Two columns of numbers, and a dictionary column that cycles through `notes`."""
    at = np.arange(rows, dtype=np.int32)
    return pa.table(
        {"x": at % 7 / 2, "y": at % 5, "note": pa.DictionaryArray.from_arrays(at % len(notes), notes)}
    )


def npy_header(shape, dtype="<f8"):
    """An .npy file that declares an array and holds none of it."""
    np.lib.format.write_array_header_1_0(
        file := BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def picture(mode, size, format="PNG", **options):
    """A blank image file."""
    Image.new(mode, size).save(file := BytesIO(), format, **options)
    return file.getvalue()


TEXTS = {
    "one line": (lambda: gzipped(b"x,y\n", b"1,", 20_000_000), "a line of over 16,777,216 characters"),
    "a million cells": (lambda: gzipped(b"x,y\n", b"1,", 2_000_000), "over 1,000,000 cells"),
    "empty lines": (lambda: gzipped(b"x,y\n1,2\n", b"\n", 9_000_000), "2,000,000 empty lines"),
    "empty JSON lines": (lambda: gzipped(ROW, b"\n", 9_000_000), "2,000,000 empty lines"),
    "comments": (lambda: gzipped(ROW, b"# a\n", 900_000), "100,000 lines that are not data"),
    "one JSON row": (lambda: gzipped(b"[[", b"1,", 9_000_000), "Row 0 of .* over 1,000,000 values"),
    "lists in a line": (
        lambda: gzipped(ROW + b'{"x": [', b"[],", 2_000_000),
        "Line 2 of .* 1,000,000 values",
    ),
    "keys": (lambda: json.dumps({f"x{at}": 1 for at in range(50_000)}).encode(), "over 20,000 columns"),
}


@pytest.mark.parametrize(("make", "cause"), TEXTS.values(), ids=TEXTS)
def test_text_that_is_mostly_one_line_or_no_rows_is_refused_as_a_file_and_as_a_body(saved, make, cause):
    with pytest.raises(TooLarge, match=cause):
        load_dataset(saved(content := make()))
    with pytest.raises(TooLarge, match=cause):
        read_body(content, "text/csv", SCHEMA)


def nulls(rows):
    """A table of nulls, which takes no memory."""
    return pa.table({name: pa.Array.from_buffers(pa.null(), rows, [None]) for name in "xy"})


def shared_views():
    """A table whose 5,000 string views all point at one long text."""
    view = pa.array([NOTE * 100], pa.string_view())
    _, views, text = view.buffers()
    cells = pa.Array.from_buffers(view.type, 5000, [None, pa.py_buffer(views.to_pybytes() * 5000), text])
    return table_with_notes(5000).set_column(2, "note", cells)


def long_list():
    """One row with a list of 50 million nulls."""
    items = pa.Array.from_buffers(pa.null(), 50_000_000, [None])
    return table_with_notes(1).append_column("items", pa.ListArray.from_arrays([0, len(items)], items))


FILES = {
    "Arrow nulls": (lambda: arrow(nulls(2**31 - 1)), "cells"),
    "Arrow views": (lambda: arrow(shared_views()), "bytes"),
    "Arrow list": (lambda: arrow(long_list()), "cells"),
    "Parquet megabyte note": (lambda: parquet(table_with_notes(100_000, [NOTE * 200])), "bytes"),
    "wide npy": (lambda: npy_header((1, 10**9)), "20,000 columns"),
    "npy of long text": (lambda: npy_header((9, 2), "<U100000000"), "bytes in memory"),
    "npy header": (lambda: zipped({"x.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\x7f"}), "bytes in memory"),
    "many arrays": (lambda: zipped({f"{at}.npy": npy_header((0,)) for at in range(1001)}), "1,000 arrays"),
}


@pytest.mark.parametrize(("make", "cause"), FILES.values(), ids=FILES)
def test_a_binary_file_is_refused_from_what_it_declares(saved, make, cause):
    path = saved(make())
    with pytest.raises(TooLarge, match=cause):
        load_dataset(path)
    with pytest.raises(TooLarge, match=cause):
        list(read_chunks(path, SCHEMA))


def test_training_holds_no_more_than_a_file_of_that_size_can_account_for(load):
    with pytest.raises(TooLarge, match="over 40,000,000 cells"):
        load(parquet(nulls(25_000_000)))
    with pytest.raises(TooLarge, match="over 8,000,000 rows"):
        load(parquet(nulls(9_000_000)))
    with pytest.raises(TooLarge, match="bytes in memory"):
        load(zipped({"images.npy": npy_header((600_000, 28, 28), "|u1")}))
    with pytest.raises(InvalidInput, match="no rows"):
        load(npy_header((10**13, 0)))


def test_a_local_file_may_be_sparser_than_an_upload(saved, monkeypatch):
    path = saved(gzipped(b"x,y\n", b"0,1\n1,0\n", 2**17))
    monkeypatch.setattr(collect, "ROWS", collect.ROWS._replace(base=100_000))
    with pytest.raises(TooLarge, match="100,000 rows"):
        load_dataset(path)
    assert len(load_dataset(Source.from_path(path, LOCAL_ALLOWANCE)).values) == 2**18


def test_compressed_text_is_refused_from_the_density_of_its_start(saved):
    text = "".join(f"{at % 97},{at % 89}\n" for at in range(2**17)).encode()
    path = saved(gzip.compress(b"x,y\n") + gzip.compress(text, 1) * 1500)

    def refusal():
        with pytest.raises(TooLarge, match="at most 250,000,000"):
            load_dataset(path)

    assert peak_of_arrow(refusal)[1] < 200e6


@pytest.mark.parametrize("width", [4, 2000])
def test_lines_of_bare_separators_count_as_work(saved, width):
    head = (",".join(f"c{at}" for at in range(width)) + "\n" + ("1," * (width - 1) + "2\n") * 50).encode()
    line = b"," * (19_000 if width == 4 else width - 1) + b"\n"
    with pytest.raises(TooLarge, match="blank cells outside the table"):
        load_dataset(saved(gzip.compress(head) + gzip.compress(line * (2**20 // len(line))) * 280))


def test_a_list_column_of_only_nulls_is_left_out(load):
    table = (
        table_with_notes(50).drop_columns("note").append_column("tags", pa.nulls(50, pa.list_(pa.string())))
    )
    assert load(parquet(table)).schema.names == ["x", "y"]


@pytest.mark.parametrize("write", [parquet, arrow])
def test_a_long_note_in_every_row_is_read_without_a_copy_for_each(saved, write):
    path = saved(write(table_with_notes(200_000)))  # 600 MB, with a copy for each row
    dataset, peak = peak_of_arrow(lambda: load_dataset(path))
    assert dataset.schema.columns[2].values == [NOTE.strip(), "short"] and 0 < peak < 100e6
    np.testing.assert_array_equal(dataset.values[:, 2], np.arange(200_000) % 2)
    first = next(read_chunks(path, SCHEMA, keep=["note"]))
    assert first.kept["note"][:2] == [NOTE, "short"] and held_bytes(first.kept["note"]) < 40e6


def test_repeated_text_gives_the_same_data_set_whether_or_not_it_is_held_once(load, monkeypatch):
    rows = [f'{at % 7},{[NOTE, "", NOTE + "!", "NA"][at % 4]},"{at % 3:<99}"\n' for at in range(200)]
    text = "x,note,padded\n" + "".join(rows)
    padded = parquet(table_with_notes(200, [f"{at:<999}" for at in (1.5, 2.5)]))
    copied = [load(text), load(padded)]
    monkeypatch.setattr(collect, "_LONG_TEXT_BYTES", 0)
    monkeypatch.setattr(delimited, "_PIECE_LINES", 30)
    for expected, dataset in zip(copied, [load(text), load(padded)], strict=True):
        assert dataset.schema == expected.schema and dataset.fingerprint == expected.fingerprint
    assert copied[1].schema.columns[2].kind == "number"


def test_a_large_table_is_stacked_as_a_small_one_is(load, monkeypatch):
    expected = load(content := parquet(table_with_notes(1000)))
    monkeypatch.setattr(infer_table, "_LARGE_CELLS", 0)
    monkeypatch.setattr(infer_table, "_PART_CELLS", 700)
    np.testing.assert_array_equal(load(content).values, expected.values)


def test_text_that_shares_prefixes_is_measured_before_it_is_read(saved):
    table = table_with_notes(12_000, [NOTE * 2])
    table = table.set_column(2, "note", table["note"].cast(pa.string()))
    path = saved(parquet(table, use_dictionary=False, column_encoding={"note": "DELTA_BYTE_ARRAY"}))
    sizes = [len(chunk.values) for chunk in read_chunks(path, SCHEMA)]
    assert sum(sizes) == 12_000 and max(sizes) * len(NOTE * 2) <= 2**25


def test_a_body_is_charged_only_for_the_columns_that_are_read_or_kept():
    body = parquet(table_with_notes(90_000, [NOTE]))
    assert read_body(body, "parquet", SCHEMA, budget=RequestBudget(16_000_000)).values.shape == (90_000, 2)
    with pytest.raises(TooLarge, match="over 256,000,000 bytes"):
        read_body(body, "parquet", SCHEMA, keep=["note"], budget=RequestBudget(16_000_000))


@pytest.mark.parametrize(
    "row",
    [f'{{"x": 1, "y": 2, "note": "{NOTE}"}}\n', f'{{"x": 1, "y": 2, "note": {[[]] * 999}}}\n'],
    ids=["text", "lists"],
)
def test_kept_cells_are_limited_by_the_memory_that_they_take(row):
    with pytest.raises(TooLarge, match="keep fewer columns"):
        read_body(
            gzipped(b"", row.encode(), 20_000),
            "text/csv",
            SCHEMA,
            keep=["note"],
            budget=RequestBudget(8_000_000),
        )


def test_a_body_stops_at_the_limit_on_rows_and_tells_what_it_holds():
    held = []
    with pytest.raises(TooLarge, match="1,000 rows"):
        read_body(
            gzipped(b"[", ROW + b",", 2_000_000), "text/csv", SCHEMA, budget=RequestBudget(max_rows=1000)
        )
    read_body(
        arrow(table_with_notes(90_000).drop_columns("note")),
        "arrow",
        SCHEMA,
        budget=RequestBudget(hold=held.append),
    )
    assert sum(held) >= 90_000 * 12


@pytest.mark.parametrize("line", [b"1,2\n", b'{"a": 1, "b": 2}\n'])
def test_a_refused_body_is_freed_without_a_garbage_collection(line):
    body, schema = (
        b"a,b\n" * (b"{" not in line) + line * 400_000,
        TableSchema(columns=[Column(name="x", kind="number")]),
    )
    gc.disable()
    try:
        references = sys.getrefcount(body)
        with suppress(InvalidInput):
            read_body(body, "text/csv", schema)
            pytest.fail("It has none of the model's columns.")
        assert sys.getrefcount(body) == references
    finally:
        gc.enable()


def test_nesting_counts_as_values_in_a_json_request():
    with pytest.raises(TooLarge, match="1,000,000 values"):
        list(read_request_in_chunks(b'{"inputs": [[%b], [1]]}' % b",".join([b"[" * 500 + b"]" * 500] * 4000)))


@REUSING_FILES
@given(st.lists(st.text('ab,"\n', max_size=5), min_size=2, max_size=30), st.integers(1, 6))
def test_quoted_cells_stay_whole_however_few_lines_are_split_at_a_time(saved, monkeypatch, notes, lines):
    monkeypatch.setattr(delimited, "_PIECE_LINES", lines)
    text = "x,y,note\n" + "".join(
        '{},1,"{}"\n'.format(at, note.replace('"', '""')) for at, note in enumerate(notes)
    )
    chunks = read_chunks(saved(text), SCHEMA, keep=["note"], chunk_rows=99)
    assert [cell for chunk in chunks for cell in chunk.kept["note"]] == [note.strip() for note in notes]


@pytest.fixture(scope="module")
def blank():
    """A tiny PNG file of 64 million pixels."""
    return picture("1", (8000, 8000))


def test_blank_images_are_refused_from_their_headers(saved, blank, monkeypatch):
    monkeypatch.setattr(Image.Image, "resize", None)  # so that decoding one fails
    path, schema = saved(zipped({f"{at}.png": blank for at in range(200)})), ImageSchema(shape=(8, 8))
    for read in (
        load_dataset,
        lambda path: load_dataset(path, schema=schema),
        lambda path: list(read_chunks(path, schema)),
    ):
        with pytest.raises(TooLarge, match="over 10,000,000,000 pixels"):
            read(path)


def test_one_large_image_among_many_small_ones_is_read(saved):
    files = {f"{at}.png": picture("L", (8, 8)) for at in range(2500)} | {"z.png": picture("1", (1000, 1000))}
    assert (
        sum(len(chunk.values) for chunk in read_chunks(saved(zipped(files)), ImageSchema(shape=(8, 8))))
        == 2501
    )


def test_a_request_has_a_limit_on_blank_pixels(blank, monkeypatch):
    monkeypatch.setattr("latentry.data.schema.image._MAX_EXTRA_PIXELS", 100_000_000)
    with pytest.raises(TooLarge, match="Row 1 takes the images past"):
        ImageSchema(shape=(8, 8)).encode([blank] * 50, max_pixels=64_000_000)


def test_an_image_that_takes_far_more_memory_than_its_pixels_is_refused():
    with pytest.raises(TooLarge, match="pixels long"):
        ImageSchema(shape=(8, 8)).encode([picture("1", (1, 300_000))])
    with pytest.raises(TooLarge, match="over 32,000,000 pixels"):
        ImageSchema(shape=(8, 8)).encode([picture("RGB", (5700, 5700), "WEBP", lossless=True, method=0)])


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "CMYK", "I;16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_an_image_fitted_in_strips_has_the_levels_of_one_fitted_whole(monkeypatch, mode, channels):
    levels = np.random.default_rng(0).integers(0, 255, (90, 70, 4), np.uint8)
    image = (
        Image.fromarray(levels[..., 0] * np.uint16(200))
        if mode == "I;16"
        else Image.fromarray(levels).convert(mode)
    )
    schema = ImageSchema(shape=(11, 13, channels))
    whole = schema.encode([image]).values
    monkeypatch.setattr(image_files, "_STRIP_PIXELS", 500)
    np.testing.assert_array_equal(schema.encode([image]).values, whole)


def test_running_out_of_memory_is_too_large(saved, monkeypatch):
    monkeypatch.setattr(delimited, "drop_non_data", lambda *_: np.empty(2**60, np.uint8))
    path = saved(content := b"title\n\nx,y\n1,2\n3,4\n")
    for read in (
        load_dataset,
        lambda path: list(read_chunks(path, SCHEMA)),
        lambda _: read_body(content, "text/csv", SCHEMA),
    ):
        with pytest.raises(TooLarge, match="not enough memory"):
            read(path)
