"""The quality of synthetic rows: fidelity by column and by pair, use as training data, and memorisation.

Every set of rows here is encoded, `(rows, columns)`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..data.schema import TableSchema
from .distributions import ks_distance, total_variation_distance
from .labels import top_indices, value_counts
from .predictions import roc_auc
from .tables import TableScaler, subsample

MEMORISATION_ROWS = 1000
_MAX_TRAINING_CELLS = 2**20  # of the rows that distances are measured to
_HASH_CHUNK_ROWS = 8192
_CORRELATED_VALUES = 8  # the commonest of each category
_MAX_FEATURES = 500


def column_distances(scaler: TableScaler, real: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Return `(columns,)`, from 0 to 1: a number's KS distance, and a category's total variation distance."""
    distances = np.zeros(len(scaler.is_number))
    for at, is_number in enumerate(scaler.is_number):
        first, second = (rows[~np.isnan(rows[:, at]), at] for rows in (real, samples))
        if len(first) and len(second):
            distances[at] = (ks_distance if is_number else total_variation_distance)(first, second)
    return distances


class Correlations(NamedTuple):
    """Pearson's r for each pair of features. A feature is a number column or one value of a category."""

    real: np.ndarray  # (pairs,)
    samples: np.ndarray  # (pairs,)
    columns: np.ndarray  # (pairs, 2): the columns that the two features come from


def correlations(scaler: TableScaler, real: np.ndarray, samples: np.ndarray) -> Correlations:
    """Correlate the same features in both sets of rows."""
    common = [top_indices(value_counts(cells), _CORRELATED_VALUES) for cells in scaler.categories(real).T]
    repeated = np.flatnonzero(~scaler.is_number).repeat([len(values) for values in common] or 0)
    columns = np.concatenate([np.flatnonzero(scaler.is_number), repeated])[:_MAX_FEATURES]
    pairs = np.triu_indices(len(columns), 1)

    def correlate(rows: np.ndarray) -> np.ndarray:
        categories = zip(scaler.categories(rows).T, common, strict=True)
        one_hot = [cells[:, None] == values for cells, values in categories]
        features = np.hstack([scaler.numbers(rows), *one_hot])[:, :_MAX_FEATURES]
        features = (features - features.mean(0)) / features.std(0).clip(min=1e-9)
        return (features.T @ features / len(rows))[pairs]

    return Correlations(correlate(real), correlate(samples), columns[np.stack(pairs, 1)])


def correlation_distance(scaler: TableScaler, real: np.ndarray, samples: np.ndarray) -> float:
    """Return the mean absolute difference between the two sets' `correlations`."""
    pairs = correlations(scaler, real, samples)
    return float(np.abs(pairs.real - pairs.samples).mean()) if len(pairs.real) else 0.0


def downstream_auc(train: np.ndarray, test: np.ndarray, target: int) -> float:
    """Train gradient boosting to predict the column `target`, and return its one-vs-rest ROC AUC on `test`.

    With synthetic `train` rows this is "train on synthetic, test on real" (TSTR). It needs scikit-learn.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    train, test = (rows[~np.isnan(rows[:, target])] for rows in (train, test))
    truth, inputs = test[:, target], ~np.isnan(train).all(0) & (np.arange(test.shape[1]) != target)
    if min(len(np.unique(rows[:, target])) for rows in (train, test)) < 2:
        return 0.5
    settings: dict[str, Any] = {"early_stopping": False, "random_state": 0}
    classifier: Any = HistGradientBoostingClassifier(**settings).fit(train[:, inputs], train[:, target])
    scores = dict(zip(classifier.classes_, classifier.predict_proba(test[:, inputs]).T, strict=True))
    aucs = [
        roc_auc(scores[value][truth != value], scores[value][truth == value]) if value in scores else 0.5
        for value in np.unique(truth)
    ]
    return float(np.mean(aucs))


def memorisation_scores(
    schema: TableSchema, training: np.ndarray, samples: np.ndarray, held_out: np.ndarray
) -> dict[str, float | None]:
    """Measure whether samples lie nearer to the training rows than held-out rows do. It proves no privacy.

    The scores are the median distance to the closest record (DCR), and the share of exact copies.
    """
    training, held_out = training[:, : schema.width], held_out[:, : schema.width]
    compared = subsample(training, max(500, _MAX_TRAINING_CELLS // schema.width))
    scaler, known = TableScaler.of(schema, compared), row_hashes(training)
    synthetic, real = (
        float(np.median(scaler.nearest_distances(subsample(rows, MEMORISATION_ROWS), compared)))
        for rows in (samples, held_out)
    )
    return {
        "distance": synthetic,
        "held_out_distance": real,
        "distance_ratio": synthetic / real if real else None,
        "exact": float(np.isin(row_hashes(samples), known).mean()),
        "held_out_exact": float(np.isin(row_hashes(held_out), known).mean()),
    }


def row_hashes(rows: np.ndarray) -> np.ndarray:
    """Return a 64-bit hash of each row."""
    weights = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = []
    for start in range(0, len(rows), _HASH_CHUNK_ROWS):
        chunk = rows[start : start + _HASH_CHUNK_ROWS].astype(np.float64)
        bits = np.where(np.isnan(chunk), np.inf, chunk + 0.0).view(np.uint64)  # one NaN, and one zero
        # Round numbers differ only in their high bits, which the product would overflow away.
        hashes.append((bits ^ (bits >> np.uint64(32))) @ weights)
    return np.concatenate(hashes)
