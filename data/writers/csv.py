"""Writes results as CSV in a file's own formats, escaped against formula injection."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from io import BytesIO, StringIO
from typing import TYPE_CHECKING

import numpy as np

from ...api.serialisation import dumps
from ..result import Result
from ..schema.durations import parse_duration
from ..schema.literals import POWERS_OF_TEN, UNIT
from .columns import ColumnGroup, arrow_table, column_groups, has_own_lines

if TYPE_CHECKING:
    import pyarrow as pa

# A spreadsheet runs a cell that starts like this, unless it is a number or a time. Some trim spaces first,
# and East Asian ones take the full-width signs too.
_FORMULA = re.compile(r"([\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]).", re.DOTALL)
# The first bytes that it can have: a sign, white space, or a character beyond ASCII.
_FORMULA_STARTS = np.array([not 32 < byte < 128 or byte in b"=+-@" for byte in range(256)])
_NUMBER = re.compile(  # without its unit
    rf" *[+\-] ?[\d.,][\d.,' \u00a0\u202f\u2009]*([eE][+\-]?\d+|{'|'.join(POWERS_OF_TEN)})? *"
)
_CELL = re.compile(rb'((?:"[^"]*")+|[^\n]*)\n')  # of a table that has one column
_QUOTED_MARKS = ',"\r\n'


def write_csv(results: Iterable[Result]) -> Iterator[bytes]:
    """Write a header and a line for each row."""
    for index, result in enumerate(results):
        groups, header = column_groups(result, formatted=True), StringIO()
        if index == 0:
            names = (_escape_formula(name) for group in groups for name in group.names)
            csv.writer(header, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(names)
        matrices = [group.cells for group in groups if isinstance(group.cells, np.ndarray)]
        lines = _number_lines(result, matrices) if len(matrices) == len(groups) else _arrow_lines(groups)
        if (
            len(groups) == len(groups[0].names) == 1 and b"\n\n" in b"\n" + lines
        ):  # most readers skip an empty line
            lines = _CELL.sub(lambda cell: cell[0] if cell[1] else b'""\n', lines)
        yield header.getvalue().encode() + lines


def write_csv_with_bom(results: Iterable[Result]) -> Iterator[bytes]:
    """`write_csv` after a byte-order mark, without which Excel does not take the file for UTF-8."""
    parts = write_csv(results)
    yield BOM_UTF8 + next(parts, b"")
    yield from parts


def _number_lines(result: Result, matrices: list[np.ndarray]) -> bytes:
    """Lines of numbers. orjson writes them three times as fast as Arrow, with no cost per column."""
    first = _own_lines(result) if has_own_lines(result.rows.given) else _cells_by_row(matrices[0])
    return b"\n".join([*map(b",".join, zip(first, *map(_cells_by_row, matrices[1:]), strict=True)), b""])


def _own_lines(result: Result) -> Iterable[bytes]:
    schema, given = result.manifest.data_schema, result.rows.given
    assert schema.kind == "table" and given

    def write(columns: np.ndarray, values: np.ndarray) -> list[str]:
        if schema.has_bare_numbers:
            return dumps(values)[1:-1].replace(b"null", b"").decode().split(",")
        cells = zip(columns.tolist(), values.tolist(), strict=True)
        return [schema.columns[at].format_value(value) or "" for at, value in cells]

    return map(str.encode, given.patched_lines(result.fields["outputs"], write))


def _cells_by_row(matrix: np.ndarray) -> list[bytes]:
    if matrix.dtype == object:  # one column of text
        texts = matrix[:, 0].tolist()
        cells = {
            text: b'"%b"' % _escape_formula(text).replace('"', '""').encode() for text in {*texts} - {None}
        }
        return [cells.get(text, b"") for text in texts]
    # "[[1,2],[3,4]]" becomes the lines "[[1,2" and ",[3,4". One byte is found far faster than "],[".
    text = dumps(np.ascontiguousarray(matrix))[:-1].replace(b"]", b"\n")
    return [line[2:-1] for line in BytesIO(text.replace(b"null", b"") if b"n" in text else text)]


def _arrow_lines(groups: list[ColumnGroup]) -> bytes:
    import pyarrow as pa
    from pyarrow import csv

    table, sink = arrow_table(groups), pa.BufferOutputStream()
    are_numbers = [flag for group in groups for flag in group.are_numbers or [False] * len(group.names)]
    texts = [at for at, dtype in enumerate(table.schema.types) if dtype == pa.string()]
    for at in texts:
        if not are_numbers[at] and (safe := _escape_formulas(table.column(at))):
            table = table.set_column(at, table.field(at), safe)
    if any(map(are_numbers.__getitem__, texts)):
        return _joined_lines(table, are_numbers)
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes()


def _joined_lines(table: "pa.Table", are_numbers: list[bool]) -> bytes:
    """The lines that Arrow would write, except that it puts quotes around numbers that are held as text."""
    import pyarrow as pa

    from ..schema.arrow_arrays import own_bytes, pc, single_chunk

    def quoted(cells: pa.Array) -> pa.Array:
        doubled = pc.replace_substring(cells, '"', '""') if b'"' in own_bytes(cells) else cells
        return pc.binary_join_element_wise(quote, doubled, quote, nothing)

    quote, nothing, comma, line_break = (pa.scalar(text, pa.string()) for text in ('"', "", ",", "\n"))
    columns = []
    for cells, is_number in zip(map(single_chunk, table.columns), are_numbers, strict=True):
        if cells.type != pa.string():
            cells = cells.cast(pa.string())
        elif not is_number:
            cells = quoted(cells)
        elif any(map(own_bytes(cells).__contains__, _QUOTED_MARKS.encode())):
            cells = pc.if_else(pc.match_substring_regex(cells, f"[{_QUOTED_MARKS}]"), quoted(cells), cells)
        columns.append(cells)
    lines = pc.binary_join_element_wise(*columns, comma, null_handling="replace")
    return own_bytes(pc.binary_join_element_wise(lines, nothing, line_break))


def _escape_formulas(cells: "pa.ChunkedArray") -> "pa.Array | None":
    """The cells with formulas escaped, or None if there is no formula among them."""
    import pyarrow as pa

    from ..schema.arrow_arrays import bytes_at

    if not any(_FORMULA_STARTS.take(bytes_at(chunk, 0)).any() for chunk in cells.chunks):
        return None
    suspects = filter(_FORMULA.match, filter(None, cells.unique().to_pylist()))
    changed = {text: safe for text in suspects if (safe := _escape_formula(text)) != text}
    return pa.array([changed.get(text, text) for text in cells.to_pylist()], pa.string()) if changed else None


def _escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if (
        not _FORMULA.match(text)
        or _NUMBER.fullmatch(UNIT.sub("", text, 1))
        or parse_duration(text) is not None
    ):
        return text
    return f"'{text}"
