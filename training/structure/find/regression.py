"""Robust stepwise regression over columns, gaps between dates and products, which proposes formulas."""

from collections.abc import Collection
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from ..rules import Factor, Term
from .bounds import scale_of
from .periods import may_pass_midnight
from .sample import MIN_ROWS, Sample, given, quantiles

Regressor = tuple[Term, ...]
"""A product of columns as one term, or the gap between two dates as two."""

_SEARCH_ROWS, _MAX_GAPS, _MAX_INPUTS = 800, 66, 64
_MAX_TERMS, _MAX_FACTORS, _MAX_ROUNDS = 10, 4, 14
_MIN_GAIN = 0.05  # the share of the residuals' variance that a further regressor must explain
_MIN_T = 4  # standard errors from zero, for a coefficient to stay


class Fit(NamedTuple):
    """A linear fit with a constant."""

    coefficients: np.ndarray
    errors: np.ndarray  # their standard errors
    residuals: np.ndarray
    scale: float  # the size of an ordinary residual


def fit_robustly(inputs: np.ndarray, target: np.ndarray, iterations: int = 5) -> Fit:
    """Regress `target`, `(rows,)`, on `inputs`, `(regressors, rows)`, by least squares with Cauchy weights.

    On an exact relation the scale shrinks quadratically, so a few iterations leave faults no weight.
    """
    design = np.vstack([inputs - inputs.mean(axis=1, keepdims=True), np.ones(len(target))])
    target = target - target.mean()
    weights, floor, rank = np.ones(len(target)), 1e-7 * abs(target).mean() + 1e-100, int(0.75 * len(target))
    scale = np.inf
    while True:
        weighted = design * weights
        gram = weighted @ design.T
        inverse = np.linalg.inv(gram + np.diag(1e-12 * gram.diagonal() + 1e-200))
        solution = inverse @ (weighted @ target)
        residuals = target - solution @ design
        last, scale = scale, max(float(np.partition(abs(residuals), rank)[rank]), floor)
        iterations -= 1
        if not iterations or (scale > 0.97 * last and last > 100 * floor):
            return Fit(solution[:-1], scale * np.sqrt(abs(inverse.diagonal()[:-1])), residuals, scale)
        weights = 1 / (1 + (residuals / (3 * scale)) ** 2)


def plain(column: int, coefficient: float = 1.0) -> Term:
    """A term of one column."""
    return Term(coefficient=coefficient, factors=(Factor(column=column),))


class Proposal(NamedTuple):
    """The regressors that explain a target."""

    regressors: list[Regressor]
    coefficients: np.ndarray
    unexplained: float  # an ordinary residual, as a share of the target's ordinary deviation


class Search:
    """The first rows of a sample's numbers and gaps, less their outliers, which would have leverage."""

    def __init__(self, sample: Sample) -> None:
        self.columns = [at for at in sample.numbers if len(sample.levels[at]) > 1]
        pairs = (p for p in combinations(sample.dates, 2) if len({scale_of(sample, at) for at in p}) == 1)
        self.gaps = gaps = [pair for pair in islice(pairs, _MAX_GAPS) if not may_pass_midnight(sample, *pair)]
        self._regressors = [(plain(at),) for at in self.columns] + [(plain(b), plain(a, -1)) for a, b in gaps]
        known = sample.known[:, :_SEARCH_ROWS]
        raw = np.vstack([known[self.columns], *(known[b] - known[a] for a, b in gaps)])
        self._values, self._filled = without_outliers(raw)
        centred = self._filled - self._filled.mean(axis=1, keepdims=True)
        unit = (centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300)).astype(np.float32)
        self._correlations = abs(unit[: len(self.columns)] @ unit.T)
        np.fill_diagonal(self._correlations, 0)

    def targets(self) -> list[int]:
        """The columns that go with some other, the most closely first."""
        closest = self._correlations.max(axis=1, initial=0)
        order = np.argsort(-closest, kind="stable")
        return [self.columns[at] for at in order if closest[at] ** 2 > _MIN_GAIN]

    def propose(self, column: int, banned: Collection[int], *, products: bool) -> Proposal | None:
        """Explain `column` by regressors that have none of the columns `banned`."""
        target = self.columns.index(column)
        inputs = self._inputs(target, banned)
        values, filled = self._values[inputs], self._filled[inputs]
        factors = [self._regressors[at] for at in inputs]
        count = sum(at < len(self.columns) for at in inputs) * products  # gaps come last, and are no factors
        divisors = np.flatnonzero((filled[:count] > 0).mean(axis=1) > 0.9)
        if len(divisors):
            inverses, inverses_filled = without_outliers(1 / values[divisors])
            values, filled = np.vstack([values, inverses]), np.vstack([filled, inverses_filled])
        owners = np.concatenate([np.arange(len(inputs)), divisors])
        can_multiply = owners < count
        chosen = _stepwise(self._values[target], values, filled, len(inputs), owners, can_multiply)
        if chosen is None:
            return None

        def factor(at: int) -> Factor:
            return Factor(
                column=factors[owners[at]][0].factors[0].column, power=1 if at < len(inputs) else -1
            )

        monomials, fit, unexplained = chosen
        regressors = [
            factors[own[0]] if len(own) == 1 else (Term(factors=tuple(map(factor, own))),)
            for own in monomials
        ]
        return Proposal(regressors, fit.coefficients, unexplained)

    def _inputs(self, target: int, banned: Collection[int]) -> list[int]:
        """In a wide table, a column's neighbours and those that go most closely with it."""
        order = np.argsort(-self._correlations[target], kind="stable")[:_MAX_INPUTS].tolist()
        neighbours = range(max(target - 10, 0), min(target + 11, len(self.columns)))
        return [
            at
            for at in sorted({*order, *neighbours} - {target})
            if not any(term.factors[0].column in banned for term in self._regressors[at])
        ]


