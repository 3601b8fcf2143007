"""Look-ups, in which one column follows from another, and the parts of dates."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ....data.schema.dates import DAY
from ...features.calendar import Part
from ...features.common_values import MIN_ROWS
from ..rules import DatePart, Lookup
from .periods import MAX_DATES, is_named_for, is_period, is_year, parts_of, will_recur
from .privacy import without_rare_entries
from .sample import FAULT_RATE, HIGH_FAULT_RATE, Sample, given
from .taken import TakenRules

_SCREEN_ROWS, _SCREEN_PAIRS, _MAX_CANDIDATES = 4000, 300, 600
_ENOUGH_ROWS = 10  # of a key in the sample, for its other rows to be left unread
_ROWS_PER_NUMBER = 8  # for a column of numbers to be a key
_MAX_MIXED = 0.02  # the share of rows whose keys have several values, which the table then leaves out
# Any other offset is chance: while all purchases are of 2024, a warranty's length is its last year - 2024.
_OFFSETS = {"year": (0, 1, -1, -1900, -2000), "month": (0, -1), "weekday": (0, 1)}


class Table(NamedTuple):
    """The commonest value for each key, with the commonest keys first."""

    keys: np.ndarray
    values: np.ndarray
    counts: np.ndarray  # of each key's rows
    breaks: np.ndarray  # of those with another value

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "Table":
        """From the rows in which both are given."""
        rows = ~np.isnan(keys + values)
        key_levels, key_codes = np.unique(keys[rows], return_inverse=True)
        levels, codes = np.unique(values[rows], return_inverse=True)
        pairs, sizes = np.unique(key_codes * len(levels) + codes, return_counts=True)
        owners, counts = pairs // max(len(levels), 1), np.bincount(key_codes)
        order = np.lexsort((-sizes, owners))
        tops = order[np.searchsorted(owners[order], np.argsort(-counts, kind="stable"))]
        at = owners[tops]
        return cls(
            key_levels[at], levels[pairs[tops] % max(len(levels), 1)], counts[at], counts[at] - sizes[tops]
        )

    @property
    def is_mixed(self) -> np.ndarray:
        """Which keys have no majority, or more breaks than faults explain."""
        expected = HIGH_FAULT_RATE * self.counts
        return (2 * self.breaks >= self.counts) | (self.breaks > 1.5 + expected + 3.5 * np.sqrt(expected))

    @property
    def is_pure(self) -> bool:
        """Whether its breaks are spread over the keys as faults would be."""
        shares = self.counts / self.counts.sum()
        if len(self.keys) == 2 and not self.breaks.all() and (shares**self.breaks).prod() < 0.05:
            return False  # as with two flags that rule each other out, but may both be off
        return shares[self.is_mixed].sum() <= _MAX_MIXED

    def is_evident(self, sample: Sample, rate: float = FAULT_RATE) -> bool:
        """Whether the keys give the values. A key's first row proves nothing."""
        repeats = self.counts - 1
        if not repeats.any():
            return False
        shares = np.bincount(np.unique(self.values, return_inverse=True)[1], repeats)
        rows = int(repeats.sum())
        return sample.is_evident(self.breaks.sum(), rows - shares.max(), rows, rate)


class _Key(NamedTuple):
    """A column, or a part of a date, with its values in the sample."""

    column: int
    part: Part | None
    values: np.ndarray


def fit_date_part(date: int, target: int, part: Part, rests: np.ndarray) -> tuple[DatePart, int]:
    """The rule with the commonest of `rests`, the target less the part, and how many rows break it."""
    offsets, counts = np.unique(rests, return_counts=True)
    rule = DatePart(date=date, target=target, part=part, offset=offsets[counts.argmax()])
    return rule, len(rests) - counts.max()


def find_date_parts(sample: Sample, taken: TakenRules) -> None:
    """Add to `taken` the numbers and dates that are a part of a date."""
    found, days = [], [at for at in sample.dates if sample.step(at) >= DAY]
    for date in sample.dates[:MAX_DATES]:
        for part, values in parts_of(sample, date, sample.known[date]).items():
            targets = np.array(days if part == "date" else sample.numbers, dtype=int)
            rows = np.flatnonzero(~np.isnan(values))[:100]
            changes = np.diff(sample.known[np.ix_(targets, rows)] - values[rows], axis=1)
            for target in targets[
                (abs(changes) > 0).sum(axis=1) <= 0.2 * (changes == 0).sum(axis=1)
            ].tolist():
                both = ~np.isnan(sample.known[target] + values)
                if not both.any():
                    continue
                own = values[both]
                rule, breaks = fit_date_part(date, target, part, sample.known[target, both] - own)
                # A year or a month may not have changed yet. Its name then has to tell.
                is_named = not rule.offset and is_named_for(sample, target, part)
                by_chance = np.inf if is_named else int((own != np.roll(own, 1)).sum())
                is_usual = part == "date" or rule.offset in _OFFSETS.get(part, (0,))
                if is_usual and sample.is_evident(breaks, by_chance, len(own), HIGH_FAULT_RATE):
                    found.append((breaks / len(own), not is_named, rule))
    for *_, rule in sorted(found, key=lambda entry: entry[:2]):
        taken.add(rule)


