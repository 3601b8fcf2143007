"""The fast path for clean text: a header and full rows of CSV, or JSON Lines, formatted as in training."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from io import StringIO

import numpy as np
import orjson

from ...api.errors import LatentryError
from ...api.kept_columns import ALL_COLUMNS
from ...api.names import normalise_text
from ..schema import Rows, TableSchema
from ..schema.from_python import encode_array, encode_cells, encode_list
from ..schema.given import GivenCells
from ..schema.holding import hold_columns, hold_lines
from ..schema.literals import TOTAL_ROW_LABEL
from ..schema.rows import Place
from .json_body import read_request_in_chunks

MAX_BYTES = 2**23
FEW_CELLS = 1500
"""Up to here the standard library parses sooner than Arrow, whose every call costs microseconds."""
_MAX_LINES = 2**18
_TOTAL = re.compile(TOTAL_ROW_LABEL)
_POINT_GROUP = re.compile(r"\.\d{3}(?!\d)")
_COMMA_GROUP = re.compile(r",\d{3}(?!\d)")
_QUOTED_COMMA_GROUP = re.compile(r'"[^",]{1,8},\d{3}[^\d",]{0,4}"')


def read_clean_text(
    content: bytes, charset: str | None, schema: TableSchema, keep: Sequence[str], name: str
) -> Rows | None:
    """Encode a body or a file that messages call `name`, or return None if it is not plainly clean.

    The general reader looks for titles, totals and locale formats. Whatever might be one of those is left to
    it, so both give the same rows. Milliseconds for CSV of 30 float columns, with each parser used here:

        rows    general    csv module    Arrow    as JSON
           1        3.3          0.02      0.2
       1,000        7.9          7.0       1.3        0.8
    """
    if len(content) > MAX_BYTES or (len(content) > _MAX_LINES and _has_many_parts(content)):
        return None
    try:
        text = content.decode(charset or "utf-8").removeprefix("\ufeff").rstrip("\r\n")
        if not text.startswith("{"):
            return _read_csv(text, schema, keep, lambda index: f"Line {index + 2} of {name}")
        objects = list(map(orjson.loads, text.split("\n")))
        rows = encode_list(schema, objects, keep, lambda index: f"Line {index + 1} of {name}")
        rows.warnings += schema.percent_warnings(rows.values)
        return rows
    except (ValueError, LookupError, csv.Error):
        return None


def _has_many_parts(content: bytes) -> bool:
    """Whether it has too many lines, or lists and objects, or too long a header, to be parsed in one go."""
    marks = b"\n[{" if b"{" in content[:4] else b"\n"
    return content.find(b"\n", 0, _MAX_LINES) < 0 or sum(map(content.count, marks)) > _MAX_LINES


def _read_csv(text: str, schema: TableSchema, keep: Sequence[str], place: Place) -> Rows | None:
    header, _, lines = text.partition("\n")
    separator = max(",;\t", key=header.count)
    (names,) = csv.reader([header], delimiter=separator, strict=True)
    # If the separator suggests another decimal mark than training's, 1.234 may have changed its meaning.
    other_decimal = separator == "," if schema.has_decimal_comma else separator == ";" and "," in text
    spaced_quotes = '"' in lines and f'{separator} "' in lines
    nan_payloads = "(" in lines and "nan(" in lines.lower()  # Arrow would take nan(1) for a missing value.
    if other_decimal or spaced_quotes or nan_payloads or not lines or len(set(names)) < len(names):
        return None
    count = lines.count("\n") + 1
    if count * len(names) > len(lines) + 1:  # Some lines are short.
        return None

    if is_whole := ALL_COLUMNS in keep:
        if names != list(map(normalise_text, filter(None, names))):  # The general reader mends such names.
            return None
        keep = names
    is_matrix = separator == "," and names == schema.names and not keep
    if count * len(names) <= FEW_CELLS:
        rows, first_cells = _parse_with_csv(lines, names, separator, schema, keep, place)
    elif is_matrix and (rows := _parse_as_json(lines, schema, place)):
        first_cells = []
    else:
        rows, first_cells = _parse_with_arrow(lines, names, separator, schema, keep, place)

    if len(rows.values) != count:  # an empty line, or a quote that swallowed the lines after it
        return None
    if _may_be_misread(rows.values, lines, separator, schema):
        return None
    rows.kept = {name: [cell.strip() for cell in cells] for name, cells in rows.kept.items()}
    rows.is_whole, rows.is_untyped = is_whole, True
    if count == 1:
        return rows if lines.strip(f"{separator} ") else None
    # Among several lines, one with an unknown word or little else may be a title or a total.
    sparse = np.isnan(rows.values[:, : schema.width]).sum(axis=1).max() > schema.width - 2
    has_total = any(_TOTAL.match(cell.strip()) for cell in first_cells)
    # A label such as "Latitude" above dates starts a row of metadata.
    has_label = first_cells and first_cells[-1][:1].isdigit() and not first_cells[0][:1].isdigit()
    return None if sparse or has_total or has_label or schema.unknown_at(rows.values) else rows


def _may_be_misread(values: np.ndarray, lines: str, separator: str, schema: TableSchema) -> bool:
    """Whether the text has a number such as 1.234, and (rows, width) `values` one that is unlike training's.

    The general reader then weighs its other reading, which is 1,000 times larger or smaller.
    """
    has_commas = bool(
        '"' in lines and _QUOTED_COMMA_GROUP.search(lines) if separator == "," else _COMMA_GROUP.search(lines)
    )
    if values.size <= FEW_CELLS and not (has_commas or _POINT_GROUP.search(lines)):
        return False  # In a long text, that search is slower than what follows.
    has_groups = has_commas or schema.has_decimal_comma
    for at, column in enumerate(schema.columns):
        typical, is_integer = abs(column.mean), column.kind == "integer"
        if (has_groups or is_integer or typical > 100) and column.is_numeric:
            cells = values[:, at]
            largest = abs(cells.item()) if len(cells) == 1 else np.fmax.reduce(np.abs(cells))
            has_fraction = is_integer and (
                largest % 1 > 0 if len(cells) == 1 else (cells > np.floor(cells)).any()
            )
            is_large = has_groups and largest >= 1000 and largest > 3 * typical
            if has_fraction or is_large or 1 <= largest < typical / 30:
                return has_commas or bool(_POINT_GROUP.search(lines))
    return False


def _parse_with_csv(
    lines: str, names: list[str], separator: str, schema: TableSchema, keep: Sequence[str], place: Place
) -> tuple[Rows, list[str]]:
    """The rows, and the cells of the first column if it takes any word: one may say "Total"."""
    parsed = csv.reader(StringIO(lines, None), delimiter=separator, strict=True)
    named = [dict(zip(names, cells, strict=True)) for cells in parsed]
    rows = encode_cells(schema, [row[name] for row in named for name in schema.names], place)
    rows.warnings += schema.percent_warnings(rows.values)
    rows.kept = {name: [row[name] for row in named] for name in keep}
    rows.given = _hold_whole_lines(lines, names, separator, schema, keep, rows.values)
    if schema.held and not rows.given:
        cells = {at: [row[schema.names[at]].strip() for row in named] for at in schema.held}
        rows.given = hold_columns(schema, "text", cells, rows.values)
    return rows, [] if _refuses_labels(schema, names[0]) else [row[names[0]] for row in named]


def _refuses_labels(schema: TableSchema, name: str) -> bool:
    """Whether a word such as "Total" in this column is an error or an unknown category."""
    return name in schema.names and schema.names.index(name) not in schema.text_at


def _hold_whole_lines(
    lines: str, names: list[str], separator: str, schema: TableSchema, keep: Sequence[str], values: np.ndarray
) -> GivenCells | None:
    """`hold_lines`, without any columns before and after the schema's, such as an id and a label."""
    if not schema.held or not schema.has_unmarked_numbers or keep or separator != "," or '"' in lines:
        return None
    before = names.index(schema.names[0])
    if names[before : before + schema.width] != schema.names:
        return None
    if len(names) > schema.width:
        after = len(names) - before - schema.width
        own = (line.split(",", before)[-1].rsplit(",", after)[0] for line in lines.split("\n"))
        lines = "\n".join(own)
    return hold_lines(schema, lines, values)


