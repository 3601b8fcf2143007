"""Working out a file's decimal mark, and its order of day and month.

1,234 and 03/04/2024 each have two readings. A flag decides first, then the other cells of the column,
then the other columns, then the training file. Where none of them does, the file is refused.
A retrain also compares the size of the numbers with the base version's, and notes what it assumed.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import TypeVar, cast

import numpy as np
import pyarrow as pa

from ....api.errors import AmbiguousFile, quoted
from ....api.names import normalise_text
from ...schema import Column
from ...schema.arrow_arrays import is_text, pc, text_bytes
from ...schema.dates import ParsedDate, parse_date
from ...schema.literals import MISSING_TOKENS, UNIT, DecimalMark, parse_number
from ...schema.rows import Place, place_by_row
from .blocks import TableStream
from .inherited_formats import DATE_ORDERS, InheritedFormats, RetrainOptions

Choice = TypeVar("Choice")
_SAMPLED_CELLS = 100_000  # over all columns
_SMALL_SAMPLE = 16  # Without it, 1,000 rows for a model take four times as long to read.
_MIN_SIZE_RATIO = 10  # by which one reading's mean must be nearer to the base version's than the other's
_QUESTIONS = {
    "decimal": ("a decimal or a thousands mark", "--decimal . or --decimal ,"),
    "date_order": ("the day or the month first", "--date-order day-first or --date-order month-first"),
}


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
        return {mark: self._parse(parse_number, mark, self.unit) for mark in (".", ",")}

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

    def share(self, texts: Iterable[str]) -> float:
        """The share of filled cells that hold one of these texts."""
        return sum(map(self.counts.__getitem__, texts)) / max(self.counts.total(), 1)

    def release(self) -> None:
        """Free the column's cells, once they are encoded."""
        self.cells = pa.nulls(0, self.cells.type)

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


def _ambiguous_cell(readings: Mapping[Choice, Mapping[str, object]]) -> str | None:
    """A text to which the two readings give different values."""

    def value(parsed: object) -> object:
        return parsed.seconds if isinstance(parsed, ParsedDate) else parsed

    one, other = readings.values()
    return next((text for text in one if text in other and value(other[text]) != value(one[text])), None)


def depends_on_locale(column: Column, cells: pa.ChunkedArray) -> bool:
    """Whether any of these texts has a decimal mark, a unit or a date order, in which files differ."""
    if column.kind == "datetime":
        pattern = r"^\s*\d\d?[-/.]\d"
    elif column.is_text or not text_bytes(cells).translate(None, b"0123456789-"):  # quicker than a pattern
        return False
    else:
        pattern = rf"[.,]\d|{UNIT.pattern}"
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in (cells[:100], cells))


