"""Reads a rule from text, as `describe` prints it or as a user would type it.

A name may hold spaces, operators or the sentence's own words, so every way to split a sentence is tried.
What the text leaves to the data is left empty: a look-up's table, a remainder of 0, an implication's values.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple, get_args

from ...api.errors import InvalidOption, quoted, suggest
from ...api.names import column_key, normalise_text
from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS, UNKNOWN, CellError
from ..features.calendar import Part
from .rules import DatePart, Factor, Formula, Implication, Lookup, Ordering, Rule, Sign, Term
from .text import SIGNS, TIME_UNITS, is_plain_number

_EXAMPLES = (
    "'end >= start', 'total = price * quantity + shipping', 'price > 0', 'country follows from city', "
    "'year is the year of date' or 'courier is blank exactly when shipping is standard'"
)
_MAX_DEPTH = 10
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT = f"({'|'.join(TIME_UNITS)})s?"
_PART = f"({'|'.join(sorted(get_args(Part), reverse=True))})"
_QUOTED = r""""(?:[^"]|"")*"|'[^']*'|`[^`]*`"""
_ARITHMETIC = r"(?:[-+*/() .]|\d(?:e\d)?)*"  # which is a column's name only in quotes
_IS, _IS_NOT = r" is | ?==? ?", r" is not | ?(?:!=|<>|≠) ?"
_LESS, _MORE = "before|under|below|(?:less|earlier) than", "after|over|above|(?:greater|more|later) than"
# Each comparison, with whether its left side is the greater, and whether it is strict.
_COMPARISONS = [
    (f">=|≥| (?:is )?(?:at least|(?:not|never|no) (?:{_LESS})|(?:on|at) or after) ", True, False),
    (f"<=|≤| (?:is )?(?:at most|(?:not|never|no) (?:{_MORE})|(?:on|at) or before) ", False, False),
    (f">| (?:is )?(?:{_MORE}) ", True, True),
    (f"<| (?:is )?(?:{_LESS}) ", False, True),
]


class _Mismatch(Exception):
    """Why the text is not of the form that is being tried."""


class _Sum(NamedTuple):
    """The value of an expression."""

    terms: tuple[Term, ...] = ()
    constant: float = 0.0

    def scaled(self, by: float) -> "_Sum":
        terms = (Term(coefficient=term.coefficient * by, factors=term.factors) for term in self.terms)
        return _Sum(tuple(terms), self.constant * by)

    def times(self, other: "_Sum", power: int) -> "_Sum":
        """Multiply by `other`, or with a `power` of -1 divide by it."""
        if not other.terms:
            if not other.constant:
                raise _Mismatch("it multiplies or divides by 0.")
            return self.scaled(other.constant**power)
        if not self.terms and power == 1:
            return other.scaled(self.constant)
        left, right = self._as_term(), other._as_term()
        factors = (factor.model_copy(update={"power": factor.power * power}) for factor in right.factors)
        coefficient = left.coefficient * right.coefficient**power
        return _Sum((Term(coefficient=coefficient, factors=(*left.factors, *factors)),))

    def _as_term(self) -> Term:
        if not self.terms and self.constant:
            return Term(coefficient=self.constant, factors=())
        if len(self.terms) == 1:
            term, column = self.terms[0], self.terms[0].factors[0].column
            if not self.constant:
                return term
            if term.factors == (Factor(column=column),):
                return Term(factors=(Factor(column=column, offset=self.constant, scale=term.coefficient),))
        raise _Mismatch("a bracket in a product can hold one column and numbers, as (1 - discount) does.")


def parse_rule(text: str, schema: TableSchema, flag: str = "--rule") -> Rule:
    """The rule that `text` states, or `InvalidOption` about that `flag`."""
    reader, sentence, problems = _Reader(schema), normalise_text(text), []
    for separator, build in reader.forms():
        for found in re.finditer(f"(?=({separator}))", sentence, re.IGNORECASE):
            left, right = sentence[: found.start()].strip(), sentence[found.end(1) :].strip()
            try:
                rule = build(left, right)
                if len(set(rule.columns)) < len(rule.columns):
                    raise _Mismatch("a column can stand in a rule only once.")
                return rule
            except _Mismatch as problem:
                problems += problem.args
    why = problems[0] if problems else f"write it like {_EXAMPLES}."
    raise InvalidOption(f"{flag} {quoted(text, 120)} cannot be read: {why}")


