"""Proposes a column's formula, from the other columns, the gaps between dates, and their products."""

from collections.abc import Collection
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from ..rules import Factor, Term
from .algebra import plain
from .periods import may_pass_midnight
from .regression import Stepwise, fit_robustly, without_outliers
from .sample import MIN_ROWS, Sample

Regressor = tuple[Term, ...]
"""A product of columns as one term, or the gap between two dates as two."""

_SEARCH_ROWS, _MAX_GAPS, _MAX_INPUTS, _MAX_PROXIES, _MAX_TWINS = 800, 66, 64, 5, 100
_MIN_CORRELATION = 0.22  # of a target with some column


class Proposal(NamedTuple):
    """The regressors that explain a target."""

    regressors: list[Regressor]
    coefficients: np.ndarray
    scale: float  # the size of an ordinary residual
    spread: float  # the target's mean deviation


class Search:
    """The first rows of a sample's numbers and gaps, less their outliers, which would have leverage."""

    def __init__(self, sample: Sample, flags: Collection[int] = ()) -> None:
        self.columns = [at for at in sorted({*sample.numbers, *flags}) if len(sample.levels[at]) > 1]
        pairs = (p for p in combinations(sample.dates, 2) if sample.scale(p[0]) == sample.scale(p[1]))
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
        return [self.columns[at] for at in order if closest[at] > _MIN_CORRELATION]

    def twins(self) -> list[tuple[int, int]]:
        """The pairs of columns, each way round, that are so near a line that they may be on it."""
        correlations = self._correlations[:, : len(self.columns)]
        pairs = np.argwhere(correlations > 0.8)
        pairs = pairs[np.argsort(-correlations[*pairs.T], kind="stable")[:_MAX_TWINS]]
        return [(self.columns[a], self.columns[b]) for a, b in pairs.tolist() if self._is_line(a, b)]

    def _is_line(self, one: int, other: int) -> bool:
        values = self._values[[one, other]]
        values = values[:, ~np.isnan(values).any(axis=0)][:, :200]
        return (
            values.shape[1] >= MIN_ROWS and fit_robustly(values[1:], values[0]).scale < 0.05 * values[0].std()
        )

    def proxies(self, column: int) -> set[int]:
        """The few columns that go so closely with `column` that a search would stop at them."""
        if column not in self.columns:
            return set()
        correlations = self._correlations[self.columns.index(column), : len(self.columns)]
        close = np.flatnonzero(correlations >= max(min(correlations.max(), 0.95), 0.8))
        return {self.columns[at] for at in close} if len(close) <= _MAX_PROXIES else set()

    def propose(self, column: int, banned: Collection[int], *, products: bool) -> Proposal | None:
        """Explain `column` by regressors that have none of the columns `banned`."""
        target = self.columns.index(column)
        inputs = self._inputs(target, banned)
        factors = sum(at < len(self.columns) for at in inputs) * products  # gaps come last, and are none
        model = Stepwise(self._values[target], self._values[inputs], self._filled[inputs], factors)
        if not (fit := model.select()):
            return None
        regressors = [
            (Term(factors=tuple(Factor(column=self.columns[inputs[at]], power=power) for at, power in own)),)
            if len(own) > 1
            else self._regressors[inputs[own[0][0]]]
            for own in model.products()
        ]
        return Proposal(regressors, fit.coefficients, fit.scale, model.spread)

    def _inputs(self, target: int, banned: Collection[int]) -> list[int]:
        """In a wide table, a column's neighbours and those that go most closely with it."""
        order = np.argsort(-self._correlations[target], kind="stable")[:_MAX_INPUTS].tolist()
        neighbours = range(max(target - 10, 0), min(target + 11, len(self.columns)))
        return [
            at
            for at in sorted({*order, *neighbours} - {target})
            if not any(term.factors[0].column in banned for term in self._regressors[at])
        ]
