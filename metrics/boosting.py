"""Gradient-boosted trees on histograms (Friedman 2001; Chen and Guestrin 2016), for two classes.

The serving image has no scikit-learn, and the boosting libraries all bring SciPy's 130 MB with them.
"""

from typing import NamedTuple

import numpy as np

_FOLDS = 3
_TREES, _DEPTH, _LEARNING_RATE = 40, 4, 0.3
_L2 = 10.0  # on a leaf's value, which keeps a tree from fitting a handful of rows
_QUANTILES = 31
_BINS = 2 * _QUANTILES + 2  # below, at and between the quantiles, and one for missing values
_TREE_FEATURES = 32  # each tree sees at most so many, drawn at random


class CrossValidation(NamedTuple):
    """What classifiers say of the rows that they did not learn from."""

    logits: np.ndarray  # (rows,)
    gains: np.ndarray  # (features,): how far the splits on each lowered the training loss


def cross_validate(features: np.ndarray, is_positive: np.ndarray) -> CrossValidation:
    """Score each row by trees that are fitted to others. `features` is `(rows, features)`, with any NaN."""
    random, binned = np.random.default_rng(0), np.stack([_bin(cells) for cells in features.T])
    order = np.lexsort([random.random(len(features)), is_positive])  # so that each fold has both classes
    logits, gains = np.zeros(len(features)), np.zeros(len(binned))
    for fold in range(_FOLDS):
        tested = order[fold::_FOLDS]
        trained = np.setdiff1d(order, tested)
        rows = np.concatenate([trained, tested])
        scores, own_gains = _boost(binned[:, rows], is_positive[trained], random)
        logits[tested], gains = scores[len(trained) :], gains + own_gains
    return CrossValidation(logits, gains)


def _bin(cells: np.ndarray) -> np.ndarray:
    """Each cell's bin. A value that many rows share is a quantile, and so has a bin of its own."""
    is_given = ~np.isnan(cells)
    if not is_given.any():
        return np.zeros(len(cells), np.intp)
    shares = np.linspace(0.005, 0.995, _QUANTILES)
    edges = np.unique(np.quantile(cells[is_given], shares, method="lower"))
    return np.where(is_given, 1 + edges.searchsorted(cells, "left") + edges.searchsorted(cells, "right"), 0)


def _boost(binned: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> CrossValidation:
    """Fit the first rows of `binned`, `(features, rows)`, to `targets`. The rest only go down the trees."""
    count, rows = len(targets), np.arange(binned.shape[1])
    logits, gains = np.full(len(rows), np.log(targets.mean() / (1 - targets.mean()))), np.zeros(len(binned))
    for _ in range(_TREES):
        chosen = random.permutation(len(binned))[:_TREE_FEATURES]
        probabilities = 1 / (1 + np.exp(-logits[:count]))
        derivatives = targets - probabilities, probabilities * (1 - probabilities)
        own, nodes = binned[chosen], np.zeros(len(rows), np.intp)
        for depth in range(_DEPTH):
            feature, threshold, gain = _best_splits(own[:, :count], nodes[:count], 2**depth, derivatives)
            nodes = 2 * nodes + (own[feature[nodes], rows] > threshold[nodes])
            np.add.at(gains, chosen[feature], gain)
        residuals, hessians = (np.bincount(nodes[:count], each, 2**_DEPTH) for each in derivatives)
        logits += _LEARNING_RATE * (residuals / (hessians + _L2))[nodes]
    return CrossValidation(logits, gains)


def _best_splits(
    binned: np.ndarray, nodes: np.ndarray, count: int, derivatives: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `count` nodes: the feature to split on, the last bin that goes left, and the gain."""
    places = binned + _BINS * nodes
    sums = np.array([[np.bincount(own, each, count * _BINS) for own in places] for each in derivatives])
    left = sums.reshape(2, -1, count, _BINS).swapaxes(1, 2).cumsum(-1)  # (2, nodes, features, bins)
    whole = left[..., -1:]

    def score(side: np.ndarray) -> np.ndarray:
        return np.square(side[0]) / (side[1] + _L2)

    gains = (score(left) + score(whole - left) - score(whole)).reshape(count, -1)
    return *np.divmod(gains.argmax(1), _BINS), gains.max(1)
