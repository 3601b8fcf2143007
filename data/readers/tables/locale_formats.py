"""How a file spells its numbers and dates.

1,234 and 03/04/2024 each have two readings. A flag decides first, then the other cells of the column,
then the other columns, then the training file. Where none of them does, the file is refused.
A retrain also compares the size of the numbers with the earlier version's, and notes what it assumed.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, quoted
from ....api.names import tidy
from ...schema import Column
from ...schema.arrow_arrays import is_text, pc, text_bytes
from ...schema.dates import Moment, parse_moment
from ...schema.literals import GAPS, UNIT, Decimal, parse_number
from ...schema.rows import Place, counting_from
from ..options import ReadOptions
from .blocks import TableStream
from .inherited_formats import DATE_ORDERS, RetrainOptions

Choice = TypeVar("Choice")
_SURVEYED_CELLS = 100_000
_GLANCED_CELLS = 16
_NEARER = 10  # the factor by which one reading's mean must be nearer to the earlier mean than the other's


class Survey:
    """The distinct text of one column, or of a sample of it, under each reading. Gaps are left out."""

    def __init__(self, cells: pa.Array, gaps: list[str], sample: int | None = None) -> None:
        self.cells = cells
        self.counts: Counter[str] = Counter()
        if not is_text(cells.type):
            return
        if sample and len(cells) > sample:
            # Random, because a fixed stride can land on the same day of every month.
            self._count(cells.take(_drawn(len(cells), sample)), gaps)
        if not sample or self.counts.total() < sample / 10:  # A column that is mostly gaps is read whole.
            self.counts.clear()
            self._count(cells, gaps)

    def _count(self, cells: pa.Array, gaps: list[str]) -> None:
        texts, counts = (part.to_pylist() for part in cells.drop_null().value_counts().flatten())
        for text, count in zip(map(tidy, texts), counts, strict=True):
            if text.lower() not in GAPS and text not in gaps:
                self.counts[text] += count

    @cached_property
    def unit(self) -> str:
        signs = Counter(UNIT.findall("".join(self.counts)))
        return next((sign for sign, count in signs.most_common(1) if count * 2 >= len(self.counts)), "")

    @cached_property
    def numbers(self) -> dict[Decimal, dict[str, float]]:
        marks: tuple[Decimal, ...] = (".", ",")
        return {
            mark: self._read(lambda text, mark=mark: parse_number(text, mark, self.unit)) for mark in marks
        }

    @cached_property
    def dates(self) -> dict[bool, dict[str, Moment]]:
        if self.share(self.numbers["."]) == 1:
            return {True: {}, False: {}}
        return {
            order: self._read(lambda text, order=order: parse_moment(text, order)) for order in (True, False)
        }

    @property
    def is_clear(self) -> bool:
        """Whether one decimal mark, or one order of day and month, fits better than the other."""
        return self.verdict(self.numbers) is not None or self.verdict(self.dates) is not None

    def release(self) -> None:
        """Let go of the column's cells, once they are encoded."""
        self.cells = pa.nulls(0, self.cells.type)

    def _read(self, parse: Callable[[str], Choice | None]) -> dict[str, Choice]:
        return {text: value for text in self.counts if (value := parse(text)) is not None}

    def share(self, texts: Iterable[str]) -> float:
        """The share of filled cells that hold one of these texts."""
        return sum(map(self.counts.__getitem__, texts)) / max(self.counts.total(), 1)

    def verdict(self, readings: Mapping[Choice, Mapping[str, object]]) -> Choice | None:
        """The reading that fits more cells than the other, if it fits most of the column."""
        (one, share), (other, other_share) = ((choice, self.share(read)) for choice, read in readings.items())
        if share == other_share or max(share, other_share) < 0.5:
            return None
        return one if share > other_share else other

    def doubt(self, readings: Mapping[Choice, Mapping[str, object]]) -> str | None:
        """A cell that the two readings take differently."""
        one, other = readings.values()
        return next((text for text in one if _value(other.get(text, one[text])) != _value(one[text])), None)


@lru_cache(maxsize=4)
def _drawn(rows: int, count: int) -> pa.Array:
    return pa.array(np.sort(np.random.default_rng(0).integers(rows, size=count)))


def _value(reading: object) -> object:
    return reading.seconds if isinstance(reading, Moment) else reading


def spelling_matters(column: Column, cells: pa.ChunkedArray) -> bool:
    """Whether any of these texts has a mark, a sign or an order that files differ in."""
    if column.kind == "datetime":
        telling = r"^\s*\d\d?[-/.]\d"
    elif not column.is_text and text_bytes(cells).translate(
        None, b"0123456789-"
    ):  # far quicker than a pattern
        telling = rf"[.,]\d|{UNIT.pattern}"
    else:
        return False
    return any(pc.any(pc.match_substring_regex(part, telling)).as_py() for part in (cells[:100], cells))


