"""Immutable versions, and the record of which one each name serves.

models/NAME/bundles/ID/FILE           graphs, weights and held-out rows; written first
models/NAME/versions/N/manifest.json  create-only and written last, so a version appears whole
models/NAME/promotions/N.json         create-only; the highest number is in force
models/NAME/retired/N                 the highest version that was deleted, so no number comes back
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..api.errors import BrokenBundle, Conflict, NotFound, quoted, suggest
from ..api.names import DEFAULT_STORE, Reference, checked_name
from .objects import Objects

if TYPE_CHECKING:
    from .manifest import Manifest
    from .model import Model
    from .recipe import DeviceChoice

ROLLBACK_DEPTH = 100


@dataclass(frozen=True)
class Promotion:
    """A name's latest promotion record. `history` ends with the version in force."""

    number: int = 0
    history: tuple[int, ...] = ()
    time: str = ""

    @property
    def version(self) -> int | None:
        return self.history[-1] if self.history else None

    def then(self, version: int) -> tuple[int, ...]:
        """The history once `version` is promoted."""
        return self.history if version == self.version else (*self.history, version)[-ROLLBACK_DEPTH:]


class Store:
    """A folder or an `s3://` URL that holds models. Any number of processes may share it."""

    def __init__(self, url: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.objects = Objects(os.fspath(url))

    def __repr__(self) -> str:
        return f"Store({self.objects.url!r})"

    def load(self, model: str, *, device: "DeviceChoice" = "auto") -> "Model":
        """`name` or `name@3`, ready to answer in this process."""
        from .engine import Engine
        from .model import Model
        from .runtime import Runtime

        return Model(Engine(self, self.manifest(model), Runtime(device)))

    # Reading

    def names(self) -> list[str]:
        folders = (name for name in self.objects.children("models") if not name.startswith("."))
        return [name for name in folders if self.versions(name)]

    def versions(self, name: str) -> list[int]:
        keys = self.objects.keys(f"{_home(name)}/versions")
        return sorted(int(key.split("/")[-2]) for key in keys if key.endswith("/manifest.json"))

    def promotion(self, name: str) -> Promotion:
        number = max(self._numbers(name, "promotions"), default=0)
        if not number:
            return Promotion()
        key = _promotion_key(name, number)
        try:
            record = orjson.loads(self.objects.get(key) or b"")
            return Promotion(number, tuple(record["history"]), record["time"])
        except (orjson.JSONDecodeError, KeyError, TypeError) as error:
            raise BrokenBundle(f"The record {key} is damaged; restore it or delete it.") from error

    def manifest(self, model: str) -> "Manifest":
        from .manifest import Manifest

        name, version = Reference.parse(model)
        if version is None:
            version = self.promotion(name).version
        content = None if version is None else self.objects.get(_manifest_key(name, version))
        if content is None:
            raise self._missing(name, version)
        return Manifest.parse(content, f"{name}@{version}")

    def read(self, manifest: "Manifest", file: str) -> bytes:
        """One file of a bundle, checked against the manifest."""
        content = self.objects.get(f"{_home(manifest.name)}/bundles/{manifest.bundle}/{file}")
        if content is None or _checksum(content) != manifest.checksums.get(file):
            raise BrokenBundle(
                f"The file {file} of {manifest.reference} is {'absent' if content is None else 'damaged'}; "
                "restore it, or promote another version."
            )
        return content

    def made_by(self, job: str, name: str, versions: list[int] | None = None) -> "Manifest | None":
        """The version that a job published, if it has."""
        for version in reversed(self.versions(name) if versions is None else versions):
            with suppress(BrokenBundle, NotFound):
                if (manifest := self.manifest(f"{name}@{version}")).job == job:
                    return manifest
        return None

    def describe(self, model: str) -> dict[str, Any]:
        """A version's summary, with its name's `versions`. A name with none promoted shows its latest."""
        name, version = Reference.parse(model)
        versions, promoted = self.versions(name), self.promotion(name).version
        if not versions:
            raise self._missing(name, version)
        shown = version if version is not None else promoted or versions[-1]
        summary = self.manifest(f"{name}@{shown}").summary()
        return {**summary, "promoted": shown == promoted, "versions": versions}

    def overview(self) -> list[dict[str, Any]]:
        """One short entry for each name. A broken one carries its `error` and hides no other."""
        entries: list[dict[str, Any]] = []
        for name in self.names():
            try:
                summary = self.describe(name)
            except (BrokenBundle, NotFound) as error:
                entries.append({"name": name, "versions": self.versions(name), "error": str(error)})
                continue
            brief = ("name", "version", "promoted", "versions", "method", "operations", "created")
            entries.append({key: summary[key] for key in brief} | {"data": summary["schema"]["kind"]})
        return entries

    def export(self, model: str, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the graphs and a manifest that lays out their inputs, for any ONNX runtime."""
        manifest = self.manifest(model)
        files = {f"{graph}.onnx": self.read(manifest, f"{graph}.onnx") for graph in manifest.graphs}
        files["manifest.json"] = orjson.dumps(manifest.summary(), option=orjson.OPT_INDENT_2)
        Path(folder).mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            Path(folder, file).write_bytes(content)
        return [Path(folder, file) for file in files]

    # Writing

    def publish(self, draft: "Manifest", files: Mapping[str, bytes]) -> "Manifest":
        """Store `draft` as its name's next version. A failure leaves the store as it was.

        A job publishes once: if another attempt at `draft.job` got there first, its version is returned.
        """
        name, bundle = draft.name, uuid.uuid4().hex
        folder = f"{_home(name)}/bundles/{bundle}"
        filled = {
            "bundle": bundle,
            "checksums": {file: _checksum(content) for file, content in files.items()},
        }
        key = None
        try:
            for file, content in files.items():
                self.objects.put(f"{folder}/{file}", content)
            while True:
                versions = self.versions(name)
                if draft.job and (earlier := self.made_by(draft.job, name, versions)):
                    self.objects.erase(folder)
                    return earlier
                version = max([*versions, *self._numbers(name, "retired")], default=0) + 1
                manifest = draft.model_copy(update={**filled, "version": version})
                key = _manifest_key(name, version)
                if self.objects.create(key, manifest.model_dump_json(indent=1).encode()):
                    return manifest
        except BaseException:
            # An interruption can come just after the manifest landed. Then the version stands.
            if key is None or bundle.encode() not in (self.objects.get(key) or b""):
                self.objects.erase(folder)
            raise

    def promote(self, name: str, version: int) -> int:
        """Serve `version` under `name`."""
        self._verify(name, version)
        self._change(name, lambda current: current.then(version))
        return version

    def promote_after(self, seen: Promotion, name: str, version: int) -> bool:
        """Promote only if `seen` is still the latest record, so that a gate's verdict is never stale."""
        return self._record(name, seen, seen.then(version))

    def rollback(self, name: str) -> int:
        """Serve the version that `name` served before. Repeating it goes further back."""

        def earlier(current: Promotion) -> tuple[int, ...]:
            if current.version is None:
                raise self._missing(name, None)
            if len(current.history) < 2:
                raise Conflict(
                    f"The model '{name}' served nothing before version {current.version}; "
                    "promote a version by its number instead."
                )
            self._verify(name, current.history[-2])
            return current.history[:-1]

        return self._change(name, earlier)[-1]

    def delete(self, name: str) -> None:
        """Erase every version of `name`, held-out rows included."""
        versions = self.versions(name)
        if not versions and not self.objects.keys(f"{_home(name)}/bundles"):
            raise self._missing(name, None)
        self.objects.create(f"{_home(name)}/retired/{max(versions, default=0)}", b"")
        self._change(name, lambda _: ())
        self.objects.erase(f"{_home(name)}/versions")
        self._change(name, lambda _: ())  # services watch these records, and now drop NAME@N as well
        self.objects.erase(f"{_home(name)}/bundles")

    def _verify(self, name: str, version: int) -> None:
        """Refuse to point callers at a version that could not answer them."""
        manifest = self.manifest(f"{checked_name(name)}@{version}")
        for graph in manifest.graphs:
            self.read(manifest, f"{graph}.onnx")

    def _change(self, name: str, change: Callable[[Promotion], tuple[int, ...]]) -> tuple[int, ...]:
        while True:
            current = self.promotion(name)
            history = change(current)
            if self._record(name, current, history):
                return history

    def _record(self, name: str, seen: Promotion, history: tuple[int, ...]) -> bool:
        record = orjson.dumps({"history": history, "time": datetime.now(UTC)})
        return self.objects.create(_promotion_key(name, seen.number + 1), record)

    def _numbers(self, name: str, folder: str) -> list[int]:
        stems = (child.removesuffix(".json") for child in self.objects.children(f"{_home(name)}/{folder}"))
        return [int(stem) for stem in stems if stem.isdecimal()]

    def _missing(self, name: str, version: int | None) -> NotFound:
        versions = self.versions(name)
        if not versions:
            names = self.names()
            fix = suggest(name, names) if names else "the store is empty, so train one with `latentry train`."
            return NotFound(f"There is no model {quoted(name)}; {fix}")
        if version is None:
            return NotFound(
                f"The model '{name}' has no promoted version; promote one, or ask for {name}@{versions[-1]}."
            )
        latest = ", ".join(map(str, versions[-10:]))
        return NotFound(f"The model '{name}' has no version {version}; choose from {latest}.")


def _home(name: str) -> str:
    return f"models/{checked_name(name)}"


def _manifest_key(name: str, version: int) -> str:
    return f"{_home(name)}/versions/{version}/manifest.json"


def _promotion_key(name: str, number: int) -> str:
    return f"{_home(name)}/promotions/{number}.json"


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
