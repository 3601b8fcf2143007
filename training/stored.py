"""Trained versions that a run builds on: its parent, its source, and the teacher inside a student."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

from ..models.manifest import TEACHER, TEACHER_WEIGHTS, WEIGHTS, Ancestor, Manifest
from ..models.store import Store
from .export import weights
from .methods import Method
from .network import Network
from .teacher import Teacher


class Stored(NamedTuple):
    manifest: Manifest
    read: Callable[[str], bytes]  # a file of its bundle

    @classmethod
    def of(cls, store: Store, model: str) -> Self:
        manifest = store.manifest(model)
        return cls(manifest, partial(store.read, manifest))

    def network(self) -> Network:
        return weights.restore(self.read(WEIGHTS), self.manifest)

    def teacher(self) -> "Stored | None":
        """The model whose name this student took."""
        if TEACHER not in self.manifest.checksums:
            return None
        manifest = Manifest.parse(self.read(TEACHER), f"the teacher of {self.manifest.reference}")
        return Stored(manifest, lambda file: self.read(TEACHER_WEIGHTS if file == WEIGHTS else file))

    def as_teachers_files(self) -> dict[str, bytes]:
        """What a student that takes this name holds, so that it is never parted from its teacher."""
        teacher = self.teacher() or self
        return {TEACHER: teacher.manifest.model_dump_json().encode(), TEACHER_WEIGHTS: teacher.read(WEIGHTS)}


class SourceModel(NamedTuple):
    """What --from names."""

    stored: Stored
    is_inside: bool = False  # it is the copy that `stored`, the promoted version, holds of its own source

    @property
    def lineage(self) -> tuple[Ancestor, ...]:
        manifest = self.stored.manifest
        return manifest.lineage[int("int8" in manifest.metrics) :] if self.is_inside else manifest.descent

    def opened(self, method: type[Method]) -> Method | Teacher | None:
        network, manifest = self.stored.network(), self.stored.manifest
        if method.uses_source == "as teacher":
            return Teacher(network, manifest.condition, manifest.cost)
        return weights.source_of(network.method) if self.is_inside else network.method
