"""The split into training and held-out rows, with their labels and any privileged columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...api.errors import InvalidInput, InvalidOption, quoted
from ...data.readers.dataset import Dataset
from ...data.readers.options import ReadOptions
from ...data.readers.training_set import load_dataset
from ...models.manifest import Target
from ...models.recipe import Recipe, privileged_columns
from ..features import DataKind, kind_of
from .examples import Examples
from .labels import encode_target, infer_targets, scarce_rows

_MIN_ROWS = 5
_HELD_OUT_SHARE = 0.15
_MIN_HELD_OUT, _MAX_HELD_OUT = 5, 5000
_MAX_HELD_OUT_CELLS = 2**22
_SPLIT_SEED = 0x1A7E_7127  # not 0: synthetic data drawn with the same seed would be split by its values


def holdout_split(rows: int, columns: int, keys: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the training rows and of the held-out ones.

    The split ignores the seed and survives appended rows, so that when the gate compares two versions
    on one's held-out rows, the other has seldom trained on them. The rows with the lowest `keys` are held
    out; ratings give a key for each user.
    """
    if rows < _MIN_ROWS:
        raise InvalidInput(f"The data has {rows} rows, too few to learn from; give at least {_MIN_ROWS}.")
    most = min(_MAX_HELD_OUT, max(64, _MAX_HELD_OUT_CELLS // columns))
    if keys is None:
        keys = np.random.default_rng(_SPLIT_SEED).random(rows)
    else:  # users, each of whom may be one of the few that rated an item, so few can be spared
        most = min(most, max(24, rows // 30))
    held = min(most, max(1, round(rows * _HELD_OUT_SHARE)))
    order = keys.argsort()
    return np.sort(order[held:]), order[:held]


class Split(NamedTuple):
    """The indices of the training and the held-out rows, and the labels that a model is to predict."""

    train: np.ndarray
    held_out: np.ndarray
    targets: tuple[Target, ...]
    labels: np.ndarray  # (rows, targets), as `Targets` takes them

    @classmethod
    def unlabelled(cls, dataset: Dataset) -> Self:
        """The split for a method that predicts nothing."""
        rows, columns = dataset.values.shape
        return cls(*holdout_split(rows, columns, dataset.user_hashes), (), np.empty((rows, 0)))

    @classmethod
    def labelled(
        cls, dataset: Dataset, recipe: Recipe, earlier: Sequence[Target] = (), *, few_shot: bool = False
    ) -> Self:
        """The split for a predictor, whose classes begin with those of the `earlier` version's targets.

        A row with a scarce label is always trained on, even if it must be held out as well. For `few_shot`
        learning, every label is a class, and two rows are enough.
        """
        given = _label_columns(dataset, recipe)
        kinds = _image_kinds(dataset) | recipe.kind
        targets, labels = infer_targets(given, kinds, earlier, only_classes=few_shot)
        if few_shot and len(labels) < _MIN_ROWS:
            return cls(np.arange(len(labels)), np.arange(len(labels)), targets, labels)
        train, held_out = holdout_split(*dataset.values.shape)
        scarce = scarce_rows(targets, labels)[held_out]
        tested = held_out[~scarce] if (~scarce).sum() >= _MIN_HELD_OUT else held_out
        return cls(np.union1d(train, held_out[scarce]), tested, targets, labels)

    @classmethod
    def for_student(cls, dataset: Dataset, targets: Sequence[Target]) -> Self:
        """The split for a student. Labels only score it, apart from scarce ones, which its teacher saw."""
        labels = np.full((len(dataset.values), len(targets)), np.nan)
        for column, target in zip(labels.T, targets, strict=True):
            if target.column in dataset.labels:
                column[:] = encode_target(target, dataset.labels[target.column])
        labels[scarce_rows(targets, labels)] = np.nan
        return cls(*holdout_split(*dataset.values.shape), tuple(targets), labels)

    @property
    def is_labelled(self) -> np.ndarray:
        """`(rows,)`: whether each row has any label."""
        return np.isfinite(self.labels).sum(1) > 0

    @property
    def unseen_labels(self) -> np.ndarray:
        """The held-out rows' labels, with NaN for any row that is trained on too."""
        return np.where(np.isin(self.held_out, self.train)[:, None], np.nan, self.labels[self.held_out])

    def held_out_labels(self, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The held-out rows' cells of every label column. A prediction can be scored against any of them."""
        held = {column: cells[self.held_out] for column, cells in columns.items()}
        for target, unseen in zip(self.targets, self.unseen_labels.T, strict=True):
            if target.column in held:
                held[target.column] = np.where(np.isnan(unseen), np.array(None), held[target.column])
        return held

    def examples(
        self,
        kind: DataKind,
        dataset: Dataset,
        classes: np.ndarray | None,
        privileged: Tensor | None,
        shares_kind: bool,
    ) -> tuple[Examples, Examples]:
        """The training and the held-out examples. `classes` are the training rows' alone."""

        def part(rows: np.ndarray, classes: np.ndarray | None, labels: np.ndarray) -> Examples:
            examples = Examples.of(kind, dataset.values[rows], classes, labels)
            extra = None if privileged is None else privileged[rows]
            holders = None if dataset.holders is None else torch.from_numpy(dataset.holders[rows])
            return replace(examples, shares_kind=shares_kind, privileged=extra, holders=holders)

        training = part(self.train, classes, self.labels[self.train])
        return training, part(self.held_out, None, self.unseen_labels)


def without_privileged(dataset: Dataset, recipe: Recipe) -> Dataset:
    """`dataset` without its privileged columns, which are read as labels and are known only in training."""
    names, schema = privileged_columns(recipe.options), dataset.schema
    if names and schema.kind == "table":
        kept = [name for name in schema.labels if name not in names]
        columns = [column for column in schema.label_columns if column.name not in names]
        schema = schema.model_copy(update={"labels": kept, "label_columns": columns})
    labels = {name: cells for name, cells in dataset.labels.items() if name not in names}
    return replace(dataset, schema=schema, labels=labels) if names else dataset


def privileged_features(dataset: Dataset, recipe: Recipe) -> Tensor | None:
    """The privileged columns as a table's features, `(rows, width)`, or None if there are none."""
    if not (names := privileged_columns(recipe.options)):
        return None
    cells = pa.table({name: pa.array(dataset.labels[name], from_pandas=True) for name in names})
    kinds: dict[str, Any] = {name: kind for name, kind in recipe.kind.items() if name in names}
    table = load_dataset(cells, ReadOptions(kind=kinds))
    assert table.schema.kind == "table"
    for column in table.schema.left_out:
        raise InvalidOption(
            f"The privileged column {quoted(column.name)} is {column.reason}; drop it, or give its --kind."
        )
    kind, values = kind_of(table.schema), torch.from_numpy(table.values)
    kind.fit(values)
    features, observed = kind.cells(values)
    return features if observed is None or observed.all() else torch.cat([features, 1 - observed], 1)


def _label_columns(dataset: Dataset, recipe: Recipe) -> dict[str, np.ndarray]:
    """The label columns that were named; or else an image set's `labels`; or else all that the data has."""
    names = recipe.label or (["labels"] if "labels" in dataset.labels else list(dataset.labels))
    if not names:
        is_image = dataset.schema.kind == "image"
        where = "in subfolders, or as an array of an .npz file" if is_image else "in a column"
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
    if dataset.schema.kind != "image" or labels is None:
        return {}
    return {} if labels.dtype.kind == "f" and (labels % 1 > 0).any() else {"labels": "category"}