class FileStyle:
    """The spellings of one file, as far as its columns have been surveyed."""

    def __init__(self, stream: TableStream, options: ReadOptions) -> None:
        self.stream, self.options = stream, options
        self._earlier = options.spelling if isinstance(options, RetrainOptions) else None
        self.surveys: dict[str, Survey] = {}
        self.place = counting_from(0)

    def survey(self, columns: Mapping[str, pa.Array], place: Place, *, kinds_known: bool = False) -> None:
        """Take these columns into account. `place` names their rows.

        Where only their spelling is in question, a few cells that settle it are enough.
        """
        sample = min(max(_SURVEYED_CELLS // max(len(columns), 1), 100), 1000)
        for name, cells in columns.items():
            glance = Survey(cells, self.options.na, _GLANCED_CELLS) if kinds_known else None
            self.surveys[name] = (
                glance if glance and glance.is_clear else Survey(cells, self.options.na, sample)
            )
        self.place = place
        for verdict in ("_decimal", "_decimal_by_size", "_day_first"):
            vars(self).pop(verdict, None)

    @cached_property
    def _decimal(self) -> Decimal | None:
        surveys = (survey for name, survey in self.surveys.items() if not self._is_category(name))
        marks: list[Decimal | None] = [survey.verdict(survey.numbers) for survey in surveys]
        return _agreed(marks)

    def _is_category(self, name: str) -> bool:
        """Whether a column is known to hold codes, such as section 1.2, which show no decimal mark."""
        old = self._earlier and self._earlier.column(name)
        return self.options.kind.get(name, old and old.kind) == "category"

    @cached_property
    def _decimal_by_size(self) -> Decimal | None:
        """The mark under which the ambiguous columns have about the sizes that the earlier version saw."""
        if self._earlier is None:
            return None
        marks: list[Decimal | None] = []
        for name, survey in self.surveys.items():
            old = self._earlier.sized(name)
            if old and old.is_numeric and survey.verdict(survey.numbers) is None:
                marks.append(_likelier_mark(old, survey) if survey.doubt(survey.numbers) else None)
        return _agreed(marks)

    @cached_property
    def _day_first(self) -> bool | None:
        return _agreed(survey.verdict(survey.dates) for survey in self.surveys.values())

    def with_gaps(self, column: Column) -> Column:
        """The column with the gap markers that the options add."""
        added = [gap for gap in self.options.na if gap not in column.gaps]
        return column.model_copy(update={"gaps": column.gaps + added}) if added else column

    def adapt(self, column: Column, survey: Survey, *, trained: bool) -> Column:
        """The column as this file spells it. If `trained`, its own spellings settle any doubt."""
        update: dict[str, object] = {}
        if column.kind == "datetime":
            update["day_first"] = self._day_first_of(column, survey)
        elif survey.counts and not column.is_text:
            update["decimal"] = self._decimal_of(column, survey, column.decimal if trained else None)
            # 45% in a file for a model that learnt 0.45 must stay an error.
            if not trained or (not column.unit and survey.unit != "%"):
                update["unit"] = survey.unit
        return column.model_copy(update=update)

    def _decimal_of(self, column: Column, survey: Survey, trained: Decimal | None) -> Decimal:
        if self.options.decimal:
            return self.options.decimal
        mark: Decimal | None = survey.verdict(survey.numbers)
        if mark:
            self._record_shown("decimal", column, mark)
            return mark
        if self._decimal and not self._differs_by_size(survey):
            return self._decimal
        text, separator = survey.doubt(survey.numbers), self.stream.separator
        if text is None:
            return trained or "."
        # Commas between cells go with decimal points, and semicolons often with decimal commas.
        usual: Decimal | None = "." if separator == "," or (separator != ";" and "," not in text) else None
        if self._earlier:
            mark = self._retrains_decimal(column, survey, text, usual)
        else:
            mark = trained if trained and self._may_follow(trained, text) else usual
        if mark is None:
            raise self._ambiguous(
                column, survey, text, "a decimal or a thousands mark", "--decimal . or --decimal ,"
            )
        return mark

    def _differs_by_size(self, survey: Survey) -> bool:
        """Whether the other columns would make thousands of what was a fraction, as 33.0 does of 1,777."""
        mark = self._decimal_by_size
        return mark is not None and mark != self._decimal and mark in (survey.doubt(survey.numbers) or "")

    def _may_follow(self, trained: Decimal, text: str) -> bool:
        """Whether the training file's mark may settle `text`, or this file's separator speaks against it."""
        if self.stream.separator == ",":
            return "," in text
        return not (self.stream.separator == ";" and trained == "." and "," in text)

    def _retrains_decimal(
        self, column: Column, survey: Survey, text: str, usual: Decimal | None
    ) -> Decimal | None:
        """The mark of a column whose sample is ambiguous. `usual` is what a first training would take."""
        assert self._earlier
        earlier = cast(Decimal | None, self._earlier.value("decimal", column.name))
        if earlier is None or (earlier == usual and "," not in text):
            return usual
        whole = Survey(survey.cells, self.options.na)
        mark: Decimal | None = whole.verdict(whole.numbers)
        if mark:
            self._record_shown("decimal", column, mark)
            return mark
        by_size = self._decimal_by_size
        is_firm = self._earlier.is_given("decimal") and self.stream.separator != ","
        if by_size == earlier or (by_size is None and (is_firm or self._may_follow(earlier, text))):
            self._earlier.record_assumed("decimal", column.name, earlier, text)
            return earlier
        if by_size is None and self._earlier.is_given("decimal") and usual != earlier:
            return None  # only the separator speaks against the earlier setting
        # Size alone never makes a mark one of thousands, since the numbers may be in other units.
        mark = by_size if by_size and by_size in text else usual
        if mark and mark == by_size:
            self._record_shown("decimal", column, mark)
        return mark

    def _day_first_of(self, column: Column, survey: Survey) -> bool | None:
        if self.options.date_order:
            return self.options.date_order == "day-first"
        if (own := survey.verdict(survey.dates)) is not None:
            self._record_shown("date_order", column, DATE_ORDERS[own])
            return own
        text = next((text for text in survey.dates[True] if parse_moment(text, None) is None), None)
        if text is None:
            return column.day_first
        if self._day_first is not None:
            return self._day_first
        usual = True if "." in text[:3] else None
        earlier = self._retrains_day_first(column, survey, text) if self._earlier else column.day_first
        if (order := usual if earlier is None else earlier) is not None:
            return order
        raise self._ambiguous_date(column, survey, text)

    def _retrains_day_first(self, column: Column, survey: Survey, text: str) -> bool | None:
        """The order of a column whose sample is ambiguous: what its other cells show, or else the earlier."""
        assert self._earlier
        whole = Survey(survey.cells, self.options.na)
        if (own := whole.verdict(whole.dates)) is not None:
            self._record_shown("date_order", column, DATE_ORDERS[own])
            return own
        earlier, old = self._earlier.value("date_order", column.name), self._earlier.column(column.name)
        if earlier is None:
            return None
        if earlier == DATE_ORDERS[False] and "." in text[:3] and old and "/" in old.date_format:
            raise self._ambiguous_date(column, survey, text)  # dates with dots usually have the day first
        self._earlier.record_assumed("date_order", column.name, earlier, survey.doubt(survey.dates) or text)
        return earlier == DATE_ORDERS[True]

    def _record_shown(self, field: str, column: Column, value: str) -> None:
        if self._earlier:
            self._earlier.record_shown(field, column.name, value)

    def _ambiguous_date(self, column: Column, survey: Survey, text: str) -> AmbiguousFile:
        flags = "--date-order day-first or --date-order month-first"
        return self._ambiguous(
            column, survey, survey.doubt(survey.dates) or text, "the day or the month first", flags
        )

    def _ambiguous(
        self, column: Column, survey: Survey, text: str, readings: str, flags: str
    ) -> AmbiguousFile:
        row = max(pc.index(pc.utf8_trim_whitespace(survey.cells), text).as_py(), 0)
        return AmbiguousFile(
            f"{self.place(row)}, column {quoted(column.name)}: {quoted(text)} may have {readings}, "
            f"and no other cell tells which; pass {flags}."
        )


def _likelier_mark(old: Column, survey: Survey) -> Decimal | None:
    """The mark under which an ambiguous column is clearly more like the earlier column `old`, if any."""
    distances: dict[Decimal, float] = {}
    whole: list[Decimal] = []
    for mark, numbers in survey.numbers.items():
        values = np.array(list(numbers.values()))
        mean = np.average(values, weights=[survey.counts[text] for text in numbers])
        if old.typical and mean and not values.min() < 0 < values.max():
            distances[mark] = abs(np.log(abs(mean / old.typical)))
        if not (values % 1).any():
            whole.append(mark)
    if len(distances) == 2 and np.ptp(list(distances.values())) > np.log(_NEARER):
        return min(distances, key=distances.__getitem__)
    # Means cannot tell where signs differ, or few cells have a mark. But one reading has no fractions.
    if len(whole) != 1:
        return None
    return next(mark for mark in survey.numbers if (mark in whole) == (old.kind == "integer"))


def _agreed(verdicts: Iterable[Choice | None]) -> Choice | None:
    given = {verdict for verdict in verdicts if verdict is not None}
    return given.pop() if len(given) == 1 else None
