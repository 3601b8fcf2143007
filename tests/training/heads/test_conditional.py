"""The conditional model on its own: its ranks, its distributions, and what it is shown."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.training.data.examples import Examples
from latentry.training.features.marginals import Marginal
from latentry.training.heads.budget import TrainingBudget
from latentry.training.heads.conditional.fit import fit_conditional
from latentry.training.heads.conditional.masks import Mask, Masks
from latentry.training.heads.conditional.model import ConditionalModel
from latentry.training.heads.conditional.ranks import RankTransform
from latentry.training.heads.conditional.sampling import noise_width, sample
from latentry.training.progress import SilentProgress
from latentry.training.structure.derived import HeadColumn

BILL, PAID, RATING, KIND = range(4)


def bills(count, seed):
    """A bill, a payment that is 0, the bill itself or a part of it, a rating from 1 to 5, and a category."""
    random = np.random.default_rng(seed)
    kind, bill = random.integers(3, size=count), random.lognormal(4, 1, count).round(2)
    paid = np.choose(kind, [0, bill, (bill * random.random(count)).round(2)])
    return torch.tensor(np.column_stack([bill, paid, random.integers(1, 4, count) + kind, kind]))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    model = ConditionalModel([HeadColumn((0,)), HeadColumn((1,)), HeadColumn((2,)), HeadColumn((3,), 3)])
    with torch.no_grad():
        fit_conditional(
            model, Examples.of(None, bills(1500, 0)), bills(300, 1), TrainingBudget(SilentProgress())
        )
    return model


def draw(model, count, cells=None):
    given = None if cells is None else torch.tensor([cells], dtype=torch.float64).expand(count, -1)
    return sample(model, torch.randn(count, noise_width(model), generator=torch.manual_seed(0)), given)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 600), st.integers(0, 6), st.sampled_from([0, 1.7e9, -1e-3]))
def test_scores_rise_with_the_values_and_lead_back_to_them(seed, rows, decimals, offset):
    random = np.random.default_rng(seed)
    column = offset + (random.lognormal(0, 1, rows) * (random.random(rows) < 0.7)).round(decimals)
    ranks, marginal = RankTransform(), Marginal.fit(column)
    assert ranks.fit([marginal]).isfinite().all()
    values = torch.tensor(np.sort(np.r_[column, -1e300, 1e300]))[None]

    ranked = ranks(values, ranks.all_columns)

    assert ranked.scores.isfinite().all() and (ranked.scores.diff() > -1e-5).all()
    assert (ranked.marginals > 0).all() and (ranked.half_widths > 0).all()
    is_exact = ranked.classes < ranks.exact.shape[1]
    assert ranks.exact[0, ranked.classes[is_exact]].equal(values[is_exact])
    back = ranks.inverse(ranked.scores, ranks.all_columns)
    assert back.min() >= marginal.low - 1e-6 and back.max() <= marginal.high + 1e-6


def test_a_discrete_numbers_probabilities_are_the_shares_that_are_drawn(model):
    rows = torch.tensor([[50.0, 50.0, rating, 1] for rating in range(1, 6)], dtype=torch.float64)
    reading = model.read(rows)
    prediction = model.predict(reading, Mask(reading.is_observed))
    numbers, cells = model.numbers, reading.cells[model.spans[-1]]

    stated = numbers.likelihoods(prediction.mixture, cells, reading.ranked, prediction.seen)[RATING]

    drawn = draw(model, 5000, [50, 50, np.nan, 1])[:, RATING].long().bincount(minlength=6)[1:] / 5000
    torch.testing.assert_close(stated, drawn, atol=0.03, rtol=0)
    assert stated[1:4].sum() > 0.95


def test_samples_repeat_another_cell_where_real_rows_do(model):
    bill, paid, _, kind = draw(model, 3000).T
    assert (paid == bill)[kind == 1].double().mean() > 0.95
    assert (paid == 0)[kind == 0].double().mean() > 0.95
    assert (paid == bill)[kind == 2].double().mean() < 0.1


def test_a_given_cell_informs_the_columns_that_are_drawn_before_it(model):
    rows = draw(model, 1000, [np.nan, 0, np.nan, np.nan])
    assert (rows[:, PAID] == 0).all() and (rows[:, KIND] == 0).double().mean() > 0.9


def test_a_cell_is_never_shown_to_itself(model):
    rows = bills(50, 2)
    changed = rows.clone()
    changed[:, BILL] += 40
    one, other = (
        model.predict(reading := model.read(own), Mask(reading.is_observed)) for own in (rows, changed)
    )
    torch.testing.assert_close(one.mixture.means[BILL], other.mixture.means[BILL], atol=1e-4, rtol=0)
    assert not torch.allclose(one.mixture.means[PAID], other.mixture.means[PAID], atol=0.01)


def test_a_column_goes_missing_with_any_of_its_sources_and_a_missing_cell_is_no_target():
    torch.manual_seed(0)
    masks = Masks([HeadColumn((0,)), HeadColumn((1,)), HeadColumn((1, 0))])
    is_observed = torch.ones(3, 2000, dtype=torch.bool).index_fill(1, torch.arange(100), False)
    (is_shown, is_earlier, _), is_target = masks.draw(is_observed)
    assert is_shown[2].equal(is_shown[0] & is_shown[1]) and 0.1 < is_shown.float().mean() < 0.6
    assert not (is_shown | is_earlier | is_target)[:, :100].any()
