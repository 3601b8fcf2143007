"""Unpacking a request body without letting a few bytes become a great many."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import TYPE_CHECKING

from ....api.errors import TooLarge
from ....api.files.limits import Limit
from ....api.files.source import ZIP_SIGNATURES, Source, is_compressed
from ...schema import Rows
from ...schema.from_images import PixelCount

if TYPE_CHECKING:
    import pyarrow as pa

    from ..tables.blocks import Block

MAX_CELLS = 50_000_000
_SMALL_BYTES = 2**26  # Text that unpacks to more is read as it unpacks, and never held whole.
_SHORT_BYTES = 2**16
_ARRAY_BYTES = 512  # what Arrow takes for an array, apart from its cells
_MAX_ARRAYS = 200_000
_OBJECT_BYTES = 48  # what Python takes for a cell, apart from its text
_LINE_BYTES = 80  # what sorting a line of ratings takes
_LEAST_ECHOED_BYTES = 2**26
_FEWER = "send fewer rows at a time"


@dataclass
class Budget:
    """What one request's rows may take. `hold` is told of memory before it is taken, and may refuse it."""

    max_cells: int = MAX_CELLS
    max_rows: int | None = None
    hold: Callable[[int], object] = lambda _: None
    echoed: int = 0
    """The bytes of the kept and unknown cells so far, which wait in memory for the reply."""
    pixels: PixelCount = field(default_factory=PixelCount)
    unpacked: int = 0
    _arrays: int = 0

    def check_table(self, rows: int, cells: int) -> None:
        if self.max_rows and rows > self.max_rows:
            raise too_many_rows(self.max_rows)
        if cells > self.max_cells:
            raise TooLarge(f"The body unpacks to over {self.max_cells:,} cells; {_FEWER}.")

    def unpack(self, size: int) -> None:
        """Account for `size` more bytes that the body takes in memory."""
        self.unpacked += size
        if self.unpacked > (limit := 16 * self.max_cells):
            raise TooLarge(f"The body unpacks to over {limit:,} bytes; {_FEWER}.")
        self.hold(size)

    def count_arrays(self, count: int) -> None:
        """Account for `count` more Arrow arrays: one for each column of each batch."""
        self._arrays += count
        if self._arrays > _MAX_ARRAYS:
            raise TooLarge(f"The body has over {_MAX_ARRAYS:,} batches times columns; send longer batches.")
        self.hold(count * _ARRAY_BYTES)

    def check_echo(self, size: int) -> None:
        """Refuse `size` more bytes of cells to echo, if there is no room for them."""
        if self.echoed + size > (limit := max(8 * self.max_cells, _LEAST_ECHOED_BYTES)):
            raise TooLarge(
                f"The kept cells and unknown categories take over {limit:,} bytes; "
                f"keep fewer columns, or {_FEWER}."
            )

    def echo(self, rows: Rows) -> None:
        """Account for the cells that `rows` has to echo."""
        if rows.kept or rows.unknown:
            self.check_echo(size := rows.echoed_bytes())
            self.echoed += size
            self.hold(size)

    def limited(self, blocks: Iterable["Block"], *, held: bool) -> Iterator["Block"]:
        """The blocks, until there are too many rows or cells. With `held`, they all stay in memory."""
        rows = cells = 0
        for block in blocks:
            table = block.table
            rows, cells = rows + table.num_rows, cells + table.num_rows * table.num_columns
            self.check_table(0 if held else rows, cells)
            if held:
                self.count_arrays(table.num_columns)
                self.unpack(table.nbytes)
                self.hold(_LINE_BYTES * table.num_rows)
            else:
                self.hold(0)  # which stops a request that has ended
            yield block


def too_many_rows(limit: int) -> TooLarge:
    return TooLarge(f"The request is past the limit of {limit:,} rows; split it, or raise --max-rows.")


