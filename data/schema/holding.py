"""Chooses the given cells to hold for a reply, and the format in which to write the cells between them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .column import CellError, Column
from .column_set import ColumnSet
from .date_columns import epoch_seconds, to_datetime64
from .dates import parse_date
from .exact_cells import EXACT_INTEGERS
from .given import GivenCells, GivenColumn, Origin, with_nulls_for_blanks
from .literals import UNIT, DecimalMark, parse_number
from .number_format import PLAIN, NumberFormat
from .rows import FEW_ROWS
from .to_python import as_int64

_FLOAT_TYPES = {float, type(None)}
_SAMPLED_CELLS = 12
_NUMBER_LINES = b"0123456789.eE+-,\n"
_CELLS_PER_PATCH = 20  # Formatting one cell by itself takes as long as holding this many in columns.
_FREE_PATCHES = 3  # for each column, which costs that much to hold however short it is
_CLOCK = re.compile(r"[^%A-Za-z]*T?%-?[HIK].*")


def hold_cells(schema: ColumnSet, cells: list[Any]) -> GivenCells | None:
    """Hold a flat list of Python cells, in row-major order."""
    if schema.kinds == {"number"} and schema.holds_no_floats and _FLOAT_TYPES.issuperset(map(type, cells)):
        return None
    columns = {at: cells[at :: schema.width] for at in schema.held}
    if len(cells) >= FEW_ROWS * schema.width:
        columns = {at: own for at, own in columns.items() if not _decodes_to(schema.columns[at], own)}
    return GivenCells("json", columns)


def _decodes_to(column: Column, cells: list[Any]) -> bool:
    """Whether decoding gives these very cells again, so that they need not be held."""
    if column.kind == "category" and column.is_text:
        return column.codes.keys() >= set(cells)
    return column.kind == "number" and not column.is_abbreviated and _FLOAT_TYPES.issuperset(map(type, cells))


def hold_numbers(schema: ColumnSet, array: np.ndarray) -> GivenCells | None:
    """Hold those columns of a (rows, width) array that decoding would change."""
    is_large = array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) >= EXACT_INTEGERS
    if schema.plain and schema.holds_no_floats and not is_large:
        return None
    cells = {}
    for at in schema.held:
        if is_large or not schema.columns[at].is_numeric or schema.columns[at].is_abbreviated:
            numbers = array[:, at]
            whole = as_int64(np.nan_to_num(numbers)) if array.dtype.kind == "f" else None
            has_blanks = schema.columns[at].is_tick_box and np.isnan(numbers).any()
            cells[at] = (numbers if whole is None or has_blanks else whole).tolist()
    return GivenCells("json", cells) if cells else None


def hold_lines(schema: ColumnSet, text: str, values: np.ndarray) -> GivenCells | None:
    """Hold CSV lines of the schema's columns whole, if they are plain numbers that are quick to fill.

    That takes no second parse, and has no cost for each column. `values` are the lines, encoded.
    """
    if len(schema.held) < schema.width or not schema.has_unmarked_numbers:
        return None
    gaps = np.count_nonzero(np.isnan(values))
    if not schema.has_bare_numbers and gaps > values.size // _CELLS_PER_PATCH + _FREE_PATCHES * schema.width:
        return None
    text = text.replace("\r\n", "\n") if "\r" in text else text
    if text.encode().translate(None, _NUMBER_LINES) or (np.abs(values) >= EXACT_INTEGERS).any():
        return None
    lines = text.split("\n")
    return GivenCells("text", {}, lines=lines) if len(lines) == len(values) else None


def hold_columns(
    schema: ColumnSet,
    origin: Origin,
    cells: dict[int, Any],
    values: np.ndarray,
    read_by: Sequence[Column] | None = None,
) -> GivenCells:
    """Hold the columns of a file or a frame. `read_by` turned them into the (rows, width) `values`."""
    read_by = read_by or schema.columns
    if origin == "text":  # In a file, an empty text is a blank.
        cells |= {at: with_nulls_for_blanks(cells[at]) for at in schema.text_at if at in cells}
    if origin == "json" and all(map(_reads_alike, schema.columns, read_by)):
        return GivenCells(origin, cells)
    given, missing = GivenCells(origin, cells, read_by=read_by), np.isnan(values)
    match_formats(schema, given, missing, to_write=missing)
    return given


def hand_back(schema: ColumnSet, given: GivenCells, values: np.ndarray, untouched: np.ndarray) -> None:
    """Mark the cells of the encoded (rows, width) `values` that the reply has as they were given."""
    given.untouched = untouched
    if (
        given.read_by and not untouched.all()
    ):  # Columns with gaps have their formats, but repaired ones do not.
        missing = np.isnan(values)
        match_formats(schema, given, missing, to_write=~(untouched | missing))


def match_formats(schema: ColumnSet, given: GivenCells, missing: np.ndarray, to_write: np.ndarray) -> None:
    """Find the format of the given cells, in each column that has a cell `to_write` among them."""
    origin, cells, read_by = given.origin, given.cells, given.read_by
    if not read_by:
        return
    wanted = np.flatnonzero(to_write.any(axis=0)).tolist()
    if not (wanted := [at for at in wanted if at in cells and at not in given.formats]):
        return
    style = _FileStyle(schema.columns, read_by)
    for at in wanted:
        column, trained = read_by[at], schema.columns[at]
        if column.kind == "datetime":
            column = _as_sent_dates(column, _sample(origin, cells[at], missing[:, at]), style.day_first)
        elif column.kind != "duration" and not column.is_text:
            texts = _sample(origin, cells[at], missing[:, at])
            column = _as_sent_numbers(column, trained, texts, style.decimal)
        if column is not trained:
            given.formats[at] = column


def _reads_alike(one: Column, other: Column) -> bool:
    return one is other or (one.decimal, one.day_first) == (other.decimal, other.day_first)


def _sample(origin: Origin, cells: Any, missing: np.ndarray) -> list[str]:
    """Some of the given cells that are text, from all over the column."""
    rows = np.flatnonzero(~missing)
    picked = GivenColumn(origin, cells, ~missing).cells_at(rows[:: len(rows) // _SAMPLED_CELLS + 1])
    return [cell.strip() for cell in picked if type(cell) is str]


class _FileStyle:
    """The decimal mark and the date order of a file, where they differ from the training file's.

    They settle the format of a column whose own cells show none.
    """

    def __init__(self, trained: Sequence[Column], read_by: Sequence[Column]) -> None:
        pairs = [(old, new) for old, new in zip(trained, read_by, strict=True) if new is not old]
        self.decimal: DecimalMark | None = next((b.decimal for a, b in pairs if a.decimal != b.decimal), None)
        self.day_first = next((b.day_first for a, b in pairs if a.day_first != b.day_first), None)


def _as_sent_numbers(
    column: Column, trained: Column, texts: list[str], file_decimal: DecimalMark | None
) -> Column:
    """The column with the decimal mark, the thousands mark and the unit of these texts."""
    has_mark = any("." in text or "," in text for text in texts)
    decimal = column.decimal if has_mark else file_decimal or column.decimal
    units = Counter(sign[0] if (sign := UNIT.search(text)) else "" for text in texts)
    unit = next((unit for unit, _ in units.most_common(1)), column.unit)
    if (decimal, unit) == (trained.decimal, trained.unit):
        return trained
    numbers = [text for text in texts if parse_number(text, decimal, unit) is not None]
    sent = NumberFormat.of(numbers, decimal, unit, abbreviated=False)
    marks = sent.model_dump(include={"thousands", "unit_first", "unit_space"} if numbers else {"thousands"})
    style = (trained.number_format or PLAIN).model_copy(update=marks)
    return column.model_copy(update={"decimal": decimal, "unit": unit, "number_format": style})


def _as_sent_dates(column: Column, texts: list[str], file_day_first: bool | None) -> Column:
    """The column in the format that is nearest to these texts, of those that hold its dates exactly."""
    dates = [date for text in texts if (date := parse_date(text, column.day_first))]
    if file_day_first is not None and all(parse_date(text, None) for text in texts):
        column = column.model_copy(update={"day_first": file_day_first})
    candidates: list[Mapping[str, Any]] = [{}]
    if 2 * sum(column.format_value(column.read(text)) == text for text in texts) < len(dates):
        # 12/31/2024 does not show that 1/2/2024 has no zeros.
        pattern, offset = max(
            Counter((date.format, date.utc_offset) for date in dates).most_common(),
            key=lambda entry: (entry[0][0].count("%-"), entry[1]),
        )[0]
        sent = {"date_format": pattern, "utc_offset": offset, "time_zone": None}
        candidates = [
            sent,
            {"date_format": _split_clock(pattern)[0] + _split_clock(column.date_format)[1]},
            {},
        ]
    iso = {"date_format": "%Y-%m-%d" + _split_clock(column.date_format)[1]}
    formats = (column.model_copy(update=update) if update else column for update in (*candidates, iso))
    return next((each for each in formats if _holds_dates_of(column, each)), column)


def _split_clock(pattern: str) -> list[str]:
    """The date and the time of a format."""
    clock = _CLOCK.search(pattern)
    return [pattern[: clock.start()], clock[0]] if clock else [pattern, ""]


def _holds_dates_of(column: Column, other: Column) -> bool:
    """Whether dates on the steps of `column` read the same after `other` has written them."""
    probes = column.mean + column.resolution * np.array([0, 1, 2] if column.is_time_of_day else [0, 1, 17])
    stamps, offsets = to_datetime64(probes, column.resolution, column.zone)
    dates = (epoch_seconds(stamps) - offsets).tolist()
    try:
        return all(abs(other.read(other.format_value(date)) - date) < 1e-6 for date in dates)
    except CellError:
        return False
