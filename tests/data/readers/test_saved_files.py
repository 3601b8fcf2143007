"""A file as people really save it gives the same schema and rows as the clean one."""

import bz2
import csv
import gzip
import json
from datetime import date
from io import BytesIO, StringIO
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from latentry.api.errors import AmbiguousFile, InvalidOption, LatentryError, TooLarge, UnreadableFile
from latentry.data.files.source import Source
from latentry.data.readers.body import read_body
from latentry.data.readers.file import read_chunks
from latentry.data.readers.training_set import load_dataset

NAMES = ["city", "temp °C", "visits", "open", "day"]
ROWS = [
    ["Zürich", 1234.5, 1200, "yes", date(2024, 1, 31)],
    ["São Paulo", -0.25, 7, "no", date(2024, 2, 1)],
    ["Zürich", None, 45000, "yes", date(2024, 3, 4)],
    [None, 18.125, 12, "no", date(2024, 12, 25)],
    ["São Paulo", 3.0, 980, "yes", date(2024, 6, 7)],
]
VALUES = [
    [1, 1234.5, 1200, 1, 1706659200],
    [0, -0.25, 7, 0, 1706745600],
    [1, np.nan, 45000, 1, 1709510400],
    [np.nan, 18.125, 12, 0, 1735084800],
    [0, 3, 980, 1, 1717718400],
]


def text(
    separator=",", number=str, day=str, word=str, missing="", above=(), below=(), names=NAMES, **dialect
):
    """`ROWS` as delimited text. `number`, `day` and `word` format the cells of those types."""
    write = {int: number, float: number, date: day, str: word, type(None): lambda _: missing}
    file = StringIO()
    writer = csv.writer(file, delimiter=separator, **{"lineterminator": "\n"} | dialect)
    writer.writerows([*above, names, *([write[type(cell)](cell) for cell in row] for row in ROWS), *below])
    return file.getvalue()


