"""The kinds of rule. A column is its position in the schema, and a value is encoded, as in a row.

Rules are stored with the weights, so their fields' names cannot change. A rule says nothing of a row in which
one of its cells is missing, unknown or a placeholder, unless it is an `Implication` about just that.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..features.calendar import Part


class _Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sign(_Rule):
    """`sign * column` is at least 0, or over 0 if `strict`."""

    kind: Literal["sign"] = "sign"
    column: int
    sign: Literal[1, -1] = 1
    strict: bool = False

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)


class Ordering(_Rule):
    """`high - low` is at least `margin`.

    The margin is 0 for "at most", and one step of the columns for "under". It is just over minus one day
    where `high` is a day that may be the same as that of the time `low`.
    """

    kind: Literal["ordering"] = "ordering"
    low: int
    high: int
    margin: float = 0.0

    @property
    def columns(self) -> tuple[int, ...]:
        return self.low, self.high


class Factor(_Rule):
    """`(offset + scale * column) ** power`, such as `1 - discount / 100`."""

    column: int
    offset: float = 0.0
    scale: float = 1.0
    power: Literal[1, -1] = 1


class Term(_Rule):
    """`coefficient` times the product of its `factors`."""

    coefficient: float = 1.0
    factors: tuple[Factor, ...]


class Formula(_Rule):
    """`target` is the sum of `terms` and a remainder, or their sum times the remainder if `is_relative`.

    No column stands in it twice, so it can be solved for any of them. An exact formula has no range of
    remainders: both ends are its constant, which is mostly 0.
    """

    kind: Literal["formula"] = "formula"
    target: int
    terms: tuple[Term, ...]
    remainder: tuple[float, float] = (0.0, 0.0)  # the least and the greatest that obey
    is_relative: bool = False
    tolerance: float = 0.0  # how much further rounding may move the target, in its units

    @property
    def columns(self) -> tuple[int, ...]:
        return self.target, *(factor.column for term in self.terms for factor in term.factors)

    @property
    def is_exact(self) -> bool:
        return self.remainder[0] == self.remainder[1]


class Lookup(_Rule):
    """`target` is `values[i]` where `key`, or that `part` of the date `key`, is `keys[i]`."""

    kind: Literal["lookup"] = "lookup"
    key: int
    target: int
    keys: tuple[float, ...]  # the commonest first; it says nothing of any other
    values: tuple[float, ...]
    part: Part | None = None

    @property
    def columns(self) -> tuple[int, ...]:
        return self.key, self.target


class DatePart(_Rule):
    """The number or date `target` is a `part` of `date` plus `offset`, also in years still to come."""

    kind: Literal["date part"] = "date part"
    date: int
    target: int
    part: Part
    offset: float = 0.0

    @property
    def columns(self) -> tuple[int, ...]:
        return self.date, self.target


class Implication(_Rule):
    """`column` is `value` whenever `other` is one of `values`; if `is_exact`, only then. None is a blank.

    A blank is either all of `values` or none of them.
    """

    kind: Literal["implication"] = "implication"
    column: int
    value: float | None
    other: int
    values: tuple[float | None, ...]  # the commonest first
    is_exact: bool = True

    @property
    def columns(self) -> tuple[int, ...]:
        return self.column, self.other


Rule = Annotated[Sign | Ordering | Formula | Lookup | DatePart | Implication, Field(discriminator="kind")]
