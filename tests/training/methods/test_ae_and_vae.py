"""The residual backbone, whitened gradients, and the options of `ae` and `vae` for long fits on images."""

import itertools

import numpy as np
import pytest
import torch

from latentry.api.errors import InvalidOption
from latentry.training.data.augment import random_binarisation, random_shift
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.features import Cells
from latentry.training.methods import ae, autoencoder
from latentry.training.trainer import loop
from latentry.training.trainer.optimiser import Whitener

BRIEF = {"epochs": 1, "clusters": 2}


@pytest.fixture(scope="module")
def colours(fit):
    """The kind and the cells of 7x9 colour images with a few gaps."""
    random = np.random.default_rng(0)
    model = fit(random.integers(256, size=(60, 7, 9, 3), dtype=np.uint8), "pca", latent=2, clusters=2)
    rows = np.where(random.random(model.rows.shape) < 0.05, np.nan, model.rows)
    return model.method.kind, model.method.kind.cells(torch.tensor(rows))


def pixels_of(kind, cells):
    """Features as images from 0 to 1, with NaN for a missing pixel."""
    return (
        (cells.features + kind.mean).masked_fill(cells.observed == 0, torch.nan).view(-1, *kind.shape).numpy()
    )


def test_a_shift_moves_whole_pixels_with_their_colours_and_gaps(colours):
    kind, cells = colours
    torch.manual_seed(0)
    padded = np.pad(pixels_of(kind, cells), ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    moved = pixels_of(kind, random_shift(kind, cells, 1))
    matches = np.array(
        [
            np.isclose(padded[:, down : down + 7, across : across + 9], moved, atol=1e-6, equal_nan=True)
            for down, across in itertools.product(range(3), repeat=2)
        ]
    ).all((2, 3, 4))
    assert (matches.sum(0) == 1).all()
    assert matches.any(1).all()


def test_a_binarised_pixel_is_white_as_often_as_it_is_bright(colours):
    kind, cells = colours
    torch.manual_seed(0)
    first = cells.take(torch.zeros(2000, dtype=torch.long))
    drawn = pixels_of(kind, random_binarisation(kind, first))
    assert np.nanmax(abs(drawn - drawn.round())) < 1e-6
    np.testing.assert_allclose(drawn.mean(0), pixels_of(kind, first)[0], atol=0.05)


def test_whitening_levels_a_gradients_strong_directions_and_survives_a_zero_one():
    torch.manual_seed(0)
    weights, scales = torch.nn.Parameter(torch.zeros(200, 64)), torch.tensor([30.0, 10, 3] + [1] * 61)
    axes, whitener = torch.linalg.qr(torch.randn(64, 64)).Q, Whitener(weights)
    for size in [0] + [1] * 40:
        weights.grad = size * torch.randn(200, 64) * scales @ axes
        whitener.whiten()
    lengths = (weights.grad @ axes.T).norm(dim=0)
    assert lengths.max() < 2 * lengths.min()


def test_whitening_lowers_the_loss_of_a_short_fit(fit, digits, monkeypatch):
    def loss():
        return fit(digits, "ae", hidden=[128], latent=16, epochs=6, clusters=2).metrics["loss"]

    plain = loss()
    monkeypatch.setattr(loop, "_LARGE", 0)
    monkeypatch.setattr(loop, "has_bfloat16", lambda _: False)
    assert loss() < 0.9 * plain


@pytest.mark.parametrize("method", ["ae", "vae"])
def test_a_residual_network_learns_and_exports(fit, digits, method):
    model = fit(digits, method, backbone="residual", hidden=[32, 48], latent=8, epochs=30, clusters=2)
    assert model.metrics["loss"] < 0.7 * model.metrics["baseline_loss"]
    check_parity(model.network, export(model.network), model.held_out.astype(np.float32))


@pytest.mark.parametrize(
    ("rows", "options", "backbone"),
    [(200, {}, "residual"), (50, {}, "mlp"), (200, {"hidden": [16]}, "mlp"), (200, {"tied": True}, "mlp")],
)
def test_ample_images_get_a_residual_network_and_the_choice_is_recorded(
    fit, digits, monkeypatch, rows, options, backbone
):
    monkeypatch.setattr(autoencoder, "_RESIDUAL_ROWS", 100)
    assert fit(digits[:rows], "ae", **BRIEF, **options).method.options.backbone == backbone


def test_a_few_colour_images_get_convolutions(fit):
    images = np.random.default_rng(0).integers(256, size=(20, 20, 18, 3), dtype=np.uint8)
    assert fit(images, "ae", **BRIEF).method.options.backbone == "conv"


@pytest.mark.parametrize(("epochs", "latent", "shifts"), [(20, 16, 17), (19, 16, 0), (20, 8, 0)])
def test_only_a_long_fit_with_room_in_its_codes_shifts_by_default(fit, monkeypatch, epochs, latent, shifts):
    reaches = []
    monkeypatch.setattr(ae, "random_shift", lambda _, cells, reach: reaches.append(reach) or cells)
    images = np.random.default_rng(0).integers(256, size=(40, 16, 16), dtype=np.uint8)
    fit(images, "ae", backbone="residual", hidden=[16], latent=latent, epochs=epochs, clusters=2)
    assert reaches == [1] * shifts


@pytest.mark.parametrize("options", [{}, {"binarise": True, "importance_samples": 4}], ids=str)
def test_a_vaes_probabilities_of_all_small_images_sum_to_one(fit, options):
    random = np.random.default_rng(0)
    images = random.random((600, 1, 1)) * 215 + random.integers(40, size=(600, 2, 2))
    model = fit(images.astype(np.uint8), "vae", hidden=[16], latent=2, epochs=25, clusters=2, **options)
    method, every = model.method, torch.tensor(list(itertools.product([0.0, 1.0], repeat=4)))
    torch.manual_seed(0)
    with torch.no_grad():
        elbo, log_likelihood = method.bounds(Cells(every - method.kind.mean), 300)
    assert elbo.exp().sum() < log_likelihood.exp().sum() == pytest.approx(1, abs=0.05)
    # The reported figure is that of black and white draws of the grey images.
    shares = torch.tensor(model.held_out[:, None] / 255)
    chances = (every * shares + (1 - every) * (1 - shares)).prod(2)
    assert model.metrics["nll"] == pytest.approx(-float((chances * log_likelihood).sum(1).mean()), abs=0.2)


@pytest.mark.parametrize(
    ("method", "is_table", "options", "complaint"),
    [
        ("ae", True, {"shift": 1}, "Only images can be shifted"),
        ("vae", True, {"binarise": True}, "Only images can be binarised"),
        ("ae", False, {"shift": 8}, "lower shift"),
        ("ae", False, {"tied": True, "backbone": "residual"}, "use backbone=mlp"),
        ("ae", False, {"backbone": "residual", "hidden": [4096] * 3}, "million weights"),
    ],
)
def test_an_impossible_option_is_refused(fit, digits, customers, method, is_table, options, complaint):
    with pytest.raises(InvalidOption, match=complaint):
        fit(customers if is_table else digits[:50], method, **options)
