"""Near-duplicates: rows that are far nearer to an earlier row than neighbours usually are."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidOption, UnsupportedOperation
from ...data.readers.options import ReadOptions
from ...data.schema import Schema
from .index import Index
from .rows import NoIdColumn, RowReader
from .search import Searcher
from .segment import CodedRows, Counts, Segment, is_same_code

# A code's spacing is the distance to its 4th nearest other code or, in case those are all its copies, a part
# of that to its 30th. A duplicate lies within a share of the spacing.
_NEAR, _FAR, _FAR_WEIGHT = 4, 30, 0.4
_SHARES = (0.25, 0.2, 0.15, 0.1, 0.07, 0.05)
_FEW_ROWS, _BORDERLINE_ROWS = 0.1, 0.01  # as shares of all: see `_automatic_limits`
_DENSEST = 0.1  # of the usual spacing: no row's counts as less, nor as more than the usual
_SAMPLE_ROWS = 2000  # that give the usual spacing
_SEARCHED_CELLS = 2**20  # rows times neighbours, in one search


class Duplicates(NamedTuple):
    """Each row that nearly repeats an earlier one, nearest first. Without them, one of each group is left."""

    ids: np.ndarray  # or row numbers
    duplicate_of: np.ndarray  # the id of the nearest earlier row
    distances: np.ndarray
    in_index: np.ndarray  # whether that row is an indexed one, and not one of the data's own
    threshold: float  # an automatic one is lower still for a row that has many others around it
    rows: int  # that were looked at
    warnings: list[str]


def find_duplicates(
    index: Index, schema: Schema, data: Any, id: str | None, options: ReadOptions, threshold: float | None
) -> Duplicates:
    """The near-duplicates among the indexed rows or, given `data`, among its rows.

    The data's rows come after the indexed ones, unless they are indexed themselves: same id and same code.
    """
    if threshold is not None and not (isinstance(threshold, Real) and float(threshold) >= 0):
        raise InvalidOption(f"The threshold cannot be {threshold}; give a distance between codes, from 0.")
    if data is None:
        searcher = index.searcher()
        places, codes = searcher.live_rows()
        ids, warnings = searcher.ids.take(places), []
    else:
        ids, codes, warnings = _read(index, schema, data, id, options)
        searcher = _searcher_if_any(index)
        places = searcher.places(ids, codes) if searcher else np.full(len(ids), -1)
    new = np.flatnonzero(places < 0)
    own = _searcher_of(codes[new]) if len(new) else None
    searchers = [each for each in (searcher, own) if each]
    share = None
    if threshold is None:
        usual, share = _automatic_limits(searchers)
        threshold = share * usual

    distances, others = np.full(len(ids), np.inf, np.float32), np.zeros(len(ids), object)
    if searcher:
        rows, distances = _nearest_earlier(searcher, codes, np.where(places < 0, np.inf, places), threshold)
        others[:] = searcher.ids_of(rows)
    in_index, own_ids = np.isfinite(distances), ids.to_numpy(zero_copy_only=False)
    if own:
        rows, found = _nearest_earlier(own, codes[new], np.arange(len(new)), threshold)
        at = new[is_nearer := found < distances[new]]
        distances[at], others[at], in_index[at] = found[is_nearer], own_ids[new[rows[is_nearer]]], False
    if share:  # where rows lie close together, being close says less
        at = np.flatnonzero(np.isfinite(distances) & (distances > _DENSEST * threshold))
        at = at[~is_same_code(distances[at], codes[at])]
        distances[at[distances[at] > share * _spacing(searchers, codes[at])[1]]] = np.inf
    listed = distances.argsort(kind="stable")[: np.isfinite(distances).sum()]
    fields = own_ids[listed], others[listed], distances[listed], in_index[listed]
    return Duplicates(*fields, threshold, len(ids), [*warnings, *index.warnings])


def neighbours_of_indexed(index: Index, k: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In chunks: each indexed row's id, and the ids and the distances of the `k` others nearest to it."""
    searcher = index.searcher()
    places, codes = searcher.live_rows()
    for part in _slices(len(places), k):
        rows, distances = searcher.nearest(codes[part], k + 1)
        # A row with many copies may not be among its own nearest, and then the furthest goes in its place.
        others = (rows == places[part, None]).argsort(axis=1, kind="stable")[:, :-1]
        rows, distances = (np.take_along_axis(each, others, axis=1) for each in (rows, distances))
        yield searcher.ids_of(places[part]), searcher.ids_of(rows), distances


