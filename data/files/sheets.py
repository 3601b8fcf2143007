"""Reading the sheet that holds a workbook's table: xlsx, xls, xlsb or ods."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any
from xml.parsers import expat
from zipfile import ZipFile

import fastexcel
import numpy as np
import pyarrow as pa

from ...api.errors import InvalidOption, quoted, suggest
from ...api.layout import SheetCells
from ...api.names import column_key
from .cell_formats import CLOCK, PERCENT, Formatted, SheetFormats, ods_formats, xlsx_formats
from .shown_cells import (
    SheetColumn,
    drop_midnights,
    pc,
    show_all_digits,
    show_leading_zeros,
    show_percentages,
    show_times,
)
from .source import ZIP_SIGNATURES, SeveralSheets, Source
from .text import HEAD_ROWS
from .workbook_sizes import check_workbook

_DATE_AND_TIME = r"^\d{4}-\d\d-\d\d \d\d:"


@dataclass
class Sheet:
    """A sheet's columns as they are stored, and the formats of the cells that it shows otherwise."""

    columns: list[SheetColumn]
    formats: SheetFormats
    _book: Any
    _name: str

    def show(
        self, names: Sequence[str], model: Mapping[str, SheetCells], named: bool = True
    ) -> list[SheetColumn]:
        """The columns, which have these `names`, each as the `model` takes it or else as it is shown.

        Unless the sheet has `named` them, as many columns as the model has are the model's, in its order.
        """
        names = list(model) if not named and len(names) == len(model) else names
        readings: dict[str | None, SheetCells] = {
            column_key(name): reading for name, reading in model.items()
        }
        keys = dict(enumerate(map(column_key, names)))
        return [self._show_column(at, readings.get(keys.get(at))) for at in range(len(self.columns))]

    @property
    def is_shown_as_stored(self) -> bool:
        """Whether no cell has a format or too many digits, so that `show` would change none."""
        return not self.formats and all(show_all_digits(column) is column for column in self.columns)

    def _show_column(self, at: int, reading: SheetCells | None) -> SheetColumn:
        column, formats = self.columns[at], self.formats.get(at, {})
        if reading == "stored":
            return column._replace(text=drop_midnights(column.text))
        column = show_all_digits(column)
        if reading == "percentages":
            column = show_percentages(column, formats)
        elif reading != "times":
            column = show_leading_zeros(column, formats, is_code=reading == "codes")
        return show_times(column, formats, lambda: self._seconds(at))

    def _seconds(self, at: int) -> np.ndarray:
        return self._durations[at].to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")

    @cached_property
    def _durations(self) -> list[pa.Array]:
        return _load(self._book, self._name, "duration").to_arrow().columns


def read_sheet(
    source: Source, wanted: str | None, model: Mapping[str, SheetCells], notes: list[str]
) -> Sheet:
    """Read each column twice: as text, and as the numbers that the sheet stores, null in other cells.

    With no sheet `wanted`, the one with the `model`'s columns or the table is chosen, and named in `notes`.
    """
    with source.open() as file, source.translate_errors(fastexcel.FastExcelError, expat.ExpatError):
        book = fastexcel.read_excel(content := check_workbook(source, file.read(), wanted, notes))
        name, text = _choose_sheet(source, book, wanted, model)
        # As text, a number is rounded. Only numbers load as booleans, which tells them from look-alike text.
        numbers = _load(book, name, "float").to_arrow().columns
        native = _load(book, name, "boolean")
        columns = list(map(_with_numbers, text, numbers, native.to_arrow().columns))
        formats = _read_formats(source, content, name, () if "percentages" in model.values() else [PERCENT])
    if len(book.sheet_names) > 1:
        notes.append(f"Read the sheet {quoted(name)}; --sheet picks another.")

    if formats is None:
        return Sheet(columns, _guess_formats(text), book, name)
    first = native.selected_columns[0].absolute_index  # Empty columns on the left are not loaded.
    formats = {at: formats[first + at] for at in range(len(columns)) if first + at in formats}
    for at, found in formats.items():
        if CLOCK in found and found[CLOCK].seconds is not None:  # The loader left these cells empty.
            columns[at] = show_times(columns[at], {CLOCK: found.pop(CLOCK)}, lambda: np.empty(0))
    return Sheet(columns, formats, book, name)


