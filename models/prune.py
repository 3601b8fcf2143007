"""Frees the space of what is old and no longer needed. It is safe beside running services and workers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..api.errors import BrokenBundle, NotFound
from ..api.names import Reference
from ..jobs import JobIndex
from ..jobs.records import now
from .datasets import Datasets
from .format import NewerVersion
from .manifest import Manifest
from .store import Store
from .store.objects import Footprint
from .store.promotions import Promotion
from .store.repository import Repository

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
    versions, datasets = [*pruning.versions()], [*pruning.datasets()]
    return [*versions, *datasets, *pruning.jobs({each.id for each in datasets})]


@dataclass(frozen=True)
class _Stock:
    """What the store holds under one name, at one moment."""

    name: str
    promotion: Promotion
    versions: dict[int, Footprint]
    manifests: dict[int, Manifest]  # of the versions that can be read
    bundles: dict[str, Footprint]

    @classmethod
    def read(cls, store: Store, repository: Repository) -> "_Stock":
        """In this order, a publication that the versions miss shows among the bundles."""
        promotion, listed = repository.promotions.latest(), store.objects.footprints(repository.versions)
        versions = {
            version: listed[str(version)] for version in repository.written() if str(version) in listed
        }
        manifests = {}
        for version in versions:
            try:
                manifests[version] = Manifest.parse(
                    repository.manifest_file(version) or b"", f"{repository.name}@{version}"
                )
            except BrokenBundle as error:
                if version == promotion.version or isinstance(error, NewerVersion):
                    raise  # what it needs is unknown, so nothing is safe to remove
        return cls(repository.name, promotion, versions, manifests, _ours(store, repository.bundles))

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
            *[version for version in self.versions if not self.promotion.is_gone(version)][-retention.keep :],
            *(version for version, footprint in self.versions.items() if footprint.last >= since),
        }

    def size(self, version: int) -> int:
        parts = self.versions[version], self.bundles.get(self.manifests[version].bundle)
        return sum(part.size for part in parts if part)


class _Pruning:
    def __init__(self, store: Store, retention: Retention, dry_run: bool) -> None:
        self._store, self._ledger = store, JobIndex(store)
        self._retention, self._dry_run = retention, dry_run
        self._since = now() - timedelta(days=retention.older_than)

    def versions(self) -> Iterator[Removal]:
        stocks = [_Stock.read(self._store, repository) for repository in self._store.shelves()]
        needed = self._needed(stocks)
        # Sources go last, so that they are still there if a model made from them is promoted meanwhile.
        sources = {source.name for stock in stocks for source in _sources(*stock.manifests.values())}
        for stock in sorted(stocks, key=lambda stock: stock.name in sources):
            name, repository = stock.name, self._store.repository(stock.name)
            going = {version for version in stock.manifests if Reference(name, version) not in needed}
            # What an interrupted removal has left.
            going |= {*stock.promotion.leaving, *filter(stock.promotion.is_gone, stock.versions)}
            if going and not self._dry_run and not repository.remove_after(stock.promotion, going):
                yield from self.versions()  # a promotion got in first, so all is weighed again
                return
            for version in sorted(going & stock.manifests.keys()):
                yield Removal("version", f"{name}@{version}", stock.size(version))
            for bundle, footprint in stock.orphans().items():
                if not self._dry_run:
                    self._store.objects.erase(f"{repository.bundles}/{bundle}")
                yield Removal("orphan", f"{name}/{bundle}", footprint.size)

    def datasets(self) -> Iterator[Removal]:
        """Each is looked at again just before it goes, since an upload or a job may have come meanwhile."""
        for id in _ours(self._store, "datasets"):
            files = self._store.objects.footprints(f"datasets/{id}")
            if not files or any(file.last >= self._since for file in files.values()):
                continue
            if "record.json" not in files and not all(map(_is_abandoned, files.values())):
                continue
            if not self._ledger.using(id):
                if not self._dry_run:
                    Datasets(self._store).erase(id)
                yield Removal("dataset", id, sum(file.size for file in files.values()))

    def jobs(self, datasets: set[str]) -> Iterator[Removal]:
        """The old ones, and those that could quote the removed `datasets` for a model that is gone too."""
        for id, footprint in _ours(self._store, "jobs").items():
            with suppress(BrokenBundle, NotFound):
                job = self._ledger.job(id)
                is_due = footprint.last < self._since or (
                    datasets and job.spec.dataset in datasets and not self._store.versions(job.spec.model)
                )
                if is_due and (job.result() if job.exists() else _is_abandoned(footprint)):
                    if not self._dry_run:
                        self._ledger.forget(id)
                    yield Removal("job", id, footprint.size)

    def _needed(self, stocks: list[_Stock]) -> set[Reference]:
        """The versions that are kept, those that jobs need, and those that a retrain of either would."""
        needed, busy = set(), set()
        for job in self._ledger.unfinished():
            source = [Reference.parse(model) for model in [job.spec.settings.get("from")] if model]
            needed.update(source)
            if job.attempt():  # it may have read any version that was promoted, and stored one of its own
                busy.update([job.spec.model, *(model.name for model in source)])
        for stock in stocks:
            kept = stock.versions if stock.name in busy else stock.kept(self._retention, self._since)
            needed.update(Reference(stock.name, version) for version in kept)
            needed.update(_sources(*(stock.manifests[version] for version in stock.manifests.keys() & kept)))
        return needed


def _ours(store: Store, prefix: str) -> dict[str, Footprint]:
    """The children that have one of our ids. The store may be a folder with other `datasets` in it."""
    footprints = store.objects.footprints(prefix).items()
    return {id: footprint for id, footprint in footprints if re.fullmatch(r"[0-9a-f]{20}|[0-9a-f]{32}", id)}


def _sources(*manifests: Manifest) -> set[Reference]:
    named = (model for manifest in manifests for model in (manifest.source, manifest.recipe.source))
    return {Reference.parse(model) for model in named if model}


def _is_abandoned(footprint: Footprint) -> bool:
    return now() - footprint.last > ABANDONED
