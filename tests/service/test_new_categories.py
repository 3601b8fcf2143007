"""Which unknown categories are named, and how much is kept of the others."""

import pickle
from collections import Counter

import pytest

from latentry.service.new_categories import NewCategories


def send(tracker, cells, kept=1.0, sampled=None):
    tracker.offer([(3, Counter(cells))])
    tracker.count(kept, {3: sampled or len(cells)})


def test_a_value_is_kept_by_name_only_from_its_fifth_row_and_fades():
    tracker = NewCategories()
    for _ in range(4):
        send(tracker, ["gold"])
        assert tracker.named() == [] and b"gold" not in pickle.dumps((tracker._pending, tracker._tallies))
    send(tracker, ["gold"])
    assert tracker.named() == [(3, "gold", 5)]
    tracker.count(0.001, {})
    assert tracker.named() == []


def test_weights_are_those_of_the_sample_and_no_identifier_or_long_text_is_named():
    tracker = NewCategories()
    send(tracker, [7.0] * 500 + ["x" * 999] * 300 + ["ann@example.com"] * 200, sampled=100)
    assert tracker.named() == [(3, "7", pytest.approx(50)), (3, "x" * 39 + "…", pytest.approx(30))]


def test_a_flood_of_distinct_values_takes_bounded_memory_and_hides_no_common_one():
    tracker = NewCategories()
    for batch in range(50):
        tracker.offer([(3, Counter(["gold"] * 20 + [f"{batch} {at}" for at in range(1000)]))])
    assert len(tracker._pending[3]) <= 500
    tracker.count(1, {3: 50 * 1020})
    assert tracker.named() == [(3, "gold", 1000)] and len(tracker._tallies[3]) <= 100
