"""What is stored under one name, and the order of writing that makes a version appear and go whole.

models/NAME/bundles/ID/FILE           graphs, weights and held-out rows; written first
models/NAME/versions/N/manifest.json  create-only and written last
models/NAME/versions/N/verdict.json   create-only; why the gate passed or refused the version
models/NAME/promotions/N.json         create-only; the highest number is in force
models/NAME/retired/N                 the highest version of each removal, so no number comes back
"""

import hashlib
import uuid
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ...api.errors import BrokenBundle, Conflict, Unavailable
from ...api.names import checked_name
from .format import NewerVersion, manifest_fields
from .objects import Objects
from .promotions import Promotion, Promotions

if TYPE_CHECKING:
    from ..manifest import Manifest

Wanted = Callable[["Manifest"], bool]


class Shelf:
    def __init__(self, objects: Objects, name: str) -> None:
        self.name, self._objects = checked_name(name), objects
        self._home = f"models/{name}"
        self.bundles, self.versions = f"{self._home}/bundles", f"{self._home}/versions"
        self.promotions = Promotions(objects, f"{self._home}/promotions")

    # Reading

    def numbers(self) -> list[int]:
        keys = self._objects.keys(self.versions)
        return sorted(int(key.split("/")[-2]) for key in keys if key.endswith("/manifest.json"))

    def manifest_file(self, version: int) -> bytes | None:
        return self._objects.get(self._manifest_key(version))

    def find(self, wanted: Wanted, among: list[int] | None = None) -> "Manifest | None":
        """The newest readable version that is `wanted`."""
        from ..manifest import Manifest

        for version in reversed(self.numbers() if among is None else among):
            with suppress(BrokenBundle):
                if wanted(manifest := Manifest.parse(self.manifest_file(version) or b"", self.name)):
                    return manifest
        return None

    def read(self, manifest: "Manifest", file: str) -> bytes:
        content = self._objects.get(f"{self.bundles}/{manifest.bundle}/{file}")
        if content is None or _checksum(content) != manifest.checksums.get(file):
            raise BrokenBundle(
                f"The file {file} of {manifest.reference} is {'absent' if content is None else 'damaged'}; "
                "restore it, or promote another version."
            )
        return content

    def verdict_key(self, version: int) -> str:
        return f"{self.versions}/{version}/verdict.json"

    # Writing

    def check_changeable(self, *versions: int) -> None:
        """Refuse if one of `versions`, the newest or the promoted one is in a newer format."""
        # Where a file system ignores case, the two names would share a folder.
        names = self._objects.children("models")
        twins = [name for name in names if name.lower() == self.name.lower()]
        if twins and self.name not in twins:
            raise Conflict(
                f"The name '{self.name}' differs only in case from '{twins[0]}'; spell it so, or use another."
            )
        for version in {*versions, *self.numbers()[-1:], *self.promotions.latest().history[-1:]}:
            try:
                with manifest_fields(self.manifest_file(version) or b"", f"{self.name}@{version}"):
                    pass
            except BrokenBundle as error:
                if isinstance(error, NewerVersion):
                    raise

    def publish(self, draft: "Manifest", files: Mapping[str, bytes], same: Wanted | None) -> "Manifest":
        self.check_changeable()
        bundle, key = uuid.uuid4().hex, None
        folder = f"{self.bundles}/{bundle}"
        place = {"bundle": bundle, "checksums": {file: _checksum(content) for file, content in files.items()}}
        try:
            for file, content in files.items():
                self._objects.put(f"{folder}/{file}", content)
            while True:
                numbers = self.numbers()
                if same and (earlier := self.find(same, numbers)):
                    self._objects.erase(folder)
                    return earlier
                retired = filter(str.isdecimal, self._objects.children(f"{self._home}/retired"))
                version = max([*numbers, *map(int, retired)], default=0) + 1
                manifest = draft.model_copy(update=place | {"version": version})
                key = self._manifest_key(version)
                if self._objects.create(key, manifest.model_dump_json(indent=1).encode()):
                    return manifest
        except BaseException:
            # The manifest may have just landed, and on S3 it may yet. Then the version needs its files.
            with suppress(Unavailable):
                if key is None or not (
                    self._objects.remote or bundle.encode() in (self._objects.get(key) or b"")
                ):
                    self._objects.erase(folder)
            raise

    def remove_after(self, seen: Promotion, versions: Collection[int]) -> bool:
        """Erase `versions` with their bundles, but only if `seen` is still the latest record."""
        self.check_changeable(*versions)
        if not self.promotions.append(seen.without(versions)):
            return False
        self._objects.create(f"{self._home}/retired/{max(versions, default=0)}", b"")
        for version in versions:
            manifest = self.find(lambda _: True, [version])
            self._objects.erase(f"{self.versions}/{version}")
            if manifest:
                self._objects.erase(f"{self.bundles}/{checked_name(manifest.bundle, 'bundle id')}")
        # Services watch these records, so this one makes them drop NAME@N.
        self.promotions.change(lambda latest: latest.rid_of(versions))
        return True

    def clear(self) -> None:
        """Erase every version, and any files that none claims."""
        while not self.remove_after(seen := self.promotions.latest(), {*self.numbers(), *seen.history}):
            pass
        self._objects.erase(self.bundles)

    def _manifest_key(self, version: int) -> str:
        return f"{self.versions}/{version}/manifest.json"


def _checksum(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