def _unquoted(text: str) -> str:
    return text[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, text) else text


class _Reader:
    """Builds a rule from the two sides of a sentence, or raises `_Mismatch`."""

    def __init__(self, schema: TableSchema) -> None:
        self.schema = schema
        names = list(enumerate(map(normalise_text, schema.names)))
        self.longest = 2 * max(map(len, schema.names)) + 2  # with every character a doubled quote
        self.positions = {column_key(name): at for at, name in names} | {name: at for at, name in names}

    def forms(self) -> Iterator[tuple[str, Callable[[str, str], Rule]]]:
        """What may separate two sides, and how they are then read. The first problem is the one shown."""
        yield " (?:exactly when|if and only if|iff) ", lambda a, b: self.implication(a, b, is_exact=True)
        yield " (?:whenever|when|if) ", lambda a, b: self.implication(a, b, is_exact=False)
        yield " (?:follows from|depends on|is determined by) ", self.lookup
        yield "->|→|=>| determines ", lambda key, target: self.lookup(target, key)
        yield _IS, self.date_part
        yield " is ", self.sign
        for separator, is_greater, strict in _COMPARISONS:
            yield (
                separator,
                lambda a, b, g=is_greater, s=strict: self.comparison(*((b, a) if g else (a, b)), s),
            )
        yield "(?<![<>=!])==?(?![=>])| equals ", self.formula

    def find(self, text: str) -> int | None:
        keys = (key for own in (text, normalise_text(_unquoted(text))) for key in (own, column_key(own)))
        return next((self.positions[key] for key in keys if key in self.positions), None)

    def column(self, text: str, *kinds: str) -> int:
        """The position of the column `text`, which must be of one of these kinds if any are given."""
        schema, name = self.schema, _unquoted(text)
        if (at := self.find(text)) is None:
            reasons = dict.fromkeys(schema.labels, "a label") | {c.name: "left out" for c in schema.left_out}
            if name in reasons:
                raise _Mismatch(f"the column {quoted(name)} is {reasons[name]}, and rules are about inputs.")
            raise _Mismatch(f"there is no column {quoted(name)}; {suggest(name, schema.names)}")
        column = schema.columns[at]
        if column.name in schema.withheld:
            raise _Mismatch(f"the column {quoted(name)} is withheld, as {schema.withheld[column.name]}.")
        if column.kind == "text":
            raise _Mismatch(f"the column {quoted(name)} is text, which no rule reads.")
        if kinds and column.kind not in kinds:
            raise _Mismatch(f"the column {quoted(name)} is of the kind {column.kind}, and not {kinds[0]}.")
        return at

    def quantity(self, text: str) -> int:
        return self.column(text, "number", "integer", "duration", "datetime")

    def operand(self, text: str) -> int:
        """A quantity, or a column of 0 and 1."""
        at = self.column(text)
        return at if is_plain_number(self.schema.columns[at]) else self.quantity(text)

    def sign(self, left: str, right: str) -> Sign:
        words = re.sub("^(?:never |non-?)", "not ", right.lower().removeprefix("always "))
        for (sign, strict), own in SIGNS.items():
            if words == own:
                return Sign(
                    column=self.column(left, "number", "integer", "duration"), sign=sign, strict=strict
                )
        raise _Mismatch

    def comparison(self, low: str, high: str, strict: bool) -> Sign | Ordering:
        """A strict ordering has a margin of 1, for the data to replace."""
        for side in (low, high):
            if self.find(side) is None and self._is_comparison(side):
                raise _Mismatch("it has two comparisons; give two rules, as 'a <= b' and 'b < c'.")
        for bound, other in ((low, high), (high, low)):
            if bound == "0" or (re.fullmatch(f"-?{_NUMBER}|zero", bound) and self.find(bound) is None):
                if bound != "zero" and float(bound):
                    raise _Mismatch("a column can be compared only with 0 or with another column.")
                return self.sign(other, SIGNS[1 if bound is low else -1, strict])
        return Ordering(low=self.quantity(low), high=self.quantity(high), margin=float(strict))

    def _is_comparison(self, text: str) -> bool:
        """Whether it compares a column with something."""
        splits = (found for own, *_ in _COMPARISONS for found in re.finditer(own, text, re.IGNORECASE))
        sides = (side for found in splits for side in (text[: found.start()], text[found.end() :]))
        return any(self.find(side.strip()) is not None for side in sides)

    def lookup(self, target: str, key: str) -> Lookup:
        part: Any = None
        if self.find(key) is None and (
            found := re.fullmatch(f"(?:the )?{_PART} of (.+)", key, re.IGNORECASE)
        ):
            part, key = found[1].lower(), found[2]
        at = self.column(key, *["datetime"] * bool(part))
        return Lookup(key=at, target=self.column(target), keys=(), values=(), part=part)

    def date_part(self, left: str, right: str) -> DatePart | Lookup:
        found = re.fullmatch(rf"(?:the )?{_PART}(?: of (.+)|\((.+)\))", right, re.IGNORECASE)
        if not found or self.find(right) is not None:
            raise _Mismatch
        part: Any = found[1].lower()
        target, date, offset = self.column(left), found[2] or found[3], 0.0
        if self.find(date) is None and (plus := re.fullmatch(f"(.+?) ?([-+] ?{_NUMBER}(?: {_UNIT})?)", date)):
            date, offset = plus[1], _Expression(self, plus[2]).read().constant
        at = self.column(date, "datetime")
        if self.schema.columns[target].kind in CHOICE_KINDS:
            return Lookup(key=at, target=target, keys=(), values=(), part=part)
        return DatePart(date=at, target=target, part=part, offset=offset)

    def implication(self, left: str, right: str, is_exact: bool) -> Implication:
        (column, own), (other, values) = self.state(left), self.condition(right)
        if len(own) != 1 or (None in values and len(values) > 1):
            raise _Mismatch("it can set one value, and a blank cannot be listed with values.")
        return Implication(column=column, value=own[0], other=other, values=values, is_exact=is_exact)

    def condition(self, text: str) -> tuple[int, tuple[float | None, ...]]:
        """Read a `state`, or `column is not a or b`, which stands for the rest of a category's values."""
        for found in re.finditer(_IS_NOT, text, re.IGNORECASE):
            if (at := self.find(name := text[: found.start()])) is None:
                continue
            column, listed = self.schema.columns[at], text[found.end() :]
            if found[0].lower() == " is not ":
                with suppress(_Mismatch):  # a value may start with the word, as "not paid" does
                    return self.state(text)
            excluded = self.state(f"{name} is {listed}")[1]
            if column.kind not in CHOICE_KINDS or None in excluded or not excluded:
                raise _Mismatch("'is not' takes values of a category; otherwise say what the column is.")
            if rest := tuple(float(own) for own in range(len(column.values)) if own not in excluded):
                return at, rest
            raise _Mismatch(f"{quoted(column.name)} has no other value.")
        return self.state(text)

    def state(self, text: str) -> tuple[int, tuple[float | None, ...]]:
        """Read `column is a, b or c`. A list that ends with `3 more` has no values."""
        splits = [(text[: at.start()], text[at.end() :]) for at in re.finditer(_IS, text, re.IGNORECASE)]
        if not splits:
            raise _Mismatch
        name, listed = next((split for split in splits if self.find(split[0]) is not None), splits[0])
        at = self.column(name)
        if re.search(r" or \d+ more$", listed):
            return at, ()
        try:
            return at, (self.cell(at, listed),)
        except _Mismatch:
            items = re.findall(f"({_QUOTED}|.+?)(?:,? or |, |$)", listed)
            return at, tuple(self.cell(at, item) for item in items)

    def cell(self, at: int, text: str) -> float | None:
        column = self.schema.columns[at]
        if column.is_tick_box and text in ("unticked", "blank"):
            return 0.0
        if text == "blank" or (text in ("missing", "empty", "null") and text not in column.values):
            return None
        if column.is_numeric and re.fullmatch(f"-?{_NUMBER}|zero", text):
            return 0.0 if text == "zero" else float(text)
        try:
            value = column.read(_unquoted(text))
        except CellError:
            raise _Mismatch(f"{quoted(text)} is not written as {quoted(column.name)} is.") from None
        if value == UNKNOWN and column.kind in CHOICE_KINDS:
            known = map(str, column.values)
            raise _Mismatch(f"{quoted(column.name)} is never {quoted(text)}; {suggest(text, known)}")
        return value if value == value else None

    def formula(self, left: str, right: str) -> Formula:
        if self.find(left) is None and self.find(right) is not None and re.search("[-+*/]", left):
            left, right = right, left
        target = self.quantity(left)
        right = re.sub(", rounded(?: up| down)?$", "", right)
        ranged = re.fullmatch(r"(.+) (?:\+ a remainder|\* a (factor))(?: from (.+) to (.+))?", right)
        terms, constant = _Expression(self, ranged[1] if ranged else right).read()
        if not terms:
            raise _Mismatch("a formula needs a column on each side; quote a name that is a number.")
        low = high = constant
        if ranged and ranged[3]:
            low, high = sorted(
                constant + _Expression(self, end).read().constant for end in ranged.groups()[2:]
            )
        is_relative = bool(ranged and ranged[2] and ranged[3])
        return Formula(target=target, terms=terms, remainder=(low, high), is_relative=is_relative)


