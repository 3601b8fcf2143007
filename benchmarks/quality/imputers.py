"""The peers that impute. Each takes a table and its encoded rows with gaps, and returns the rows filled."""

from itertools import product

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import KNNImputer

from latentry.metrics.tables import means_and_modes

from .tables import Table, one_hot_features, seen_codes

_TREES = 50
_ROUNDS = 6
_FITTED_ROUNDS = 2  # later rounds reuse the forests, as fitting takes nearly all the time


def knn_imputer(table: Table, masked: np.ndarray) -> np.ndarray:
    """scikit-learn's KNNImputer at its defaults, on standardised numbers and one-hots."""
    scaler, numbers = table.scaler, table.scaler.is_number
    training, rows = (one_hot_features(scaler, table.encoded, each) for each in (table.encoded, masked))
    features, codes = KNNImputer().fit(training).transform(rows), seen_codes(scaler, table.encoded)
    ends = np.cumsum([numbers.sum(), *map(len, codes)])
    standardised, *votes = np.split(features, ends[:-1], axis=1)
    filled = masked.copy()
    filled[:, numbers] = standardised * scaler.spread[numbers] + scaler.centre[numbers]
    for at, values, shares in zip(np.flatnonzero(~numbers), codes, votes, strict=True):
        filled[:, at] = values[shares.argmax(1)]
    return np.where(np.isnan(masked), filled, masked)


def miss_forest(table: Table, masked: np.ndarray) -> np.ndarray:
    """MissForest (Stekhoven and Bühlmann 2012): from means and modes, refill each column by a forest in turn.

    The forests also learn from the given cells of `masked`. Their trees are extremely randomised, which is
    quicker and imputes better. scikit-learn's IterativeImputer would regress on the categories' codes.
    """
    rows = np.vstack([table.encoded, masked])
    is_hidden, forests = np.isnan(rows), {}
    filled = np.where(is_hidden, means_and_modes(table.scaler, table.encoded), rows)
    for done, at in product(range(_ROUNDS), np.flatnonzero(is_hidden.any(0))):
        others, gaps = np.delete(filled, at, 1), is_hidden[:, at]
        if done < _FITTED_ROUNDS:
            kind = ExtraTreesRegressor if table.scaler.is_number[at] else ExtraTreesClassifier
            forest = kind(_TREES, max_features="sqrt", min_samples_split=5, n_jobs=-1, random_state=0)
            forests[at] = forest.fit(others[~gaps], rows[~gaps, at])
        filled[gaps, at] = forests[at].predict(others[gaps])
    return filled[len(table.encoded) :]


IMPUTERS = {"KNNImputer": knn_imputer, "MissForest": miss_forest}