def fit_lookup(sample: Sample, key: int, target: int, part: Part | None) -> Lookup:
    """The look-up with an entry for every key, in all the rows, that has one value."""

    def keys_of(cells: np.ndarray) -> np.ndarray:
        return parts_of(sample, key, cells)[part] if part else cells

    keys, values = keys_of(sample.known[key]), sample.known[target]
    table = Table.of(keys, values)
    settled = table.keys[table.counts >= _ENOUGH_ROWS]
    has_rare_keys = len(settled) < max(len(table.keys), len(sample.columns[key].values))
    if has_rare_keys and len(sample.values) > sample.rows:
        whole = keys_of(sample.whole(key))
        is_kept, is_rare = np.isin(keys, settled), ~np.isin(whole, settled)
        rare = Table.of(whole[is_rare], sample.whole(target)[is_rare])
        table = Table(*map(np.concatenate, zip(Table.of(keys[is_kept], values[is_kept]), rare, strict=True)))
    entries = dict(zip(*(own[~table.is_mixed].tolist() for own in table[:2]), strict=True))
    far_keys = sample.placeholders[key] if key in sample.numbers else []
    if far_keys or sample.placeholders[target]:
        # What looks like a placeholder may be a premium price, which goes with its key as any other does.
        table = Table.of(sample.cells[key] if far_keys else keys, sample.cells[target])
        is_far = np.isin(table.keys, far_keys) | np.isin(table.values, sample.placeholders[target])
        is_sure = is_far & ~table.is_mixed & (table.counts >= MIN_ROWS)
        entries.update(zip(*(own[is_sure].tolist() for own in table[:2]), strict=True))
    return Lookup(key=key, target=target, keys=tuple(entries), values=tuple(entries.values()), part=part)


def find_lookups(sample: Sample, taken: TakenRules) -> None:
    """Add the table's look-ups to `taken`. A column is looked up by the coarsest key that gives it."""
    varied = {at: len(levels) for at, levels in sample.levels.items() if _is_varied(sample, at)}
    targets = [at for at, count in varied.items() if at not in taken.determined and count < 0.8 * sample.rows]
    by_row = np.ascontiguousarray(sample.known[targets, :_SCREEN_ROWS].T)

    def tables(keys: Iterable[_Key]) -> Iterator[tuple[_Key, int, Table]]:
        pairs = (
            (key, targets[at])
            for key in keys
            for at in _screen(key.values[:_SCREEN_ROWS], by_row)
            if targets[at] not in taken.determined and key.column not in taken.descendants(targets[at])
        )
        for key, target in islice(pairs, _MAX_CANDIDATES):
            table = Table.of(key.values, sample.known[target])
            # Flags and counts often nearly agree by nature.
            is_coded = (key.part or sample.is_choice(key.column)) and len(set(table.values)) > 2
            if table.is_pure and table.is_evident(sample, HIGH_FAULT_RATE if is_coded else FAULT_RATE):
                yield key, target, table

    def take(key: int, target: int, part: Part | None) -> None:
        if rule := without_rare_entries(sample, fit_lookup(sample, key, target, part)):
            taken.add(rule)

    parts = (
        _Key(date, part, values)
        for date in sample.dates[:MAX_DATES]
        for part, values in parts_of(sample, date, sample.known[date]).items()
        if part != "date"
    )
    # A row's other dates mostly have the same parts, so the one that fits best is taken.
    for (date, part, _), target, _ in sorted(tables(parts), key=lambda found: found[2].breaks.sum()):
        if part and will_recur(sample, date, part, target):
            take(date, target, part)

    numbers = [at for at in sample.numbers if varied.get(at, np.inf) * _ROWS_PER_NUMBER <= sample.rows]
    columns = sorted(
        varied.keys() & {*sample.choices, *numbers}, key=lambda at: (at in numbers, varied[at], at)
    )
    for (key, _, _), target, table in tables(_Key(at, None, sample.known[at]) for at in columns):
        is_one_to_one = len(set(table.values)) == len(table.keys)
        # An age by the year of birth, or a year by its rate of interest, is another next year.
        is_dated = is_year(sample, key) or is_year(sample, target) or target in sample.dates
        if not (is_dated and key in numbers and not sample.is_choice(target)) and (
            is_one_to_one or not is_period(sample, target)
        ):
            take(key, target, None)


def _is_varied(sample: Sample, at: int) -> bool:
    """Whether enough rows differ from the commonest value for a look-up to show."""
    ordered = given(sample.known[at])
    return int((ordered != ordered[len(ordered) // 2]).sum()) >= sample.min_evidence


def _screen(keys: np.ndarray, by_row: np.ndarray) -> list[int]:
    """The columns of `by_row` that agree in pairs of rows with the same key, far more than in other pairs."""
    order = np.argsort(keys, kind="stable")
    pairs = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    pairs = pairs[:: len(pairs) // _SCREEN_PAIRS + 1]
    firsts = by_row[order[pairs]]
    differing = _count_differing(firsts, by_row[order[pairs + 1]])
    near = np.flatnonzero(differing <= 0.12 * len(pairs))
    return near[
        _count_differing(firsts[:, near], by_row[: len(pairs), near]) > 4 * differing[near] + 5
    ].tolist()


def _count_differing(firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """For each column, in how many rows both are given and they differ."""
    return ((firsts < seconds) | (firsts > seconds)).sum(axis=0)
