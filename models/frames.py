"""Results as the kind of data frame that the caller gave."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..api.frames import frame_like, frame_to_arrow
from .schema import TableSchema
from .schema.kernels import is_text
from .schema.rows import Unknown


def outputs_like(given: Any, schema: TableSchema, values: np.ndarray, unknown: Unknown) -> Any:
    """Encoded rows as a frame whose columns have the types of `given`'s, wherever those can hold them."""
    types = frame_to_arrow(given, schema.names).schema
    outputs = schema.to_arrow(values, unknown)
    columns = dict(zip(schema.names, outputs.columns, strict=True))
    for at, column in enumerate(schema.columns):
        kind = types.field(column.name).type if types.names.count(column.name) == 1 else pa.null()
        if column.kind == "boolean" and pa.types.is_boolean(kind):
            columns[column.name] = values[:, at] == 1
        elif column.kind == "datetime" and is_text(kind):
            own = {(row, 0): cell for (row, index), cell in unknown.items() if index == at}
            columns[column.name] = TableSchema(columns=[column]).to_arrow(values[:, [at]], own, spelled=True)[
                0
            ]
        elif pa.types.is_dictionary(kind):
            columns[column.name] = outputs[at].dictionary_encode()
        elif not pa.types.is_null(kind) and (column.kind != "number" or pa.types.is_floating(kind)):
            with suppress(pa.ArrowException):
                columns[column.name] = outputs[at].cast(kind)
    return frame_like(given, columns)