class FileLocale:
    """The number and date formats of one file, as far as its columns have been sampled."""

    def __init__(self, stream: TableStream) -> None:
        self.options, self._stream = stream.options, stream
        self._inherited = self.options.inherited if isinstance(self.options, RetrainOptions) else None
        self.samples: dict[str, ColumnSample] = {}
        self.place = place_by_row(0)

    def sample(self, columns: Mapping[str, pa.Array], place: Place, *, kinds_known: bool = False) -> None:
        """Take these columns into account. `place` names their rows.

        With `kinds_known`, only their formats are in question, and a few cells that settle those are enough.
        """
        size = min(max(_SAMPLED_CELLS // max(len(columns), 1), 100), 1000)
        for name, cells in columns.items():
            few = ColumnSample(cells, self.options.na, _SMALL_SAMPLE) if kinds_known else None
            if few and (few.decimal or few.day_first is not None):
                self.samples[name] = few
            else:
                self.samples[name] = ColumnSample(cells, self.options.na, size)
        self.place = place
        for cached in ("_decimal", "_decimal_by_size", "_day_first"):
            vars(self).pop(cached, None)

    def with_missing_tokens(self, column: Column) -> Column:
        """The column with the tokens for missing values that the options add."""
        added = [token for token in self.options.na if token not in column.gaps]
        return column.model_copy(update={"gaps": column.gaps + added}) if added else column

    def number_column(self, name: str) -> Column:
        """A new column of numbers, in the format that this file has under `name`."""
        column = self.with_missing_tokens(Column(name=name, kind="number"))
        return self.adapt(column, self.samples[name], trained=False)

    def adapt_trained(self, columns: Iterable[Column]) -> dict[str, Column]:
        """A model's columns in this file's formats, by name."""
        return {each.name: self.adapt(each, self.samples[each.name], trained=True) for each in columns}

    def adapt(self, column: Column, sample: ColumnSample, *, trained: bool) -> Column:
        """The column in this file's format. If it is `trained`, its own format settles any doubt."""
        update: dict[str, object] = {}
        if column.kind == "datetime":
            update["day_first"] = self._choose_day_first(column, sample)
        elif sample.counts and not column.is_text:
            update["decimal"] = self._choose_decimal(column, sample, column.decimal if trained else None)
            # 45% in a file for a model that learnt 0.45 must stay an error.
            if not trained or (not column.unit and sample.unit != "%"):
                update["unit"] = sample.unit
        return column.model_copy(update=update)

    @cached_property
    def _decimal(self) -> DecimalMark | None:
        """The mark that the columns agree on. Categories, such as section 1.2, have no say."""
        marks: list[DecimalMark | None] = []
        for name, sample in self.samples.items():
            base = self._inherited and self._inherited.column(name)
            if self.options.kind.get(name, base and base.kind) != "category":
                marks.append(sample.decimal)
        return _agreed(marks)

    @cached_property
    def _decimal_by_size(self) -> DecimalMark | None:
        """The mark under which the ambiguous columns have about the sizes that the base version saw."""
        marks: list[DecimalMark | None] = []
        for name, sample in self.samples.items():
            base = self._inherited and self._inherited.column_or_label(name)
            if base and base.is_numeric and sample.decimal is None and _ambiguous_cell(sample.numbers):
                marks.append(_likelier_mark(base, sample))
        return _agreed(marks)

    @cached_property
    def _day_first(self) -> bool | None:
        """The date order that the columns agree on."""
        return _agreed(sample.day_first for sample in self.samples.values())

    def _choose_decimal(
        self, column: Column, sample: ColumnSample, trained: DecimalMark | None
    ) -> DecimalMark:
        if self.options.decimal:
            return self.options.decimal
        if sample.decimal:
            self._record_shown("decimal", column, sample.decimal)
            return sample.decimal
        text, separator = _ambiguous_cell(sample.numbers), self._stream.separator
        # The other columns must not make thousands of what was a fraction, as 33.0 would of 1,777.
        by_size = self._decimal_by_size
        if self._decimal and (by_size in (None, self._decimal) or by_size not in (text or "")):
            return self._decimal
        if text is None:
            return trained or "."
        # Commas between cells go with decimal points, and semicolons often with decimal commas.
        suggests_point = separator == "," or (separator != ";" and "," not in text)
        usual: DecimalMark | None = "." if suggests_point else None
        if self._inherited:
            mark = self._inherit_decimal(self._inherited, column, sample, text, usual)
        else:
            mark = trained if trained and self._separator_allows(trained, text) else usual
        if mark is None:
            raise self._ambiguous("decimal", column, sample, text)
        return mark

    def _separator_allows(self, trained: DecimalMark, text: str) -> bool:
        """Whether the training file's mark may settle `text`, or this file's separator speaks against it."""
        if self._stream.separator == ",":
            return "," in text
        return not (self._stream.separator == ";" and trained == "." and "," in text)

    def _inherit_decimal(
        self,
        inherited: InheritedFormats,
        column: Column,
        sample: ColumnSample,
        text: str,
        usual: DecimalMark | None,
    ) -> DecimalMark | None:
        """A retrain's mark for a column whose sample is ambiguous. `usual` is a first training's choice."""
        base = cast(DecimalMark | None, inherited.value("decimal", column.name))
        if base is None or (base == usual and "," not in text):
            return usual
        if shown := ColumnSample(sample.cells, self.options.na).decimal:
            self._record_shown("decimal", column, shown)
            return shown
        by_size, was_given = self._decimal_by_size, bool(inherited.settings["decimal"])
        is_firm = was_given and self._stream.separator != ","
        if by_size == base or (by_size is None and (is_firm or self._separator_allows(base, text))):
            inherited.record_assumed("decimal", column.name, base, text)
            return base
        if by_size is None and was_given and usual != base:
            return None  # only the separator speaks against the base's setting
        # Size alone never makes a mark one of thousands, since the numbers may be in other units.
        mark = by_size if by_size and by_size in text else usual
        if mark and mark == by_size:
            self._record_shown("decimal", column, mark)
        return mark

    def _choose_day_first(self, column: Column, sample: ColumnSample) -> bool | None:
        if self.options.date_order:
            return self.options.date_order == "day-first"
        if sample.day_first is not None:
            self._record_shown("date_order", column, DATE_ORDERS[sample.day_first])
            return sample.day_first
        text = next((text for text in sample.dates[True] if parse_date(text, None) is None), None)
        if text is None:
            return column.day_first
        if self._day_first is not None:
            return self._day_first
        order = column.day_first
        if self._inherited:
            order = self._inherit_day_first(self._inherited, column, sample, text)
        if order is None and "." not in text[:3]:
            raise self._ambiguous("date_order", column, sample, _ambiguous_cell(sample.dates) or text)
        return order is not False  # Dates with dots usually have the day first.

    def _inherit_day_first(
        self, inherited: InheritedFormats, column: Column, sample: ColumnSample, text: str
    ) -> bool | None:
        """A retrain's order for a column whose sample is ambiguous: its other cells', or else the base's."""
        if (shown := ColumnSample(sample.cells, self.options.na).day_first) is not None:
            self._record_shown("date_order", column, DATE_ORDERS[shown])
            return shown
        if (order := inherited.value("date_order", column.name)) is None:
            return None
        base, cell = inherited.column(column.name), _ambiguous_cell(sample.dates) or text
        if order == DATE_ORDERS[False] and "." in text[:3] and base and "/" in base.date_format:
            raise self._ambiguous("date_order", column, sample, cell)  # The new dots suggest the day first.
        inherited.record_assumed("date_order", column.name, order, cell)
        return order == DATE_ORDERS[True]

    def _record_shown(self, field: str, column: Column, value: str) -> None:
        if self._inherited:
            self._inherited.record_shown(field, column.name, value)

    def _ambiguous(self, field: str, column: Column, sample: ColumnSample, text: str) -> AmbiguousFile:
        readings, flags = _QUESTIONS[field]
        row = max(pc.index(pc.utf8_trim_whitespace(sample.cells), text).as_py(), 0)
        return AmbiguousFile(
            f"{self.place(row)}, column {quoted(column.name)}: {quoted(text)} may have {readings}, "
            f"and no other cell tells which; pass {flags}."
        )


def _likelier_mark(base: Column, sample: ColumnSample) -> DecimalMark | None:
    """The mark under which an ambiguous column is clearly more like the base version's, if any."""
    distances: dict[DecimalMark, float] = {}
    whole: list[DecimalMark] = []
    for mark, numbers in sample.numbers.items():
        values = np.array(list(numbers.values()))
        mean = np.average(values, weights=[sample.counts[text] for text in numbers])
        if base.typical and mean and not values.min() < 0 < values.max():
            distances[mark] = abs(np.log(abs(mean / base.typical)))
        if not (values % 1).any():
            whole.append(mark)
    if len(distances) == 2 and np.ptp(list(distances.values())) > np.log(_MIN_SIZE_RATIO):
        return min(distances, key=distances.__getitem__)
    # Means cannot tell where signs differ, or few cells have a mark. But one reading has no fractions.
    if len(whole) != 1:
        return None
    return next(mark for mark in sample.numbers if (mark in whole) == (base.kind == "integer"))


def _agreed(choices: Iterable[Choice | None]) -> Choice | None:
    """The one choice that all make, of those that make any."""
    given = {choice for choice in choices if choice is not None}
    return given.pop() if len(given) == 1 else None
