"""A request's limits hold for workbooks, zip archives and stored arrays."""

import gzip
import os
import zipfile
from io import BytesIO

import numpy as np
import openpyxl
import psutil
import pytest

from latentry.api.errors import RequestTimeout, TooLarge, UnreadableFile
from latentry.data.readers import body_workbook
from latentry.data.readers.body import UNTYPED, read_body
from latentry.data.readers.body_options import BodyOptions
from latentry.data.readers.budget import RequestBudget
from latentry.data.schema import Column, ImageSchema, RatingsSchema, TableSchema
from support.packing import zipped
from support.samples import npy, png

TABLE = TableSchema(columns=[Column(name="x", kind="number"), Column(name="y", kind="number")])
IMAGES = ImageSchema(shape=(8, 8))
IMAGE = png(np.zeros((8, 8), np.uint8))


def workbook(rows, header=("x", "y")):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Data")
    for row in [header, *rows]:
        sheet.append(row)
    book.save(file := BytesIO())
    return file.getvalue()


def read(content, schema, **limits):
    budget = RequestBudget(**{"max_cells": 100_000, "max_rows": 100} | limits)
    options = BodyOptions(file_name="a.zip")
    return read_body(content, UNTYPED, schema, options, keep=["*"], budget=budget, max_pixels=10_000)


def zipped_on(system, encoding, files):
    """A zip archive whose names are in an `encoding` that it does not state."""

    class Entry(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        for name, content in files.items():
            entry = Entry(name)
            entry.create_system = {"Windows": 0, "macOS": 3}[system]
            archive.writestr(entry, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("system", "encoding", "slash", "stray"),
    [
        ("macOS", "utf-8", "/", ".DS_Store"),
        ("Windows", "cp437", "/", "Thumbs.db"),
        ("Windows", "utf-8", "\\", "desktop.ini"),
    ],
)
def test_a_zip_has_the_names_that_its_maker_saw(system, encoding, slash, stray):
    def archive(files):
        files = {"été/": b"", f"été/{stray}": b"\0"} | files
        return zipped_on(system, encoding, {name.replace("/", slash): each for name, each in files.items()})

    rows = read(archive({"été/café.png": IMAGE, "hiver/a.png": IMAGE}), IMAGES)
    assert rows.kept == {"file": ["hiver/a.png", "été/café.png"], "labels": ["hiver", "été"]}
    assert not rows.warnings
    assert read(archive({"été/café.csv": "x,y\n1,2\n"}), TABLE).values.tolist() == [[1, 2]]


def many_files():
    return zipped({f"{at}.png": b"" for at in range(5300)})


@pytest.mark.parametrize(
    ("schema", "make", "message"),
    [
        (TABLE, lambda: workbook([(1, 2)] * 101), "request is past the limit of 100 rows"),
        (TABLE, lambda: workbook([(1, 2)] * 500), "100 rows on the sheet 'Data'.*the option 'sheet'"),
        (TABLE, lambda: zipped({"a.csv": "x,y\n" + "1,2\n" * 101}), "100 rows"),
        (
            TABLE,
            lambda: zipped({"a.csv": "x,y\n" + "1,2\n" * 10**6}),
            "a.zip unpacks to over 3,200,000 bytes",
        ),
        (TABLE, lambda: zipped({"x.npy": npy(np.zeros((50, 3000), np.uint8))}), "a.zip .* 100,000 cells"),
        (TABLE, lambda: gzip.compress(npy(np.zeros((50, 2), "U5000"))), "1,600,000 bytes"),
        (IMAGES, lambda: zipped({f"{at}.png": b"" for at in range(101)}), "has 101 images.* may have 100;"),
        (IMAGES, lambda: zipped({"x.npy": npy(np.zeros((101, 8, 8)))}), "has 101 images"),
        (
            IMAGES,
            lambda: zipped({"b.png": png(np.zeros((101, 100), np.uint8))}),
            "b.png has more than 10,000",
        ),
        (IMAGES, lambda: zipped({"a.png": bytes(2**21), "b.png": bytes(2**21)}), "3,200,000 bytes"),
        (IMAGES, many_files, "lists too many files"),
        (IMAGES, lambda: zipped({"inner.zip": many_files()}), "lists too many files"),
        (IMAGES, lambda: gzip.compress(many_files()), "lists too many files"),
    ],
)
def test_a_file_past_a_limit_is_refused(schema, make, message):
    with pytest.raises(TooLarge, match=message):
        read(make(), schema)


def test_too_many_images_for_the_cells_are_told_how_many_fit():
    with pytest.raises(TooLarge, match=r"has 20 images.* may have 15; split it, or raise --max-cells"):
        read(zipped({f"{at}.png": IMAGE for at in range(20)}), IMAGES, max_cells=1000)


def test_the_limit_on_rows_counts_the_users_in_a_workbook_of_ratings():
    schema = RatingsSchema(user="user", item="item", rating="stars", items=["1", "2"], levels=[1, 5])
    rows = read(workbook([(7, 1, 5), (8, 2, 1)] * 300, ("user", "item", "stars")), schema)
    np.testing.assert_array_equal(rows.values, [[5, np.nan], [np.nan, 1]])


def test_a_zip_that_cannot_be_unpacked_in_steps_is_refused():
    with zipfile.ZipFile(file := BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", "x,y\n1,2\n")
    with pytest.raises(UnreadableFile, match="zip it again with Deflate"):
        read(file.getvalue(), TABLE)


@pytest.mark.parametrize(("schema", "name"), [(TABLE, "é.csv"), (IMAGES, "é.png")])
def test_a_damaged_zip_is_refused(schema, name):
    whole = zipped({name: IMAGE})
    for content in (whole[:-30], *(whole.replace("é".encode(), b"\xff\xff", count) for count in (1, 2))):
        with pytest.raises(UnreadableFile, match=r"The file a\.zip cannot be read"):
            read(content, schema)


def test_keeping_all_passes_over_an_array_of_objects():
    np.savez(file := BytesIO(), images=np.zeros((2, 8, 8)), digit=[3, 4], notes=np.array([{}, None]))
    assert read(file.getvalue(), IMAGES).kept == {"digit": [3, 4]}


def readers():
    running = psutil.process_iter(["ppid", "cmdline"])
    own = (each for each in running if each.info["ppid"] == os.getpid())
    return [each for each in own if body_workbook.__name__ in (each.info["cmdline"] or ())]


def test_a_workbooks_reader_may_take_only_so_much_memory(monkeypatch):
    monkeypatch.setattr(body_workbook, "_BASE_BYTES", 0)
    with pytest.raises(TooLarge, match="takes over 3,200,000 bytes to load; save its table as CSV"):
        read(workbook([(1, 2)]), TABLE)
    assert not readers()


def test_a_workbooks_reader_counts_as_its_requests_memory_and_ends_with_it():
    held = []

    def hold(size):
        held.append(size)
        if sum(held) > 2**24:
            raise RequestTimeout("The request has ended.")

    with pytest.raises(RequestTimeout):
        read(workbook([(1, 2)]), TABLE, hold=hold)
    assert not readers()


def test_a_crash_of_a_workbooks_reader_is_a_refusal():
    with pytest.raises(UnreadableFile, match="cannot be read as a workbook"):
        read(workbook([(1, 2)]), TABLE, hold=lambda _: [each.kill() for each in readers()])
