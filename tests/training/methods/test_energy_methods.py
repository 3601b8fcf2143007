"""What makes each Boltzmann machine that machine, against sums over every state and against controls."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import kstest
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from latentry.api.errors import InvalidOption
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.features.categories import CategoriesKind
from latentry.training.layers.boltzmann import (
    BernoulliUnits,
    BoltzmannMachine,
    GaussianUnits,
    MixedUnits,
    SoftmaxUnits,
)
from support.samples import ratings


def bits(count):
    """Every binary vector of length `count`."""
    return np.array(list(itertools.product([0, 1], repeat=count)), np.float32)


def random_machine(visible, hidden=3):
    """An RBM with these visible units and seeded random weights."""
    generator = torch.Generator().manual_seed(0)
    machine = BoltzmannMachine(visible, BernoulliUnits(torch.full((hidden,), 0.5))).requires_grad_(False)
    for weights in machine.parameters():
        weights.normal_(0, 0.8, generator=generator)
    return machine


@pytest.fixture(scope="module")
def bars():
    """3x3 images whose rows or whose columns are each all on or all off: 14 of the 512 that there are."""
    random = np.random.default_rng(0)
    stripes = random.integers(2, size=(600, 3, 1)).repeat(3, 2)
    return 255 * np.where(random.random((600, 1, 1)) < 0.5, stripes, stripes.swapaxes(1, 2)).astype(np.uint8)


def enumerated(fitted):
    """The held-out rows' mean log p(v), from the energy of every pair of states."""
    machine = fitted.method.machine
    weight, b, c = (
        each.detach().numpy() for each in (machine.weight, machine.visible_bias, machine.hidden_bias)
    )
    hidden = bits(len(c)) - 0.5

    def log_weights(pixels):
        visible = pixels - machine.visible.centre.numpy()
        return logsumexp((visible @ b)[:, None] + hidden @ c + visible @ weight.T @ hidden.T, axis=1)

    return log_weights(fitted.held_out / 255).mean() - logsumexp(log_weights(bits(9)))


@pytest.mark.parametrize("chains", [{"persistent": False, "k": 3}, {"restarts": 0}, {}])
def test_the_exact_likelihood_rises(fit, bars, chains):
    fits = [fit(bars, "rbm", latent=8, clusters=2, epochs=epochs, **chains) for epochs in (0.1, 12, 40)]
    start, middle, end = map(enumerated, fits)
    assert start == pytest.approx(9 * np.log(0.5), abs=0.2)  # what independent pixels would give
    assert start + 0.5 < middle < end - 0.3
    assert fits[-1].metrics["log_likelihood"] == pytest.approx(end, abs=1e-3)


def test_the_density_of_a_number_and_a_category_sums_to_one():
    categories = CategoriesKind([3])
    categories.fit(torch.tensor([[0.0], [1], [1], [2]]))
    machine = random_machine(MixedUnits([GaussianUnits(1), SoftmaxUnits(categories)]))
    numbers = torch.arange(-20, 20, 0.01).repeat_interleave(3)[:, None]
    states = torch.cat([numbers, torch.eye(3).repeat(4000, 1) - categories.shares], 1)
    assert 0.01 * float(machine.log_likelihood(states).exp().sum()) == pytest.approx(1, abs=1e-3)


def test_chains_from_given_noise_reach_the_machines_own_distribution():
    machine, count = random_machine(BernoulliUnits(torch.full((4,), 0.3))), 20_000
    states = torch.tensor(bits(4)) - 0.3
    noise = torch.randn(count, machine.units, generator=torch.Generator().manual_seed(1))
    reached = torch.cdist(
        machine.run_chain(torch.full((count, 3), 9.0), noise, 30), machine.up(states)
    ).argmin(1)
    shares = reached.bincount(minlength=16) / count
    assert float((shares - machine.log_likelihood(states).exp()).abs().sum()) / 2 < 0.02


def test_gaussian_units_draw_from_their_gaussian():
    units, shares = GaussianUnits(1).requires_grad_(False), torch.linspace(0, 1, 5001)[:, None]
    drawn = units.sample(torch.full_like(shares, 3), shares)
    assert kstest(((drawn - 3) / units.deviation)[:, 0], "norm").statistic < 0.005


