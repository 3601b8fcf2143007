"""A table's outputs in the types of the frame that the caller gave."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from .schema import Column, TableSchema
from .schema.kernels import is_text
from .schema.rows import Unknown
from .schema.to_arrow import by_column, choose, decode_column


def lines_like(types: pa.Schema | None, lines: pa.Table) -> pa.Table:
    """Predicted ratings whose ids have the given `types`, so that they can be joined to the caller's own."""
    for at, name in enumerate(lines.column_names[:-1]):
        if types is not None and types.names.count(name) == 1:
            with suppress(pa.ArrowException):
                lines = lines.set_column(at, name, lines[at].cast(types.field(name).type))
    return lines


def typed_like(types: pa.Schema, schema: TableSchema, values: np.ndarray, unknown: Unknown) -> pa.Table:
    """Encoded rows as a table whose columns have the given `types`, wherever those can hold them."""
    given = dict(zip(types.names, types.types, strict=True))
    kinds = [given.get(name, pa.null()) for name in schema.names]
    if schema.has_bare_numbers and all(map(pa.float64().equals, kinds)):
        return schema.to_arrow(values)
    columns = zip(kinds, by_column(schema, values, unknown), strict=True)
    return pa.Table.from_arrays([_typed(kind, *each) for kind, each in columns], schema.names)


def _typed(kind: pa.DataType, column: Column, values: np.ndarray, unknown: dict[int, Any]) -> pa.Array:
    if column.kind == "boolean" and pa.types.is_boolean(kind):
        return pa.array(values == 1)
    if column.is_text and is_text(kind):
        if column.kind == "datetime":
            return decode_column(column, values, unknown, spelled=True)
        if not unknown:
            return choose(column.choices, values, kind)
    natural = decode_column(column, values, unknown, spelled=False)
    if kind == natural.type or pa.types.is_null(kind):
        return natural
    if pa.types.is_dictionary(kind):
        return natural.dictionary_encode()
    if column.kind != "number" or pa.types.is_floating(kind):
        with suppress(pa.ArrowException):
            return natural.cast(kind)
    return natural
