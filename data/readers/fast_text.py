"""The usual short text, spelled as in training: a header and then full rows of CSV, or a JSON object a line.

The general reader looks for titles, totals and other spellings, which costs milliseconds even for one row.
Whatever might be one of those is left to it, so both give the same rows.
"""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from io import StringIO

import numpy as np
import orjson

from ...api.errors import LatentryError
from ...api.json_body import read_request_in_pieces
from ..schema import Rows, TableSchema
from ..schema.from_python import encode_array, encode_cells, encode_list
from ..schema.literals import TOTALS
from ..schema.rows import Place

MOST_BYTES = 2**23
_MOST_LINES = 2**18
# Up to here the standard library is quicker, since every Arrow call costs microseconds.
FEW_CELLS = 1500
_TOTAL = re.compile(TOTALS)


def read_clean(
    content: bytes, charset: str | None, schema: TableSchema, keep: Sequence[str], name: str
) -> Rows | None:
    """The rows of a body or a file that messages call `name`, or None if it is not plainly clean."""
    if len(content) > MOST_BYTES or (len(content) > _MOST_LINES and _has_many_parts(content)):
        return None
    try:
        text = content.decode(charset or "utf-8").removeprefix("\ufeff").rstrip("\r\n")
        if text.startswith("{"):
            rows = encode_list(schema, list(map(orjson.loads, text.split("\n"))), keep, _lines_from(1, name))
            rows.warnings += schema.percent_warnings(rows.values)
            return rows
        return _read_csv(text, schema, keep, _lines_from(2, name))
    except (ValueError, LookupError, csv.Error):
        return None


def _has_many_parts(content: bytes) -> bool:
    """Whether it has too many lines, or lists and objects, or too long a header, to be parsed in one go."""
    marks = b"\n[{" if b"{" in content[:4] else b"\n"
    return content.find(b"\n", 0, _MOST_LINES) < 0 or sum(map(content.count, marks)) > _MOST_LINES


def _lines_from(first: int, name: str) -> Place:
    return lambda index: f"Line {first + index} of {name}"


def _read_csv(text: str, schema: TableSchema, keep: Sequence[str], place: Place) -> Rows | None:
    header, _, lines = text.partition("\n")
    separator = max(",;\t", key=header.count)
    (names,) = csv.reader([header], delimiter=separator, strict=True)
    # With its separator the other way round from training's, 1.234 may have changed its meaning.
    other_marks = separator == "," if schema.has_decimal_comma else separator == ";" and "," in text
    spaced_quotes = '"' in lines and f'{separator} "' in lines
    odd_gaps = "(" in lines and "nan(" in lines.lower()  # Arrow would take nan(1) for one.
    if other_marks or spaced_quotes or odd_gaps or not lines or len(set(names)) < len(names):
        return None
    count = lines.count("\n") + 1
    if count * len(names) > len(lines) + 1:  # Some lines are short.
        return None
    few = count * len(names) <= FEW_CELLS
    only_ours = separator == "," and names == schema.names and not keep
    if not few and only_ours and (numbers := _only_numbers(lines, schema)) is not None:
        rows, first_cells = replace(encode_array(schema, numbers, (), place), form="objects"), []
        rows.warnings += schema.percent_warnings(rows.values)
    else:
        rows, first_cells = (_by_cell if few else _by_column)(lines, names, separator, schema, keep, place)
    if len(rows.values) != count:  # an empty line, or a quote that swallowed the lines after it
        return None
    rows.kept = {name: [cell.strip() for cell in cells] for name, cells in rows.kept.items()}
    if count == 1:
        return rows if lines.strip(f"{separator} ") else None
    # Among several lines, one with an unknown word or little else may be a title or a total.
    sparse = np.isnan(rows.values).sum(axis=1).max() > schema.width - 2
    return None if sparse or rows.unknown or any(_TOTAL.match(cell.strip()) for cell in first_cells) else rows


def _only_numbers(lines: str, schema: TableSchema) -> np.ndarray | None:
    """(rows, width), if the lines are JSON's rows but for the brackets. Its parser is twice as quick."""
    if not schema.plain or any(column.missing for column in schema.columns):  # A gap would waste the try.
        return None
    content = lines.encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n")
    if any(mark in content for mark in b"[]\r"):
        return None
    with suppress(LatentryError):
        body = b'{"inputs":[[%b]]}' % content.replace(b"\n", b"],[")
        parts = [piece["inputs"] for piece in read_request_in_pieces(body)]
        if all(isinstance(part, np.ndarray) and part.shape[1] == schema.width for part in parts):
            return np.concatenate(parts)
    return None


def _by_cell(
    lines: str, names: list[str], separator: str, schema: TableSchema, keep: Sequence[str], place: Place
) -> tuple[Rows, list[str]]:
    """The rows, and the cells of a first column that the model does not read."""
    parsed = csv.reader(StringIO(lines, None), delimiter=separator, strict=True)
    named = [dict(zip(names, cells, strict=True)) for cells in parsed]
    rows = encode_cells(schema, [row[name] for row in named for name in schema.names], place)
    rows.warnings += schema.percent_warnings(rows.values)
    rows.kept = {name: [row[name] for row in named] for name in keep}
    return rows, [] if names[0] in schema.names else [row[names[0]] for row in named]


def _by_column(
    lines: str, names: list[str], separator: str, schema: TableSchema, keep: Sequence[str], place: Place
) -> tuple[Rows, list[str]]:
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from ..schema.from_arrow import COMMON_GAPS, encode_table

    plain = {column.name for column in schema.columns if column.is_numeric and column.decimal == "."}
    plain.difference_update(keep)
    table = arrow_csv.read_csv(
        pa.py_buffer(lines.encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * MOST_BYTES),
        arrow_csv.ParseOptions(delimiter=separator),
        arrow_csv.ConvertOptions(
            column_types={name: pa.float64() if name in plain else pa.string() for name in names},
            null_values=COMMON_GAPS,
            check_utf8=False,
        ),
    )
    rows = encode_table(schema, table, keep, place)
    return rows, [] if names[0] in schema.names else table.column(0).to_pylist()
