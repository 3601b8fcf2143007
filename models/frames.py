"""A table's outputs in the types of the frame that the caller gave."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from .schema import TableSchema
from .schema.kernels import is_text
from .schema.rows import Unknown


def lines_like(types: pa.Schema | None, lines: pa.Table) -> pa.Table:
    """Predicted ratings whose ids have the given `types`, so that they can be joined to the caller's own."""
    for at, name in enumerate(lines.column_names[:-1]):
        if types is not None and types.names.count(name) == 1:
            with suppress(pa.ArrowException):
                lines = lines.set_column(at, name, lines[at].cast(types.field(name).type))
    return lines


def typed_like(types: pa.Schema, schema: TableSchema, values: np.ndarray, unknown: Unknown) -> pa.Table:
    """Encoded rows as a table whose columns have the given `types`, wherever those can hold them."""
    outputs = schema.to_arrow(values, unknown)
    columns = dict(zip(schema.names, outputs.columns, strict=True))
    for at, column in enumerate(schema.columns):
        kind = types.field(column.name).type if types.names.count(column.name) == 1 else pa.null()
        if column.kind == "boolean" and pa.types.is_boolean(kind):
            columns[column.name] = values[:, at] == 1
        elif column.kind == "datetime" and is_text(kind):
            own = {(row, 0): cell for (row, index), cell in unknown.items() if index == at}
            alone = TableSchema(columns=[column])
            columns[column.name] = alone.to_arrow(values[:, [at]], own, spelled=True)[0]
        elif pa.types.is_dictionary(kind):
            columns[column.name] = outputs[at].dictionary_encode()
        elif not pa.types.is_null(kind) and (column.kind != "number" or pa.types.is_floating(kind)):
            with suppress(pa.ArrowException):
                columns[column.name] = outputs[at].cast(kind)
    return pa.table(columns)
