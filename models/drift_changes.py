"""Says how the columns of recent traffic have changed: which way, how far, and in which categories."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any

import numpy as np

from ..data.schema import Column, Schema
from .drift import Baseline, CategoryShare, ColumnShift, Drift, Quantiles, monitored_features
from .formatting import join_words, percent, quote, rounded_text

_LEVELS = np.array([0.1, 0.5, 0.9])  # of `Quantiles`. Each is an edge of the baseline's bins
_STEP, _HALF_BINS = 1 / 32, 768  # so a bin is 3% of its distance wide, out to 1e10 times the scale
_MIN_MOVE = 0.1  # of the distance between the training quantiles, for the median to count as moved
_MIN_STRETCH = 1.25  # of that distance, for a column to count as wider or narrower
_MIN_SHARE_CHANGE = 0.02  # for a category or the blanks to be mentioned
_MENTIONED = 3  # categories of each sort, in a sentence


class QuantileSketch:
    """Estimates the quantiles of numbers, dates and durations from counts, which can be summed and decayed.

    The baseline's last bin holds everything above the training rows, so it cannot tell how far a column has
    gone. These bins are even in the arcsinh of the distance from the training median.
    """

    def __init__(self, schema: Schema, baseline: Baseline) -> None:
        self._schema = schema
        self.training = {
            column.name: quantiles
            for at, column in compared_columns(schema, baseline).items()
            if column.is_ordered and len(quantiles := baseline.quantiles(at, _LEVELS))
        }
        self._rows = {name: row for row, name in enumerate(self.training)}
        self.shape = len(self.training), 2 * _HALF_BINS + 1

    def count(self, values: np.ndarray) -> np.ndarray:
        """Count encoded rows into `(columns, bins)`."""
        counts, features = np.zeros(self.shape, np.float32), monitored_features(self._schema, values)
        for name, row in self._rows.items():
            (centre, scale), cells = self._axis(name), features[name]
            steps = np.rint(np.arcsinh((cells[~np.isnan(cells)] - centre) / scale) / _STEP)
            bins = steps.clip(-_HALF_BINS, _HALF_BINS).astype(np.intp) + _HALF_BINS
            counts[row] = np.bincount(bins, minlength=self.shape[1])
        return counts

    def quantiles(self, name: str, counts: np.ndarray) -> np.ndarray | None:
        """A column's quantiles, with only the digits that the bins support. None if it was or is blank."""
        if name not in self._rows or (totals := counts[self._rows[name]].cumsum(dtype=np.float64))[-1] < 1:
            return None
        steps, (centre, scale) = totals.searchsorted(_LEVELS * totals[-1]) - _HALF_BINS, self._axis(name)
        values, widths = centre + scale * np.sinh(steps * _STEP), scale * np.cosh(steps * _STEP) * _STEP
        return np.array(
            [round(own, -floor(log10(2 * width))) for own, width in zip(values, widths, strict=True)]
        )

    def _axis(self, name: str) -> tuple[float, float]:
        low, median, high = self.training[name]
        return median, (high - low) / 4 or abs(median) / 100 or 0.01


def compared_columns(schema: Schema, baseline: Baseline) -> dict[int, Column]:
    """By position, the columns whose values may be described: no calendar, identifier or text."""
    if schema.kind != "table":
        return {at: Column(name=name, kind="number") for at, name in enumerate(baseline.names)}
    columns = enumerate(schema.columns)
    return {at: own for at, own in columns if at not in schema.private_at and not baseline.advances(own)}


def describe_changes(
    drift: Drift,
    schema: Schema,
    baseline: Baseline,
    counts: np.ndarray,
    sketch: tuple[QuantileSketch, np.ndarray],
    new_categories: Mapping[str, Mapping[str, float]],
) -> None:
    """Fill in each of `drift`'s columns. `new_categories` has, by column, the count of each one's rows."""
    if drift.status == "too few rows":
        return
    (estimator, fine_counts), compared = sketch, compared_columns(schema, baseline)
    then, now = baseline.histograms(np.array(baseline.counts)), baseline.histograms(counts)
    for at, shift in enumerate(drift.columns):
        phrases, column = [], compared.get(at)
        if column and column.values:
            new = {name: rows / now.rows for name, rows in new_categories.get(column.name, {}).items()}
            before, after = then.columns[at] / then.rows, now.columns[at] / now.rows
            phrases += _compare_categories(shift, column, baseline.category_bins(at), before, after, new)
        elif column and (recent := estimator.quantiles(column.name, fine_counts)) is not None:
            phrases += _compare_quantiles(shift, column, estimator.training[column.name], recent)
        if shift.drifted and abs(shift.missing - shift.training_missing) >= _MIN_SHARE_CHANGE:
            phrases.append(_share_change("Blanks", shift.training_missing, shift.missing))
        if shift.drifted and not phrases:
            phrases.append("Its values are spread differently, with no one large change")
        shift.change = " ".join(f"{phrase}." for phrase in phrases) or None


