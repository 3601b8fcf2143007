"""Regression that faults do not disturb, and a stepwise choice of inputs and their products."""

from typing import Literal, NamedTuple

import numpy as np

from .sample import MIN_ROWS, given, quantiles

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


class Stepwise:
    """Adds the best regressor and drops the needless ones, in turn. As in MARS, products grow by a factor.

    `values` and `filled` are as `without_outliers` gives them. Only the first `factors` may be multiplied.
    """

    def __init__(self, target: np.ndarray, values: np.ndarray, filled: np.ndarray, factors: int) -> None:
        self._target, self._plain = target, len(values)
        divisors = np.flatnonzero((filled[:factors] > 0).mean(axis=1) > 0.9)
        inverses = without_outliers(1 / values[divisors])
        self._values, self._filled = np.vstack([values, inverses[0]]), np.vstack([filled, inverses[1]])
        self._owners = np.concatenate([np.arange(len(values)), divisors])
        self._is_factor = self._owners < factors
        self._chosen: list[tuple[int, ...]] = []
        self._tried: set[tuple[int, ...]] = set()
        known = given(target)  # a target has some, since it goes with another column
        self.spread = float(abs(known - known.mean()).mean())

    def select(self) -> Fit | None:
        """The fit of the regressors that are chosen, if any are."""
        fit = self._refit()
        while (
            fit
            and len(self._tried) < _MAX_ROUNDS
            and len(self._chosen) < _MAX_TERMS
            and (best := self._best(fit))
        ):
            self._tried.add(best)
            self._chosen.append(best)
            fit = self._refit()
        return fit if self._chosen else None

    def products(self) -> list[list[tuple[int, Literal[1, -1]]]]:
        """The factors of each regressor: an index into `values`, and its power."""
        return [[(self._owners[at], 1 if at < self._plain else -1) for at in own] for own in self._chosen]

    def _design(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in which all is given, and the chosen regressors in them."""
        inputs = [self._values[list(own)].prod(axis=0) for own in self._chosen]
        rows = ~np.isnan(sum(inputs, self._target))
        return rows, np.reshape(inputs, (-1, len(rows)))[:, rows]

    def _refit(self) -> Fit | None:
        """Fit, once the regressors that are needless or leave too few rows are dropped."""
        while True:
            rows, inputs = self._design()
            fit = fit_robustly(inputs, self._target[rows]) if rows.sum() >= MIN_ROWS else None
            strengths = abs(fit.coefficients) / fit.errors if fit else -np.arange(len(inputs))
            if not self._chosen or strengths.min() >= _MIN_T:
                return fit
            self._chosen.pop(strengths.argmin())

    def _best(self, fit: Fit) -> tuple[int, ...] | None:
        """The input, alone or times a chosen regressor, that explains most of the residuals, if enough."""
        # A sparse column explains a few large residuals, so these are clipped and not dropped.
        clipped = np.clip(fit.residuals / fit.scale, -3, 3)
        if clipped @ clipped < 1:
            return None
        (rows, inputs), ones = self._design(), np.ones(len(clipped))
        basis = np.linalg.qr(np.vstack([ones, inputs]).T)[0]
        clipped -= basis @ (clipped @ basis)
        candidates = self._filled[:, rows]
        alone = candidates[: self._plain]
        gains: dict[tuple[int, ...], np.ndarray] = {}
        gains[()] = _gains(alone - alone.mean(axis=1, keepdims=True), ones, clipped, basis)
        for stem, weight in zip(self._chosen, inputs, strict=True):
            if len(stem) < _MAX_FACTORS and self._is_factor[stem[0]]:
                is_new = (self._owners[:, None] != self._owners[list(stem)]).all(axis=1)
                gains[stem] = _gains(candidates, weight, clipped, basis) * (self._is_factor & is_new)
        # In a formula each term explains more of what is left than the last. In a correlation, less.
        is_fading = fit.scale > 0.12 * self.spread and len(self._tried) > 1
        least = max(_MIN_GAIN * (1 + is_fading * (1 + self._is_factor.any())), 12 / len(clipped))
        options = (
            (own[at], tuple(sorted((*stem, at))))
            for stem, own in gains.items()
            for at in np.argsort(-own)[:3].tolist()
            if own[at] > least
        )
        return max((option for option in options if option[1] not in self._tried), default=(0, None))[1]


def _gains(
    candidates: np.ndarray, weight: np.ndarray, residuals: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """The share of `residuals` that each candidate times `weight` explains, beyond what `basis` spans."""
    products = candidates @ (weight[:, None] * np.column_stack([residuals, basis]))
    lengths = candidates**2 @ weight**2
    beyond = lengths - (products[:, 1:] ** 2).sum(axis=1)
    return np.where(beyond > 1e-10 * lengths, products[:, 0] ** 2 / (beyond * (residuals @ residuals)), 0)
