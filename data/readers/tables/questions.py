"""Gathering all that a table leaves open into one error, with flags that can be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from ....api.errors import AmbiguousFile, InvalidInput, quoted
from ...schema import Column
from ...schema.column import CellError
from ...schema.literals import abbreviation_of, parse_number
from ...schema.number_format import NumberFormat
from ...schema.rows import Place
from .column_sample import ColumnSample
from .decimal_marks import OTHER

_MAX_LISTED, _MAX_COLUMNS, _MAX_TOKENS, _MAX_TOKEN_CHARS = 5, 50, 12, 200
_BARE_OPTIONS = ("date_order", "header_line", "last_line")
_WANTED = {"duration": "a duration", "boolean": "one of two values"}


class _Doubt(NamedTuple):
    readings: str
    answers: tuple[str, str]
    without_flags: str  # the advice for a chunk of a file, which takes no options


_DOUBTS = {
    "decimal": _Doubt(
        "a decimal or a thousands mark",
        (".", ","),
        "write whole numbers with no mark, as 1234, and fractions with a fourth decimal, as 1.2340",
    ),
    "date_order": _Doubt(
        "the day or the month first", ("day-first", "month-first"), "write dates as 2024-12-31"
    ),
}


def format_flag(field: str, value: str) -> str:
    """A reading option as it is typed in a shell. Text is always quoted, to tell it from the sentence."""
    word = shlex.quote(value)
    if word == value and field not in _BARE_OPTIONS:
        word = f"'{value}'"
    return f"--{field.replace('_', '-')}{'=' if value.startswith('-') else ' '}{word}"


def listed(words: Iterable[str]) -> str:
    """The first few words, and a count of the others."""
    words = list(words)
    more = f" and {len(words) - _MAX_LISTED:,} more" if len(words) > _MAX_LISTED else ""
    return ", ".join(words[:_MAX_LISTED]) + more


class FormatQuestion(AmbiguousFile):
    """A column whose cells have two readings. Its message is a `subject` and then the `advice`."""

    column: Column
    cell: str
    subject: str
    advice: str

    @classmethod
    def about(cls, field: str, column: Column, cell: str, place: str, takes_flags: bool) -> Self:
        """The question on the option `field`, for a `cell` that is at `place`."""
        doubt = _DOUBTS[field]
        subject = f"{place}, column {quoted(column.name)}: {quoted(cell)} may have {doubt.readings}"
        flags = " or ".join(format_flag(field, answer) for answer in doubt.answers)
        advice = f"pass {flags} to say which" if takes_flags else doubt.without_flags
        question = cls(f"{subject}, and the other cells do not settle it; {advice}.")
        question.column, question.cell, question.subject, question.advice = column, cell, subject, advice
        return question


class Questions:
    """The open questions of one table. `place` names its rows."""

    def __init__(self, missing_tokens: list[str], place: Place) -> None:
        self._missing_tokens, self._place = missing_tokens, place
        self._layout: list[str] = []
        # By their advice, since one flag answers them all.
        self._formats: dict[str, list[FormatQuestion]] = {}
        self._faults: list[str] = []
        self._cause: CellError | None = None

    def add(self, message: str) -> None:
        """Add a question on the table's layout."""
        self._layout.append(message)

    @contextmanager
    def collecting(self, sample: ColumnSample, *, trained: bool) -> Iterator[None]:
        """Record what stops a sample's column from being read. A `trained` one cannot change its kind."""
        try:
            yield
        except FormatQuestion as question:
            self._formats.setdefault(question.advice, []).append(question.with_traceback(None))
            if not trained:  # Words are out of place in either reading.
                self._add_stray_cells(_in_one_reading(question.column, sample), sample)
        except CellError as error:
            self._cause = error.with_traceback(None)
            if trained or not self._add_stray_cells(error.column, sample):
                self._faults.append(str(error.at(self._place(error.index))))
        except InvalidInput as error:
            self._faults.append(str(error))

    def ask(self) -> None:
        """Raise one error with a line for each question, if there are any."""
        lines = list(self._layout)
        for first, *others in self._formats.values():
            cells = listed(f"{quoted(other.cell)} in {quoted(other.column.name)}" for other in others)
            alike = f"{first.subject}, as may {cells}" if others else first.subject
            lines.append(str(first).replace(first.subject, alike, 1))
        error = AmbiguousFile if lines else InvalidInput
        lines += self._faults[:_MAX_COLUMNS]
        if (more := len(self._faults) - _MAX_COLUMNS) > 0:
            lines.append(f"{more:,} more columns have cells that do not fit.")
        if lines:
            raise error("\n".join(lines)) from self._cause  # which shows that an upload needs only an option

    def _add_stray_cells(self, column: Column, sample: ColumnSample) -> bool:
        """Record every text that does not fit a column, and return whether there is any."""
        texts = ColumnSample(sample.cells, self._missing_tokens).counts
        if not (strays := [text for text in texts if not _fits(column, text)]):
            return False
        verb = "is" if len(strays) == 1 else "are each"
        problem = f"{verb} not {_wanted(column, sample)} like the others"
        with_other_mark = (parse_number(text, OTHER[column.decimal], column.unit) for text in strays)
        if column.is_numeric and None not in with_other_mark:
            problem = f"{verb} written with another decimal mark than the others"
        fixes = ", or ".join(_fixes(column, strays))
        self._faults.append(
            f"{self._place(sample.row_of(strays[0]))}, column {quoted(column.name)}: "
            f"{listed(map(quoted, strays))} {problem}; correct that, or pass {fixes}."
        )
        return True


def _in_one_reading(column: Column, sample: ColumnSample) -> Column:
    """A column whose format is in question, completed so that it reads every cell that is like the others."""
    if not column.is_numeric:
        return column.model_copy(update={"day_first": True})
    numbers, unit = sample.numbers["."], sample.unit
    if sample.share(numbers) < 0.5:  # The question was on the numbers in 1,500 ms.
        return column.model_copy(update={"kind": "duration"})
    is_abbreviated = sum(bool(abbreviation_of(text, unit)) for text in numbers) > 1
    style = NumberFormat.of(set(numbers), ".", unit, abbreviated=is_abbreviated)
    return column.model_copy(update={"unit": unit, "number_format": style})


def _wanted(column: Column, sample: ColumnSample) -> str:
    """What the other cells of a column are."""
    if column.kind != "datetime":
        return _WANTED.get(column.kind, "a number")
    # Its own format is not worked out until every cell has been read, unless it is compact.
    formats = {date.format for date in sample.dates[True].values()} or {column.date_format}
    return "a date" if any("%y" in each.lower() for each in formats) else "a time"


def _fixes(column: Column, strays: list[str]) -> Iterator[str]:
    """Each set of flags that gets a column with these stray cells read, and when it is the right one."""
    if len(strays) <= _MAX_TOKENS and all(map(_can_be_typed, strays)):
        yield f"{' '.join(format_flag('na', text) for text in strays)} if that marks a gap"
    is_compact = column.kind == "datetime" and not column.is_text
    if is_compact and all(re.fullmatch(r"-?[0-9]+(\.0)?", text) for text in strays):
        yield f"{format_flag('kind', column.name + '=integer')} if the column holds numbers"
    yield f"{format_flag('kind', column.name + '=category')} if the column holds categories"
    if column.kind == "duration":
        yield f"{format_flag('ignore', column.name)} to leave it out"


def _can_be_typed(text: str) -> bool:
    return len(text) <= _MAX_TOKEN_CHARS and text.isprintable()


def _fits(column: Column, text: str) -> bool:
    try:
        column.read(text)
    except CellError:
        return False
    return True
