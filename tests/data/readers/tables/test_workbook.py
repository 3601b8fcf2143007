"""A workbook's cells are read as the sheet shows them, unless the model learned them as they are stored."""

import re
from datetime import datetime, time, timedelta
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from latentry.data.files.cell_formats import CLOCK, ELAPSED, LAP, PERCENT, simplify_format
from latentry.data.files.sheets import read_sheet
from latentry.data.files.source import Source
from latentry.data.readers.file import read_chunks
from latentry.data.readers.training_set import load_dataset


def workbook(code, cells, *, corner=(1, 1), epoch=None):
    """A sheet whose column `x` has these cells in the format `code`, beside a plain column `n`."""
    book, (top, left) = openpyxl.Workbook(), corner
    book.epoch = epoch or book.epoch
    for row, (n, x) in enumerate([("n", "x"), *((at * 1.5, cell) for at, cell in enumerate(cells))], top):
        book.active.cell(row, left, n)
        book.active.cell(row, left + 1, x).number_format = code
    book.save(file := BytesIO())
    return file.getvalue()


def shown(content):
    sheet = read_sheet(Source("book", content), None, {}, [])
    cells = sheet.show(["n", "x"], {})[1].text.to_pylist()
    return cells[cells.index("x") + 1 :]


@pytest.mark.parametrize(
    ("code", "simple"),
    [
        ("0.0%;[Red]-0.0%", PERCENT),
        ('0"%"', None),
        (r"0\%", None),
        ("[hh]:mm:ss", ELAPSED),
        ("[mm]:ss", ELAPSED),
        ("mm:ss.0", LAP),
        ('d "days" h:mm', LAP),
        ("d/m h:mm", None),
        ("dd-mmm hh:mm", None),
        ("ddd hh:mm", None),
        ("[$-F400]h:mm:ss\\ AM/PM", CLOCK),
        ("yyyy-mm-dd hh:mm", None),
        ('0.0 "hours"', None),
        ("[$CHF] #,##0.00", None),
        (r"00000\-0000", "00000-0000"),
        ("0", None),
        ("General", None),
    ],
)
def test_a_format_is_known_by_its_codes_and_not_by_its_literal_text(code, simple):
    assert simplify_format(code) == simple


@pytest.mark.parametrize(
    ("code", "cells", "text"),
    [
        ("[h]:mm:ss", [timedelta(seconds=138309), None, -0.25, "DNF"], ["38:25:09", "", "-6:00:00", "DNF"]),
        ("mm:ss.0", [timedelta(seconds=106.7), timedelta(seconds=5)], ["0:01:46.7", "0:00:05.0"]),
        ("h:mm", [time(14, 5), time(0), 1], ["14:05:00", "00:00:00", "24:00:00"]),
        ("h:mm", [datetime(2024, 3, 1, 9, 30)], ["2024-03-01 09:30:00"]),
        ("00000", [2134, 90210, 7], ["02134", "90210", "00007"]),
        ("00000-0000", [21340001], ["02134-0001"]),
        ("0000", [1.25, 3], ["1.25", "3"]),
        ("00", [12, 3], ["12", "3"]),
        ("d-mmm-yy", [datetime(2024, 3, 1), datetime(2024, 3, 2)], ["2024-03-01", "2024-03-02"]),
        ("0%", [0.45, 1.5], ["0.45", "1.5"]),
    ],
)
def test_cells_are_read_as_shown_wherever_the_table_lies(code, cells, text):
    assert shown(workbook(code, cells)) == shown(workbook(code, cells, corner=(4, 28))) == text


@pytest.mark.parametrize("code", ["m/d/yy h:mm", "d/m h:mm", "ddd hh:mm", "dd hh:mm", "mm:ss.0", "mm:ss"])
def test_a_date_stays_whole_whatever_part_of_it_is_shown(load, code):
    content = workbook(code, [datetime(2023, 3, 15, hour) for hour in range(3)])
    assert shown(content) == [f"2023-03-15 0{hour}:00:00" for hour in range(3)]
    assert load(content).schema.columns[1].kind == "datetime"


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 10**8), min_size=1, max_size=5), st.sampled_from([None, CALENDAR_MAC_1904]))
def test_any_elapsed_time_keeps_its_seconds(seconds, epoch):
    text = shown(workbook("[h]:mm:ss", [each / 86400 for each in seconds], epoch=epoch))
    assert [np.dot(list(map(int, cell.split(":"))), [3600, 60, 1]) for cell in text] == seconds


