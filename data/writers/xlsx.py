"""Writes results as a workbook of one sheet, in which numbers and dates have their types and text is text."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from ...api.errors import NotAcceptable
from ..result import Result
from ..schema import Column
from ..schema.date_columns import epoch_seconds, to_datetime64
from ..schema.dates import DAY
from ..schema.to_python import decode_numbers
from .columns import arrow_table, column_groups
from .explanations import EncodedCells

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 2**20, 2**14, 2**15 - 1
_MAX_EXACT = 1e15  # a spreadsheet keeps 15 digits
_SERIAL_OF_1970, _FIRST_SERIAL = 25569, 61  # before March 1900, spreadsheets disagree on the date
# Text that a spreadsheet shows the same as a number: no leading zero, and too short to become 1.2E+11.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,10})(\.\d{1,20})?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_BOOLEANS = {"true": True, "false": False}  # as a sheet's own are read
_WIDTHS = (9, 40)  # of a column, in characters
_PADDING = 4  # characters: the header is bold, and has a filter's button
_PART_BYTES = 2**20
_ADVICE = "ask for CSV or Parquet."


class _Styled(NamedTuple):
    """A number with a format of its own, in a column that mixes kinds."""

    number: float
    style: str


class _SheetColumn(NamedTuple):
    """A column's cells as floats, `_Styled`, strings, booleans or None, and its floats' number format."""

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
    sheet, line, guesses = book.add_worksheet("Results"), 1, {}
    bold = book.add_format({"bold": True})
    format_of = cache(lambda style: book.add_format({"num_format": style}) if style else None)
    # By type, since `write` would take text for a formula or a link.
    writers: dict[type, Callable[..., int]] = {
        str: sheet.write_string,
        bool: sheet.write_boolean,
        int: sheet.write_number,
        float: sheet.write_number,
        _Styled: lambda line, at, cell: sheet.write_number(line, at, cell.number, format_of(cell.style)),
    }
    for result in results:
        names, columns = _sheet_columns(result, guesses)
        if len(names) > _MAX_COLUMNS or line + len(result) > _MAX_ROWS:
            raise NotAcceptable(
                f"A sheet holds {_MAX_ROWS - 1:,} rows of {_MAX_COLUMNS:,} columns at most; {_ADVICE}"
            )
        if line == 1:
            for at, (name, column) in enumerate(zip(names, columns, strict=True)):
                sheet.set_column(at, at, _width(name, column), format_of(column.style))
                sheet.write_string(0, at, name, bold)
        for row in zip(*(column.cells for column in columns), strict=True):
            for at, cell in enumerate(row):
                if cell is not None and writers[type(cell)](line, at, cell):
                    raise NotAcceptable(
                        f"A sheet's cell holds {_MAX_CHARACTERS:,} characters at most; {_ADVICE}"
                    )
            line += 1
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, line - 1, sheet.dim_colmax)


def _width(name: str, column: _SheetColumn) -> int:
    """Enough characters for the name and the cells. A number or a date that does not fit shows as ###."""
    styles = {column.style, *(cell.style for cell in column.cells if type(cell) is _Styled)}
    texts = {name, *styles, *(cell for cell in column.cells if type(cell) is str)}
    numbers = (cell.number if type(cell) is _Styled else cell for cell in column.cells)
    largest = max((abs(number) for number in numbers if type(number) in (int, float)), default=0)
    return min(max(max(map(len, [*texts, f"{largest:,.2f}"])) + _PADDING, _WIDTHS[0]), _WIDTHS[1])


def _sheet_columns(result: Result, guesses: dict[str, str]) -> tuple[list[str], list[_SheetColumn]]:
    """`guesses` remembers, by name, what a kept column of untyped text held when it was first seen."""
    import pyarrow as pa

    groups, rows, columns = column_groups(result, formatted=True), result.rows, []
    encoded = [own for group in groups for own in group.encoded or [None] * len(group.names)]
    quoted = [own for group in groups for own in group.quoted or [[]] * len(group.names)]
    shares = {name for group in groups if group.are_shares for name in group.names}
    table, untyped = arrow_table(groups), _untyped_columns(result)
    for name, array, own, parts in zip(table.column_names, table.columns, encoded, quoted, strict=True):
        if array.type == pa.float32():  # whose digits past its own would be noise
            array = array.cast(pa.string()).cast(pa.float64())
        cells = _plain_cells(array)
        if own:
            columns.append(_model_column(*own, cells))
        elif parts:
            columns.append(_quoting_column(parts, cells))
        elif _is_plain_time(array.type):
            columns.append(_dates(array.cast(pa.timestamp("us"), safe=False).to_numpy(), cells))
        elif rows.is_untyped and name in rows.kept and array.type == pa.string():
            if name not in guesses and any(cells):
                guesses[name] = _guess(list(filter(None, cells)), may_be_numbers=name in untyped)
            columns.append(_parsed(guesses.get(name), cells))
        else:
            columns.append(_SheetColumn(cells, "0.000" if name in shares else ""))
    return table.column_names, columns


