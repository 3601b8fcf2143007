"""Checks of a model that need no labels: rows are perturbed, and it must repair or detect that."""

from functools import partial
from typing import Any

import numpy as np

from ..api.operations import SCORE, GenerateOptions, ScoreOptions
from ..data.schema import Rows
from ..metrics.calendar import Calendar
from ..metrics.predictions import accuracy_score, roc_auc, root_mean_squared_error
from ..metrics.tables import TableScaler, imputation_errors, mask_cells, means_and_modes, shuffle_columns
from ..models.engine import Engine
from ..models.manifest import Manifest

_FAULT_SHIFT = 4  # standard deviations


def reasons(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Return the reasons that `score` gives for a table's encoded rows, as `Result` holds them."""
    return engine.answer(SCORE, Rows(rows, "arrays"), ScoreOptions(explain=True)).fields["reasons"]


def denoise(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Return encoded images or ratings with their noise removed and their missing cells imputed."""
    return engine.infer("denoise", ["outputs"], rows)["outputs"]


def fill(engine: Engine, rows: np.ndarray) -> np.ndarray:
    """Return encoded rows with their gaps filled and their given cells kept. A right blank stays NaN."""
    cells = rows[:, : engine.schema.width]
    return np.where(np.isnan(cells), denoise(engine, rows), cells)


def generate(engine: Engine, codes: np.ndarray | None = None, **options: Any) -> np.ndarray:
    """Return encoded rows: samples drawn with `GenerateOptions`, or the decoded `codes`."""
    chunks = engine.generate(GenerateOptions(**options), codes=codes)
    return np.concatenate([chunk.fields["outputs"] for chunk in chunks])


def calendar_of(manifest: Manifest, rows: np.ndarray) -> Calendar:
    """Return a table's `Calendar`. Format 1 does not say which dates advance, so there any may."""
    schema, advancing = manifest.data_schema, manifest.advancing
    assert schema.kind == "table"
    if manifest.format == 1:
        advancing = [
            each.name for each in schema.columns if each.kind == "datetime" and not each.is_time_of_day
        ]
    return Calendar.of(schema, advancing, rows)


def with_gaps(calendar: Calendar, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Hide some of a table's cells, but no text, and none that says when a row is."""
    masked = mask_cells(rows, random)
    shown = [*calendar.fixed, *calendar.schema.text_at, *range(calendar.schema.width, rows.shape[1])]
    masked[:, shown] = rows[:, shown]
    return masked


def filling_errors(
    engine: Engine, rows: np.ndarray, random: np.random.Generator
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the model's `imputation_errors` on a table's rows, and those of the means and modes.

    A date that advances is scored by its gap from another, so the baseline for it is the mean gap.
    """
    calendar = calendar_of(engine.manifest, rows)
    masked = with_gaps(calendar, rows, random)
    rows, masked, filled = map(calendar.relative, (rows, masked, fill(engine, masked)))
    scaler = TableScaler.of(calendar.schema, rows)
    errors = partial(imputation_errors, scaler, rows, masked)
    return errors(filled), errors(means_and_modes(scaler, rows))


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
    return roc_auc(*map(engine.anomaly_scores, (rows, shuffle_columns(engine.schema, rows, random))))


def fault_accuracy(
    engine: Engine, scaler: TableScaler, rows: np.ndarray, random: np.random.Generator
) -> float:
    """Shift one number in each row, and return how often that column is the first reason."""
    faulty, columns = rows.copy(), random.choice(np.flatnonzero(scaler.is_number), len(rows))
    cells = np.arange(len(rows)), columns
    shifts = random.choice([-_FAULT_SHIFT, _FAULT_SHIFT], len(rows)) * scaler.spread[columns]
    faulty[cells] = np.where(np.isnan(rows[cells]), scaler.centre[columns], rows[cells]) + shifts
    return accuracy_score(columns, reasons(engine, faulty)["column"][:, 0])