def expand(body: bytes, budget: Budget) -> Source:
    """The body with its compression, if any, taken off. Long text keeps it, and is unpacked as it is read."""
    source = Source("the body", body, max_unpacked=Limit(32 * budget.max_cells, 0, "bytes", _FEWER))
    if not is_compressed(body):
        return source
    with source.open() as file:
        start = file.read(_SMALL_BYTES)
        if is_compressed(start):
            raise source.unreadable("is compressed twice; compress it once")
        if len(start) < _SMALL_BYTES or start.startswith(ZIP_SIGNATURES):  # No body may be a zip.
            budget.hold(len(start))
            return replace(source, content=start)
        if source.format not in ("arrow", "parquet"):
            return source
        content, piece = BytesIO(), start
        while piece:
            budget.unpack(len(piece))
            content.write(piece)
            piece = file.read(_SMALL_BYTES // 16)
    return replace(source, content=content.getvalue())


def read_binary_table(
    source: Source,
    budget: Budget,
    inputs: Sequence[str] = (),
    keep: Sequence[str] = (),
    *,
    lines: bool = False,
) -> "pa.Table":
    """An Arrow or Parquet body, whose declared size is checked before anything is decompressed.

    If it has every column of `inputs` and `keep`, the others are left out. With `lines`, as in a table of
    ratings, its rows are not the request's.
    """
    import pyarrow as pa

    from ....api.files.arrow_sizes import spelled_size
    from ....api.files.columnar import ARROW_ERRORS
    from ...schema.kernels import is_text

    def wanted(names: list[str]) -> list[str] | None:
        asked = {*inputs, *keep}
        found = [name for name in names if name in asked]
        return found if inputs and len(found) == len(set(found)) == len(asked) < len(names) else None

    def check(rows: int, cells: int) -> None:
        budget.check_table(0 if lines else rows, cells)

    with source.blamed(*ARROW_ERRORS):
        read = _read_parquet if source.format == "parquet" else _read_arrow
        table = read(source, budget, wanted, check)
        # A short body's ordinary text is short too, and measuring it would take longer than reading it.
        is_short = budget.unpacked + source.size <= _SHORT_BYTES
        varying = [
            at
            for at, kind in enumerate(table.schema.types)
            if not pa.types.is_primitive(kind) and not (is_short and is_text(kind))
        ]
        spelled = sum(spelled_size(table.column(at)) for at in varying)
        budget.unpack(max(spelled - budget.unpacked - source.size, 0))
        budget.hold(_LINE_BYTES * table.num_rows if lines else 0)
        if keep and not lines:
            kept = (table.column(at) for at, name in enumerate(table.column_names) if name in keep)
            budget.check_echo(sum(spelled_size(cells, _OBJECT_BYTES) for cells in kept))
        table.validate(full=True)  # Offsets that point outside their buffer would otherwise be followed.
    return table


_Wanted = Callable[[list[str]], list[str] | None]


def _read_parquet(
    source: Source, budget: Budget, wanted: _Wanted, check: Callable[[int, int], None]
) -> "pa.Table":
    import pyarrow as pa

    from ....api.files.parquet import ParquetReader

    parquet = ParquetReader(source, pa.BufferReader(source.read_bytes()))
    names = wanted(parquet.schema.names)
    chunks = [chunk for _, _, chunk in parquet.chunks(names)]
    check(parquet.metadata.num_rows, sum(chunk.num_values for chunk in chunks))
    counted = sum(chunk.total_uncompressed_size for chunk in chunks)
    budget.count_arrays(len(chunks))
    budget.unpack(counted)
    batches, rows, size = [], 0, 0
    for batch in parquet.batches(budget.max_cells, names, dictionaries=True):
        check(rows := rows + len(batch), rows * batch.num_columns)
        size += batch.get_total_buffer_size()
        if size > counted:  # Encoded values are smaller than Arrow's.
            budget.unpack(size - counted)
            counted = size
        batches.append(batch)
    return pa.Table.from_batches(batches) if batches else parquet.schema.empty_table()


def _read_arrow(
    source: Source, budget: Budget, wanted: _Wanted, check: Callable[[int, int], None]
) -> "pa.Table":
    import pyarrow as pa

    from ....api.files.arrow_sizes import declared_sizes
    from ....api.files.columnar import open_arrow

    file, rows, cells = pa.BufferReader(source.read_bytes()), 0, 0
    for batch in declared_sizes(file):
        check(rows := rows + batch.rows, cells := cells + batch.cells)
        budget.count_arrays(max(batch.arrays, 1))
        budget.unpack(batch.unpacked)
    schema, batches = open_arrow(file)
    table = pa.Table.from_batches(batches, schema)
    return table.select(names) if (names := wanted(schema.names)) else table
