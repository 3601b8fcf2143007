"""Converts between Arrow tables and pandas or Polars frames, numpy arrays and Python lists."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from .errors import InvalidInput, quoted
from .flattening import MAX_NESTED_COLUMNS, Flattener, ModelFlattener
from .names import normalise_text
from .nested import names_by_parent
from .serialisation import dumps

_NULL_TYPE_ID = pa.null().id
_VIEW_REPLACEMENTS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def frame_to_arrow(frame: Any, wanted: Collection[str] | None = None) -> pa.Table:
    """Any data frame as an Arrow table. Of a pandas frame, only the `wanted` columns, and no index.

    A `wanted` name such as `place.city` is also looked for inside the column `place`.
    """
    if not wanted or "." not in "".join(wanted):
        return _convert_frame(frame, wanted, wanted or ())
    table = _convert_frame(frame, {*wanted, *names_by_parent(wanted)}, wanted)
    return (
        table if set(table.schema.names).issuperset(wanted) else flatten_table(table, ModelFlattener(wanted))
    )


def flatten_table(table: pa.Table, flattener: Flattener) -> pa.Table:
    """`table` with the columns that `flattener` makes of its structs and lists."""
    names, types = table.schema.names, table.schema.types
    may_nest = any(dtype.num_fields or dtype.id == _NULL_TYPE_ID for dtype in types)
    if not may_nest or len(set(names)) < len(names):
        return table
    flat = flattener.flatten(dict(zip(names, table.columns, strict=True)))
    return pa.table(
        {name: python_to_arrow(cells) if type(cells) is list else cells for name, cells in flat.items()}
    )


def _convert_frame(frame: Any, wanted: Collection[str] | None, whole: Collection[str]) -> pa.Table:
    if isinstance(frame, pa.Table):  # first, since asking for its `columns` builds every one
        return frame
    if not hasattr(frame, "columns"):
        if hasattr(frame, "read_all"):
            return frame.read_all()
        raise InvalidInput(f"A {type(frame).__name__} is not a table; pass a data frame.")
    if _is_polars(frame) and hasattr(frame, "to_arrow") and sys.modules["polars"].String in frame.dtypes:
        return frame.to_arrow()  # slower for each column, but it gives no string views to cast
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    named = list(zip(map(str, frame.columns.tolist()), _pandas_columns(frame), strict=True))
    if wanted is not None:
        named = [pair for pair in named if pair[0] in wanted or normalise_text(pair[0]) in wanted] or named
    arrays = [python_to_arrow(cells) if name in whole else _objects_to_arrow(cells) for name, cells in named]
    return pa.Table.from_arrays(arrays, [name for name, _ in named])


def _objects_to_arrow(cells: Any) -> pa.Array:
    """`python_to_arrow`, but dicts stay structs even where a key has values of mixed types."""
    array = python_to_arrow(cells)
    if array.type != pa.string() or getattr(cells, "dtype", np.dtype(object)) != np.dtype(object):
        return array
    types = set(map(type, cells))
    if dict not in types or not types <= {dict, float, type(None)}:  # pandas marks a missing one with NaN
        return array
    objects = [cell if type(cell) is dict else {} for cell in cells]
    if not 0 < len(keys := dict.fromkeys(chain.from_iterable(objects))) <= MAX_NESTED_COLUMNS:
        return array
    fields = [_objects_to_arrow([each.get(key) for each in objects]) for key in keys]
    return pa.StructArray.from_arrays(fields, list(map(str, keys)))


def _is_polars(frame: Any) -> bool:
    return type(frame).__module__.startswith("polars.")


def _pandas_columns(frame: Any) -> Iterable[Any]:
    """The columns as bare arrays, if this pandas offers them: a Series takes 30 µs to make and unwrap."""
    if hasattr(frame, "_iter_column_arrays"):
        return frame._iter_column_arrays()
    return (cells for _, cells in frame.items())


def python_to_arrow(cells: Any) -> pa.Array:
    """A sequence of cells as an Arrow array; as text, if they are of mixed types."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return text_array(cells)


def text_array(cells: Iterable[Any]) -> pa.Array:
    """Cells of any types as an Arrow array of strings. None stays null."""
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def matrix_columns(matrix: np.ndarray, *, nan_as_null: bool = False) -> list[pa.Array]:
    """(rows, columns) numbers as an array for each column. With `nan_as_null`, NaN is null.

    They are slices of one array, since a slice costs a tenth of what a new array does.
    """
    cells, (rows, width) = pa.array(matrix.T.ravel(), from_pandas=nan_as_null), matrix.shape
    return [cells.slice(at * rows, rows) for at in range(width)]


def arrow_to_python(cells: pa.Array | pa.ChunkedArray) -> list[Any]:
    """The cells as Python objects or, where Python has none for them, such as nanoseconds, as text."""
    dtype = cells.type
    with suppress(ValueError, OverflowError, KeyError):  # pyarrow 21 raises the last for an unknown zone
        if getattr(dtype, "unit", None) != "ns":
            return cells.to_pylist()
        if pa.types.is_timestamp(dtype):
            return cells.cast(pa.timestamp("us", dtype.tz)).to_pylist()
        return cells.cast(pa.duration("us") if pa.types.is_duration(dtype) else pa.time64("us")).to_pylist()
    try:
        return cells.cast(pa.string()).to_pylist()
    except pa.ArrowException:  # an unknown time zone, or nanoseconds inside a list
        raise InvalidInput(
            f"Cells of the type {quoted(str(dtype))} cannot be read; send them as text."
        ) from None


