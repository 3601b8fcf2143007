"""`Structure`: all that a table's graphs know of its rules, dates, blanks and placeholders."""

from collections.abc import Sequence
from itertools import compress
from math import inf, nan
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from ...data.schema.dates import DAY
from ..features.common_values import common_values, find_placeholder
from ..layers import FittedModule
from .advancing import Advancing, find_advancing
from .dependencies import Dependencies, Link, as_formula, offset_formula
from .mappings import Side, implication_sides, lookup_sides
from .rules import DatePart, Formula, Implication, Lookup, Ordering, Rule, Sign
from .solver import Solver
from .states import BLANK, PLACEHOLDER, States
from .tensors import constants, fill_nan, flags, indices

_FIT_ROWS, _FIT_CELLS = 20_000, 2**22
_CHUNK_CELLS = 2**17
_HELD_MARGIN = 0.02  # of a range
_RULE_SCORE = 2.0  # times the logarithm of 1 + the number of broken rules, so that one gives over 1


class Guess(NamedTuple):
    """A model's guess at whole rows, before the rules are applied. Each is `(..., rows)`."""

    values: Tensor  # for each column; NaN if it has none
    remainders: Tensor  # for each equation; the same
    states: Tensor  # for each column: see `states.py`


class Structure(FittedModule):
    """Its methods take and give encoded rows, `(rows, columns)`. Unless it says, a buffer is by column."""

    typical: Tensor  # an ordinary value
    is_advancing: Tensor
    held: Tensor  # (2, columns, 1): the range within which a network reads an advancing column
    plausible: Tensor  # (2, columns, 1)
    typical_remainders: Tensor  # for each equation; NaN unless it is exact or a link
    is_gap: Tensor  # for each equation, whether it is a link that adds a gap to one column
    order: Tensor  # for each rule, its row among the solver's and then the states'

    def __init__(self, schema: TableSchema, rules: Sequence[Rule]) -> None:
        super().__init__()
        self.schema, self.rules = schema, tuple(rules)
        self.solver, self.states = Solver(schema), States()
        self.links: dict[int, Link] = {}  # by their equations' indices. Only a fit has them
        self.sizes = {
            at: max(1, len(c.values)) for at, c in enumerate(schema.columns) if c.kind in CHOICE_KINDS
        }

    @property
    def advancing(self) -> tuple[str, ...]:
        """The names of the columns that advance with the calendar."""
        return tuple(compress(self.schema.names, self.is_advancing[:, 0].tolist()))

    # Fitting

    def fit(self, values: np.ndarray, holders: np.ndarray | None, earlier: np.ndarray | None) -> None:
        """Fit to a table's encoded rows. `earlier` are some of the version before, whose codes must stay."""
        count = min(len(values), _FIT_ROWS, max(1000, _FIT_CELLS // self.schema.width))
        rows = np.sort(np.random.default_rng(0).permutation(len(values))[:count])
        cells, holders = np.ascontiguousarray(values[rows].T), None if holders is None else holders[rows]
        solver, dates = self.solver, self.solver.dates.columns
        solver.placeholders = constants(self._placeholder(at, own, holders) for at, own in enumerate(cells))
        numbers = solver.numbers(torch.from_numpy(cells)).numpy()
        self.typical = constants(0.0 if at in self.sizes else _middle(own) for at, own in enumerate(numbers))

        advancing = find_advancing(self.schema, numbers, dates, self.rules)
        self._fit_advancing(advancing, numbers, earlier)
        state_rules = [rule for rule in self.rules if self._is_about_state(rule)]
        sides = [
            self._implication_sides(rule, numbers, holders)
            for rule in state_rules
            if isinstance(rule, Implication)
        ]
        self.states.fit(cells, state_rules, sides, self.sizes)  # pyright: ignore[reportArgumentType]
        value_rules = [rule for rule in self.rules if not self._is_about_state(rule)]
        dependencies = Dependencies(value_rules, numbers, dates, advancing.counters)
        laid_out, self.links = self._fit_solver(value_rules, dependencies, numbers, holders)
        rows_of = {rule: at for at, rule in enumerate([*laid_out, *state_rules])}
        self.order = indices(rows_of[rule] for rule in self.rules)

    def shares(self, values: np.ndarray) -> list[float]:
        """For each rule, the share of the encoded rows that obey it."""
        chunks = (
            torch.from_numpy(values).split(max(1, _CHUNK_CELLS // self.schema.width)) if self.rules else ()
        )
        broken = sum((self.broken(chunk).sum(0).double() for chunk in chunks), torch.zeros(len(self.rules)))
        return (1 - broken / len(values)).tolist()

    def _placeholder(self, at: int, cells: np.ndarray, holders: np.ndarray | None) -> float:
        value = (
            None if at in self.sizes else find_placeholder(cells, at in self.solver.dates.columns, holders)
        )
        return nan if value is None else value

    def _is_about_state(self, rule: Rule) -> bool:
        return isinstance(rule, Implication) and rule.value in (
            None,
            self.solver.placeholders[rule.column].item(),
        )

    def _implication_sides(
        self, rule: Implication, numbers: np.ndarray, holders: np.ndarray | None
    ) -> tuple[Side, Side]:
        def commonest_without(column: int, excluded: Sequence[float | None]) -> float:
            values, counts = common_values(numbers[column], holders)
            allowed = [value for value in values[np.argsort(-counts)].tolist() if value not in excluded]
            if column in self.sizes:
                return next((value for value in allowed if value >= 0), nan)
            return _middle(numbers[column][~np.isin(numbers[column], np.array(excluded, float))])

        otherwise = commonest_without(rule.other, rule.values), commonest_without(rule.column, [rule.value])
        return implication_sides(rule, otherwise)

    def _fit_advancing(self, advancing: Advancing, numbers: np.ndarray, earlier: np.ndarray | None) -> None:
        unbounded = torch.tensor([-inf, inf], dtype=torch.float64)[:, None, None].repeat(1, len(numbers), 1)
        self.held, self.plausible = unbounded, unbounded.clone()
        self.is_advancing = flags(at in advancing.columns for at in range(len(numbers)))
        for at, ends in advancing.plausible.items():
            self.plausible[:, at, 0] = torch.tensor(ends)
        for at in set(advancing.columns) - {*self.solver.dates.columns, *self.sizes}:
            seen = numbers[at] if earlier is None else np.append(numbers[at], earlier[:, at])
            low, high = np.nanmin(seen), np.nanmax(seen)
            self.held[:, at, 0] = torch.tensor([low, high]) + _HELD_MARGIN * (high - low) * torch.tensor(
                [-1, 1]
            )

    def _fit_solver(
        self, rules: list[Rule], dependencies: Dependencies, numbers: np.ndarray, holders: np.ndarray | None
    ) -> tuple[list[Rule | None], dict[int, Link]]:
        """Returns the rule behind each of the solver's, or None for a link that is no rule; and the links."""
        solver, width = self.solver, len(numbers)
        parts = list(
            dict.fromkeys((rule.columns[0], rule.part) for rule in rules if getattr(rule, "part", None))
        )

        def source(rule: Lookup | DatePart) -> int:
            return rule.columns[0] if rule.part is None else width + parts.index((rule.columns[0], rule.part))

        signs: list[Sign] = []
        formulas: list[tuple[Formula, Rule | None]] = []
        mappings: list[tuple[tuple[Side, Side], Rule]] = []
        for rule in rules:
            match rule:
                case Sign():
                    signs.append(rule)
                case Formula():
                    formulas.append((rule, rule))
                case Ordering():
                    formulas.append((as_formula(rule), rule))
                case DatePart():
                    formulas.append((offset_formula(rule.target, source(rule), (rule.offset,) * 2), rule))
                case Lookup():
                    mappings.append((lookup_sides(rule.model_copy(update={"key": source(rule)})), rule))
                case Implication():
                    mappings.append((self._implication_sides(rule, numbers, holders), rule))
        stated = [formula for formula, _ in formulas]
        formulas += [(link.formula, None) for link in dependencies.links if link.formula not in stated]
        stated = [formula for formula, _ in formulas]
        links = {stated.index(link.formula): link for link in dependencies.links}

        solver.equations.fit(stated)
        solver.mappings.fit([sides for sides, _ in mappings], self.sizes)
        solver.dates.fit(torch.from_numpy(numbers), parts, self._near_dates(stated, links, numbers))
        groups = [(rule or formula).columns for formula, rule in formulas] + [
            rule.columns for _, rule in mappings
        ]
        listed = {rule.target: rule.values for rule in rules if isinstance(rule, Lookup)}
        solver.fit(numbers, signs, groups, dependencies.turns(groups), listed)
        for at in solver.dates.columns:  # a date is possible for far longer than the training range lasts
            solver.ranges[:, :, at] = self.plausible[:, at]
        solver.ranges[:, 1, self.is_advancing[:, 0]] = self.plausible[1, self.is_advancing[:, 0]]

        remainders = self.remainders(torch.from_numpy(numbers)).numpy()
        self.typical_remainders = constants(
            formula.remainder[0] if formula.is_exact else _middle(remainders[at]) if at in links else nan
            for at, formula in enumerate(stated)
        )
        self.is_gap = flags(at in links and links[at].is_gap for at in range(len(stated)))
        return [*signs, *(rule for _, rule in (*formulas, *mappings))], links

    def _near_dates(self, formulas: list[Formula], links: dict[int, Link], numbers: np.ndarray) -> set[int]:
        """The dates that lie so close to another that their gap sets their time of day."""
        dates, near = set(self.solver.dates.columns), set()
        for at, formula in enumerate(formulas):
            if len(pair := list(dates.intersection(formula.columns))) == 2 and (
                at in links or formula.is_exact
            ):
                gaps = np.abs(numbers[pair[0]] - numbers[pair[1]])
                gaps = gaps[~np.isnan(gaps)]
                has_times = np.ptp(np.nan_to_num(numbers[pair]) % DAY) > 0
                if len(gaps) and has_times and (np.median(gaps) < DAY / 2 or np.mean(gaps % DAY == 0) > 0.5):
                    near.update(pair)
        return near

    # In the graphs

    def remainders(self, cells: Tensor) -> Tensor:
        """Each equation's remainder, `(equations, rows)`, from `cells`, `(columns, rows)`."""
        equations = self.solver.equations
        return equations.remainders(self.solver.operands(cells)[0]) if len(equations) else cells[:0]

    def hold(self, inputs: Tensor) -> Tensor:
        """`inputs` with a later year or counter as the last one seen, and a month not yet seen as missing."""
        if self.held.isfinite().any():
            inputs = torch.where(inputs < self.held[0].T, self.held[0].T, inputs)
            inputs = torch.where(inputs > self.held[1].T, self.held[1].T, inputs)
        is_category = self.is_advancing.T & ~torch.tensor(self.solver.is_number)
        return inputs.masked_fill(is_category & (inputs < 0), nan) if is_category.any() else inputs

    def release(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        """A model's `outputs` for `inputs`, with the cells that `hold` moved put back."""
        if not self.held.isfinite().any():
            return outputs
        return torch.where((inputs < self.held[0].T) | (inputs > self.held[1].T), inputs, outputs)

    def broken(self, inputs: Tensor) -> Tensor:
        """`(rows, rules)`: 1 where a row breaks a rule, and otherwise 0."""
        return torch.cat(self._broken(inputs.T)).float().index_select(0, self.order).T

    def _broken(self, cells: Tensor) -> list[Tensor]:
        of_states = [self.states.rules.broken(cells)] if len(self.states.rules) else []
        return self.solver.broken(cells) + of_states

    def penalties(self, inputs: Tensor) -> Tensor:
        """`(rows,)`: what to add to an anomaly score, for broken rules and for dates beyond belief."""
        faults = self._broken(inputs.T)
        if self.plausible.isfinite().any():
            numbers = self.solver.numbers(inputs.T)
            faults.append((numbers < self.plausible[0]) | (numbers > self.plausible[1]))
        return (
            _RULE_SCORE * (1 + torch.cat(faults).float().sum(0)).log()
            if faults
            else inputs.new_zeros(()).float()
        )

    def without_faults(self, inputs: Tensor) -> Tensor:
        """`inputs` with NaN for each cell that breaks a rule and is plainly the one at fault."""
        return inputs.masked_fill(self.solver.at_fault(inputs.T).T, nan) if self.rules else inputs

    def guess_from(self, outputs: Tensor) -> Guess:
        """The guess of a model that has predicted the user's columns. Its gaps count; its totals do not."""
        cells, equations = outputs.T, self.solver.equations
        gaps = self.remainders(cells)
        if len(equations):  # one on the wrong side is reflected, so that they do not pile up at 0
            gaps = torch.where(gaps < equations.lows, 2 * equations.lows - gaps, gaps).masked_fill(
                ~self.is_gap, nan
            )
        return Guess(
            self.solver.numbers(cells), gaps, PLACEHOLDER * (cells == self.solver.placeholders).float()
        )

    def complete(self, inputs: Tensor | None, guess: Guess) -> tuple[Tensor, Tensor]:
        """The rows that keep the cells of `inputs`, if any, obey the rules, and otherwise follow `guess`.

        The first result has blanks where a rule or the guess puts them. The second has none.
        """
        states, (values, remainders, guessed_states) = self.states, guess
        cells, values = values * nan if inputs is None else inputs.T, fill_nan(values, self.typical)
        if inputs is not None and len(states.rules):
            values = states.correct(cells, values)
            guessed_states = guessed_states.masked_fill(states.meant_blanks(cells), BLANK)
        values = self.solver.complete(cells, values, fill_nan(remainders, self.typical_remainders))
        cells = states.apply(cells, values, guessed_states, self.solver.placeholders)
        return cells.T, fill_nan(cells, values).T


def _middle(values: np.ndarray) -> float:
    """The mean of the middle half of the values that are given, which is no one row's value; or 0."""
    given = np.sort(values[~np.isnan(values)])
    return float(given[len(given) // 4 : len(given) - len(given) // 4].mean()) if len(given) else 0.0
