"""Counts the unknown categories in a version's traffic, so that drift can name the common ones.

A cell is a caller's data, so it is held no longer than the sampled rows, unless several rows have had it.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from heapq import nlargest

from ..data.schema.column import MIN_ROWS
from ..data.schema.identifiers import holds_identifier
from ..data.schema.literals import category_text
from ..data.schema.rows import UnknownCells
from ..models.formatting import truncate

_MAX_PENDING, _MAX_TRACKED, _MAX_NAMED = 500, 100, 10  # values of each column
_PENDING_LENGTH, _NAME_LENGTH = 200, 40
_MIN_WEIGHT = 0.05  # below which a value is forgotten


@dataclass(slots=True)
class _Tally:
    rows: int = 0  # that have had the value
    weight: float = 0.0  # their part of the sampled rows' decayed count
    name: str | None = None  # once there are enough rows


class NewCategories:
    """The commonest unknown values of each column, in bounded memory. A rare one is kept as a hash."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._pending_rows: Counter[int] = Counter()  # with those whose value found no room
        self._tallies: dict[int, dict[int, _Tally]] = {}

    def offer(self, unknown: UnknownCells) -> None:
        """Note the unknown cells of some rows."""
        with self._lock:
            for at, cells in unknown:
                pending = self._pending[at]
                self._pending_rows[at] += cells.total()
                for cell, rows in cells.most_common(_MAX_TRACKED):
                    text = category_text(cell).strip()[:_PENDING_LENGTH]
                    if text in pending or len(pending) < _MAX_PENDING:
                        pending[text] += rows

    def count(self, kept: float, sampled: Mapping[int, int]) -> None:
        """Keep this share of each weight, and add the cells that were offered since the last call.

        Only some of those rows were sampled, so each column's cells share out its `sampled` unknown ones.
        """
        with self._lock:
            pending, totals = self._pending, self._pending_rows
            self._pending, self._pending_rows = defaultdict(Counter), Counter()
        for at in {*self._tallies, *pending}:
            tallies = self._tallies.get(at, {})
            for tally in tallies.values():
                tally.weight *= kept
            for text, rows in pending[at].items():
                tally = tallies.setdefault(hash(text), _Tally())
                tally.rows += rows
                tally.weight += rows * min(1, sampled.get(at, 0) / totals[at])
                if tally.name is None and tally.rows >= MIN_ROWS and not holds_identifier(text):
                    tally.name = truncate(text, _NAME_LENGTH)
            heaviest = nlargest(_MAX_TRACKED, tallies.items(), key=lambda item: item[1].weight)
            self._tallies[at] = {key: tally for key, tally in heaviest if tally.weight >= _MIN_WEIGHT}

    def named(self) -> list[tuple[int, str, float]]:
        """The column's position, the name and the weight of each value that may be named."""
        return [
            entry
            for at, tallies in self._tallies.items()
            for entry in [(at, own.name, own.weight) for own in tallies.values() if own.name][:_MAX_NAMED]
        ]