def _untyped_columns(result: Result) -> Collection[str]:
    """The kept columns whose numbers are text. A sheet has its own typed, and 1.234 may be a thousand."""
    schema, kept = result.manifest.data_schema, result.rows.kept
    has_types = any(type(cells) is not list and str(cells.type) != "string" for cells in kept.values())
    return () if has_types or (schema.kind == "table" and schema.has_decimal_comma) else kept


def _is_plain_time(dtype: Any) -> bool:
    return str(dtype).startswith(("date", "timestamp")) and not getattr(dtype, "tz", None)


def _guess(texts: list[str], *, may_be_numbers: bool) -> str:
    """What all the texts are: "booleans", "dates", "numbers", or else "text"."""
    if _BOOLEANS.keys() >= set(texts):
        return "booleans"
    if all(map(_DATE.fullmatch, texts)):
        return "dates"
    if not (may_be_numbers and all(map(_NUMBER.fullmatch, texts))):
        return "text"
    is_version = len(set(map(float, texts))) < len(set(texts))  # as 1.10 is beside 1.1
    return "text" if is_version else "numbers"


def _parsed(guess: str | None, cells: list[Any]) -> _SheetColumn:
    """Text as what it was guessed to be, wherever it is that."""
    if guess == "booleans":
        return _SheetColumn([_BOOLEANS.get(cell, cell) for cell in cells])
    if guess == "numbers":
        return _SheetColumn([float(cell) if cell and _NUMBER.fullmatch(cell) else cell for cell in cells])
    if guess == "dates":
        with suppress(ValueError):  # the 31st of February
            return _dates(
                np.array([cell and _DATE.fullmatch(cell) and cell for cell in cells], "M8[us]"), cells
            )
    return _SheetColumn(cells)


def _plain_cells(array: Any) -> list[Any]:
    """An Arrow column's cells, with None for a blank, and as text where a sheet has no such value."""
    from ...api.frames import arrow_to_python

    def plain(cell: Any) -> Any:
        if type(cell) in (int, float):
            return cell if abs(cell) < _MAX_EXACT else None if cell != cell else str(cell)
        return cell if cell is None or type(cell) is bool else str(cell) or None

    return list(map(plain, arrow_to_python(array)))


def _model_column(column: Column, values: np.ndarray, cells: list[Any]) -> _SheetColumn:
    """A model's column, from its encoded values."""
    if column.kind == "datetime" and not column.is_time_of_day:
        return _dates(to_datetime64(values, 1e-3, column.zone)[0], cells)
    if column.kind in ("datetime", "duration"):
        return _numbers(np.where(values < 0, np.nan, values / DAY), cells, "[h]:mm:ss")
    if column.is_numeric and column.unit == "%":
        return _numbers(values / 100, cells, "0%" if column.kind == "integer" else "0.00%")
    if column.is_numeric:
        return _numbers(values, cells, f'"{column.unit}"#,##0.00' if column.unit else "")
    is_plain = not column.digits and {int, float}.issuperset(map(type, column.values or [""]))
    return _numbers(decode_numbers(column, values), cells) if is_plain else _SheetColumn(cells)


def _quoting_column(parts: list[EncodedCells], cells: list[Any]) -> _SheetColumn:
    """Each cell as it would be in its own column of the model."""
    for column, rows, values in parts:
        typed, style = _model_column(column, values, [cells[row] for row in rows])
        for row, cell in zip(rows.tolist(), typed, strict=True):
            cells[row] = _Styled(cell, style) if style and type(cell) is float else cell
    return _SheetColumn(cells)


def _dates(stamps: np.ndarray, cells: list[Any]) -> _SheetColumn:
    days = epoch_seconds(stamps) / DAY + _SERIAL_OF_1970
    days[days < _FIRST_SERIAL] = np.nan
    return _numbers(days, cells, "yyyy-mm-dd hh:mm:ss" if (days % 1 > 0).any() else "yyyy-mm-dd")


def _numbers(numbers: np.ndarray, cells: list[Any], style: str = "") -> _SheetColumn:
    """`cells` stand in for the numbers that are NaN, or that a sheet would round."""
    pairs = zip(numbers.tolist(), cells, strict=True)
    return _SheetColumn([number if abs(number) < _MAX_EXACT else cell for number, cell in pairs], style)
