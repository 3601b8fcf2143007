"""Stored versions that a run builds on: its parent, its source, and the teacher inside a student."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from ..models.manifest import HELD_OUT, TEACHER, TEACHER_WEIGHTS, WEIGHTS, Ancestor, Manifest
from ..models.store import Store
from .data.examples import Examples
from .export import weights
from .latent_model import LatentModel
from .methods import Method
from .network import Network
from .teacher import Teacher


class StoredVersion(NamedTuple):
    """A version's manifest, and a way to read its files."""

    manifest: Manifest
    read: Callable[[str], bytes]

    @classmethod
    def of(cls, store: Store, model: str) -> Self:
        """Open `name` or `name@3`."""
        manifest = store.manifest(model)
        return cls(manifest, partial(store.read, manifest))

    def network(self) -> Network:
        """Load its weights into a new network. One that loses its table heads scores by reconstruction."""
        network = weights.restore(self.read(WEIGHTS), self.manifest)
        if network.had_table_heads:
            rows = np.load(io.BytesIO(self.read(HELD_OUT)), allow_pickle=False)
            with torch.no_grad():
                network.fit_anomaly(Examples.of(network.method.kind, rows))
        return network

    def teacher(self) -> "StoredVersion | None":
        """The teacher that it holds, if it is a student that took its teacher's name."""
        if TEACHER not in self.manifest.checksums:
            return None
        manifest = self.manifest.parse_teacher(self.read(TEACHER))
        return StoredVersion(manifest, lambda file: self.read(TEACHER_WEIGHTS if file == WEIGHTS else file))

    def as_teacher_files(self) -> dict[str, bytes]:
        """The files that a student adds to its own when it takes this name, so that it keeps its teacher."""
        teacher = self.teacher() or self
        return {TEACHER: teacher.manifest.model_dump_json().encode(), TEACHER_WEIGHTS: teacher.read(WEIGHTS)}


class SourceModel(NamedTuple):
    """The model that --from names."""

    stored: StoredVersion
    is_inside: bool = False  # it is not `stored`, but the copy that `stored` holds of its own source

    @property
    def lineage(self) -> tuple[Ancestor, ...]:
        """The source, and then the models that it was made from."""
        manifest = self.stored.manifest
        if not self.is_inside:
            return manifest.child_lineage
        # An int8 version lists its float one first.
        return manifest.lineage[1:] if "int8" in manifest.metrics else manifest.lineage

    def load(self, method_type: type[Method]) -> LatentModel | Teacher | None:
        """Load it in the form in which `method_type` uses a source."""
        network, manifest = self.stored.network(), self.stored.manifest
        if method_type.uses_source == "as teacher":
            return Teacher(network, manifest.condition, manifest.cost)
        return weights.source_of(network.method) if self.is_inside else network.method
