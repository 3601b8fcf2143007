"""Versions that the product's own functions fit, align and gate, but that are never exported."""

from functools import cached_property
from typing import Any

import numpy as np

from latentry.data.readers.training_set import load_dataset
from latentry.data.result import Fields
from latentry.metrics.labels import UNLABELLED
from latentry.models.recipe import Recipe
from latentry.training.data.splits import holdout_split
from latentry.training.fitting import fit_network
from latentry.training.gate.contender import Contender
from latentry.training.network import Network
from latentry.training.progress import SilentProgress
from latentry.training.retrain.reference import Parent

from .sources import Rows


class FittedVersion:
    """A version in memory. It is fitted on first use, so one whose data the gate refuses never is."""

    def __init__(
        self,
        rows: Rows,
        method: str,
        options: dict[str, Any],
        seed: int,
        parent: "FittedVersion | None" = None,
    ) -> None:
        self.recipe, self.parent = Recipe(method=method, options=options, seed=seed), parent
        self.dataset = load_dataset(rows, self.recipe, parent and parent.dataset.schema, grow=True)
        self.held_out = self.dataset.values[holdout_split(*self.dataset.values.shape)[1]]

    @cached_property
    def version(self) -> Contender:
        """For the gate. A retrain takes its parent's advancing columns, and so needs no fit."""
        network = (self.parent or self).network
        return Contender(
            "the old version",
            self.dataset.schema,
            self.held_out,
            self.run,
            operations=network.method.served,
            generate=self.generate,
            advancing=network.structure.advancing if network.structure else (),
            rules=() if self.parent else network.rules,
        )

    @cached_property
    def network(self) -> Network:
        """The fitted network."""
        parent = self.parent and Parent(self.parent.network, self.parent.held_out)
        return fit_network(self.dataset, self.recipe, SilentProgress(), parent=parent).network

    def retrain(self, rows: Rows, seed: int) -> "FittedVersion":
        """The next version, fitted on `rows` from this one."""
        return FittedVersion(
            rows, self.recipe.method or "", self.network.method.options.model_dump(), seed, self
        )

    def refit(self, rows: Rows, seed: int) -> "FittedVersion":
        """An independent fit on `rows`, with the same options and sizes."""
        return FittedVersion(rows, self.recipe.method or "", self.network.method.options.model_dump(), seed)

    def run(self, graph: str, values: np.ndarray) -> Fields:
        """Compute a graph on encoded rows."""
        return self.network.run(graph, {"inputs": values})

    def generate(self, count: int) -> np.ndarray:
        """That many seeded samples."""
        noise = np.random.default_rng(0).standard_normal(
            (count, *self.network.layouts()["generate"]["noise"][1])
        )
        return self.network.run("generate", {"noise": noise, "condition": np.full(count, UNLABELLED)})[
            "outputs"
        ]

    def infer(self, graph: str, field: str, rows: Rows) -> np.ndarray:
        """One field of a graph, for rows as the user has them."""
        return self.run(graph, self.dataset.schema.encode(rows).values)[field]

    def losses(self, rows: Rows, scaled_as: "FittedVersion") -> np.ndarray:
        """Each row's mean error in the scaling of `scaled_as`, since a retrain keeps its first version's."""
        return (
            self.infer("reconstruct", "column_errors", rows) * (scaled_as._gains / self._gains) ** 2
        ).mean(1)

    @property
    def _gains(self) -> np.ndarray:
        """What each column is multiplied by before its error is squared."""
        schema, kind = self.dataset.schema, self.network.method.kind
        gains = np.ones(schema.width)
        if schema.kind == "table":
            numbers = [column.kind not in ("category", "boolean", "datetime") for column in schema.columns]
            gains[numbers] = kind.parts[0].kind.gain.numpy()
        return gains