def _compare_quantiles(
    shift: ColumnShift, column: Column, before: np.ndarray, after: np.ndarray
) -> list[str]:
    """Set the quantiles and the direction, and return the latter in words."""
    before, after = _tidy(column, before), _tidy(column, after)
    if column.summary:  # the baseline's median is a sample's, and may lie between two cells
        before[1] = column.typical
    shift.training_quantiles, shift.quantiles = (_as_cells(column, own) for own in (before, after))
    if not shift.drifted:
        return []
    old, new = ([_as_text(column, value) for value in own.tolist()] for own in (before, after))
    moves, spread, new_spread = after - before, before[2] - before[0], after[2] - after[0]
    up, down = {"datetime": ("Later", "Earlier"), "duration": ("Longer", "Shorter")}.get(
        column.kind, ("Higher", "Lower")
    )
    most = f"the middle 80% was {old[0]} to {old[2]}, and is now about {new[0]} to {new[2]}"
    has_moved = abs(moves[1]) > _MIN_MOVE * spread
    is_two_sided = moves[0] * moves[2] < 0 and np.abs(moves).argmin() == 1  # the median moved least
    if has_moved and not is_two_sided:
        shift.direction = "higher" if moves[1] > 0 else "lower"
        return [f"{up if moves[1] > 0 else down}: the median went from {old[1]} to about {new[1]}"]
    if new_spread > _MIN_STRETCH * spread or _MIN_STRETCH * new_spread < spread:
        shift.direction = "wider" if new_spread > spread else "narrower"
        return [f"{shift.direction.capitalize()}: {most}"]
    return []


def _compare_categories(
    shift: ColumnShift,
    column: Column,
    bins: dict[int, int],
    before: np.ndarray,
    after: np.ndarray,
    new: dict[str, float],
) -> list[str]:
    """Set the categories' shares from those of their `bins`, and return the largest changes in words."""
    known = [
        CategoryShare(value=column.choices[code], share=after[own], training_share=before[own])
        for code, own in bins.items()
    ]
    known.sort(key=lambda each: -abs(each.share - each.training_share))
    ranked = sorted(new.items(), key=lambda item: -item[1])
    shift.categories, shift.unknown = known, float(after[0])
    shift.new_categories = [
        CategoryShare(value=name, share=share, training_share=0) for name, share in ranked
    ]

    phrases = []
    if named := [f"{quote(name)} ({percent(share)})" for name, share in ranked]:
        phrases.append(f"New: {join_words(named, _MENTIONED + 1)}")
    if shift.drifted and (unnamed := after[0] - before[0] - sum(new.values())) >= _MIN_SHARE_CHANGE:
        phrases.append(f"{percent(unnamed)} of rows have {'other ' * bool(named)}values that it never saw")
    for each in known[:_MENTIONED] if shift.drifted else ():
        if abs(each.share - each.training_share) >= _MIN_SHARE_CHANGE:
            name = "Blank" if each.value is None else quote(each.value)
            phrases.append(_share_change(name, each.training_share, each.share))
    return phrases


def _share_change(subject: str, before: float, after: float) -> str:
    return f"{subject} {'rose' if after > before else 'fell'} from {percent(before)} to {percent(after)}"


def _tidy(column: Column, values: np.ndarray) -> np.ndarray:
    """Quantiles that are whole where the column is, and free of floating-point noise and of -0."""
    return np.array([float(f"{own:.13g}") if column.kind == "number" else round(own) for own in values]) + 0.0


def _as_cells(column: Column, values: np.ndarray) -> Quantiles:
    cells: list[Any] = column.to_cells(values.tolist())
    return Quantiles(p10=cells[0], median=cells[1], p90=cells[2])


def _as_text(column: Column, value: float) -> str | None:
    return rounded_text(column, value) if column.is_numeric else column.format_value(value)
