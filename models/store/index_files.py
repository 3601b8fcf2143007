"""The files of a version's index that lie outside its bundle, and so carry their own checksums.

models/NAME/added/LOG/N                  create-only; the rows of the Nth `latentry index`, counted from 1
models/NAME/versions/V/index/FIRST-LAST  version V's codes of those additions, which can be made again

Versions that are retrained from one another share a log. It is erased with the last of them.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...api.errors import BrokenBundle, NotFound
from .objects import ObjectStore
from .repository import Repository, checksum

if TYPE_CHECKING:
    from ..manifest import Manifest

SEGMENTS = "index"  # their folder, within a version's
_RESTORE = "restore it, or give up the added rows by retraining with --no-index"


class IndexFiles:
    """Reads and writes them as bytes. `models/index/` knows what is in them."""

    def __init__(self, objects: ObjectStore, manifest: "Manifest") -> None:
        self._objects, self._manifest = objects, manifest
        self._repository = repository = Repository(objects, manifest.name)
        self._log = repository.log_folder(manifest.added_log)
        self._segments = f"{repository.versions}/{manifest.version}/{SEGMENTS}"

    def trained(self) -> bytes | None:
        """The segment of the training rows, which is in the bundle, if the version has one."""
        from ..manifest import INDEX

        return self._repository.read(self._manifest, INDEX) if self._manifest.index else None

    def count(self) -> int:
        """The number of additions, after checking that none is absent."""
        listed = {int(name) for name in self._objects.children(self._log) if name.isdecimal()}
        for number in range(1, (last := max(listed, default=0))):
            if number not in listed and not self.has(number):  # a listing may miss one that is being written
                raise self._broken(f"{self._log}/{number}", "absent", _RESTORE)
        return last

    def has(self, number: int) -> bool:
        """Whether that addition has been made."""
        return self._objects.exists(f"{self._log}/{number}")

    def addition(self, number: int) -> bytes | None:
        """An addition's file, or None if there is none yet."""
        return self._read(f"{self._log}/{number}", _RESTORE)

    def additions(self) -> Iterator[bytes]:
        """Every addition's file, oldest first."""
        return filter(None, map(self.addition, range(1, self.count() + 1)))

    def add(self, number: int, content: bytes) -> bool:
        """Write an addition, unless another writer has taken its number."""
        self._repository.check_changeable(self._manifest.version)
        return self._create(f"{self._log}/{number}", content)

    def spans(self) -> list[range]:
        """The additions that each of the version's segments covers."""
        names = (re.fullmatch(r"(\d+)-(\d+)", name) for name in self._objects.children(self._segments))
        return [range(int(name[1]), int(name[2]) + 1) for name in names if name]

    def segment(self, span: range) -> bytes | None:
        """A segment's file, or None if it has been merged into another."""
        fix = f"delete it, and `latentry index {self._manifest.reference}` makes it again"
        return self._read(self._segment_key(span), fix)

    def save(self, span: range, content: bytes) -> None:
        """Write a segment, and erase those that it covers."""
        self._create(self._segment_key(span), content)
        covered = (own for own in self.spans() if own != span and own[0] in span and own[-1] in span)
        self._objects.discard(*map(self._segment_key, covered))

    def _segment_key(self, span: range) -> str:
        return f"{self._segments}/{span[0]}-{span[-1]}"

    def _create(self, key: str, content: bytes) -> bool:
        is_created = self._objects.create(key, b"%b\n%b" % (checksum(content).encode(), content))
        if self._repository.erase_if_gone(self._manifest.version):
            raise NotFound(f"{self._manifest.reference} was removed while rows were added to its index.")
        return is_created

    def _read(self, key: str, fix: str) -> bytes | None:
        if (file := self._objects.get(key)) is None:
            return None
        expected, _, content = file.partition(b"\n")
        if checksum(content).encode() != expected:
            raise self._broken(key, "damaged", fix)
        return content

    def _broken(self, key: str, problem: str, fix: str) -> BrokenBundle:
        return BrokenBundle(f"The file {key} of the index of {self._manifest.reference} is {problem}; {fix}.")
