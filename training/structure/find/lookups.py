"""Look-ups, in which one column follows from another, and the parts of dates."""

from calendar import month_abbr
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from ....data.schema import column_names as names
from ....data.schema.dates import DAY
from ...features.calendar import WEEK, YEAR, LocalTime, Part, date_parts, is_advancing
from ..rules import DatePart, Lookup
from .dependencies import Dependencies
from .sample import FAULT_RATE, Sample, allowed_breaks

_SCREEN_PAIRS, _MAX_CANDIDATES, _MAX_DATES = 300, 600, 12
_ROWS_PER_NUMBER = 8  # for a column of numbers to be a key
_MAX_MIXED = 0.02  # the share of rows whose keys have several values, which the table then leaves out
# How long each part takes to come round twice, and the words that name it or what follows from it.
_PARTS: dict[Part, tuple[float, str]] = {
    "year": (np.inf, "year|yr|jahr|annee|ano|anno|jaar"),
    "quarter": (2 * YEAR, "quarter|qtr|quartal|trimestre"),
    "month": (2 * YEAR, "month|mo|mon|mnth|monat|mois|mes|mese|maand|season"),
    "weekday": (3 * WEEK, "weekday|weekend|dow|day|wochentag|jour|dia"),
    "day": (YEAR / 3, "day|tag|jour|dia"),
    "hour": (3 * DAY, "hour|hr|stunde|heure|hora"),
    "date": (np.inf, "date|day|datum|fecha"),
}
_OFFSETS = {"month": (0, -1), "weekday": (0, 1), "quarter": (0,), "day": (0,), "hour": (0,)}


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
        expected = FAULT_RATE * self.counts
        return (2 * self.breaks >= self.counts) | (self.breaks > 1.5 + expected + 4 * np.sqrt(expected))

    def is_evident(self, sample: Sample) -> bool:
        """Whether the keys give the values. A key's first row proves nothing."""
        repeats = self.counts - 1
        if not repeats.any():
            return False
        shares = np.bincount(np.unique(self.values, return_inverse=True)[1], repeats)
        return sample.is_evident(self.breaks.sum(), repeats.sum() - shares.max(), int(repeats.sum()))


def parts_of(sample: Sample, date: int, dates: np.ndarray) -> dict[Part, np.ndarray]:
    """The parts that the column `date` has, for some of its `dates`."""
    column = sample.columns[date]
    local = LocalTime([column])(torch.from_numpy(dates)[:, None])[:, 0]
    parts = {part: values.numpy() for part, values in date_parts(local).items()}
    if column.is_time_of_day:
        return {"hour": parts["hour"]}
    return {part: parts[part] for part in _PARTS if column.resolution < DAY or part not in ("hour", "date")}


def _is_named_for(sample: Sample, at: int, part: Part) -> bool:
    column = sample.columns[at]
    if part == "month" and {str(value)[:3].title() for value in column.values or "?"} <= set(month_abbr):
        return True
    return names.says(names.plain_words(column.name), rf"\b(?:{_PARTS[part][1]})\b")


def fit_date_part(date: int, target: int, part: Part, rests: np.ndarray) -> tuple[DatePart, int]:
    """The rule with the commonest of `rests`, the target less the part, and how many rows break it."""
    offsets, counts = np.unique(rests, return_counts=True)
    rule = DatePart(date=date, target=target, part=part, offset=offsets[counts.argmax()])
    return rule, len(rests) - counts.max()


def find_date_parts(sample: Sample, taken: Dependencies) -> None:
    """Add to `taken` the numbers and dates that are a part of a date."""
    found = []
    for date in sample.dates[:_MAX_DATES]:
        for part, values in parts_of(sample, date, sample.known[date]).items():
            days = [at for at in sample.dates if sample.step(at) >= DAY]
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
                is_named = not rule.offset and _is_named_for(sample, target, part)
                by_chance = np.inf if is_named else np.count_nonzero(own != np.roll(own, 1))
                is_usual = rule.offset in _OFFSETS.get(part, (rule.offset,))
                if is_usual and sample.is_evident(breaks, by_chance, len(own)):
                    found.append((breaks / len(own), not is_named, rule))
    for *_, rule in sorted(found, key=lambda entry: entry[:2]):
        taken.add(rule)


