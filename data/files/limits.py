"""Limits on how much is read: fixed ones, and those that grow with a file's stored size."""

from typing import NamedTuple

from ...api.errors import TooLarge

BLOCK_CELLS = 1_000_000
"""About how many cells are in memory at a time while a file streams."""
MAX_COLUMNS = 20_000
MAX_TABLE_CELLS, MAX_IMAGE_CELLS = 250_000_000, 2_000_000_000  # of a training set
MAX_EMPTY_LINES = 2_000_000
"""Beyond three for each row. A spreadsheet may save all its 1,048,576 lines."""
MAX_OTHER_LINES = 100_000
"""Titles, notes and totals, beyond three for each row."""
MAX_LINE_CHARS = 2**24
"""The longest line of a text file, or row of a JSON array."""
MAX_ROW_VALUES = 1_000_000
"""The most values that are parsed into Python objects in one go."""
LOCAL_ALLOWANCE = 16
"""The factor on each `Limit` for a file that is opened by its path, and was not sent to the service."""


class Limit(NamedTuple):
    """A limit on what a file unpacks to: `base`, or `per_byte` for each stored byte if that is more."""

    base: int
    per_byte: float
    unit: str
    fix: str

    def for_size(self, stored: int) -> int:
        """The limit for a file of `stored` bytes."""
        return max(self.base, int(self.per_byte * stored))

    def times(self, factor: int) -> "Limit":
        """This limit, `factor` times as high."""
        return self._replace(base=self.base * factor, per_byte=self.per_byte * factor)

    def check(self, amount: int, subject: str, stored: int) -> None:
        """Refuse an `amount` past the limit for `stored` bytes. `subject` starts the message."""
        if amount > (limit := self.for_size(stored)):
            raise TooLarge(
                f"{subject} unpacks to over {limit:,} {self.unit}, the limit for its {stored:,} bytes; "
                f"{self.fix}."
            )


_UNCOMPRESSED = "use less of it, or save it as plain CSV or .npy"

# A file within the bases is read in under 1 GB. Each rate is above what most real data compresses by, but
# sparse tables and scans can pass one, which is why local files get `LOCAL_ALLOWANCE`.
STREAMED_BYTES = Limit(2**30, 1100, "bytes", _UNCOMPRESSED)  # gzip's best ratio is 1,032
HELD_BYTES = Limit(2**28, 50, "bytes in memory", _UNCOMPRESSED)
CELLS = Limit(40_000_000, 100, "cells", _UNCOMPRESSED)
BLANK_CELLS = Limit(20_000_000, 20, "blank cells outside the table", "delete its empty rows and columns")
ROWS = Limit(8_000_000, 0.5, "rows", _UNCOMPRESSED)
SHEET_CELLS = Limit(5_000_000, 10, "cells", "delete what lies outside the table, or save it as CSV")
PIXELS = Limit(10_000_000_000, 5000, "pixels", "scale the images down, or use fewer")
WEBP_PIXELS = Limit(32_000_000, 100, "pixels", "scale it down")  # Its decoder takes 16 bytes for each.
IMAGE_BYTES = Limit(2**29, 100, "bytes of pixels", "pass --image-size")


class OutOfMemoryGuard:
    """A context manager that reports a `MemoryError` as `TooLarge`, since a retry would fail again.

    It is a class, since `contextmanager` would cost a short request a microsecond.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, MemoryError):
            raise TooLarge(
                f"There is not enough memory to read {self._name}; use less data at a time."
            ) from None


def has_too_many_values(text: bytes | str) -> bool:
    """Whether JSON text may hold more values, or more lists and objects, than are parsed in one go."""
    if len(text) <= MAX_ROW_VALUES:
        return False
    content = text.encode() if isinstance(text, str) else text
    return max(content.count(b","), content.count(b"[") + content.count(b"{")) > MAX_ROW_VALUES


def check_training_size(name: str, cells: int, limit: int, fix: str) -> None:
    """Refuse a training set of over `limit` cells. `fix` ends the message."""
    if cells > limit:
        raise TooLarge(
            f"There are about {cells:,} cells in {name}, and training takes at most {limit:,}; {fix}."
        )
