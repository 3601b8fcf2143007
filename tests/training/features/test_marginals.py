"""A column's private distribution: exact only where values are common, and otherwise smooth."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.training.features.common_values import common_values, find_placeholder
from latentry.training.features.marginals import Marginal
from latentry.training.heads.conditional.ranks import RankTransform

EVEN = (np.arange(20_000) + 0.5) / 20_000
# Runs of a value, its holder and its rows.
VALUES = st.one_of(st.integers(-5, 5), st.integers(-(10**6), 10**6).map(lambda cents: cents / 100))
RUNS = st.lists(st.tuples(VALUES, st.integers(0, 14), st.integers(1, 8)), min_size=1, max_size=60)


def rows_of(runs):
    values, holders, counts = map(np.array, zip(*runs, strict=True))
    return values.astype(float).repeat(counts), holders.repeat(counts)[:, None]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(RUNS)
def test_a_common_value_has_five_rows_and_two_holders(runs):
    column, holders = rows_of(runs)
    counts = Counter(column)
    wanted = sorted(own for own in counts if counts[own] >= 5 and len(set(holders[column == own, 0])) > 1)
    values, found = common_values(np.append(column, np.nan), np.vstack([holders, [0]]))
    assert values.tolist() == wanted and found.tolist() == [counts[value] for value in wanted]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(RUNS)
def test_only_common_values_are_exact_and_no_rare_extreme_is_reached(runs):
    column, holders = rows_of(runs)
    common, marginal = common_values(column, holders)[0], Marginal.fit(column, holders)
    ranks = RankTransform()
    ranks.fit([marginal])
    for starts, lengths in ((ranks.starts.numpy(), ranks.lengths.numpy()), marginal.steps(exact=False)[:2]):
        assert np.isin(starts[lengths == 0], common).all() and (lengths >= 0).all()
        if len(marginal.knots) and marginal.knots[-1] - marginal.knots[0] < np.ptp(column):
            assert starts.min() > column.min() or column.min() in common
            assert (starts + lengths).max() < column.max() or column.max() in common


@pytest.mark.parametrize("wobble", [0, 0.01], ids=["equal", "nearly equal"])
def test_one_holders_many_rows_make_no_peak(wobble):
    random = np.random.default_rng(0)
    column = np.append(random.uniform(0, 1000, 500), 400 + wobble * np.arange(100))
    drawn = Marginal.fit(column, np.minimum(np.arange(600), 500)[:, None]).quantiles(EVEN)
    assert (np.abs(drawn - 400) < 10).mean() < 0.04  # 2% by the others alone, and 18% of the rows


def test_the_greatest_value_has_no_say():
    column = np.random.default_rng(0).lognormal(size=200)
    knots = [Marginal.fit(np.append(column, greatest)).knots for greatest in (1e3, 1e9)]
    assert np.array_equal(*knots)


def test_a_spike_keeps_its_share_and_the_rest_its_shape():
    random = np.random.default_rng(0)
    column = np.where(random.random(5000) < 0.8, 0, random.lognormal(3, 1, 5000))
    drawn = Marginal.fit(column).quantiles(EVEN)
    assert (drawn == 0).mean() == pytest.approx((column == 0).mean(), abs=1e-3)
    assert np.quantile(drawn, [0.85, 0.9, 0.99]) == pytest.approx(
        np.quantile(column, [0.85, 0.9, 0.99]), 0.05
    )


def test_a_few_holders_keep_their_own_ranges():
    machines = np.arange(900) % 3
    column = 100 * machines + np.random.default_rng(0).random(900)
    assert (Marginal.fit(column, machines[:, None]).quantiles(EVEN) % 100 < 1).mean() > 0.98


def test_one_holders_outlying_value_is_no_placeholder():
    column, people = np.append(np.arange(50.0), [99_999] * 6), np.arange(56)[:, None]
    assert find_placeholder(column, False, people) == 99_999
    assert find_placeholder(column, False, people.clip(max=50)) is None
