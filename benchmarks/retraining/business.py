"""The gate's cases on business tables: a later file with ordinary changes, or with a fault of its export."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd

from ..quality.business_tables import GENERATED, OPEN_END, START, business_table

_DAY = pd.Timedelta(days=1)
_MIN_CORRELATION = 0.4  # with another column, of one that is shuffled; any other loses nothing by it

# Each table's sums of money, and a measure that could come in other units.
TABLES = {
    "taxis": (["fare", "tip", "tolls", "total"], "distance"),
    "salaries": (["current_annual_salary"], None),
    "telco": (["MonthlyCharges", "TotalCharges"], None),
    "titanic": (["fare"], None),
    "orders": (["price", "net", "tax", "total"], None),
    "subscriptions": (["seat_price", "monthly_fee", "refund"], None),
    "log": ([], "load"),
    "invoices": (["rate", "labour", "parts", "amount"], "hours"),
}


class Files:
    """A table's first file and its next one, and a generator for the random choices that a change makes."""

    def __init__(self, name: str, max_rows: int, seed: int) -> None:
        self.name, self.random = name, np.random.default_rng([seed, 2])
        self.money, self.measure = TABLES[name]
        if name in GENERATED:
            self._span = int(self.random.choice([30, 90, GENERATED[name][1]]))
            self.first = GENERATED[name][0](self.random, max_rows, START, self._span)
        else:
            table = business_table(name, seed)
            rows = pd.concat([table.training, table.fresh]).sample(frac=1, random_state=self.random)
            count = min(max_rows, len(rows) // 2)
            self.first, self._rest = rows[:count], rows[count : 2 * count].reset_index(drop=True)
        self.dates = list(self.first.select_dtypes("datetime"))

    def next(self, wait: int = 0) -> pd.DataFrame:
        """The rows of a period that starts `wait` days after the first file's has ended."""
        if self.name in GENERATED:
            start = START + (self._span + wait) * _DAY
            return GENERATED[self.name][0](self.random, len(self.first), start, self._span)
        rows = self._rest.assign(**{name: self._rest[name] + (31 + wait) * _DAY for name in self.dates})
        if self.name == "salaries":
            rows["year_first_hired"] = rows["date_first_hired"].dt.year
        return rows

    def pick(self, names: list[str], count: int = 1) -> list[str]:
        """That many of `names`, at random. A table with too few has no such case."""
        if len(names) < count:
            raise NoSuchCase
        return self.random.choice(names, count, replace=False).tolist()

    @property
    def amounts(self) -> list[str]:
        return [*self.money, *filter(None, [self.measure])]


class NoSuchCase(Exception):
    """The table lacks the columns that a change needs."""


def _times(rows: pd.DataFrame, names: list[str], factor: float) -> pd.DataFrame:
    return rows.assign(**{name: (rows[name] * factor).round(2) for name in names})


def _dearer(factor: float, files: Files) -> pd.DataFrame:
    files.pick(files.money)
    return _times(files.next(), files.money, factor)


def _one_dearer(files: Files) -> pd.DataFrame:
    return _times(files.next(), files.pick(files.money), files.random.uniform(1.01, 1.1))


def _new_price_list(files: Files) -> pd.DataFrame:
    """Each price rises by its own share, up to 15%, and the row's other sums rise with it."""
    files.pick(files.money)
    rows = files.next()
    prices = rows[files.money[0]]
    factors = prices.map({price: files.random.uniform(1, 1.15) for price in prices.unique()})
    return rows.assign(**{name: (rows[name] * factors).round(2) for name in files.money})


def _remixed(files: Files) -> pd.DataFrame:
    """A category's commonest value becomes a third as common."""
    rows = files.next()
    cells = rows[files.pick(list(rows.select_dtypes(exclude=["number", "datetime"])))[0]]
    return rows[cells.ne(cells.mode()[0]) | (files.random.random(len(rows)) < 1 / 3)]


def _fewer_open(files: Files) -> pd.DataFrame:
    rows = files.next()
    (name,) = files.pick([name for name in files.dates if rows[name].eq(OPEN_END).any()])
    return rows[rows[name].ne(OPEN_END) | (files.random.random(len(rows)) < 1 / 4)]


def _in_cents(files: Files) -> pd.DataFrame:
    return _times(files.next(), files.pick(files.money), 100)


def _all_in_cents(files: Files) -> pd.DataFrame:
    return _dearer(100, files)


def _in_kilometres(files: Files) -> pd.DataFrame:
    return _times(files.next(), files.pick([files.measure] if files.measure else []), 1.609)


def _flipped(files: Files) -> pd.DataFrame:
    return _times(files.next(), files.pick(files.amounts), -1)


def _swapped(names: Callable[[Files], list[str]], files: Files) -> pd.DataFrame:
    left, right = files.pick(names(files), 2)
    return files.next().rename(columns={left: right, right: left})


def _blanked(files: Files) -> pd.DataFrame:
    rows = files.next()
    (name,) = files.pick([name for name in rows if rows[name].notna().mean() > 0.7])
    return rows.assign(**{name: rows[name].mask(files.random.random(len(rows)) < 0.9)})


def _shuffled(files: Files) -> pd.DataFrame:
    rows = files.next()
    numbers = rows.apply(lambda cells: cells if cells.dtype.kind in "ifM" else cells.factorize()[0]).rank()
    ties = numbers.corr().abs().mask(np.eye(rows.shape[1], dtype=bool)).max()
    (name,) = files.pick(list(ties.index[ties > _MIN_CORRELATION]))
    return rows.assign(**{name: files.random.permutation(rows[name].to_numpy())})


def _collapsed(files: Files) -> pd.DataFrame:
    """Seconds are read as milliseconds."""
    rows, (name,), epoch = files.next(), files.pick(files.dates), pd.Timestamp(0).as_unit("s")
    return rows.assign(**{name: epoch + (rows[name] - epoch) / 1000})


def _day_for_month(files: Files) -> pd.DataFrame:
    """Every date that can be read the other way round is."""

    def exchanged(date: pd.Timestamp) -> pd.Timestamp:
        return date.replace(month=date.day, day=date.month) if date.day <= 12 else date

    files.pick(files.dates)
    rows = files.next()
    return rows.assign(**{name: rows[name].map(exchanged) for name in files.dates})


CHANGES: dict[str, dict[str, Callable[[Files], pd.DataFrame]]] = {
    "corrupted": {
        "a sum in cents": _in_cents,
        "all sums in cents": _all_in_cents,
        "a measure from miles to km": _in_kilometres,
        "a column's signs flipped": _flipped,
        "two amounts swapped": partial(_swapped, lambda files: files.amounts),
        "two dates swapped": partial(_swapped, lambda files: files.dates),
        "a column 90% blank": _blanked,
        "a column shuffled": _shuffled,
        "dates collapsed to 1970": _collapsed,
        "day and month exchanged": _day_for_month,
    },
    "ordinary": {
        "the next period": Files.next,
        "six months on": partial(Files.next, wait=182),
        "all sums 1% dearer": partial(_dearer, 1.01),
        "all sums 10% dearer": partial(_dearer, 1.1),
        "one sum 1% to 10% dearer": _one_dearer,
        "a new price list": _new_price_list,
        "a new mix": _remixed,
        "fewer open ends": _fewer_open,
    },
}


def next_files(files: Files) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """For each change that the table allows: its category, its title and the changed file."""
    for category, changes in CHANGES.items():
        for title, change in changes.items():
            with suppress(NoSuchCase):
                yield category, title, change(files)
