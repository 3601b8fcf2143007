"""Look-ups and implications as tensors: rules that say which values of two columns go together."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..layers import FittedModule
from ..onnx_ops import look_up
from .rules import Implication, Lookup
from .tensors import constants, indices

_BLANK, _UNLISTED, _FIRST_VALUE = range(3)  # the entries of a side's table


class Entry(NamedTuple):
    """What one value of a rule's column says of the opposite column."""

    label: float = nan  # two cells conflict if their labels differ and neither is NaN
    opposite: float = nan  # a value that goes with it
    is_forced: bool = False  # whether no other does


class Side(NamedTuple):
    """One of a rule's two columns."""

    column: int
    entries: Mapping[float | None, Entry]  # None is a blank
    others: Entry = Entry()  # for any other number, or category that training saw
    unknown: Entry | None = None  # for a category that it did not see, if that differs


def lookup_sides(rule: Lookup) -> tuple[Side, Side]:
    """The key's side and the target's, whose values each suggest their commonest key."""
    pairs, counts = list(zip(rule.keys, rule.values, strict=True)), Counter(rule.values)
    keys: dict[float | None, Entry] = {key: Entry(value, value, True) for key, value in pairs}
    values: dict[float | None, Entry] = {
        value: Entry(value, key, counts[value] == 1) for key, value in reversed(pairs)
    }
    return Side(rule.key, keys), Side(rule.target, values, Entry(inf))


def implication_sides(rule: Implication, otherwise: Sequence[float]) -> tuple[Side, Side]:
    """The condition's side and the consequence's. `otherwise` has a value for each at which it is false."""
    value, first = (nan if each is None else each for each in (rule.value, rule.values[0]))
    met = dict.fromkeys(rule.values, Entry(1, value, True))
    unmet = Entry(0, otherwise[1]) if rule.is_exact else Entry()
    holds = Entry(1, first, len(rule.values) == 1) if rule.is_exact else Entry()
    return (
        Side(rule.other, met, unmet, unmet if None in met else Entry()),
        Side(rule.column, {rule.value: holds}, Entry(0, otherwise[0])),
    )


class Mappings(FittedModule):
    """Takes cells `(columns, rows)`. Its results have all rules' first sides, and then their second ones."""

    categories: Tensor  # the columns that are read, and are categories
    sizes: Tensor
    numbers: Tensor  # and those that are not
    listed: Tensor  # (numbers, most, 1): their values that have entries, padded with NaN
    read_at: Tensor  # for each side, its column among those that are read
    columns: Tensor  # for each side, its column
    starts: Tensor  # for each side, where its entries start
    labels: Tensor  # for each entry, as are the rest
    opposites: Tensor
    forced: Tensor  # `opposites`, or NaN

    def fit(self, rules: Sequence[tuple[Side, Side]], sizes: Mapping[int, int]) -> None:
        """Lay out `rules`. `sizes` has the number of values of each column that is a category."""
        sides = [rule[at] for at in range(2) for rule in rules]
        values: dict[int, list] = {side.column: list(range(sizes.get(side.column, 0))) for side in sides}
        categories, numbers = [at for at in values if at in sizes], [at for at in values if at not in sizes]
        for at in numbers:
            values[at] = sorted(
                {v for side in sides if side.column == at for v in side.entries if v is not None}
            )
        tables = [
            [
                side.entries.get(None, Entry()),
                side.unknown if side.unknown and side.column in sizes else side.others,
                *(side.entries.get(value, side.others) for value in values[side.column]),
            ]
            for side in sides
        ]
        entries = torch.tensor([entry for table in tables for entry in table], dtype=torch.float64).view(
            -1, 3
        )

        self.categories, self.numbers = indices(categories), indices(numbers)
        self.sizes = constants(sizes[at] for at in categories)
        if numbers:
            lists = [constants([*values[at], nan]) for at in numbers]
            self.listed = nn.utils.rnn.pad_sequence(lists, batch_first=True, padding_value=nan)
        self.columns = indices(side.column for side in sides)
        self.read_at = indices([*categories, *numbers].index(side.column) for side in sides)
        self.starts = indices([0, *map(len, tables)]).cumsum(0)[:-1, None]
        self.labels, self.opposites = entries[:, 0].clone(), entries[:, 1].clone()
        self.forced = self.opposites.masked_fill(entries[:, 2] == 0, nan)

    def __len__(self) -> int:
        return len(self.columns) // 2

    @property
    def solved_columns(self) -> list[int]:
        """The column that each row of `solve`'s results is about."""
        return self.columns.roll(len(self)).tolist()

    def conditions(self, cells: Tensor) -> Tensor:
        """`(rules, rows)`: 1 where an implication's condition is met, 0 where an exact one's is not."""
        return look_up(self.labels, self._entries(cells)[: len(self)])

    def broken(self, cells: Tensor) -> Tensor:
        """`(rules, rows)`."""
        return self._conflicts(self._entries(cells))

    def solve(self, cells: Tensor, is_given: Tensor) -> tuple[Tensor, Tensor]:
        """The value that a given cell forces on the opposite one, and one that would end their conflict.

        Both are `(solved_columns, rows)`, or NaN. The `cells` that are not given are guesses.
        """
        entries = self._entries(cells)
        conflicts = self._conflicts(entries)
        is_guess = ~is_given.index_select(0, self.columns)
        suggested = look_up(self.opposites, entries).masked_fill(is_guess | ~torch.cat([conflicts] * 2), nan)
        return look_up(self.forced, entries).masked_fill(is_guess, nan), suggested

    def _conflicts(self, entries: Tensor) -> Tensor:
        labels = look_up(self.labels, entries)
        return (labels[: len(self)] - labels[len(self) :]).abs() > 0

    def _entries(self, cells: Tensor) -> Tensor:
        """`(sides, rows)`: the entry of each side's cell."""
        found = []
        if len(self.categories):
            codes = cells.index_select(0, self.categories)
            entries = (codes + _FIRST_VALUE).masked_fill((codes < 0) | (codes >= self.sizes), _UNLISTED)
            found.append(entries.masked_fill(codes.isnan(), _BLANK).long())
        if len(self.numbers):
            numbers = cells.index_select(0, self.numbers)
            places = torch.arange(1.0, self.listed.shape[1] + 1)[:, None]
            entries = ((numbers[:, None] == self.listed).float() * places).sum(1) + _UNLISTED
            found.append(entries.masked_fill(numbers.isnan(), _BLANK).long())
        return torch.cat(found).index_select(0, self.read_at) + self.starts
