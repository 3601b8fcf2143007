"""Checks of a model that need no labels: rows are perturbed, and it must repair or detect that."""

from typing import Any

import numpy as np

from ..api.operations import GenerateOptions
from ..metrics.predictions import accuracy_score, roc_auc, root_mean_squared_error
from ..metrics.tables import TableScaler
from ..models.engine import Engine

MASKED_SHARE = 0.15
_FAULT_SHIFT = 4  # standard deviations


def anomaly_scores(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Return each encoded row's anomaly score."""
    return engine.infer("reconstruct", ["anomaly_scores"], rows)["anomaly_scores"]


def denoise(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Return encoded rows with their noise removed and their missing cells imputed."""
    return engine.infer("denoise", ["outputs"], rows)["outputs"]


def generate(engine: Engine, codes: np.ndarray | None = None, **options: Any) -> np.ndarray:
    """Return encoded rows: samples drawn with `GenerateOptions`, or the decoded `codes`."""
    chunks = engine.generate(GenerateOptions(**options), codes=codes)
    return np.concatenate([chunk.fields["outputs"] for chunk in chunks])


def mask_cells(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Hide a random `MASKED_SHARE` of the cells."""
    return np.where(random.random(rows.shape) < MASKED_SHARE, np.nan, rows)


def rating_errors(engine: Engine, users: np.ndarray, random: np.random.Generator) -> dict[str, float]:
    """Return the RMSE on hidden ratings, that of each user's own mean, and how many were hidden."""
    masked = mask_cells(users, random)
    means = np.ma.masked_invalid(masked).mean(1, keepdims=True).filled(np.nan)
    hidden = np.isnan(masked) & ~np.isnan(users) & ~np.isnan(means)
    truth = np.where(hidden, users, np.nan)
    guesses = {"rmse": denoise(engine, masked), "baseline": means} if hidden.any() else {}
    errors = {name: root_mean_squared_error(truth, guess) for name, guess in guesses.items()}
    return errors | {"ratings": int(hidden.sum())}


def shuffled_rows_auc(engine: Engine, rows: np.ndarray, random: np.random.Generator) -> float:
    """Return the ROC AUC of the anomaly score on rows whose cells each come from a different real row."""
    return roc_auc(anomaly_scores(engine, rows), anomaly_scores(engine, random.permuted(rows, axis=0)))


def fault_accuracy(
    engine: Engine, scaler: TableScaler, rows: np.ndarray, random: np.random.Generator
) -> float:
    """Shift one number in each row, and return how often that column gets the largest error."""
    faulty, columns = rows.copy(), random.choice(np.flatnonzero(scaler.is_number), len(rows))
    cells = np.arange(len(rows)), columns
    shifts = random.choice([-_FAULT_SHIFT, _FAULT_SHIFT], len(rows)) * scaler.spread[columns]
    faulty[cells] = np.where(np.isnan(rows), scaler.centre, rows)[cells] + shifts
    errors = engine.infer("reconstruct", ["column_errors"], faulty)["column_errors"]
    return accuracy_score(columns, errors.argmax(1))
