"""Parses single cells: numbers in any locale, missing values, booleans, categories and ids."""

import re
from typing import Any, Literal
from unicodedata import normalize

from ...api.names import normalise_text

DecimalMark = Literal[".", ","]

_CURRENCIES = (
    "US$ R$ $ € £ ¥ ₹ ₩ ₽ ₺ ₪ ₫ ₱ ₦ ₴ ฿ zł Kč kr USD EUR GBP CHF JPY CNY INR CAD AUD SEK NOK DKK PLN"
)
UNIT = re.compile("|".join(map(re.escape, [*_CURRENCIES.split(), "%"])))
POWERS_OF_TEN = {"k": 3, "K": 3, "m": 6, "M": 6, "mn": 6, "b": 9, "B": 9, "bn": 9, "T": 12}
"""The suffixes that abbreviate a number, as in 24.59K."""
_ONLY_FOR_MONEY = ("m", "b")  # which are otherwise metres, minutes or part of an address
_ABBREVIATED = re.compile(rf"(.*\d) ?({'|'.join(POWERS_OF_TEN)})(\)?)")
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789+-.,"}
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"


def _grammar(decimal: str, other: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    """The pattern of a number with this decimal mark, and a `str.translate` table to Python's syntax."""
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
    """Parse trimmed text as a number, or return None. It may have thousands marks, a suffix and a `unit`."""
    if unit:
        text = _without(unit, text)
    if not text.isascii():
        text = text.translate(_FULL_WIDTH)
    pattern, translation = _GRAMMARS[decimal]
    if not pattern.fullmatch(text):
        short = _match_abbreviated(text, unit)
        # As an exponent, since 24.59 * 1000 is not exactly 24590.
        if not short or not pattern.fullmatch(text := f"{short[1]}e{POWERS_OF_TEN[short[2]]}{short[3]}"):
            return None
    return -float(text[:-1].translate(translation)) if text[-1] == "-" else float(text.translate(translation))


def abbreviation_of(number: str, unit: str) -> str:
    """The suffix that abbreviates the text of a number, or the empty string."""
    if number[-1:].isdigit():
        return ""
    short = _match_abbreviated(_without(unit, number) if unit else number, unit)
    return short[2] if short else ""


def is_surely_abbreviated(number: str, unit: str) -> bool:
    """Whether it has a suffix that can mean nothing else, as 3K, 2.5M and $3B have. 12B may be a flat."""
    suffix = abbreviation_of(number, unit)
    return bool(suffix) and (suffix in "kK" or unit not in ("", "%") or "." in number or "," in number)


def _without(unit: str, text: str) -> str:
    before, _, after = text.partition(unit)
    return before.strip() + after.strip()


def _match_abbreviated(bare: str, unit: str) -> re.Match[str] | None:
    short = _ABBREVIATED.fullmatch(bare)
    return short if short and (unit not in ("", "%") or short[2] not in _ONLY_FOR_MONEY) else None


def int_if_whole(number: float) -> int | float:
    """A whole number as an int, so that it is written with no decimal mark."""
    return int(number) if number.is_integer() and -9e18 < number < 9e18 else number


# Text that stands for a missing value. These and the booleans are compared in lower case.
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
"""Matches the first cell of a row of totals."""

_POINT_ZERO = re.compile(r"^(\d+)\.0+$")

BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"), ("0", "1"))
TRUTH = {word: float(truth) for pair in BOOLEAN_PAIRS for truth, word in enumerate(pair)}
TICK_MARKS = frozenset({"x", "✓", "✔", "☑", "on", "checked", "selected", "yes", "y", "true", "1"})


def as_id(cell: Any) -> str:
    """A user's or an item's id as text. Integers in a column with missing values are often saved as 7.0."""
    return "" if cell != cell else _POINT_ZERO.sub(r"\1", category_text(cell))


def category_text(cell: Any) -> str:
    """A cell of any type as a category's text. None is the empty string."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    elif isinstance(cell, float):
        cell = int_if_whole(cell)
    return "" if cell is None else normalise_text(str(cell))


def fold_text(text: str) -> str:
    """A category's text for loose matching, which ignores letter case, width and a final full stop."""
    return normalize("NFKC", text).casefold().rstrip(".")
