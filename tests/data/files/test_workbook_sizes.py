"""A workbook is measured before it is loaded, and lone cells far from its table are set aside."""

from io import BytesIO
from zipfile import ZipFile

import openpyxl
import pytest

from latentry.api.errors import TooLarge
from support.packing import NOTE, zipped

pytestmark = pytest.mark.usefixtures("as_uploads")


def workbook(far_cells=(), other_sheet=()):
    """An xlsx table of 50 rows and a second sheet, each with text in the named cells."""
    book = openpyxl.Workbook()
    sheets = book.active, book.create_sheet("notes")
    for row in [("x", "y"), *((at % 7 / 2, at % 5) for at in range(50))]:
        sheets[0].append(row)
    for sheet, cells in zip(sheets, (far_cells, other_sheet), strict=True):
        for cell in cells:
            sheet[cell] = "oops"
    book.save(file := BytesIO())
    return file.getvalue()


def with_parts(content, parts):
    """A zip archive with some members replaced."""
    with ZipFile(BytesIO(content)) as archive:
        return zipped({name: archive.read(name) for name in archive.namelist()} | parts)


@pytest.mark.parametrize(
    ("far_cells", "other_sheet"),
    [(["XFD1048576"], []), (["BZ1048576"], []), (["XFD1", "A1048576"], []), ([], ["A1", "XFD1048576"])],
)
def test_a_lone_cell_far_from_the_table_is_named_and_set_aside(load, far_cells, other_sheet):
    dataset = load(workbook(far_cells, other_sheet))
    assert dataset.fingerprint == load(workbook()).fingerprint
    assert all(cell in dataset.notes[0] for cell in far_cells or other_sheet[1:])


def test_far_cells_stay_where_the_sheet_has_room_for_them(load):
    assert not any("far from" in note for note in load(workbook(other_sheet=["A600000", "B600000"])).notes)


def test_a_refusal_names_a_far_cell_and_not_the_tables_last(load):
    with pytest.raises(TooLarge, match=r"reaches the cell XFD\d of 'notes'"):
        load(workbook(other_sheet=[*(f"A{at}" for at in range(1, 3000)), "XFD1", "XFD2", "XFD3"]))


def test_rows_far_from_the_table_are_not_set_aside_and_only_the_chosen_sheet_counts(load):
    far_row = [f"{column}1048576" for column in ("A", "B", "C", "AX")]
    with pytest.raises(TooLarge, match="reaches the cell AX1048576"):
        load(workbook(other_sheet=far_row))
    assert len(load(workbook(other_sheet=far_row), sheet="Sheet").values) == 50


@pytest.mark.parametrize(
    ("rows", "strings", "cause"),
    [
        (
            "<row>" + "<c><v>1</v></c>" * 9000 + "</row>" + "<row><c><v>1</v></c></row>" * 900,
            "<sst/>",
            "reaches",
        ),
        (
            "".join(f"<x:c xmlns:x='x' t='n' r='ZZ{at}0000'><v>1</v></x:c>" for at in range(1, 99)),
            "<sst/>",
            "reaches the cell ZZ",
        ),
        (
            "".join(f'<c r="A{at}" t="s"><v>0</v></c>' for at in range(1, 30_000)),
            f"<sst><si><t>{NOTE}</t></si></sst>",
            "bytes",
        ),
        ('<c r="A1"><v>1</v></c>', '<sst uniqueCount="99999999999"/>', "cells"),
    ],
    ids=["no places", "prefixed", "shared string", "declared strings"],
)
def test_a_sheet_is_measured_however_its_xml_is_written(load, rows, strings, cause):
    sheet = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    with pytest.raises(TooLarge, match=cause):
        load(with_parts(workbook(), {"xl/worksheets/sheet1.xml": sheet, "xl/sharedStrings.xml": strings}))


def ods(rows, columns, cell):
    """An ods table of 50 rows, above one cell that repeats over `rows` and `columns`."""

    def line(cells, times=1):
        return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'

    table = "".join(
        line(f'<table:table-cell office:value-type="float" office:value="{at % 7 / 2}"/>' * 2)
        for at in range(50)
    )
    table += line(
        f'<table:table-cell table:number-columns-repeated="{columns}" {cell}</table:table-cell>', rows
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<office:body><table:table table:name="s">{table}</table:table></office:body>',
        }
    )


def test_an_ods_sheet_may_repeat_empty_cells_but_not_filled_ones(load):
    assert load(ods(1_048_000, 16_384, ">")).values.shape == (50, 2)
    with pytest.raises(TooLarge, match="reaches the cell BZ1000050"):
        load(ods(1_000_000, 78, 'office:value-type="float" office:value="1">'))
    with pytest.raises(TooLarge, match="bytes to load"):
        load(ods(500_000, 1, f'office:value-type="string"><text:p>{NOTE}</text:p>'))
