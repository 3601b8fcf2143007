"""Telling the rows of a header from those of data, by how they differ from the columns below them."""

from collections import Counter
from functools import cached_property
from itertools import dropwhile, pairwise, takewhile
from typing import Literal, get_args

from ....api.names import column_key
from ...schema.column import CHOICE_KINDS
from ...schema.literals import parse_number
from .blocks import TableStream
from .line_types import (
    ANSWER_LABELS,
    DIMENSIONLESS,
    METADATA_LABEL,
    PERIOD,
    QUANTITY_LABEL,
    CellType,
    Line,
    cell_type,
    count_filled,
    header_style,
    is_unit,
    is_value,
    padded,
    row_digest,
    usual_length,
)

Role = Literal["header", "likely", "unclear", "data"]
"""What a row is, from the surest header down. One that is only `likely` could also be an anomaly."""
Clue = Literal["value", "known", "unit", "misfit", "styled", "novel", "other"]
"""What a cell says of its row. See `ColumnProfile._clue`."""

_SAMPLE_ROWS = 30
_MAX_UNCLEAR_ROWS = 3  # in a run, between two rows of the header
_MAX_LABELLED_ROWS, _MAX_LABELLED_VALUES = 30, 12
"""Above a time series, more rows than this, or more with values, are a table of their own."""


