"""Which columns follow from which: what the heads learn in a column's place, and the order of filling."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import permutations
from math import inf
from typing import NamedTuple

import numpy as np

from ...data.schema.dates import DAY
from .dates import usual_time
from .rules import DatePart, Factor, Formula, Implication, Lookup, Ordering, Rule, Term
from .statistics import grid_step, spread, top_share

_TIGHT = 0.8  # a gap's spread over its wider column's; for independent columns that is at least 1
_WINDOW = 12  # a date is compared with so many to each side, so that time grows with their number
_MONTH_SLACK = 5 * DAY  # by which so many calendar months may differ in length
_SHORT_WAIT = 120 * DAY
_SPIKE_SHARE = 0.2


class Link(NamedTuple):
    """A formula through which the column `derived` follows from others, and from its remainder if any."""

    formula: Formula
    derived: int
    is_steady: bool = True  # whether the remainder stays as it is while time passes
    is_gap: bool = False  # whether it adds a gap to one other column, and is no formula of the user's


def offset_formula(target: int, source: int, remainder: tuple[float, float], slope: float = 1.0) -> Formula:
    """`target` = `slope` * `source` + a remainder."""
    term = Term(coefficient=slope, factors=(Factor(column=source),))
    return Formula(target=target, terms=(term,), remainder=remainder)


def as_formula(rule: Ordering) -> Formula:
    """The ordering with its gap as the remainder."""
    return offset_formula(rule.high, rule.low, (rule.margin, inf))


class Dependencies:
    """An acyclic graph over a table's columns, in which each is derived in at most one way."""

    def __init__(
        self,
        rules: Sequence[Rule],
        numbers: np.ndarray,
        dates: list[int],
        counters: dict[int, tuple[int, float]],
    ) -> None:
        """`numbers` is `(columns, rows)`. `counters` has the date that each grows with, and its slope."""
        self.numbers = numbers
        self.links: list[Link] = []
        self.derived: set[int] = set()
        self._sources: dict[int, set[int]] = defaultdict(set)

        for rule in rules:
            if isinstance(rule, Formula):
                self._link(Link(rule, self._result_of(rule, dates)))
            elif isinstance(rule, Lookup | DatePart) and self._add(rule.target, rule.columns[:1]):
                self.derived.add(rule.target)
        orderings = [rule for rule in rules if isinstance(rule, Ordering)]
        gaps = [*self._date_gaps(dates, orderings), *self._number_gaps(dates, orderings)]
        for _, link in sorted(gaps, key=lambda pair: pair[0]):
            self._link(link)
        for counter, (date, slope) in counters.items():
            self._link(Link(offset_formula(counter, date, (-inf, inf), slope), counter, is_steady=False))
        for rule in rules:
            if isinstance(rule, Implication):
                self._add(rule.column, [rule.other])
            elif isinstance(rule, Ordering):  # the column that is free gives way
                first, second = rule.columns[:: -1 if rule.high in self.derived else 1]
                self._add(second, [first])

    def levels(self, groups: Iterable[Sequence[int]]) -> list[int]:
        """For each column, the level at which it is guessed: after its sources, and alone in its `groups`.

        So the last cell of a formula is always left for the formula to solve. That is the widest, which can
        best take up the others' errors.
        """
        neighbours: dict[int, set[int]] = defaultdict(set)
        for group in groups:
            for column in group:
                neighbours[column].update(group)
        sorter, levels = TopologicalSorter({at: self._sources[at] for at in neighbours}), {}
        sorter.prepare()
        while ready := sorter.get_ready():
            for column in sorted(ready, key=lambda at: (spread(self.numbers[at]), at)):
                levels[column] = 1 + max(levels.get(other, -1) for other in (column, *neighbours[column]))
            sorter.done(*ready)
        return [levels.get(at, 0) for at in range(len(self.numbers))]

    def _result_of(self, formula: Formula, dates: list[int]) -> int:
        """The column to derive. That is the target, unless it has few values and so had better stay free.

        Then it is a finer part of a sum: the balance of a round loan, or the end of a term of some months.
        """
        parts = {term.factors[0].column: term.coefficient for term in formula.terms if len(term.factors) == 1}
        if not formula.is_exact or formula.target in dates or len(parts) < 2:
            return formula.target
        target, free = self.numbers[formula.target], [at for at in parts if at not in self.derived]
        if set(formula.columns[1:]) <= set(dates):
            rests = target - sum(coefficient * self.numbers[at] for at, coefficient in parts.items())
            finer = [
                at
                for at in free
                if parts[at] > 0
                and usual_time(self.numbers[at][~np.isnan(self.numbers[at])]) is not None
                and spread(rests) / parts[at] < _MONTH_SLACK
            ]
        else:
            finer = [
                at
                for at in free
                if abs(parts[at]) == 1 and grid_step(self.numbers[at]) < grid_step(target) / 1.5
            ]
        return max(finer, key=lambda at: spread(self.numbers[at]), default=formula.target)

    def _link(self, link: Link) -> None:
        sources = set(link.formula.columns) - {link.derived}
        if link.derived not in self.derived and self._add(link.derived, sources):
            self.links.append(link)
            self.derived.add(link.derived)

    def _add(self, column: int, sources: Iterable[int]) -> bool:
        """Make `column` depend on `sources`, unless that would close a cycle."""
        reached, frontier = set(), set(sources)
        while frontier:
            reached |= frontier
            frontier = set().union(*(self._sources[at] for at in frontier)) - reached
        if column not in reached:
            self._sources[column].update(sources)
        return column not in reached

    def _date_gaps(self, dates: list[int], orderings: list[Ordering]) -> Iterator[tuple[float, Link]]:
        """Each way to derive a date from another that it is ordered with or near, and the gap's spread."""
        spreads = {at: spread(self.numbers[at]) for at in dates}
        ordered = {frozenset(rule.columns): as_formula(rule) for rule in orderings}
        for source, derived in permutations(dates, 2):
            is_near = abs(dates.index(source) - dates.index(derived)) <= _WINDOW
            if not (is_near or frozenset((source, derived)) in ordered) or not self._is_better_source(
                source, derived, spreads
            ):
                continue
            gaps = self.numbers[derived] - self.numbers[source]
            width, formula = spread(gaps), ordered.get(frozenset((source, derived)))
            is_tight = width < _TIGHT * max(spreads[source], spreads[derived])
            if is_tight or (formula and width < inf):
                is_steady = is_tight or bool(np.nanquantile(np.abs(gaps), 0.95) < _SHORT_WAIT)
                formula = formula or offset_formula(derived, source, (-inf, inf))
                yield width, Link(formula, derived, is_steady, is_gap=True)

    def _is_better_source(self, one: int, other: int, spreads: dict[int, float]) -> bool:
        """Whether the date `one` is clearly less often blank; or else far narrower; or else earlier."""
        blanks = np.isnan(self.numbers[one]).mean() - np.isnan(self.numbers[other]).mean()
        if abs(blanks) > 0.05 or inf in (spreads[one], spreads[other]):
            return bool(blanks < 0)
        if not spreads[one] / 2 <= spreads[other] <= spreads[one] * 2:
            return spreads[one] < spreads[other]
        return (np.nanmean(self.numbers[one]), one) < (np.nanmean(self.numbers[other]), other)

    def _number_gaps(self, dates: list[int], orderings: list[Ordering]) -> Iterator[tuple[float, Link]]:
        """The same for ordered numbers. One with few values or a spike stays free, and so keeps them."""
        for rule in orderings:
            if rule.low not in dates:
                low, high = self.numbers[rule.low], self.numbers[rule.high]
                derived = rule.high if top_share(high) <= 2 * top_share(low) else rule.low
                gaps, own = high - low, self.numbers[derived]
                is_simpler = spread(gaps) < _TIGHT * spread(own) or top_share(gaps) > _SPIKE_SHARE
                if is_simpler and top_share(own) < _SPIKE_SHARE:
                    yield spread(gaps), Link(as_formula(rule), derived, is_gap=True)
