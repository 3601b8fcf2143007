"""Implications: a column is blank, a placeholder or one value whenever another has certain values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....data.schema.column import UNKNOWN
from ..rules import Implication
from .lookups import Table
from .periods import is_period, is_year
from .privacy import sets_rare_value
from .sample import Sample, given
from .taken import TakenRules

_SCREEN_ROWS, _MAX_STATES, _MAX_LEVELS, _MAX_CANDIDATES = 2000, 800, 2000, 400
_FEW_LEVELS = 12  # up to which each value of a column is a state of its own
_MANY_LEVELS = 30
_MIN_CONTRAST = 2 / 3  # the share of the other rows that must differ, for exceptions to count as faults


class _State(NamedTuple):
    """A column's being blank, which is a `value` of None, or having that value."""

    column: int
    value: float | None


class _Condition(NamedTuple):
    """A way to group rows by a column: by whether it is in one state, or if `is_any_value` by its value."""

    column: int
    value: float | None = None
    is_any_value: bool = False


def in_states(sample: Sample, column: int, values: tuple[float | None, ...], cells: np.ndarray) -> np.ndarray:
    """1 where a column's `cells` are among `values`, 0 where they are not, and NaN where that is open."""
    if values == (None,):
        return np.isnan(cells).astype(np.float64)
    is_open = np.isnan(cells) | ((cells == UNKNOWN) & sample.is_choice(column))
    return np.where(
        is_open, np.nan, cells == values[0] if len(values) == 1 else np.isin(cells, np.array(values))
    )


def find_implications(sample: Sample, taken: TakenRules) -> None:
    """Add the table's implications to `taken`."""
    states = list(_states(sample))
    special = [state for state in states if state.value is None or not _has_few_levels(sample, state.column)]
    conditions = [_Condition(at, is_any_value=True) for at in sample.levels if _has_few_levels(sample, at)]
    conditions += [
        _Condition(at, is_any_value=True) for at in sample.choices if not _has_few_levels(sample, at)
    ]
    conditions += [_Condition(*state) for state in special if _is_special(sample, state)]
    states = [state for state in states if state.value is None or state.column not in taken.determined]
    states = sorted(states, key=lambda state: not _is_special(sample, state))[:_MAX_STATES]
    found = [rule for pair in _screen(sample, states, conditions) if (rule := _Case(sample, *pair).rule())]
    found = [rule for rule in found if not sets_rare_value(sample, rule)]
    # A list of months or years says nothing of those to come.
    dated = {at for at in {rule.other for rule in found} if is_year(sample, at) or is_period(sample, at)}
    found = [rule for rule in found if rule.values == (None,) or rule.other not in dated]

    causes = {
        rule: in_states(sample, rule.other, rule.values, sample.cells[rule.other]) == 1 for rule in found
    }

    def preference(rule: Implication) -> tuple[float, ...]:
        """Exact rules first, or else the widest; then those that explain a blank, by a category."""
        reach = sample.rows if rule.is_exact else causes[rule].sum()
        is_special = _is_special(sample, _State(rule.column, rule.value))
        is_by_choice = sample.is_choice(rule.other) and rule.values != (None,)
        return -reach, not is_special, not is_by_choice, len(rule.values), rule.other, rule.column

    explained: dict[_State, np.ndarray] = {}  # the rows in which the rules that are taken decide a state
    for rule in sorted(found, key=preference):
        state, rows = _State(rule.column, rule.value), causes[rule]
        earlier = explained.setdefault(state, np.zeros_like(rows))
        is_looked_up = rule.value is not None and rule.other in taken.descendants(rule.column)
        if not is_looked_up and earlier[rows].mean() < 0.8 and taken.add(rule):
            explained[state] = earlier | rows | rule.is_exact


def _has_few_levels(sample: Sample, at: int) -> bool:
    return at not in sample.dates and len(sample.levels[at]) <= _FEW_LEVELS


def _is_special(sample: Sample, state: _State) -> bool:
    """Whether it is a blank, a placeholder or a zero."""
    is_zero = state.value == 0 and not sample.is_choice(state.column)
    return is_zero or state.value in (None, *sample.placeholders[state.column])


def _states(sample: Sample) -> Iterator[_State]:
    """The states that enough rows are in, and enough are not."""
    least = sample.min_evidence / 2
    for at in sample.levels:
        cells = sample.cells[at]
        values, counts = np.unique(given(cells), return_counts=True)
        if least <= counts.sum() <= sample.rows - least:
            yield _State(at, None)
        is_common = (counts >= least) & (counts <= counts.sum() - least)
        if sample.is_choice(at):
            is_common &= (values != UNKNOWN) & (counts >= 0.02 * sample.rows)
        else:
            is_spike = (counts >= 0.05 * sample.rows) & (at not in sample.dates)
            is_common &= is_spike | (values == 0) | np.isin(values, sample.placeholders[at])
        yield from (_State(at, value) for value in values[is_common].tolist())


def _groups(sample: Sample, condition: _Condition, cells: np.ndarray) -> np.ndarray:
    """Each row's group, or NaN."""
    if not condition.is_any_value:
        return in_states(sample, condition.column, (condition.value,), cells)
    return np.where((cells == UNKNOWN) & sample.is_choice(condition.column), np.nan, cells)


