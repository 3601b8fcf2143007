"""Sums, differences, products and ratios: from a regression's proposals to formulas with plain numbers."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np

from ..rules import Formula, Term
from ..statistics import top_share
from ..text import TIME_UNITS, is_plain_number
from .algebra import columns_of, factorised, plain, scaled
from .regression import fit_robustly, without_outliers
from .relations import Relation, has_constants, independent, inversions, is_rounded, relation_of
from .remainders import excess, fit_remainder, simplest
from .sample import HIGH_FAULT_RATE, MIN_ROWS, Sample, allowed_breaks, given, quantiles
from .search import Proposal, Regressor, Search
from .taken import TakenRules

_MAX_TARGETS, _MAX_PASSES, _FIT_ROWS = 100, 3, 3000
_MAX_REMAINDER = 0.15  # of the target's deviation
_NEAR_UNIT = 0.25  # how far a remainder may pull a coefficient from 1


def find_formulas(sample: Sample, taken: TakenRules) -> None:
    """Add the table's formulas to `taken`."""
    search, loose = Search(sample), []
    # One date may be a fixed time after another, and one number another in other units.
    relations = [relation_of(sample, later, (plain(earlier),)) for earlier, later in search.gaps]
    for target, other in search.twins():
        fits = _fitted_terms(sample, target, [(plain(other),)])
        relations += [relation_of(sample, target, terms) for terms in fits]
    targets = [at for at in search.targets() if at not in taken.determined][:_MAX_TARGETS]
    waiting, tried = [(at, frozenset(taken.descendants(at))) for at in targets], set()
    chosen: list[Formula] = []
    flagged = Search(sample, sample.flags) if sample.flags and targets else None
    for _ in range(_MAX_PASSES):
        for target, banned in waiting:
            relation = _explain(sample, search, target, banned, loose)
            # Without a column of 0 and 1, a sum is off by one now and then, which passes for rounding.
            if flagged and (not relation or is_rounded(sample, relation[0])):
                other = _explain(sample, flagged, target, banned, [])
                if other and {*other[0].columns} & {*sample.flags}:
                    relation = other
            relations.append(relation)
        chosen = independent(sample, relations, taken.determined)
        tried.update(waiting)
        further = dict.fromkeys(_further_searches(search, [*chosen, *loose]))
        waiting = [own for own in further if own not in tried and own[0] in targets][:_MAX_TARGETS]
    for formula in (*chosen, *sorted(loose, key=lambda own: (inversions(own), len(own.columns)))):
        taken.add(formula)


def _further_searches(search: Search, formulas: list[Formula]) -> Iterator[tuple[int, frozenset[int]]]:
    """Targets, each with columns to do without, since a search finds only one of a column's formulas."""
    for formula in formulas:
        for at in formula.columns:
            # A column that its own total explains may be a product. So may one that is a total.
            users = [own for own in formulas if at in own.columns]
            yield at, frozenset({at, *(own.target for own in users)})
            parts = {other for own in users if own.is_exact for other in own.columns}
            yield at, frozenset({at, *parts, *search.proxies(at)})
        if has_constants(formula):
            odd = columns_of([term for term in formula.terms if abs(term.coefficient) != 1])
            yield formula.target, frozenset({formula.target, *odd})


def _explain(
    sample: Sample, search: Search, target: int, banned: frozenset[int], loose: list[Formula]
) -> Relation:
    """An exact relation that `target` is in, if any. Formulas with remainders are added to `loose`."""
    proxies = search.proxies(target) - banned
    for hidden, products in [(banned, False), (banned, True), *[(banned | proxies, True)] * bool(proxies)]:
        if not (proposal := search.propose(target, hidden, products=products)):
            continue
        units = _unit_terms(proposal)
        if proposal.scale < max(2 * sample.step(target), 0.03 * proposal.spread):
            fits = _fitted_terms(sample, target, proposal.regressors)
            # With collinear parts, such as a price and its tax, the fitted coefficients are not the plainest.
            split = _split_coefficient(sample, fits[-1] or _proposed_terms(proposal), banned)
            for terms in dict.fromkeys((units, split, *fits)):
                if relation := relation_of(sample, target, terms):
                    return relation
        formula = _with_remainder(sample, target, units, proposal.scale / proposal.spread)
        if formula and formula not in loose:
            loose.append(formula)
    return ()


def _proposed_terms(proposal: Proposal) -> tuple[Term, ...]:
    """The proposal to three digits. A column may stand in it twice, until a product is named by a column."""
    pairs = zip(proposal.regressors, proposal.coefficients, strict=True)
    return tuple(term for regressor, value in pairs for term in scaled(regressor, float(f"{value:.3g}")))


def _unit_terms(proposal: Proposal) -> tuple[Term, ...]:
    """The proposal's columns and products whose coefficients are about 1 or -1, with exactly those."""
    return factorised(
        [
            term
            for regressor, value in zip(proposal.regressors, proposal.coefficients, strict=True)
            if len(regressor) == 1 and abs(abs(value) - 1) < _NEAR_UNIT
            for term in scaled(regressor, np.sign(value))
        ]
    )


