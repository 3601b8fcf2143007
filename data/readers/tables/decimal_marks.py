"""Weighing the evidence on a column in which every number with a mark is like 1,234 or 1.234.

Throughout, the `written` mark is the one in its cells. Taking it for the decimal mark makes fractions of
them, and taking the other makes them 1,000 times larger.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....api.names import name_words
from ...schema import Column
from ...schema.literals import DecimalMark
from .column_sample import Choice, ColumnSample

OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_POINT_CURRENCIES = {"$", "US$", "USD", "£", "GBP", "¥", "JPY", "CNY", "₹", "INR", "₩", "₪", "₱", "฿", "AUD"}
"""Those whose users write a decimal point."""
_WHOLE_WORDS = {
    *("count", "counts", "population", "employees", "users", "visitors", "visits", "views", "pageviews"),
    *("sessions", "clicks", "impressions", "votes", "cases", "deaths", "orders", "salary", "income"),
    *("anzahl", "einwohner", "gehalt", "aantal", "inwoners", "habitantes", "habitants", "abitanti"),
}
"""Words in the name of a column that is seldom written with three decimals, unless it has one of the next."""
_SCALED_WORDS = {
    *("per", "pro", "rate", "ratio", "share", "pct", "percent", "density", "growth", "change", "index"),
    *("avg", "average", "mean", "log", "k", "m", "mn", "bn", "tsd", "mio", "in"),
    *("thousand", "thousands", "million", "millions", "billion", "billions"),
}
_PLACEHOLDER = re.compile(r"-?(9{2,}\d|(\d)\2\2+)")  # as surveys write 997 or 888
_MANY_TEXTS = 5  # from which ambiguous numbers are the column's style, and not an outlier
_MIN_HUNDREDS, _MIN_PLAIN = 3, 10  # distinct numbers with no mark, too many to be codes such as 255
_NEAR = 2.5  # the factor within which one number continues others
_MAX_FINE_PRICE = 10  # Prices with three decimals, such as those of fuel, are small.
_USUAL = "as is usual in such a file"


class Verdict(NamedTuple):
    """The decimal mark that a file alone suggests, if any, and the reason if it is only inferred."""

    mark: DecimalMark | None
    reason: str = ""

    @property
    def is_shown(self) -> bool:
        return bool(self.mark) and not self.reason


def agreed(choices: Iterable[Choice | None]) -> Choice | None:
    """The one choice that all make, of those that make any."""
    given = {choice for choice in choices if choice is not None}
    return given.pop() if len(given) == 1 else None


def written_mark(sample: ColumnSample) -> DecimalMark:
    """The mark in the first ambiguous number of a column."""
    return "," if "," in sample.ambiguous_numbers[0] else "."


@dataclass(frozen=True)
class FileEvidence:
    """What a whole file tells about its marks."""

    separator: str
    decimals: frozenset[DecimalMark]  # the decimal marks that its columns show
    thousands: frozenset[DecimalMark]  # the marks that they show to part thousands
    likely_thousands: frozenset[DecimalMark]  # those of columns that run from 850 on to 1,020
    hinted_thousands: frozenset[DecimalMark]  # those of columns that have even one such number as 850
    looks_english: bool  # by decimal points, dates with the month first, or amounts such as $1,234 and 45,000

    @classmethod
    def of(cls, samples: list[ColumnSample], separator: str) -> "FileEvidence":
        """Gather it from the columns that may hold numbers or dates."""
        decimals: set[DecimalMark] = set()
        thousands: set[DecimalMark] = set()
        for sample in samples:
            if (mark := sample.decimal) and sample.share(sample.numbers[mark]) >= 0.9:
                decimals.add(mark)
                if OTHER[mark] in "".join(sample.numbers[mark]):
                    thousands.add(OTHER[mark])
        ambiguous = [sample for sample in samples if not sample.decimal and sample.ambiguous_numbers]
        likely = frozenset[DecimalMark](map(written_mark, filter(_runs_into_thousands, ambiguous)))
        hinted = frozenset[DecimalMark](map(written_mark, filter(_has_plain_neighbour, ambiguous)))
        looks_english = (
            "." in decimals
            or agreed(sample.day_first for sample in samples) is False
            or any(written_mark(sample) == "," and _is_large_price(sample) for sample in ambiguous)
            or (separator == "," and any(map(_is_round, ambiguous)))
        )
        return cls(separator, frozenset(decimals), frozenset(thousands), likely, hinted, looks_english)

    def judge(self, name: str, sample: ColumnSample) -> Verdict:
        """The verdict on an ambiguous column."""
        written = written_mark(sample)
        grouped = self._as_thousands(sample)
        # Commas between cells, and tabs, go with decimal points. Semicolons often go with decimal commas.
        is_point_usual = self.separator != ";" and self.decimals != {","}
        if written == "." and is_point_usual:
            if self.decimals == {"."} and not grouped and not _has_plain_neighbour(sample):
                return Verdict(".")
            return Verdict(None) if grouped and "." not in self.decimals else Verdict(".", _USUAL)
        if self.decimals == {written}:
            return Verdict(None if grouped or _has_plain_neighbour(sample) else written)
        if grouped and (len(self.decimals) < 2 or _runs_into_thousands(sample)):
            return grouped
        # Decimal points elsewhere speak for 1,234 as thousands, but decimal commas alone do not for 1.234:
        # programs write points whatever the locale, so files with decimal commas often have a column of them.
        is_hinted = written in self.hinted_thousands or _is_named_whole(name, sample)
        if written == ".":
            is_usual = self.decimals == {","} and (is_hinted or _has_comma_currency(sample))
        else:
            is_usual = is_point_usual and "," not in self.decimals and (is_hinted or self.looks_english)
        return Verdict(OTHER[written], _USUAL) if is_usual else Verdict(None)

    def _as_thousands(self, sample: ColumnSample) -> Verdict | None:
        """The verdict that a column's mark parts thousands, if anything speaks for that."""
        written = written_mark(sample)
        if written in self.thousands or _runs_into_thousands(sample):
            return Verdict(OTHER[written])
        if _is_large_price(sample):
            return Verdict(OTHER[written], f"as is usual with {sample.unit}")
        if written in self.likely_thousands:
            return Verdict(OTHER[written], "as another column seems to have thousands")
        return None


