"""Immutable versions, and the record of which one each name serves."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, quoted, suggest
from ...api.names import DEFAULT_STORE, Reference
from ..format import manifest_fields
from .export import write_export
from .objects import Objects
from .promotions import Promotion
from .repository import Repository, Wanted

if TYPE_CHECKING:
    from ..manifest import Manifest
    from ..model import Model
    from ..recipe import DeviceChoice

_LISTED = ("name", "version", "method", "operations", "created")


class Store:
    """A folder or an `s3://` URL that holds models. Any number of processes may share it."""

    def __init__(self, url: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.objects = Objects(os.fspath(url))

    def __repr__(self) -> str:
        return f"Store({self.objects.url!r})"

    def load(self, model: str, *, device: "DeviceChoice" = "auto") -> "Model":
        """`name` or `name@3`, ready to answer in this process."""
        from ..engine import Engine
        from ..model import Model
        from ..runtime import Runtime

        return Model(Engine(self, self.manifest(model), Runtime(device)))

    def repository(self, name: str) -> Repository:
        return Repository(self.objects, name)

    def shelves(self) -> Iterator[Repository]:
        for name in self.objects.folders("models"):
            with suppress(InvalidOption):  # a stray folder
                yield self.repository(name)

    # Reading

    def names(self) -> list[str]:
        """The names that have a version, sorted."""
        return [repository.name for repository in self.shelves() if repository.numbers()]

    def versions(self, name: str) -> list[int]:
        """The numbers of a name's versions, oldest first."""
        return self.repository(name).numbers()

    def promotion(self, name: str, seen: Promotion | None = None) -> Promotion:
        """The latest record. A poller passes the last that it saw, which makes asking cheaper."""
        return self.repository(name).promotions.latest(seen)

    def base_version(self, name: str) -> int | None:
        """The version whose settings a retrain inherits: the promoted one, or else the newest."""
        return self.promotion(name).version or max(self.versions(name), default=None)

    def manifest(self, model: str) -> "Manifest":
        from ..manifest import Manifest

        return Manifest.parse(*self._manifest_file(model))

    def read(self, manifest: "Manifest", file: str) -> bytes:
        """One file of a bundle, checked against the manifest."""
        return self.repository(manifest.name).read(manifest, file)

    def files(self, manifest: "Manifest") -> dict[str, bytes]:
        """Every file of a bundle, held-out rows included."""
        return {file: self.read(manifest, file) for file in manifest.checksums}

    def verdict(self, manifest: "Manifest") -> dict[str, Any] | None:
        """The gate's `promoted` and `reason`. A version that was copied or quantised has none."""
        content = self.objects.get(self.repository(manifest.name).verdict_key(manifest.version))
        return orjson.loads(content) if content else None

    def made_by(self, job: str, name: str) -> "Manifest | None":
        """The version that a job published, if it has."""
        return self.repository(name).made_by(job)

    def describe(self, model: str) -> dict[str, Any]:
        """A version's summary, with its name's `versions`. A name with none promoted shows its latest."""
        shown, standing = self._standing(model)
        return self.manifest(shown).summary() | standing

    def overview(self) -> list[dict[str, Any]]:
        """One short entry for each name. A broken one carries its `error` and hides no other."""
        entries: list[dict[str, Any]] = []
        for name in self.names():
            try:
                shown, standing = self._standing(name)
                with manifest_fields(*self._manifest_file(shown)) as fields:  # loads no pydantic or numpy
                    brief = {key: fields[key] for key in _LISTED}
                    entries.append(brief | standing | {"data": fields["schema"]["kind"]})
            except (BrokenBundle, NotFound) as error:
                entries.append({"name": name, "versions": self.versions(name), "error": str(error)})
        return entries

    def export(self, model: str, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the graphs and a manifest that lays out their inputs, for any ONNX runtime."""
        manifest = self.manifest(model)
        return write_export(manifest, self._graphs(manifest), Path(folder))

    # Writing

    def publish(
        self,
        draft: "Manifest",
        files: Mapping[str, bytes],
        same: Wanted | None = None,
        *,
        since: int | None = None,
        check: Callable[[], None] | None = None,
    ) -> "Manifest":
        """Store `draft` as its name's next version. A failure leaves no part of a version to be seen.

        If a version that is the `same`, or by the same job, gets there first, that one is returned. `since`
        is the number of the latest promotion record when the work began: a deletion after it stands.
        `check` may raise to stop the publication, and is called again if any version is removed meanwhile.
        """
        same = (lambda other: other.job == draft.job) if draft.job else same
        since = self.promotion(draft.name).number if since is None else since
        return self.repository(draft.name).publish(draft, files, same, since, check)

    def record_verdict(self, manifest: "Manifest", promoted: bool, reason: str) -> None:
        verdict = orjson.dumps({"promoted": promoted, "reason": reason})
        self.repository(manifest.name).record_verdict(manifest.version, verdict)

    def promote(self, name: str, version: int) -> int:
        """Serve `version` under `name`."""
        self.repository(name).promotions.change(
            lambda seen: self._verified(name, seen.then(version).by_operator())
        )
        return version

    def promote_after(self, seen: Promotion, name: str, version: int) -> bool:
        """Promote only if `seen` is still the latest record, so that a gate's verdict is never stale."""
        return self.repository(name).promotions.append(self._verified(name, seen.then(version)))

    def rollback(self, name: str, from_version: int | None = None) -> int:
        """Serve the version that `name` served before. Repeating it goes further back.

        With `from_version`, it is refused unless that version is the one being served.
        """

        def earlier(seen: Promotion) -> Promotion:
            if seen.version is None:
                raise self._missing(name, None)
            if from_version not in (None, seen.version):
                raise Conflict(
                    f"The model '{name}' serves version {seen.version} and not {from_version}, so nothing "
                    "was rolled back; check that it still needs to be."
                )
            if len(seen.history) < 2:
                raise Conflict(
                    f"The model '{name}' has nothing before version {seen.version} to go back to; "
                    "promote a version by its number instead."
                )
            return self._verified(name, seen.back().by_operator())

        return self.repository(name).promotions.change(earlier).history[-1]

    def delete(self, name: str) -> None:
        """Erase every version of `name`, held-out rows included, and cancel its jobs."""
        from ...jobs import JobIndex

        repository, job_index = self.repository(name), JobIndex(self)
        if not (
            repository.written() or self.objects.keys(repository.bundles) or job_index.unfinished_for(name)
        ):
            raise self._missing(name, None)
        repository.check_changeable(*repository.written())
        with job_index.cancelling(name):
            repository.clear()

    def _graphs(self, manifest: "Manifest") -> dict[str, bytes]:
        return {f"{graph}.onnx": self.read(manifest, f"{graph}.onnx") for graph in manifest.graphs}

    def _manifest_file(self, model: str) -> tuple[bytes, str]:
        """Its content, and the model as NAME@VERSION."""
        name, version = Reference.parse(model)
        if version is None:
            version = self.promotion(name).version
        elif self.repository(name).is_gone(version):
            raise self._missing(name, version)
        content = None if version is None else self.repository(name).manifest_file(version)
        if content is None:
            raise self._missing(name, version)
        return content, f"{name}@{version}"

    def _standing(self, model: str) -> tuple[str, dict[str, Any]]:
        """The version to show as NAME@VERSION, whether it is `promoted`, and its name's `versions`."""
        name, version = Reference.parse(model)
        versions, promoted = self.versions(name), self.promotion(name).version
        if not versions:
            raise self._missing(name, version)
        shown = version if version is not None else promoted or versions[-1]
        return f"{name}@{shown}", {"promoted": shown == promoted, "versions": versions}

    def _verified(self, name: str, changed: Promotion) -> Promotion:
        """Refuse to point callers at a version that could not answer them."""
        if changed.version in changed.leaving:
            raise NotFound(f"{name}@{changed.version} is being removed; promote another version.")
        manifest = self.manifest(f"{name}@{changed.version}")
        self.repository(name).check_changeable()
        self._graphs(manifest)
        return changed

    def _missing(self, name: str, version: int | None) -> NotFound:
        versions = self.versions(name)
        if not versions:
            names = self.names()
            empty = "the store is empty, so check --store and the working folder, or run `latentry train`."
            fix = suggest(name, names) if names else empty
            return NotFound(f"There is no model {quoted(name)}; {fix}")
        if version is None:
            return NotFound(
                f"The model '{name}' has no promoted version; promote one, or ask for {name}@{versions[-1]}."
            )
        latest = ", ".join(map(str, versions[-10:]))
        return NotFound(f"The model '{name}' has no version {version}; choose from {latest}.")
