"""Trials that need no labels: rows are damaged in a known way, and the model must mend or notice that."""

import numpy as np

from ..metrics.agreement import roc_auc
from ..metrics.table_space import TableSpace
from ..models.engine import Engine

HIDDEN_SHARE = 0.15
_SHIFT = 4  # standard deviations


def scores(engine: Engine, rows: np.ndarray) -> np.ndarray:
    return engine.infer("reconstruct", ["anomaly_scores"], rows)["anomaly_scores"]


def holed(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(rows.shape) < HIDDEN_SHARE, np.nan, rows)


def filled(engine: Engine, rows: np.ndarray) -> np.ndarray:
    return engine.infer("denoise", ["outputs"], rows)["outputs"]


def filling_errors(
    space: TableSpace, rows: np.ndarray, given: np.ndarray, guesses: np.ndarray
) -> dict[str, float]:
    """Over the cells of `rows` that `given` lacks: the numbers' root mean square miss, in standard
    deviations, and the share of categories that are wrong."""
    asked = np.isnan(given) & ~np.isnan(rows)
    misses = ((guesses - rows) / space.spread)[asked & space.is_number]
    wrong = (guesses != rows)[asked & ~space.is_number]
    errors = {"number_error": float(np.sqrt(np.mean(misses**2)))} if len(misses) else {}
    return errors | ({"wrong_categories": float(wrong.mean())} if len(wrong) else {})


def rating_errors(engine: Engine, users: np.ndarray, random: np.random.Generator) -> dict[str, float]:
    """The root mean square miss on hidden ratings, and that of each user's own mean."""
    given = holed(users, random)
    means = np.ma.masked_invalid(given).mean(1, keepdims=True).filled(np.nan)
    asked = np.isnan(given) & ~np.isnan(users) & ~np.isnan(means)
    guesses = {"rmse": filled(engine, given), "baseline": means} if asked.any() else {}
    errors = {name: float(np.sqrt(np.square(own - users)[asked].mean())) for name, own in guesses.items()}
    return errors | {"ratings": int(asked.sum())}


def plain_guesses(space: TableSpace, rows: np.ndarray) -> np.ndarray:
    """`(columns,)`: each number's mean and each category's commonest value."""
    guesses = space.centre.copy()
    guesses[~space.is_number] = [
        np.bincount(own[own >= 0], minlength=1).argmax() for own in space.categories(rows).T
    ]
    return guesses


def mismatched(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Local anomalies: each cell is ordinary, but comes from another row."""
    return random.permuted(rows, axis=0)


def mismatched_auc(engine: Engine, rows: np.ndarray, random: np.random.Generator) -> float:
    return roc_auc(scores(engine, rows), scores(engine, mismatched(rows, random)))


def faults_named(engine: Engine, space: TableSpace, rows: np.ndarray, random: np.random.Generator) -> float:
    """The share of rows, each with one number shifted, in which that column has the largest error."""
    faulty, at = rows.copy(), random.choice(np.flatnonzero(space.is_number), len(rows))
    cells = np.arange(len(rows)), at
    shifts = random.choice([-_SHIFT, _SHIFT], len(rows)) * space.spread[at]
    faulty[cells] = np.where(np.isnan(rows), space.centre, rows)[cells] + shifts
    errors = engine.infer("reconstruct", ["column_errors"], faulty)["column_errors"]
    return float(np.mean(errors.argmax(1) == at))
