"""Numbers as people write them: either decimal mark, thousands marks, and a currency or percent sign."""

import re
from typing import Literal

import numpy as np

Decimal = Literal[".", ","]

UNIT = re.compile(r"[$€£¥₹%]")
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"


def _grammar(decimal: str, other: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    """What a number looks like with this decimal mark, and the table that turns it into Python's spelling."""
    marks = other + _SPACERS
    # Inner groups of two digits are the Indian style, as in 12,34,567.
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{marks}]\d{{2,3}})*[{marks}]\d{{3}})"
    size = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    pattern = re.compile(
        rf"[-+{_MINUS}]?(?:{size}|inf|infinity)|\({size}\)|{size}-", re.ASCII | re.IGNORECASE
    )
    return pattern, str.maketrans({**dict.fromkeys(marks + ")"), decimal: ".", _MINUS: "-", "(": "-"})


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def parse_number(text: str, decimal: Decimal, unit: str = "") -> float | None:
    """The number that trimmed text spells, with or without its unit, or None."""
    if unit:
        text = "".join(part.strip() for part in text.split(unit, 1))
    pattern, plain = _GRAMMARS[decimal]
    if not pattern.fullmatch(text):
        return None
    return -float(text[:-1].translate(plain)) if text[-1] == "-" else float(text.translate(plain))


def spell_number(number: float, decimal: Decimal, unit: str = "") -> str:
    """The shortest text that reads back as `number`. Thousands marks are not written."""
    text = np.format_float_positional(number, trim="-") if 1e-7 < abs(number) < 1e21 else repr(number)
    text = text.removesuffix(".0").replace(".", decimal)
    return text + unit if unit == "%" or decimal == "," else unit + text


def narrowed(number: float) -> int | float:
    """A whole number as an int, so that it is written with no decimal mark."""
    return int(number) if number.is_integer() and -9e18 < number < 9e18 else number
