"""Encodes a table that is given as Arrow columns.

Arrow's casts parse the plain formats. Anything else goes through the column's rule for a single cell, once
for each distinct value, so that Arrow and Python rows are encoded alike.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, quoted
from ...api.frames import arrow_to_python
from ...api.kept_columns import ALL_COLUMNS
from ...api.names import normalise_text
from .arrow_arrays import (
    NUMERIC_TYPE_IDS,
    all_match,
    as_floats,
    as_matrix,
    bytes_at,
    cells_at,
    compact_dictionary,
    distinct_cells,
    is_number,
    is_text,
    pc,
    plain_array,
    single_chunk,
    take_choices,
    text_bytes,
)
from .column import CHOICE_KINDS, UNKNOWN, CellError, Column
from .column_set import ColumnSet
from .date_columns import epoch_seconds
from .dates import EARLIEST
from .from_python import encode_cells, encode_column, encode_distinct, encode_numbers
from .given import GivenCells, Origin
from .holding import hold_columns
from .number_columns import FEW_NUMBERS, without_marks
from .rows import (
    FEW_ROWS,
    Place,
    Rows,
    missing_column_error,
    missing_kept_error,
    no_rows_error,
    validate_kept,
)

COMMON_MISSING_TOKENS = ("", "?", "NA", "N/A", "n/a", "NULL", "null", "None", ".", "..", "-")


def encode_table(
    schema: ColumnSet,
    table: pa.Table,
    keep: Sequence[str],
    place: Place,
    columns: Sequence[Column] | None = None,
    parsed: Sequence[list[Any]] = (),
    origin: Origin = "arrow",
) -> Rows:
    """Encode the schema's columns, found by name.

    `columns` replace the schema's, for a file that has its own number and date formats. `parsed` are the
    table's first columns as JSON gave them, before each got one type; kept cells come from there.
    `origin` is that of a table with no such columns.
    """
    names, is_whole = table.schema.names, ALL_COLUMNS in keep
    keep = outer_names(table) if is_whole else keep
    position = find_columns(names, schema.names, list(map(normalise_text, keep)) if is_whole else keep)
    if not table.num_rows:
        raise no_rows_error()
    given = table if names == schema.names else table.select([position[name] for name in schema.names])
    rows = _encode_columns(schema, given, place, columns)
    rows.warnings += schema.percent_warnings(rows.values)
    if schema.held:
        rows.given = hold_table(schema, table, rows.values, "json" if parsed else origin, columns, parsed)
    rows.is_whole, rows.is_untyped = is_whole, origin == "text" and not parsed
    for name in keep:
        if (at := names.index(name) if is_whole else position[name]) < len(parsed):
            rows.kept |= validate_kept({name: parsed[at]}, place)
        elif is_whole:  # as Arrow, which keeps each type and makes no Python objects
            cells = single_chunk(table.column(at))
            rows.kept[name] = cells.dictionary_decode() if isinstance(cells, pa.DictionaryArray) else cells
        else:
            rows.kept |= validate_kept({name: arrow_to_python(table.column(at))}, place, typed=True)
    return rows


def outer_names(table: pa.Table) -> list[str]:
    """The table's columns, without those that a reader has lifted out of nested ones."""
    parents = tuple(f"{field.name}." for field in table.schema if pa.types.is_nested(field.type))
    return [name for name in table.schema.names if not name.startswith(parents)]


def hold_table(
    schema: ColumnSet,
    table: pa.Table,
    values: np.ndarray,
    origin: Origin,
    columns: Sequence[Column] | None = None,
    parsed: Sequence[list[Any]] = (),
) -> GivenCells:
    """Hold a table's columns, each in its smallest exact form, without those that decoding gives again."""
    held, dtypes, position = {}, table.schema.types, find_columns(table.schema.names, schema.names)
    for index in schema.held:
        column, dtype = schema.columns[index], dtypes[at := position[schema.names[index]]]
        if at < len(parsed) and len(set(map(type, parsed[at])) - {type(None)}) > 1:
            held[index] = parsed[at]  # Arrow has made text or floats of them all.
        elif dtype == pa.null():
            continue  # It has no cell and no type to keep.
        elif dtype != pa.float64() or column.kind != "number" or column.is_abbreviated:
            cells = single_chunk(table.column(at))
            if not (is_text(dtype) and _are_known_categories(column, cells, values[:, index])):
                held[index] = cells
    return hold_columns(schema, origin, held, values, columns)


