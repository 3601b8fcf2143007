"""Which rows a method learns from, and the labels that it is to predict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ...api.errors import InvalidOption, quoted
from ...data.readers import Dataset
from ...models.manifest import Target
from ...models.recipe import Recipe
from .examples import FEWEST_ROWS, split
from .labels import encoded, scarce_rows, targets_of

_FEWEST_HELD_OUT = 5


class Split(NamedTuple):
    kept: np.ndarray  # the indices of the training rows
    held: np.ndarray
    targets: tuple[Target, ...]
    labels: np.ndarray  # (rows, targets), as `Targets` takes them

    @classmethod
    def unlabelled(cls, dataset: Dataset) -> Self:
        rows, columns = dataset.values.shape
        return cls(*split(rows, columns, dataset.lots), (), np.empty((len(dataset.values), 0)))

    @classmethod
    def labelled(
        cls, dataset: Dataset, recipe: Recipe, earlier: Sequence[Target] = (), *, few_shot: bool = False
    ) -> Self:
        """A scarce label is always learned from, even if its row must be held out as well.

        For `few_shot` learning, every label is a class, and two rows are enough.
        """
        given = _columns(dataset, recipe)
        kinds = _image_kinds(dataset) | recipe.kind
        targets, labels = targets_of(given, kinds, earlier, only_classes=few_shot)
        if few_shot and len(labels) < FEWEST_ROWS:
            return cls(np.arange(len(labels)), np.arange(len(labels)), targets, labels)
        kept, held = split(*dataset.values.shape)
        scarce = scarce_rows(targets, labels)[held]
        spared = held[~scarce] if (~scarce).sum() >= _FEWEST_HELD_OUT else held
        return cls(np.union1d(kept, held[scarce]), spared, targets, labels)

    @classmethod
    def taught(cls, dataset: Dataset, targets: Sequence[Target]) -> Self:
        """A student's. Labels only score it, and not the scarce ones, which its teacher has learned."""
        labels = np.full((len(dataset.values), len(targets)), np.nan)
        for column, target in zip(labels.T, targets, strict=True):
            if target.column in dataset.labels:
                column[:] = encoded(target, dataset.labels[target.column])
        labels[scarce_rows(targets, labels)] = np.nan
        return cls(*split(*dataset.values.shape), tuple(targets), labels)

    @property
    def is_labelled(self) -> np.ndarray:
        return np.isfinite(self.labels).sum(1) > 0

    @property
    def unseen_labels(self) -> np.ndarray:
        """The held-out rows', less any that were learned from too."""
        return np.where(np.isin(self.held, self.kept)[:, None], np.nan, self.labels[self.held])

    def held_out_labels(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The held-out rows' cells of every label column. A prediction can be scored against any of them."""
        held = {column: cells[self.held] for column, cells in columns.items()}
        for target, unseen in zip(self.targets, self.unseen_labels.T, strict=True):
            if target.column in held:
                held[target.column] = np.where(np.isnan(unseen), np.array(None), held[target.column])
        return held


def _columns(dataset: Dataset, recipe: Recipe) -> dict[str, np.ndarray]:
    """Those that were named; or else an image set's `labels`; or else all that the data has."""
    names = recipe.label or (["labels"] if "labels" in dataset.labels else list(dataset.labels))
    if not names:
        where = (
            "in subfolders, or as an array of an .npz file"
            if dataset.schema.kind == "image"
            else "in a column"
        )
        raise InvalidOption(
            f"The method '{recipe.method}' learns from labels; give them {where}, and name them with --label."
        )
    for name in names:
        if name not in dataset.labels:
            raise InvalidOption(f"The data lacks the label {quoted(name)}, which the model predicts; add it.")
    return {name: dataset.labels[name] for name in names}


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
