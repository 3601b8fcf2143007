"""A table's encoded rows on a common scale, so that distances and errors can be summed over its columns."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from ..data.schema import Schema, TableSchema
from ..data.schema.column import CHOICE_KINDS
from ..data.schema.column_set import as_inputs
from .labels import value_counts
from .predictions import root_mean_squared_error

MASKED_SHARE = 0.15
_ONE_HOT_VALUES = 30  # the commonest of each category


@dataclass(frozen=True)
class TableScaler:
    """Each column's type, mean and standard deviation. All three are `(columns,)`. It reads no n-grams."""

    is_number: np.ndarray  # the others are categories and booleans
    centre: np.ndarray
    spread: np.ndarray  # 1 for a constant column

    @classmethod
    def of(cls, schema: TableSchema, rows: np.ndarray) -> Self:
        """Fit to encoded rows, ignoring missing cells."""
        is_number = np.array([column.kind not in CHOICE_KINDS for column in schema.columns])
        given = np.ma.masked_invalid(rows[:, : schema.width])
        spread = np.ma.filled(given.std(0), 0)
        return cls(is_number, np.ma.filled(given.mean(0), 0), np.where(spread > 0, spread, 1))

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return the number columns, standardised, with 0 for a missing cell."""
        return np.nan_to_num((rows[:, : len(self.centre)] - self.centre) / self.spread)[:, self.is_number]

    def categories(self, rows: np.ndarray) -> np.ndarray:
        """Return the other columns' indices, with -1 for a missing cell."""
        return np.nan_to_num(rows[:, np.flatnonzero(~self.is_number)], nan=-1).astype(np.int16)

    def nearest_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return each row's distance to the nearest of `others`. Categories that differ are 1 apart."""
        numbers, categories = self.numbers(others), self.categories(others).T.copy()
        norms, squares = np.square(numbers).sum(1), []
        for chunk in np.array_split(rows, -(-len(rows) // 64)):
            own = self.numbers(chunk)
            mismatches = np.zeros((len(chunk), len(others)), np.int16)
            for mine, theirs in zip(self.categories(chunk).T, categories, strict=True):
                mismatches += mine[:, None] != theirs
            squares.append((norms - 2 * own @ numbers.T + mismatches).min(1) + np.square(own).sum(1))
        return np.sqrt(np.concatenate(squares).round(9).clip(min=0))


def raw_features(schema: Schema, rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Turn encoded rows into features `(rows, features)` with no model: the baseline for a model's codes.

    A table is standardised and one-hot encoded as fitted on the `reference` rows, so that categories that
    differ are 1 apart. A column of two values is a single feature, so its cells may be shares from 0 to 1.
    A text is its n-grams.
    """
    if schema.kind != "table":
        return np.nan_to_num(rows)
    scaler, rows = TableScaler.of(schema, reference), as_inputs(rows, schema.input_width)
    parts, columns = [scaler.numbers(rows)], zip(rows.T, reference.T, scaler.centre, strict=False)
    for cells, seen, centre in compress(columns, ~scaler.is_number):
        if len(counts := value_counts(seen)) <= 2:
            parts.append(np.where(cells >= 0, cells, centre)[:, None])
        else:
            parts.append((cells[:, None] == np.argsort(-counts)[:_ONE_HOT_VALUES]) / np.sqrt(2))
    parts.append(np.nan_to_num(rows[:, schema.width :]))
    return np.hstack(parts, dtype=np.float32)


def subsample(rows: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of `rows`, the same ones each time."""
    return rows if len(rows) <= count else rows[np.random.default_rng(0).choice(len(rows), count, False)]


def shuffle_columns(schema: Schema, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return rows whose cells each come from a different one of `rows`. Texts stay with their n-grams."""
    shuffled = random.permuted(rows, axis=0)
    if schema.kind == "table" and schema.text_at:
        places = [*schema.text_at, *range(schema.width, rows.shape[1])]
        shuffled[:, places] = random.permutation(rows[:, places])
    return shuffled


def mask_cells(rows: np.ndarray, random: np.random.Generator, share: float = MASKED_SHARE) -> np.ndarray:
    """Hide a random `share` of the cells."""
    return np.where(random.random(rows.shape) < share, np.nan, rows)


def imputation_errors(
    scaler: TableScaler, rows: np.ndarray, masked: np.ndarray, imputed: np.ndarray
) -> dict[str, float]:
    """Score the cells of `rows` that `masked` lacks: numbers by standardised RMSE, others by error rate.

    A cell that is blank in `rows` is not scored. A number that is wrongly left blank counts as the mean.
    """
    hidden = np.isnan(masked) & ~np.isnan(rows)
    guesses = np.where(np.isnan(imputed), scaler.centre, imputed)
    residuals = ((guesses - rows) / scaler.spread)[hidden & scaler.is_number]
    wrong = (imputed != rows)[hidden & ~scaler.is_number]
    errors = {"number_error": root_mean_squared_error(residuals, 0)} if len(residuals) else {}
    return errors | ({"wrong_categories": float(wrong.mean())} if len(wrong) else {})


def means_and_modes(scaler: TableScaler, rows: np.ndarray) -> np.ndarray:
    """Return the baseline imputation, `(columns,)`: each number's mean and each category's mode."""
    values = scaler.centre.copy()
    values[~scaler.is_number] = [value_counts(cells, 1).argmax() for cells in scaler.categories(rows).T]
    return values