def test_samples_are_digits_of_the_asked_class(fit, digits, tmp_path):
    np.savez(tmp_path / "digits.npz", images=digits, labels=(labels := load_digits().target))
    fitted = fit(tmp_path / "digits.npz", "rbm", label=["labels"], condition="labels", clusters=2, epochs=20)
    judge = SVC().fit(digits.reshape(-1, 64), labels)
    assert np.mean([judge.predict(fitted.generate(30, digit)) == digit for digit in range(10)]) > 0.75


def test_a_tables_gaps_are_filled_and_its_samples_hang_together(fit, customers):
    fitted = fit(customers, "rbm", label=["group"], clusters=3, epochs=30)
    whole = customers.dropna()
    holed = fitted.schema.encode(whole.assign(spend=np.nan)).values
    filled = fitted.run("denoise", holed)["outputs"][:, fitted.schema.names.index("spend")]
    assert np.std(filled - whole.spend) < 0.35 * whole.spend.std()
    made = pd.DataFrame(fitted.schema.to_json(fitted.generate(500), "objects"))
    assert made.plan.value_counts(normalize=True).min() > 0.2
    assert np.mean(made.active == (made.plan != "free")) > 0.95
    assert made.spend.corr(made.visits) > 0.85


@pytest.mark.parametrize("method", ["rbm", "dbn"])
def test_pixels_may_be_gaussian_and_numbers_bernoulli(fit, digits, customers, method):
    for data, visible in ((digits[:400], "gaussian"), (customers[["spend", "visits"]], "bernoulli")):
        fitted = fit(data, method, visible=visible, clusters=2, epochs=20)
        assert fitted.metrics["loss"] < 0.6 * fitted.metrics["baseline_loss"]


def test_the_noise_does_not_grow_with_the_gibbs_steps_that_the_graph_takes(fit, bars):
    short, long = (
        fit(bars, "rbm", hidden=[6], clusters=2, epochs=5, sample_steps=steps) for steps in (1, 200)
    )
    assert short.codes().shape[1] == 6
    assert short.network.layouts() == long.network.layouts()
    assert not np.allclose(short.generate(20), long.generate(20))
    check_parity(long.network, export(long.network), long.held_out[:48].astype(np.float32))


def test_hidden_and_latent_must_agree(fit, bars):
    with pytest.raises(InvalidOption, match="hidden=6 contradicts latent=8"):
        fit(bars, "rbm", hidden=[6], latent=8)


def test_a_dbns_two_numbers_separate_digits_better_than_pcas_and_than_with_no_rbms(fit, digits):
    def accuracy(method, **options):
        codes = fit(digits, method, latent=2, clusters=2, **options).codes()
        return cross_val_score(KNeighborsClassifier(), codes, load_digits().target, cv=3).mean()

    stacked = accuracy("dbn", epochs=15)
    assert stacked > accuracy("pca") + 0.1
    assert stacked > accuracy("dbn", epochs=15, pretraining=0) + 0.05


@pytest.fixture(scope="module")
def films(fit):
    """A model of nine tenths of some ratings, those, and the others."""
    lines = ratings()
    test = lines.sample(frac=0.1, random_state=0)
    return fit(lines.drop(test.index), "rbm-cf", clusters=2, hidden=[16]), lines.drop(test.index), test


def test_rbm_cf_predicts_ratings_better_than_user_and_item_biases(films):
    fitted, training, test = films
    predicted = fitted.run("denoise")["outputs"][
        test.userId, test.movieId.astype(str).map(fitted.schema.item_index)
    ]
    pairs = OneHotEncoder().fit(training[["userId", "movieId"]])
    biases = RidgeCV([1, 3, 10]).fit(pairs.transform(training[["userId", "movieId"]]), training.rating)
    baseline = biases.predict(pairs.transform(test[["userId", "movieId"]]))
    assert np.std(predicted - test.rating) < 0.8 * np.std(baseline - test.rating)


def test_rbm_cfs_measure_is_of_what_is_served_when_one_rating_is_left_out(films):
    fitted, misses = films[0], []
    for row in fitted.held_out:
        (given,) = np.nonzero(~np.isnan(row))
        rest = np.where(given[:, None] == np.arange(len(row)), np.nan, row)
        misses += list(fitted.run("denoise", rest)["outputs"][np.arange(len(given)), given] - row[given])
    assert fitted.metrics["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(misses))), rel=1e-3)
