"""Which columns of a table hold the user, the item and the rating.

Ratings as a table with a line for each: user, item, rating. They become a row for each user, and back.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, InvalidOption, quoted, suggest
from .arrow_arrays import cells_at, distinct_cells, is_text, plain_array, single_chunk
from .column import CellError, Column
from .from_arrow import encode_arrow_column, find_columns
from .literals import as_id
from .rows import Place, Rows, check_magnitudes, no_rows_error

if TYPE_CHECKING:
    from .ratings import RatingsSchema

ROLES = ("user", "item", "rating")

_NAMES = {
    role: re.compile(rf"(?:{words})s?(?P<key>id|idx|no|nr|num|number|key|code)?(?P<label>name|title)?")
    for role, words in {
        "user": "u|user|customer|cust|client|member|reviewer|rater|viewer|reader|listener|student|person",
        "item": "i|item|movie|film|show|product|book|isbn|asin|sku|song|track|album|game|article|title",
        "rating": "r|(?:user|item|movie|book|product|review|star)?(?:rating|score)|star|grade|vote|overall",
    }.items()
}
_TIME = re.compile(r"time|date|_at$|^ts$", re.IGNORECASE)
_LEAST_TIME = 1e8  # as seconds since 1970
_SAMPLE = 5000


def find_roles(table: pa.Table, asked: Mapping[str, str], known: Mapping[str, str]) -> dict[str, str]:
    """Each role's column: the one `asked` for, that a model has `known`, or whose name or cells suggest it.

    For a model, lines with no user are all one user's.
    """
    names = table.column_names
    for name in set(asked.values()).difference(names):
        raise InvalidOption(f"The data has no column {quoted(name)}; {suggest(name, names)}")
    if len(set(asked.values())) < len(asked):
        raise InvalidOption("One column is named for two of user, item and rating; give each its own.")
    roles = dict(asked)

    def spare() -> list[str]:
        return [name for name in names if name not in roles.values()]

    for role in known.keys() - roles.keys():
        roles |= {role: known[role]} if known[role] in spare() else {}
    for role in (role for role in ROLES if role not in roles):
        ranked = sorted((rank, name) for name in spare() if (rank := _rank(role, name)))
        if ranked and [rank for rank, _ in ranked].count(ranked[0][0]) == 1:
            roles[role] = ranked[0][1]

    numbers = {name: _numbers(table[name]) for name in spare()[:20]}
    rest = [name for name in spare() if not (_TIME.search(name) or _is_time(numbers.get(name)))]
    if "rating" not in roles:
        counts = {name: len(np.unique(cells)) for name in rest if (cells := numbers.get(name)) is not None}
        if counts and len(rest) <= len(ROLES) - len(roles):  # a tie goes to the later column
            roles["rating"] = min(reversed(counts), key=counts.__getitem__)
            rest.remove(roles["rating"])
    open_roles = [role for role in ROLES[:2] if role not in roles]
    if known and "user" in open_roles and len(rest) == len(open_roles) - 1:
        open_roles.remove("user")
    if "rating" not in roles or (open_roles and len(rest) != len(open_roles)):
        raise _unclear([role for role in ROLES if role not in roles], names, known)
    return roles | dict(zip(open_roles, rest, strict=False))


def _rank(role: str, name: str) -> int | None:
    """How well `name` suits `role`, from 1 for the best: `movieId` before `movie` before `title`."""
    word = re.sub(r"[^a-z]", "", name.lower())
    if found := _NAMES[role].fullmatch(word):
        return 3 if found["label"] or word == "title" else 1 if found["key"] or word == role else 2
    return None


def _numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """Some of a column's numbers, from all over it, if it holds only numbers."""
    sample = plain_array(cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1)))
    for decimal in (".", ","):
        with suppress(CellError):
            values = encode_arrow_column(Column(name="", kind="number", decimal=decimal), sample)
            return given if len(given := values[~np.isnan(values)]) else None
    return None


def _is_time(numbers: np.ndarray | None) -> bool:
    """Long ids are as large, but they recur."""
    return numbers is not None and numbers.min() > _LEAST_TIME and len(np.unique(numbers)) > len(numbers) / 2


def _unclear(lacking: list[str], names: list[str], known: Mapping[str, str]) -> InvalidInput:
    problem = (
        f"Among the columns {quoted(names, 120)}, it is unclear which holds the {' and the '.join(lacking)}"
    )
    if known:
        fix = f"call them {', '.join(quoted(known[role]) for role in ROLES)}, as in training"
    elif len(names) < len(ROLES):
        fix = "give a line for each rating, with a user, an item and a number"
    else:
        fix = f"give a line for each rating, and pass {' '.join(f'--set {role}=COLUMN' for role in lacking)}"
    return InvalidInput(f"{problem}; {fix}.")


_WHOLE_NUMBER = r"^(0|[1-9][0-9]{0,17})$"

Speller = Callable[[str], Column]
"""The column of numbers that has this name, as its file spells them."""