def fit_lookup(sample: Sample, key: int, target: int, part: Part | None) -> Lookup:
    """The look-up with an entry for every key, in all the rows, that has one value."""
    keys = sample.whole(key)
    table = Table.of(parts_of(sample, key, keys)[part] if part else keys, sample.whole(target))
    keys, values = (tuple(own[~table.is_mixed].tolist()) for own in table[:2])
    return Lookup(key=key, target=target, keys=keys, values=values, part=part)


def find_lookups(sample: Sample, taken: Dependencies) -> None:
    """Add the table's look-ups to `taken`. A column is looked up by the coarsest key that gives it."""
    varied = {at: len(levels) for at, levels in sample.levels.items() if len(levels) > 1}
    targets = [at for at, count in varied.items() if at not in taken.determined and count < 0.8 * sample.rows]
    if not targets:
        return
    by_row, periods = sample.known[targets, :4000].T.astype(np.float64, order="C"), _Periods(sample)
    candidates = (
        (key, part, keys, targets[at])
        for key, part, keys in _keys(sample, varied)
        for at in _screen(keys[:4000], by_row)
        if targets[at] != key and targets[at] not in taken.determined
    )
    for key, part, keys, target in islice(candidates, _MAX_CANDIDATES):
        table = Table.of(keys, sample.known[target])
        is_pure = table.counts[table.is_mixed].sum() <= _MAX_MIXED * table.counts.sum()
        if is_pure and table.is_evident(sample) and key not in taken.descendants(target):
            is_one_to_one = len(set(table.values)) == len(table.keys)
            if part:
                will_last = periods.recur(key, part) or _is_named_for(sample, target, part)
            else:
                will_last = is_one_to_one or not periods.is_period(target)
            if will_last:
                taken.add(fit_lookup(sample, key, target, part))


def _keys(sample: Sample, varied: dict[int, int]) -> Iterator[tuple[int, Part | None, np.ndarray]]:
    """The columns and parts that may be keys, with their values: parts, categories, then numbers."""
    for date in sample.dates[:_MAX_DATES]:
        parts = parts_of(sample, date, sample.known[date])
        yield from ((date, part, values) for part, values in parts.items() if part != "date")
    numbers = [at for at in sample.numbers if varied.get(at, np.inf) * _ROWS_PER_NUMBER <= sample.rows]
    for columns in ([at for at in sample.choices if at in varied], numbers):
        yield from ((at, None, sample.known[at]) for at in sorted(columns, key=lambda at: varied[at]))


def _screen(keys: np.ndarray, by_row: np.ndarray) -> list[int]:
    """The columns of `by_row` that agree in pairs of rows with the same key, far more than in other pairs."""
    order = np.argsort(keys, kind="stable")
    pairs = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    pairs = pairs[:: len(pairs) // _SCREEN_PAIRS + 1]
    firsts, seconds = by_row[order[pairs]], by_row[order[pairs + 1]]
    differing = ((firsts < seconds) | (firsts > seconds)).sum(axis=0)
    near = np.flatnonzero(differing <= 3 * allowed_breaks(len(pairs)))
    firsts, others = firsts[:, near], by_row[: len(pairs), near]
    return near[((firsts < others) | (firsts > others)).sum(axis=0) > 4 * differing[near] + 5].tolist()


class _Periods:
    """What holds only because the table covers a short time."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def recur(self, date: int, part: Part) -> bool:
        """Whether the dates go round a part's cycle often enough to show what follows from it."""
        sample = self.sample
        return sample.columns[date].is_time_of_day or np.ptp(sample.levels[date]) >= _PARTS[part][0]

    def is_period(self, at: int) -> bool:
        """Whether each of a column's values has a time of its own, as a year or a tariff has."""
        sample = self.sample
        if sample.columns[at].is_numeric and _is_named_for(sample, at, "year") and len(sample.levels[at]) < 4:
            return True
        for date in sample.dates[:_MAX_DATES]:
            if date != at and is_advancing(sample.columns[date], sample.known[date]):
                ordered = sample.known[at, np.argsort(sample.known[date])][
                    : np.isfinite(sample.known[date]).sum()
                ]
                ordered = ordered[~np.isnan(ordered)]
                if np.count_nonzero(np.diff(ordered)) <= len(sample.levels[at]) + 2 * allowed_breaks(
                    len(ordered)
                ):
                    return True
        return False
