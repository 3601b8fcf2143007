"""A model's predictions against the labels that rows came with."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ..metrics.agreement import UNLABELLED, classes_of
from ..models.manifest import Manifest, Target


class Marked(NamedTuple):
    """One target, on the rows that have its label. For classes, both arrays are indices into `classes`."""

    target: Target
    truth: np.ndarray
    guesses: np.ndarray
    classes: list[str]  # the target's, and then any that the model has never seen

    def scores(self) -> dict[str, float]:
        """The baseline answers with these rows' commonest class, or their mean."""
        rows = {"rows": len(self.truth)}
        if self.classes:
            commonest = np.bincount(self.truth).max() / len(self.truth)
            return {
                "accuracy": float(np.mean(self.truth == self.guesses)),
                "baseline": float(commonest),
            } | rows
        rmse, spread = float(np.sqrt(np.mean(np.square(self.guesses - self.truth)))), float(self.truth.std())
        return (
            {"rmse": rmse, "baseline": spread} | ({"r2": 1 - (rmse / spread) ** 2} if spread else {}) | rows
        )


def marked(manifest: Manifest, predictions: np.ndarray, labels: Mapping[str, np.ndarray]) -> Iterator[Marked]:
    """`predictions` is the graph's, `(rows, targets)`. A target that no row has a label for is left out."""
    for target, guesses in zip(manifest.targets, predictions.T, strict=True):
        values, indices = classes_of(labels.get(target.column, np.empty(0)))
        if not target.classes:  # a word among numbers is no label
            values = [np.nan if isinstance(value, str) else value for value in values]
            truth = np.array([*values, np.nan], float)[indices]
            if (known := ~np.isnan(truth)).any():
                yield Marked(target, truth[known], guesses[known].astype(float), [])
        elif (known := indices != UNLABELLED).any():
            # By spelling, since the class 3 is text in a folder's name and a number in an array.
            classes = list(dict.fromkeys(map(str, [*target.classes, *values])))
            places = {name: at for at, name in enumerate(classes)}
            truth = np.array([places[str(value)] for value in values])[indices[known]]
            yield Marked(target, truth, guesses[known].round().astype(np.int64), classes)
