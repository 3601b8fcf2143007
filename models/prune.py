"""Frees the space of what is old and no longer needed. It is safe beside running services and workers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from ..api.errors import BrokenBundle, NotFound
from ..api.names import Reference
from .datasets import Datasets
from .format import NewerVersion
from .manifest import Manifest
from .store import Store
from .store.job import now
from .store.objects import Footprint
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
    """One thing that pruning removed, and the bytes that it freed."""

    kind: Literal["version", "added", "orphan", "dataset", "job"]
    id: str
    bytes: int


def prune(store: Store, retention: Retention, *, dry_run: bool = False) -> list[Removal]:
    """Remove what `retention` does not keep, and list it."""
    pruner = _Pruner(store, retention, dry_run)
    versions, datasets = [*pruner.versions()], [*pruner.datasets()]
    return [*versions, *datasets, *pruner.jobs({each.id for each in datasets})]


class _Snapshot:
    """What the store holds under one name, at one moment."""

    def __init__(self, store: Store, repository: Repository) -> None:
        self.name, self.promotion = repository.name, repository.promotions.latest()
        listed = store.objects.footprints(repository.versions)
        self.versions = {each: listed[str(each)] for each in repository.written() if str(each) in listed}
        self.manifests: dict[int, Manifest] = {}  # of the versions that can be read
        for version in self.versions:
            try:
                content = repository.manifest_file(version) or b""
                self.manifests[version] = Manifest.parse(content, f"{self.name}@{version}")
            except BrokenBundle as error:
                if version == self.promotion.version or isinstance(error, NewerVersion):
                    raise  # what it needs is unknown, so nothing is safe to remove
        self.logs = _footprints_by_id(store, repository.logs)
        # Listed last, so that a publication which the versions miss shows as a bundle.
        self.bundles = _footprints_by_id(store, repository.bundles)

    def unreferenced(self) -> dict[str, Footprint]:
        """The bundles that no readable manifest names."""
        referenced = {manifest.bundle for manifest in self.manifests.values()}
        return {bundle: footprint for bundle, footprint in self.bundles.items() if bundle not in referenced}

    def orphans(self) -> dict[str, Footprint]:
        """The unreferenced bundles that are safe to remove."""
        if len(self.manifests) < len(self.versions):  # any of them may belong to the unreadable one
            return {}
        return {bundle: seen for bundle, seen in self.unreferenced().items() if _is_abandoned(seen)}

    def kept(self, retention: Retention, cutoff: datetime) -> set[int]:
        """The versions that `retention` keeps, whether or not anything else needs them."""
        # A slow publication may have picked a number that another has taken since. That must stay taken.
        under_way = (seen.first for seen in self.unreferenced().values() if not _is_abandoned(seen))
        cutoff = min([cutoff, *under_way])
        return {
            *self.promotion.history[-1 - retention.rollbacks :],
            *[version for version in self.versions if not self.promotion.is_gone(version)][-retention.keep :],
            *(version for version, footprint in self.versions.items() if footprint.last >= cutoff),
        }

    def logs_of_only(self, versions: set[int]) -> dict[str, Footprint]:
        """The logs of added rows that go with these versions, since no other shares them."""
        if len(self.manifests) < len(self.versions) or not versions:
            return {}
        shared = {own.added_log for version, own in self.manifests.items() if version not in versions}
        return {log: footprint for log, footprint in self.logs.items() if log not in shared}

    def size(self, version: int) -> int:
        """The bytes of a version and its bundle."""
        parts = self.versions[version], self.bundles.get(self.manifests[version].bundle)
        return sum(part.size for part in parts if part)


class _Pruner:
    """One run of `prune`. Each generator removes one kind of thing, and yields what it has removed."""

    def __init__(self, store: Store, retention: Retention, dry_run: bool) -> None:
        self._store, self._jobs = store, store.jobs
        self._retention, self._dry_run = retention, dry_run
        self._cutoff = now() - timedelta(days=retention.older_than)

    def versions(self) -> Iterator[Removal]:
        """Remove unneeded versions, the added rows that only they find, and orphaned bundles."""
        snapshots = [_Snapshot(self._store, repository) for repository in self._store.repositories()]
        needed = self._needed(snapshots)
        # Sources go last, so that they are still there if a model made from them is promoted meanwhile.
        sources = {source.name for snapshot in snapshots for source in _sources(*snapshot.manifests.values())}
        for snapshot in sorted(snapshots, key=lambda snapshot: snapshot.name in sources):
            name, repository = snapshot.name, self._store.repository(snapshot.name)
            unneeded = {version for version in snapshot.manifests if Reference(name, version) not in needed}
            # What an interrupted removal has left.
            unneeded |= {*snapshot.promotion.leaving, *filter(snapshot.promotion.is_gone, snapshot.versions)}
            if unneeded and not self._dry_run and not repository.remove_after(snapshot.promotion, unneeded):
                yield from self.versions()  # a promotion got in first, so start again
                return
            for version in sorted(unneeded & snapshot.manifests.keys()):
                yield Removal("version", f"{name}@{version}", snapshot.size(version))
            for log, footprint in snapshot.logs_of_only(unneeded).items():
                yield Removal("added", f"{name}/{log}", footprint.size)
            for bundle, footprint in snapshot.orphans().items():
                if not self._dry_run:
                    self._store.objects.erase(f"{repository.bundles}/{bundle}")
                yield Removal("orphan", f"{name}/{bundle}", footprint.size)

    def datasets(self) -> Iterator[Removal]:
        """Remove old data sets. Each is checked last thing, as an upload or a job may have just come."""
        for id in _footprints_by_id(self._store, "datasets"):
            files = self._store.objects.footprints(f"datasets/{id}")
            if not files or any(file.last >= self._cutoff for file in files.values()):
                continue
            if "record.json" not in files and not all(map(_is_abandoned, files.values())):
                continue
            if not self._jobs.using_dataset(id):
                if not self._dry_run:
                    Datasets(self._store).erase(id)
                yield Removal("dataset", id, sum(file.size for file in files.values()))

    def jobs(self, datasets: set[str]) -> Iterator[Removal]:
        """Remove old jobs, and those that could quote cells of the removed `datasets` for a deleted model."""
        for id, footprint in _footprints_by_id(self._store, "jobs").items():
            with suppress(BrokenBundle, NotFound):
                job = self._jobs.job(id)
                is_due = footprint.last < self._cutoff or (
                    datasets and job.spec.dataset in datasets and not self._store.versions(job.spec.model)
                )
                if is_due and (job.result() if job.exists() else _is_abandoned(footprint)):
                    if not self._dry_run:
                        self._jobs.erase(id)
                    yield Removal("job", id, footprint.size)

    def _needed(self, snapshots: list[_Snapshot]) -> set[Reference]:
        """The versions that are kept, those that jobs need, and those that a retrain of either would."""
        needed, busy = set(), set()
        for job in self._jobs.unfinished():
            source = [Reference.parse(model) for model in [job.spec.settings.get("from")] if model]
            needed.update(source)
            if job.attempt():  # it may have read any version that was promoted, and stored one of its own
                busy.update([job.spec.model, *(model.name for model in source)])
        for snapshot in snapshots:
            name, manifests = snapshot.name, snapshot.manifests
            kept = snapshot.versions if name in busy else snapshot.kept(self._retention, self._cutoff)
            needed.update(Reference(name, version) for version in kept)
            needed.update(_sources(*(manifests[version] for version in manifests.keys() & kept)))
        return needed


def _footprints_by_id(store: Store, prefix: str) -> dict[str, Footprint]:
    """The children named like Latentry's ids. The store may be a folder with other `datasets` in it."""
    footprints = store.objects.footprints(prefix).items()
    return {id: footprint for id, footprint in footprints if re.fullmatch(r"[0-9a-f]{20}|[0-9a-f]{32}", id)}


def _sources(*manifests: Manifest) -> set[Reference]:
    named = (model for manifest in manifests for model in (manifest.source, manifest.recipe.source))
    return {Reference.parse(model) for model in named if model}


def _is_abandoned(footprint: Footprint) -> bool:
    return now() - footprint.last > ABANDONED