class _Expression:
    """A recursive-descent parser for the right side of a formula."""

    def __init__(self, reader: _Reader, text: str) -> None:
        self.reader, self.rest, self.depth = reader, text, 0

    def read(self) -> _Sum:
        value = self._sum()
        if self.rest:
            raise _Mismatch(f"{quoted(self.rest)} should start with +, -, * or /.")
        return value

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.match(pattern, self.rest, re.IGNORECASE):
            self.rest = self.rest[found.end() :].lstrip()
        return found

    def _sum(self) -> _Sum:
        total, sign = _Sum(), None if self._name_length() else self._take("[-+]")
        while True:
            value = self._product().scaled(-1 if sign and sign[0] != "+" else 1)
            total = _Sum(total.terms + value.terms, total.constant + value.constant)
            if not (sign := self._take("[-+\N{MINUS SIGN}]")):
                return total

    def _product(self) -> _Sum:
        value = self._atom()
        while operator := self._take("[*/\N{MULTIPLICATION SIGN}]|x "):
            value = value.times(self._atom(), -1 if operator[0] == "/" else 1)
        return value

    def _atom(self) -> _Sum:
        if self._name_length(whole=True):
            value = self._column()
        elif unit := self._take(f"(?:the )?{_UNIT} (?:from|between) "):
            start, _, end = self._column().scaled(-1), self._take("to |and "), self._column()
            return _Sum(end.terms + start.terms).scaled(1 / TIME_UNITS[unit[1].lower()])
        elif self._take(r"\("):
            self.depth += 1
            value = self._sum() if self.depth < _MAX_DEPTH else None
            if value is None or not self._take(r"\)"):
                raise _Mismatch("its brackets do not match.")
            self.depth -= 1
        elif not self._name_length() and (number := self._take(rf"(-?{_NUMBER})(?!\w) ?(%)?")):
            value = _Sum(constant=float(number[1]) / (100 if number[2] else 1))
        else:
            value = self._column()
        unit = self._take(rf"{_UNIT}\b")
        return value.scaled(TIME_UNITS[unit[1].lower()]) if unit else value

    def _name_length(self, *, whole: bool = False) -> int:
        """The length of the longest column's name that comes next; if `whole`, with an operator after it."""
        ends = re.finditer(r"(?= ?[-+*/)]|$)" if whole else r"(?![\w.])", self.rest)
        lengths = takewhile(lambda length: length <= self.reader.longest, (end.start() for end in ends))
        names = (self.rest[:length] for length in lengths)
        known = (name for name in names if self.reader.find(name) is not None)
        return max((len(name) for name in known if not re.fullmatch(_ARITHMETIC, name)), default=0)

    def _column(self) -> _Sum:
        length = self._name_length()
        if not length or re.match(rf" (?!to |and |x |{_UNIT}\b)\w", self.rest[length:]):  # an unknown name
            length = found.end() if (found := re.match(f"{_QUOTED}|[^-+*/()]+", self.rest)) else 0
        if not length:
            raise _Mismatch(f"a column or a number is missing before {quoted(self.rest or 'the end')}.")
        name, self.rest = self.rest[:length].strip(), self.rest[length:].lstrip()
        return _Sum((Term(factors=(Factor(column=self.reader.operand(name)),)),))
