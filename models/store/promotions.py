"""Which version a name serves, as a log of create-only records.

A change is the record after the one that its writer read, so of two writers one has to read again. That
also settles every race between promoting a version and removing it.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import orjson

from ...api.errors import BrokenBundle
from .objects import Objects

ROLLBACK_DEPTH = 100


@dataclass(frozen=True)
class Promotion:
    """One record. `history` ends with the version in force; those in `leaving` are being erased."""

    number: int = 0
    history: tuple[int, ...] = ()
    time: str = ""
    leaving: frozenset[int] = frozenset()

    @property
    def version(self) -> int | None:
        return self.history[-1] if self.history else None

    def then(self, version: int) -> "Promotion":
        if version == self.version:
            return self
        return replace(self, history=(*self.history, version)[-ROLLBACK_DEPTH:])

    def back(self) -> "Promotion":
        return replace(self, history=self.history[:-1])

    def without(self, versions: Collection[int]) -> "Promotion":
        """With `versions` leaving. Rollbacks end short of the first of them, and never skip one."""
        start = max((at + 1 for at, version in enumerate(self.history) if version in versions), default=0)
        return replace(self, history=self.history[start:], leaving=self.leaving.union(versions))

    def rid_of(self, versions: Collection[int]) -> "Promotion":
        return replace(self, leaving=self.leaving.difference(versions))


class Promotions:
    """One name's log."""

    def __init__(self, objects: Objects, folder: str) -> None:
        self._objects, self._folder = objects, folder

    def latest(self, seen: Promotion | None = None) -> Promotion:
        """`seen` is an earlier answer. On S3 it saves a listing, which costs as much as twelve reads."""
        if seen and self._objects.remote and self._objects.get(self._key(seen.number + 1)) is None:
            return seen
        stems = (child.removesuffix(".json") for child in self._objects.children(self._folder))
        number = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
        if not number:
            return Promotion()
        with suppress(orjson.JSONDecodeError, KeyError, TypeError):
            record = orjson.loads(self._objects.get(self._key(number)) or b"")
            history, leaving = tuple(record["history"]), frozenset(record.get("leaving", ()))
            return Promotion(number, history, record["time"], leaving)
        raise BrokenBundle(f"The record {self._key(number)} is damaged; restore it or delete it.")

    def append(self, changed: Promotion) -> bool:
        """Record a change to the record `changed.number`, unless that is no longer the latest."""
        record = {"history": changed.history, "leaving": sorted(changed.leaving), "time": datetime.now(UTC)}
        return self._objects.create(self._key(changed.number + 1), orjson.dumps(record))

    def change(self, change: Callable[[Promotion], Promotion]) -> Promotion:
        """Apply `change` to the latest record, again for as long as other writers get in first."""
        while not self.append(changed := change(self.latest())):
            pass
        return changed

    def _key(self, number: int) -> str:
        return f"{self._folder}/{number}.json"
