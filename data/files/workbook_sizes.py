"""Checking how much a workbook unpacks to, before it is loaded.

The loader lays out every cell from A1 to a sheet's last row and column, and gives each its own copy of a
shared string. A few bytes can ask it for terabytes, and it ends the process if they are not there. So xlsx
and ods are measured from their XML, and every format but xlsx is first loaded in a child process.
"""

import re
import subprocess
import sys
from array import array
from dataclasses import dataclass, field
from io import BytesIO
from math import prod
from string import ascii_uppercase, digits
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ...api.errors import TooLarge, quoted
from . import workbook_probe
from .limits import HELD_BYTES, SHEET_CELLS
from .source import ZIP_SIGNATURES, Source
from .text import HEAD_ROWS
from .workbook_xml import (
    STEP_BYTES,
    column_number,
    file_name,
    filled_cells,
    repeats,
    sheet_members,
    xml_chunks,
)

MAX_UNPACKED_BYTES = 2_000_000_000
_CELL = re.compile(rb'<c(?: r="([A-Z]{1,3}\d{1,7})"|[\s>/])')  # with its reference, if written as usual
_PREFIXED_CELL = re.compile(rb":c[\s>/]")
_STRING_END = re.compile(rb"</(?:[^\s<>:]+:)?si\s*>|<(?:[^\s<>:]+:)?si(?:\s[^<>]*)?/>")
_STRING_COUNT = re.compile(rb"uniqueCount\s*=\s*[\"']\+?0*(\d{1,20})")
_FILLED_ROW_END = re.compile(rb"</c></row>(?<!<v></v></c></row>)(?<!/></c></row>)")  # not all are so written
_SHARED = re.compile(rb't="s"><v>(\d{1,9})</v>')

# A few cells are outliers if they lie this far beyond all the others, in a sheet that they make too large.
_FAR_ROWS, _FAR_COLUMNS, _MAX_OUTLIERS = 1000, 50, 20


@dataclass
class _SheetSize:
    """A sheet's part of the archive, and the range from A1 that holds its cells."""

    title: str
    member: str
    rows: int = 0
    columns: int = 0
    cells: int = 0
    shared_bytes: int = 0  # of the cells' copies of shared strings
    is_exact: bool = True  # whether `rows` and `columns` can be trusted
    far_cell: str = ""
    outliers: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Where each outlying cell's XML starts and ends, by the cell's name."""


def check_workbook(source: Source, content: bytes, wanted: str | None, notes: list[str]) -> bytes:
    """Refuse a workbook that is too large, or return the bytes to load.

    A few cells far outside an xlsx sheet's table are emptied, and named in `notes`.
    """
    if content.startswith(ZIP_SIGNATURES):
        with ZipFile(BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TooLarge(f"{source.name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save it as CSV.")
            if "xl/workbook.xml" in archive.namelist():
                with source.translate_errors(expat.ExpatError, ElementTree.ParseError):
                    return _check_xlsx(source, archive, wanted, notes) or content
            if "content.xml" in archive.namelist():
                with source.translate_errors(expat.ExpatError):
                    _check_ranges(source, _ods_ranges(source, source.open_member(archive, "content.xml")))
    _probe(source, content)
    return content


def _probe(source: Source, content: bytes) -> None:
    """Load the workbook in a child process with capped memory, and check the ranges that it prints."""
    cap = HELD_BYTES.for_size(source.size)
    command = [sys.executable, "-P", workbook_probe.__file__, str(cap)]
    child = subprocess.run(command, input=content, capture_output=True, check=False)
    sizes = map(bytes.split, child.stdout.splitlines())
    _check_ranges(source, [(int(rows), int(width)) for rows, width in sizes])
    if child.returncode > 0 and b"MemoryError" not in child.stderr:
        raise source.unreadable("cannot be read as a workbook; check it, or save it again")
    if child.returncode:  # Out of memory, the loader aborts.
        raise TooLarge(
            f"{source.subject} takes over {cap:,} bytes to load, the limit for its {source.size:,} bytes; "
            f"{SHEET_CELLS.fix}. Ctrl+End goes to a sheet's last cell."
        )


def _check_xlsx(source: Source, archive: ZipFile, wanted: str | None, notes: list[str]) -> bytes | None:
    """Check the sheet `wanted`, or all. If they have outlying cells, return a copy without those."""
    lengths, sheets, unpacked = _string_lengths(source, archive), [], 0
    for title, member in sheet_members(source, archive, wanted):
        sheets.append(sheet := _SheetSize(title, member))
        _estimate_size(source, source.open_member(archive, member), sheet, lengths)
        unpacked += archive.getinfo(member).file_size + 2 * sheet.shared_bytes
        source.check(HELD_BYTES, unpacked)
    if not sheets:
        return None
    max_cells = SHEET_CELLS.for_size(source.size) // len(sheets)
    for sheet in sheets:
        if not sheet.is_exact or sheet.rows * sheet.columns > max(max_cells, 4 * sheet.cells):
            _measure_exactly(sheet, source.open_member(archive, sheet.member), max_cells)
    largest = max(sheets, key=lambda sheet: sheet.rows * sheet.columns)
    cells = sum(sheet.rows * sheet.columns for sheet in sheets)
    _check_range(source, cells, f"{largest.far_cell} of {quoted(largest.title)}")
    if not (outliers := [f"{name} of {quoted(sheet.title)}" for sheet in sheets for name in sheet.outliers]):
        return None
    more = f", and {len(outliers) - 10} more" if len(outliers) > 10 else ""
    notes.append(f"Set aside as not data, far from all other cells: {', '.join(outliers[:10])}{more}.")
    return _without_outliers(source, archive, sheets)


def _check_ranges(source: Source, ranges: list[tuple[int, int]]) -> None:
    if ranges:
        _check_range(source, sum(map(prod, ranges)), _cell_name(*max(ranges, key=prod)))


def _check_range(source: Source, cells: int, far_cell: str) -> None:
    """Refuse a workbook whose sheets span too many `cells`, and name the one that lies farthest."""
    if cells > (limit := SHEET_CELLS.for_size(source.size)):
        raise TooLarge(
            f"{source.subject} has a sheet that reaches the cell {far_cell}, and so spans over {limit:,} "
            f"cells, the limit for its {source.size:,} bytes; {SHEET_CELLS.fix}."
        )


def _cell_name(row: int, column: int) -> str:
    """A cell's name, such as "BZ12". Rows and columns count from 1."""
    letters = ""
    while column > 0:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"


