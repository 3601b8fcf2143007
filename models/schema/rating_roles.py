"""Which columns of a table hold the user, the item and the rating."""

import re
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput, InvalidOption, quoted, suggest
from .column import Column, Misfit
from .from_arrow import read_array
from .kernels import plain_array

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
        with suppress(Misfit):
            values = read_array(Column(name="", kind="number", decimal=decimal), sample)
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
