"""Parses and formats lengths of time as people write them, to and from seconds."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple, Self

from .dates import DAY
from .rows import FrozenModel

MINUTE, HOUR = 60, 3600
# Months and years have no one length, so they are not here.
_UNIT_NAMES = {
    7 * DAY: "w wk wks week weeks",
    DAY: "d day days",
    HOUR: "h hr hrs hour hours std",
    MINUTE: "m min mins minute minutes '",
    1: "s sec secs second seconds sek \" ''",
    1e-3: "ms msec millisecond milliseconds",
    1e-6: "us µs μs",
}
_UNITS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_MAX_LENGTH = 80

_NUMBER = r"\d{1,12}(?:[.,]\d{1,9})?"
MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CLOCK = re.compile(
    r"(?P<sign>[-+])?(?:(?P<days>\d{1,6})(?P<joint> days?,? (?P<clock_sign>[-+])?|d |[-.:](?=\d\d:\d\d:)))?"
    r"(?P<first>\d{1,9}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d{1,9})?",
    re.ASCII,
)
_ISO = re.compile(rf"-?P(?=.)(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?=.)(?:{_NUMBER}[HMS])*)?", re.ASCII)
_TERM = re.compile(rf"({_NUMBER})( ?([^\W\d]+|''|['\"])\.?,? ?(?:and )?|$)")


class _Term(NamedTuple):
    """One number of a duration, the seconds in its unit, and the text that follows it."""

    number: str
    unit: float
    label: str


def parse_duration(text: str, clock_unit: int = MINUTE, decimal: str = ".") -> float | None:
    """Parse trimmed text as seconds, or return None.

    `clock_unit` is what 31 counts in 31:41, and the `decimal` mark settles 1,500 ms.
    """
    if clock := _CLOCK.fullmatch(text):
        sign, days, joint, clock_sign, first, second, third, fraction = clock.groups("")
        seconds = int(first) * 60 + int(second)
        if third or (not fraction and (days or clock_unit == HOUR)):
            seconds = seconds * 60 + int(third or 0)
        seconds += float(f"0.{fraction[1:]}") if fraction else 0.0
        if "day" in joint:  # As pandas and Python write it, each part has its own sign: -1 days +23:00:00.
            return int(sign + days) * DAY + (-seconds if clock_sign == "-" else seconds)
        seconds += int(days or 0) * DAY
    elif terms := _split_words(text, decimal):
        seconds = round(sum(float(term.number.replace(",", ".")) * term.unit for term in terms), 9)
    else:
        return None
    return -seconds if text[0] == "-" else seconds


def _split_words(text: str, decimal: str) -> list[_Term] | None:
    """The terms of `1h 20m`, `2 days, 5 hours`, `2h30` or `PT1H20M`, from the largest unit down."""
    if len(text) > _MAX_LENGTH:
        return None
    bare = re.sub("[PT]", "", text) if _ISO.fullmatch(text) else text
    terms: list[_Term] = []
    at = int(bare.startswith(("-", "+")))
    while term := _TERM.match(bare, at):
        number, label, name = term.groups("")
        previous = terms[-1].unit if terms else float("inf")
        has_next_unit = previous in (HOUR, MINUTE) and len(number) == 2
        unit = _UNITS.get(name.lower()) if name else previous // 60 if has_next_unit else None
        if unit is None or unit >= previous:
            return None
        if bare is text and decimal not in number and MAY_BE_THOUSANDS.fullmatch(number):
            number = number[:-4] + number[-3:]
        terms.append(_Term(number, unit, label))
        at = term.end()
    return terms if terms and at == len(bare) else None


def _split(text: str, clock_unit: int, decimal: str) -> list[_Term]:
    """The terms of a duration in any spelling."""
    if not (clock := _CLOCK.fullmatch(text)):
        return _split_words(text, decimal) or []
    _, days, joint, _, first, second, third, fraction = clock.groups("")
    if third or (not fraction and (days or clock_unit == HOUR)):
        numbers, units = (first, second, third + fraction), (HOUR, MINUTE, 1)
    else:
        numbers, units = (first, second + fraction), (MINUTE, 1)
    terms = [_Term(days, DAY, joint.rstrip("+-") if "day" in joint else joint)]
    terms += [_Term(number, unit, ":") for number, unit in zip(numbers, units, strict=True)]
    return [term for term in terms if term.number]


class DurationField(FrozenModel):
    """How one unit of a duration is written."""

    unit: float  # in seconds
    label: str  # the text after the number, such as ":", "H" or " days, "
    singular: str | None = None  # the label after 1, where that differs
    digits: int = 1  # to which the number is padded with zeros, when it is not the first
    decimals: int = 0
    optional: bool = False  # whether it is left out when it is zero

    def write(self, count: float, digits: int, mark: str) -> str:
        """`count` of this unit, and its label. Only a clock keeps zeros at the end of a fraction."""
        whole, _, fraction = f"{count:.{self.decimals}f}".partition(".")
        fraction = fraction if self.label == ":" else fraction.rstrip("0")
        label = self.singular if self.singular and abs(count) == 1 else self.label
        return whole.zfill(digits) + (mark + fraction if fraction else "") + label


class DurationFormat(FrozenModel):
    """How a column writes its durations."""

    fields: list[DurationField]  # from the largest unit down
    is_iso: bool = False
    one_unit: bool = False  # whether each cell has only the largest unit that fits, as in 350ms and 1.2s
    first_digits: int = 1
    decimal: str = "."

    @classmethod
    def of(cls, texts: Iterable[str], clock_unit: int, decimal: str = ".") -> Self:
        """The format of these durations. Where they are spelled in several ways, it is the commonest."""
        by_spelling: defaultdict[str, list[list[_Term]]] = defaultdict(list)
        for text in texts:
            spelling = "clock" if ":" in text else "iso" if "P" in text else "words"
            by_spelling[spelling].append(_split(text, clock_unit, decimal))
        spelling, cells = max(by_spelling.items(), key=lambda entry: len(entry[1]))
        units = sorted({term.unit for terms in cells for term in terms}, reverse=True)
        one_unit = len(units) > 1 and all(len(terms) == 1 for terms in cells)
        return cls(
            fields=[_field_of(unit, cells, has_fraction=one_unit or unit == units[-1]) for unit in units],
            is_iso=spelling == "iso",
            one_unit=one_unit,
            first_digits=_padded_digits(terms[0] for terms in cells),
            decimal="," if any("," in terms[-1].number for terms in cells) else ".",
        )

    @cached_property
    def clock_unit(self) -> int:
        """What 31 counts in 31:41."""
        return HOUR if self.fields[-1].unit >= MINUTE else MINUTE

    def write(self, seconds: float) -> str:
        """Format a number of seconds."""
        fields = self.fields
        if self.one_unit:
            fields = [next((field for field in fields if field.unit <= abs(seconds)), fields[-1])]
        last = fields[-1]
        step = last.unit / 10**last.decimals
        left = round(seconds / step)
        signs_days = "day" in fields[0].label and last.label == ":"
        sign = "-" if left < 0 and not signs_days else ""
        left, text = abs(left) if sign else left, ""
        for field in fields:
            count, left = (
                (left / 10**last.decimals, 0) if field is last else divmod(left, round(field.unit / step))
            )
            # A clock's numbers go by their position, and a duration needs at least one number.
            is_needed = (text and field.label == ":") or (field is last and not text)
            if count or is_needed or not field.optional:
                joint = "T" if self.is_iso and field.unit < DAY and "T" not in text else ""
                text += joint + field.write(count, field.digits if text else self.first_digits, self.decimal)
        return sign + "P" * self.is_iso + text.removesuffix("and ").rstrip(":, ")


@cache
def clock_format(decimals: int = 0) -> DurationFormat:
    """The format h:mm:ss, for durations that did not come as text."""
    units = {HOUR: 0, MINUTE: 0, 1: decimals}
    return DurationFormat(
        fields=[DurationField(unit=unit, label=":", digits=2, decimals=own) for unit, own in units.items()]
    )


def _field_of(unit: float, cells: list[list[_Term]], has_fraction: bool) -> DurationField:
    """How these cells write one unit."""
    terms = [term for cell in cells for term in cell if term.unit == unit]
    # The last term of a cell lacks the space or comma that would part it from the next.
    inner = [term for cell in cells for term in cell[:-1] if term.unit == unit] or terms
    plural = Counter(term.label for term in inner if term.number.lstrip("0") != "1")
    singular = Counter(term.label for term in inner if term.number.lstrip("0") == "1")
    label = (plural or singular).most_common(1)[0][0]
    if not label and not all(cell[0].unit == 60 * unit and cell[-1].unit >= unit for cell in cells):
        label = "m" if unit == MINUTE else "s"  # The 30 of 2h30 needs its hours before it.
    later = (term for cell in cells for term in cell[1:] if term.unit == unit)
    return DurationField(
        unit=unit,
        label=label,
        singular=next((own for own, _ in singular.most_common(1) if own and own != label), None),
        digits=2 if label in (":", "") and unit < HOUR else _padded_digits(later),
        decimals=max(len(term.number.replace(",", ".").partition(".")[2]) for term in terms) * has_fraction,
        optional=len(terms) < len(cells),
    )


def _padded_digits(terms: Iterable[_Term]) -> int:
    """The number of digits that these numbers are padded to with zeros, or 1."""
    return max((len(padded[0]) for term in terms if (padded := re.match(r"0\d+", term.number))), default=1)
