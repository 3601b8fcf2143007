"""Sums, differences, products and ratios: from a regression's proposals to formulas with plain numbers."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from ..rules import Factor, Formula, Term
from ..text import TIME_UNITS
from .dependencies import Dependencies
from .regression import Proposal, Regressor, Search, fit_robustly, plain, without_outliers
from .remainders import excess, fit_exact, fit_remainder, simplest
from .sample import HIGH_FAULT_RATE, MIN_ROWS, Sample, allowed_breaks, given, quantiles

_MAX_TARGETS, _MAX_PASSES, _FIT_ROWS = 100, 5, 3000
_MAX_UNEXPLAINED = 0.3  # of a proposal that is worth a closer look
_MAX_REMAINDER = 0.15  # of the target's deviation
_NEAR_UNIT = 0.25  # how far a remainder may pull a coefficient from 1


def find_formulas(sample: Sample, taken: Dependencies) -> None:
    """Add the table's formulas to `taken`."""
    search = Search(sample)
    targets = search.targets()[:_MAX_TARGETS]
    for earlier, later in search.gaps:  # one date may be a fixed time after another
        for form in _exact_forms(sample, later, (plain(earlier),))[:1]:
            taken.add(form)
    loose: list[Formula] = []
    # A column that its own total explained may have a formula of its own, once that total is barred.
    for passes_left in reversed(range(_MAX_PASSES)):
        relations: list[list[Formula]] = []
        for target in targets:
            if target not in taken.determined:
                exact, inexact = _explain(sample, search, target, taken.descendants(target))
                relations += [exact] if exact else []
                loose += inexact
        count, waits = len(taken.rules), False
        for forms in sorted(relations, key=lambda forms: _priority(sample, forms[0])):
            # A formula with constants may be a chain of plainer ones, which the next pass finds.
            if _has_constants(forms[0]) and waits and passes_left:
                break
            waits |= any(taken.add(form) for form in forms) and not _has_constants(forms[0])
        used = {at for forms in relations for at in forms[0].columns}
        targets = [at for at in targets if at in used and len(taken.rules) > count]
    for formula in sorted(loose, key=lambda formula: (_inversions(formula), len(formula.columns))):
        taken.add(formula)


def _explain(
    sample: Sample, search: Search, target: int, banned: Collection[int]
) -> tuple[list[Formula], list[Formula]]:
    """The forms of an exact relation that `target` is in, the best first; or its formulas with remainders."""
    loose = []
    for products in (False, True):
        if not (proposal := search.propose(target, banned, products=products)):
            break
        if proposal.unexplained > _MAX_UNEXPLAINED:
            continue
        units, fitted = _unit_terms(proposal), _fitted_terms(sample, target, proposal.regressors)
        # With collinear parts, such as a price and its tax, the fitted coefficients are not the plainest.
        for terms in dict.fromkeys((units, _split_coefficient(sample, fitted, banned), fitted)):
            if terms and (forms := _exact_forms(sample, target, terms)):
                return forms, []
        if formula := _with_remainder(sample, target, units, proposal.unexplained):
            loose.append(formula)
    return [], loose


def _unit_terms(proposal: Proposal) -> tuple[Term, ...]:
    """The proposal's columns and products whose coefficients are about 1 or -1, with exactly those."""
    return _factorised(
        [
            term
            for regressor, value in zip(proposal.regressors, proposal.coefficients, strict=True)
            if len(regressor) == 1 and abs(abs(value) - 1) < _NEAR_UNIT
            for term in _scaled(regressor, np.sign(value))
        ]
    )


