"""Pieces of a reply that cannot go out until the last row is known."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

_HELD_BYTES = 2**25


class Waiting(SpooledTemporaryFile[bytes]):
    """They wait in memory and, past `_HELD_BYTES`, in a temporary file with no name."""

    def __init__(self) -> None:
        super().__init__(_HELD_BYTES)
        self._sizes: list[int] = []

    def add(self, piece: bytes | memoryview) -> None:
        self._sizes.append(self.write(piece))

    def __iter__(self) -> Iterator[bytes]:
        self.seek(0)
        return map(self.read, self._sizes)
