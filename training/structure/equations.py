"""Formulas as tensors: whether a row obeys each, and what each says of one cell given the others.

An ordering is a formula too, whose remainder is the gap and has no upper end.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..layers import FittedModule
from .rules import Formula, Term
from .tensors import constants, fill_nan, flags, gather, indices, is_finite, padded

_SLACK = 1e-13  # relative: the rounding of float64 arithmetic


class Equations(FittedModule):
    """Takes `numbers`, `(columns, rows)`, with NaN for any cell that is no plain number."""

    # For each formula
    targets: Tensor
    lows: Tensor  # of its remainder
    highs: Tensor
    tolerances: Tensor
    is_relative: Tensor
    is_floored: Tensor  # whether it is an exact difference whose target is never negative
    terms_of: Tensor
    # For each term
    coefficients: Tensor
    factors_of: Tensor
    is_positive: Tensor  # whether it is never negative, and grows with each of its columns
    # For each factor
    columns: Tensor
    offsets: Tensor
    scales: Tensor
    is_inverse: Tensor
    formula_of: Tensor
    term_of: Tensor
    other_terms: Tensor  # of its formula
    other_factors: Tensor  # of its term

    def fit(self, formulas: Sequence[Formula], positive: set[int]) -> None:
        """Lay out `formulas`. The `positive` columns are never negative."""
        terms = [(at, term) for at, formula in enumerate(formulas) for term in formula.terms]
        factors = [(at, factor) for at, (_, term) in enumerate(terms) for factor in term.factors]
        terms_of = [[at for at, (own, _) in enumerate(terms) if own == each] for each in range(len(formulas))]
        factors_of = [
            [at for at, (own, _) in enumerate(factors) if own == each] for each in range(len(terms))
        ]

        self.targets = indices(formula.target for formula in formulas)
        self.lows = constants(formula.remainder[0] for formula in formulas)
        self.highs = constants(formula.remainder[1] for formula in formulas)
        self.tolerances = constants(formula.tolerance for formula in formulas)
        self.is_relative = flags(formula.is_relative for formula in formulas)
        self.is_floored = flags(
            own.is_exact and own.target in positive and any(term.coefficient < 0 for term in own.terms)
            for own in formulas
        )
        self.terms_of, self.factors_of = padded(terms_of), padded(factors_of)
        self.coefficients = constants(term.coefficient for _, term in terms)
        self.is_positive = flags(_is_positive(term, positive) for _, term in terms)
        self.columns = indices(factor.column for _, factor in factors)
        self.offsets = constants(factor.offset for _, factor in factors)
        self.scales = constants(factor.scale for _, factor in factors)
        self.is_inverse = flags(factor.power < 0 for _, factor in factors)
        self.term_of = indices(term for term, _ in factors)
        self.formula_of = indices(terms[term][0] for term, _ in factors)
        self.other_terms = padded(
            [at for at in terms_of[terms[term][0]] if at != term] for term, _ in factors
        )
        self.other_factors = padded(
            [at for at in factors_of[term] if at != own] for own, (term, _) in enumerate(factors)
        )

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def solved_columns(self) -> list[int]:
        """The column that each row of `solve`'s results is about: the targets, and then the factors."""
        return [*self.targets.tolist(), *self.columns.tolist()]

    @property
    def solved_formulas(self) -> list[int]:
        """The formula that each of those rows comes from."""
        return [*range(len(self)), *self.formula_of.tolist()]

    @property
    def columns_of(self) -> list[tuple[int, ...]]:
        """Each formula's target and factors."""
        return [
            (target, *self.columns[self.formula_of == at].tolist())
            for at, target in enumerate(self.targets.tolist())
        ]

    def remainders(self, numbers: Tensor) -> Tensor:
        """`(formulas, rows)`, with NaN where one cannot be worked out."""
        targets, sums = numbers.index_select(0, self.targets), self._evaluate(numbers)[2]
        remainders = self._without(targets, sums)
        return remainders.masked_fill(~is_finite(remainders), torch.nan)

    def broken(self, numbers: Tensor) -> Tensor:
        """`(formulas, rows)`: whether a row has all of a formula's cells, and they do not obey it."""
        targets, sums = numbers.index_select(0, self.targets), self._evaluate(numbers)[2]
        low, high = self._span(self._with(sums, self.lows), self._with(sums, self.highs))
        slack = _SLACK * targets.abs()
        return (targets + slack < low) | (targets - slack > high)

    def solve(self, numbers: Tensor, remainders: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The least and greatest value that a formula allows a cell, and its value with `remainders`.

        Each is `(solved_columns, rows)`, and NaN where too few of the formula's other cells are given.
        """
        targets, (factors, terms, sums) = numbers.index_select(0, self.targets), self._evaluate(numbers)
        rest = gather(terms, self.other_terms, 0).sum(1)
        multiplier = self.coefficients.index_select(0, self.term_of) * _product(factors, self.other_factors)

        def factor_for(wanted_sums: Tensor) -> Tensor:
            return (wanted_sums.index_select(0, self.formula_of) - rest) / multiplier

        def cell_for(factor: Tensor) -> Tensor:
            return (self._invert(factor) - self.offsets) / self.scales

        wanted = self._span(self._without(targets, self.lows), self._without(targets, self.highs))
        if self.is_floored.any():  # the last part must not take a target that is yet to come below 0
            is_open = self.is_floored & targets.isnan()
            wanted = torch.where(is_open, -self.lows, wanted[0]), wanted[1].masked_fill(is_open, torch.inf)
        one, other = map(factor_for, wanted)
        if self.is_inverse.any():  # a quotient that may be 0 says nothing of its divisor
            spans_zero = self.is_inverse & (one * other <= 0)
            one, other = one.masked_fill(spans_zero, torch.nan), other.masked_fill(spans_zero, torch.nan)
        one, other = cell_for(one), cell_for(other)
        low, high = self._span(self._with(sums, self.lows), self._with(sums, self.highs))
        values = self._with(sums, remainders), cell_for(factor_for(self._without(targets, remainders)))
        most = one.maximum(other)
        if self.terms_of.shape[1] > 1:  # a guess at one cell must not leave less than nothing for the others
            least = terms.masked_fill(terms.isnan() & self.is_positive, 0)
            least_sums = gather(least, self.terms_of, 0).sum(1)
            low = fill_nan(low, self._with(least_sums, self.lows) - self.tolerances)
            least_rest = gather(least, self.other_terms, 0).sum(1)
            room = cell_for((wanted[1].index_select(0, self.formula_of) - least_rest) / multiplier)
            most = torch.where(self.is_positive.index_select(0, self.term_of), room, most)
        return torch.cat([low, one.minimum(other)]), torch.cat([high, most]), torch.cat(values)

    def _evaluate(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The factors, the terms, and each formula's sum of terms."""
        factors = self._invert(numbers.index_select(0, self.columns) * self.scales + self.offsets)
        terms = _product(factors, self.factors_of) * self.coefficients
        return factors, terms, gather(terms, self.terms_of, 0).sum(1)

    def _invert(self, factors: Tensor) -> Tensor:
        return torch.where(self.is_inverse, 1 / factors, factors) if self.is_inverse.any() else factors

    def _with(self, sums: Tensor, remainders: Tensor) -> Tensor:
        added = sums + remainders
        return torch.where(self.is_relative, sums * remainders, added) if self.is_relative.any() else added

    def _without(self, targets: Tensor, parts: Tensor) -> Tensor:
        less = targets - parts
        return torch.where(self.is_relative, targets / parts, less) if self.is_relative.any() else less

    def _span(self, one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """The interval between two ends, widened by the tolerances."""
        return one.minimum(other) - self.tolerances, one.maximum(other) + self.tolerances


def _is_positive(term: Term, positive: set[int]) -> bool:
    return term.coefficient > 0 and all(
        factor.column in positive and factor.offset >= 0 < factor.scale and factor.power > 0
        for factor in term.factors
    )


def _product(factors: Tensor, groups: Tensor) -> Tensor:
    first, *others = (gather(factors, own, 1) for own in groups.T)
    for other in others:
        first = first * other
    return first
