"""The gate's check of what a model predicts: against held-out labels, and against the old version."""

import math
from typing import NamedTuple, Self

import numpy as np

from ...api.errors import quoted
from ...api.targets import Target
from ..data.labels import encoded

_FEWEST_LABELS = 10
# An error is a wrong class, or a squared miss as a share of the labels' variance. It may rise by a share of
# itself, by an amount, and by two standard errors: on both versions' rows together, and on the old one's.
_RISE, _RISE_ON_THE_OLD = (0.10, 0.01), (0.25, 0.05)
_STUDENTS_AMOUNT = 0.02
_LEAST_MIMICRY = 0.90
_LEAST_AGREEMENT = 0.3  # where 0 is chance and 1 is complete


class Predicted(NamedTuple):
    """One label column on some rows, in the new version's terms. Each array is `(rows,)`."""

    target: Target
    before: np.ndarray
    after: np.ndarray
    truth: np.ndarray  # NaN for a row with no label

    @classmethod
    def of(
        cls, old: tuple[Target, np.ndarray], new: tuple[Target, np.ndarray], labels: np.ndarray | None
    ) -> Self:
        """From each version's target and its column of `predictions`."""
        (earlier, before), (target, after) = old, new
        if target.classes:
            before = encoded(target, np.array(earlier.classes, object))[before.astype(np.intp)]
        truth = np.full(len(after), None) if labels is None else labels[: len(after)]
        return cls(target, before, after, encoded(target, truth))

    def errors(self, variance: float) -> np.ndarray:
        """`(2, labelled rows)`: the old version's, and the new one's."""
        known = ~np.isnan(self.truth)
        misses = np.stack([self.before, self.after])[:, known] - self.truth[known]
        return (misses != 0).astype(float) if self.target.classes else misses**2 / variance

    def agreement(self, beyond_chance: bool) -> float:
        """The share of equal classes or Cohen's kappa; for numbers, the R² of the new against the old."""
        if not self.target.classes:
            return 1 - np.mean((self.after - self.before) ** 2) / max(self.before.var(), 1e-300)
        # A row that has gone to a new class could not have been right before.
        rows = np.isin(self.after, self.before) if beyond_chance else slice(None)
        before, after = self.before[rows], self.after[rows]
        if not len(before):
            return 0.0
        chance = (
            sum(np.mean(before == own) * np.mean(after == own) for own in np.unique(before)) * beyond_chance
        )
        return 1.0 if chance == 1 else float((np.mean(before == after) - chance) / (1 - chance))


def compare_predictions(
    title: str, on_old: Predicted, on_new: Predicted, is_student: bool, mimics: bool
) -> tuple[bool, str]:
    """Whether the new version may replace the one called `title`, and a sentence that says why.

    Either version may have learned the other's held-out rows, so the two sets count the same. The old
    one's also count alone, since they show labels that have been shuffled or exchanged since.
    """
    column = quoted(on_old.target.column)
    if mimics and (same := on_old.agreement(beyond_chance=False)) < _LEAST_MIMICRY:
        return (
            False,
            f"It agrees with {title} on {column} by only {same:.1%}, under {_LEAST_MIMICRY:.0%}",
        )

    truths = np.concatenate([on_old.truth, on_new.truth])
    variance = max(float(np.nanvar(truths)), 1e-300) if np.isfinite(truths).any() else 1.0
    old, new = on_old.errors(variance), on_new.errors(variance)
    amount = _STUDENTS_AMOUNT * is_student
    if old.shape[1] >= _FEWEST_LABELS:
        if _is_worse([old], *_RISE_ON_THE_OLD):
            return (
                False,
                f"{_scores(on_old.target, title, [old])} on that version's rows, which is clearly worse",
            )
    elif len(on_old.before) >= _FEWEST_LABELS and (same := on_old.agreement(True)) < _LEAST_AGREEMENT:
        return (
            False,
            f"Its predictions of {column} have little to do with {title}'s (they agree by {same:.2f})",
        )

    sets = [errors for errors in (old, new) if errors.shape[1] >= _FEWEST_LABELS]
    if not sets:
        return True, f"Too few labels of {column} were held out to compare it with {title} on them"
    if _is_worse(sets, _RISE[0], _RISE[1] + amount):
        return False, f"{_scores(on_old.target, title, sets)} on held-out rows, which is clearly worse"
    return True, f"{_scores(on_old.target, title, sets)} on held-out rows"


def _is_worse(sets: list[np.ndarray], share: float, amount: float) -> bool:
    before, after = np.mean([errors.mean(1) for errors in sets], 0)
    noise = math.sqrt(sum(np.var(errors[1] - errors[0]) / errors.shape[1] for errors in sets)) / len(sets)
    return bool(after > before * (1 + share) + amount + 2 * noise)


def _scores(target: Target, title: str, sets: list[np.ndarray]) -> str:
    before, after = 1 - np.mean([errors.mean(1) for errors in sets], 0)
    measure, style = ("accuracy", ".1%") if target.classes else ("R²", ".3f")
    return f"Its {measure} for {quoted(target.column)} is {after:{style}} against {title}'s {before:{style}}"