def _string_lengths(source: Source, archive: ZipFile) -> np.ndarray:
    """A bound on the bytes of each shared string."""
    lengths, unended = array("q"), 0
    for name in archive.namelist():
        if file_name(name).startswith("sharedstrings"):
            source.check(HELD_BYTES, archive.getinfo(name).file_size)
            for text in xml_chunks(source, source.open_member(archive, name), b"<si>"):
                *ended, last = map(len, _STRING_END.split(text))
                if ended:
                    ended[0], unended = ended[0] + unended, 0
                unended += last
                lengths.extend(ended)
                declared = map(int, _STRING_COUNT.findall(text))  # The loader makes room for as many.
                source.check(SHEET_CELLS, max([len(lengths), *declared]))
    return np.array([*lengths, unended])


def _estimate_size(source: Source, file: IO[bytes], sheet: _SheetSize, lengths: np.ndarray) -> None:
    """Bound a sheet's size by pattern matching, which is exact if its cells are written in the usual way.

    Parsing every sheet instead would make a workbook 2.6 times as slow to read.
    """
    longest, filled_rows = int(lengths.max()), 0
    for text in xml_chunks(source, file, b"<c "):
        if source.max_rows:
            _check_rows(source, sheet, filled_rows := filled_rows + len(_FILLED_ROW_END.findall(text)))
        references = _CELL.findall(text)
        sheet.cells += len(references)
        sheet.is_exact = sheet.is_exact and all(references) and not _PREFIXED_CELL.search(text)
        if references and sheet.is_exact:
            rows, columns = _last_row_and_column(references)
            sheet.rows, sheet.columns = max(sheet.rows, rows), max(sheet.columns, columns)
        count = text.count(b'"s"') + (text.count(b"'s'") if b"'" in text else 0)
        if count * longest > len(text):  # Otherwise they add no more than the XML's own size.
            indices = np.array(list(map(int, _SHARED.findall(text))), np.int64)
            sheet.shared_bytes += int(lengths.take(indices, mode="clip").sum())
            count -= len(indices)
        sheet.shared_bytes += count * longest
    sheet.far_cell = _cell_name(sheet.rows, sheet.columns)


