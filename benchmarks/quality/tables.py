"""Tables with one fixed split, and an encoding of their rows that owes nothing to a Latentry model."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from latentry.metrics.tables import TableScaler

from ..datasets import read_split, read_table

# Categories that are written as numbers, as the TabDiff benchmark types them. Latentry is not told.
_CODED_CATEGORIES = {
    "default": (
        *("SEX", "EDUCATION", "MARRIAGE", "default payment next month"),
        *("PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"),
    ),
    "shoppers": ("OperatingSystems", "Browser", "Region", "TrafficType"),
}
_TIMES = ["pickup", "dropoff"]


@dataclass(frozen=True)
class Table:
    """Training rows and unseen test rows. `name` is also that of the model of the training rows."""

    name: str
    training: pd.DataFrame
    test: pd.DataFrame
    coded_categories: tuple[str, ...] = ()

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The training rows and then the test rows."""
        return pd.concat([self.training, self.test])

    @cached_property
    def categories(self) -> dict[str, pd.Index]:
        """The sorted values of each column that is neither a number nor a time."""
        names = [*self.rows.select_dtypes(exclude=["number", "datetime"]), *self.coded_categories]
        return {name: pd.Index(self.rows[name].dropna().unique()).sort_values() for name in names}

    @cached_property
    def encoded(self) -> np.ndarray:
        """The encoded training rows."""
        return self.encode(self.training)

    @cached_property
    def scaler(self) -> TableScaler:
        """The scaling of the training rows, in which distances and errors are measured."""
        spread = np.nanstd(self.encoded, 0)
        is_number = ~self.training.columns.isin(self.categories)
        return TableScaler(is_number, np.nanmean(self.encoded, 0), np.where(spread > 0, spread, 1))

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        """Rows as floats `(rows, columns)`: categories as codes, times as seconds and missing cells as NaN.

        A category that no real row has gets the code after the last.
        """
        columns = []
        for name, real in self.training.items():
            cells = rows[name]
            if (values := self.categories.get(name)) is not None:
                codes = values.get_indexer(cells)
                columns.append(np.where(cells.isna(), np.nan, np.where(codes < 0, len(values), codes)))
            elif real.dtype.kind == "M":
                columns.append((pd.to_datetime(cells) - pd.Timestamp(0)).dt.total_seconds())
            else:
                columns.append(cells.astype(float))
        return np.column_stack(columns)

    def test_sample(self, count: int) -> pd.DataFrame:
        """At most `count` of the test rows, the same ones each time."""
        return self.test.sample(min(count, len(self.test)), random_state=0, ignore_index=True)

    def with_training_rows(self, count: int) -> Self:
        """A table that trains on `count` random training rows, and is tested on the other training rows."""
        rows = self.training.sample(frac=1, random_state=0)
        return replace(self, name=f"{self.name}-{count}", training=rows[:count], test=rows[count:])


@cache
def fixed_table(name: str) -> Table:
    """Adult, default, shoppers, magic or letter; or taxis or taxis-planted, which have no test rows."""
    if name.startswith("taxis"):
        rows = read_table(name, parse_dates=_TIMES)
        return Table(name, rows, rows[:0])
    return Table(name, *read_split(name), _CODED_CATEGORIES.get(name, ()))


def one_hot_features(scaler: TableScaler, training: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Encoded `rows` for a peer: standardised numbers, then one-hots of the `training` rows' categories.

    The features of a missing cell are NaN.
    """
    parts = [np.where(np.isnan(rows[:, scaler.is_number]), np.nan, scaler.numbers(rows))]
    for values, codes in zip(seen_codes(scaler, training), scaler.categories(rows).T, strict=True):
        parts.append(np.where(codes[:, None] < 0, np.nan, codes[:, None] == values))
    return np.hstack(parts)


def seen_codes(scaler: TableScaler, training: np.ndarray) -> list[np.ndarray]:
    """The sorted codes that each category has in the encoded `training` rows."""
    return [np.unique(codes[codes >= 0]) for codes in scaler.categories(training).T]
