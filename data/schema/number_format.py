"""How a column writes its numbers: decimals, thousands marks, signs, currency and abbreviations."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Self

import numpy as np

from .literals import POWERS_OF_TEN, DecimalMark, abbreviation_of
from .rows import FrozenModel

_THOUSANDS = re.compile(r"\d([^\d\n])\d{3}(?!\d)")
_PADDED_SHARE = 0.95  # of the fractions, which must have as many digits for a column to count as padded


class NumberFormat(FrozenModel):
    """All that is needed to write a number as its column does, beside the decimal mark and the unit."""

    decimals: int = 0
    """Zeros are added up to this many, as in 154.90."""
    thousands: str = ""
    unit_first: bool | None = None
    """None puts a percent sign last, and a currency last only beside a decimal comma."""
    unit_space: bool = False
    plus: bool = False
    parentheses: bool = False
    """Whether a negative number is in them."""
    abbreviations: tuple[str, ...] = ()
    """The suffixes, such as K and M, from the smallest up. The first is "" if small numbers have none."""
    abbreviated_decimals: int = 0
    """The most decimals before a suffix."""

    @classmethod
    def of(cls, texts: Collection[str], decimal: DecimalMark, unit: str, *, abbreviated: bool) -> Self:
        """The format of these numbers."""
        lines = "\n".join(["", *texts, ""])
        marks = Counter(mark for mark in _THOUSANDS.findall(lines) if mark not in (decimal, *"eE+-"))
        fractions = re.findall(rf"[{decimal}](\d+)(?![\deE])", lines)
        suffixes = {abbreviation_of(text, unit) for text in texts if abbreviated}
        before = re.findall(rf"{re.escape(unit)}( ?)[-+(]?[\d.,]", lines) if unit else []
        after = re.findall(rf"[\dA-Za-z)]( ?){re.escape(unit)}", lines) if unit else []
        return cls(
            decimals=_padded_decimals(fractions, len(texts)),
            thousands=next((mark for mark, _ in marks.most_common(1)), ""),
            unit_first=len(before) > len(after) if unit else None,
            unit_space=2 * (before + after).count(" ") > len(before + after),
            plus=2 * lines.count("\n+") > len(texts) - lines.count("\n-"),
            parentheses="(" in lines,
            abbreviations=tuple(sorted(suffixes, key=lambda suffix: (factor_of(suffix), suffix))),
            abbreviated_decimals=max(map(len, fractions), default=0) if suffixes else 0,
        )

    def write(self, number: float, decimal: DecimalMark, unit: str = "") -> str:
        """Format a number. It reads back exactly, unless it is abbreviated."""
        size, suffix = abs(number), ""
        if self.abbreviations:
            fitting = (suffix for suffix in reversed(self.abbreviations) if size >= factor_of(suffix))
            if suffix := next(fitting, self.abbreviations[0]):
                size = round(size / factor_of(suffix), self.abbreviated_decimals)
        text = self._digits(size, decimal) + suffix
        if unit:
            is_first = (unit != "%" and decimal == ".") if self.unit_first is None else self.unit_first
            text = (" " * self.unit_space).join((unit, text) if is_first else (text, unit))
        if number < 0:
            return f"({text})" if self.parentheses else f"-{text}"
        return f"+{text}" if self.plus and number else text

    def _digits(self, size: float, decimal: DecimalMark) -> str:
        text = repr(size)
        if "e" in text and 1e-7 < size < 1e21:
            text = np.format_float_positional(size)
        if "e" in text or not text[0].isdigit():
            return text.replace(".", decimal)
        whole, _, fraction = text.partition(".")
        if self.thousands:  # Another file's decimal mark may be this column's thousands mark.
            mark = self.thousands if self.thousands != decimal else ".,".replace(decimal, "")
            whole = f"{int(whole):,}".replace(",", mark)
        fraction = fraction.rstrip("0").ljust(self.decimals, "0")
        return whole + decimal + fraction if fraction else whole


PLAIN = NumberFormat()


def factor_of(suffix: str) -> int:
    """What a suffix such as K multiplies by."""
    return 10 ** POWERS_OF_TEN.get(suffix, 0)


def _padded_decimals(fractions: list[str], numbers: int) -> int:
    """The number of digits that the fractions of so many `numbers` are padded to with zeros, or 0."""
    if not fractions:
        return 0
    lengths = sorted(map(len, fractions))
    least = lengths[int(len(lengths) * (1 - _PADDED_SHARE))]
    is_padded = any(len(digits) == least and digits[-1] == "0" for digits in fractions)
    are_all_alike = 1 < len(lengths) == numbers and lengths[0] == lengths[-1] <= 4
    return least if is_padded or are_all_alike else 0
