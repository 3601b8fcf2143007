"""Searching segments: exactly, and through a graph."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentry.api.errors import InvalidInput
from latentry.models.index.search import Searcher
from latentry.models.index.segment import CodedRows, Counts, Segment

MANY, SIZE = 11_000, 96  # just too many to scan


def segment(ids, codes):
    made = Segment.of([CodedRows.exactly(pa.array(ids), np.asarray(codes, np.float32))], Counts("id"))
    return Segment.parse(made.serialise())


def curved(count, seed):
    """Codes on a surface of six dimensions."""
    mixing = np.random.default_rng(0).normal(size=(6, SIZE))
    return np.tanh(np.random.default_rng(seed).normal(size=(count, 6)) @ mixing / 2).astype(np.float32)


def recall(searcher, codes, queries, k=10):
    """The share of answers that are as near as the true `k`th."""
    truth = np.array([np.sort(np.linalg.norm(codes - query, axis=1))[k - 1] for query in queries])
    return np.mean(searcher.nearest(queries, k)[1] <= truth[:, None] * 1.0001)


@pytest.fixture(scope="module")
def graph():
    made = segment(np.arange(MANY), curved(MANY, 1))
    assert made.neighbours.breadth
    return made


@given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 40))
def test_segments_answer_as_a_scan_of_each_ids_latest_code(seed, count, k):
    random, segments, latest = np.random.default_rng(seed), [], {}
    palette = random.normal(size=(12, 3)).astype(np.float32)  # so that many rows share a code
    for _ in range(count):
        ids = random.permutation(30)[: random.integers(1, 20)]
        codes = palette[random.integers(12, size=len(ids))]
        segments.append(segment(ids, codes))
        for id, code in zip(ids.tolist(), codes, strict=True):
            latest.pop(id, None)
            latest[id] = code
    queries = random.normal(size=(6, 3)).astype(np.float32)
    truth = np.linalg.norm(queries[:, None] - np.array(list(latest.values())), axis=2)
    merged = Segment.of([each.rows() for each in segments], Counts("id"))

    for searcher in (Searcher(segments), Searcher([merged])):
        rows, distances = searcher.nearest(queries, k)
        assert (
            searcher.ids_of(rows).tolist()
            == np.array(list(latest))[truth.argsort(1, "stable")[:, :k]].tolist()
        )
        np.testing.assert_allclose(distances, np.sort(truth)[:, :k], rtol=1e-5)


def test_small_distances_far_from_the_origin_are_true_in_a_large_batch():
    codes = 1000 + np.random.default_rng(0).normal(size=(6000, 32)).astype(np.float32) / 100
    rows, distances = Searcher([segment(np.arange(6000), codes)]).nearest(codes, 2)
    assert rows[:, 0].tolist() == list(range(6000)) and not distances[:, 0].any()
    np.testing.assert_allclose(distances[:, 1], np.linalg.norm(codes - codes[rows[:, 1]], axis=1), rtol=1e-5)


@pytest.mark.parametrize("k", [1, 10, 200])
def test_a_graph_finds_nearly_all_the_true_neighbours_at_their_true_distances(graph, k):
    searcher, codes, queries = Searcher([graph]), curved(MANY, 1), curved(200, 2)
    rows, distances = searcher.nearest(queries, k)
    np.testing.assert_allclose(distances, np.linalg.norm(codes[rows] - queries[:, None], axis=2), rtol=1e-5)
    assert (np.diff(distances) >= 0).all()
    assert recall(searcher, codes, queries, k) > 0.985


def test_an_answer_does_not_depend_on_its_batch(graph):
    searcher, queries = Searcher([graph, segment(np.arange(500), curved(500, 3))]), curved(2000, 2)
    rows, distances = searcher.nearest(queries, 10)
    for part in (slice(7, 8), slice(100, 103), slice(1000, 1090)):
        own_rows, own_distances = searcher.nearest(queries[part], 10)
        assert np.array_equal(own_rows, rows[part]) and np.array_equal(own_distances, distances[part])


def test_recall_holds_when_most_rows_are_copies():
    random = np.random.default_rng(0)
    codes = curved(MANY, 1)[np.concatenate([random.permutation(MANY), random.zipf(1.3, 30_000) % MANY])]
    searcher = Searcher([made := segment(np.arange(len(codes)), codes)])
    assert made.neighbours.count == MANY and made.neighbours.breadth
    assert recall(searcher, codes, curved(100, 2)) > 0.985
    copies = np.flatnonzero((codes == curved(MANY, 1)[1]).all(axis=1))
    assert len(copies) > 1000
    assert searcher.nearest(codes[copies[-1:]], 50)[0][0].tolist() == copies[:50].tolist()


@pytest.mark.parametrize("share", [0.3, 0.999])
def test_rows_that_moved_away_do_not_hide_the_rest(graph, share):
    codes = curved(MANY, 1)
    moved = codes[:, 0].argsort()[: int(share * MANY)]  # a whole region
    codes[moved] += 50
    searcher = Searcher([graph, segment(moved, codes[moved])])
    assert searcher.count == MANY
    assert recall(searcher, codes, curved(100, 2)) > 0.985


def test_a_number_and_its_plain_text_are_one_id_and_a_padded_one_is_another():
    numbers, query = segment([7, 8], [[0.0], [1.0]]), np.zeros((1, 1), np.float32)
    for added, expected in ((["7"], [8, 7]), (["007"], ["7", "8", "007"])):
        searcher = Searcher([numbers, segment(pa.array(added, pa.large_string()), [[2.0]])])
        assert searcher.ids_of(searcher.nearest(query, 10)[0])[0].tolist() == expected


def test_a_code_whose_distances_overflow_is_refused(graph):
    with pytest.raises(InvalidInput, match="too far outside"):
        Searcher([graph]).nearest(np.full((1, SIZE), 1e30, np.float32), 3)