def _are_known_categories(column: Column, cells: pa.Array, codes: np.ndarray) -> bool:
    """Whether each of these texts is missing, or is spelled exactly as in the column's vocabulary."""
    if column.kind != "category" or not column.is_text or (codes == UNKNOWN).any():
        return False
    return pc.all(pc.equal(cells, take_choices(column.choices, codes, cells.type)), min_count=0).as_py()


def _encode_columns(
    schema: ColumnSet, table: pa.Table, place: Place, overrides: Sequence[Column] | None
) -> Rows:
    """Encode a table that has exactly the schema's columns, in its order."""
    columns, dtypes = overrides or schema.columns, table.schema.types
    plain = [at for at, dtype in enumerate(dtypes) if dtype.id in NUMERIC_TYPE_IDS and columns[at].is_plain]
    if len(plain) == schema.width:
        values = as_matrix(table)
    elif not overrides and (cells := _cells_if_short(table)):
        return encode_cells(schema, cells, place)
    else:
        values = np.empty((table.num_rows, schema.width))
        if plain:
            values[:, plain] = as_matrix(table.select(plain))
        known = schema.category_lookup.encode(table, dtypes)
        try:
            for index in sorted(set(range(schema.width)).difference(plain)):
                if index in known:
                    values[:, index] = known[index]
                else:
                    values[:, index] = encode_arrow_column(columns[index], table[index])
        except CellError as error:
            raise error.at(place(error.index)) from None
    schema.check(values, place=place)
    rows = Rows(with_arrow_ngrams(schema, values, map(table.column, schema.text_at)), "objects")
    schema.warn_of_unknown(rows, lambda index, at: cells_at(table[index], at), place)
    return rows


def with_arrow_ngrams(schema: ColumnSet, values: np.ndarray, texts: Iterable[Any]) -> np.ndarray:
    """`schema.with_ngrams`, given an Arrow array for each text column."""
    return schema.with_ngrams(values, (distinct_cells(plain_array(cells)) for cells in texts))


def _cells_if_short(table: pa.Table) -> list[Any] | None:
    """A short table's cells in row-major order, or None for a long one."""
    if table.num_rows < FEW_ROWS:
        with suppress(ValueError, OverflowError, KeyError):  # nanoseconds, or an unknown time zone
            batches = (batch.to_struct_array().to_pylist() for batch in table.to_batches())
            return [cell for rows in batches for row in rows for cell in row.values()]
    return None


def find_columns(given: list[str], names: Sequence[str], keep: Sequence[str] = ()) -> dict[str, int]:
    """The position of each given column, by name. Each of `names` and `keep` must be there once."""
    wanted = [*names, *keep]
    positions = dict(zip(given, count()))
    if len(positions) == len(given) and all(map(positions.__contains__, wanted)):
        return positions
    given = given if set(given).issuperset(wanted) else list(map(normalise_text, given))
    occurrences = Counter(given)
    for name in wanted:
        if not occurrences[name] and name in names:
            raise missing_column_error("The table", name, given, names)
        if not occurrences[name]:
            raise missing_kept_error("The table", name, given)
        if occurrences[name] > 1:
            raise InvalidInput(f"The table has two columns called {quoted(name)}; rename one.")
    return dict(zip(given, count()))


