"""Which rows a method learns from, and the labels that it is to predict."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..api.errors import InvalidOption
from ..models.manifest import Target
from ..models.readers import Dataset
from ..models.recipe import Recipe
from .examples import split
from .labels import scarce_rows, targets_of

_FEWEST_HELD_OUT = 5


class Lessons(NamedTuple):
    kept: np.ndarray  # the indices of the training rows
    held: np.ndarray
    targets: tuple[Target, ...]
    labels: np.ndarray  # (rows, targets), as `Targets` takes them

    @classmethod
    def unlabelled(cls, dataset: Dataset) -> Self:
        return cls(*split(*dataset.values.shape), (), np.empty((len(dataset.values), 0)))

    @classmethod
    def labelled(cls, dataset: Dataset, recipe: Recipe, earlier: Sequence[Target]) -> Self:
        """A scarce label is always learned from, even if its row must be held out as well."""
        named = {column: dataset.labels[column] for column in recipe.label if column in dataset.labels}
        if not (given := named or dataset.labels):
            raise InvalidOption(
                f"The method '{recipe.method}' learns from labels; name their column with --label."
            )
        targets, labels = targets_of(given, _image_kinds(dataset) | recipe.kind, earlier)
        kept, held = split(*dataset.values.shape)
        scarce = scarce_rows(targets, labels)[held]
        spared = held[~scarce] if (~scarce).sum() >= _FEWEST_HELD_OUT else held
        return cls(np.union1d(kept, held[scarce]), spared, targets, labels)

    @property
    def unseen_labels(self) -> np.ndarray:
        """The held-out rows', less any that were learned from too."""
        return np.where(np.isin(self.held, self.kept)[:, None], np.nan, self.labels[self.held])


def _image_kinds(dataset: Dataset) -> dict[str, str]:
    """The whole numbers of an image set's `labels` are classes, however many there are."""
    labels = dataset.labels.get("labels")
    if (
        dataset.schema.kind != "image"
        or labels is None
        or (labels.dtype.kind == "f" and (labels % 1 > 0).any())
    ):
        return {}
    return {"labels": "category"}
