"""Working out each column's decimal mark, and its order of day and month.

1,234 and 03/04/2024 each have two readings. The column's other cells decide first, then a flag, then the rest
of the file and the model. A reading that is only usual gets a note, and any other is asked about.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, cast

import pyarrow as pa

from ....api.errors import quoted
from ....api.names import column_key
from ...schema import Column
from ...schema.arrow_arrays import pc, text_bytes
from ...schema.literals import UNIT, DecimalMark, int_if_whole
from ...schema.rows import Place, place_by_row
from .blocks import TableStream
from .column_sample import ColumnSample
from .decimal_marks import OTHER, FileEvidence, ModelEvidence, agreed, mark_by_size, written_mark
from .inherited_formats import DATE_ORDERS, RetrainOptions
from .questions import FormatQuestion, Questions, format_flag, listed

_SAMPLED_CELLS = 100_000  # over all columns
_SMALL_SAMPLE = 16  # Without it, 1,000 rows for a model take four times as long to read.


def depends_on_locale(column: Column, cells: pa.ChunkedArray) -> bool:
    """Whether any of these texts has a decimal mark, a unit or a date order, in which files differ."""
    if column.kind == "datetime":
        pattern = r"^\s*\d\d?[-/.]\d"
    elif column.is_text or _is_all_or_none_digits(text_bytes(cells)):  # quicker than a pattern
        return False
    else:
        pattern = rf"[.,]\d|{UNIT.pattern}"
    return any(pc.any(pc.match_substring_regex(part, pattern)).as_py() for part in (cells[:100], cells))


def _is_all_or_none_digits(text: bytes) -> bool:
    """Whether it has no digits, or only digits and minus signs."""
    others = text.translate(None, b"0123456789")
    return len(others) == len(text) or not others.strip(b"-")


class _Shown(NamedTuple):
    """The format that the columns which show one agree on, and whether each is as it was in training."""

    value: DecimalMark | bool | None = None
    is_as_trained: bool = False


class _Assumption(NamedTuple):
    """A reading of a column that was taken without proof."""

    note: str
    flag: str  # for the other reading


class FileLocale:
    """The number and date formats of one file, as far as its columns have been sampled."""

    def __init__(self, stream: TableStream) -> None:
        self.options, self._stream = stream.options, stream
        self._inherited = self.options.inherited if isinstance(self.options, RetrainOptions) else None
        self._trained = {column_key(column.name): column for column in stream.model_columns}
        self._takes_flags = stream.takes_options
        self._evidence = FileEvidence.of([], stream.separator)
        self._by_size: dict[str, DecimalMark | None] = {}
        self._agreed_by_size: DecimalMark | None = None
        self._shown = {"decimal": _Shown(), "day_first": _Shown()}
        self._assumed: dict[str, _Assumption] = {}
        self.samples: dict[str, ColumnSample] = {}
        self.neighbours: defaultdict[str, list[ColumnSample]] = defaultdict(list)
        self.place = place_by_row(0)

    def sample(self, columns: Mapping[str, pa.Array], place: Place, *, kinds_known: bool = False) -> None:
        """Take these columns into account. `place` names their rows.

        With `kinds_known`, only their formats are in question, and a few cells that settle those are enough.
        """
        size = min(max(_SAMPLED_CELLS // max(len(columns), 1), 100), 1000)
        for name, cells in columns.items():
            sample = ColumnSample(cells, self.options.na, _SMALL_SAMPLE) if kinds_known else None
            if not sample or (not sample.decimal and sample.day_first is None):
                sample = ColumnSample(cells, self.options.na, size)
            self.samples[name], known = sample, self._known_column(name)
            if known and known.is_numeric and not sample.decimal and sample.ambiguous_numbers:
                self._by_size[name] = mark_by_size(known, sample)
        for left, right in pairwise(columns):
            self.neighbours[left].append(self.samples[right])
            self.neighbours[right].append(self.samples[left])
        self.place = place
        if columns:
            self._gather_evidence()

    def _gather_evidence(self) -> None:
        witnesses = {name: sample for name, sample in self.samples.items() if self._has_say(name)}
        self._evidence = FileEvidence.of(list(witnesses.values()), self._stream.separator)
        self._agreed_by_size = agreed(self._by_size.values())
        for field in self._shown:
            values = {name: getattr(sample, field) for name, sample in witnesses.items()}
            shown = {name: value for name, value in values.items() if value is not None}
            trained = {name: getattr(self._known_column(name), field, None) for name in shown}
            self._shown[field] = _Shown(agreed(shown.values()), bool(shown) and shown == trained)

    def with_missing_tokens(self, column: Column) -> Column:
        """The column with the tokens for missing values that the options add."""
        added = [token for token in self.options.na if token not in column.gaps]
        return column.model_copy(update={"gaps": column.gaps + added}) if added else column

    def number_column(self, name: str) -> Column:
        """A new column of numbers, in the format that this file has under `name`."""
        column = self.with_missing_tokens(Column(name=name, kind="number"))
        return self.adapt(column, self.samples[name], trained=False)

    def adapt_trained(self, columns: Iterable[Column]) -> dict[str, Column]:
        """A model's columns in this file's formats, by name. What is assumed goes to the stream's notes."""
        adapted, questions = {}, Questions(self.options.na, self.place)
        for column in columns:
            with questions.collecting(sample := self.samples[column.name], trained=True):
                adapted[column.name] = self.adapt(column, sample, trained=True)
        questions.ask()
        self._stream.notes.messages += self.take_notes(adapted)
        return adapted

    def adapt(self, column: Column, sample: ColumnSample, *, trained: bool) -> Column:
        """The column in this file's format. If it is `trained`, its own format settles any doubt."""
        update: dict[str, object] = {}
        if column.kind == "datetime":
            update["day_first"] = self._choose_day_first(column, sample)
        elif sample.counts and not column.is_text:
            update["decimal"] = self._choose_decimal(column, sample, trained)
            # 45% in a file for a model that learnt 0.45 must stay an error.
            if not trained or (not column.unit and sample.unit != "%"):
                update["unit"] = sample.unit
        return column.model_copy(update=update)

    def take_notes(self, names: Iterable[str]) -> list[str]:
        """Return and clear a note on each reading that was assumed for any of these columns."""
        groups: dict[str, list[str]] = {}
        for name in filter(self._assumed.__contains__, names):
            groups.setdefault(self._assumed[name].flag, []).append(name)
        notes = []
        for flag, (first, *others) in groups.items():
            alike = f", and likewise {listed(map(quoted, others))}" if others else ""
            fix = f"; pass {flag} if that is wrong" if self._takes_flags else ""
            notes.append(f"Column {quoted(first)}: {self._assumed[first].note}{alike}{fix}.")
        self._assumed.clear()
        return notes

    def _known_column(self, name: str) -> Column | None:
        if self._inherited:
            return self._inherited.column_or_label(name)
        return self._trained.get(column_key(name))

    def _has_say(self, name: str) -> bool:
        """Whether a column is evidence for the others. A category, such as section 1.2, is not."""
        known = self._known_column(name)
        return self.options.kind.get(name, known and known.kind) != "category"

    def _by_other_columns(self, field: str, name: str) -> Any:
        """The value of a `Column` field that the columns which show their own suggest for `name`.

        If each is written as in training, then so is this one, even where the training file mixed formats.
        """
        shown = self._shown[field]
        own = getattr(self._known_column(name), field, None) if shown.is_as_trained else None
        return shown.value if own is None else own

    # Decimal marks

    def _choose_decimal(self, column: Column, sample: ColumnSample, trained: bool) -> DecimalMark:
        name, given, shown = column.name, self.options.decimal, sample.decimal
        if given and shown and sample.rules_out(sample.numbers[given], sample.ambiguous_numbers):
            return shown
        if given:
            return given
        if shown:
            self._record_shown("decimal", name, shown)
            return shown
        if not sample.ambiguous_numbers:
            return self._by_other_columns("decimal", name) or column.decimal

        if self._inherited and (base := cast(DecimalMark | None, self._inherited.value("decimal", name))):
            mark = self._decimal_for_retrain(name, sample, base)
        elif trained and not self._inherited:
            mark = self._decimal_for_model(column, sample)
        else:
            mark = self._decimal_for_new_column(name, sample)
        if mark is None:
            raise self._question("decimal", column, sample, sample.ambiguous_numbers[0])
        return mark

    def _decimal_for_new_column(self, name: str, sample: ColumnSample) -> DecimalMark | None:
        mark, reason = self._evidence.judge(name, sample)
        if mark and reason:
            self._assume_decimal(name, sample, mark, reason)
        return mark

    def _decimal_for_model(self, column: Column, sample: ColumnSample) -> DecimalMark | None:
        evidence = self._weigh(column.name, sample, column.decimal)
        mark = evidence.for_rows(self._stream.separator, is_integer=column.kind == "integer")
        if mark and not evidence.is_sure_of(mark):
            size = column.is_numeric and column.mean
            reason = f"where training had about {size:,g}" if size else "though it may be either"
            self._assume_decimal(column.name, sample, mark, reason)
        return mark

    def _decimal_for_retrain(self, name: str, sample: ColumnSample, base: DecimalMark) -> DecimalMark | None:
        assert self._inherited
        evidence = self._weigh(name, sample, base)
        mark = evidence.for_retrain(
            self._stream.separator, was_given=bool(self._inherited.settings["decimal"])
        )
        is_plain = mark == base == evidence.by_file.mark == evidence.written
        if mark is None or (is_plain and evidence.is_sure_of(mark)):
            return mark
        if mark == base:
            self._inherited.record_assumed("decimal", name, base, sample.ambiguous_numbers[0])
        elif mark == evidence.by_size:
            self._record_shown("decimal", name, mark)
        else:
            self._assume_decimal(name, sample, mark, "as the rest of the file suggests")
        return mark

    def _weigh(self, name: str, sample: ColumnSample, trained: DecimalMark) -> ModelEvidence:
        return ModelEvidence(
            written=written_mark(sample),
            trained=trained,
            by_size=self._by_size.get(name) or self._agreed_by_size,
            by_columns=self._by_other_columns("decimal", name),
            by_file=self._evidence.judge(name, sample),
        )

    def _assume_decimal(self, name: str, sample: ColumnSample, mark: DecimalMark, reason: str) -> None:
        text = sample.ambiguous_numbers[0]
        taken, other = (int_if_whole(sample.numbers[each][text]) for each in (mark, OTHER[mark]))
        note = f"{quoted(text)} is read as {taken} and not {other}, {reason}"
        self._assumed[name] = _Assumption(note, format_flag("decimal", OTHER[mark]))

    # Date orders

    def _choose_day_first(self, column: Column, sample: ColumnSample) -> bool | None:
        name, shown = column.name, sample.day_first
        if self.options.date_order:
            given = self.options.date_order == DATE_ORDERS[True]
            if shown is not None and sample.rules_out(sample.dates[given], sample.ambiguous_dates):
                return shown
            return given
        if shown is not None:
            self._record_shown("date_order", name, DATE_ORDERS[shown])
            return shown
        if (text := sample.date_without_order) is None:
            return column.day_first
        if (order := self._by_other_columns("day_first", name)) is not None:
            return order

        has_dots = "." in text[:3]  # Such dates usually have the day first.
        if self._inherited and (inherited := self._inherited.value("date_order", name)):
            base = self._inherited.column(name)
            if inherited == DATE_ORDERS[False] and has_dots and base and "/" in base.date_format:
                raise self._question("date_order", column, sample, text)
            self._inherited.record_assumed("date_order", name, inherited, text)
            return inherited == DATE_ORDERS[True]
        if column.day_first is not None:
            return column.day_first
        if not has_dots:
            raise self._question("date_order", column, sample, text)
        note = f"{quoted(text)} is read with the day first, as is usual with dots"
        self._assumed[name] = _Assumption(note, format_flag("date_order", DATE_ORDERS[False]))
        return True

    def _record_shown(self, field: str, name: str, value: str) -> None:
        if self._inherited:
            self._inherited.record_shown(field, name, value)

    def _question(self, field: str, column: Column, sample: ColumnSample, text: str) -> FormatQuestion:
        return FormatQuestion.about(field, column, text, self.place(sample.row_of(text)), self._takes_flags)