def without_outliers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`values`, `(columns, rows)`, with NaN for outliers; and with the column's median for every NaN."""
    cleaned, medians = np.full_like(values, np.nan), np.zeros((len(values), 1))
    for at, column in enumerate(values):
        if len(ordered := given(column)):
            medians[at] = median = ordered[len(ordered) // 2]
            deviations = np.sort(abs(ordered[ordered != median] - median))
            fence = 3 * quantiles(deviations, 0.9)[0] if len(deviations) else 0
            np.copyto(cleaned[at], column, where=abs(column - median) <= fence)
    return cleaned, np.where(np.isnan(cleaned), medians, cleaned)


def _stepwise(
    target: np.ndarray,
    values: np.ndarray,
    filled: np.ndarray,
    plain_count: int,
    owners: np.ndarray,
    can_multiply: np.ndarray,
) -> tuple[list[tuple[int, ...]], Fit, float] | None:
    """Add the best regressor and drop the needless ones, in turn.

    A regressor is the indices of its factors in `values`, of which the first `plain_count` may stand alone.
    As in MARS, a product grows by a factor at a time.
    """
    chosen: list[tuple[int, ...]] = []
    tried: set[tuple[int, ...]] = set()

    def refit() -> tuple[np.ndarray, np.ndarray, Fit] | None:
        inputs = np.array([values[list(own)].prod(axis=0) for own in chosen]).reshape(-1, len(target))
        rows = ~np.isnan(target + inputs.sum(axis=0))
        inputs = inputs[:, rows]
        return (rows, inputs, fit_robustly(inputs, target[rows])) if rows.sum() >= MIN_ROWS else None

    if not (state := refit()):
        return None
    spread, has_factors = abs(state[2].residuals).mean(), can_multiply.any()
    for _ in range(_MAX_ROUNDS):
        rows, inputs, fit = state
        # A sparse column explains a few large residuals, so these are clipped and not dropped.
        clipped = np.clip(fit.residuals / fit.scale, -3, 3)
        if len(chosen) == _MAX_TERMS or clipped @ clipped < 1:
            break
        # In a formula each term explains more of what is left than the last. In a correlation, less.
        least_gain = _MIN_GAIN * (
            1 if fit.scale < 0.12 * spread or len(tried) < 2 else 3 if has_factors else 2
        )
        basis = np.linalg.qr(np.vstack([np.ones(len(clipped)), inputs]).T)[0]
        clipped -= basis @ (clipped @ basis)
        candidates, best, best_gain = filled[:, rows], None, max(least_gain, 12 / len(clipped))
        for stem, weight in [((), np.ones(len(clipped))), *zip(chosen, inputs, strict=True)]:
            if not stem:
                own = candidates[:plain_count]
                gains = _gains(own - own.mean(axis=1, keepdims=True), weight, clipped, basis)
            elif len(stem) < _MAX_FACTORS and can_multiply[stem[0]]:
                is_new = (owners[:, None] != owners[list(stem)]).all(axis=1)
                gains = _gains(candidates, weight, clipped, basis) * (can_multiply & is_new)
            else:
                continue
            for at in np.argsort(-gains)[:3].tolist():
                if gains[at] > best_gain and (grown := tuple(sorted((*stem, at)))) not in tried:
                    best, best_gain = grown, gains[at]
        if best is None:
            break
        tried.add(best)
        chosen.append(best)
        while not (state := refit()) or (
            chosen and (t := abs(state[2].coefficients) / state[2].errors).min() < _MIN_T
        ):
            chosen.pop(int(t.argmin()) if state else -1)
    return (chosen, state[2], state[2].scale / spread) if chosen else None


def _gains(
    candidates: np.ndarray, weight: np.ndarray, residuals: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """The share of `residuals` that each candidate times `weight` explains, beyond what `basis` spans."""
    products = candidates @ (weight[:, None] * np.column_stack([residuals, basis]))
    lengths = candidates**2 @ weight**2
    beyond = lengths - (products[:, 1:] ** 2).sum(axis=1)
    return np.where(beyond > 1e-10 * lengths, products[:, 0] ** 2 / (beyond * (residuals @ residuals)), 0)
