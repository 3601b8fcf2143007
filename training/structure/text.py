"""A rule in plain words. `parsing.py` reads them back."""

import re
from typing import Literal

from ...data.schema import Column, TableSchema
from ...data.schema.dates import DAY, MONTH, YEAR
from ..features.calendar import WEEK
from .rules import DatePart, Factor, Formula, Implication, Lookup, Ordering, Rule, Sign, Term

TIME_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": WEEK, "month": MONTH, "year": YEAR}
SIGNS: dict[tuple[Literal[1, -1], bool], str] = {
    (1, True): "positive",
    (1, False): "not negative",
    (-1, True): "negative",
    (-1, False): "not positive",
}
_LISTED_VALUES = 6
# Names and values that would read as part of the sentence.
_UNCLEAR = re.compile(
    r"""[-+*/=<>(),"'`]|^(?:[\W\d_]|e(?=\d))*$|^\s|\s$|^(?:blank|a remainder|a factor)$"""
    r"|\b(?:is|or|when|whenever|from)\b",
    re.IGNORECASE,
)


def is_plain_number(column: Column) -> bool:
    """Whether a formula reads it as a plain number. A column of 0 and 1 is a boolean, encoded as itself."""
    return column.is_numeric or (column.kind == "boolean" and list(map(str, column.values)) == ["0", "1"])


def describe(rule: Rule, schema: TableSchema) -> str:
    """The rule as it is printed, which `--rule` and `--no-rule` accept."""
    columns = schema.columns

    def name(at: int) -> str:
        return _quoted(columns[at].name)

    match rule:
        case Sign():
            return f"{name(rule.column)} is {SIGNS[rule.sign, rule.strict]}"
        case Ordering():
            is_date = columns[rule.low].kind == "datetime"
            words = ("not before", "after") if is_date else ("at least", "greater than")
            return f"{name(rule.high)} is {words[rule.margin > 0]} {name(rule.low)}"
        case Formula():
            return f"{name(rule.target)} = {_right_side(rule, columns)}"
        case Lookup():
            part = f"the {rule.part} of " if rule.part else ""
            return f"{name(rule.target)} follows from {part}{name(rule.key)}"
        case DatePart():
            offset = _plus(rule.offset, columns[rule.target])
            return f"{name(rule.target)} is the {rule.part} of {name(rule.date)}{offset}"
        case Implication():
            values = [_cell(value, columns[rule.other]) for value in rule.values[:_LISTED_VALUES]]
            if more := len(rule.values) - len(values):
                values.append(f"{more} more")
            listed = " or ".join(filter(None, [", ".join(values[:-1]), values[-1]]))
            state, link = (
                _cell(rule.value, columns[rule.column]),
                "exactly when" if rule.is_exact else "whenever",
            )
            return f"{name(rule.column)} is {state} {link} {name(rule.other)} is {listed}"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _UNCLEAR.search(text) else text


def _cell(value: float | None, column: Column) -> str:
    if value is None:
        return "blank"
    if column.is_numeric:
        return repr(value + 0.0).removesuffix(".0")
    text = column.format_value(value) or "unticked"
    return text if column.kind == "datetime" or re.fullmatch(r"[\d.]+|\w+(-\w+)+", text) else _quoted(text)


def _number(value: float) -> str:
    return f"{value + 0.0:.12g}"


def _time_unit(seconds: float) -> str | None:
    return next((unit for unit, size in TIME_UNITS.items() if abs(abs(seconds) / size - 1) < 1e-9), None)


def _amount(value: float, column: Column) -> str:
    """A difference between two of a column's values."""
    if column.is_numeric:
        return _number(value)
    unit = next(
        unit
        for unit in ("day", "hour", "minute", "second")
        if unit == "second" or not value % TIME_UNITS[unit]
    )
    count = value / TIME_UNITS[unit]
    return f"{_number(count)} {unit}{'s' * (abs(count) != 1)}"


def _plus(value: float, column: Column) -> str:
    return f" {'-+'[value > 0]} {_amount(abs(value), column)}" if value else ""


def _right_side(rule: Formula, columns: list[Column]) -> str:
    target, (low, high), terms = columns[rule.target], rule.remainder, list(rule.terms)
    signed: list[tuple[bool, str]] = []  # whether each summand is added, and its text
    dates = [term for term in terms if columns[term.factors[0].column].kind == "datetime"]
    is_gap = target.is_numeric and len(dates) == 2 and dates[0].coefficient == -dates[1].coefficient
    if is_gap and (unit := _time_unit(1 / dates[0].coefficient)):
        start, end = (_factor(t.factors[0], columns) for t in sorted(dates, key=lambda t: t.coefficient))
        signed.append((True, f"the {unit}s from {start} to {end}"))
        terms = [term for term in terms if term not in dates]
    signed += [(term.coefficient > 0, _term(term, columns, target)) for term in terms]
    text = " ".join(f"{'-+'[is_added]} {summand}" for is_added, summand in signed).removeprefix("+ ")
    if rule.is_relative:
        return (
            f"{text if len(signed) == 1 else f'({text})'} * a factor from {_number(low)} to {_number(high)}"
        )
    if not rule.is_exact:
        return f"{text} + a remainder from {_amount(low, target)} to {_amount(high, target)}"
    # Rounding down is rounding to the nearest, after half a step is taken off.
    if low and 1 <= rule.tolerance / abs(low) <= 2:
        return f"{text}, rounded {'up' if low > 0 else 'down'}"
    return f"{_amount(low, target)} {text}" if low > 0 and text[0] == "-" else text + _plus(low, target)


def _term(term: Term, columns: list[Column], target: Column) -> str:
    """A term without its sign."""
    size = abs(term.coefficient)
    text = " ".join(f"{'/*'[f.power > 0]} {_factor(f, columns)}" for f in term.factors)
    text = text.removeprefix("* ") if term.factors[0].power > 0 else f"1 {text}"
    if (
        not target.is_numeric
        and is_plain_number(columns[term.factors[0].column])
        and (unit := _time_unit(size))
    ):
        return f"{text} {unit}s"
    if size == 1:
        return text
    return f"{text} / {_number(1 / size)}" if _is_divisor(size) else f"{_number(size)} * {text}"


def _is_divisor(size: float) -> bool:
    """Whether a coefficient is plainer as a division."""
    return size == 0.01 or len(_number(size)) > max(6, len(_number(1 / size)))


def _factor(factor: Factor, columns: list[Column]) -> str:
    text, size = _quoted(columns[factor.column].name), abs(factor.scale)
    if size != 1:
        text = f"{text} / {_number(1 / size)}" if _is_divisor(size) else f"{_number(size)} * {text}"
    if not factor.offset and factor.scale == 1:
        return text
    return f"({_number(factor.offset)} {'-+'[factor.scale > 0]} {text})"