def _is_named_whole(name: str, sample: ColumnSample) -> bool:
    words = set(name_words(name))
    return bool(words & _WHOLE_WORDS) and not words & _SCALED_WORDS and sample.unit != "%"


def _has_comma_currency(sample: ColumnSample) -> bool:
    return sample.unit not in ("", "%", *_POINT_CURRENCIES)


def _is_large_price(sample: ColumnSample) -> bool:
    """Whether a column is like $1,234 or 45.300 €, and not like $3.593 or €1.821."""
    if written_mark(sample) == ",":
        return sample.unit in _POINT_CURRENCIES
    return _has_comma_currency(sample) and max(sample.numbers["."].values()) >= _MAX_FINE_PRICE


def _is_round(sample: ColumnSample) -> bool:
    """Whether most of a column is like 45,000 and 52,500."""
    texts = sample.ambiguous_numbers
    return sample.share(text for text in texts if "," in text and text.endswith("00")) >= 0.5


def _sizes(sample: ColumnSample) -> tuple[set[float], list[float]]:
    """The sizes of a column's numbers that have no mark, and of the others if it parts thousands.

    The first leave out likely codes for a missing value: 999, or -200 where no marked number is negative.
    """
    written = written_mark(sample)
    numbers = sample.numbers[OTHER[written]]
    marked = [numbers[text] for text in sample.ambiguous_numbers]
    signs = {number > 0 for number in marked}
    texts = (text for text in numbers if written not in text and not _PLACEHOLDER.fullmatch(text))
    plain = {abs(numbers[text]) for text in texts if numbers[text] and (numbers[text] > 0) in signs}
    # With commas, 52000 beside 45,120 is usual in typed sheets. With points it speaks against thousands.
    is_ungrouped = written == "." and max(plain, default=0) >= 1000
    return set() if is_ungrouped else plain, list(map(abs, marked))


def _runs_into_thousands(sample: ColumnSample) -> bool:
    """Whether several numbers with no mark lead up to the marked ones, as 420, 610 and 850 do to 1,020."""
    plain, marked = _sizes(sample)
    hundreds = {size for size in plain if 100 < size <= _NEAR * max(marked)}
    if not hundreds or (len(hundreds) < _MIN_HUNDREDS and len(plain) < _MIN_PLAIN):
        return False
    # Numbers that are far apart themselves may leave a wider gap.
    spread = max(hundreds) / min(plain if len(plain) >= _MIN_PLAIN else hundreds)
    return min(marked) / max(hundreds) <= max(spread, _NEAR)


