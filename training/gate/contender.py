"""A version as the gate sees it: its held-out rows, and functions that run its graphs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ...api.operations import GenerateOptions
from ...data.result import Fields
from ...data.schema import Schema
from ...models.engine import Engine
from ...models.held_out import fill_missing_pixels, held_out_labels, held_out_rows, reencode_rows
from ...models.manifest import Manifest, Target
from ...models.runtime import Runtime
from ...models.store import Store
from ..stored import StoredVersion
from ..structure.rules import Rule


class Contender(NamedTuple):
    """The old or the new version in a comparison. It need not be stored."""

    title: str
    schema: Schema
    held_out: np.ndarray  # encoded rows, (rows, columns)
    run: Callable[[str, np.ndarray], Fields]  # a graph's outputs for encoded rows
    reconstructs: bool = True
    targets: tuple[Target, ...] = ()
    labels: Mapping[str, np.ndarray] = {}  # of the held-out rows; None if missing or used in training
    max_rows: int | None = None  # of the held-out ones, that either version is run on
    operations: Collection[str] = ()  # whose scores, fills and samples are to be checked
    generate: Callable[[int], np.ndarray] | None = None  # that many seeded samples
    advancing: Collection[str] = ()
    rules: Sequence[Rule] = ()  # in the order of the `rules` graph's outputs

    @classmethod
    def load(cls, store: Store, manifest: Manifest, max_rows: int) -> Self:
        """Open a stored version, to run its exported graphs."""
        engine = Engine(store, manifest, Runtime("cpu"))

        def run(graph: str, rows: np.ndarray) -> Fields:
            outputs = [tensor.name for tensor in manifest.graphs[graph].outputs]
            return engine.infer(graph, outputs, fill_missing_pixels(manifest, rows))

        def generate(count: int) -> np.ndarray:
            chunks = engine.generate(GenerateOptions(count=count, seed=0))
            return np.concatenate([chunk.fields["outputs"] for chunk in chunks])

        return cls(
            f"version {manifest.version}",
            manifest.data_schema,
            held_out_rows(store, manifest),
            run,
            "reconstruct" in manifest.graphs,
            manifest.targets,
            held_out_labels(store, manifest),
            max_rows,
            manifest.operations,
            generate,
            manifest.advancing,
            StoredVersion.of(store, manifest.reference).network().rules if manifest.rules else (),
        )

    def infer(self, graph: str, field: str, owner: "Contender") -> np.ndarray:
        """Return one output of a graph for `owner`'s held-out rows."""
        rows = reencode_rows(owner.held_out[: owner.max_rows], owner.schema, self.schema)
        return self.run(graph, rows.astype(self.schema.dtype))[field]

    def holding(self, rows: np.ndarray) -> Self:
        """This version with other rows, in its own schema, in place of the held-out ones."""
        return self._replace(held_out=rows)
