"""Ratings in long format: an Arrow table with a line for each (user, item, rating).

`find_roles` works out which column is which, and `read_triples` parses the lines into a sparse matrix.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, InvalidOption, quoted, suggest
from ...api.kept_columns import kept_names
from .arrow_arrays import cells_at, distinct_cells, is_text, pc, plain_array, single_chunk
from .column import CellError, Column
from .from_arrow import encode_arrow_column, find_columns
from .literals import as_id
from .rows import Place, check_magnitudes

ROLES = ("user", "item", "rating")

ColumnLookup = Callable[[str], Column]
"""Gives the numeric column of a name, with its file's decimal mark and tokens for missing values."""

_ROLE_NAMES = {
    role: re.compile(rf"(?:{words})s?(?P<key>id|idx|no|nr|num|number|key|code)?(?P<label>name|title)?")
    for role, words in {
        "user": "u|user|customer|cust|client|member|reviewer|rater|viewer|reader|listener|student|person",
        "item": "i|item|movie|film|show|product|book|isbn|asin|sku|song|track|album|game|article|title",
        "rating": "r|(?:user|item|movie|book|product|review|star)?(?:rating|score)|star|grade|vote|overall",
    }.items()
}
_TIME_NAME = re.compile(r"time|date|_at$|^ts$", re.IGNORECASE)
_MIN_TIMESTAMP = 1e8  # seconds since 1970
_SAMPLE_ROWS = 5000
_WHOLE_NUMBER = r"^(0|[1-9][0-9]{0,17})$"


@dataclass
class RatingTriples:
    """A sparse user-by-item matrix, sorted by user, with at most one rating for each pair."""

    table: pa.Table
    roles: Mapping[str, str]  # empty if the table is wide: a row for each user, a column for each item
    first_rows: np.ndarray  # (users,): each user's first row in `table`, in order of appearance
    items: list[str]
    user_indices: np.ndarray  # (ratings,), into `first_rows`
    item_indices: np.ndarray  # (ratings,), into `items`
    ratings: np.ndarray
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.first_rows)

    def to_matrix(self, item_index: Mapping[str, int], users: slice, dtype: np.dtype | type) -> np.ndarray:
        """A dense `(users, len(item_index))` matrix, with NaN where a user has not rated an item."""
        start, stop, _ = users.indices(len(self))
        span = slice(*np.searchsorted(self.user_indices, [start, stop]))
        present, inverse = np.unique(self.item_indices[span], return_inverse=True)
        columns = np.array([item_index.get(self.items[at], -1) for at in present.tolist()], np.intp)[inverse]
        values, known = np.full((stop - start, len(item_index)), np.nan, dtype), columns >= 0
        values[self.user_indices[span][known] - start, columns[known]] = self.ratings[span][known]
        return values

    def kept_columns(self, keep: Sequence[str], users: slice) -> dict[str, list]:
        """The user column, if there is one, and then `keep`. Each cell is from the user's first line."""
        names = list(dict.fromkeys([*filter(None, [self.roles.get("user")]), *kept_names(keep, ())]))
        position = find_columns(self.table.column_names, (), names)
        return {name: cells_at(self.table[position[name]], self.first_rows[users]) for name in names}


def read_triples(
    table: pa.Table, roles: Mapping[str, str], place: Place, column_for: ColumnLookup | None
) -> RatingTriples:
    """Parse a long table. Incomplete lines are skipped, and the last line of a repeated pair counts."""
    position = find_columns(table.column_names, list(roles.values()))
    ratings = _parse_ratings(table, position[roles["rating"]], place, column_for)
    items, item_of = _factorise_ids(table, position[roles["item"]])
    user_of = np.zeros(len(item_of), np.intp)
    if "user" in roles:
        _, user_of = _factorise_ids(table, position[roles["user"]])
    users, first_rows = np.unique(user_of, return_index=True)
    if users[-1] < 0:
        raise InvalidInput(f"The column {quoted(roles['user'])} is empty; give each rating its user.")

    # Reversed, since `unique` finds each pair's first line. It also sorts the pairs by user.
    complete = np.flatnonzero((user_of >= 0) & (item_of >= 0) & ~np.isnan(ratings))[::-1]
    used = complete[np.unique(user_of[complete] * len(items) + item_of[complete], return_index=True)[1]]
    notes = []
    if incomplete := len(user_of) - len(complete):
        notes.append(f"Lines with no user, item or rating are passed over: {incomplete:,} of them.")
    if repeated := len(complete) - len(used):
        notes.append(f"Where a user rates an item again, the last line counts: {repeated:,} are passed over.")
    first_rows = first_rows[users >= 0]
    return RatingTriples(table, roles, first_rows, items, user_of[used], item_of[used], ratings[used], notes)


def read_wide(
    table: pa.Table, item_index: Mapping[str, int], place: Place, column_for: ColumnLookup | None
) -> RatingTriples:
    """Parse a table that has a row for each user. Only the columns in `item_index` are read."""
    names = table.column_names
    values = np.full((table.num_rows, len(names)), np.nan)
    for at in (at for at, name in enumerate(names) if name in item_index):
        values[:, at] = _parse_ratings(table, at, place, column_for)
    users, items = np.nonzero(~np.isnan(values))
    return RatingTriples(table, {}, np.arange(table.num_rows), names, users, items, values[users, items])


