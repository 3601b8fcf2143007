"""Near-duplicates: rows that are far nearer to an earlier row than neighbours usually are."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...api.errors import InvalidOption, UnsupportedOperation
from ...data.readers.options import ReadOptions
from ...data.schema import Schema
from ...data.schema.arrow_arrays import pc
from .index import Index
from .neighbours import Neighbours
from .rows import NoIdColumn, RowReader
from .search import Searcher
from .segment import CodedRows, Segment, Tally, distinct_codes, is_same_code, with_one_type

_SAMPLE_ROWS, _NEIGHBOURS = 1000, 20  # from which the threshold is worked out
_COPIES = 4  # so many of a row's nearest neighbours may be its copies, and do not count toward the threshold
_CHANCE = 1e-3  # that an ordinary row has a neighbour within the threshold
_MAX_SHARE = 0.5  # of the distance to an ordinary neighbour
_SEARCHED_CELLS = 2**20  # rows times neighbours, in one search


class Duplicates(NamedTuple):
    """Each row that nearly repeats an earlier one, nearest first. Without them, one of each group is left."""

    ids: np.ndarray  # or row numbers
    duplicate_of: np.ndarray  # the id of the nearest earlier row
    distances: np.ndarray
    in_index: np.ndarray  # whether that row is an indexed one, and not one of the data's own
    threshold: float
    rows: int  # that were looked at
    warnings: list[str]


def find_duplicates(
    index: Index, schema: Schema, data: Any, id: str | None, options: ReadOptions, threshold: float | None
) -> Duplicates:
    """The near-duplicates among the indexed rows or, given `data`, among its rows.

    The data's rows come after the indexed ones, unless they are indexed themselves: same id and same code.
    """
    if threshold is not None and not threshold >= 0:
        raise InvalidOption(f"The threshold cannot be {threshold:g}; give a distance between codes, from 0.")
    if data is None:
        searcher = index.searcher()
        places, codes = searcher.live_rows()
        ids, warnings = searcher.ids.take(places), []
    else:
        ids, codes, warnings = _read(index, schema, data, id, options)
        searcher = _searcher_if_any(index)
        places = _places(searcher, ids, codes) if searcher else np.full(len(ids), -1)
    new = np.flatnonzero(places < 0)
    own = _searcher_of(codes[new]) if len(new) else None
    if threshold is None:
        threshold = automatic_threshold(max(filter(None, [searcher, own]), key=lambda each: each.count))

    distances, others = np.full(len(ids), np.inf, np.float32), np.zeros(len(ids), object)
    if searcher:
        rows, distances = _nearest_earlier(searcher, codes, np.where(places < 0, np.inf, places), threshold)
        others[:] = searcher.ids_of(rows)
    in_index, own_ids = np.isfinite(distances), ids.to_numpy(zero_copy_only=False)
    if own:
        rows, found = _nearest_earlier(own, codes[new], np.arange(len(new)), threshold)
        at = new[is_nearer := found < distances[new]]
        distances[at], others[at], in_index[at] = found[is_nearer], own_ids[new[rows[is_nearer]]], False
    listed = distances.argsort(kind="stable")[: np.isfinite(distances).sum()]
    fields = own_ids[listed], others[listed], distances[listed], in_index[listed]
    return Duplicates(*fields, threshold, len(ids), [*warnings, *index.warnings])


def automatic_threshold(searcher: Searcher) -> float:
    """The distance within which an ordinary row has a neighbour only by a small chance.

    Around a code, the number of others within a distance r grows as r to the power of the codes' intrinsic
    dimension. That is estimated from each sampled code's further neighbours (Levina and Bickel, 2004), and
    then followed inward. Too few codes to tell give 0.
    """
    codes = Neighbours.exact(distinct_codes(searcher.live_rows()[1])[0])
    if codes.count <= 2 * _COPIES + 1:
        return 0.0
    sample = codes.codes(np.random.default_rng(0).permutation(codes.count)[:_SAMPLE_ROWS])
    distances = np.sqrt(codes.scan(sample, min(_NEIGHBOURS + 1, codes.count))[0][:, 1:]).clip(1e-30)
    furthest, count = distances[:, -1], distances.shape[1]
    logs = np.log(furthest[:, None] / distances[:, _COPIES:-1])
    expected = np.mean([np.sum(1 / np.arange(rank, count)) for rank in range(_COPIES + 1, count)])
    inverse_dimension = np.median(logs.mean(axis=1)) / expected
    return float(np.median(furthest) * min((_CHANCE / count) ** inverse_dimension, _MAX_SHARE))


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
    return Searcher([Segment.of([CodedRows.exactly(pa.array(np.arange(len(codes))), codes)], Tally(None))])


def _places(searcher: Searcher, ids: pa.Array, codes: np.ndarray) -> np.ndarray:
    """Where each row is in the index, or -1."""
    rows, indexed = searcher.live_rows()
    known, ids = with_one_type([searcher.ids.take(rows), ids])
    at = pc.index_in(ids, known).fill_null(-1).to_numpy()
    is_same = (at >= 0) & is_same_code(np.linalg.norm(indexed[at] - codes, axis=1), codes)
    return np.where(is_same, rows[at], -1)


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
