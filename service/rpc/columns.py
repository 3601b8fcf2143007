"""`Columns` messages, read and written a whole column at a time. pyarrow loads on first use."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api.errors import InvalidInput, TooLarge, quoted
from ...api.stubs import latentry_pb2 as pb
from ...api.targets import predicted_columns
from ...data.result import Result
from ...data.schema.rows import no_rows_error
from ...data.schema.to_python import decode_cells
from ...data.writers.columns import field_table
from .framing import field

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_COLUMNS = 20_000  # each takes a few bytes to send, and pyarrow holds the GIL to gather and free them
_Cells = np.ndarray | list[Any]


def read_columns(message: pb.Columns, check_rows: Callable[[int, int], None]) -> "pa.Table":
    """`check_rows` is given the numbers of rows and columns before any cell is taken out."""
    import pyarrow as pa

    if len(message.columns) > _MAX_COLUMNS:
        raise TooLarge(f"The request has over {_MAX_COLUMNS:,} columns; send fewer, or a tensor.")
    if not (columns := message.columns[:]):
        raise no_rows_error()
    first = columns[0]
    rows = len(first.numbers or first.texts or first.booleans)
    check_rows(rows, len(columns))
    arrays = []
    for column in columns:
        numbers, texts, booleans = column.numbers, column.texts, column.booleans
        count = len(numbers or texts or booleans)
        if count != len(numbers) + len(texts) + len(booleans):
            raise InvalidInput(
                f"Column {quoted(column.name)} sets more than one of numbers, texts and booleans; set one."
            )
        if count != rows:
            raise InvalidInput(
                f"Column {quoted(column.name)} has {count:,} cells but {quoted(first.name)} has {rows:,}; "
                "give each a cell for every row, with NaN or a blank for a gap."
            )
        arrays.append(pa.array(texts[:], pa.string()) if texts else pa.array(np.asarray(numbers or booleans)))
    return pa.Table.from_arrays(arrays, [column.name for column in columns])


def write_columns(results: Sequence[Result], name: str) -> list[bytes]:
    """The pieces of a `Columns` message that holds the field `outputs` or `predictions`."""
    chunks = [dict(_named_columns(result, name)) for result in results]
    columns = (_column(column, [chunk[column] for chunk in chunks]) for column in chunks[0])
    return [piece for column in columns for piece in field(pb.Columns.COLUMNS_FIELD_NUMBER, column)]


def _named_columns(result: Result, name: str) -> Iterator[tuple[str, _Cells]]:
    schema, values = result.manifest.data_schema, result.fields[name]
    if name == "predictions":
        return iter(predicted_columns(result.manifest.targets, values).items())
    if schema.kind != "table":
        return iter(field_table(result, name).to_pydict().items())
    cells = [
        numbers if column.is_numeric else decode_cells(column, numbers)
        for column, numbers in zip(schema.columns, np.ascontiguousarray(values.T), strict=True)
    ]
    for (row, index), cell in result.rows.unknown.items():
        cells[index][row] = cell
    return zip(schema.names, cells, strict=True)


def _column(name: str, parts: list[_Cells]) -> list[bytes]:
    """The pieces of a `Cells` message. Cells of mixed types go as text."""
    if all(isinstance(part, np.ndarray) and part.dtype.kind == "f" for part in parts):
        # Packed doubles are an array's own bytes.
        numbers = [np.asarray(part, "<f8").tobytes() for part in parts]
        return [pb.Cells(name=name).SerializeToString(), *field(pb.Cells.NUMBERS_FIELD_NUMBER, numbers)]
    cells = list(chain.from_iterable(part if isinstance(part, list) else part.tolist() for part in parts))
    kinds = set(map(type, cells))
    if kinds == {bool}:
        message = pb.Cells(name=name, booleans=cells)
    elif kinds == {str}:
        message = pb.Cells(name=name, texts=cells)
    elif kinds <= {int, float, type(None)} and not any(type(c) is int and abs(c) > 2**53 for c in cells):
        return _column(name, [np.array(cells, np.float64)])
    else:
        message = pb.Cells(name=name, texts=["" if cell is None else str(cell) for cell in cells])
    return [message.SerializeToString()]
