"""A table's encoded rows in common units, so that its columns can be compared and summed."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ..data.schema import Schema, TableSchema

_COMMON_VALUES = 30


@dataclass(frozen=True)
class TableSpace:
    is_number: np.ndarray  # (columns,): the others are categories and booleans
    centre: np.ndarray  # (columns,)
    spread: np.ndarray  # (columns,): standard deviations, and 1 for a constant

    @classmethod
    def of(cls, schema: TableSchema, rows: np.ndarray) -> "TableSpace":
        is_number = np.array([column.kind not in ("category", "boolean") for column in schema.columns])
        given = np.ma.masked_invalid(rows)
        spread = np.ma.filled(given.std(0), 0)
        return cls(is_number, np.ma.filled(given.mean(0), 0), np.where(spread > 0, spread, 1))

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """The number columns in standard deviations, with a gap at the mean."""
        return np.nan_to_num((rows - self.centre) / self.spread)[:, self.is_number]

    def categories(self, rows: np.ndarray) -> np.ndarray:
        """The other columns' indices, with -1 for a gap."""
        return np.nan_to_num(rows[:, ~self.is_number], nan=-1).astype(np.int16)

    def nearest(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest of `others`. Categories that differ are 1 apart."""
        numbers, categories = self.numbers(others), self.categories(others).T.copy()
        lengths, found = np.square(numbers).sum(1), []
        for chunk in np.array_split(rows, -(-len(rows) // 64)):
            own = self.numbers(chunk)
            unlike = np.zeros((len(chunk), len(others)), np.int16)
            for mine, theirs in zip(self.categories(chunk).T, categories, strict=True):
                unlike += mine[:, None] != theirs
            found.append((lengths - 2 * own @ numbers.T + unlike).min(1) + np.square(own).sum(1))
        return np.sqrt(np.concatenate(found).round(9).clip(min=0))


def plain_points(schema: Schema, rows: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Encoded rows as points `(rows, features)` with no model. A table's distances are like `nearest`'s.

    Its scales and each category's commonest values are those of the `typical` rows. A column of two values
    is a single feature, so its cells may be shares between 0 and 1.
    """
    if schema.kind != "table":
        return np.nan_to_num(rows)
    space = TableSpace.of(schema, typical)
    parts, columns = [space.numbers(rows)], zip(rows.T, typical.T, space.centre, strict=True)
    for cells, usual, centre in compress(columns, ~space.is_number):
        counts = np.bincount(usual[usual >= 0].astype(np.intp))
        if len(counts) <= 2:
            parts.append(np.where(cells >= 0, cells, centre)[:, None])
        else:
            parts.append((cells[:, None] == np.argsort(-counts)[:_COMMON_VALUES]) / np.sqrt(2))
    return np.hstack(parts, dtype=np.float32)


def some(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of `rows`, the same ones each time."""
    return rows if len(rows) <= most else rows[np.random.default_rng(0).choice(len(rows), most, False)]
