"""How much samples are like real rows: column by column, pair by pair, and as data to learn from."""

from typing import Any, NamedTuple

import numpy as np

from ..api.operations import GenerateOptions
from ..metrics.agreement import roc_auc
from ..metrics.table_space import TableSpace
from ..models.engine import Engine

_COMMON_VALUES = 8  # of each category, for correlations
_MOST_TERMS = 500


def drawn(engine: Engine, count: int, seed: int) -> np.ndarray:
    """Encoded samples, `(count, columns)`."""
    chunks = engine.generate(GenerateOptions(count=count, seed=seed))
    return np.concatenate([chunk.fields["outputs"] for chunk in chunks])


def column_gaps(space: TableSpace, real: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """`(columns,)`, from 0 to 1: a number's Kolmogorov-Smirnov distance, and a category's total variation."""
    gaps = np.zeros(len(space.is_number))
    for at, is_number in enumerate(space.is_number):
        seen, made = (rows[~np.isnan(rows[:, at]), at] for rows in (real, samples))
        if len(seen) and len(made):
            _, places = np.unique(np.concatenate([seen, made]), return_inverse=True)
            excess = np.bincount(places, np.repeat([1 / len(seen), -1 / len(made)], [len(seen), len(made)]))
            gaps[at] = np.abs(excess.cumsum()).max() if is_number else np.abs(excess).sum() / 2
    return gaps


class Correlations(NamedTuple):
    """Of each pair of terms, where a term is a number column or one common value of a category."""

    real: np.ndarray  # (pairs,)
    samples: np.ndarray  # (pairs,)
    columns: np.ndarray  # (pairs, 2): where the two terms come from


def correlations(space: TableSpace, real: np.ndarray, samples: np.ndarray) -> Correlations:
    common = [
        np.argsort(-np.bincount(own[own >= 0]), kind="stable")[:_COMMON_VALUES]
        for own in space.categories(real).T
    ]
    repeated = np.flatnonzero(~space.is_number).repeat([len(values) for values in common] or 0)
    columns = np.concatenate([np.flatnonzero(space.is_number), repeated])[:_MOST_TERMS]
    pairs = np.triu_indices(len(columns), 1)

    def of(rows: np.ndarray) -> np.ndarray:
        marks = [own[:, None] == values for own, values in zip(space.categories(rows).T, common, strict=True)]
        terms = np.hstack([space.numbers(rows), *marks])[:, :_MOST_TERMS]
        terms = (terms - terms.mean(0)) / terms.std(0).clip(min=1e-9)
        return (terms.T @ terms / len(rows))[pairs]

    return Correlations(of(real), of(samples), columns[np.stack(pairs, 1)])


def correlation_gap(space: TableSpace, real: np.ndarray, samples: np.ndarray) -> float:
    """The mean difference between the two sets' correlations, among numbers and common categories."""
    found = correlations(space, real, samples)
    return float(np.abs(found.real - found.samples).mean()) if len(found.real) else 0.0


def learned_auc(lessons: np.ndarray, tests: np.ndarray, target: int) -> float:
    """The ROC AUC on `tests` of gradient boosting that learned the column `target` from `lessons`.

    It is the mean over the classes, each against the rest. It needs scikit-learn.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    lessons, tests = (rows[~np.isnan(rows[:, target])] for rows in (lessons, tests))
    truth, inputs = tests[:, target], ~np.isnan(lessons).all(0) & (np.arange(tests.shape[1]) != target)
    if min(len(np.unique(rows[:, target])) for rows in (lessons, tests)) < 2:
        return 0.5
    settings: dict[str, Any] = {"early_stopping": False, "random_state": 0}
    learner: Any = HistGradientBoostingClassifier(**settings)
    learner.fit(lessons[:, inputs], lessons[:, target])
    chances = dict(zip(learner.classes_, learner.predict_proba(tests[:, inputs]).T, strict=True))
    return float(
        np.mean(
            [
                roc_auc(chances[value][truth != value], chances[value][truth == value])
                if value in chances
                else 0.5
                for value in np.unique(truth)
            ]
        )
    )