@dataclass
class Rated:
    """Who gave what to which item: at most one rating of each, in order of users."""

    table: pa.Table
    roles: Mapping[str, str]  # empty if the table has a row for each user and a column for each item
    firsts: np.ndarray  # (users,): the table's first row of each, in order of appearance
    items: list[str]
    by: np.ndarray  # (ratings,), an index into `firsts`
    of: np.ndarray  # (ratings,), an index into `items`
    ratings: np.ndarray
    notes: list[str]

    def __len__(self) -> int:
        return len(self.firsts)

    def matrix(self, schema: "RatingsSchema", users: slice, dtype: np.dtype | type) -> np.ndarray:
        """`(users, schema.width)`, with NaN for a gap."""
        start, stop, _ = users.indices(len(self))
        own = slice(*np.searchsorted(self.by, [start, stop]))
        present, of = np.unique(self.of[own], return_inverse=True)
        at = np.array([schema.places.get(self.items[item], -1) for item in present.tolist()], np.intp)[of]
        values = np.full((stop - start, schema.width), np.nan, dtype)
        values[self.by[own][at >= 0] - start, at[at >= 0]] = self.ratings[own][at >= 0]
        return values

    def rows(self, schema: "RatingsSchema", keep: Sequence[str], users: slice = slice(None)) -> Rows:
        """Lines always keep their user, ahead of `keep`. A kept cell is the one on the user's first line."""
        names = list(dict.fromkeys([*filter(None, [self.roles.get("user")]), *keep]))
        position = find_columns(self.table.column_names, (), names)
        kept = {name: cells_at(self.table[position[name]], self.firsts[users]) for name in names}
        rows = Rows(self.matrix(schema, users, schema.dtype), "lines" if self.roles else "objects", kept=kept)
        start, unknown = users.start or 0, []
        if not start:
            rows.warnings += self.notes
            unknown = [item for item in self.items if item not in schema.places and item not in keep]

        def place(row: int) -> str:
            return f"User {quoted(kept[names[0]][row])}" if "user" in self.roles else f"Row {start + row}"

        return schema.checked(rows, [item for item in unknown if item != schema.user], place)


def rated_in(table: pa.Table, schema: "RatingsSchema", place: Place, speller: Speller | None = None) -> Rated:
    """What is given to a model: lines or, if its columns are items, a row for each user."""
    if not table.num_rows:
        raise no_rows_error()
    names, known = table.column_names, {role: getattr(schema, role) for role in ROLES}
    if schema.rating in names or schema.places.keys().isdisjoint(names):
        return from_lines(table, find_roles(table, {}, known), place, speller)
    values = np.full((table.num_rows, len(names)), np.nan)
    for at in (at for at, name in enumerate(names) if name in schema.places):
        values[:, at] = _ratings(table, at, place, speller)
    by, of = np.nonzero(~np.isnan(values))
    return Rated(table, {}, np.arange(table.num_rows), names, by, of, values[by, of], [])


def from_lines(table: pa.Table, roles: Mapping[str, str], place: Place, speller: Speller | None) -> Rated:
    position = find_columns(table.column_names, list(roles.values()))
    ratings = _ratings(table, position[roles["rating"]], place, speller)
    items, of = _ids(table, position[roles["item"]])
    by = _ids(table, position[roles["user"]])[1] if "user" in roles else np.zeros(len(of), np.intp)
    users, firsts = np.unique(by, return_index=True)
    if users[-1] < 0:
        raise InvalidInput(f"The column {quoted(roles['user'])} is empty; give each rating its user.")

    whole = np.flatnonzero((by >= 0) & (of >= 0) & ~np.isnan(ratings))[::-1]
    lines = whole[np.unique(by[whole] * len(items) + of[whole], return_index=True)[1]]
    notes = []
    if lacking := len(by) - len(whole):
        notes.append(f"Lines with no user, item or rating are passed over: {lacking:,} of them.")
    if repeated := len(whole) - len(lines):
        notes.append(f"Where a user rates an item again, the last line counts: {repeated:,} are passed over.")
    return Rated(table, roles, firsts[users >= 0], items, by[lines], of[lines], ratings[lines], notes)


def _ratings(table: pa.Table, at: int, place: Place, speller: Speller | None) -> np.ndarray:
    name = table.column_names[at]
    try:
        column = speller(name) if speller else Column(name=name, kind="number")
        values = encode_arrow_column(column, table[at])
    except CellError as misfit:
        raise misfit.at(place(misfit.index)) from None
    check_magnitudes(values[:, None], place, lambda _: f"column {quoted(name)}")
    return values


def _ids(table: pa.Table, at: int) -> tuple[list[str], np.ndarray]:
    """A column's distinct ids in order of appearance, and each line's index among them: -1 for a blank."""
    cells = single_chunk(table[at])
    if not (pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type)):
        cells = plain_array(cells)
    if pa.types.is_nested(cells.type):
        raise InvalidInput(f"The column {quoted(table.column_names[at])} holds lists or objects; give ids.")
    distinct, indices = distinct_cells(cells)
    words = list(map(as_id, distinct))
    places = {word: at for at, word in enumerate(dict.fromkeys(filter(None, words)))}
    return list(places), np.array([places.get(word, -1) for word in words], np.intp)[indices]
