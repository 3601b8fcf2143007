"""Searches a version's segments as one. A row replaces any of its id in an earlier segment."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidInput
from .segment import CodedRows, Segment, is_among, with_one_type

_MAX_WALKED = 2048  # codes that a graph is asked for, to get past replaced rows, before all are scanned


class Searcher:
    """The rows of some segments, as they were at one moment. Rows are numbered through all the segments."""

    def __init__(self, segments: Sequence[Segment], earlier: "Searcher | None" = None) -> None:
        """What has not changed since an `earlier` searcher is shared with it."""
        ids = with_one_type([segment.ids for segment in segments]) or [pa.array([], pa.int64())]
        self.ids = ids[0] if len(ids) == 1 else pa.concat_arrays(ids)
        self._numbers = self.ids.to_numpy() if self.ids.type == pa.int64() else None
        self._parts: list[_Part] = []
        known = {part.key: part for part in earlier._parts} if earlier else {}
        start = self.inexact = 0
        for segment in segments:
            stop = start + len(segment)
            is_live = ~is_among(self.ids[start:stop], self.ids[stop:])
            if count := int(is_live.sum()):  # a replaced row never comes back, so the count tells
                self._parts.append(known.get((segment, start, count)) or _Part(segment, is_live, start))
            self.inexact += int((segment.inexact & is_live).sum())
            start = stop
        self.count = sum(part.count for part in self._parts)
        self.nbytes = sum(part.nbytes for part in self._parts) + (self.ids.nbytes if len(ids) > 1 else 0)

    def nearest(self, codes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` nearest rows and their distances, each `(codes, k)`. Ties go to the earlier row."""
        found = [part.nearest(codes, min(k, part.count)) for part in self._parts]
        if len(found) == 1:
            return found[0][0], np.sqrt(found[0][1])
        rows, squares = (np.concatenate(each, axis=1) for each in zip(*found, strict=True))
        best = np.arange(len(codes))[:, None], squares.argsort(axis=1, kind="stable")[:, :k]
        return rows[best], np.sqrt(squares[best])

    def code_distances(self, codes: np.ndarray, k: int) -> np.ndarray:
        """The distances to each segment's `k` nearest distinct codes, side by side. Infinity pads them."""
        found = [part.neighbours.search(codes, k) for part in self._parts]
        return np.hstack([np.where(positions < 0, np.inf, np.sqrt(squares)) for squares, positions in found])

    def ids_of(self, rows: np.ndarray) -> np.ndarray:
        """The ids of an array of rows, as integers or as Python strings."""
        if self._numbers is not None:
            return self._numbers[rows]
        return self.ids.take(rows.ravel()).to_numpy(zero_copy_only=False).reshape(rows.shape)

    def live_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are not replaced, in order, and their codes."""
        rows, codes = zip(*(part.live_rows() for part in self._parts), strict=True)
        return np.concatenate(rows), np.concatenate(codes)

    def places(self, ids: pa.Array, codes: np.ndarray) -> np.ndarray:
        """The row that has each of `ids` with the same code, or -1."""
        rows, indexed = self.live_rows()
        at = CodedRows.exactly(self.ids.take(rows), indexed).find(ids, codes)
        return np.where(at < 0, -1, rows[at])


class _Part:
    """The rows of one segment that no later one replaces, grouped by their codes."""

    def __init__(self, segment: Segment, is_live: np.ndarray, first_row: int) -> None:
        self._segment, self.neighbours, self._first_row = segment, segment.neighbours, first_row
        rows = np.flatnonzero(is_live)
        self.count = len(rows)
        self.key = (segment, first_row, self.count)
        self._rows = first_row + rows[segment.positions[rows].argsort(kind="stable")]
        # A last size of 0 is for the position -1, which a graph gives when it finds too few.
        self._sizes = np.bincount(segment.positions[rows], minlength=self.neighbours.count + 1)
        self._starts = self._sizes.cumsum() - self._sizes
        self._used = int(np.count_nonzero(self._sizes))
        self._among = np.packbits(self._sizes > 0, bitorder="little") if self.count < len(segment) else None
        self._has_row_per_code = self.count == len(segment) == self._used
        self.nbytes = self._rows.nbytes + self._sizes.nbytes + self._starts.nbytes

    def live_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Its rows, in order, and their codes."""
        rows = np.sort(self._rows)
        return rows, self.neighbours.codes(self._segment.positions[rows - self._first_row])

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The `k` nearest rows, which it must have, and their squared distances."""
        return self._nearest(queries, k, k * self.neighbours.count // self._used)

    def _nearest(self, queries: np.ndarray, k: int, codes: int) -> tuple[np.ndarray, np.ndarray]:
        """Look among the nearest `codes`, and among more for the queries to which those give too few rows."""
        is_scan = not self.neighbours.breadth or codes > _MAX_WALKED
        if is_scan:
            squares, positions = self.neighbours.scan(queries, min(k, self._used), self._among)
        else:
            squares, positions = self.neighbours.search(queries, codes)
        if self._has_row_per_code and positions.shape[1] == k and positions.min() >= 0:
            return positions + self._first_row, squares
        ends = np.minimum(self._sizes[positions].cumsum(axis=1), k)
        is_short = ends[:, -1] < k
        if not is_short.any():
            return self._spread(squares, positions, ends, k)
        if is_scan:
            raise InvalidInput(  # its squared distances overflow float32
                "The input is too far outside the training data to give finite results; check its units."
            )
        rows, found = np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32)
        whole = ~is_short
        rows[whole], found[whole] = self._spread(squares[whole], positions[whole], ends[whole], k)
        rows[is_short], found[is_short] = self._nearest(queries[is_short], k, 4 * codes)
        return rows, found

    def _spread(
        self, squares: np.ndarray, positions: np.ndarray, ends: np.ndarray, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Turn each query's codes into `k` rows. `ends` counts the rows taken up to and with each code."""
        taken = ends.copy()
        taken[:, 1:] -= ends[:, :-1]
        firsts = (self._starts[positions] - ends + taken).repeat(taken.ravel()).reshape(-1, k)
        return self._rows[firsts + np.arange(k)], squares.repeat(taken.ravel()).reshape(-1, k)
