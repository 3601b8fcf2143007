"""Writes results as a workbook of one sheet, in which numbers and dates have their types and text is text."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ...api.errors import NotAcceptable
from ..result import Result
from ..schema import Column
from ..schema.date_columns import epoch_seconds, to_datetime64
from ..schema.dates import DAY
from .columns import arrow_table, column_groups

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_MAX_EXACT = 1e15  # a spreadsheet keeps 15 digits
_SERIAL_OF_1970, _FIRST_SERIAL = 25569, 61  # before March 1900, spreadsheets disagree on the date
# Text that a spreadsheet shows the same as a number: no leading zero, and too short to become 1.2E+11.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,10})(\.\d+)?")
_WIDTHS = (9, 40)  # of a column, in characters
_PART_BYTES = 2**20
_ADVICE = "ask for CSV or Parquet."


class _SheetColumn(NamedTuple):
    """A column's cells as floats, strings, booleans or None, and the number format of its floats."""

    cells: list[Any]
    style: str = ""


def write_xlsx(results: Iterable[Result]) -> Iterator[bytes]:
    """Write a header and a line for each row. They wait on disk, since a workbook is a zip file."""
    from xlsxwriter import Workbook

    with TemporaryDirectory(prefix="latentry-") as folder:
        path = Path(folder, "reply.xlsx")
        book = Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        with book:
            _write_sheet(book, results)
        with path.open("rb") as file:
            yield from iter(partial(file.read, _PART_BYTES), b"")


def _write_sheet(book: Any, results: Iterable[Result]) -> None:
    sheet, line, are_numbers = book.add_worksheet("Results"), 1, {}
    # By type, since `write` would take text for a formula or a link.
    writers: dict[type, Callable[..., int]] = {
        str: sheet.write_string,
        bool: sheet.write_boolean,
        int: sheet.write_number,
        float: sheet.write_number,
    }
    for result in results:
        names, columns = _sheet_columns(result, are_numbers)
        if len(names) > _MAX_COLUMNS or line + len(result) > _MAX_ROWS:
            raise NotAcceptable(
                f"A sheet holds {_MAX_ROWS - 1:,} rows of {_MAX_COLUMNS:,} columns at most; {_ADVICE}"
            )
        if line == 1:
            _write_header(book, sheet, names, columns)
        for row in zip(*(column.cells for column in columns), strict=True):
            for at, cell in enumerate(row):
                if cell is not None and writers[type(cell)](line, at, cell):
                    raise NotAcceptable(
                        f"A sheet's cell holds {_MAX_CHARACTERS:,} characters at most; {_ADVICE}"
                    )
            line += 1


def _write_header(book: Any, sheet: Any, names: list[str], columns: list[_SheetColumn]) -> None:
    bold = book.add_format({"bold": True})
    for at, (name, (cells, style)) in enumerate(zip(names, columns, strict=True)):
        longest = max(map(len, [name, style, *(cell for cell in cells[:100] if type(cell) is str)]))
        width = min(max(longest + 2, _WIDTHS[0]), _WIDTHS[1])
        sheet.set_column(at, at, width, book.add_format({"num_format": style}) if style else None)
        sheet.write_string(0, at, name, bold)
    sheet.freeze_panes(1, 0)


def _sheet_columns(result: Result, are_numbers: dict[str, bool]) -> tuple[list[str], list[_SheetColumn]]:
    """`are_numbers` remembers, by name, whether a column of text held only numbers when it was first seen."""
    import pyarrow as pa

    groups, columns = column_groups(result, formatted=True), []
    encoded = [own for group in groups for own in group.encoded or [None] * len(group.names)]
    table = arrow_table(groups)
    for name, array, own in zip(table.column_names, table.columns, encoded, strict=True):
        if array.type == pa.float32():  # whose digits past its own would be noise
            array = array.cast(pa.string()).cast(pa.float64())
        cells = _plain_cells(array)
        if own and (typed := _typed(*own, cells)):
            columns.append(typed)
            continue
        if name not in are_numbers and (texts := [cell for cell in cells if cell is not None]):
            are_numbers[name] = all(type(cell) is str and _is_number(cell) for cell in texts)
        if are_numbers.get(name):
            cells = [float(cell) if type(cell) is str and _is_number(cell) else cell for cell in cells]
        columns.append(_SheetColumn(cells))
    return table.column_names, columns


def _is_number(text: str) -> bool:
    return len(text) <= 24 and bool(_NUMBER.fullmatch(text))


def _plain_cells(array: Any) -> list[Any]:
    """An Arrow column's cells, with None for a blank, and as text where a sheet has no such value."""
    from ...api.frames import arrow_to_python

    def plain(cell: Any) -> Any:
        if type(cell) in (int, float):
            return cell if abs(cell) < _MAX_EXACT else None if cell != cell else str(cell)
        return cell if cell is None or type(cell) is bool else str(cell) or None

    return list(map(plain, arrow_to_python(array)))


def _typed(column: Column, values: np.ndarray, cells: list[Any]) -> _SheetColumn | None:
    """A model's column of numbers, dates or durations. `cells` stand in where a sheet has no such value."""
    if column.kind == "datetime" and not column.is_time_of_day:
        stamps, _ = to_datetime64(values, 1e-3, column.zone)
        numbers = epoch_seconds(stamps) / DAY + _SERIAL_OF_1970
        numbers[numbers < _FIRST_SERIAL] = np.nan
        style = "yyyy-mm-dd" if column.resolution >= DAY else "yyyy-mm-dd hh:mm:ss"
    elif column.kind in ("datetime", "duration"):
        numbers, style = np.where(values < 0, np.nan, values / DAY), "[h]:mm:ss"
    elif column.unit == "%":
        numbers, style = values / 100, "0%" if column.kind == "integer" else "0.00%"
    elif column.is_numeric:
        numbers, style = values, f'"{column.unit}"#,##0.00' if column.unit else ""
    else:
        return None
    pairs = zip(numbers.tolist(), cells, strict=True)
    return _SheetColumn([number if abs(number) < _MAX_EXACT else cell for number, cell in pairs], style)
