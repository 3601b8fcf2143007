"""What the lines and cells at the top of a file look like: values, units, labels and other header text."""

import re
from collections import Counter
from functools import lru_cache
from hashlib import sha256
from typing import Literal, NamedTuple

from ...schema.dates import parse_date
from ...schema.durations import parse_duration
from ...schema.literals import MISSING_TOKENS, UNIT, abbreviation_of, is_surely_abbreviated, parse_number

CellType = Literal["missing", "number", "date", "duration", "word"]
COMMENT_MARKS = ("# ", "//", "```")

_UNIT_SYMBOLS = [
    r"[nuµμmchkMG]?(?:m|g|s|l|L|Pa|bar|mol|W|Wh|J|V|A|N|S|Hz|[Oo]hms?|Ω)",
    r"(?:[°º] ?)?[CFK]|[°º%‰$€£¥#]|ppm|ppb|ppt|psi|psu|PSU|dB|rpm|mb|mmHg|inHg|NTU",
    r"t|ft|in|mi|nmi|lbs?|oz|kts?|mph|kph|h|hr|min|sec|d|dy|mo|yr|UTC|GMT|USD|EUR|GBP",
    r"(?i:deg(?:rees?)?[ _]?(?:[cfknetw]|north|east|true)?|celsius|kelvin|percent|count|unitless)",
    r"(?i:(?:met(?:er|re)|second|minute|hour|day|year|volt|watt|gram|knot)s?)",
]
_SYMBOL = rf"(?:{'|'.join(_UNIT_SYMBOLS)})(?:\^\d|\^?[-+]\d|[²³]|(?<=m)[23])?"
_MEASUREMENT_UNIT = re.compile(rf"(?:1/)?{_SYMBOL}(?:[ /*·.]{_SYMBOL}){{0,4}}|\[[^\]]*\]|\([^)]*\)")
DIMENSIONLESS = frozenset({"1", "1e-3", "1e-6"})
"""The units of ratios, as the CF conventions for climate data write them."""

_HEADER_TEXT = {
    "object": r'\{".*\}',
    "bracketed": r"\[.*\]|\(.*\)",
    "question": r".{8,}\?.*",
    "type": r"(?i:str|string|text|int|integer|float|double|number|numeric|bool|boolean|date|datetime)\d{0,2}",
}
_HEADER_STYLE = re.compile("|".join(f"(?P<{name}>{text})" for name, text in _HEADER_TEXT.items()), re.DOTALL)

PERIOD = re.compile(
    r"(?:1[6-9]|2[01])\d\d(?:[ ./-]?[A-Za-z]{1,9}\d{0,2}|[/-]\d\d|[01]\d(?:[0-3]\d)?)?|[QH]\d[ /-]?\d{4}"
)
"""A year or a part of one, as statisticians write it: 2024, 2024 Q1, 2024M01, 2024 JAN, 2023/24, 202401."""
TIME_NAME = re.compile(r"(?i)date|datum|time|date[ _/]?time|timestamp|(?:time[ _])?period|year|quarter|month")
"""The name of a column of times."""
QUANTITY_LABEL = re.compile(
    r"latitude|longitude|elevation|altitude|height|depth|range|gain|offset|(?:min|max)(?:imum|\.)?",
    re.IGNORECASE,
)
"""The labels of metadata that may also be the keys of rows, as in a table of statistics."""
_METADATA_LABELS = [
    r".*:|(?:.* )?(?:units?|einheit|decimals|dezimalstellen|multiplier|frequency|source|description|obs)",
    r"(?:.* )?(?:method|(?:detection|reporting) limit)|limit of \w+|lod|loq|mdl|dilution(?: factor)?",
    r"serial(?: number| no\.?)?|s/n|(?:station|sensor|series)[ _]?id|channel|accuracy|precision|resolution",
    QUANTITY_LABEL.pattern,
]
METADATA_LABEL = re.compile("|".join(_METADATA_LABELS), re.IGNORECASE)
"""The first cell of a row that describes the columns."""
ANSWER_LABELS = ("Response", "Open-Ended Response")
"""What SurveyMonkey writes under a question that has no options to name."""


class Line(NamedTuple):
    """A line's number, counted from 1, and its trimmed cells."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return count_filled(self.cells)

    @property
    def extent(self) -> int:
        """How many cells it has up to the last filled one, which padding does not change."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)

    @property
    def is_all_words(self) -> bool:
        return all(cell_type(cell) == "word" for cell in self.cells if cell)


@lru_cache(maxsize=4096)
def cell_type(cell: str) -> CellType:
    """What a cell looks like, in any locale."""
    if cell.lower() in MISSING_TOKENS:
        return "missing"
    bare = UNIT.sub("", cell).strip()
    if parse_number(bare, ".") is not None or parse_number(bare, ",") is not None:
        return "number" if not abbreviation_of(bare, "") or is_surely_abbreviated(bare, "") else "word"
    if parse_date(cell, True) or parse_date(cell, False):
        return "date"
    return "word" if parse_duration(cell) is None else "duration"


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a duration."""
    return cell_type(cell) not in ("missing", "word")


def is_unit(cell: str) -> bool:
    """Whether a cell reads as a unit of measurement, such as "W/m^2", "Deg C" or anything in brackets."""
    return bool(_MEASUREMENT_UNIT.fullmatch(cell))


def header_style(cell: str) -> str | None:
    """The sort of header text that a cell looks like, if any: a key of `_HEADER_TEXT`."""
    match = _HEADER_STYLE.fullmatch(cell[:500] + cell[500:][-1:])
    return match and match.lastgroup


def is_annotation(cells: list[str]) -> bool:
    """Whether a row is mostly units, types, JSON or dashes, which describe columns but do not name them."""
    given = [cell for cell in cells if cell]
    notes = (is_unit(c) or header_style(c) in ("object", "type") or not c.strip("-") for c in given)
    return sum(notes) * 2 > len(given)


def row_digest(cells: list[str]) -> str:
    """A short hash of a row's text, in whatever order, by which a model knows a row of its header."""
    return sha256("\0".join(sorted(set(cells) - {""})).encode()).hexdigest()[:12]


def count_filled(cells: list[str]) -> int:
    """How many cells are not empty."""
    return len(cells) - cells.count("")


def padded(cells: list[str], width: int) -> list[str]:
    """The cells, cut or filled with blanks to `width`."""
    return cells[:width] + [""] * (width - len(cells))


def usual_length(lines: list[Line]) -> int:
    """How many cells most lines have. The later lines win a tie."""
    return Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]
