"""The baseline for ratings: the mean, plus a bias for the user and one for the item (Koren, 2008)."""

from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_SWEEPS = 10
_PENALTIES = (1, 3, 10)


def rmse(predicted: ArrayLike, lines: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean(np.square(np.asarray(predicted) - lines.rating.to_numpy()))))


def best_biases(training: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """Predictions for the `asked` lines, with the penalties that do best on a tenth of `training`."""
    check = training.sample(frac=0.1, random_state=0)
    rest = training.drop(check.index)
    best = min(product(_PENALTIES, repeat=2), key=lambda pair: rmse(_biases(rest, check, *pair), check))
    return _biases(training, asked, *best)


def _biases(lines: pd.DataFrame, asked: pd.DataFrame, of_user: float, of_item: float) -> np.ndarray:
    """Alternating ridge regressions."""
    ratings, everyone = lines.rating.to_numpy(), pd.concat([lines, asked])
    users, items = (pd.factorize(everyone[column])[0] for column in ("userId", "movieId"))

    def fitted(ids: np.ndarray, others: np.ndarray, penalty: float) -> np.ndarray:
        own, size = ids[: len(lines)], ids.max() + 1
        totals = np.bincount(own, ratings - ratings.mean() - others[: len(lines)], size)
        return (totals / (np.bincount(own, minlength=size) + penalty))[ids]

    by_user = by_item = np.zeros(len(everyone))
    for _ in range(_SWEEPS):
        by_item = fitted(items, by_user, of_item)
        by_user = fitted(users, by_item, of_user)
    return (ratings.mean() + by_user + by_item)[len(lines) :].clip(ratings.min(), ratings.max())
