"""A sheet's column as the sheet shows it: 38:25:09, 14:05:00, 45% and 02134 are all stored as numbers."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute

from .cell_formats import CLOCK, ELAPSED, LAP, PERCENT, Formatted

pc: Any = pyarrow.compute  # its functions are generated on import, so a type checker cannot see them

_DAY = 86_400
_MAX_CLOCK_SECONDS = 366 * _DAY  # A cell past this is a date, though its format shows only the time.
_MAX_ODS_SECONDS = 20 * _MAX_CLOCK_SECONDS  # An ods file stores such a date just as it does a duration.


class SheetColumn(NamedTuple):
    """Every cell of a column as text, and those that are more than text as what they are."""

    text: pa.Array
    typed: pa.Array
    """Numbers, or durations. It is null in the other cells."""


def show_percentages(column: SheetColumn, formats: Mapping[str, Formatted]) -> SheetColumn:
    """0.45 as 45, in the cells that show it as 45%."""
    if PERCENT not in formats:
        return column
    numbers = column.typed.to_numpy(zero_copy_only=False)
    rows = _rows_with(numbers, formats[PERCENT])
    # A sheet has 15 digits, and without rounding to them 0.07 * 100 is 7.000000000000001.
    shown = [float(f"{number * 100:.15g}") for number in numbers[rows].tolist()]
    typed = _replace(column.typed, rows, pa.array(shown, pa.float64()))
    return SheetColumn(pc.coalesce(typed.cast(pa.string()), column.text), typed)


def show_all_digits(column: SheetColumn) -> SheetColumn:
    """Write out the whole numbers that Arrow gives an exponent, such as bar codes."""
    numbers = column.typed
    is_long = pc.and_(pc.greater_equal(pc.abs(numbers), 1e10), pc.less(pc.abs(numbers), 2.0**53))
    whole = pc.if_else(pc.and_(is_long, pc.equal(pc.floor(numbers), numbers)), numbers, None)
    if whole.null_count == len(whole):
        return column
    return column._replace(text=pc.coalesce(whole.cast(pa.int64()).cast(pa.string()), column.text))


def show_leading_zeros(column: SheetColumn, formats: Mapping[str, Formatted], is_code: bool) -> SheetColumn:
    """Whole numbers as text, in the cells whose format is a mask of digits such as 00000.

    The masks 00 and 000 line up counts too, so they are shown only in a column that `is_code` for certain.
    """
    for mask in (code for code in formats if code.startswith("00") and (is_code or len(code) > 3)):
        numbers = column.typed.to_numpy(zero_copy_only=False)
        codes = numbers[rows := _rows_with(numbers, formats[mask])]
        if ((codes >= 0) & (codes < 2**53) & (codes % 1 == 0)).all():
            text = pc.utf8_lpad(pa.array(codes.astype(np.int64)).cast(pa.string()), mask.count("0"), "0")
            for mark in re.finditer(r"\D", mask):
                after = mask.count("0", mark.start())
                text = pc.utf8_replace_slice(text, -after, -after, mark[0])
            typed = _replace(column.typed, rows, pa.nulls(len(rows), pa.float64()))
            column = SheetColumn(_replace(column.text, rows, text), typed)
    return column


def show_times(
    column: SheetColumn, formats: Mapping[str, Formatted], load_seconds: Callable[[], np.ndarray]
) -> SheetColumn:
    """Elapsed times as 38:25:09, and times of day as 14:05:00. `load_seconds` reads the cells of dates."""
    for code in (code for code in (CLOCK, LAP, ELAPSED) if code in formats):
        if (given := formats[code].seconds) is None:
            seconds = load_seconds()
        else:
            seconds = np.full(max(len(column.text), formats[code].rows.max() + 1), np.nan)
            seconds[formats[code].rows] = given
        rows = _rows_with(seconds[: len(column.text)], formats[code])
        if code != ELAPSED and given is None:
            rows = rows[seconds[rows] < _MAX_CLOCK_SECONDS]
        elif given is not None:
            dates, rows = rows[seconds[rows] > _MAX_ODS_SECONDS], rows[seconds[rows] <= _MAX_ODS_SECONDS]
            column = column._replace(text=_replace(column.text, dates, _date_text(seconds[dates])))
        milliseconds = np.round(seconds[rows] * 1000).astype(np.int64)
        text, typed = _replace(column.text, rows, _time_text(milliseconds, code)), column.typed
        if code != CLOCK and len(rows):
            typed = pa.nulls(len(typed), pa.duration("ms")) if typed.null_count == len(typed) else typed
            if pa.types.is_duration(typed.type):
                typed = _replace(typed, rows, pa.array(milliseconds, typed.type))
        column = SheetColumn(text, typed)
    return column


def drop_midnights(text: pa.Array) -> pa.Array:
    """A sheet stores a day as its midnight."""
    return pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")


def _date_text(seconds: np.ndarray) -> pa.Array:
    """Dates that are this long after a sheet's day zero."""
    dates = np.datetime64("1899-12-30") + np.round(seconds * 1000).astype("timedelta64[ms]")
    return pc.replace_substring_regex(pa.array(dates).cast(pa.string()), r"\.000$", "")


def _time_text(milliseconds: np.ndarray, code: str) -> pa.Array:
    """Hours, minutes and seconds, with as many decimals as any of the times needs."""
    size = np.abs(milliseconds)

    def digits(numbers: np.ndarray, width: int) -> pa.Array:
        return pc.utf8_lpad(pa.array(numbers).cast(pa.string()), width, "0")

    hours = digits(size // 3_600_000, 2 if code == CLOCK else 1)
    text = pc.binary_join_element_wise(
        hours, digits(size // 60_000 % 60, 2), digits(size // 1000 % 60, 2), ":"
    )
    if decimals := next(count for count in range(4) if not (size % 10 ** (3 - count)).any()):
        text = pc.binary_join_element_wise(text, digits(size % 1000 // 10 ** (3 - decimals), decimals), ".")
    return pc.binary_join_element_wise(pc.if_else(pa.array(milliseconds < 0), "-", ""), text, "")


def _rows_with(values: np.ndarray, cells: Formatted) -> np.ndarray:
    """The rows of `cells` that have one of these (rows,) values, in order. An empty cell has a format too."""
    is_formatted = np.zeros(len(values), bool)
    is_formatted[cells.rows[(cells.rows >= 0) & (cells.rows < len(values))]] = True
    return np.flatnonzero(is_formatted & np.isfinite(values))


def _replace(cells: pa.Array, rows: np.ndarray, new: pa.Array) -> pa.Array:
    picks = np.arange(len(cells))
    picks[rows] = len(cells) + np.arange(len(rows))
    return pa.concat_arrays([cells, new.cast(cells.type)]).take(picks)