class ColumnProfile:
    """What the columns hold, going by the lines after the first, and by the stream's model.

    There are `known_names` if the header is known to give all of the model's columns.
    """

    def __init__(self, lines: list[Line], stream: TableStream, known_names: list[str]) -> None:
        self.width = max(usual_length(lines), len(lines[0].cells))
        self._missing_tokens, self._digests = stream.options.na, stream.header_digests
        self._given_kinds = stream.options.kind
        self._are_names_known, model = bool(known_names), stream.model_columns
        self._top, *self._below = (padded(line.cells, self.width) for line in lines)
        self._rows = [row for row in self._without_repeats() if count_filled(row) > min(1, self.width - 2)]
        by_name = {column_key(column.name): column for column in model}
        named = enumerate(by_name.get(column_key(name)) for name in known_names or self._top) if model else ()
        self._model = {at: column for at, column in named if column}
        self._series_start = self._find_time_series(lines)
        body = self._below[self._series_start :] if self._series_start else self._below_wordy_rows()

        self.value_types: dict[int, CellType] = {}
        """The usual type of each column of numbers, dates or durations."""
        for at, cells in enumerate(zip(*body[:_SAMPLE_ROWS], strict=True)):
            types = Counter(kind for cell in cells if (kind := self._cell_type(cell)) != "missing")
            if types and types["word"] * 2 <= types.total():
                self.value_types[at] = max(("number", "date", "duration"), key=types.__getitem__)

    def has_header(self) -> bool:
        """Whether the first line names the columns, and is not a row of data."""
        top = self._top
        given = [at for at in self.value_types if self._cell_type(top[at]) != "missing"]
        if not given:
            words = (at for at, cell in enumerate(top) if self._cell_type(cell) == "word")
            return sum(self._columns[at][top[at]] > 0 for at in words) * 2 <= count_filled(top)
        return not all(self._fits(at, top[at]) for at in given) or self._is_series_header(top, self._rows)

    def has_misfit(self, cells: list[str]) -> bool:
        """Whether a line has a word in a column of values, as no row of data does."""
        return any(self._cell_type(cells[at]) == "word" for at in self.value_types if at < len(cells))

    def count_header_rows(self, count: int, *, guess: bool = False) -> int:
        """How many lines the header has, with the first `count`.

        A likely row counts if we may `guess`. Otherwise, like an unclear one, only if a header row follows.
        """
        for at in range(count - 1, len(self._below) - 1):  # The last line is data, or there would be none.
            role = self._role(at)
            if role == "header" or (guess and role == "likely"):
                count = at + 2
            elif role == "data" or at + 2 - count > _MAX_UNCLEAR_ROWS:
                break
        return count

    def _role(self, at: int) -> Role:
        """What the line at this index under the first one is."""
        row = self._below[at]
        if self._digests and row_digest(row) in self._digests:
            return "header"
        if row == self._top or at < self._series_start or self._is_rule(row) or self._is_index_row(at):
            return "header"
        adds_names = not self._are_names_known and self._adds_names(at)
        if adds_names and self._is_level_of_numbers(at):
            return "header"
        by_label = self._weigh_label(at)
        if any(self._fits(index, row[index]) for index in self._anchors):
            return by_label
        given = [index for index, cell in enumerate(row) if self._cell_type(cell) != "missing"]
        if adds_names:  # The name of a tick box is also what its column holds.
            given = [index for index in given if not self._is_tick_box(index, self._lacks_key(at))]
        roles: list[Role] = [by_label, self._weigh_clues(at, given, adds_names)]
        role = min(roles, key=get_args(Role).index)
        return "unclear" if role == "data" and self._has_label_for_time(row) else role

    def _weigh_label(self, at: int) -> Role:
        """What a line is by its first cell alone, which in "Serial number, 1001" labels a row of metadata."""
        row = self._below[at]
        if self._cell_type(label := row[0]) != "word" or self._recurs(0, row):
            return "data"
        clue = self._clue(0, row)
        is_misfit = clue in ("misfit", "unit") and self._top[0] not in self._given_kinds
        if METADATA_LABEL.fullmatch(label):
            is_under_label = any(METADATA_LABEL.fullmatch(above[0]) for above in self._below[:at])
            if is_misfit or (is_under_label and not QUANTITY_LABEL.fullmatch(label)):
                return "header"
            return "likely" if is_under_label and clue == "novel" else "unclear"
        if not is_misfit or self.value_types.get(0) != "number":
            return "data"
        # Any other word needs company, as it may be a typo, and none among the numbers, as it may be a code.
        firsts = [other[0] for other in self._rows]
        labels = list(takewhile(lambda cell: not is_value(cell), firsts))
        is_mixed = any(self._cell_type(cell) == "word" for cell in firsts[len(labels) :])
        words = {cell for cell in labels if self._is_wordlike(cell)}
        return "likely" if label in words and len(words) > 1 and not is_mixed else "unclear"

    def _is_wordlike(self, cell: str) -> bool:
        """Whether a cell could be a label, unlike a unit, a short code or a mistyped number."""
        is_spelled = len(cell) > 2 and not any(map(str.isdigit, cell))
        return is_spelled and self._cell_type(cell) == "word" and not is_unit(cell)

    def _weigh_clues(self, at: int, given: list[int], adds_names: bool) -> Role:
        """What a line is, by its cells at `given`. One that is like data outweighs several that are not."""
        row = self._below[at]
        clues = Counter(self._clue(index, row) for index in given)
        unlike, novel = clues["unit"] + clues["misfit"] + clues["styled"], clues["novel"]
        if clues["known"] or clues["value"]:
            values = clues["value"] - sum(row[index] in DIMENSIONLESS for index in given)
            return "header" if unlike > max(2 * clues["known"] + 4 * values, clues["value"]) else "data"
        is_bare = len(given) == 1 or not row[0]
        signs = (
            clues["unit"],
            clues["misfit"] and (unlike > 1 or is_bare),  # One misfit among other words may be a typo.
            clues["styled"] * 2 > max(len(given), 2),
            adds_names and (given or self._lacks_key(at)),
        )
        if any(signs):
            return "header"
        if len({row[index] for index in given}) < len(given):  # ",Antwort,Antwort"
            is_likely = novel * 2 > len(given) and self._lacks_key(at)
        else:
            is_likely = unlike + novel >= max(3, 0.75 * len(given)) and self._spells_out(row, given, unlike)
        if is_likely:
            return "likely"
        return "unclear" if unlike or novel or not self.value_types else "data"

    def _clue(self, at: int, row: list[str]) -> Clue:
        """How a filled cell compares with its column.

        In a column of values, it is a `value`, a `unit` or a `misfit`. In one of text, it may be `styled` as
        only headers are, or `novel` where the others repeat. In either, it is `known` if other rows have it.
        """
        cell, column = row[at], self._columns[at]
        if self._fits(at, cell):
            return "value"
        # A model can encode any word as a category, and skips the columns that it does not take.
        kind = self._model[at].kind if at in self._model else "category"
        takes_values = kind not in CHOICE_KINDS if self._are_names_known else at in self.value_types
        if takes_values and is_unit(cell):
            return "unit"
        if self._recurs(at, row):
            return "known"
        if takes_values:
            return "misfit" if at in self.value_types or not is_value(cell) else "value"
        style = self._style(at, cell)
        if style and all(self._style(at, other) != style for other in column if other != cell):
            return "styled"
        others = [count for other, count in column.items() if other and other != cell]
        return "novel" if sum(others) >= 5 * (others.count(1) + 1) else "other"

    def _style(self, at: int, cell: str) -> str | None:
        """The sort of header text that a cell is like, if any. It may also restate its column's name."""
        name, text = _letters(self._top[at]), _letters(cell[:100])
        if name and (name == text or (len(name) > 3 and text.endswith(name))):
            return "name"
        return "answer" if cell in ANSWER_LABELS else header_style(cell)

    def _cell_type(self, cell: str) -> CellType:
        return "missing" if cell in self._missing_tokens else cell_type(cell)

    def _fits(self, at: int, cell: str) -> bool:
        """Whether a cell could be a value of its column. A year is a number, and 12:30 may be a duration."""
        kind, usual = self._cell_type(cell), self.value_types.get(at)
        if usual is None or kind in ("missing", "word"):
            return False
        return kind == usual or (usual != "number" and (kind != "duration" or ":" in cell))

    def _recurs(self, at: int, row: list[str]) -> bool:
        """Whether another row has this cell in this column, or the model knows it."""
        itself = self._columns[at][row[at]] == 1 and any(row is other for other in self._rows)
        return self._columns[at][row[at]] > itself or (
            at in self._model and row[at] in self._model[at].values
        )

    @cached_property
    def _columns(self) -> list[Counter[str]]:
        return [Counter(row[at] for row in self._rows) for at in range(self.width)]

    @cached_property
    def _anchors(self) -> list[int]:
        """The columns in which a value marks a row of data, whatever else is in it: the first, and dates."""
        dates = [at for at, usual in self.value_types.items() if usual == "date"]
        return [*list(self.value_types)[:1], *dates]

    def _adds_names(self, at: int) -> bool:
        """Whether a row has more cells than the first has names, or fills that one's gaps but has no key."""
        row, names = self._below[at], len(set(self._top) - {""})
        fills_gaps = any(cell and not name for name, cell in zip(self._top, row, strict=True))
        return names < min(count_filled(row), self.width - 1) or (fills_gaps and self._lacks_key(at))

    def _is_tick_box(self, at: int, may_be_full: bool) -> bool:
        return len(self._columns[at].keys() - {""}) == 1 and (may_be_full or "" in self._columns[at])

    def _spells_out(self, row: list[str], given: list[int], unlike: int) -> bool:
        """Whether half of its cells are the longest in their column, as questions above answers are.

        Unless some are `unlike` data, the names must be codes such as Q1, which call for such a row.
        """
        longest = sum(len(row[at]) >= max(map(len, self._columns[at]), default=0) for at in given)
        codes = sum(any(map(str.isdigit, self._top[at])) for at in given)
        return 2 * longest >= len(given) and (unlike > 0 or 2 * codes >= len(given))

    def _has_label_for_time(self, row: list[str]) -> bool:
        """Whether it has a word for the row's number and no time, as a logger's "S/N,,6123" has."""
        times = [row[at] for at, usual in self.value_types.items() if usual == "date"]
        return bool(times) and not any(times) and 0 in self.value_types and cell_type(row[0]) == "word"

    def _is_rule(self, row: list[str]) -> bool:
        """Whether it is all dashes: a rule, or the units of columns with none. Beside "+", "-" is data."""
        if self.width == 1 or "".join(row).strip("-="):
            return False
        return not any(cell and "+" in column for cell, column in zip(row, self._columns, strict=True))

    def _is_index_row(self, at: int) -> bool:
        """Whether it names only the first columns, under two or more header rows, as pandas writes."""
        names = list(takewhile(bool, row := self._below[at]))
        above = (cell for line in (self._top, *self._below[:at]) for cell in line[1 : len(names)])
        is_short = at > 0 and 0 < len(names) == count_filled(row) < self.width and not any(above)
        return is_short and not any(is_value(cell) or self._recurs(i, row) for i, cell in enumerate(names))

    def _is_level_of_numbers(self, at: int) -> bool:
        """Whether a row names columns with numbers: in a series, or with no label where all rows have one."""
        row, others = self._below[at], self._below[at + 1 :]
        is_unlabelled = not self._top[0] and self._lacks_key(at)
        return (is_unlabelled and all(row[1:])) or self._is_series_header(row, others)

    def _lacks_key(self, at: int) -> bool:
        """Whether its first cell or an anchor is blank, unlike those below the next, which may name too."""
        blank = (key for key in (0, *self._anchors) if not self._below[at][key])
        return any(all(row[key] for row in self._below[at + 2 :]) for key in blank)

    def _without_repeats(self) -> list[list[str]]:
        """The lines under the first, but for later copies of the lines that the table starts with.

        A sample of a file has such copies one by one, so a row of words above the values is matched alone.
        """
        start, kept, matched = [self._top, *self._below], [], 0
        has_numbers = ({"number", "date"} & set(map(cell_type, row)) for row in self._below[:_SAMPLE_ROWS])
        wordy = self._below[: next((at for at, found in enumerate(has_numbers) if found), 0)]
        for at, row in enumerate(self._below):
            matched = matched + 1 if matched and kept and row == start[matched] else int(row == self._top)
            if not matched and (at < len(wordy) or row not in wordy):
                kept.append(row)
        return kept

    def _below_wordy_rows(self) -> list[list[str]]:
        """The rows from the first with a value, unless those above are too many to be part of the header."""
        rest = list(dropwhile(lambda row: not any(map(is_value, row)), self._rows))
        takes_values = any(column.kind not in CHOICE_KINDS for column in self._model.values())
        are_few = takes_values or len(self._rows) - len(rest) <= max(len(rest), 3)
        return rest if rest and are_few else self._rows

    def _find_time_series(self, lines: list[Line]) -> int:
        """How many rows with labels come before the dates in the first column, or 0.

        Such rows describe the series, even where they hold numbers: "Decimals, 4" or "Latitude, 52.1".
        """
        firsts = [row[0] for row in self._below[:_MAX_LABELLED_ROWS]]
        start = next((at for at, cell in enumerate(firsts) if _is_time(cell)), 0)
        keys = [row[0] for row in self._below[start : start + _SAMPLE_ROWS] if count_filled(row) > 1]
        if not start or not keys or sum(map(_is_time, keys)) < 0.75 * len(keys):
            return 0
        # A mistyped date is no label.
        worded = (row for row in self._below[:start] if self._cell_type(row[0]) == "word")
        labels = [row[0] for row in worded if not row[0][0].isdigit() and not _starts_with_unit(row)]
        with_values = [at for at in range(start) if any(map(is_value, self._below[at]))]
        if not 0 < len(with_values) <= _MAX_LABELLED_VALUES or len(set(labels)) < len(labels):
            return 0
        if any(firsts[at] not in labels for at in with_values):
            return 0
        if any(map(METADATA_LABEL.fullmatch, labels)):
            return start
        # Other labels need company, and no blank line under them, which would make them a table.
        is_adjoining = lines[start + 1].number - lines[with_values[0] + 1].number == start - with_values[0]
        are_dates = len(keys) >= min(start, 3) or (0 in self._model and self._model[0].kind == "datetime")
        return start if start > 1 and firsts[start - 2] in labels and is_adjoining and are_dates else 0

    def _is_series_header(self, row: list[str], below: list[list[str]]) -> bool:
        """Whether its numbers are years or even steps, such as 400.5, 401, 401.5, unlike those below."""

        def series(cells: list[str]) -> str | None:
            given = [cells[at] for at in self.value_types if at < len(cells) and cells[at]]
            parsed = (parse_number(cell.replace(",", "."), ".") for cell in given)
            numbers = [number for number in parsed if number is not None]
            if not given or len(numbers) < len(given):
                return None
            if all(1800 <= year <= 2100 and year.is_integer() for year in numbers):
                return "years"
            steps = [after - before for before, after in pairwise(numbers)]
            if len(numbers) <= 3:
                return "steps" if given in (["0", "1"], ["0", "1", "2"]) else None
            # A spectrometer's wavelengths are rounded, so many steps need only be nearly even.
            slack = 0.2 if len(numbers) > 10 else 1e-9
            even = steps[0] and all(abs(step - steps[0]) <= slack * abs(steps[0]) for step in steps)
            return "steps" if even else None

        kind = series(row)
        return kind is not None and list(map(series, below)).count(kind) * 5 < len(below)


def _starts_with_unit(row: list[str]) -> bool:
    """Whether its first cell is a unit. Beside values, as in "min, 0, 0", it is their label."""
    has_values = any(is_value(cell) and cell not in DIMENSIONLESS for cell in row)
    return is_unit(row[0]) and not has_values and not METADATA_LABEL.fullmatch(row[0])


def _is_time(cell: str) -> bool:
    return cell_type(cell) == "date" or bool(PERIOD.fullmatch(cell))


def _letters(name: str) -> str:
    """A name with no case, spaces or marks, so that "Start Date" matches "StartDate"."""
    return "".join(filter(str.isalnum, name.casefold()))
