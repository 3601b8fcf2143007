"""Numbers as people write them: either decimal mark, thousands marks, and a currency or percent sign.

Words: the form in which they are compared, and those that stand for a gap, for true and for false.
"""

import re
from typing import Any, Literal

import numpy as np

from ...api.names import normalise_text

DecimalMark = Literal[".", ","]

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


def parse_number(text: str, decimal: DecimalMark, unit: str = "") -> float | None:
    """The number that trimmed text spells, with or without its unit, or None."""
    if unit:
        text = "".join(part.strip() for part in text.split(unit, 1))
    pattern, plain = _GRAMMARS[decimal]
    if not pattern.fullmatch(text):
        return None
    return -float(text[:-1].translate(plain)) if text[-1] == "-" else float(text.translate(plain))


def format_number(number: float, decimal: DecimalMark, unit: str = "") -> str:
    """The shortest text that reads back as `number`. Thousands marks are not written."""
    text = np.format_float_positional(number, trim="-") if 1e-7 < abs(number) < 1e21 else repr(number)
    text = text.removesuffix(".0").replace(".", decimal)
    return text + unit if unit == "%" or decimal == "," else unit + text


def int_if_whole(number: float) -> int | float:
    """A whole number as an int, so that it is written with no decimal mark."""
    return int(number) if number.is_integer() and -9e18 < number < 9e18 else number


# These and the booleans are compared in lower case.
MISSING_TOKENS = frozenset(
    {"", "?", "??", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)"}
    | {"\\n", "none", "nil", "missing", "n.d.", ".", "..", "...", "…", "-", "--", "---", "\u2013", "—", ":"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!", "#error!"}
    # Excel translates its errors: into German, French, Spanish, Portuguese, Italian and Dutch.
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nom?", "#nombre!", "#n/d", "#¡div/0!", "#¡valor!"}
    | {"#¡ref!", "#¡num!", "#¿nombre?", "#valor!", "#núm!", "#nome?", "#valore!", "#rif!", "#n/b", "#deel/0!"}
    | {"#waarde!", "#verw!", "#getal!", "#naam?"}
)

TOTAL_ROW_LABEL = r"(?i)^((grand |sub-?)?totals?|totaal|totale|sum|summe|gesamt|average|mean):?$"
"""How a row that sums the others starts."""

_POINT_ZERO = re.compile(r"^(\d+)\.0+$")

BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
TRUTH = {word: float(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}


def as_id(cell: Any) -> str:
    """A user's or an item's id as text. A column of whole numbers with a gap is often saved as 7.0."""
    return "" if cell != cell else _POINT_ZERO.sub(r"\1", category_text(cell))


def category_text(cell: Any) -> str:
    """A cell of any type as the text that a category would list. A gap is empty."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        "" if cell is None else normalise_text(str(int_if_whole(cell) if isinstance(cell, float) else cell))
    )
