"""Finds the untouched cells that decoding would lose or round, for a reply in another format than theirs."""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

from .column import UNKNOWN, Column
from .date_columns import to_datetime64
from .durations import clock_format
from .given import GivenColumn
from .literals import UNIT, category_text, int_if_whole, parse_number
from .number_format import PLAIN

EXACT_INTEGERS = 2**53
"""Up to here, a float holds every whole number."""
_FLOAT_DIGITS = 15
_TWO_DIGIT_YEARS = np.array(["1969", "2069"], "datetime64[s]")


def exact_cells(column: Column, values: np.ndarray, given: GivenColumn) -> dict[int, Any]:
    """By row, the exact JSON cell wherever `column.to_cells` would give another value."""
    if column.kind == "datetime":
        return _finer_dates(column, values, given)
    if column.kind == "duration":
        return _finer_durations(column, values, given.handed_back(False))
    is_lost = np.abs(values) >= EXACT_INTEGERS if column.is_numeric else values == UNKNOWN
    is_lost = given.handed_back(False) if column.kind == "text" else is_lost & given.untouched
    if not len(rows := np.flatnonzero(is_lost)):
        return {}
    exact = _long_integer if column.is_numeric else _unknown_category
    cells = (exact(column, cell) for cell in given.cells_at(rows))
    return {row: cell for row, cell in zip(rows.tolist(), cells, strict=True) if cell is not None}


def exact_texts(column: Column, values: np.ndarray, given: GivenColumn) -> dict[int, str]:
    """By row, the exact text wherever `column.format_value` would give another value."""
    cells = exact_cells(column, values, given)
    if column.kind in ("datetime", "duration") or column.is_text:
        return {row: str(cell) for row, cell in cells.items()}
    style = (column.number_format or PLAIN).model_copy(update={"abbreviations": ()})
    if column.is_abbreviated:
        rows = np.flatnonzero(given.untouched).tolist()
        numbers = zip(rows, values[rows].tolist(), strict=True)
        cells = {row: each for row, each in numbers if column.read(column.format_value(each)) != each} | cells
    if getattr(getattr(given.cells, "type", None), "precision", 0) > _FLOAT_DIGITS:
        rows = np.flatnonzero(given.handed_back(False))
        for row, cell in zip(rows.tolist(), given.cells_at(rows), strict=True):
            if column.is_numeric and cell != Decimal(repr(float(cell))):
                cells.setdefault(row, f"{cell:f}".replace(".", column.decimal))
    return {
        row: style.write(cell, column.decimal, column.unit) if type(cell) in (int, float) else str(cell)
        for row, cell in cells.items()
    }


def _long_integer(column: Column, cell: Any) -> int | None:
    """The whole number of at most 64 bits that a cell holds, if it does."""
    if isinstance(cell, str):
        whole, _, fraction = UNIT.sub("", cell).partition(column.decimal)
        digits = "".join(filter(str.isdecimal, whole))
        if fraction.strip("0 )-") or not 0 < len(digits) <= 20 or float(digits) != abs(column.read(cell)):
            return None
        cell = int(digits) if column.read(cell) > 0 else -int(digits)
    is_whole = isinstance(cell, Integral) or (isinstance(cell, Decimal) and cell == int(cell))
    return int(cell) if is_whole and -(2**63) <= int(cell) < 2**64 else None


def _unknown_category(column: Column, cell: Any) -> Any:
    """The cell as a number, if it is one and the column's values are not words, and otherwise as text."""
    if column.is_text or isinstance(cell, bool):
        return cell if isinstance(cell, str | int | float) else category_text(cell)
    number = parse_number(category_text(cell), column.decimal if isinstance(cell, str) else ".", column.unit)
    if number is None:
        return cell if isinstance(cell, str) else category_text(cell)
    return int_if_whole(number) if abs(number) < EXACT_INTEGERS else _long_integer(column, cell) or cell


def exact_stamps(values: np.ndarray, given: GivenColumn) -> np.ndarray:
    """(rows,) seconds as datetime64 in UTC, unrounded: in microseconds, unless the cells have nanoseconds."""
    if str(getattr(given.cells, "type", "")).startswith("timestamp"):
        stamps = given.cells.to_numpy(zero_copy_only=False)
        rounded = stamps.astype("datetime64[us]")
        return rounded if np.array_equal(stamps, rounded, equal_nan=True) else stamps
    # In two parts, since a float cannot count the microseconds to a distant year.
    whole = np.floor(values)
    fraction = np.rint((values - whole) * 1e6).astype("timedelta64[us]")
    return np.datetime64(0, "us") + whole.astype("timedelta64[s]") + fraction


def _finer_dates(column: Column, values: np.ndarray, given: GivenColumn) -> dict[int, str]:
    """The dates that the column's format cannot hold, in ISO 8601."""
    exact = exact_stamps(values, given)
    written, offsets = to_datetime64(values, column.resolution, column.zone)
    is_lost = written - np.asarray(offsets, "timedelta64[s]") != exact
    if "%y" in column.date_format:
        is_lost |= np.searchsorted(_TWO_DIGIT_YEARS, written, "right") != 1
    elif column.is_time_of_day:
        is_lost |= written.astype("datetime64[D]").view(np.int64) != 0
    rows = np.flatnonzero(is_lost & given.handed_back(False))
    texts = np.datetime_as_string(exact[rows], "auto").tolist()
    zone = "" if column.zone is None else "Z"
    return {row: text + zone * ("T" in text) for row, text in zip(rows.tolist(), texts, strict=True)}


def _finer_durations(column: Column, values: np.ndarray, untouched: np.ndarray) -> dict[int, str]:
    """The durations that the column's format would round, as h:mm:ss."""
    style = column.duration_style
    steps = [field.unit / 10**field.decimals for field in style.fields]
    step = steps[-1]
    if style.one_unit:
        step = np.select([np.abs(values) >= field.unit for field in style.fields], steps, step)
    rows = np.flatnonzero(untouched & (np.abs(np.rint(values / step) * step - values) > 5e-7))
    return {
        row: clock_format(len(f"{seconds:.6f}".rstrip("0").partition(".")[2])).write(seconds)
        for row, seconds in zip(rows.tolist(), values[rows].tolist(), strict=True)
    }
