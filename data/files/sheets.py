"""Reading the sheet that holds a workbook's table: xlsx, xls, xlsb or ods."""

from collections.abc import Collection
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...api.errors import AmbiguousFile, InvalidOption, quoted, suggest
from ...api.names import column_key
from .source import Source
from .text import HEAD_ROWS
from .workbook_sizes import check_workbook

pc: Any = pyarrow.compute  # its functions are generated on import, so a type checker cannot see them


def read_sheet(
    source: Source, wanted: str | None, expected: Collection[str], notes: list[str]
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Read each column twice: as text, and as the numbers that the sheet stores, null in other cells.

    With no sheet `wanted`, the one with the `expected` columns or the table is chosen, and named in `notes`.
    """
    with source.open() as file, source.translate_errors(fastexcel.FastExcelError):
        book = fastexcel.read_excel(check_workbook(source, file.read(), wanted, notes))
        sheet, text = _choose_sheet(source, book, wanted, expected)
        # As text, a number is rounded. Only numbers load as booleans, which tells them from look-alike text.
        numbers, native = _load(book, sheet, "float"), _load(book, sheet, "boolean")
    if len(book.sheet_names) > 1:
        notes.append(f"Read the sheet {quoted(sheet)}; --sheet picks another.")

    numbers = [
        pc.if_else(pc.and_(flags.is_valid(), pc.match_substring_regex(cells, r"\d$")), floats, None)
        for cells, floats, flags in zip(text, numbers, native, strict=True)
    ]
    text = [pc.coalesce(exact.cast(pa.string()), cells) for exact, cells in zip(numbers, text, strict=True)]
    return text, numbers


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
        raise source.unreadable(f"has tables on the sheets {listed}; pick one with --sheet", AmbiguousFile)
    return tables[0], sheets[tables[0]]


def _has_columns(columns: list[pa.Array], names: Collection[str]) -> bool:
    head = {column_key(cell) for cells in columns for cell in cells[:HEAD_ROWS].to_pylist()}
    return head.issuperset(map(column_key, names))


def _table_size(columns: list[pa.Array]) -> float:
    """The number of filled cells. One alone on its row, as a note is, counts for a tenth."""
    filled = np.sum([pc.binary_length(cells).to_numpy() > 0 for cells in columns], axis=0)
    return float(np.where(filled > 1, filled, filled / 10).sum())


def _load(book: Any, sheet: str, dtype: str) -> list[pa.Array]:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_arrow().columns


def _load_text(book: Any, sheet: str) -> list[pa.Array]:
    columns = [pc.utf8_trim_whitespace(cells.fill_null("")) for cells in _load(book, sheet, "string")]
    # A sheet stores a day as its midnight.
    return [pc.replace_substring_regex(cells, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1") for cells in columns]
