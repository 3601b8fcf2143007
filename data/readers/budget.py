"""The limits on what one request's body may unpack to."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...api.errors import TooLarge
from ..schema import Rows
from ..schema.given import held_bytes
from ..schema.image import PixelBudget

FEWER_ROWS = "send fewer rows at a time"
OBJECT_BYTES = 48  # what Python takes for a cell, apart from its text
_ARRAY_BYTES = 512  # what Arrow takes for an array, apart from its cells
_MAX_ARRAYS = 200_000
_MIN_ECHO_LIMIT = 2**26


@dataclass
class RequestBudget:
    """One request's limits on rows, cells and memory, and how much of them it has used."""

    max_cells: int = 50_000_000
    max_rows: int | None = None
    hold: Callable[[int], object] = lambda _: None
    """Called with a number of bytes before they are allocated. It may raise to stop the request."""
    pixels: PixelBudget = field(default_factory=PixelBudget)
    subject: str = "The body"  # what messages call it, at the start of a sentence
    unpacked: int = 0
    _echoed: int = 0
    _arrays: int = 0

    def check_table(self, rows: int, cells: int) -> None:
        """Refuse a table of too many rows or cells."""
        if self.max_rows and rows > self.max_rows:
            raise too_many_rows(self.max_rows)
        if cells > self.max_cells:
            raise TooLarge(f"{self.subject} unpacks to over {self.max_cells:,} cells; {FEWER_ROWS}.")

    def check_images(self, count: int, width: int) -> None:
        """Refuse too many images of `width` cells, and say how many would fit."""
        if count > (limit := min(self.max_cells // width, self.max_rows or count)):
            setting = "--max-rows" if limit == self.max_rows else "--max-cells"
            raise TooLarge(
                f"{self.subject} has {count:,} images, and a request for this model may have {limit:,}; "
                f"split it, or raise {setting}."
            )

    def unpack(self, size: int) -> None:
        """Account for `size` more bytes that the body takes in memory."""
        self.unpacked += size
        if self.unpacked > (limit := 16 * self.max_cells):
            raise TooLarge(f"{self.subject} unpacks to over {limit:,} bytes; {FEWER_ROWS}.")
        self.hold(size)

    def count_arrays(self, count: int) -> None:
        """Account for `count` more Arrow arrays: one for each column of each batch."""
        self._arrays += count
        if self._arrays > _MAX_ARRAYS:
            raise TooLarge(f"The body has over {_MAX_ARRAYS:,} batches times columns; send longer batches.")
        self.hold(count * _ARRAY_BYTES)

    def check_echo(self, size: int) -> None:
        """Refuse `size` more bytes of cells to echo, if there is no room for them."""
        if self._echoed + size > (limit := max(8 * self.max_cells, _MIN_ECHO_LIMIT)):
            raise TooLarge(f"The kept cells take over {limit:,} bytes; keep fewer columns, or {FEWER_ROWS}.")

    def echo(self, rows: Rows) -> Rows:
        """Account for the kept and given cells of `rows`, which wait for the reply, and return `rows`."""
        if rows.kept:
            self.check_echo(size := sum(map(held_bytes, rows.kept.values())))
            self._echoed += size
            self.hold(size)
        if rows.given:  # The limits on the body bound these already.
            self.hold(rows.given.nbytes)
        return rows


def too_many_rows(limit: int) -> TooLarge:
    """The error for a request of over `limit` rows."""
    return TooLarge(f"The request is past the limit of {limit:,} rows; split it, or raise --max-rows.")
