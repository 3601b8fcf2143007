"""Strips and formats a whole column of numbers, with the results that `Column` gives for each cell."""

import re

import numpy as np
import pyarrow as pa

from .arrow_arrays import all_match, own_bytes, pc
from .column import Column
from .literals import POWERS_OF_TEN
from .number_format import PLAIN, NumberFormat, factor_of

FEW_NUMBERS = 60  # Below this many, Arrow's calls cost more than a Python call for each number.


def without_marks(column: Column, cells: pa.Array) -> pa.Array:
    """Text with no unit, thousands marks or suffixes, if every cell is in the column's form."""
    style, unit = column.number_format or PLAIN, column.unit
    if not (unit or style.thousands or style.abbreviations) or column.missing_numbers:
        return cells
    thousands = style.thousands if style.thousands in (" ", "'") else ".,".replace(column.decimal, "")
    exponents = {suffix: f"e{POWERS_OF_TEN[suffix]}" for suffix in style.abbreviations if suffix.isupper()}
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    size, sign = rf"{whole}([{column.decimal}]\d+)?(|{'|'.join(exponents)})", re.escape(unit)
    if not all_match(cells, rf"[-+]?({sign} ?{size}|{size}( ?{sign})?)" if unit else rf"[-+]?{size}"):
        return cells
    for old, new in (dict.fromkeys([unit, thousands, " "], "") | exponents).items():
        if old and old.encode() in own_bytes(cells):
            cells = pc.replace_substring(cells, old, new)
    return cells


def format_numbers(column: Column, values: np.ndarray) -> pa.Array:
    """(rows,) values as text in the column's format, with null for NaN."""
    style = column.number_format or PLAIN
    if len(values) < FEW_NUMBERS:
        return _format_each(column, values)
    sizes, suffixes = _abbreviate(style, np.abs(values))
    texts = pa.array(sizes, from_pandas=True).cast(pa.string())
    if b"e" in own_bytes(texts):
        return _format_each(column, values)

    def taken(choices: list[str], indices: np.ndarray) -> pa.Array:
        return pa.array(choices, pa.string()).take(indices)

    point = pc.find_substring(texts, ".").fill_null(-1).to_numpy()
    decimals = np.where(point < 0, 0, pc.binary_length(texts).fill_null(0).to_numpy() - point - 1)
    zeros = ["0" * (style.decimals - count) for count in range(style.decimals + 1)]
    zeros[0] = zeros[0] and column.decimal + zeros[0]
    if column.decimal != ".":
        texts = pc.replace_substring(texts, ".", column.decimal)
    if style.thousands:
        mark = re.sub(r"\d", "", NumberFormat(thousands=style.thousands).write(1000.0, column.decimal))
        for _ in range((len(f"{np.fmax.reduce(sizes):.0f}") - 1) // 3):
            texts = pc.replace_substring_regex(texts, r"^(\d+)(\d{3})", rf"\1{mark}\2")
    # What stands before and after the digits depends only on the sign.
    whole = style.model_copy(update={"abbreviations": ()})
    signed = (whole.write(sign, column.decimal, column.unit) for sign in (-1.0, 0.0, 1.0))
    before, after = zip(*(re.split(r"\d[\d.,]*", text) for text in signed), strict=True)
    signs = np.sign(np.nan_to_num(values)).astype(np.int8) + 1
    endings = [padding + suffix for suffix in style.abbreviations or [""] for padding in zeros]
    ending = taken(endings, suffixes * len(zeros) + np.minimum(decimals, style.decimals))
    return pc.binary_join_element_wise(taken([*before], signs), texts, ending, taken([*after], signs), "")


def _abbreviate(style: NumberFormat, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
    """(rows,) sizes as they stand before their suffixes, and each suffix's position in the format's."""
    if not style.abbreviations:
        return sizes, 0
    factors = np.array(list(map(factor_of, style.abbreviations)), np.float64)
    suffixes = np.searchsorted(factors[1:], np.nan_to_num(sizes), "right")
    sizes, decimals = sizes / factors[suffixes], style.abbreviated_decimals
    has_suffix = factors[suffixes] > 1
    rounded = np.where(has_suffix, sizes.round(decimals), sizes)
    # numpy rounds a near tie by the scaled number, and Python by the exact one.
    ties = has_suffix & (np.abs(sizes * 10**decimals % 1 - 0.5) < 1e-3)
    rounded[ties] = [round(size, decimals) for size in sizes[ties].tolist()]
    return rounded, suffixes


def _format_each(column: Column, values: np.ndarray) -> pa.Array:
    return pa.array(map(column.format_value, values.tolist()), pa.string())