def _fitted_terms(sample: Sample, target: int, regressors: list[Regressor]) -> tuple[Term, ...]:
    """The terms with the simplest coefficients that fit."""
    columns = np.array([sample.known[target], *map(sample.evaluate, regressors)])[:, :_FIT_ROWS]
    rows = ~np.isnan(without_outliers(columns)[0]).any(axis=0)
    if rows.sum() < MIN_ROWS:
        return ()
    fit, terms = fit_robustly(columns[1:, rows], columns[0, rows], iterations=8), []
    for regressor, value, error in zip(regressors, fit.coefficients, 4 * fit.errors, strict=True):
        units = [1] if sample.columns[regressor[0].factors[0].column].is_numeric else TIME_UNITS.values()
        unit = min((sign / unit for unit in units for sign in (1, -1)), key=lambda own: abs(own - value))
        if coefficient := unit if abs(unit - value) <= error else simplest(float(value), error):
            terms += _scaled(regressor, coefficient)
    # With enough free numbers, a few products come within rounding of any smooth function.
    merged = _factorised(terms)
    free = sum(abs(term.coefficient) != 1 for term in merged)
    free += sum(abs(factor.scale) not in (1, 0.01) for term in merged for factor in term.factors)
    has_products = any(len(term.factors) > 1 for term in merged)
    return merged if free <= (2 if has_products else rows.sum() / MIN_ROWS) else ()


def _scaled(terms: Collection[Term], by: float) -> tuple[Term, ...]:
    return tuple(Term(coefficient=float(f"{t.coefficient * by:.15g}"), factors=t.factors) for t in terms)


def _factorised(terms: list[Term]) -> tuple[Term, ...]:
    """Write `a * b - a * b * c` as `a * b * (1 - c)`, wherever that can be done.

    There are no terms if a column would still stand in them twice.
    """
    for longer, shorter in product(sorted(terms, key=_last_columns), terms):
        extra = set(longer.factors) - set(shorter.factors)
        if len(extra) == 1 and set(shorter.factors) < set(longer.factors):
            factor, scale = extra.pop(), longer.coefficient / shorter.coefficient
            if factor == Factor(column=factor.column):
                rate = Factor(column=factor.column, offset=1, scale=simplest(scale, 1e-9 * abs(scale)))
                merged = Term(coefficient=shorter.coefficient, factors=(*shorter.factors, rate))
                return _factorised([merged, *(term for term in terms if term not in (longer, shorter))])
    columns = [factor.column for term in terms for factor in term.factors]
    ordered = sorted(terms, key=lambda term: (term.coefficient < 0, term.factors[0].column))
    return tuple(ordered) if len(set(columns)) == len(columns) else ()


def _last_columns(term: Term) -> tuple[int, int]:
    """An order in which `a (1 + b) (1 + c)`, multiplied out, is factorised by one column throughout."""
    return any(factor.offset for factor in term.factors), len(term.factors)


def _split_coefficient(sample: Sample, terms: tuple[Term, ...], banned: Collection[int]) -> tuple[Term, ...]:
    """Write `1.2 * net` as `net + tax`, if a column `tax` is `0.2 * net`. Otherwise there are no terms."""
    odd = [term for term in terms if abs(term.coefficient) != 1]
    if len(odd) != 1:
        return ()
    used = {*banned, *(factor.column for term in terms for factor in term.factors)}
    others, unit = [at for at in sample.numbers if at not in used], Term(factors=odd[0].factors)
    base = sample.evaluate((unit,))
    rows = np.flatnonzero(np.isfinite(base) & (base != 0))[:100]
    ratios = sample.known[np.ix_(others, rows)] / base[rows]
    for own, sign in product((1, -1, 0), (1, -1)):
        is_close = abs(own + sign * ratios - odd[0].coefficient) < 0.01 * abs(ratios)
        for at in np.flatnonzero(is_close.sum(axis=1) > 0.7 * np.isfinite(ratios).sum(axis=1)):
            kept = [term for term in terms if term is not odd[0]]
            return _factorised([*kept, *(_scaled([unit], own) if own else ()), plain(others[at], sign)])
    return ()


