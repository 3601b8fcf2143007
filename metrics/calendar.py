"""Takes the place in the calendar out of a table's encoded rows, so that rows of any time can be compared."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from ..data.schema import TableSchema
from ..data.schema.dates import DAY, HISTORIC_SPAN, gaps_between, local_times
from .distributions import HIGH_PERSISTENCE, ks_distance, persistence

_MAX_DATES = 8  # whose gaps and cycles are features
_CYCLES = {"time of day": (DAY, 1), "weekday": (7 * DAY, DAY)}  # each one's period and step, in seconds
_MIN_PERIODS = 4  # that the real rows must span, or their part of a cycle would tell their date
_OTHER_TIME = 0.2  # the KS distance between two sets' dates


@dataclass(frozen=True)
class Calendar:
    """Which of a table's columns move with the calendar."""

    schema: TableSchema
    dates: list[int]  # those that advance. The first is the anchor, from which the others are measured
    counters: list[int]  # any other that advances, such as a year

    @classmethod
    def of(cls, schema: TableSchema, advancing: Collection[str], rows: np.ndarray) -> Self:
        """The anchor is the date with the fewest blanks and the least spread, and so no placeholder."""
        positions = [at for at, name in enumerate(schema.names) if name in advancing]
        dates = [at for at in positions if schema.columns[at].kind == "datetime"]

        def looseness(at: int) -> tuple[float, float]:
            is_blank = np.isnan(rows[:, at])
            return is_blank.mean(), 0 if is_blank.all() else rows[~is_blank, at].std()

        return cls(schema, sorted(dates, key=looseness), [at for at in positions if at not in dates])

    @property
    def fixed(self) -> list[int]:
        """The columns that say when a row is, which nothing else in it can tell."""
        return self.dates[:1] + self.counters

    def relative(self, rows: np.ndarray) -> np.ndarray:
        """`rows` with the `fixed` columns and any text blank, and other `dates` as gaps from the anchor."""
        rows = rows[:, : self.schema.width].copy()
        if others := self.dates[1:]:
            rows[:, others] = gaps_between(rows[:, self.dates[:1]], rows[:, others], HISTORIC_SPAN)
        rows[:, self.fixed + self.schema.text_at] = np.nan
        return rows

    def moving(self, real: np.ndarray, samples: np.ndarray) -> list[int]:
        """The columns in which two sets of rows may differ only for being of different times.

        They are those that advance and, if the times do differ, those that change slowly, such as a month.
        Text is among them, since no sample has any.
        """
        advancing = self.dates + self.counters + self.schema.text_at
        if not self.dates:
            return advancing
        anchor = self.dates[0]
        real, samples = (rows[~np.isnan(rows[:, anchor])] for rows in (real, samples))
        if min(len(real), len(samples)) < 2 or ks_distance(real[:, anchor], samples[:, anchor]) < _OTHER_TIME:
            return advancing
        # Rows of one day may be in an order that means something else, so they are shuffled.
        order = np.lexsort([np.random.default_rng(0).random(len(real)), real[:, anchor]])
        columns = enumerate(zip(real[order].T, samples.T, strict=False))
        return sorted({*advancing, *(at for at, cells in columns if persistence(*cells) > HIGH_PERSISTENCE)})

    def features(self, real: np.ndarray, samples: np.ndarray) -> Iterator[tuple[str, list[int], np.ndarray]]:
        """Yield what rows of any time share: a phrase, the columns that fill it in, and both sets' cells.

        They are the columns that do not move, each date's time of day and weekday, and the gaps of dates.
        """
        rows, columns = (
            np.vstack([own[:, : self.schema.width] for own in (real, samples)]),
            self.schema.columns,
        )
        moving = set(self.moving(real, samples))
        yield from (("{}", [at], cells) for at, cells in enumerate(rows.T) if at not in moving)
        dates = [at for at, column in enumerate(columns) if column.kind == "datetime"][:_MAX_DATES]
        # In UTC, summer time would tell the season.
        local = {at: local_times(rows[:, at], columns[at].clock_zone) for at in dates}
        for first, second in combinations(dates, 2):
            if {first, second} <= {*self.dates} or not {first, second} & moving:
                gaps = gaps_between(local[first], local[second], HISTORIC_SPAN)
                yield "the time from {} to {}", [first, second], gaps
        for at in dates:
            given = real[~np.isnan(real[:, at]), at]
            span = np.ptp(np.quantile(given, [0.02, 0.98], method="nearest")) if len(given) else 0
            for name, (period, step) in _CYCLES.items():
                if span >= _MIN_PERIODS * period:
                    yield f"the {name} of {{}}", [at], np.floor(local[at] % period / step)
