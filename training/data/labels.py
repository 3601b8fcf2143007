"""Turns label columns into a generator's classes or a predictor's targets. A label is never an input."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...api.errors import InvalidInput, InvalidOption, quoted
from ...data.readers.dataset import Dataset
from ...metrics.labels import MAX_CLASSES, UNLABELLED, encode_labels
from ...models.manifest import Condition, Target
from ..features.common_values import MIN_ROWS, common_values

_NUMERIC_KINDS = ("number", "integer", "duration")
_FEW_VALUES = 20  # whole numbers with no more values than this are classes
_MAX_PREDICTED_CLASSES = 4096
_MIN_ROWS_PER_CLASS = 1.5  # on average
_RARE_CLASS = 10  # rows
_FEW_LABELS = 200


def condition_on(
    column: str, dataset: Dataset, rows: np.ndarray, earlier: Sequence = ()
) -> tuple[Condition, np.ndarray]:
    """The classes that a generator can be asked for, and those of `rows`. The `earlier` ones come first.

    In a table, a class that is not common is none, since its samples would be copies of its few rows.
    """
    values, classes = encode_labels(dataset.labels[column][rows])
    if not 2 <= len(values) <= MAX_CLASSES:
        raise InvalidOption(
            f"The column {quoted(column)} has {len(values)} distinct values in the training rows; "
            f"condition on one with 2 to {MAX_CLASSES} classes."
        )
    if dataset.schema.kind == "table":
        holders = None if dataset.holders is None else dataset.holders[rows]
        common = common_values(np.where(classes == UNLABELLED, np.nan, classes), holders)[0].astype(int)
        if len(common) < 2:
            raise InvalidOption(
                f"The column {quoted(column)} has fewer than 2 classes of at least {MIN_ROWS} training rows "
                "from several holders of any identifier; condition on a coarser one."
            )
        values = [values[at] for at in common]
        classes = np.where(np.isin(classes, common), np.searchsorted(common, classes), UNLABELLED)
    ordered, classes = _reorder_classes([value for value in earlier if value in values], values, classes)
    return Condition(column=column, values=ordered), classes


def infer_targets(
    labels: Mapping[str, np.ndarray],
    kinds: Mapping[str, str],
    earlier: Sequence[Target] = (),
    *,
    only_classes: bool = False,
) -> tuple[tuple[Target, ...], np.ndarray]:
    """What to predict, and the rows' labels `(rows, targets)` as `Targets` takes them.

    `kinds` are those that the user gave. An `earlier` version's targets keep their type and class order.
    """
    before = {target.column: target for target in earlier}
    targets = []
    for column, cells in labels.items():
        values, classes = encode_labels(cells)
        if len(values) < 2:
            found = f"only the value {quoted(values[0])}" if values else "no values"
            raise InvalidInput(
                f"The label {quoted(column)} has {found}, so there is nothing to predict; give examples "
                "of at least two classes or numbers."
            )
        old = before.get(column)
        kind = kinds.get(column) or (old and ("category" if old.classes else "number"))
        if only_classes and kind is None and not any(type(value) is float for value in values):
            kind = "category"
        if not _is_classification(column, values, classes, kind):
            if only_classes:
                raise InvalidInput(
                    f"The label {quoted(column)} is a number, and prototypes are of classes; use --method "
                    f"transfer, or pass --kind {column}=category."
                )
            targets.append(Target(column=column))
            continue
        if old and (lost := [value for value in old.classes if value not in values]):
            raise InvalidInput(
                f"The class {quoted(lost[0])} of {quoted(column)} has no examples, and callers expect its "
                "probability; add some, or pass --fresh."
            )
        targets.append(
            Target(column=column, classes=_reorder_classes(old.classes if old else (), values, classes)[0])
        )
    return tuple(targets), np.stack([encode_target(target, labels[target.column]) for target in targets], 1)


def encode_target(target: Target, labels: np.ndarray) -> np.ndarray:
    """A column's labels as `Targets` takes them. One that `target` could never predict counts as none."""
    values, rows = encode_labels(labels)
    if target.classes:
        indices = {value: at for at, value in enumerate(target.classes)}
        numbers = [indices.get(value, np.nan) for value in values]
    else:
        numbers = [np.nan if isinstance(value, str) else value for value in values]
    return np.array([*numbers, np.nan], float)[rows]


def scarce_rows(targets: Sequence[Target], labels: np.ndarray) -> np.ndarray:
    """Whether each row has a label that training cannot spare: of a rare class, or one of few."""
    scarce = np.zeros(len(labels), bool)
    for target, column in zip(targets, labels.T, strict=True):
        known = ~np.isnan(column)
        if known.sum() < min(_FEW_LABELS, len(column) / 2):
            scarce |= known
        elif target.classes:
            classes = column[known].astype(int)
            scarce[known] |= np.bincount(classes)[classes] <= _RARE_CLASS
    return scarce


def _is_classification(column: str, values: list, classes: np.ndarray, kind: str | None) -> bool:
    """Whether a label column holds classes and not numbers. Raises if it can be neither."""
    is_numeric = all(type(value) in (int, float) for value in values)
    if kind in _NUMERIC_KINDS and not is_numeric:
        raise InvalidInput(f"The label {quoted(column)} holds text, so it is no {kind}; leave out its kind.")
    repeats = (classes != UNLABELLED).sum() / len(values)
    if kind is not None:
        has_classes = kind not in _NUMERIC_KINDS
    elif is_numeric and all(type(value) is int for value in values):
        has_classes = len(values) <= _FEW_VALUES and (values[-1] - values[0] <= _FEW_VALUES or repeats >= 3)
    else:
        has_classes = not is_numeric
        if has_classes and len(values) > _FEW_VALUES and repeats < _MIN_ROWS_PER_CLASS:
            raise InvalidInput(
                f"Most rows have a {quoted(column)} of their own, as of an identifier or a date; predict a "
                f"number or a coarser label, or pass --kind {column}=category if each is a class."
            )
    if not has_classes and not np.isfinite(np.array(values, float)).all():
        raise InvalidInput(f"The label {quoted(column)} holds an infinite number; blank it or mend it.")
    if has_classes and len(values) > _MAX_PREDICTED_CLASSES:
        raise InvalidInput(
            f"The label {quoted(column)} has {len(values):,} classes, past the limit of "
            f"{_MAX_PREDICTED_CLASSES:,}; check that it is not an identifier."
        )
    return has_classes


def _reorder_classes(earlier: Sequence, values: list, classes: np.ndarray) -> tuple[tuple, np.ndarray]:
    """The same classes, with the `earlier` ones first, so that each keeps its index."""
    ordered = (*earlier, *(value for value in values if value not in earlier))
    return ordered, np.array([*map(ordered.index, values), UNLABELLED])[classes]
