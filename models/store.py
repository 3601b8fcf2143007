"""Immutable versions, and the record of which one each name serves.

models/NAME/bundles/ID/FILE           graphs, weights and held-out rows; written first
models/NAME/versions/N/manifest.json  create-only and written last, so a version appears whole
models/NAME/versions/N/verdict.json   create-only; why the gate passed or refused the version
models/NAME/promotions/N.json         create-only; the highest number is in force
models/NAME/retired/N                 the highest version of each removal, so no number comes back
"""

import hashlib
import os
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from ..api.errors import BrokenBundle, Conflict, NotFound, Unavailable, quoted, suggest
from ..api.names import DEFAULT_STORE, Reference, checked_name
from .manifest_file import manifest_fields
from .objects import Objects
from .promotions import Promotion, Promotions

if TYPE_CHECKING:
    from .manifest import Manifest
    from .model import Model
    from .recipe import DeviceChoice

_LISTED = ("name", "version", "method", "operations", "created")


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
        keys = self.objects.keys(f"{home(name)}/versions")
        return sorted(int(key.split("/")[-2]) for key in keys if key.endswith("/manifest.json"))

    def promotion(self, name: str, seen: Promotion | None = None) -> Promotion:
        """The latest record. A poller passes the last that it saw, which makes asking cheaper."""
        return self._promotions(name).latest(seen)

    def manifest(self, model: str) -> "Manifest":
        from .manifest import Manifest

        return Manifest.parse(*self._manifest_file(model))

    def read(self, manifest: "Manifest", file: str) -> bytes:
        """One file of a bundle, checked against the manifest."""
        content = self.objects.get(f"{home(manifest.name)}/bundles/{manifest.bundle}/{file}")
        if content is None or _checksum(content) != manifest.checksums.get(file):
            raise BrokenBundle(
                f"The file {file} of {manifest.reference} is {'absent' if content is None else 'damaged'}; "
                "restore it, or promote another version."
            )
        return content

    def verdict(self, manifest: "Manifest") -> dict[str, Any] | None:
        """The gate's `promoted` and `reason`. A version that was copied or quantised has none."""
        content = self.objects.get(_verdict_key(manifest))
        return None if content is None else orjson.loads(content)

    def find(
        self, name: str, wanted: Callable[["Manifest"], bool], versions: list[int] | None = None
    ) -> "Manifest | None":
        """The newest readable version that is `wanted`."""
        for version in reversed(self.versions(name) if versions is None else versions):
            with suppress(BrokenBundle, NotFound):
                if wanted(manifest := self.manifest(f"{name}@{version}")):
                    return manifest
        return None

    def made_by(self, job: str, name: str) -> "Manifest | None":
        """The version that a job published, if it has."""
        return self.find(name, lambda manifest: manifest.job == job)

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
                with manifest_fields(*self._manifest_file(shown)) as fields:
                    brief = {key: fields[key] for key in _LISTED}
                    entries.append(brief | standing | {"data": fields["schema"]["kind"]})
            except (BrokenBundle, NotFound) as error:
                entries.append({"name": name, "versions": self.versions(name), "error": str(error)})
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

    def publish(
        self, draft: "Manifest", files: Mapping[str, bytes], same: Callable[["Manifest"], bool] | None = None
    ) -> "Manifest":
        """Store `draft` as its name's next version. A failure leaves no part of a version to be seen.

        If a version that is the `same`, or by the same job, gets there first, that one is returned.
        """
        same = (lambda other: other.job == draft.job) if draft.job else same
        name, bundle = draft.name, uuid.uuid4().hex
        folder = f"{home(name)}/bundles/{bundle}"
        checksums = {file: _checksum(content) for file, content in files.items()}
        key = None
        try:
            for file, content in files.items():
                self.objects.put(f"{folder}/{file}", content)
            while True:
                versions = self.versions(name)
                if same and (earlier := self.find(name, same, versions)):
                    self.objects.erase(folder)
                    return earlier
                retired = filter(str.isdecimal, self.objects.children(f"{home(name)}/retired"))
                version = max([*versions, *map(int, retired)], default=0) + 1
                manifest = draft.model_copy(
                    update={"version": version, "bundle": bundle, "checksums": checksums}
                )
                key = _manifest_key(name, version)
                if self.objects.create(key, manifest.model_dump_json(indent=1).encode()):
                    return manifest
        except BaseException:
            # The manifest may have just landed, and on S3 it may yet. Then the version needs its files.
            with suppress(Unavailable):
                if key is None or not (
                    self.objects.remote or bundle.encode() in (self.objects.get(key) or b"")
                ):
                    self.objects.erase(folder)
            raise

    def record_verdict(self, manifest: "Manifest", promoted: bool, reason: str) -> None:
        self.objects.create(_verdict_key(manifest), orjson.dumps({"promoted": promoted, "reason": reason}))

    def promote(self, name: str, version: int) -> int:
        """Serve `version` under `name`."""
        self._promotions(name).change(lambda seen: self._verified(name, seen.then(version)))
        return version

    def promote_after(self, seen: Promotion, name: str, version: int) -> bool:
        """Promote only if `seen` is still the latest record, so that a gate's verdict is never stale."""
        self._staying(name, changed := seen.then(version))
        return self._promotions(name).append(changed)

    def rollback(self, name: str) -> int:
        """Serve the version that `name` served before. Repeating it goes further back."""

        def earlier(seen: Promotion) -> Promotion:
            if seen.version is None:
                raise self._missing(name, None)
            if len(seen.history) < 2:
                raise Conflict(
                    f"The model '{name}' has nothing before version {seen.version} to go back to; "
                    "promote a version by its number instead."
                )
            return self._verified(name, seen.back())

        return self._promotions(name).change(earlier).history[-1]

    def remove_after(self, seen: Promotion, name: str, versions: Collection[int]) -> bool:
        """Erase `versions` with their bundles, but only if `seen` is still the latest record."""
        if not self._promotions(name).append(seen.without(versions)):
            return False
        self.objects.create(f"{home(name)}/retired/{max(versions, default=0)}", b"")
        for version in versions:
            manifest = self.find(name, lambda _: True, [version])
            self.objects.erase(f"{home(name)}/versions/{version}")
            if manifest:
                self.objects.erase(f"{home(name)}/bundles/{checked_name(manifest.bundle, 'bundle id')}")
        # Services watch these records, so this one makes them drop NAME@N.
        self._promotions(name).change(lambda latest: latest.rid_of(versions))
        return True

    def delete(self, name: str) -> None:
        """Erase every version of `name`, held-out rows included."""
        if not self.versions(name) and not self.objects.keys(f"{home(name)}/bundles"):
            raise self._missing(name, None)
        while not self.remove_after(
            seen := self.promotion(name), name, {*self.versions(name), *seen.history}
        ):
            pass
        self.objects.erase(f"{home(name)}/bundles")

    def _manifest_file(self, model: str) -> tuple[bytes, str]:
        """Its content, and the model as NAME@VERSION."""
        name, version = Reference.parse(model)
        if version is None:
            version = self.promotion(name).version
        content = None if version is None else self.objects.get(_manifest_key(name, version))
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

    def _staying(self, name: str, changed: Promotion) -> "Manifest":
        """The version that `changed` would serve, which must not be on its way out."""
        if changed.version in changed.leaving:
            raise NotFound(f"{name}@{changed.version} is being removed; promote another version.")
        return self.manifest(f"{name}@{changed.version}")

    def _verified(self, name: str, changed: Promotion) -> Promotion:
        """Refuse to point callers at a version that could not answer them."""
        manifest = self._staying(name, changed)
        for graph in manifest.graphs:
            self.read(manifest, f"{graph}.onnx")
        return changed

    def _promotions(self, name: str) -> Promotions:
        return Promotions(self.objects, f"{home(name)}/promotions")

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


def home(name: str) -> str:
    return f"models/{checked_name(name)}"


def _manifest_key(name: str, version: int) -> str:
    return f"{home(name)}/versions/{version}/manifest.json"


def _verdict_key(manifest: "Manifest") -> str:
    return f"{home(manifest.name)}/versions/{manifest.version}/verdict.json"


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