def test_cells_without_references_are_found_too():
    with ZipFile(BytesIO(workbook("00000", [2134, 501]))) as book, ZipFile(file := BytesIO(), "w") as copy:
        for name in book.namelist():
            copy.writestr(name, re.sub(rb'<c r="\w+"', b"<c", book.read(name)))
    assert shown(file.getvalue()) == ["02134", "00501"]


def test_elapsed_times_under_a_day_are_durations_and_times_of_day_are_not(load):
    cells = [timedelta(minutes=70 * at) for at in range(12)]
    elapsed, clock = load(workbook("[h]:mm", cells)), load(workbook("h:mm", cells))
    assert [each.schema.columns[1].kind for each in (elapsed, clock)] == ["duration", "datetime"]
    assert elapsed.values[:, 1].tolist() == [cell.total_seconds() for cell in cells]


def test_a_percentage_is_read_as_the_model_learned_it(load, saved):
    content = workbook("0.0%", [0.45, 1.5, 0.07])
    from_text, from_sheet = load("n,x\n1.5,45%\n2,20%\n").schema, load(content).schema
    for schema, expected in ((from_text, [45, 150, 7]), (from_sheet, [0.45, 1.5, 0.07])):
        (chunk,) = read_chunks(saved(content), schema)
        assert chunk.values[:, 1].tolist() == expected and not chunk.warnings
        assert load_dataset(saved(content), schema=schema, grow=True).values[:, 1].tolist() == expected


@pytest.mark.parametrize(
    ("code", "cells", "learned"),
    [
        ("00000", [2134, 90210], ["02134", "90210"]),
        ("00000", [2134, 90210, "K1A", "M5V", "n/k"], ["2134", "90210", "K1A", "M5V", "n/k"]),
        ("00", [1, 12, "K", "M"], ["01", "12", "K", "M"]),
        (
            "m/d/yy h:mm",
            [datetime(2024, 3, 1), datetime(2024, 3, 1, 9), "soon", "late", "never"],
            ["2024-03-01", "2024-03-01 09:00:00", "soon", "late", "never"],
        ),
        ("000-0000", [2134, 9021077], ["2134", "9021077"]),
        ("h:mm", [time(14, 5), time(9)], ["14:05", "09:00"]),
        ("[h]:mm", [1.5, 0.25], ["36:00:00", "6:00:00"]),
        ("[h]:mm", [1.5, 0.25], ["1900-01-01 12:00:00", "1899-12-31 06:00:00"]),  # as 0.1.0 read the sheet
    ],
)
def test_a_sheet_gives_the_values_that_a_model_learned(load, saved, code, cells, learned):
    dataset = load("n,x\n" + "".join(f"{at * 1.5},{cell}\n" for at, cell in enumerate(learned)))
    (chunk,) = read_chunks(saved(workbook(code, cells)), dataset.schema)
    assert chunk.values.tolist() == dataset.values.tolist()


def test_an_ods_sheet_is_read_as_shown():
    def cell(kind, text, value=""):
        return (
            f'<table:table-cell office:value-type="{kind}" {value}><text:p>{text}</text:p></table:table-cell>'
        )

    row = (
        cell("time", "38:25:09", 'office:time-value="PT38H25M09S"')
        + cell("time", "01:00:00", 'office:time-value="PT1080001H0-1M59.999999162S"')
        + cell("percentage", "45%", 'office:value="0.45"')
        + cell("float", "02134", 'office:value="2134" table:number-columns-repeated="2"')
    )
    with ZipFile(file := BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml",
            '<office:spreadsheet><table:table table:name="a"><table:table-row table:number-rows-repeated="2">'
            f"<table:table-cell/>{row}</table:table-row></table:table></office:spreadsheet>",
        )
    model = {"c": "percentages"}
    columns = read_sheet(Source("book", file.getvalue()), None, model, []).show("abcde", model)
    assert [each.text.to_pylist() for each in columns] == [
        [x] * 2 for x in ("38:25:09", "2023-03-15 01:00:00", "45", "02134", "02134")
    ]
