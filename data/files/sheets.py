"""The cells of a spreadsheet: xlsx, and the xls and ods files that the same library reads."""

import subprocess
import sys
from collections.abc import Collection
from io import BytesIO
from math import prod
from typing import Any
from xml.parsers.expat import ExpatError
from zipfile import ZipFile

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...api.errors import AmbiguousFile, InvalidOption, TooLarge, quoted, suggest
from ...api.names import folded
from . import workbook_probe
from .limits import HELD_BYTES, SHEET_CELLS
from .source import ZIP_SIGNATURES, Source
from .text import HEAD_ROWS
from .workbook_sizes import cell_name, check_range, measured, sheet_ranges, xml_steps

pc: Any = pyarrow.compute  # its functions are generated on import, so a type checker cannot see them

MAX_UNPACKED_BYTES = 2_000_000_000


def read_sheet(
    source: Source, wanted: str | None, expected: Collection[str], remarks: list[str]
) -> tuple[list[pa.Array], list[pa.Array]]:
    """Each column as text, and as the numbers that the sheet stores, of the sheet that holds the table.

    `expected` names a model's columns. The choice of a sheet is added to `remarks`.
    """
    with source.open() as file, source.blamed(fastexcel.FastExcelError):
        book = fastexcel.read_excel(_within_limits(source, file.read(), wanted, remarks))
        sheet, text = _choose_sheet(source, book, wanted, expected)
        # As text, a number is rounded. Only numbers load as booleans, which tells them from look-alike text.
        numbers, native = _load(book, sheet, "float"), _load(book, sheet, "boolean")
    if len(book.sheet_names) > 1:
        remarks.append(f"Read the sheet {quoted(sheet)}; --sheet picks another.")

    numbers = [
        pc.if_else(pc.and_(flags.is_valid(), pc.match_substring_regex(cells, r"\d$")), floats, None)
        for cells, floats, flags in zip(text, numbers, native, strict=True)
    ]
    text = [pc.coalesce(exact.cast(pa.string()), cells) for exact, cells in zip(numbers, text, strict=True)]
    return text, numbers


def _within_limits(source: Source, content: bytes, wanted: str | None, remarks: list[str]) -> bytes:
    """A sheet is read whole, so its size is checked while it is still packed."""
    if content.startswith(ZIP_SIGNATURES):
        with ZipFile(BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TooLarge(f"{source.name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save it as CSV.")
            if "xl/workbook.xml" in archive.namelist():
                return measured(source, content, wanted, remarks)
            if "content.xml" in archive.namelist():
                with source.blamed(ExpatError):
                    _check_ranges(
                        source, sheet_ranges(xml_steps(source, source.open_member(archive, "content.xml")))
                    )
    _try_loading(source, content)
    return content


def _try_loading(source: Source, content: bytes) -> None:
    cap = HELD_BYTES.for_size(source.size)
    command = [sys.executable, "-P", workbook_probe.__file__, str(cap)]
    trial = subprocess.run(command, input=content, capture_output=True, check=False)
    sizes = map(bytes.split, trial.stdout.splitlines())
    _check_ranges(source, [(int(rows), int(width)) for rows, width in sizes])
    if trial.returncode > 0 and b"MemoryError" not in trial.stderr:
        raise source.unreadable("cannot be read as a workbook; check it, or save it again")
    if trial.returncode:  # Out of memory, the loader aborts.
        raise TooLarge(
            f"{source.subject} takes over {cap:,} bytes to load, the limit for its {source.size:,} bytes; "
            f"{SHEET_CELLS.fix}. Ctrl+End goes to a sheet's last cell."
        )


def _check_ranges(source: Source, ranges: list[tuple[int, int]]) -> None:
    if ranges:
        check_range(source, sum(map(prod, ranges)), cell_name(*max(ranges, key=prod)))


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
    fitting = [
        name
        for name in sizes
        if expected
        and set(map(folded, expected))
        <= {folded(cell) for cells in sheets[name] for cell in cells[:HEAD_ROWS].to_pylist()}
    ]
    largest = max(sizes.values())
    tables = fitting or [
        name for name, size in sizes.items() if size == largest or size > min(largest / 4, 60)
    ]
    if len(tables) > 1:
        listed = ", ".join(map(quoted, tables))
        raise source.unreadable(f"has tables on the sheets {listed}; pick one with --sheet", AmbiguousFile)
    return tables[0], sheets[tables[0]]


def _table_size(columns: list[pa.Array]) -> float:
    """Filled cells. Those alone on their row, as notes are, count for little."""
    filled = np.sum([pc.binary_length(cells).to_numpy() > 0 for cells in columns], axis=0)
    return float(np.where(filled > 1, filled, filled / 10).sum())


def _load(book: Any, sheet: str, dtype: str) -> list[pa.Array]:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_arrow().columns


def _load_text(book: Any, sheet: str) -> list[pa.Array]:
    columns = [pc.utf8_trim_whitespace(cells.fill_null("")) for cells in _load(book, sheet, "string")]
    # A sheet stores a day as its midnight.
    return [pc.replace_substring_regex(cells, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1") for cells in columns]
