"""Reading a few rows of a training table again, for their cells as the file has them.

To hold its text through a fit would take as much memory as the rows do, and splitting a file is quick.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....api.errors import LatentryError
from ....api.frames import arrow_to_python
from ....api.names import column_key
from ...files.source import Source
from ...schema.arrow_arrays import plain_array
from ..origin import Cells, RowOrigin, as_cell_text
from .blocks import TableStream


def table_origin(
    stream: TableStream, lines: np.ndarray, names: Mapping[str, str], kept: np.ndarray | None
) -> RowOrigin:
    """The origin of the rows that were just read from these `lines`, or of the `kept` ones among them.

    `names` has the file's name for each column, by the model's.
    """
    read = partial(_read_cells, stream, names, _file_state(stream.source))
    lines = lines if kept is None else lines[kept]
    return RowOrigin(lines if stream.unit == "Line" else None, kept, read_cells=read)


def _read_cells(
    stream: TableStream,
    names: Mapping[str, str],
    state: object,
    positions: np.ndarray,
    columns: Sequence[str],
) -> Cells:
    """Nothing is read from a file that has changed or gone since it was in this `state`."""
    alike = {column_key(name): own for name, own in names.items()}
    wanted = {name: names.get(name) or alike.get(column_key(name), name) for name in columns}
    found: defaultdict[str, np.ndarray] = defaultdict(lambda: np.full(len(positions), "", object))
    with suppress(OSError, LatentryError):
        start = 0
        for block in stream.reopen(columns).blocks:
            at = np.flatnonzero((positions >= start) & (positions < start + len(block.lines)))
            rows, present = pa.array(positions[at] - start), set(block.table.column_names)
            for name, own in wanted.items() if len(at) else ():
                if own in present:
                    found[name][at] = _texts(block.table[own], rows)
            start += len(block.lines)
        if _file_state(stream.source) == state:
            return {name: found[name].tolist() for name in columns if name in found}
    return {}


def _texts(column: pa.ChunkedArray, rows: pa.Array) -> list[str]:
    is_view = column.type in (pa.string_view(), pa.binary_view())  # which Arrow cannot take from
    cells = plain_array((column.cast(pa.large_binary()) if is_view else column).take(rows))
    if cells.type == pa.float32():  # so that 0.1 does not become 0.10000000149
        cells = cells.cast(pa.string()).cast(pa.float64())
    texts = list(map(as_cell_text, arrow_to_python(cells)))
    are_days = pa.types.is_timestamp(cells.type) and all(text.endswith(" 00:00:00") for text in texts if text)
    return [text.removesuffix(" 00:00:00") for text in texts] if are_days else texts


def _file_state(source: Source | None) -> tuple[int, int] | None:
    """A file's size and when it was last written. None for data in memory, or for a file that is gone."""
    with suppress(OSError):
        if source and isinstance(source.content, Path):
            status = source.content.stat()
            return status.st_size, status.st_mtime_ns
    return None
