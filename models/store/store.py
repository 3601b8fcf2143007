"""`Store`: the public interface to stored models, their promotions and their jobs.

What needs numpy or pydantic is imported late, so that `latentry models` starts without them.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, quoted, suggest, validate_options
from ...api.names import DEFAULT_STORE, Reference
from ..format import manifest_fields
from .index_files import IndexFiles
from .objects import ObjectStore
from .promotions import Promotion
from .repository import ManifestFilter, Repository

if TYPE_CHECKING:
    from ..index import Added
    from ..index.duplicates import Duplicates
    from ..manifest import Manifest
    from ..model import Model
    from ..recipe import DeviceChoice
    from .job_index import JobIndex

_OVERVIEW_FIELDS = ("name", "version", "method", "operations", "created")
_EXPORT_MANIFEST = "manifest.json"
_TEACHER_REASON = "It was retrained to teach the next version."  # the stored verdict on a student's teacher


class Store:
    """A folder or an `s3://` URL that holds models. Any number of processes may share it."""

    def __init__(self, url: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.objects = ObjectStore(os.fspath(url))

    def __repr__(self) -> str:
        return f"Store({self.objects.url!r})"

    def load(self, model: str, *, device: "DeviceChoice" = "auto") -> "Model":
        """`name` or `name@3`, ready to answer in this process."""
        from ..engine import Engine
        from ..model import Model
        from ..runtime import Runtime

        return Model(Engine(self, self.manifest(model), Runtime(device)))

    def index(
        self,
        model: str,
        data: Any = None,
        *,
        id: str | None = None,
        device: "DeviceChoice" = "auto",
        **reading: Any,
    ) -> "Added":
        """Add the rows of a path, an array, a frame or a list to those that `similar` finds.

        `id` names the column of their ids, by default the index's own. Other keywords say how to read a file.
        Every version that shares the log finds them. With no `data`, only `model`'s stored codes catch up.
        """
        from ...data.readers.options import ReadOptions

        options, loaded = validate_options(ReadOptions, reading), self.load(model, device=device)
        if data is None:
            return loaded.engine.index.save()
        added = loaded.engine.index.add(data, id, options)
        with suppress(NotFound):  # the promoted version is in use, and should not have to encode them itself
            served = self.manifest(loaded.name)
            if served.version != loaded.version and served.added_log == loaded.manifest.added_log:
                added.warnings.extend(self.load(served.reference, device=device).engine.index.save().warnings)
        return added

    def duplicates(
        self,
        model: str,
        data: Any = None,
        *,
        threshold: float | None = None,
        id: str | None = None,
        device: "DeviceChoice" = "auto",
        **reading: Any,
    ) -> "Duplicates":
        """The indexed rows that nearly repeat an earlier one, or those of `data` that repeat either kind.

        `threshold` is the greatest distance between their codes. By default it is worked out from the codes.
        """
        from ...data.readers.options import ReadOptions
        from ..index.duplicates import find_duplicates

        options, loaded = validate_options(ReadOptions, reading), self.load(model, device=device)
        return find_duplicates(loaded.engine.index, loaded.schema, data, id, options, threshold)

    def index_files(self, manifest: "Manifest") -> IndexFiles:
        """The files of a version's index, which need not have any."""
        return IndexFiles(self.objects, manifest)

    @property
    def jobs(self) -> "JobIndex":
        """The records of the store's jobs."""
        from .job_index import JobIndex

        return JobIndex(self.objects)

    def repository(self, name: str) -> Repository:
        """All that is stored under one model's name, which need not exist."""
        return Repository(self.objects, name)

    def repositories(self) -> Iterator[Repository]:
        """The repository of every name that has a folder, even if it has no version left."""
        for name in self.objects.folders("models"):
            with suppress(InvalidOption):  # a stray folder
                yield self.repository(name)

    # Reading

    def names(self) -> list[str]:
        """The names that have a version, sorted."""
        return [repository.name for repository in self.repositories() if repository.numbers()]

    def versions(self, name: str) -> list[int]:
        """The numbers of a name's versions, oldest first."""
        return self.repository(name).numbers()

    def promotion(self, name: str, seen: Promotion | None = None) -> Promotion:
        """A name's latest promotion record. Passing the last one that was `seen` makes polling cheaper."""
        return self.repository(name).promotions.latest(seen)

    def base_version(self, name: str) -> int | None:
        """The version whose settings a retrain inherits: the promoted one, or else the newest."""
        return self.promotion(name).version or max(self.versions(name), default=None)

    def manifest(self, model: str) -> "Manifest":
        """The manifest of `name@3`, or of the promoted version of `name`."""
        from ..manifest import Manifest
        from ..withholding import withhold_identifiers

        return withhold_identifiers(Manifest.parse(*self._manifest_file(model)), self.read)

    def read(self, manifest: "Manifest", file: str) -> bytes:
        """One file of a version's bundle, verified against the manifest's checksum."""
        return self.repository(manifest.name).read(manifest, file)

    def files(self, manifest: "Manifest") -> dict[str, bytes]:
        """Every file of a bundle, held-out rows included."""
        return {file: self.read(manifest, file) for file in manifest.checksums}

    def verdict(self, manifest: "Manifest") -> dict[str, Any] | None:
        """The gate's `promoted` and `reason`. A version that was copied or quantised has none."""
        content = self.objects.get(self.repository(manifest.name).verdict_key(manifest.version))
        return orjson.loads(content) if content else None

    def find_by_job(self, job: str, name: str) -> "Manifest | None":
        """The version of `name` that a job has stored, if any."""
        return self.repository(name).find_by_job(job)

    def describe(self, model: str) -> dict[str, Any]:
        """A version's summary, with its name's `versions`. A name with none promoted shows its latest."""
        reference, state = self._resolve(model)
        manifest = self.manifest(reference)
        described = manifest.summary() | state
        if manifest.format == 1:
            from ..typical import sampled_summaries

            for at, summary in sampled_summaries(self, manifest).items():
                described["schema"]["columns"][at]["summary"] = summary
        return described | {
            "operations": self.operations(manifest),
            "verdict": self._described_verdict(manifest),
            "was_promoted": manifest.version in self.promotion(manifest.name).history[:-1],
        }

    def _described_verdict(self, manifest: "Manifest") -> dict[str, str] | None:
        """The `outcome` of the version's training, which tells a refusal from what was never to be served."""
        verdict = None
        with suppress(orjson.JSONDecodeError):  # a damaged verdict should not hide a sound version
            verdict = self.verdict(manifest)
        if verdict is None:
            return None
        if verdict["promoted"]:
            outcome = "promoted"
        elif manifest.recipe.promote != "never":
            outcome = "refused"
        else:
            outcome = "teacher" if verdict["reason"] == _TEACHER_REASON else "never"
        return {"outcome": outcome, "reason": verdict["reason"]}

    def operations(self, manifest: "Manifest") -> list[str]:
        """What a version serves. One that was trained with no index has `similar` once rows are added."""
        return self._with_similar(manifest.operations, manifest.name, manifest.added_log)

    def _with_similar(self, operations: Sequence[str], name: str, log: str) -> list[str]:
        first = f"{self.repository(name).log_folder(log)}/1"
        return [
            *operations,
            *(["similar"] if "similar" not in operations and self.objects.exists(first) else []),
        ]

    def overview(self) -> list[dict[str, Any]]:
        """One short entry for each name. The entry of a broken model has an `error`."""
        entries: list[dict[str, Any]] = []
        for name in self.names():
            try:
                reference, state = self._resolve(name)
                with manifest_fields(*self._manifest_file(reference)) as fields:  # loads no pydantic or numpy
                    brief = {key: fields[key] for key in _OVERVIEW_FIELDS}
                    log = fields.get("added_to") or fields["bundle"]
                    brief["operations"] = self._with_similar(brief["operations"], name, log)
                    entries.append(brief | state | {"data": fields["schema"]["kind"]})
            except (BrokenBundle, NotFound) as error:
                entries.append({"name": name, "versions": self.versions(name), "error": str(error)})
        return entries

    def export(self, model: str, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the graphs and a manifest that lays out their inputs, for any ONNX runtime."""
        manifest = self.manifest(model).without_index()
        if (schema := manifest.data_schema).kind == "table":
            manifest = manifest.model_copy(update={"data_schema": schema.without_real_cells()})
        summary = orjson.dumps({"format": manifest.format, **manifest.summary()}, option=orjson.OPT_INDENT_2)
        return _replace_export(Path(folder), {**self._graphs(manifest), _EXPORT_MANIFEST: summary})

    # Writing

    def publish(
        self,
        draft: "Manifest",
        files: Mapping[str, bytes],
        same: ManifestFilter | None = None,
        *,
        since: int | None = None,
        check: Callable[[], None] | None = None,
    ) -> "Manifest":
        """Store `draft` as its name's next version. A failure leaves no visible part of a version.

        If a version exists that is the `same`, or is by the same job, that one is returned. `since` is the
        number of the latest promotion record when the work began; a later deletion raises `ModelDeleted`.
        `check` may raise to stop the publication, and is called again if any version is removed meanwhile.
        """
        same = (lambda other: other.job == draft.job) if draft.job else same
        since = self.promotion(draft.name).number if since is None else since
        return self.repository(draft.name).publish(draft, files, same, since, check)

    def record_verdict(self, manifest: "Manifest", promoted: bool, reason: str) -> None:
        """Store the gate's decision on a version. The first one written is kept."""
        verdict = orjson.dumps({"promoted": promoted, "reason": reason})
        self.repository(manifest.name).record_verdict(manifest.version, verdict)

    def promote(self, name: str, version: int) -> int:
        """Serve `version` under `name`."""
        self.repository(name).promotions.change(
            lambda seen: self._verified(name, seen.promoting(version).as_operator_choice())
        )
        return version

    def promote_after(self, seen: Promotion, name: str, version: int) -> bool:
        """Promote only if `seen` is still the latest record, so that a gate's verdict is never stale."""
        return self.repository(name).promotions.append(self._verified(name, seen.promoting(version)))

    def rollback(self, name: str, from_version: int | None = None) -> int:
        """Serve the version that `name` served before. Repeating it goes further back.

        With `from_version`, it is refused unless that version is the one being served.
        """

        def earlier(seen: Promotion) -> Promotion:
            if seen.version is None:
                raise self._not_found(name, None)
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
            return self._verified(name, seen.rolled_back().as_operator_choice())

        return self.repository(name).promotions.change(earlier).history[-1]

    def delete(self, name: str) -> None:
        """Erase every version of `name`, held-out rows included, and cancel its jobs."""
        repository, jobs = self.repository(name), self.jobs
        if not (repository.written() or self.objects.keys(repository.bundles) or jobs.unfinished_for(name)):
            raise self._not_found(name, None)
        repository.check_changeable(*repository.written())
        with jobs.cancelling(name):
            repository.clear()

    def _graphs(self, manifest: "Manifest") -> dict[str, bytes]:
        return {f"{graph}.onnx": self.read(manifest, f"{graph}.onnx") for graph in manifest.graphs}

    def _manifest_file(self, model: str) -> tuple[bytes, str]:
        """The bytes of a model's manifest, and the model as NAME@VERSION."""
        name, version = Reference.parse(model)
        if version is None:
            version = self.promotion(name).version
        elif self.repository(name).is_gone(version):
            raise self._not_found(name, version)
        content = None if version is None else self.repository(name).manifest_file(version)
        if content is None:
            raise self._not_found(name, version)
        return content, f"{name}@{version}"

    def _resolve(self, model: str) -> tuple[str, dict[str, Any]]:
        """The version to show as NAME@VERSION, whether it is `promoted`, and its name's `versions`."""
        name, version = Reference.parse(model)
        versions, promoted = self.versions(name), self.promotion(name).version
        if not versions:
            raise self._not_found(name, version)
        shown = version if version is not None else promoted or versions[-1]
        return f"{name}@{shown}", {"promoted": shown == promoted, "versions": versions}

    def _verified(self, name: str, changed: Promotion) -> Promotion:
        """`changed`, after checking that the version that it promotes exists and has intact graphs."""
        if changed.version in changed.leaving:
            raise NotFound(f"{name}@{changed.version} is being removed; promote another version.")
        manifest = self.manifest(f"{name}@{changed.version}")
        self.repository(name).check_changeable()
        self._graphs(manifest)
        return changed

    def _not_found(self, name: str, version: int | None) -> NotFound:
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


def _replace_export(folder: Path, files: dict[str, bytes]) -> list[Path]:
    """Write `files`. An earlier export is removed first, so that no other model's graph is left there."""
    earlier = _exported_files(folder)
    for path in (folder / file for file in files):
        if path.exists() and path not in earlier:
            raise Conflict(f"{path} is not from an earlier export; move it, or export to another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in earlier:
        path.unlink()
    # The manifest goes first, so that the files of an interrupted export are recognised as an export's.
    for file, content in reversed(files.items()):
        (folder / file).write_bytes(content)
    return [folder / file for file in files]


def _exported_files(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError, BrokenBundle):
        with manifest_fields((folder / _EXPORT_MANIFEST).read_bytes(), "the export") as fields:
            graphs = [path for path in folder.glob("*.onnx") if path.stem in fields["graphs"]]
        if "bundle" not in fields:  # a store's own manifest has that field, and is never replaced
            return [*graphs, folder / _EXPORT_MANIFEST]
    return []
