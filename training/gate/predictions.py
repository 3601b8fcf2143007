"""The gate's check of a model's predictions, against held-out labels and against the old version."""

import math
from typing import NamedTuple

import numpy as np

from ...api.errors import quoted
from ...api.targets import Target
from ...metrics.predictions import accuracy_score, cohen_kappa_score, r2_score

_MIN_LABELS = 10
# An error is a wrong class, or a squared error as a share of the labels' variance. Its mean may rise by a
# share of itself, plus an amount, plus two standard errors. These are the share and the amount.
_POOLED_TOLERANCE, _OLD_ROWS_TOLERANCE = (0.10, 0.01), (0.25, 0.05)
_STUDENT_TOLERANCE = 0.02  # a further amount
_MIN_FIDELITY = 0.90  # a student's agreement with its teacher
_MIN_KAPPA = 0.3


class PairedPredictions(NamedTuple):
    """Both versions' predictions of one target on the same rows, `(rows,)`, in the new one's classes."""

    target: Target
    old: np.ndarray
    new: np.ndarray
    truth: np.ndarray  # NaN for a row with no label

    def errors(self, variance: float) -> np.ndarray:
        """Return the old version's errors and the new one's, `(2, labelled rows)`."""
        residuals = (np.stack([self.old, self.new]) - self.truth)[:, ~np.isnan(self.truth)]
        return (residuals != 0).astype(float) if self.target.classes else residuals**2 / variance

    def agreement(self, *, beyond_chance: bool) -> float:
        """Score the new predictions against the old: accuracy or Cohen's kappa, or R² for numbers."""
        if not self.target.classes:
            return r2_score(self.old, self.new)
        if not beyond_chance:
            return accuracy_score(self.old, self.new)
        rows = np.isin(self.new, self.old)  # a row that has gone to a new class could not have agreed
        return cohen_kappa_score(self.old[rows], self.new[rows]) if rows.any() else 0.0


def compare_predictions(
    title: str, old_rows: PairedPredictions, new_rows: PairedPredictions, is_student: bool, mimics: bool
) -> tuple[bool, str]:
    """Return whether the new version may replace the one called `title`, and a sentence that says why.

    Either version may have been trained on the other's held-out rows, so the two sets count the same. The
    old one's also count alone, since they reveal labels that have since been shuffled or exchanged.
    """
    target, column = old_rows.target, quoted(old_rows.target.column)
    if mimics and (same := old_rows.agreement(beyond_chance=False)) < _MIN_FIDELITY:
        return False, f"It agrees with {title} on {column} by only {same:.1%}, under {_MIN_FIDELITY:.0%}"

    def scores(sets: list[np.ndarray]) -> str:
        before, after = 1 - _mean_errors(sets)
        measure, style = ("accuracy", ".1%") if target.classes else ("R²", ".3f")
        return f"Its {measure} for {column} is {after:{style}} against {title}'s {before:{style}}"

    truths = np.concatenate([old_rows.truth, new_rows.truth])
    variance = max(float(np.nanvar(truths)), 1e-300) if np.isfinite(truths).any() else 1.0
    old, new = old_rows.errors(variance), new_rows.errors(variance)
    if old.shape[1] >= _MIN_LABELS:
        if _is_worse([old], *_OLD_ROWS_TOLERANCE):
            return False, f"{scores([old])} on that version's rows, which is clearly worse"
    elif len(old_rows.old) >= _MIN_LABELS and (same := old_rows.agreement(beyond_chance=True)) < _MIN_KAPPA:
        reason = f"Its predictions of {column} have little to do with {title}'s (they agree by {same:.2f})"
        return False, reason

    sets = [errors for errors in (old, new) if errors.shape[1] >= _MIN_LABELS]
    if not sets:
        return True, f"Too few labels of {column} were held out to compare it with {title} on them"
    share, amount = _POOLED_TOLERANCE
    if _is_worse(sets, share, amount + _STUDENT_TOLERANCE * is_student):
        return False, f"{scores(sets)} on held-out rows, which is clearly worse"
    return True, f"{scores(sets)} on held-out rows"


def _mean_errors(sets: list[np.ndarray]) -> np.ndarray:
    """Each version's mean error, with every set of rows weighted equally."""
    return np.mean([errors.mean(1) for errors in sets], 0)


def _is_worse(sets: list[np.ndarray], share: float, amount: float) -> bool:
    before, after = _mean_errors(sets)
    noise = math.sqrt(sum(np.var(errors[1] - errors[0]) / errors.shape[1] for errors in sets)) / len(sets)
    return bool(after > before * (1 + share) + amount + 2 * noise)
