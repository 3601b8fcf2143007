"""Holds the parts of a reply that cannot be sent until the last row is known."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

_MEMORY_BYTES = 2**25


class Spool(SpooledTemporaryFile[bytes]):
    """A sequence of byte strings, in memory or, past `_MEMORY_BYTES`, in a temporary file with no name."""

    def __init__(self) -> None:
        super().__init__(_MEMORY_BYTES)
        self._sizes: list[int] = []

    def add(self, part: bytes | memoryview) -> None:
        """Append a part. Iterating gives the parts back in order."""
        self._sizes.append(self.write(part))

    def __iter__(self) -> Iterator[bytes]:
        self.seek(0)
        return map(self.read, self._sizes)
