"""The residual backbone, and the options of `ae` and `vae` for long fits on images."""

import itertools

import numpy as np
import pytest
import torch

from latentry.api.errors import InvalidOption
from latentry.training.export.graphs import export
from latentry.training.export.parity import check_parity
from latentry.training.features import Cells
from latentry.training.methods import ae, autoencoder

BRIEF = {"epochs": 1, "clusters": 2}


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