def _with_numbers(text: pa.Array, floats: pa.Array, flags: pa.Array) -> SheetColumn:
    numbers = pc.if_else(pc.and_(flags.is_valid(), pc.match_substring_regex(text, r"\d$")), floats, None)
    return SheetColumn(pc.coalesce(numbers.cast(pa.string()), text), numbers)


def _read_formats(
    source: Source, content: bytes, sheet: str, ignored: Collection[str]
) -> SheetFormats | None:
    """The formats of a sheet's cells, or None for the binary xls and xlsb."""
    if content.startswith(ZIP_SIGNATURES):
        with ZipFile(BytesIO(content)) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return xlsx_formats(source, archive, sheet, ignored)
            if "content.xml" in archive.namelist():
                return ods_formats(source, archive, sheet)
    return None


def _guess_formats(text: list[pa.Array]) -> SheetFormats:
    """Take a column's dates for times if they all lie at the start of 1900, from which a sheet counts."""
    every_row = Formatted(np.arange(len(text[0])))
    early = [at for at, cells in enumerate(text) if _has(cells, r"^(1899-12-31|1900-..-..) ")]
    later = r"^(190[1-9]|19[1-9]\d|[2-9]\d{3})-"
    return {at: {CLOCK: every_row} for at in early if not _has(text[at], later)}


def _choose_sheet(
    source: Source, book: Any, wanted: str | None, expected: Collection[str]
) -> tuple[str, list[pa.Array]]:
    """The sheet that holds the table, with its cells as trimmed text. Sheets of notes are passed over."""
    if wanted is not None and wanted not in book.sheet_names:
        raise InvalidOption(f"There is no sheet {quoted(wanted)}; {suggest(wanted, book.sheet_names)}")
    sheets = {name: _load_text(book, name) for name in ([wanted] if wanted else book.sheet_names)}
    sizes = {name: _table_size(columns) for name, columns in sheets.items() if columns}
    if not sizes:
        raise source.unreadable("has no cells; give a table with a header and rows")
    largest = max(sizes.values())
    tables = [name for name in sizes if expected and _has_columns(sheets[name], expected)]
    if not tables:
        tables = [name for name, size in sizes.items() if size == largest or size > min(largest / 4, 60)]
    if len(tables) > 1:
        listed = ", ".join(map(quoted, tables))
        raise SeveralSheets(
            f"{source.subject} has tables on the sheets {listed}; pick one with --sheet.", tables
        )
    return tables[0], sheets[tables[0]]


def _has_columns(columns: list[pa.Array], names: Collection[str]) -> bool:
    head = {column_key(cell) for cells in columns for cell in cells[:HEAD_ROWS].to_pylist()}
    return head.issuperset(map(column_key, names))


def _table_size(columns: list[pa.Array]) -> float:
    """The number of filled cells. One alone on its row, as a note is, counts for a tenth."""
    filled = np.sum([pc.binary_length(cells).to_numpy() > 0 for cells in columns], axis=0)
    return float(np.where(filled > 1, filled, filled / 10).sum())


def _load(book: Any, sheet: str, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _load_text(book: Any, sheet: str) -> list[pa.Array]:
    loaded = _load(book, sheet, "string").to_arrow().columns
    columns = [pc.utf8_trim_whitespace(cells.fill_null("")) for cells in loaded]
    return [cells if _has(days := drop_midnights(cells), _DATE_AND_TIME) else days for cells in columns]


def _has(cells: pa.Array, pattern: str) -> bool:
    return pc.any(pc.match_substring_regex(cells, pattern)).as_py()
