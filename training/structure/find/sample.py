"""The rows that the search reads, and how much evidence a rule needs."""

from functools import cached_property
from math import log, sqrt

import numpy as np

from ....data.schema import TableSchema
from ....data.schema.column import CHOICE_KINDS, UNKNOWN
from ...features.common_values import common_values, find_placeholders
from ..rules import Term
from ..text import is_plain_number

MIN_ROWS = 30  # in which all of a rule's cells are given
FAULT_RATE = 0.012
# For a rule that is seldom nearly true by nature. A fault that breaks one rule often breaks its neighbours.
HIGH_FAULT_RATE = 0.024
_SAMPLE_ROWS, _SAMPLE_CELLS, _CHECKED_ROWS = 10_000, 4_000_000, 120_000
_MAX_DECIMALS = 6


def allowed_breaks(rows: int, rate: float = FAULT_RATE) -> float:
    """How many of so many rows may break a rule. In very few, faults cannot be told from exceptions."""
    return (rate * rows + 2.5 * sqrt(rate * rows)) * min(rows / 250, 1)


def quantiles(ordered: np.ndarray, *shares: float) -> list[float]:
    """Quantiles of sorted values. It is many times quicker than `np.quantile` on short arrays."""
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


def given(values: np.ndarray) -> np.ndarray:
    """The finite `values`, sorted."""
    return np.sort(values[np.isfinite(values)])


class Sample:
    """A seeded sample of a table's rows in random order, so that its first rows are a sample too."""

    def __init__(self, schema: TableSchema, values: np.ndarray, holders: np.ndarray | None = None) -> None:
        self.schema, self.columns, self.values, self._holders = schema, schema.columns, values, holders
        stride = len(values) // _CHECKED_ROWS + 1
        self.checked = values[::stride]
        """More rows, in which to look for rare values."""
        self._checked_holders = None if holders is None else holders[::stride]
        self.rows = min(len(values), _SAMPLE_ROWS, max(1000, _SAMPLE_CELLS // schema.width))
        chosen = np.random.default_rng(0).choice(len(values), self.rows, replace=False)
        self.file_order = chosen.argsort()
        self.cells = np.ascontiguousarray(values[chosen].T, dtype=np.float64)
        """(columns, rows), as they are encoded."""
        self.known = self.cells.copy()
        """The same, with NaN for placeholders and unknown categories too."""
        self.placeholders: dict[int, list[float]] = {at: [] for at in range(schema.width)}
        self.levels: dict[int, np.ndarray] = {}
        """The distinct known values of each column that has any and is neither withheld nor text."""
        self._steps: dict[int, float] = {}
        self._common: dict[int, np.ndarray] = {}
        for at in range(schema.width):
            if at not in schema.private_at:
                self._read_column(at)
        self.choices = [at for at in self.levels if self.is_choice(at)]
        self.flags = [at for at in self.choices if is_plain_number(self.columns[at])]
        """The columns of 0 and 1, which may stand in a formula but are never its result."""
        self.dates = [at for at in self.levels if self.columns[at].kind == "datetime"]
        self.numbers = sorted(self.levels.keys() - {*self.choices, *self.dates})
        """Durations too."""

    def _read_column(self, at: int) -> None:
        known, is_date = self.known[at], self.columns[at].kind == "datetime"
        if self.is_choice(at):
            known[known == UNKNOWN] = np.nan
        elif np.isfinite(find_placeholders(known, is_date)).any():
            # The graphs go by all the rows and their holders. More of them are worth sorting only now.
            found = find_placeholders(self.checked[:, at], is_date, self._checked_holders)
            self.placeholders[at] = given(np.array(found)).tolist()
            known[np.isin(known, found)] = np.nan
        if len(levels := np.unique(given(known))):
            self.levels[at] = levels

    def is_choice(self, at: int) -> bool:
        return self.columns[at].kind in CHOICE_KINDS

    def scale(self, at: int) -> str:
        """What a column measures. Only columns on one scale can be compared."""
        column = self.columns[at]
        return "time" if column.is_time_of_day else "number" if column.is_numeric else column.kind

    def whole(self, at: int) -> np.ndarray:
        """What `known` has for a column, in all the table's rows."""
        column = self.values[:, at]
        no_values = UNKNOWN if self.is_choice(at) else self.placeholders[at]
        return np.where(np.isin(column, no_values), np.nan, column)

    def common(self, at: int) -> np.ndarray:
        """The values of a column that a model may give out."""
        if at not in self._common:
            self._common[at] = common_values(self.values[:, at], self._holders)[0]
        return self._common[at]

    def step(self, at: int) -> float:
        """What nearly all of a column's values are rounded to, or 0."""
        if at not in self._steps:
            column, values = self.columns[at], given(self.known[at, :1000])
            steps = [60.0] * (column.kind == "duration") + [10.0**-n for n in range(_MAX_DECIMALS + 1)]
            values = values[values != 0]
            fitting = (
                step
                for step in steps
                if np.count_nonzero(abs(values / step - np.rint(values / step)) > 1e-4) <= 0.03 * len(values)
            )
            self._steps[at] = column.resolution if column.kind == "datetime" else next(fitting, 0.0)
        return self._steps[at]

    def evaluate(self, terms: tuple[Term, ...]) -> np.ndarray:
        """The sum of `terms` in each row. It is not finite where a cell is not known, or divides by 0."""
        total = np.zeros(self.rows)
        for term in terms:
            factors = ((f.offset + f.scale * self.known[f.column]) ** f.power for f in term.factors)
            total += term.coefficient * np.prod(list(factors), axis=0)
        return total

    @cached_property
    def min_evidence(self) -> float:
        """How many rows must break a rule once its columns are shuffled. More pairs of columns need more."""
        return 8 + 5 * log(max(len(self.levels), 4))

    def is_evident(self, breaks: float, by_chance: float, rows: int, rate: float = FAULT_RATE) -> bool:
        """Whether few of `rows` break a rule, and far fewer than would if its columns were independent."""
        is_rare = rows >= MIN_ROWS and breaks <= allowed_breaks(rows, rate)
        return is_rare and by_chance >= self.min_evidence + 4 * breaks
