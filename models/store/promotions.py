"""Which version a name serves, and which are gone, as a log of create-only records.

This is optimistic concurrency: a writer reads record N and creates record N + 1, and if another writer has
created that first, it reads again. That settles every race between publishing, promoting and removing.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import orjson

from ...api.errors import BrokenBundle
from .objects import ObjectStore, StoreFull

ROLLBACK_DEPTH = 100

_COUNTERS = ("chosen_at", "deleted_at", "reserved", "retired", "floor")  # a record in format 1 has none


@dataclass(frozen=True)
class Promotion:
    """One record of the log. It holds the name's whole state, and its fields' names are stored."""

    number: int = 0
    history: tuple[int, ...] = ()  # ends with the version being served
    time: str = ""
    leaving: frozenset[int] = frozenset()  # versions that are being erased
    chosen_at: int = 0  # the number of the record of an operator's latest promotion or rollback
    deleted_at: int = 0  # the number of the record of the name's latest deletion
    reserved: int = 0  # the highest version that a publication has set out to store
    retired: int = 0  # the highest version that was removed, so that its number is never reused
    floor: int = 0  # every version up to this one is deleted

    @property
    def version(self) -> int | None:
        """The version being served, if any."""
        return self.history[-1] if self.history else None

    def is_gone(self, version: int) -> bool:
        """Whether `version` has been removed, even if some of it is not erased yet."""
        return version <= self.floor or version in self.leaving

    def promoting(self, version: int) -> "Promotion":
        """The next state, with `version` promoted."""
        if version == self.version:
            return self
        return replace(self, history=(*self.history, version)[-ROLLBACK_DEPTH:])

    def rolled_back(self) -> "Promotion":
        """The next state, with the latest promotion undone."""
        return replace(self, history=self.history[:-1])

    def as_operator_choice(self) -> "Promotion":
        """This state marked as an operator's choice, which no training run that is under way may undo."""
        return replace(self, chosen_at=self.number + 1)

    def reserving(self, version: int) -> "Promotion":
        """The next state, with `version` reserved for a publication."""
        return replace(self, reserved=max(self.reserved, version))

    def without(self, versions: Collection[int]) -> "Promotion":
        """The next state, with `versions` leaving. The history is cut there, so no rollback skips one."""
        start = max((at + 1 for at, version in enumerate(self.history) if version in versions), default=0)
        retired = max([self.retired, *versions])
        return replace(
            self, history=self.history[start:], leaving=self.leaving.union(versions), retired=retired
        )

    def erased(self, versions: Collection[int]) -> "Promotion":
        """The next state, once the files of the leaving `versions` are erased."""
        return replace(self, leaving=self.leaving.difference(versions))

    def deleting(self, newest: int) -> "Promotion":
        """The next state, with every version deleted: those up to `newest`, and any that is reserved."""
        floor = max(newest, self.reserved, self.retired, self.floor)
        return replace(self, history=(), leaving=frozenset(), floor=floor, deleted_at=self.number + 1)


class PromotionLog:
    """One name's log of promotion records."""

    def __init__(self, objects: ObjectStore, folder: str) -> None:
        self._objects, self._folder = objects, folder

    def latest(self, seen: Promotion | None = None) -> Promotion:
        """The latest record. On S3, passing the last one `seen` saves a listing, which costs twelve GETs."""
        if seen and self._objects.remote and self._objects.get(self._key(seen.number + 1)) is None:
            return seen
        files = self._objects.children(self._folder)
        stems = (file.removesuffix(".json") for file in files)
        return self._read(max((int(stem) for stem in stems if stem.isdecimal()), default=0), files)

    def append(self, changed: Promotion) -> bool:
        """Write `changed` as the record after `changed.number`. False if another writer got there first."""
        record = {"history": changed.history, "leaving": sorted(changed.leaving), "time": datetime.now(UTC)}
        record |= {counter: getattr(changed, counter) for counter in _COUNTERS}
        return self._objects.create(self._key(changed.number + 1), orjson.dumps(record))

    def append_removal(self, changed: Promotion) -> bool:
        """`append` for a change that only removes versions, which must work on a full disk.

        An empty file takes no space. So on a full disk the record is empty, and the names of marker files
        beside it say what it removes.
        """
        try:
            return self.append(changed)
        except StoreFull:
            number = changed.number + 1
            markers = [f"leaving-{version}" for version in changed.leaving]
            for marker in [f"deleted-{changed.floor}"] if changed.deleted_at == number else markers:
                self._objects.put(f"{self._folder}/{number}.{marker}", b"")
            return self._objects.create(self._key(number), b"")

    def change(self, change: Callable[[Promotion], Promotion]) -> Promotion:
        """Apply `change` to the latest record and append the result, retrying if another writer is first."""
        while True:
            seen = self.latest()
            try:
                if self.append(changed := change(seen)):
                    return changed
            except BrokenBundle:  # a removal that came meanwhile explains a missing file
                if self.latest().number == seen.number:
                    raise

    def _read(self, number: int, files: list[str]) -> Promotion:
        if not number:
            return Promotion()
        content = self._objects.get(self._key(number))
        with suppress(ValueError, KeyError, TypeError):
            if content:
                record = orjson.loads(content)
                history, leaving = tuple(record["history"]), frozenset(record.get("leaving", ()))
                counters = {counter: int(record.get(counter, 0)) for counter in _COUNTERS}
                return Promotion(number, history, record["time"], leaving, **counters)
            floors, removed = (_marker_numbers(files, f"{number}.{kind}-") for kind in ("deleted", "leaving"))
            if floors or removed:
                before = self._read(number - 1, files).without(removed)
                return replace(before.deleting(max(floors)) if floors else before, number=number)
        raise BrokenBundle(f"The record {self._key(number)} is damaged; restore it or delete it.")

    def _key(self, number: int) -> str:
        return f"{self._folder}/{number}.json"


def _marker_numbers(files: list[str], prefix: str) -> list[int]:
    return [int(file.removeprefix(prefix)) for file in files if file.startswith(prefix)]