def _fitted_terms(sample: Sample, target: int, regressors: list[Regressor]) -> list[tuple[Term, ...]]:
    """The terms with the simplest coefficients that fit: within the target's rounding, then more closely."""
    columns = np.array([sample.known[target], *map(sample.evaluate, regressors)])[:, :_FIT_ROWS]
    rows = ~np.isnan(without_outliers(columns)[0]).any(axis=0)
    if rows.sum() < MIN_ROWS:
        return [()]
    fit = fit_robustly(columns[1:, rows], columns[0, rows], iterations=8)
    # Where a regressor has few values, their errors of rounding repeat, and do not average out.
    rounding = 2 * sample.step(target) / np.maximum(np.ptp(columns[1:, rows], axis=1), 1e-300)
    errors = np.maximum(4 * fit.errors, rounding), 4 * fit.errors
    found = (_simplest_terms(sample, regressors, fit.coefficients, own, int(rows.sum())) for own in errors)
    return list(dict.fromkeys(found))


def _simplest_terms(
    sample: Sample, regressors: list[Regressor], coefficients: np.ndarray, errors: np.ndarray, rows: int
) -> tuple[Term, ...]:
    terms = []
    for regressor, value, error in zip(regressors, coefficients, errors, strict=True):
        units = (
            [1] if is_plain_number(sample.columns[regressor[0].factors[0].column]) else TIME_UNITS.values()
        )
        unit = min((sign / unit for unit in units for sign in (1, -1)), key=lambda own: abs(own - value))
        if coefficient := unit if abs(unit - value) <= error else simplest(float(value), error):
            terms += scaled(regressor, coefficient)
    # With enough free numbers, a few products come within rounding of any smooth function.
    merged = factorised(terms)
    free = sum(abs(term.coefficient) != 1 for term in merged)
    free += sum(abs(factor.scale) not in (1, 0.01) for term in merged for factor in term.factors)
    has_products = any(len(term.factors) > 1 for term in merged)
    return merged if free <= (2 if has_products else rows / MIN_ROWS) else ()


def _split_coefficient(sample: Sample, terms: tuple[Term, ...], banned: Collection[int]) -> tuple[Term, ...]:
    """Write `1.2 * net` as `net + tax`, if a column `tax` is `0.2 * net`. Otherwise there are no terms."""
    odd = [term for term in terms if abs(term.coefficient) != 1]
    if len(odd) != 1:
        return ()
    used = {*banned, *columns_of(terms)}
    others, unit = [at for at in sample.numbers if at not in used], Term(factors=odd[0].factors)
    base = sample.evaluate((unit,))
    rows = np.flatnonzero(np.isfinite(base) & (base != 0))[:100]
    ratios = sample.known[:, rows][others] / base[rows]
    for own, sign in product((1, -1, 0), (1, -1)):
        is_close = abs(own + sign * ratios - odd[0].coefficient) < 0.01 * abs(ratios)
        for at in np.flatnonzero(is_close.sum(axis=1) > 0.7 * np.isfinite(ratios).sum(axis=1)):
            kept = [term for term in terms if term is not odd[0]]
            return factorised([*kept, *(scaled([unit], own) if own else ()), plain(others[at], sign)])
    return ()


def _with_remainder(
    sample: Sample, target: int, terms: tuple[Term, ...], unexplained: float
) -> Formula | None:
    """The formula with a remainder, if that is small, and little over the regression's `unexplained`."""
    columns = columns_of(terms)
    if len(columns) < 2 or unexplained > 2 * _MAX_REMAINDER:  # one column near another is a correlation
        return None
    formula, share = fit_remainder(sample, target, terms) or (None, np.inf)
    if not formula or share > min(_MAX_REMAINDER, 1.5 * unexplained + 0.01):
        return None
    (low, high), beyond, values = formula.remainder, excess(sample, formula), given(sample.known[target])
    least, most = quantiles(values, 0.02, 0.98)
    is_narrow = 0 < low < 1 < high < 2 if formula.is_relative else high - low < most - least
    is_obeyed = np.count_nonzero(beyond > 0) <= allowed_breaks(len(beyond), HIGH_FAULT_RATE)
    # Any product of sparse columns is near a sparse target, and a few rows fit some product by chance.
    is_shown = top_share(values) < 0.5 and len(beyond) >= MIN_ROWS * len(columns)
    # Of several columns that are all alike, any one is near a sum and a difference of the others.
    singles = (fit_remainder(sample, target, (plain(at),)) for at in columns if len(terms) > 1)
    is_alike = sum(single is not None and single[1] < 2 * _MAX_REMAINDER for single in singles) > 1
    return formula if is_narrow and is_obeyed and is_shown and not is_alike else None