def _screen(
    sample: Sample, states: list[_State], conditions: list[_Condition]
) -> Iterator[tuple[_State, _Condition]]:
    """The pairs in which some groups of the first rows are nearly all in the state."""
    cells, members, starts = sample.cells[:, :_SCREEN_ROWS], [], []
    for condition in conditions:
        if len(members) < _MAX_LEVELS:
            groups = _groups(sample, condition, cells[condition.column])
            levels, counts = np.unique(given(groups), return_counts=True)
            levels = levels[np.argsort(-counts, kind="stable")[:100]] if condition.is_any_value else [1]
            starts.append(len(members))
            members += [groups == level for level in levels] or [groups < -np.inf]
    if not states or not members:
        return
    inside = np.array([in_states(sample, at, (value,), cells[at]) for at, value in states], dtype=np.float32)
    grouped, outside = np.array(members, dtype=np.float32).T, inside == 0
    hits, misses = (inside == 1).astype(np.float32) @ grouped, outside.astype(np.float32) @ grouped
    rate = outside.sum(axis=1, keepdims=True) / np.maximum(np.isfinite(inside).sum(axis=1, keepdims=True), 1)
    evidence = np.add.reduceat(np.maximum((hits - 1) * rate - 4 * misses, 0), starts, axis=1)
    owners = np.array([condition.column for condition in conditions[: len(starts)]])
    evidence[np.array([state.column for state in states])[:, None] == owners] = 0
    rows, columns = np.nonzero(evidence > 5)
    for at in np.argsort(-evidence[rows, columns], kind="stable")[:_MAX_CANDIDATES]:
        yield states[rows[at]], conditions[columns[at]]


class _Case:
    """A state and a condition, with how often each of the condition's groups is in the state."""

    def __init__(self, sample: Sample, state: _State, condition: _Condition) -> None:
        self.sample, self.state, self.condition = sample, state, condition
        groups = _groups(sample, condition, sample.cells[condition.column])
        self.table = table = Table.of(
            groups, in_states(sample, state.column, (state.value,), sample.cells[state.column])
        )
        self.implies = (table.values == 1) & (condition.is_any_value | (table.keys == 1))
        # Faults may all be of one sort, so a group may have more than its share, but it must not be split.
        self.is_split = table.breaks > np.maximum(0.1 * table.counts, 1.5)
        self.is_special = _is_special(sample, state)
        self.is_absent = state.value in (None, *sample.placeholders[state.column])
        # A constant is striking in a column of many values, or where a category sets it.
        is_striking = len(sample.levels[state.column]) > _MANY_LEVELS or sample.is_choice(condition.column)
        self.is_amount = is_striking and not sample.is_choice(state.column)

    def rule(self) -> Implication | None:
        """The exact rule if it holds, or else the rule that holds one way."""
        sample, (column, value), (other, own, is_any_value) = self.sample, self.state, self.condition
        is_flag = len(sample.levels[column]) <= 2 and not self.is_absent
        if is_any_value and (is_flag or not (self.is_special or _has_few_levels(sample, other))):
            return None  # that is a look-up, or a scrap of one that does not hold
        is_exact = self._is_exact()
        implies = self.implies if is_exact else self._one_way()
        if not implies.any():
            return None
        values = tuple(self.table.keys[implies].tolist()) if is_any_value else (own,)
        return Implication(column=column, value=value, other=other, values=values, is_exact=is_exact)

    def _is_exact(self) -> bool:
        sample, table, (column, value), condition = self.sample, self.table, self.state, self.condition
        missing, extra = table.breaks[self.implies].sum(), table.breaks[~self.implies].sum()
        # Exceptions that are all on one side show that a zero, or one of two blanks, has other causes too.
        is_zero = value == 0 and not sample.is_choice(column)
        is_mutual = not condition.is_any_value and (value is None) == (condition.value is None)
        side = table.counts[self.implies if missing else ~self.implies].sum() / max(table.counts.sum(), 1)
        is_one_sided = not (missing and extra) and missing + extra >= 3 and side ** (missing + extra) < 0.1
        if is_one_sided and (is_mutual or (is_zero and extra)):
            return False
        # Between two measurements, exceptions are seldom faults.
        is_by_number = not sample.is_choice(condition.column) and (
            condition.is_any_value or condition.value == 0
        )
        if (
            (missing or extra)
            and is_by_number
            and not (self.is_absent or (self.is_special and self.is_amount))
        ):
            return False
        # By Good and Turing, the values seen once say how many rows will bring one that is not listed.
        is_complete = np.count_nonzero(table.counts[self.implies] == 1) <= 0.002 * table.counts.sum()
        return is_complete and not self.is_split.any() and table.is_evident(sample)

    def _one_way(self) -> np.ndarray:
        """Which groups are always in the state. Any spike is in some, so this takes more evidence."""
        sample, table, condition = self.sample, self.table, self.condition
        rows, misses = (
            int(table.counts.sum()),
            np.where(table.values, table.breaks, table.counts - table.breaks),
        )
        implies = (
            self.implies & ~self.is_split & (table.counts * misses.sum() >= rows * sample.min_evidence / 2)
        )
        inside, breaks = table.counts[implies].sum(), misses[implies].sum()
        if not (0.02 if self.is_special else 0.1) * rows < inside < rows:
            return implies & False
        by_chance, contrast = inside * misses.sum() / rows, misses[~implies].sum() / (rows - inside)
        is_by_value = condition.is_any_value or (self.is_absent and condition.value is not None)
        allows_faults = is_by_value and (self.is_absent or self.is_amount)
        is_clear = contrast >= _MIN_CONTRAST and breaks <= 0.08 * inside * allows_faults
        is_spotless = not breaks and by_chance >= 5 * sample.min_evidence and self.is_special
        # A cell that is often blank in the other rows too, as a rating is, may have far fewer exceptions.
        is_never_given = self.is_absent and is_by_value and by_chance >= sample.min_evidence + 15 * breaks
        holds = is_clear or is_spotless or is_never_given
        return implies & (holds and sample.is_evident(breaks, by_chance, rows))
