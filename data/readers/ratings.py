"""A table of ratings, for a model or for training. A user's lines may be anywhere, so it is read whole.

A whole table of ratings as a data set, with a row for each user.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, TooLarge
from ..schema import Column, RatingsSchema
from ..schema.literals import as_id
from ..schema.rating_lines import ROLES, Rated, find_roles, from_lines, rated_in
from .dataset import Dataset
from .options import ReadOptions
from .tables.blocks import TableStream
from .tables.collect import gather
from .tables.infer_table import check_names, read_label
from .tables.locale_formats import FileStyle


class RatingsFile(NamedTuple):
    table: pa.Table
    style: FileStyle

    @classmethod
    def of(cls, stream: TableStream, options: ReadOptions) -> "RatingsFile":
        cells, lines = gather(stream)
        style = FileStyle(stream, options)
        style.survey(cells, lambda row: stream.place(int(lines[row])))
        return cls(pa.table(cells), style)

    def spelling(self, name: str) -> Column:
        column = self.style.with_gaps(Column(name=name, kind="number"))
        return self.style.adapt(column, self.style.surveys[name], trained=False)


def read_ratings(stream: TableStream, options: ReadOptions, schema: RatingsSchema) -> Rated:
    file = RatingsFile.of(stream, options)
    rated = rated_in(file.table, schema, file.style.place, file.spelling)
    rated.notes += stream.notes.take()
    return rated


MAX_ITEMS = 100_000
MAX_BYTES = 2_000_000_000  # of a cell for each user and item
_MOST_LEVELS = 21


def load_ratings(
    stream: TableStream, options: ReadOptions, schema: RatingsSchema | None, grow: bool
) -> Dataset:
    """A label is a user's: the cell on their first line."""
    file = RatingsFile.of(stream, options)
    check_names(file.table.column_names, options.label if schema else [*options.label, *options.ignore])
    candidates = file.table.drop_columns({*options.label, *options.ignore} & {*file.table.column_names})
    known = {role: getattr(schema, role) for role in ROLES} if schema else {}
    roles = find_roles(candidates, options.rating_columns or {}, known)
    if "user" not in roles:
        raise InvalidInput(
            f"No column of {stream.name} says whose a rating is; add one called {known['user']}."
        )
    rated = from_lines(file.table, roles, file.style.place, file.spelling)
    notes = stream.notes.take() + rated.notes

    if schema is None or grow:
        schema = _grown(schema, rated, roles, stream.name)
    elif unknown := len(set(rated.items).difference(schema.places)):
        notes.append(f"Items that the model does not know are left out: {unknown:,} of them.")
    with np.errstate(over="ignore"):  # most scales fit in 16 bits, which makes room for four times the users
        dtype = np.dtype(
            np.float16 if (rated.ratings.astype(np.float16) == rated.ratings).all() else np.float64
        )
    if len(rated) * schema.width * dtype.itemsize > MAX_BYTES:
        raise TooLarge(
            f"There are {len(rated):,} users and {schema.width:,} items in {stream.name}, and with so many "
            f"items training takes at most {MAX_BYTES // dtype.itemsize // schema.width:,} users; train on a "
            "sample of the users, since a model serves any user, or leave out the least rated items."
        )
    active = np.unique(rated.by)
    if len(active) < len(rated):
        notes.append(f"Users with no ratings are left out: {len(rated) - len(active):,} of them.")
        rated.firsts, rated.by = rated.firsts[active], np.searchsorted(active, rated.by)
    labels = {name: read_label(name, file.style)[rated.firsts] for name in options.label}
    users = file.table[roles["user"]].take(rated.firsts).to_pylist()
    lots = np.array([sha256(as_id(user).encode()).hexdigest()[:16] for user in users])
    return Dataset(schema, rated.matrix(schema, slice(None), dtype), labels, notes, lots)


def _grown(earlier: RatingsSchema | None, rated: Rated, roles: Mapping[str, str], name: str) -> RatingsSchema:
    """The `earlier` schema with the items and levels that it lacks, or a first one."""
    given = np.unique(rated.ratings)
    if len(given) < 2:
        raise InvalidInput(
            f"There is nothing to learn from {name}: its ratings are all the same; give ratings that differ."
        )
    counts = np.bincount(rated.of)
    ranked = [rated.items[at] for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    items = list(dict.fromkeys([*(earlier.items if earlier else ()), *ranked]))
    if len(items) > MAX_ITEMS:
        raise TooLarge(
            f"There are {len(items):,} items, and a model takes at most {MAX_ITEMS:,}; leave the least "
            f"rated ones out of {name}."
        )
    if earlier is None:
        levels = given if len(given) <= _MOST_LEVELS else np.linspace(given[0], given[-1], _MOST_LEVELS)
        return RatingsSchema(
            user=roles["user"],
            item=roles["item"],
            rating=roles["rating"],
            items=items,
            levels=levels.tolist(),
        )
    added = np.setdiff1d(given, earlier.levels).tolist()
    if len(earlier.levels) + len(added) > _MOST_LEVELS:
        low, high = earlier.scale
        added = [end for end in given[[0, -1]].tolist() if not low <= end <= high]
    return earlier.model_copy(update={"items": items, "levels": earlier.levels + added})