def encode_arrow_column(column: Column, cells: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Encode a column of any Arrow type as (rows,) float64, or raise `CellError`."""
    cells = single_chunk(cells)
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) > len(cells):
        cells = compact_dictionary(cells)
    if isinstance(cells, pa.DictionaryArray) and len(cells.dictionary):
        with suppress(CellError):  # The value may be one that no row has.
            indices = cells.indices.fill_null(0) if cells.null_count else cells.indices
            values = encode_arrow_column(column, cells.dictionary).take(indices.to_numpy())
            if cells.null_count:
                values[cells.indices.is_null().to_numpy(zero_copy_only=False)] = column.codes[None]
            return values
        if is_text(cells.type.value_type):
            return _encode_by_value(column, cells)
    cells = plain_array(cells)
    dtype = cells.type
    if is_number(dtype):
        if not column.is_text and not (column.kind == "datetime" and pa.types.is_duration(dtype)):
            return encode_numbers(column, as_floats(cells))
    elif column.kind == "datetime" and (pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)):
        return _to_seconds(cells)
    elif is_text(dtype) and column.kind not in CHOICE_KINDS:
        with suppress(pa.ArrowInvalid):
            return _cast_text(column, cells)
    elif column.kind == "boolean" and pa.types.is_boolean(dtype) and not cells.null_count:
        return encode_column(column, [False, True]).take(cells.to_numpy(zero_copy_only=False))
    elif pa.types.is_nested(dtype):
        raise CellError(column, cells[0].as_py())
    return _encode_by_value(column, cells)


def _encode_by_value(column: Column, cells: pa.Array) -> np.ndarray:
    distinct, indices = distinct_cells(cells)
    return encode_distinct(column, distinct, lambda at: int(np.argmax(indices == at))).take(indices)


def _cast_text(column: Column, cells: pa.Array) -> np.ndarray:
    """Encode numbers, ISO dates or h:mm:ss in their usual forms, or raise `ArrowInvalid`."""
    if not column.gaps:  # Try without the search for missing tokens: the usual ones all fail the cast.
        with suppress(pa.ArrowInvalid):
            return _cast_plain(column, cells)
    missing = pc.is_in(cells, pa.array([*COMMON_MISSING_TOKENS, *column.gaps], cells.type))
    return _cast_plain(column, pc.if_else(missing, pa.scalar(None, cells.type), cells))


def _cast_plain(column: Column, cells: pa.Array) -> np.ndarray:
    """Cast text with no missing tokens. Refuse what only Arrow takes: a bare hour, the year 0 and nan(1)."""
    if column.is_text:
        zone = None if column.utc_offset is None else "UTC"
        seconds = _to_seconds(_cast_to(pa.timestamp("us", zone), cells))
        # A clock starts with "T" or a space, where the next cell would start with a digit.
        bare_hour = (bytes_at(cells, 10) - ord("0") > 9) & (bytes_at(cells, 13) != ord(":"))
        if (bare_hour | (seconds < EARLIEST)).any():
            raise pa.ArrowInvalid("not a plain date")
        return seconds
    if column.kind == "duration":
        return _cast_clocks(cells)
    if column.is_numeric and len(cells) >= FEW_NUMBERS:
        cells = without_marks(column, cells)
    if column.decimal == "," and column.is_numeric:
        # A point is a thousands mark here, and must fail the cast.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    numbers = as_floats(_cast_to(pa.float64(), cells))
    parsed_nan = np.count_nonzero(np.isnan(numbers)) > cells.null_count
    if parsed_nan and b"(" in text_bytes(pa.chunked_array([cells])):
        raise pa.ArrowInvalid("not a plain number")
    return encode_numbers(column, numbers)


def _cast_clocks(cells: pa.Array) -> np.ndarray:
    """The seconds of durations that are all written as h:mm:ss."""
    if len(cells) < FEW_NUMBERS or not all_match(cells, r"\d{1,9}:[0-5]\d:[0-5]\d"):
        raise pa.ArrowInvalid("not a plain duration")
    digits = as_floats(pc.replace_substring(cells, ":", "").cast(pa.int64()))
    return digits // 10_000 * 3600 + digits // 100 % 100 * 60 + digits % 100


def _cast_to(dtype: pa.DataType, cells: pa.Array) -> pa.Array:
    if len(cells) > 200:  # A failing cast formats an error for every bad cell, so try a few first.
        cells[:50].cast(dtype)
    return cells.cast(dtype)


def _to_seconds(dates: pa.Array) -> np.ndarray:
    return epoch_seconds(dates.to_numpy(zero_copy_only=False).astype("datetime64[us]"))
