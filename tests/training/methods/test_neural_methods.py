"""What makes each neural method that method, against its control."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles
from scipy.ndimage import median_filter
from sklearn.datasets import load_digits
from sklearn.svm import SVC

SMALL = {"clusters": 2, "hidden": [128]}


@pytest.fixture(scope="module")
def plain_ae(fit, digits):
    """A plain autoencoder of the digits, as the control."""
    return fit(digits, "ae", latent=16, epochs=35, **SMALL)


@pytest.fixture(scope="module")
def classifier(digits):
    """A classifier of digits, to judge generated ones."""
    return SVC().fit(digits.reshape(-1, 64), load_digits().target)


@pytest.fixture(scope="module")
def labelled_digits(digits, tmp_path_factory):
    """An .npz file of the digits and their labels."""
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    np.savez(path, images=digits, labels=load_digits().target)
    return path


@pytest.mark.parametrize("tied", [False, True])
def test_a_linear_autoencoder_recovers_pcas_subspace(fit, digits, tied):
    linear = fit(digits, "ae", linear=True, tied=tied, latent=4, epochs=80, learning_rate=0.02, clusters=2)
    axes = fit(digits, "pca", latent=4, clusters=2).method.axes.numpy()
    directions = linear.method.decoder(torch.eye(4)) - linear.method.decoder(torch.zeros(4, 4))
    assert subspace_angles(directions.detach().numpy().T, axes.T).max() < 0.1


@pytest.mark.parametrize("options", [{}, {"tied": True}, {"backbone": "conv", "hidden": [8, 16]}], ids=str)
def test_a_deep_autoencoder_beats_pca_at_the_same_code_size(fit, digits, options):
    deep = fit(digits, "ae", latent=3, epochs=40, clusters=2, **options)
    assert deep.metrics["loss"] < 0.9 * fit(digits, "pca", latent=3, clusters=2).metrics["loss"]


def test_tied_weights_are_the_same_weights(fit, digits):
    method = fit(digits, "ae", tied=True, epochs=1, **SMALL).method
    assert method.decoder[0].weight is method.encoder[2].weight
    assert method.decoder[2].weight is method.encoder[0].weight


@pytest.mark.parametrize("noise", ["gaussian", "masking", "salt-and-pepper"])
def test_a_denoising_autoencoder_beats_a_plain_one_and_a_median_filter(fit, digits, plain_ae, noise):
    model = fit(digits, "denoising-ae", noise=noise, latent=16, epochs=35, **SMALL)
    clean, random = model.held_out.astype(np.float32), np.random.default_rng(0)
    hit = random.random(clean.shape) < 0.25
    noisy = {
        "gaussian": (clean + random.normal(0, 80, clean.shape)).clip(0, 255),
        "masking": np.where(hit, 0, clean),
        "salt-and-pepper": np.where(hit, random.choice([0.0, 255.0], clean.shape), clean),
    }[noise]
    filtered = median_filter(noisy.reshape(-1, 8, 8), size=(1, 3, 3)).reshape(-1, 64)
    ours, plain = (each.run("denoise", noisy)["outputs"] for each in (model, plain_ae))
    error = [np.square(cleaned - clean).mean() for cleaned in (ours, plain, filtered)]
    assert error[0] < 0.85 * min(error[1:])


def test_the_default_method_fills_a_gap_from_the_other_columns(fit, customers):
    model = fit(customers, "denoising-ae", label=["group"], epochs=60, clusters=3)
    rows = model.held_out[~np.isnan(model.held_out).any(1)]
    holed = rows.copy()
    holed[:, :2] = np.nan
    filled = model.run("denoise", holed)["outputs"]
    assert (filled[:, 0] == rows[:, 0]).all()
    # The plan alone leaves a deviation of 10 in spend; the visits explain most of that.
    assert np.sqrt(np.square(filled[:, 1] - rows[:, 1]).mean()) < 8


def test_a_vaes_bounds_are_ordered_and_beta_switches_units_off(fit, digits):
    loose, tight = (fit(digits, "vae", latent=12, beta=beta, epochs=40, **SMALL) for beta in (0.1, 2))
    assert 0 < loose.metrics["nll"] < -loose.metrics["elbo"]
    assert loose.metrics["active_units"] > tight.metrics["active_units"] > 0
    assert loose.metrics["loss"] < tight.metrics["loss"]


def test_a_vaes_likelihood_is_near_the_true_one_of_a_known_gaussian(fit):
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 1)) + 0.5 * random.normal(size=(3000, 4))
    model = fit(rows, "vae", latent=2, epochs=25, **SMALL)
    held_out = model.method.kind.cells(torch.tensor(model.held_out)).features.double()
    truth = torch.distributions.MultivariateNormal(
        torch.zeros(4).double(), (0.8 + 0.2 * torch.eye(4)).double()
    )
    assert model.metrics["nll"] == pytest.approx(float(-truth.log_prob(held_out).mean()), abs=0.1)


def test_a_gan_covers_all_eight_modes_of_a_ring(fit):
    random = np.random.default_rng(0)
    angles = np.arange(8) * np.pi / 4
    modes = 2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    rows = modes[random.integers(8, size=2000)] + random.normal(0, 0.05, (2000, 2))
    samples = fit(rows, "gan", epochs=75, clusters=2).generate(2000)
    distances = np.linalg.norm(samples[:, None] - modes, axis=2)
    near = distances.min(1) < 0.3
    assert near.mean() > 0.7
    assert np.bincount(distances.argmin(1)[near], minlength=8).min() > 0.05 * 2000


def test_a_gan_covers_all_ten_digits_and_its_encoder_inverts_it(fit, digits, classifier):
    model = fit(digits, "gan", epochs=40, clusters=2)
    assert np.bincount(classifier.predict(model.generate(1000)), minlength=10).min() >= 40
    assert model.metrics["loss"] < 0.5 * model.metrics["baseline_loss"]


@pytest.mark.parametrize(("method", "epochs"), [("vae", 35), ("gan", 40), ("ae", 25)])
def test_a_conditional_generator_draws_the_class_that_is_asked_for(
    fit, labelled_digits, classifier, method, epochs
):
    model = fit(labelled_digits, method, condition="labels", epochs=epochs, clusters=2)
    right = [np.mean(classifier.predict(model.generate(50, digit)) == digit) for digit in range(10)]
    assert np.mean(right) > 0.85
    assert len(set(classifier.predict(model.generate(300)))) == 10


def test_any_class_is_drawn_as_often_as_it_was_seen(fit):
    random = np.random.default_rng(0)
    rare = random.random(1000) < 0.1
    frame = pd.DataFrame(
        {"x": 20 * rare + random.normal(size=1000), "y": random.normal(size=1000), "rare": rare}
    )
    model = fit(frame, "pca", label=["rare"], condition="rare")
    assert (model.generate(4000)[:, 0] > 10).mean() == pytest.approx(0.1, abs=0.03)
    assert (model.generate(200, condition=1)[:, 0] > 10).all()
