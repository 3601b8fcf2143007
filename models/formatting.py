"""Formats numbers, names and lists for sentences about a model: a cluster's traits, and reports."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ..data.schema import Column
from ..data.schema.number_format import PLAIN

# XML cannot hold some of these, and the rest would reverse the direction of the text around them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def replace_controls(text: str) -> str:
    """Replace control characters by U+FFFD."""
    return _CONTROLS.sub("\ufffd", text)


def truncate(text: str, length: int) -> str:
    """Put `text` on one line of at most `length` characters."""
    text = " ".join(replace_controls(text).split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def quote(name: object) -> str:
    """Put a name or a value from the user's data in quotation marks."""
    return f"“{truncate(str(name), 80)}”"


def plural(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Write a share as a percentage, which is never rounded to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.03 or 0.99 < share < 1 else f"{share:.0%}"


def sigfig(number: float) -> str:
    """Write a number with three significant digits, or with all that come before the point."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.3g}" if abs(number) < 1e-5 else np.format_float_positional(number, 3, False, False, "-")


def round_to_spread(value: float, spread: float) -> float:
    """Keep the digits that vary in a column with this standard deviation, so 1.7e9 ± 100 keeps ten."""
    size = min(spread, max(abs(value), spread / 100))  # a skewed column's usual values are far below it
    return round(value, max(0, 1 - math.floor(math.log10(size)))) + 0.0


def rounded_text(column: Column, rounded: float) -> str:
    """Write a number as `column` does, but with no zeros after it, which would make it look exact."""
    style = (column.number_format or PLAIN).model_copy(update={"decimals": 0})
    return style.write(rounded, column.decimal, column.unit)


def as_text(value: object) -> str:
    """Write an option's or a metric's value."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return sigfig(value) if isinstance(value, float) else "none" if value is None else str(value)


def join_words(words: Sequence[str], limit: int = 4) -> str:
    """Write "a, b and c", ending in "and 5 more" if there are over `limit` words."""
    if len(words) > limit:
        words = [*words[: limit - 1], f"{len(words) - limit + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
