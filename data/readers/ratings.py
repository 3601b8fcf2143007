"""Reading ratings, for a model or for training. A user's lines may be anywhere, so a table is read whole."""

from collections.abc import Mapping
from hashlib import sha256

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, TooLarge
from ..schema import RatingsSchema
from ..schema.literals import as_id
from ..schema.rating_triples import ROLES, RatingTriples, find_roles, read_triples
from .dataset import Dataset
from .origin import RowOrigin
from .tables.blocks import TableStream
from .tables.collect import collect_columns
from .tables.infer_column import read_label
from .tables.locale_formats import FileLocale
from .tables.opening import check_names

MAX_ITEMS = 100_000
MAX_BYTES = 2_000_000_000  # of the matrix with a cell for each user and item
_MAX_LEVELS = 21


def read_ratings(stream: TableStream, schema: RatingsSchema) -> RatingTriples:
    """Read the ratings that are sent to a model."""
    table, locale = _collect(stream)
    triples = schema.read_table(table, locale.place, locale.number_column)
    triples.notes += stream.notes.take() + locale.take_notes(table.column_names)
    return triples


def load_ratings(stream: TableStream, schema: RatingsSchema | None, grow: bool) -> Dataset:
    """Read a training set with a row for each user. A user's label is the cell on their first line."""
    (table, locale), options = _collect(stream), stream.options
    check_names(table.column_names, options.label if schema else [*options.label, *options.ignore])
    candidates = table.drop_columns({*options.label, *options.ignore} & {*table.column_names})
    known = {role: getattr(schema, role) for role in ROLES} if schema else {}
    roles = find_roles(candidates, options.rating_columns or {}, known)
    if "user" not in roles:
        raise InvalidInput(
            f"No column of {stream.name} says whose a rating is; add one called {known['user']}."
        )
    triples = read_triples(table, roles, locale.place, locale.number_column)
    notes = stream.notes.take() + locale.take_notes(table.column_names) + triples.notes

    if schema is None or grow:
        schema = _grow_schema(schema, triples, roles, stream.name)
    elif unknown := len(set(triples.items).difference(schema.item_index)):
        notes.append(f"Items that the model does not know are left out: {unknown:,} of them.")
    with np.errstate(over="ignore"):  # Most scales fit in 16 bits, which makes room for four times the users.
        fits_half = (triples.ratings.astype(np.float16) == triples.ratings).all()
    dtype = np.dtype(np.float16 if fits_half else np.float64)
    if len(triples) > (max_users := MAX_BYTES // dtype.itemsize // schema.width):
        raise TooLarge(
            f"There are {len(triples):,} users and {schema.width:,} items in {stream.name}, and with so many "
            f"items training takes at most {max_users:,} users; train on a "
            "sample of the users, since a model serves any user, or leave out the least rated items."
        )
    active = np.unique(triples.user_indices)
    if len(active) < len(triples):
        notes.append(f"Users with no ratings are left out: {len(triples) - len(active):,} of them.")
        triples.first_rows = triples.first_rows[active]
        triples.user_indices = np.searchsorted(active, triples.user_indices)
    labels = {name: read_label(name, locale)[1][triples.first_rows] for name in options.label}
    users = table[roles["user"]].take(triples.first_rows).to_pylist()
    hashes = np.array([sha256(as_id(user).encode()).hexdigest()[:16] for user in users])
    values = triples.to_matrix(schema.item_index, slice(None), dtype)
    origin = RowOrigin(id_name=roles["user"], ids=np.array(users, object))
    return Dataset(schema, values, labels, notes, hashes, origin=origin)


def _collect(stream: TableStream) -> tuple[pa.Table, FileLocale]:
    columns, lines = collect_columns(stream)
    locale = FileLocale(stream)
    locale.sample(columns, stream.place_of(lines))
    return pa.table(columns), locale


def _grow_schema(
    base: RatingsSchema | None, triples: RatingTriples, roles: Mapping[str, str], name: str
) -> RatingsSchema:
    """The `base` schema with the items and rating levels that it lacks, or a first schema."""
    given = np.unique(triples.ratings)
    if len(given) < 2:
        raise InvalidInput(
            f"There is nothing to learn from {name}: its ratings are all the same; give ratings that differ."
        )
    counts = np.bincount(triples.item_indices)
    ranked = [triples.items[at] for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
    items = list(dict.fromkeys([*(base.items if base else ()), *ranked]))
    if len(items) > MAX_ITEMS:
        raise TooLarge(
            f"There are {len(items):,} items, and a model takes at most {MAX_ITEMS:,}; leave the least "
            f"rated ones out of {name}."
        )
    if base is None:
        levels = given if len(given) <= _MAX_LEVELS else np.linspace(given[0], given[-1], _MAX_LEVELS)
        return RatingsSchema.model_validate({**roles, "items": items, "levels": levels.tolist()})
    added = np.setdiff1d(given, base.levels).tolist()
    if len(base.levels) + len(added) > _MAX_LEVELS:
        low, high = base.scale
        added = [end for end in given[[0, -1]].tolist() if not low <= end <= high]
    return base.model_copy(update={"items": items, "levels": base.levels + added})