def european(number):
    """A number with a decimal comma, and points between its thousands."""
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(**sheets):
    """An xlsx file with these sheets of rows."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def written(write, **options):
    """The bytes that `write` puts in a file."""
    file = BytesIO()
    write(file, **options)
    return file.getvalue()


def zipped(file):
    """Write a zip archive that holds the clean table."""
    with ZipFile(file, "w") as archive:
        archive.writestr("export/table.csv", text())


LINES = text().splitlines(keepends=True)
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
FILES = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "pipes": text("|"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "spaces": text(quoting=csv.QUOTE_ALL).replace(",", " , "),
    "decimal commas": text(";", european),
    "quoted decimal commas": text(",", european),
    "thousands commas": text(number="{:,}".format),
    "thousands spaces": text(";", lambda number: european(number).replace(".", "\u00a0")),
    "day first": text(day="{:%d/%m/%Y}".format),
    "month first": text(day=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "month names": text(day="{:%d %b %Y}".format),
    "question marks": text(missing="?"),
    "dots": text(missing=".."),
    "letter case": text().replace("yes", "YES", 1),
    "split accents": text(word=lambda word: word.replace("ü", "u\u0308").replace(" ", "\u00a0")),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "utf-16 with no mark": text().encode("utf-16-le"),
    "bzip2": bz2.compress(text().encode(), 1),
    "cp1252": text().encode("cp1252"),
    "gzip": gzip.compress(text().encode()),
    "zip": written(zipped),
    "sep line": "sep=;\n" + text(";"),
    "title": text(above=[["Visits", " by city", " 2024"], []]),
    "padded title": text(above=[["Visits", *[""] * 4], ["Exported:", "2024-05-01", *[""] * 3], [""] * 5]),
    "comments": "# one, two, three\n# four\n" + text(),
    "group names": text(above=[["Place", "Measures", "", "", ""]]),
    "units": "".join([LINES[0], ",deg,count,,\n", *LINES[1:]]),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators on rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",,\n"),
    "empty column and rows": "".join(f",{line},,,,,\n\n" for line in LINES),
    "two blocks": "".join([*LINES[:3], "\nSecond half,,,,\n", LINES[0], *LINES[3:]]),
    "total and footnotes": text(below=[["Total", 1255.375, 47199, "", ""], [], ["Source: us", " them"]]),
    "json lines": "\n".join(json.dumps(record, default=str) for record in RECORDS),
    "json array": json.dumps(RECORDS, default=str, indent=2),
    "xlsx": workbook(data=[NAMES, *ROWS]),
    "xlsx with notes": workbook(
        notes=[["Read me"]], data=[["Title"], [], *([None, *r] for r in [NAMES, *ROWS])]
    ),
    "parquet": written(pd.DataFrame(RECORDS, index=[5, 3, 9, 1, 0]).to_parquet),
    "arrow file": written(pl.DataFrame(RECORDS).write_ipc, compression="zstd"),
    "arrow stream": written(pl.DataFrame(RECORDS).write_ipc_stream),
}


@pytest.mark.parametrize("style", FILES)
def test_training_reads_it_as_the_clean_file(style, load):
    dataset = load(FILES[style])
    assert dataset.schema.names == NAMES
    kinds = [column.kind for column in dataset.schema.columns]
    assert kinds == ["category", "number", "integer", "boolean", "datetime"]
    assert dataset.schema.columns[0].values == ["São Paulo", "Zürich"]
    assert dataset.schema.left_out == []
    np.testing.assert_array_equal(dataset.values, VALUES)


@pytest.fixture(scope="module", params=["clean", "decimal commas", "day first"])
def schema(request):
    """The schema of a model that was trained on the table in one style."""
    return load_dataset(Source("data", FILES[request.param].encode())).schema


@pytest.mark.parametrize("style", FILES)
def test_a_model_reads_it_however_its_training_file_was_saved(style, schema, saved):
    path = saved(FILES[style])
    chunks = [chunk.values for chunk in read_chunks(path, schema, chunk_rows=2)]
    np.testing.assert_array_equal(np.concatenate(chunks), VALUES)
    np.testing.assert_array_equal(load_dataset(path, schema=schema).values, VALUES)
    if not style.startswith(("xlsx", "zip")):
        np.testing.assert_array_equal(read_body(path.read_bytes(), "text/csv", schema).values, VALUES)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_has_the_fingerprint_of_its_file(frame, load):
    assert load_dataset(frame(RECORDS)).fingerprint == load(FILES["decimal commas"]).fingerprint
    assert load_dataset(frame(RECORDS[1:])).fingerprint != load(FILES["clean"]).fingerprint


def test_the_user_is_told_which_lines_were_set_aside(load):
    assert load(FILES["two blocks"]).notes == [
        "Set aside as not data: line 5 ('Second half'), line 6 ('city temp °C visits open day')."
    ]


def test_a_sheet_keeps_every_digit_whatever_its_text_cells_look_like(load):
    dataset = load(
        workbook(data=[["a", "b", "c"], [1.234, "1,5", 1.5e-12], [2.345, "2,5", 0.123456789012345]])
    )
    assert dataset.values.tolist() == [[1.234, 1.5, 1.5e-12], [2.345, 2.5, 0.123456789012345]]


def test_a_sheets_fractions_for_a_model_of_percentages_get_a_warning(load, saved):
    schema = load("share,n\n45%,3\n20%,5\n").schema
    for share, warned in ((0.45, True), (45, False)):
        (chunk,) = read_chunks(saved(workbook(data=[["share", "n"], [share, 3]])), schema)
        assert any("multiply the column by 100" in warning for warning in chunk.warnings) == warned


def test_two_sheets_of_data_need_a_choice(load):
    content = workbook(north=[NAMES, *ROWS], south=[NAMES, *ROWS[:3]])
    with pytest.raises(AmbiguousFile, match="'north', 'south'; pick one with --sheet"):
        load(content)
    with pytest.raises(InvalidOption, match="did you mean 'south'"):
        load(content, sheet="suoth")
    assert len(load(content, sheet="south").values) == 3


def test_json_lines_may_lack_keys_mix_types_and_hold_nan(load):
    dataset = load('{"a": 1, "tags": [1]}\n{"a": "2.5", "b": 3}\n{"a": NaN, "b": 4}\n')
    np.testing.assert_array_equal(dataset.values, [[1, np.nan], [2.5, 3], [np.nan, 4]])
    assert [column.name for column in dataset.schema.left_out] == ["tags"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n", "no rows"),
        (bytes(range(256)) * 9, "no known format"),
        (FILES["gzip"][:-30], "cannot be read"),
        (FILES["parquet"][:-30], "cannot be read"),
        (FILES["xlsx"][:-30], "cannot be read"),
        (b'{"a": 1}\n{"a": \n', "Line 2 of data is not valid JSON"),
        (b'a,b\n1,"x\n2,y\n3,z\n', "Line 2 of data has a quote"),
    ],
    ids=range(8),
)
def test_an_unreadable_file_is_refused_with_its_cause(content, message, load):
    with pytest.raises(UnreadableFile, match=message):
        load(content)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(UnreadableFile, match=r"no file or folder .*nowhere\.csv"):
        load_dataset(tmp_path / "nowhere.csv")


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from([*',,,;\n\n\n" a1', "b", "2.5", "1,5", "Total", "NA", "1/2/2024"]), max_size=40)
)
def test_any_text_is_read_or_explained(load, parts):
    try:
        dataset = load("".join(parts))
    except LatentryError as error:
        assert error.http_status < 500
    else:
        assert dataset.values.shape[1] == dataset.schema.width


def test_a_damaged_arrow_file_is_refused_before_its_offsets_are_followed(load):
    table = pa.table({"word": ["abc", "defg"]})
    file = BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write(table)
    offsets, damaged = (np.array(ends, "<i4").tobytes() for ends in ([0, 3, 7], [0, 1 << 30, 7]))
    with pytest.raises(UnreadableFile, match="cannot be read"):
        load(file.getvalue().replace(offsets, damaged))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    pd.DataFrame({"x": range(5000), "y": 1.5}).to_excel(tmp_path / "long.xlsx")
    monkeypatch.setattr("latentry.data.files.workbook_sizes.MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(TooLarge, match="save it as CSV"):
        load_dataset(tmp_path / "long.xlsx")
