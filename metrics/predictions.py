"""Scores of predictions against labels: accuracy, ROC AUC, Cohen's kappa, RMSE and R²."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..api.targets import Target
from .labels import UNLABELLED, encode_labels


def accuracy_score(truth: np.ndarray, predicted: np.ndarray | float) -> float:
    """Return the share of predictions that equal the truth."""
    return float(np.mean(truth == predicted))


def cohen_kappa_score(first: np.ndarray, second: np.ndarray) -> float:
    """Return how far two sets of classes agree, where 0 is chance and 1 is complete."""
    chance = sum(np.mean(first == value) * np.mean(second == value) for value in np.unique(first))
    return 1.0 if chance == 1 else float((accuracy_score(first, second) - chance) / (1 - chance))


def roc_auc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """Return the chance that a positive's score is above a negative's. A tie counts half."""
    negatives = np.sort(negatives)
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def root_mean_squared_error(truth: np.ndarray, predicted: np.ndarray | float) -> float:
    """Return the RMSE over the cells in which neither side is NaN."""
    return float(np.sqrt(np.nanmean(np.square(predicted - truth))))


def r2_score(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return the share of the truth's variance that the predictions explain."""
    return float(1 - np.mean(np.square(predicted - truth)) / max(truth.var(), 1e-300))


def prediction_scores(
    target: Target, truth: np.ndarray, predicted: np.ndarray, constant: float
) -> dict[str, Any]:
    """Score one target's labelled rows, `(rows,)`. The baseline predicts `constant` for every row."""
    if target.classes:
        scores = {"accuracy": accuracy_score(truth, predicted), "baseline": accuracy_score(truth, constant)}
    else:
        scores = {
            "rmse": root_mean_squared_error(truth, predicted),
            "r2": r2_score(truth, predicted) if truth.var() else None,
            "baseline": root_mean_squared_error(truth, constant),
        }
    return {**scores, "rows": len(truth)}


class LabelledPredictions(NamedTuple):
    """One target's predictions for the rows that have its label. A class is an index into `classes`."""

    target: Target
    truth: np.ndarray
    predicted: np.ndarray
    classes: list[str]  # the target's, and then any that the model has never seen

    def scores(self) -> dict[str, Any]:
        """Score them against a baseline of these rows' commonest class, or their mean."""
        constant = np.bincount(self.truth).argmax() if self.classes else self.truth.mean()
        scores = prediction_scores(self.target, self.truth, self.predicted, float(constant))
        return {name: score for name, score in scores.items() if score is not None}


def match_labels(
    targets: Sequence[Target], predictions: np.ndarray, labels: Mapping[str, np.ndarray]
) -> dict[str, LabelledPredictions]:
    """Pair a graph's predictions `(rows, targets)` with the user's labels, for each target that has some."""
    matched = {}
    for target, predicted in zip(targets, predictions.T, strict=True):
        values, indices = encode_labels(labels.get(target.column, np.empty(0)))
        if not target.classes:  # text among numbers counts as no label
            values = [np.nan if isinstance(value, str) else value for value in values]
            truth = np.array([*values, np.nan], float)[indices]
            if (known := ~np.isnan(truth)).any():
                matched[target.column] = LabelledPredictions(target, truth[known], predicted[known], [])
        elif (known := indices != UNLABELLED).any():
            # Compared as text, since the class 3 is text in a folder's name and a number in an array.
            classes = list(dict.fromkeys(map(str, [*target.classes, *values])))
            index = {name: at for at, name in enumerate(classes)}
            truth = np.array([index[str(value)] for value in values])[indices[known]]
            predicted = predicted[known].round().astype(np.int64)
            matched[target.column] = LabelledPredictions(target, truth, predicted, classes)
    return matched