def to_long_table(
    item_column: str, items: Sequence[str], kept: Mapping[str, pa.Array], fields: Mapping[str, np.ndarray]
) -> pa.Table:
    """A line for each user and item. The first field is `(users, items)`; a later one may be `(users,)`."""
    ids = pa.array(items)
    if pc.all(pc.match_substring_regex(ids, _WHOLE_NUMBER)).as_py():
        ids = ids.cast(pa.int64())
    users, at = np.divmod(np.arange(next(iter(fields.values())).size), len(items))
    columns = {name: cells.take(users) for name, cells in kept.items()} | {item_column: ids.take(at)}
    columns |= {name: cells[users] if cells.ndim == 1 else cells.ravel() for name, cells in fields.items()}
    return pa.table(columns)


def cast_id_columns(types: pa.Schema | None, lines: pa.Table) -> pa.Table:
    """Cast the ids of a long table to the `types` of the caller's own, so that the two can be joined."""
    for at, name in enumerate(lines.column_names[:-1]):
        if types is not None and types.names.count(name) == 1:
            with suppress(pa.ArrowException):
                lines = lines.set_column(at, name, lines[at].cast(types.field(name).type))
    return lines


def _parse_ratings(table: pa.Table, at: int, place: Place, column_for: ColumnLookup | None) -> np.ndarray:
    name = table.column_names[at]
    try:
        column = column_for(name) if column_for else Column(name=name, kind="number")
        values = encode_arrow_column(column, table[at])
    except CellError as error:
        raise error.at(place(error.index)) from None
    check_magnitudes(values[:, None], place, lambda _: f"column {quoted(name)}")
    return values


def _factorise_ids(table: pa.Table, at: int) -> tuple[list[str], np.ndarray]:
    """A column's distinct ids in order of appearance, and each line's index among them: -1 for a blank."""
    cells = single_chunk(table[at])
    if not (pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type)):
        cells = plain_array(cells)
    if pa.types.is_nested(cells.type):
        raise InvalidInput(f"The column {quoted(table.column_names[at])} holds lists or objects; give ids.")
    distinct, indices = distinct_cells(cells)
    ids = list(map(as_id, distinct))
    index_of = {text: index for index, text in enumerate(dict.fromkeys(filter(None, ids)))}
    return list(index_of), np.array([index_of.get(text, -1) for text in ids], np.intp)[indices]


def find_roles(table: pa.Table, asked: Mapping[str, str], known: Mapping[str, str]) -> dict[str, str]:
    """Each role's column: the one `asked` for, the one `known` from training, or a guess by name and cells.

    With `known`, the user column may be absent: the lines are then all one user's.
    """
    names = table.column_names
    for name in set(asked.values()).difference(names):
        raise InvalidOption(f"The data has no column {quoted(name)}; {suggest(name, names)}")
    if len(set(asked.values())) < len(asked):
        raise InvalidOption("One column is named for two of user, item and rating; give each its own.")
    roles = dict(asked)

    def unused() -> list[str]:
        return [name for name in names if name not in roles.values()]

    for role in known.keys() - roles.keys():
        if known[role] in unused():
            roles[role] = known[role]
    for role in (role for role in ROLES if role not in roles):
        ranked = sorted((rank, name) for name in unused() if (rank := _rank_name(role, name)))
        if ranked and [rank for rank, _ in ranked].count(ranked[0][0]) == 1:
            roles[role] = ranked[0][1]

    numbers = {name: _sample_numbers(table[name]) for name in unused()[:20]}
    rest = [name for name in unused() if not (_TIME_NAME.search(name) or _are_timestamps(numbers.get(name)))]
    if "rating" not in roles:
        counts = {name: len(np.unique(cells)) for name in rest if (cells := numbers.get(name)) is not None}
        if counts and len(rest) <= len(ROLES) - len(roles):  # a tie goes to the later column
            roles["rating"] = min(reversed(counts), key=counts.__getitem__)
            rest.remove(roles["rating"])
    open_roles = [role for role in ROLES[:2] if role not in roles]
    if known and "user" in open_roles and len(rest) == len(open_roles) - 1:
        open_roles.remove("user")
    if "rating" not in roles or (open_roles and len(rest) != len(open_roles)):
        raise _unclear_roles_error([role for role in ROLES if role not in roles], names, known)
    return roles | dict(zip(open_roles, rest, strict=False))


def _rank_name(role: str, name: str) -> int | None:
    """How well `name` suits `role`, from 1 for the best: `movieId` before `movie` before `title`."""
    word = re.sub(r"[^a-z]", "", name.lower())
    if found := _ROLE_NAMES[role].fullmatch(word):
        return 3 if found["label"] or word == "title" else 1 if found["key"] or word == role else 2
    return None


def _sample_numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """An evenly spaced sample of a column, or None if it is not all numbers."""
    sample = plain_array(cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_ROWS + 1)))
    for decimal in (".", ","):
        with suppress(CellError):
            values = encode_arrow_column(Column(name="", kind="number", decimal=decimal), sample)
            return given if len(given := values[~np.isnan(values)]) else None
    return None


def _are_timestamps(numbers: np.ndarray | None) -> bool:
    """Whether numbers are large and mostly distinct. Long ids are as large, but they repeat."""
    if numbers is None:
        return False
    return numbers.min() > _MIN_TIMESTAMP and len(np.unique(numbers)) > len(numbers) / 2


def _unclear_roles_error(lacking: list[str], names: list[str], known: Mapping[str, str]) -> InvalidInput:
    if known:
        fix = f"call them {', '.join(quoted(known[role]) for role in ROLES)}, as in training"
    elif len(names) < len(ROLES):
        fix = "give a line for each rating, with a user, an item and a number"
    else:
        fix = f"give a line for each rating, and pass {' '.join(f'--set {role}=COLUMN' for role in lacking)}"
    roles = " and the ".join(lacking)
    return InvalidInput(
        f"Among the columns {quoted(names, 120)}, it is unclear which holds the {roles}; {fix}."
    )
