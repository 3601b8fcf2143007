"""`aae` and `vae-gan` against the methods that they add a discriminator to, and a GAN that collapses."""

import numpy as np
import pytest
import torch
from scipy.linalg import eigvals

from latentry.api.errors import TrainingFailed
from latentry.data.readers.training_set import load_dataset
from latentry.models.recipe import Recipe
from latentry.training.fitting import fit_network
from latentry.training.methods.aae import normal_mmd


def test_the_closed_form_mmd_equals_one_against_many_draws():
    generator = torch.Generator().manual_seed(0)
    codes, draws = torch.rand(300, 3, generator=generator) * 2, torch.randn(3000, 3, generator=generator)

    def kernel(distances):
        return (-distances.square() / 3).exp().mean()

    sampled = kernel(torch.pdist(codes)) - 2 * kernel(torch.cdist(codes, draws)) + kernel(torch.pdist(draws))
    assert float(normal_mmd(codes)) == pytest.approx(float(sampled), abs=0.01)
    assert abs(normal_mmd(draws)) < 0.001


def test_aae_codes_match_the_prior_better_than_an_aes_even_standardised(fit, digits):
    own, plain = (fit(digits, method, latent=4, epochs=50, clusters=2) for method in ("aae", "ae"))
    codes = plain.codes()
    standardised = normal_mmd(torch.tensor((codes - codes.mean(0)) / codes.std(0)))
    assert normal_mmd(torch.tensor(own.codes())) < standardised / 2
    assert own.metrics["loss"] < 0.5 * own.metrics["baseline_loss"]


def test_vae_gan_samples_are_nearer_the_real_ones_than_a_vaes(fit, digits):
    def frechet(method):
        model = fit(digits, method, epochs=25, clusters=2)
        made, real = model.generate(2000) / 255, model.rows / 255
        one, other = np.cov(made.T), np.cov(real.T)
        shared = np.sqrt(eigvals(one @ other).real.clip(0)).sum()
        return np.square(made.mean(0) - real.mean(0)).sum() + np.trace(one + other) - 2 * shared

    assert frechet("vae-gan") < 0.7 * frechet("vae")


@pytest.mark.parametrize(("epochs", "rate"), [(5, 1e-6), (1, 1)])
def test_a_generator_that_makes_one_row_is_a_failure_with_a_fix(fit, digits, epochs, rate):
    with pytest.raises(TrainingFailed, match=r"collapsed.*more epochs"):
        fit(digits, "gan", epochs=epochs, learning_rate=rate, clusters=2)


def test_a_fit_too_short_to_spread_the_generator_gets_a_warning(digits, progress):
    recipe = Recipe(method="gan", options={"epochs": 1, "clusters": 2})
    fit_network(load_dataset(digits[:100], recipe), recipe, progress)
    assert any("too few steps" in note for note in progress.notes)
