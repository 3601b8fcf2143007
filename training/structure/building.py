"""Builds a table's `Structure` from its rules and a sample of its rows."""

from collections.abc import Container, Sequence
from math import nan
from typing import NamedTuple

import numpy as np
import torch

from ...data.schema import TableSchema
from ...data.schema.dates import DAY
from ..features.calendar import Part, civil_date
from ..features.common_values import MIN_ROWS, common_values, find_placeholders
from .advancing import find_advancing
from .dependencies import Dependencies, Link, as_formula, offset_formula
from .equations import Equations
from .mappings import Side, implication_sides, lookup_sides
from .rules import DatePart, Formula, Implication, Lookup, Ordering, Rule, Sign
from .statistics import middle_mean
from .structure import Structure
from .tensors import constants, flags, indices

_FIT_ROWS, _FIT_CELLS = 20_000, 2**22
_RUN_ROWS = 20
_NEARLY_ALL = 0.9


class _Sample(NamedTuple):
    """Some rows in the file's order, as `(columns, rows)`."""

    cells: np.ndarray
    numbers: np.ndarray  # the same, with NaN for a placeholder
    holders: np.ndarray | None  # (rows, identifiers)


def build_structure(
    schema: TableSchema,
    rules: Sequence[Rule],
    values: np.ndarray,
    holders: np.ndarray | None = None,
    earlier: np.ndarray | None = None,
    *,
    dates_are_numbers: bool = False,
) -> Structure:
    """Fit to a table's encoded rows. `earlier` are some of the version before, whose codes must stay.

    A network that descends from format 1 reads each date as one number: `dates_are_numbers` says so.
    """
    structure = Structure(schema, rules)
    solver, dates = structure.solver, structure.solver.dates.columns
    sample = _draw_sample(structure, values, holders)
    structure.typical = constants(
        0 if at in structure.sizes else middle_mean(own) for at, own in enumerate(sample.numbers)
    )
    advancing = find_advancing(schema, sample.numbers, dates, rules)
    for at, (low, high) in advancing.plausible.items():  # a birth in 1562 must not stretch any range
        sample.numbers[at, (sample.numbers[at] < low) | (sample.numbers[at] > high)] = nan
    structure.horizon.fit(schema, advancing, sample.numbers, earlier, dates_are_numbers)
    structure.is_zero_if_blank = flags(
        _is_zero_if_blank(rules, at, sample.numbers) for at in range(schema.width)
    )

    def is_about_state(rule: Implication) -> bool:
        return rule.value is None or rule.value in solver.placeholders[:, rule.column, 0].tolist()

    of_states = [rule for rule in rules if isinstance(rule, Implication) and is_about_state(rule)]
    sides = [_implication_sides(structure, rule, sample) for rule in of_states]
    structure.states.fit(sample.cells, of_states, sides, structure.sizes, solver.placeholders)
    of_values = [rule for rule in rules if rule not in of_states]
    laid_out = _fit_solver(
        structure, of_values, Dependencies(of_values, sample.numbers, dates, advancing.counters), sample
    )
    structure.repair.fit(sample.numbers, laid_out, advancing.plausible)
    rows_of = {rule: at for at, rule in enumerate([*laid_out, *of_states])}
    structure.order = indices(rows_of[rule] for rule in rules)
    return structure


