"""What is stored under one name, and the order of writes by which versions come and go atomically.

models/NAME/bundles/ID/FILE           graphs, weights and held-out rows; written first
models/NAME/versions/N/manifest.json  create-only and written last
models/NAME/versions/N/verdict.json   create-only; why the gate passed or refused the version
models/NAME/promotions/N.json         create-only; the highest number is in force
models/NAME/added/LOG/N               create-only; rows added to the index: see `index_files`
models/NAME/retired/N                 format 1's form of a promotion record's `retired`
"""

import hashlib
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ...api.errors import BrokenBundle, Conflict, Unavailable
from ...api.names import validate_name
from ..format import NewerVersion, manifest_fields
from .objects import ObjectStore, StoreFull
from .promotions import Promotion, PromotionLog

if TYPE_CHECKING:
    from ..manifest import Manifest

ManifestFilter = Callable[["Manifest"], bool]


class ModelDeleted(Conflict):
    """A model was deleted while a version of it was being made, which must not bring it back."""


class Repository:
    """The versions, bundles and promotion log of one model's name."""

    def __init__(self, objects: ObjectStore, name: str) -> None:
        self.name, self._objects = validate_name(name), objects
        self._prefix = f"models/{name}"
        # The key prefixes of its folders.
        self.bundles, self.versions = f"{self._prefix}/bundles", f"{self._prefix}/versions"
        self.logs = f"{self._prefix}/added"
        self.promotions = PromotionLog(objects, f"{self._prefix}/promotions")

    # Reading

    def numbers(self) -> list[int]:
        """The versions that exist, oldest first."""
        written = self.written()
        return self._existing(written) if written else []

    def written(self) -> list[int]:
        """The versions that have a manifest, including those that are removed but not erased yet."""
        keys = self._objects.keys(self.versions)
        return sorted(int(key.split("/")[-2]) for key in keys if key.endswith("/manifest.json"))

    def manifest_file(self, version: int) -> bytes | None:
        """The bytes of a version's manifest, or None if there is none."""
        return self._objects.get(self._manifest_key(version))

    def is_gone(self, version: int) -> bool:
        """Whether a version has been removed, even if some of it is not erased yet."""
        return not self._existing([version])

    def find(self, matches: ManifestFilter, among: list[int] | None = None) -> "Manifest | None":
        """The newest readable version that `matches`."""
        from ..manifest import Manifest

        for version in reversed(self.numbers() if among is None else among):
            with suppress(BrokenBundle):
                if matches(manifest := Manifest.parse(self.manifest_file(version) or b"", self.name)):
                    return manifest
        return None

    def find_by_job(self, job: str) -> "Manifest | None":
        """The version that a job has stored, if any and unless it has been removed."""
        return self.find(lambda manifest: manifest.job == job)

    def read(self, manifest: "Manifest", file: str) -> bytes:
        """One file of a version's bundle, verified against the manifest's checksum."""
        content = self._objects.get(f"{self.bundles}/{manifest.bundle}/{file}")
        if content is None or checksum(content) != manifest.checksums.get(file):
            raise BrokenBundle(
                f"The file {file} of {manifest.reference} is {'absent' if content is None else 'damaged'}; "
                "restore it, or promote another version."
            )
        return content

    def verdict_key(self, version: int) -> str:
        """The key of the gate's decision on a version."""
        return f"{self.versions}/{version}/verdict.json"

    def log_folder(self, log: str) -> str:
        """The key prefix of a log of added rows."""
        return f"{self.logs}/{validate_name(log, 'log id')}"

    # Writing

    def check_changeable(self, *versions: int) -> None:
        """Raise unless this name may be written to.

        It may not if it differs only in case from another, or if its newest version, its promoted one or any
        of `versions` is in a newer format.
        """
        # Where a file system ignores case, the two names would share a folder.
        names = self._objects.children("models")
        alike = [name for name in names if name.lower() == self.name.lower()]
        if alike and self.name not in alike:
            raise Conflict(
                f"The name '{self.name}' differs only in case from '{alike[0]}'; spell it so, or use another."
            )
        for version in {*versions, *self.written()[-1:], *self.promotions.latest().history[-1:]}:
            try:
                with manifest_fields(self.manifest_file(version) or b"", f"{self.name}@{version}"):
                    pass
            except BrokenBundle as error:
                if isinstance(error, NewerVersion):
                    raise

    def check_not_deleted(self, since: int) -> Promotion:
        """The latest promotion record, or `ModelDeleted` if the name was deleted after the record `since`."""
        if (latest := self.promotions.latest()).deleted_at > since:
            raise ModelDeleted(
                f"The model '{self.name}' was deleted while this version was being made, so nothing is kept."
            )
        return latest

    def publish(
        self,
        draft: "Manifest",
        files: Mapping[str, bytes],
        same: ManifestFilter | None,
        since: int,
        check: Callable[[], None] | None,
    ) -> "Manifest":
        """Write the bundle, reserve a number, and create the manifest. `Store.publish` has the contract."""
        self.check_changeable()
        bundle, key = uuid.uuid4().hex, None
        folder = f"{self.bundles}/{bundle}"
        bundle_fields = {
            "bundle": bundle,
            "checksums": {file: checksum(content) for file, content in files.items()},
        }
        try:
            for file, content in files.items():
                self._objects.put(f"{folder}/{file}", content)
            while True:
                seen, written = self.check_not_deleted(since), self.written()
                if same and (earlier := self.find(same, [old for old in written if not seen.is_gone(old)])):
                    self._objects.erase(folder)
                    return earlier
                if check:
                    check()
                retired = _numbers(self._objects.children(f"{self._prefix}/retired"))
                version = max([*written, *retired, seen.retired, seen.floor]) + 1
                manifest = draft.model_copy(update=bundle_fields | {"version": version})
                # A deletion that comes after this record covers the version, however late it is written.
                if self.promotions.append(seen.reserving(version)):
                    key = self._manifest_key(version)
                    if self._objects.create(key, manifest.model_dump_json(indent=1).encode()):
                        break
        except BaseException:
            # Keep the files if the manifest was written after all or, on S3, may still arrive.
            with suppress(Unavailable):
                if key is None or not (
                    self._objects.remote or bundle.encode() in (self._objects.get(key) or b"")
                ):
                    self._objects.erase(folder)
            raise
        self.erase_if_gone(version)
        self.check_not_deleted(since)
        return manifest

    def record_verdict(self, version: int, verdict: bytes) -> None:
        """Store the gate's decision on a version."""
        self._objects.create(self.verdict_key(version), verdict)
        self.erase_if_gone(version)

    def erase_if_gone(self, version: int) -> bool:
        """Erase what was just written to a version, if that version was removed meanwhile."""
        if is_gone := self.is_gone(version) or not self._objects.exists(self._manifest_key(version)):
            self._erase([version])
        return is_gone

    def remove_after(self, seen: Promotion, versions: Collection[int]) -> bool:
        """Erase `versions` with their bundles, but only if `seen` is still the latest record."""
        self.check_changeable(*versions)
        if not self._commit_removal(seen, seen.without(versions), self._bundles_of(versions)):
            return False
        self._erase(versions)
        with suppress(StoreFull):  # they are gone all the same, and the next pruning tries again
            self.promotions.change(lambda latest: latest.erased(versions))
        return True

    def clear(self) -> None:
        """Delete every version in one record, and then erase them and any bundle that has no manifest."""
        while True:
            # Listed before the record is written, these cannot be of a run that begins after it.
            seen, bundles = self.promotions.latest(), self._objects.children(self.bundles)
            versions = _numbers(self._objects.children(self.versions))
            self.check_changeable(*versions)
            if self._commit_removal(seen, seen.deleting(max([0, *versions, *seen.history])), bundles):
                break
        for bundle in bundles:
            self._objects.erase(f"{self.bundles}/{bundle}")
        self._erase(versions)
        with suppress(StoreFull):  # an older release must not take an empty record for a damaged one
            self._objects.upgrade_format()

    def _commit_removal(self, seen: Promotion, changed: Promotion, bundles: Iterable[str]) -> bool:
        """Append `changed`. While the disk has no room even for an empty file, erase one of `bundles`."""
        remaining = iter(bundles)
        while True:
            try:
                return self.promotions.append_removal(changed)
            except StoreFull:
                if self.promotions.latest().number != seen.number:
                    return False
                if (bundle := next(remaining, None)) is None:
                    raise
                self._objects.erase(f"{self.bundles}/{bundle}")

    def _bundles_of(self, versions: Collection[int]) -> Iterable[str]:
        manifests = (self.find(lambda _: True, [version]) for version in versions)
        return (validate_name(manifest.bundle, "bundle id") for manifest in manifests if manifest)

    def _erase(self, versions: Collection[int]) -> None:
        """Erase the manifests last, so that the files of an interrupted removal can be found again."""
        for bundle in self._bundles_of(versions):
            self._objects.erase(f"{self.bundles}/{bundle}")
        self._erase_unused_logs()
        for version in versions:
            self._objects.erase(f"{self.versions}/{version}")

    def _erase_unused_logs(self) -> None:
        """Erase the added rows that no version shares. While a manifest cannot be read, any may be its."""
        if not (logs := set(self._objects.children(self.logs))):  # listed first: a version precedes its log
            return
        manifests = [self.find(lambda _: True, [version]) for version in self.numbers()]
        if all(manifests):
            for log in logs - {manifest.added_log for manifest in manifests if manifest}:
                self._objects.erase(f"{self.logs}/{log}")

    def _existing(self, versions: list[int]) -> list[int]:
        try:
            latest = self.promotions.latest()
        except BrokenBundle:  # a damaged record must not hide the versions too
            return versions
        return [version for version in versions if not latest.is_gone(version)]

    def _manifest_key(self, version: int) -> str:
        return f"{self.versions}/{version}/manifest.json"


def _numbers(names: Iterable[str]) -> list[int]:
    return [int(name) for name in names if name.isdecimal()]


def checksum(content: bytes) -> str:
    """A file's digest, as it is stored."""
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
