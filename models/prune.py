"""Frees the space of what is old and no longer needed. It is safe beside running services and workers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..api.errors import BrokenBundle, InvalidOption, NotFound
from ..api.names import Reference
from .datasets import Datasets
from .jobs import Ledger
from .jobs.records import now
from .manifest import Manifest
from .objects import Footprint
from .promotions import Promotion
from .store import Store, home

ABANDONED = timedelta(hours=6)
"""Until they are this old, files with no manifest or record are taken for a write in progress."""


class Retention(BaseModel):
    """What to keep, beside what is needed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    older_than: float = Field(
        default=30, ge=0, le=36500, description="Remove nothing that is younger than this many days."
    )
    keep: int = Field(default=5, ge=1, description="Keep this many of each name's newest versions.")
    rollbacks: int = Field(default=3, ge=1, description="Keep what this many rollbacks in a row would serve.")


class Removal(NamedTuple):
    kind: Literal["version", "orphan", "dataset", "job"]
    id: str
    bytes: int


def prune(store: Store, retention: Retention, *, dry_run: bool = False) -> list[Removal]:
    """Remove what `retention` does not keep, and list it."""
    pruning = _Pruning(store, retention, dry_run)
    return [*pruning.versions(), *pruning.datasets(), *pruning.jobs()]


@dataclass(frozen=True)
class _Shelf:
    """What the store holds under one name, at one moment."""

    name: str
    promotion: Promotion
    versions: dict[int, Footprint]
    manifests: dict[int, Manifest]  # of the versions that can be read
    bundles: dict[str, Footprint]

    @classmethod
    def read(cls, store: Store, name: str) -> "_Shelf":
        """In this order, a publication that the versions miss shows among the bundles."""
        promotion, listed = store.promotion(name), store.objects.footprints(f"{home(name)}/versions")
        versions = {
            version: listed[str(version)] for version in store.versions(name) if str(version) in listed
        }
        manifests = {}
        for version in versions:
            try:
                manifests[version] = store.manifest(f"{name}@{version}")
            except (BrokenBundle, NotFound):
                if version == promotion.version:  # what it needs is unknown, so nothing is safe to remove
                    raise
        return cls(name, promotion, versions, manifests, store.objects.footprints(f"{home(name)}/bundles"))

    def unclaimed(self) -> dict[str, Footprint]:
        claimed = {manifest.bundle for manifest in self.manifests.values()}
        return {bundle: footprint for bundle, footprint in self.bundles.items() if bundle not in claimed}

    def orphans(self) -> dict[str, Footprint]:
        if len(self.manifests) < len(self.versions):  # any of them may belong to the unreadable one
            return {}
        return {bundle: seen for bundle, seen in self.unclaimed().items() if _is_abandoned(seen)}

    def kept(self, retention: Retention, since: datetime) -> set[int]:
        """The versions that stay on their own account."""
        # A slow publication may have picked a number that another has taken since. That must stay taken.
        since = min([since, *(seen.first for seen in self.unclaimed().values() if not _is_abandoned(seen))])
        return {
            *self.promotion.history[-1 - retention.rollbacks :],
            *list(self.versions)[-retention.keep :],
            *(version for version, footprint in self.versions.items() if footprint.last >= since),
        }

    def size(self, version: int) -> int:
        parts = self.versions[version], self.bundles.get(self.manifests[version].bundle)
        return sum(part.size for part in parts if part)


class _Pruning:
    def __init__(self, store: Store, retention: Retention, dry_run: bool) -> None:
        self._store, self._ledger = store, Ledger(store)
        self._retention, self._dry_run = retention, dry_run
        self._since = now() - timedelta(days=retention.older_than)

    def versions(self) -> Iterator[Removal]:
        shelves = []
        for name in self._store.objects.children("models"):
            with suppress(InvalidOption):  # a stray file
                shelves.append(_Shelf.read(self._store, name))
        needed = self._needed(shelves)
        # Sources go last, so that they are still there if a model made from them is promoted meanwhile.
        sources = {source.name for shelf in shelves for source in _sources(*shelf.manifests.values())}
        for shelf in sorted(shelves, key=lambda shelf: shelf.name in sources):
            name = shelf.name
            # An interrupted removal has left its versions in `leaving`.
            going = {version for version in shelf.manifests if Reference(name, version) not in needed}
            going |= shelf.promotion.leaving
            if going and not self._dry_run and not self._store.remove_after(shelf.promotion, name, going):
                yield from self.versions()  # a promotion got in first, so all is weighed again
                return
            for version in sorted(going & shelf.manifests.keys()):
                yield Removal("version", f"{name}@{version}", shelf.size(version))
            for bundle, footprint in shelf.orphans().items():
                if not self._dry_run:
                    self._store.objects.erase(f"{home(name)}/bundles/{bundle}")
                yield Removal("orphan", f"{name}/{bundle}", footprint.size)

    def datasets(self) -> Iterator[Removal]:
        """Each is looked at again just before it goes, since an upload or a job may have come meanwhile."""
        objects = self._store.objects
        for id in objects.children("datasets"):
            files = objects.footprints(f"datasets/{id}")
            if not files or any(file.last >= self._since for file in files.values()):
                continue
            if "record.json" not in files and not all(map(_is_abandoned, files.values())):
                continue
            if all(job.spec.dataset != id for job in self._ledger.unfinished()):
                if not self._dry_run:
                    Datasets(self._store).erase(id)
                yield Removal("dataset", id, sum(file.size for file in files.values()))

    def jobs(self) -> Iterator[Removal]:
        for id, footprint in self._store.objects.footprints("jobs").items():
            with suppress(BrokenBundle, InvalidOption):
                job = self._ledger.job(id)
                if footprint.last < self._since and (
                    job.result() if job.exists() else _is_abandoned(footprint)
                ):
                    if not self._dry_run:
                        self._ledger.forget(id)
                    yield Removal("job", id, footprint.size)

    def _needed(self, shelves: list[_Shelf]) -> set[Reference]:
        """The versions that are kept, those that jobs need, and those that a retrain of either would."""
        needed, busy = set(), set()
        for job in self._ledger.unfinished():
            source = [Reference.parse(model) for model in [job.spec.settings.get("from")] if model]
            needed.update(source)
            if job.attempt():  # it may have read any version that was promoted, and stored one of its own
                busy.update([job.spec.model, *(model.name for model in source)])
        for shelf in shelves:
            kept = shelf.versions if shelf.name in busy else shelf.kept(self._retention, self._since)
            needed.update(Reference(shelf.name, version) for version in kept)
            needed.update(_sources(*(shelf.manifests[version] for version in shelf.manifests.keys() & kept)))
        return needed


def _sources(*manifests: Manifest) -> set[Reference]:
    named = (model for manifest in manifests for model in (manifest.source, manifest.recipe.source))
    return {Reference.parse(model) for model in named if model}


def _is_abandoned(footprint: Footprint) -> bool:
    return now() - footprint.last > ABANDONED
