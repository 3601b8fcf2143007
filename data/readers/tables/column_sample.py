"""A sample of a column's text, parsed with each decimal mark and in each date order."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ....api.names import normalise_text
from ...schema.arrow_arrays import bytes_at, is_text, pc, text_bytes
from ...schema.dates import ParsedDate, parse_date
from ...schema.literals import MISSING_TOKENS, UNIT, DecimalMark, parse_number

Choice = TypeVar("Choice")
_ADDED_CELLS = 10
_MAX_TYPOS = 0.05
_MARK = re.compile("[.,\uff0c\uff0e]")  # also at full width
_DAY_OVER_12 = r"^\s*(\d\d?[-/.])?(1[3-9]|[23]\d)[-/.]\d"
_SHOWS_MARK = r"[.,](\d\d?(\D|$)|\d{4})|(^|\D)0[.,]\d|\d{4}[.,]\d|[.,]\d+[.,]\d|[.,]\d+[eE]"
_GROUPED_MANTISSA = {".": re.compile(r",\d{3}[eE][-+]?\d"), ",": re.compile(r"\.\d{3}[eE][-+]?\d")}
"""By decimal mark. Nobody parts thousands before an exponent, so 2.268E+00 has one reading."""


class ColumnSample:
    """The distinct texts of a column, or of `size` of its cells, parsed in each locale format.

    Missing values, among them the `missing_tokens`, are left out.
    """

    def __init__(self, cells: pa.Array, missing_tokens: list[str], size: int | None = None) -> None:
        self.cells = cells
        self.counts: Counter[str] = Counter()
        if not is_text(cells.type):
            return
        if size and len(cells) > size:
            # Random, because a fixed stride can land on the same day of every month.
            self._count(cells.take(_random_rows(len(cells), size)), missing_tokens)
        if not size or self.counts.total() < size / 10:  # A column that is mostly missing is read whole.
            self.counts.clear()
            self._count(cells, missing_tokens)
        elif len(cells) > size:
            self._add_telling_cells(missing_tokens)

    def _add_telling_cells(self, missing_tokens: list[str]) -> None:
        """Where the sample leaves the format open, add the rare cells of the column that bear on it."""
        found = []
        if self.share(self.numbers["."]) >= 0.5:
            found = [] if self.decimal else _marked_numbers(self.cells)
        elif self.day_first is None and self.share(self.dates[True]) >= 0.5 and self.date_without_order:
            found = [_first_matches(self.cells, _DAY_OVER_12)]
        for cells in found:
            self._count(cells, missing_tokens)
        if found:
            for parsed in vars(self).keys() - {"cells", "counts"}:
                del vars(self)[parsed]

    def _count(self, cells: pa.Array, missing_tokens: list[str]) -> None:
        texts, counts = (part.to_pylist() for part in cells.drop_null().value_counts().flatten())
        for text, count in zip(map(normalise_text, texts), counts, strict=True):
            if text.lower() not in MISSING_TOKENS and text not in missing_tokens:
                self.counts[text] += count

    @cached_property
    def unit(self) -> str:
        """The currency or percent sign that at least half of the texts carry, if any."""
        signs = Counter(UNIT.findall("".join(self.counts)))
        return next((sign for sign, count in signs.most_common(1) if count * 2 >= len(self.counts)), "")

    @cached_property
    def numbers(self) -> dict[DecimalMark, dict[str, float]]:
        """For each decimal mark, the texts that are numbers with it."""
        with_point = self._numbers_with(".")
        has_marks = _MARK.search("".join(self.counts))
        return {".": with_point, ",": self._numbers_with(",") if has_marks else with_point}

    @cached_property
    def dates(self) -> dict[bool, dict[str, ParsedDate]]:
        """With the day first (True) and the month first, the texts that are dates."""
        if self.share(self.numbers["."]) == 1:
            return {True: {}, False: {}}
        return {day_first: self._parse(parse_date, day_first) for day_first in (True, False)}

    @cached_property
    def decimal(self) -> DecimalMark | None:
        """The decimal mark that the cells show, if they do."""
        return self._best(self.numbers)

    @cached_property
    def day_first(self) -> bool | None:
        """Whether the cells show the day first or the month first, if they do."""
        return self._best(self.dates)

    @cached_property
    def ambiguous_numbers(self) -> list[str]:
        """The texts such as 1,234, which are another number with each decimal mark."""
        if (with_comma := self.numbers[","]) is self.numbers["."]:
            return []
        return [text for text, value in self.numbers["."].items() if with_comma.get(text, value) != value]

    @cached_property
    def ambiguous_dates(self) -> list[str]:
        """The texts such as 03/04/2024, which are another date in each order."""
        day_first, month_first = self.dates[True], self.dates[False]
        return [text for text, one in day_first.items() if month_first.get(text, one).seconds != one.seconds]

    @property
    def date_without_order(self) -> str | None:
        """A date that cannot be parsed without an order, if only 03/03/2024."""
        texts = chain(self.ambiguous_dates, self.dates[True])
        return next((text for text in texts if parse_date(text, None) is None), None)

    def rules_out(self, reading: Mapping[str, object], ambiguous: list[str]) -> bool:
        """Whether too many cells to be typos do not fit a `reading`, beside the `ambiguous` ones that do."""
        return 1 - self.share(reading) > _MAX_TYPOS * self.share(ambiguous)

    def row_of(self, text: str) -> int:
        """The first row that holds one of the sample's texts."""
        return max(pc.index(pc.utf8_trim_whitespace(self.cells), text).as_py(), 0)

    def share(self, texts: Iterable[str]) -> float:
        """The share of filled cells that hold one of these texts."""
        return sum(map(self.counts.__getitem__, texts)) / max(self.counts.total(), 1)

    def release(self) -> None:
        """Free the column's cells, once they are encoded."""
        self.cells = pa.nulls(0, self.cells.type)

    def _numbers_with(self, mark: DecimalMark) -> dict[str, float]:
        numbers, is_grouped = self._parse(parse_number, mark, self.unit), _GROUPED_MANTISSA[mark].search
        if is_grouped(" ".join(numbers)):
            return {text: number for text, number in numbers.items() if not is_grouped(text)}
        return numbers

    def _parse(self, parse: Callable[..., Choice | None], *options: object) -> dict[str, Choice]:
        return {text: value for text in self.counts if (value := parse(text, *options)) is not None}

    def _best(self, readings: Mapping[Choice, Mapping[str, object]]) -> Choice | None:
        """The reading that fits more cells than the other, if it fits most of the column."""
        (one, share), (other, other_share) = ((choice, self.share(read)) for choice, read in readings.items())
        if share == other_share or max(share, other_share) < 0.5:
            return None
        return one if share > other_share else other


@lru_cache(maxsize=4)
def _random_rows(rows: int, count: int) -> pa.Array:
    return pa.array(np.sort(np.random.default_rng(0).integers(rows, size=count)))


def _first_matches(cells: pa.Array, pattern: str) -> pa.Array:
    return cells.filter(pc.match_substring_regex(cells, pattern))[:_ADDED_CELLS]


def _marked_numbers(cells: pa.Array) -> list[pa.Array]:
    """For each mark in a column, a few cells that have it, and a few that show what it means."""
    content, found = text_bytes(pa.chunked_array([cells])), []
    for mark in (mark for mark in ".," if mark.encode() in content):
        at = pc.find_substring(cells, mark).fill_null(-1).to_numpy()
        after = pc.binary_length(cells).fill_null(0).to_numpy() - at - 1
        # The pattern is slow, so it is spared the cells that are plainly like 1.234.
        is_plain = (after == 3) & (at <= 3) & (bytes_at(cells, 0) > ord("0"))
        found.append(cells.take(np.flatnonzero((at > 0) & (after >= 3))[:_ADDED_CELLS]))
        found.append(_first_matches(cells.filter((at >= 0) & ~is_plain), _SHOWS_MARK))
    return found
