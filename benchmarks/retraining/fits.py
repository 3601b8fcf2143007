"""Versions that are fitted, aligned and gated by the product's own functions, but never exported."""

from functools import cached_property
from typing import Any

import numpy as np

from latentry.data.readers import load_dataset
from latentry.data.result import Fields
from latentry.models.recipe import Recipe
from latentry.training.data.examples import split
from latentry.training.fitting import fit_network
from latentry.training.gate.decision import Version
from latentry.training.network import Network
from latentry.training.progress import Silence
from latentry.training.retrain.reference import Parent

from .sources import Rows


class Fitted:
    """It is fitted when it is first asked, which the gate never does if it refuses the data."""

    def __init__(
        self, rows: Rows, method: str, options: dict[str, Any], seed: int, parent: "Fitted | None" = None
    ) -> None:
        self.recipe, self.parent = Recipe(method=method, options=options, seed=seed), parent
        self.dataset = load_dataset(rows, self.recipe, parent and parent.dataset.schema, grow=True)
        held_out = self.dataset.values[split(*self.dataset.values.shape)[1]]
        self.version = Version("the old version", self.dataset.schema, held_out, self.run)

    @cached_property
    def network(self) -> Network:
        parent = self.parent and Parent(self.parent.network, self.parent.version.held_out)
        return fit_network(self.dataset, self.recipe, Silence(), parent=parent).network

    def retrained(self, rows: Rows, seed: int) -> "Fitted":
        return Fitted(rows, self.recipe.method or "", self.network.method.options.model_dump(), seed, self)

    def afresh(self, rows: Rows, seed: int) -> "Fitted":
        """With the same options and sizes, and nothing else."""
        return Fitted(rows, self.recipe.method or "", self.network.method.options.model_dump(), seed)

    def run(self, graph: str, values: np.ndarray) -> Fields:
        return self.network.run(graph, {"inputs": values})

    def ask(self, graph: str, field: str, rows: Rows) -> np.ndarray:
        return self.run(graph, self.dataset.schema.encode(rows).values)[field]

    def losses(self, rows: Rows, units_of: "Fitted") -> np.ndarray:
        """Each row's mean error. A retrain keeps its first scaling, so numbers are put in another fit's."""
        return (self.ask("reconstruct", "column_errors", rows) * (units_of._gains / self._gains) ** 2).mean(1)

    @property
    def _gains(self) -> np.ndarray:
        """What each column is multiplied by before its error is squared."""
        schema, kind = self.dataset.schema, self.network.method.kind
        gains = np.ones(schema.width)
        if schema.kind == "table":
            numbers = [column.kind not in ("category", "boolean") for column in schema.columns]
            gains[numbers] = kind.parts[0].kind.gain.numpy()
        return gains
