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
_PLACEHOLDER = re.compile(r"-?9+")
_MANY_TEXTS = 5  # from which ambiguous numbers are the column's style, and not an outlier


class Verdict(NamedTuple):
    """The decimal mark that a file alone suggests, if any, and whether it shows it or it is only usual."""

    mark: DecimalMark | None
    is_shown: bool = False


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
    looks_english: bool  # by decimal points, dates with the month first, or round amounts such as 45,000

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
            elif not mark and sample.ambiguous_numbers and _looks_grouped(sample):
                thousands.add(written_mark(sample))
        is_month_first = agreed(sample.day_first for sample in samples) is False
        looks_english = (
            "." in decimals or is_month_first or (separator == "," and any(map(_is_round, samples)))
        )
        return cls(separator, frozenset(decimals), frozenset(thousands), looks_english)

    def judge(self, name: str, sample: ColumnSample) -> Verdict:
        """The verdict on an ambiguous column."""
        written = written_mark(sample)
        is_grouped = _looks_grouped(sample)
        as_thousands, as_decimal = is_grouped or written in self.thousands, self.decimals == {written}
        # Commas between cells, and tabs, go with decimal points. Semicolons often go with decimal commas.
        is_point_usual = self.separator != ";" and self.decimals != {","}
        if written == "." and is_point_usual:
            if "." in self.decimals:
                return Verdict(".", is_shown=as_decimal and not as_thousands)
            return Verdict(None if as_thousands else ".")
        if as_thousands != as_decimal and (is_grouped or len(self.decimals) < 2):
            return Verdict(written if as_decimal else OTHER[written], is_shown=True)
        # Decimal points elsewhere speak for 1,234 as thousands, but decimal commas alone do not for 1.234:
        # programs write points whatever the locale, so files with decimal commas often have a column of them.
        words = set(name_words(name))
        is_named_whole = bool(words & _WHOLE_WORDS) and not words & _SCALED_WORDS and sample.unit != "%"
        if written == ".":
            return Verdict("," if is_named_whole and self.decimals == {","} else None)
        is_usual = is_point_usual and "," not in self.decimals and (self.looks_english or is_named_whole)
        return Verdict("." if is_usual else None)


def _is_round(sample: ColumnSample) -> bool:
    """Whether most of a column is like 45,000 and 52,500."""
    texts = () if sample.decimal else sample.ambiguous_numbers
    return sample.share(text for text in texts if "," in text and text.endswith("00")) >= 0.5


def _looks_grouped(sample: ColumnSample) -> bool:
    """Whether the rest of an ambiguous column makes its mark one of thousands: a currency, or 850."""
    written, marked = written_mark(sample), sample.ambiguous_numbers
    if sample.unit in _POINT_CURRENCIES and written == ",":
        return True
    numbers = sample.numbers[written]
    plain = [abs(numbers[text]) for text in numbers.keys() - marked if not _PLACEHOLDER.fullmatch(text)]
    hundreds = [number for number in plain if number >= 100]
    if written == "." and max(plain, default=0) >= 1000:  # With commas, such a mix is usual in typed sheets.
        return False
    if not hundreds:
        return written == "." and sample.unit not in ("", "%")  # Prices seldom have three decimals.
    # A writer that pads 1,230 with a zero would have padded 850 too.
    is_padded = any(text.endswith("0") for text in marked) and (written == "," or len(hundreds) > 1)
    return is_padded or max(hundreds) > 30 * min(abs(numbers[text]) for text in marked)


def mark_by_size(trained: Column, sample: ColumnSample) -> DecimalMark | None:
    """The decimal mark under which an ambiguous column is clearly more like a model's, if any."""
    written, is_many = written_mark(sample), len(sample.ambiguous_numbers) >= _MANY_TEXTS
    distances: dict[DecimalMark, float] = {}
    for mark, numbers in sample.numbers.items():
        values = np.array(list(numbers.values()))
        mean = np.average(values, weights=[sample.counts[text] for text in numbers])
        if trained.typical and mean and not values.min() < 0 < values.max():
            distances[mark] = abs(np.log(abs(mean / trained.typical)))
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
    by_file: DecimalMark | None  # the verdict on the file alone

    def choice(self) -> DecimalMark | None:
        """The mark that sizes and other columns settle on, if they do."""
        written, other = self.written, OTHER[self.written]
        if self.by_size == written and (self.trained == written or self.by_file != other):
            return written
        # Size alone never makes a mark one of thousands, since the numbers may be in other units.
        if self.by_size == other and other in (self.by_file, self.by_columns or self.trained):
            return other
        return self.by_columns

    def fits_separator(self, separator: str) -> bool:
        """Whether the trained mark may settle it, or the file's separator speaks against that."""
        if separator == ",":
            return self.written == "," or self.trained == "."
        return not (separator == ";" and self.trained == "." and self.written == ",")

    def is_sure_of(self, mark: DecimalMark) -> bool:
        """Whether the sizes allow `mark`, and it reads as in training or has two kinds of evidence for it."""
        votes = [self.trained, self.by_size, self.by_columns or self.by_file].count(mark)
        return self.by_size != OTHER[mark] and (mark == self.written == self.trained or votes >= 2)