def _check_rows(source: Source, sheet: _SheetSize, rows: int) -> None:
    """Refuse a sheet with far more rows than a request may have. Some may be titles and totals."""
    if source.max_rows and rows > 2 * source.max_rows + HEAD_ROWS:
        raise TooLarge(
            f"{source.subject} is past the limit of {source.max_rows:,} rows on the sheet "
            f"{quoted(sheet.title)}; split it, raise --max-rows, or pick another sheet with --sheet."
        )


def _last_row_and_column(references: list[bytes]) -> tuple[int, int]:
    """The highest row and the highest column among references such as b"BZ12"."""
    joined = b" ".join(references)
    rows = np.fromstring(joined.translate(None, ascii_uppercase.encode()), np.int32, sep=" ")
    columns = set(joined.translate(None, digits.encode()).split())
    return int(rows.max()), max(column_number(letters.decode()) for letters in columns)


def _measure_exactly(sheet: _SheetSize, file: IO[bytes], max_cells: int) -> None:
    """Parse a sheet for the range of its filled cells, less any outliers if that has over `max_cells`."""
    rows, columns, _, starts, ends = filled_cells(file).T
    is_outlier = _is_far(rows, _FAR_ROWS) | _is_far(columns, _FAR_COLUMNS)
    if rows.max(initial=0) * columns.max(initial=0) <= max_cells:
        is_outlier[:] = False
    for at in np.flatnonzero(is_outlier):
        sheet.outliers[_cell_name(int(rows[at]), int(columns[at]))] = int(starts[at]), int(ends[at])
    rows, columns = rows[~is_outlier], columns[~is_outlier]
    sheet.rows, sheet.columns = int(rows.max(initial=0)), int(columns.max(initial=0))
    if len(rows):
        at = np.argmax(np.maximum(rows / np.median(rows), columns / np.median(columns)))
        sheet.far_cell = _cell_name(int(rows[at]), int(columns[at]))


def _is_far(positions: np.ndarray, gap: int) -> np.ndarray:
    """Which cells lie beyond a `gap` in rows or in columns, if they are few and no three are in line."""
    distinct, counts = np.unique(positions, return_counts=True)
    beyond = np.cumsum(counts[::-1])[::-1]
    crowded = np.maximum.accumulate(counts[::-1])[::-1] > 2
    (first,) = np.nonzero((np.diff(distinct, prepend=0) > gap) & (beyond <= _MAX_OUTLIERS) & ~crowded)
    return positions >= distinct[first[0]] if len(first) else np.zeros(len(positions), bool)


def _without_outliers(source: Source, archive: ZipFile, sheets: list[_SheetSize]) -> bytes:
    """A copy of the workbook in which the outlying cells are empty."""
    spans = {sheet.member: sorted(sheet.outliers.values()) for sheet in sheets}
    with ZipFile(copy := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as written:
        for name in archive.namelist():
            member = source.open_member(archive, name)
            with written.open(name, "w", force_zip64=True) as file:
                for start, end in [*spans.get(name, []), (archive.getinfo(name).file_size, 0)]:
                    while file.write(member.read(min(start - member.tell(), STEP_BYTES))):
                        pass
                    member.seek(end)
    return copy.getvalue()


def _ods_ranges(source: Source, content: IO[bytes]) -> list[tuple[int, int]]:
    """Each sheet's last filled row and column. In ods, one element may stand for a million rows."""
    ranges: list[tuple[int, int]] = [(0, 0)]
    row = column = 0

    def on_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag in ("table:table-cell", "table:covered-table-cell"):
            column += repeats(attributes.get("table:number-columns-repeated", ""))
            if "office:value-type" in attributes:
                ranges[-1] = row, max(column, ranges[-1][1])
        elif tag == "table:table-row":
            row, column = row + repeats(attributes.get("table:number-rows-repeated", "")), 0
        elif tag == "table:table":
            ranges.append((row := 0, 0))

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_start
    for chunk in xml_chunks(source, content):
        parser.Parse(chunk)
    return ranges