def _read(
    index: Index, schema: Schema, data: Any, id: str | None, options: ReadOptions
) -> tuple[pa.Array, np.ndarray, list[str]]:
    """The data's ids, codes and warnings. Its rows need not have the index's column of ids."""

    def read(column: str | None) -> tuple[pa.Array, np.ndarray, list[str]]:
        reader = RowReader(data, schema, options, column)
        codes = np.concatenate([index.encode(chunk.rows.values) for chunk in reader.chunks()])
        return reader.ids(), codes, list(dict.fromkeys(reader.warnings))

    try:
        return read(id or index.id)
    except NoIdColumn:
        if id:
            raise
    return read(None)


def _searcher_if_any(index: Index) -> Searcher | None:
    try:
        return index.searcher()
    except UnsupportedOperation:
        return None


def _searcher_of(codes: np.ndarray) -> Searcher:
    return Searcher([Segment.of([CodedRows.exactly(pa.array(np.arange(len(codes))), codes)], Counts(None))])


def _automatic_limits(searchers: list[Searcher]) -> tuple[float, float]:
    """The usual spacing of the codes, and the share of a spacing within which a row is a duplicate.

    Copies are either few, or stand apart from ordinary neighbours. Where many rows have a neighbour within a
    share and more have one just beyond it, as in a table of mostly categories, a smaller share is taken.
    """
    codes = max(searchers, key=lambda each: each.count).live_rows()[1]
    sample = codes[np.random.default_rng(0).permutation(len(codes))[:_SAMPLE_ROWS]]
    nearest, spacing = _spacing(searchers, sample)
    usual = float(np.median(spacing))
    spacing = spacing.clip(_DENSEST * usual, usual)
    for share in _SHARES:
        within, nearly = (np.mean(nearest <= factor * share * spacing) for factor in (1, 1.5))
        if within <= _FEW_ROWS or nearly - within <= _BORDERLINE_ROWS:
            return usual, share
    return usual, _SHARES[-1]


def _spacing(searchers: list[Searcher], codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each code is from the nearest other, and its spacing. They are 0 where there are too few."""
    ranked = np.zeros((len(codes), 3), np.float32)
    for part in _slices(len(codes), _FAR):
        apart = np.hstack([each.code_distances(codes[part], _FAR + 1) for each in searchers])
        apart[is_same_code(apart, codes[part, None])] = np.inf
        ranked[part] = np.nan_to_num(np.sort(apart)[:, [0, _NEAR - 1, _FAR - 1]], posinf=0)
    return ranked[:, 0], np.maximum(ranked[:, 1], _FAR_WEIGHT * ranked[:, 2])


def _nearest_earlier(
    searcher: Searcher, codes: np.ndarray, places: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each code, the nearest row before its place, and the distance: infinite if it is no duplicate."""
    rows, distances = np.zeros(len(codes), np.int64), np.full(len(codes), np.inf, np.float32)
    unsettled, k = np.arange(len(codes)), 4
    while len(unsettled):
        again = []
        for at in (unsettled[part] for part in _slices(len(unsettled), k)):
            found, apart = searcher.nearest(codes[at], k)
            is_near = (apart <= threshold) | is_same_code(apart, codes[at, None])
            is_match = is_near & (found < places[at, None])
            best, has_match = (np.arange(len(at)), is_match.argmax(axis=1)), is_match.any(axis=1)
            rows[at], distances[at] = found[best], np.where(has_match, apart[best], np.inf)
            again.append(at[~has_match & is_near[:, -1]])  # all those found are its own later copies
        unsettled, k = np.concatenate(again) if k < searcher.count else unsettled[:0], 8 * k
    return rows, distances


def _slices(rows: int, k: int) -> Iterator[slice]:
    step = max(_SEARCHED_CELLS // max(k, 64), 1)
    return (slice(start, start + step) for start in range(0, rows, step))