def _draw_sample(structure: Structure, values: np.ndarray, holders: np.ndarray | None) -> _Sample:
    """Also finds the placeholders."""
    count, solver = min(_FIT_ROWS, max(1000, _FIT_CELLS // values.shape[1])), structure.solver
    # Runs of rows, since a running total shows only beside the row before.
    runs = np.sort(np.random.default_rng(0).permutation(-(-len(values) // _RUN_ROWS))[: count // _RUN_ROWS])
    rows = (runs[:, None] * _RUN_ROWS + np.arange(_RUN_ROWS)).ravel()
    rows = rows[rows < len(values)]
    cells, holders = np.ascontiguousarray(values[rows].T), None if holders is None else holders[rows]
    found = [
        [nan, nan] if at in structure.sizes else find_placeholders(own, at in solver.dates.columns, holders)
        for at, own in enumerate(cells)
    ]
    for at in _ordinary_extremes(structure.rules, cells, found) - set(solver.dates.columns):
        found[at] = [nan, nan]
    solver.placeholders = torch.tensor(found, dtype=torch.float64).T[..., None].contiguous()
    return _Sample(cells, solver.numbers(torch.tensor(cells)).numpy(), holders)


def _ordinary_extremes(rules: Sequence[Rule], cells: np.ndarray, placeholders: list[list[float]]) -> set[int]:
    """The columns whose far value is no placeholder, but a premium price or the like: rules hold for it."""
    found = set()
    for rule in (rule for rule in rules if isinstance(rule, Lookup)):
        listed = (rule.key, rule.keys), (rule.target, rule.values)
        found.update(at for at, values in listed if placeholders[at][0] in values)
    for formula in (rule for rule in rules if isinstance(rule, Formula)):
        found.update(
            at for at in formula.columns if _obey(formula, cells[:, cells[at] == placeholders[at][0]])
        )
    return found


def _is_zero_if_blank(rules: Sequence[Rule], column: int, numbers: np.ndarray) -> bool:
    formulas = [rule for rule in rules if isinstance(rule, Formula) and column in rule.columns]
    rows = numbers[:, np.isnan(numbers[column])] if formulas else numbers[:, :0]
    rows[column] = 0
    return any(_obey(formula, rows) for formula in formulas)


def _obey(formula: Formula, cells: np.ndarray) -> bool:
    """Whether nearly all the rows that have its cells obey `formula`, and those are more than a few."""
    cells, equations = cells[:, ~np.isnan(cells[list(formula.columns)]).any(0)], Equations()
    equations.fit([formula], set())
    return (
        cells.shape[1] >= MIN_ROWS
        and (~equations.broken(torch.from_numpy(cells))).double().mean().item() >= _NEARLY_ALL
    )


def _fit_solver(
    structure: Structure, rules: list[Rule], dependencies: Dependencies, sample: _Sample
) -> list[Rule]:
    """Returns the solver's rules in its order: the signs, the equations with any links, and the mappings."""
    solver, width = structure.solver, len(sample.numbers)
    readers = [rule for rule in rules if isinstance(rule, Lookup | DatePart)]
    parts: list[tuple[int, Part]] = [(rule.columns[0], rule.part) for rule in readers if rule.part]
    parts = list(dict.fromkeys(parts))

    def source(rule: Lookup | DatePart) -> int:
        return width + parts.index((rule.columns[0], rule.part)) if rule.part else rule.columns[0]

    signs: list[Sign] = []
    formulas: dict[Rule, Formula] = {}
    mappings: dict[Rule, tuple[Side, Side]] = {}
    for rule in rules:
        match rule:
            case Sign():
                signs.append(rule)
            case Formula():
                formulas[rule] = rule
            case Ordering():
                formulas[rule] = as_formula(rule)
            case DatePart():
                formulas[rule] = offset_formula(rule.target, source(rule), (rule.offset, rule.offset))
            case Lookup():
                mappings[rule] = lookup_sides(rule.model_copy(update={"key": source(rule)}))
            case Implication():
                mappings[rule] = _implication_sides(structure, rule, sample)
    links = {link.formula: link for link in dependencies.links}
    formulas |= {formula: formula for formula in links if formula not in formulas.values()}

    solver.equations.fit(list(formulas.values()), {rule.column for rule in signs if rule.sign > 0})
    solver.mappings.fit(list(mappings.values()), structure.sizes)
    monthly = _fit_dates(
        structure, [own for own in formulas.values() if own in links or own.is_exact], parts, sample
    )
    levels = dependencies.levels([rule.columns for rule in (*formulas, *mappings)])
    listed = {rule.target: rule.values for rule in readers if isinstance(rule, Lookup)}
    solver.fit(sample.numbers, signs, levels, listed)
    _fit_links(structure, [(formula, links.get(formula)) for formula in formulas.values()], monthly, sample)
    return [*signs, *formulas, *mappings]


def _fit_dates(
    structure: Structure, formulas: list[Formula], parts: list[tuple[int, Part]], sample: _Sample
) -> list[Formula]:
    """Returns those of the `formulas` that count calendar months."""
    dates, near, partners, monthly = structure.solver.dates, set(), {}, []
    for formula in formulas:
        pair, cells = _date_pair(dates.columns, formula, sample)
        if cells.size and _are_near(cells):
            near.update(pair)
        if cells.size and formula.is_exact and _are_months_apart(cells):
            partners |= {pair[0]: pair[1], pair[1]: pair[0]}
            monthly.append(formula)
    dates.fit(torch.from_numpy(sample.numbers), parts, near, partners)
    return monthly


def _fit_links(
    structure: Structure,
    equations: list[tuple[Formula, Link | None]],
    monthly: Container[Formula],
    sample: _Sample,
) -> None:
    def typical(equation: tuple[Formula, Link | None], remainders: np.ndarray) -> float:
        formula, link = equation
        if formula.is_exact and formula not in monthly:
            return formula.remainder[0]
        return middle_mean(remainders) if link or formula.is_exact else nan

    remainders = structure.remainders(torch.from_numpy(sample.numbers)).numpy()
    structure.typical_remainders = constants(map(typical, equations, remainders))
    structure.linked = indices(link.derived if link else -1 for _, link in equations)
    structure.is_gap = flags(bool(link and link.is_gap) for _, link in equations)
    structure.is_steady = flags(bool(link and link.is_steady) for _, link in equations)


def _implication_sides(structure: Structure, rule: Implication, sample: _Sample) -> tuple[Side, Side]:
    def usual_without(column: int, excluded: Sequence[float | None]) -> float:
        others = np.where(
            np.isin(sample.numbers[column], np.array(excluded, float)), nan, sample.numbers[column]
        )
        if column not in structure.sizes:
            return middle_mean(others)
        values, counts = common_values(np.where(others < 0, nan, others), sample.holders)
        return float(values[counts.argmax()]) if len(values) else nan

    return implication_sides(
        rule, (usual_without(rule.other, rule.values), usual_without(rule.column, [rule.value]))
    )


def _date_pair(dates: list[int], formula: Formula, sample: _Sample) -> tuple[list[int], np.ndarray]:
    """A formula's dates, if it has two, and their cells `(2, rows)` where both are given."""
    pair = [at for at in formula.columns if at in dates]
    if len(pair) != 2:
        return [], np.empty((2, 0))
    return pair, sample.numbers[pair][:, ~np.isnan(sample.numbers[pair]).any(0)]


def _are_months_apart(cells: np.ndarray) -> bool:
    """Whether two dates nearly always share their day of the month."""
    one, other = civil_date(torch.from_numpy(cells // DAY))[2].numpy()
    return bool(np.mean(one == other) >= _NEARLY_ALL and np.median(np.abs(cells[0] - cells[1])) > 27 * DAY)


def _are_near(cells: np.ndarray) -> bool:
    """Whether two times lie so close, or so exactly whole days apart, that their gap says all."""
    gaps, has_times = np.abs(cells[0] - cells[1]), np.mean(cells % DAY != np.median(cells % DAY)) > 0.1
    return bool(has_times and (np.median(gaps) < DAY / 2 or np.mean(gaps % DAY == 0) > 0.5))