def frame_like(given: Any, columns: pa.Table | dict[str, np.ndarray]) -> Any:
    """`columns` as the same kind of frame as `given`, with its index where the rows correspond."""
    if not hasattr(given, "iloc"):
        table = columns if isinstance(columns, pa.Table) else pa.table(columns)
        return sys.modules["polars"].from_arrow(table) if _is_polars(given) else table
    # `to_pandas` takes half a millisecond, however short the table, so plain arrays bypass it.
    if isinstance(columns, dict):
        if len(columns) == 1:
            return matrix_like(given, next(iter(columns.values()))[:, None], list(columns))
        return _with_index_of(given, sys.modules["pandas"].DataFrame(columns, copy=False))
    if len(columns) and all(map(pa.float64().equals, columns.schema.types)):
        (batch,) = columns.combine_chunks().to_batches()
        matrix = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
        return matrix_like(given, matrix, columns.schema.names)
    return _with_index_of(given, _to_pandas(columns, given))


def frame_columns(frame: Any) -> dict[str, Any]:
    """A frame's own columns, by name."""
    if hasattr(frame, "iloc") or _is_polars(frame):
        names = list(frame.columns)
    else:
        names = (frame := frame_to_arrow(frame)).column_names
    if repeated := [name for name, count in Counter(map(str, names)).items() if count > 1]:
        raise InvalidInput(f"The table has two columns called {quoted(repeated[0])}; rename one.")
    return {str(name): frame[name] for name in names}


def frame_of_columns(given: Any, columns: dict[str, Any]) -> Any:
    """A frame like `given`, of columns that are arrays, lists or those of such frames."""
    if hasattr(given, "iloc"):
        own = {str(name): name for name in given.columns}
        arrays = {own.get(name, name): getattr(cells, "array", cells) for name, cells in columns.items()}
        return _with_index_of(given, sys.modules["pandas"].DataFrame(arrays))
    columns = {name: _with_json(cells) if type(cells) is list else cells for name, cells in columns.items()}
    return sys.modules["polars"].DataFrame(columns) if _is_polars(given) else pa.table(columns)


def _with_json(cells: list[Any]) -> pa.Array:
    """A list as an Arrow array. Objects become JSON text, since the types of their values may differ."""
    items = chain.from_iterable(cell if type(cell) is list else [cell] for cell in cells)
    return python_to_arrow([dumps(cell).decode() for cell in cells] if dict in map(type, items) else cells)


def _to_pandas(table: pa.Table, given: Any) -> Any:
    """Convert a table. A column keeps its nullable or categorical dtype in `given`, if that fits."""
    frame = table.to_pandas(use_threads=False)
    for name, dtype in zip(given.columns, given.dtypes, strict=True):
        if isinstance(dtype, np.dtype) or name not in frame.columns or dtype == frame[name].dtype:
            continue
        if hasattr(dtype, "categories"):
            if hasattr(frame[name], "cat") and frame[name].cat.categories.isin(dtype.categories).all():
                frame[name] = frame[name].cat.set_categories(dtype.categories, dtype.ordered)
        elif hasattr(dtype, "__from_arrow__") and pa.array(given[name].iloc[:0]).type == table[name].type:
            frame[name] = dtype.__from_arrow__(table[name])
    return frame


def matrix_like(given: Any, matrix: np.ndarray, names: Sequence[str]) -> Any:
    """`frame_like` for `(rows, names)` numbers, which pandas can take as they are."""
    if not hasattr(given, "iloc"):
        return frame_like(given, pa.Table.from_arrays(matrix_columns(matrix), names))
    frame = sys.modules["pandas"].DataFrame(matrix, None, _pandas_header(*names).copy(), copy=False)
    return _with_index_of(given, frame)


def _with_index_of(given: Any, frame: Any) -> Any:
    if len(frame) == len(given):
        frame.index = given.index
    return frame


@lru_cache(maxsize=64)
def _pandas_header(*names: str) -> Any:
    """The column names as a pandas `Index`, cached because it takes longer to make than the frame."""
    return sys.modules["pandas"].Index(names)


def write_stream(table: pa.Table) -> memoryview:
    """`table` as an Arrow IPC stream."""
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def without_views(table: pa.Table) -> pa.Table:
    """Cast Polars' string views to ordinary strings.

    A slice of a view keeps every row's bytes alive, and Arrow has few casts from views.
    """
    plain = [_VIEW_REPLACEMENTS.get(dtype.id) for dtype in table.schema.types]
    if not any(plain):
        return table
    columns = [cells.cast(new) if new else cells for cells, new in zip(table.columns, plain, strict=True)]
    return pa.Table.from_arrays(columns, table.schema.names)


def with_plain_text(frame: Any, names: Collection[str], keep: Collection[str]) -> pa.Table | None:
    """A frame as the reader of files needs it to work out the style of numbers and dates that are text.

    None if it lacks one of the columns `names`, or has text in none of them.
    """
    table, has_text = without_views(frame_to_arrow(frame, {*names, *keep})), False
    for at, field in enumerate(table.schema):
        dtype = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if field.name in names and dtype in (pa.string(), pa.large_string()):
            table, has_text = table.set_column(at, field.name, table.column(at).cast(dtype)), True
    return table if has_text and set(table.schema.names).issuperset(names) else None


def concat_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables. A column whose types differ is promoted to a common type, or else to text."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    columns = {}
    for name in tables[0].column_names:
        parts = [table.select([name]) for table in tables]
        try:
            columns[name] = pa.concat_tables(parts, promote_options="permissive")[name]
        except pa.ArrowException:
            as_text = pa.schema({name: pa.string()})
            columns[name] = pa.concat_tables(part.cast(as_text) for part in parts)[name]
    return pa.table(columns)
