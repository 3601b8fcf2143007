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
    outputs, given = schema.to_arrow(values, unknown), dict(zip(types.names, types.types, strict=True))
    changed = {}
    for at, (column, natural) in enumerate(zip(schema.columns, outputs.schema.types, strict=True)):
        kind = given.get(column.name, natural)
        if kind == natural or pa.types.is_null(kind):
            continue
        if column.kind == "boolean" and pa.types.is_boolean(kind):
            changed[at] = pa.array(values[:, at] == 1)
        elif column.kind == "datetime" and is_text(kind):
            own = {(row, 0): cell for (row, index), cell in unknown.items() if index == at}
            changed[at] = TableSchema(columns=[column]).to_arrow(values[:, [at]], own, spelled=True)[0]
        elif pa.types.is_dictionary(kind):
            changed[at] = outputs[at].dictionary_encode()
        elif column.kind != "number" or pa.types.is_floating(kind):
            with suppress(pa.ArrowException):
                changed[at] = outputs[at].cast(kind)
    if not changed:
        return outputs
    return pa.Table.from_arrays([changed.get(*each) for each in enumerate(outputs.columns)], schema.names)