def _exact_forms(sample: Sample, target: int, terms: tuple[Term, ...]) -> list[Formula]:
    """The ways to write a relation that hold exactly, the most natural first."""

    def preference(form: Formula) -> tuple[float, ...]:
        step, variety = sample.step(form.target), len(sample.levels[form.target])
        rounding = round(2 * form.tolerance / step) if step else 0
        # A column with few values, such as a rebate that is mostly 0, is a part and not the result.
        is_part = 2 * variety < max(len(sample.levels[at]) for at in form.columns)
        return (
            rounding,
            _inversions(form),
            form.target not in sample.dates,
            is_part,
            form.remainder[0] < 0,
            -form.target,
        )

    forms = (fit_exact(sample, *form) for form in [(target, terms), *_rearranged(target, terms)])
    return sorted(filter(None, forms), key=preference)


def _rearranged(target: int, terms: tuple[Term, ...]) -> Iterator[tuple[int, tuple[Term, ...]]]:
    """The relation solved for each column that is a term by itself, or a factor of the only term."""
    for term in terms:
        bare = [factor for factor in term.factors if not factor.offset]
        if len(term.factors) == 1 and bare:
            rest = [plain(target), *_scaled([other for other in terms if other is not term], -1)]
            yield bare[0].column, _factorised([*_scaled(rest, 1 / term.coefficient)])
        elif len(terms) == 1:
            for solved in bare:
                moved = [Factor(column=target, power=solved.power)]
                moved += [
                    factor.model_copy(update={"power": -solved.power * factor.power})
                    for factor in term.factors
                    if factor is not solved
                ]
                moved.sort(key=lambda factor: (-factor.power, factor.offset, factor.column))
                if moved[0].power == 1:
                    yield (
                        solved.column,
                        _scaled([Term(factors=tuple(moved))], term.coefficient**-solved.power),
                    )


def _inversions(formula: Formula) -> int:
    """How many subtractions and divisions it has."""
    return sum((term.coefficient < 0) + sum(f.power < 0 for f in term.factors) for term in formula.terms)


def _has_constants(formula: Formula) -> bool:
    """Whether it has numbers in it, other than the 100 of a percentage."""
    plainest = (1, 100, 0.01) if len(formula.terms) == 1 and len(formula.columns) > 2 else (1,)
    return any(abs(term.coefficient) not in plainest for term in formula.terms) or formula.remainder[0] != 0


def _priority(sample: Sample, formula: Formula) -> tuple[float, ...]:
    """Which of several formulas that imply each other is listed. A product goes first, as it has one form."""
    is_sum, coarseness = len(formula.terms) > 1, formula.tolerance / np.ptp(sample.levels[formula.target])
    digits = sum(len(f"{abs(term.coefficient):.6e}".split("e")[0].rstrip("0")) for term in formula.terms)
    return _has_constants(formula), is_sum, len(formula.columns), digits, _inversions(formula), coarseness


def _with_remainder(
    sample: Sample, target: int, terms: tuple[Term, ...], unexplained: float
) -> Formula | None:
    """The formula with a remainder, if that is small, and little over the regression's `unexplained`."""
    columns = [factor.column for term in terms for factor in term.factors]
    if len(columns) < 2:  # one column that is near another is only a correlation
        return None
    formula, share = fit_remainder(sample, target, terms) or (None, np.inf)
    if not formula or share > min(_MAX_REMAINDER, 1.5 * unexplained + 0.01):
        return None
    (low, high), beyond, values = formula.remainder, excess(sample, formula), given(sample.known[target])
    least, median, most = quantiles(values, 0.02, 0.5, 0.98)
    is_narrow = 0 < low < 1 < high < 2 if formula.is_relative else high - low < most - least
    is_obeyed = np.count_nonzero(beyond > 0) <= allowed_breaks(len(beyond), HIGH_FAULT_RATE)
    # Any product of sparse columns is near a sparse target, and a few rows fit some product by chance.
    is_shown = np.mean(values == median) < 0.5 and len(beyond) >= MIN_ROWS * len(columns)
    # Of several columns that are all alike, any one is near a sum and a difference of the others.
    singles = (fit_remainder(sample, target, (plain(at),)) for at in columns if len(terms) > 1)
    is_alike = sum(single is not None and single[1] < 2 * _MAX_REMAINDER for single in singles) > 1
    return formula if is_narrow and is_obeyed and is_shown and not is_alike else None
