"""Unpacking a request body without letting a few bytes become a great many."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import TYPE_CHECKING

from ...api.errors import TooLarge
from ..files.limits import Limit
from ..files.source import ZIP_SIGNATURES, Source, is_compressed
from ..schema import Rows
from ..schema.from_images import PixelCount

if TYPE_CHECKING:
    from .tables.blocks import Block

MAX_CELLS = 50_000_000
_SMALL_BYTES = 2**26  # Text that unpacks to more is read as it unpacks, and never held whole.
_ARRAY_BYTES = 512  # what Arrow takes for an array, apart from its cells
_MAX_ARRAYS = 200_000
LINE_BYTES = 80  # what sorting a line of ratings takes
_LEAST_ECHOED_BYTES = 2**26
_FEWER = "send fewer rows at a time"


@dataclass
class RequestBudget:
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
                self.hold(LINE_BYTES * table.num_rows)
            else:
                self.hold(0)  # which stops a request that has ended
            yield block


def too_many_rows(limit: int) -> TooLarge:
    return TooLarge(f"The request is past the limit of {limit:,} rows; split it, or raise --max-rows.")


def expand(body: bytes, budget: RequestBudget) -> Source:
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