def _has_plain_neighbour(sample: ColumnSample) -> bool:
    """Whether some number with no mark is near the marked ones as thousands. Alone, it settles nothing."""
    plain, marked = _sizes(sample)
    low, high = min(marked) / _NEAR, max(marked) * _NEAR
    return any(low <= size <= high for size in plain)


def mark_by_size(trained: Column, sample: ColumnSample) -> DecimalMark | None:
    """The decimal mark under which an ambiguous column is clearly more like a model's, if any."""
    written, is_many = written_mark(sample), len(sample.ambiguous_numbers) >= _MANY_TEXTS
    distances: dict[DecimalMark, float] = {}
    for mark, numbers in sample.numbers.items():
        values = np.array(list(numbers.values()))
        mean = np.average(values, weights=[sample.counts[text] for text in numbers])
        if trained.mean and mean and not values.min() < 0 < values.max():
            distances[mark] = abs(np.log(abs(mean / trained.mean)))
    has_fractions = any(number % 1 for number in sample.numbers[written].values())
    if len(distances) == 2:
        nearer = min(distances, key=distances.__getitem__)
        # A few cells that fit the model's own format may be outliers, so it takes more to overrule that.
        is_bold = nearer != trained.decimal and not is_many
        if is_bold and nearer == "," == written and trained.kind == "integer" and has_fractions:
            return "."
        if np.ptp(list(distances.values())) > np.log(100 if is_bold else 10):
            return nearer
    # Means cannot tell where signs differ, or few cells have a mark. But one reading has no fractions.
    if has_fractions and trained.kind == "integer":
        return OTHER[written]
    return written if has_fractions and is_many and sample.share(sample.ambiguous_numbers) == 1 else None


@dataclass(frozen=True)
class ModelEvidence:
    """The decimal marks that the evidence suggests for an ambiguous column which a model knows."""

    written: DecimalMark
    trained: DecimalMark
    by_size: DecimalMark | None
    by_columns: DecimalMark | None  # from the columns that show their own
    by_file: Verdict

    def _choice(self) -> DecimalMark | None:
        """The mark that sizes and other columns settle on, if they do."""
        written, other = self.written, OTHER[self.written]
        if self.by_size == written and (self.trained == written or self.by_file.mark != other):
            return written
        # Size alone never makes a mark one of thousands, since the numbers may be in other units.
        if self.by_size == other and other in (self.by_file.mark, self.by_columns or self.trained):
            return other
        return self.by_columns

    def for_rows(self, separator: str, *, is_integer: bool) -> DecimalMark | None:
        """The mark for rows sent to the model. A caller is answered wherever its format can stand."""
        is_plain_csv = self.written == "." and separator == ","
        # Whole numbers of the usual size beat fractions far below it, unless those are in CSV's own style.
        if is_integer and self.by_size == OTHER[self.written] and not is_plain_csv:
            return self.by_size
        if mark := self._choice():
            return mark
        if self._fits_separator(separator):
            return self.trained
        return "." if is_plain_csv else self.by_file.mark

    def for_retrain(self, separator: str, *, was_given: bool) -> DecimalMark | None:
        """The mark for a retrain: the trained one, unless something speaks against it."""
        if mark := self._choice():
            return mark
        if self.by_size or self.by_file.is_shown:
            return self.by_file.mark
        if self._fits_separator(separator) or (was_given and separator != ","):
            return self.trained
        return None if was_given else self.by_file.mark  # A separator alone does not overrule a flag.

    def _fits_separator(self, separator: str) -> bool:
        """Whether the trained mark may settle it, or the file's separator speaks against that."""
        if separator == ",":
            return self.written == "," or self.trained == "."
        return not (separator == ";" and self.trained == "." and self.written == ",")

    def is_sure_of(self, mark: DecimalMark) -> bool:
        """Whether the sizes allow `mark`, and it reads as in training or has two kinds of evidence for it."""
        votes = [self.trained, self.by_size, self.by_columns or self.by_file.mark].count(mark)
        return self.by_size != OTHER[mark] and (mark == self.written == self.trained or votes >= 2)