def _parse_as_json(lines: str, schema: TableSchema, place: Place) -> Rows | None:
    """The rows, if they are bare numbers: with brackets added, those are a JSON matrix."""
    if not schema.plain or any(column.missing for column in schema.columns):  # A blank would waste the try.
        return None
    if schema.held and not schema.has_unmarked_numbers:
        return None
    content = lines.encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n")
    if any(mark in content for mark in b"[]\r"):
        return None
    try:
        body = b'{"inputs":[[%b]]}' % content.replace(b"\n", b"],[")
        parts = [piece["inputs"] for piece in read_request_in_chunks(body)]
    except LatentryError:
        return None
    if not all(isinstance(part, np.ndarray) and part.shape[1] == schema.width for part in parts):
        return None
    rows = replace(encode_array(schema.holding_none, np.concatenate(parts), (), place), form="objects")
    rows.warnings += schema.percent_warnings(rows.values)
    rows.given = hold_lines(schema, lines, rows.values)
    return rows if rows.given or not schema.held else None


def _parse_with_arrow(
    lines: str, names: list[str], separator: str, schema: TableSchema, keep: Sequence[str], place: Place
) -> tuple[Rows, list[str]]:
    """The same result as `_parse_with_csv`."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from ..schema.arrow_arrays import pc
    from ..schema.from_arrow import COMMON_MISSING_TOKENS, encode_table, hold_table

    def parse(floats: set[str]) -> pa.Table:
        return arrow_csv.read_csv(
            pa.py_buffer(lines.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * MAX_BYTES),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(
                column_types={name: pa.float64() if name in floats else pa.string() for name in names},
                null_values=COMMON_MISSING_TOKENS,
                check_utf8=False,
            ),
        )

    floats = {column.name for column in schema.columns if column.is_numeric and column.decimal == "."}
    table = parse(floats.difference(keep))
    rows = encode_table(schema.holding_none, table, keep, place)
    rows.given = _hold_whole_lines(lines, names, separator, schema, keep, rows.values)
    if schema.held and not rows.given:
        texts = pa.table(list(map(pc.utf8_trim_whitespace, parse(set()).columns)), names)
        rows.given = hold_table(schema, texts, rows.values, "text")
    return rows, [] if _refuses_labels(schema, names[0]) else table.column(0).to_pylist()
