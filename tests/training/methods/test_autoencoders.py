"""What sets each unsupervised autoencoder apart from a plain one."""

import numpy as np
import pytest
import torch

from latentry.api.errors import InvalidOption
from latentry.training.data import augment
from latentry.training.features import Cells
from latentry.training.layers.jacobians import contraction_ratio

SMALL = {"clusters": 2, "hidden": [64], "latent": 8, "epochs": 30}


@pytest.fixture(scope="module")
def plain(fit, digits):
    """A plain autoencoder of the digits, as the control."""
    return fit(digits, "ae", **SMALL)


def held_out_cells(model):
    """The features of the model's held-out rows."""
    return model.method.kind.cells(torch.tensor(model.held_out), maybe_missing=False)


@pytest.mark.parametrize(("penalty", "zeros"), [("l1", 0.75), ("kl", 0.75), ("topk", 0.75), ("weights", 0.5)])
def test_sparse_codes_are_mostly_exact_zeros_and_few_units_are_dead(fit, digits, penalty, zeros):
    model = fit(digits, "sparse-ae", penalty=penalty, latent=96, epochs=20, clusters=2)
    fired = model.codes(model.held_out) != 0
    assert 1 - fired.mean() > zeros and fired.any(0).mean() > 0.9
    assert model.metrics["active_units"] == pytest.approx(fired.sum(1).mean(), abs=0.01)
    assert model.metrics["loss"] < 0.3 * model.metrics["baseline_loss"]
    assert ((model.method.atoms == 0).float().mean() > 0.2) == (penalty == "weights")


def test_topk_alone_keeps_exactly_k_units_of_an_overcomplete_code_even_for_an_empty_row(fit, customers):
    model = fit(customers, "sparse-ae", topk=3, epochs=20, clusters=2)
    codes = model.codes(np.vstack([model.rows, np.full_like(model.rows[:1], np.nan)]))
    assert model.method.options.penalty == "topk" and codes.shape[1] > model.method.kind.width
    assert set((codes != 0).sum(1)) == {3} and model.metrics["dead_units"] < 0.1


def test_units_fire_at_the_rate_that_kl_is_given(fit, digits):
    rates = (fit(digits, "sparse-ae", rate=0.3, latent=32, epochs=20, clusters=2).codes() != 0).mean(0)
    assert np.abs(rates - 0.3).max() < 0.1


def test_a_masked_autoencoder_fills_a_hole_better_than_the_mean_and_a_plain_one(fit, digits, plain):
    model = fit(digits, "masked-ae", **SMALL)
    clean, hole = model.held_out.astype(np.float32), np.arange(64) // 8 < 3
    filled = [each.run("denoise", np.where(hole, np.nan, clean))["outputs"] for each in (model, plain)]
    ours, *others = (np.square(guess - clean)[:, hole].mean() for guess in (*filled, model.rows.mean(0)))
    assert ours < 0.95 * min(others)
    assert model.metrics["loss"] < 0.5 * model.metrics["baseline_loss"]


def test_a_masked_autoencoders_loss_is_on_hidden_cells_only(fit):
    """Independent columns can be copied but not guessed, so that loss cannot fall under their variance."""
    rows = np.random.default_rng(0).normal(size=(2000, 4))
    method = fit(rows, "masked-ae", **SMALL | {"epochs": 10}).method
    guesses = method.filler(method.encode(method.kind.cells(torch.tensor(rows))))
    assert guesses.std() < 0.2


def test_patches_are_whole_squares_in_every_channel(fit):
    images = np.random.default_rng(0).integers(256, size=(40, 7, 11, 3), dtype=np.uint8)
    kind = fit(images, "pca", latent=2, clusters=2).method.kind
    torch.manual_seed(0)
    shown = augment.hide_patches(kind, Cells(torch.ones(500, 231)), torch.full((500, 1), 0.4), 3)
    given = shown.observed.view(500, 7, 11, 3)
    assert torch.equal(shown.features, shown.observed) and (given == given[..., :1]).all()
    assert given.mean() == pytest.approx(0.6, abs=0.03)
    for axis in (1, 2):
        edges = given.diff(dim=axis).movedim(axis, 0).flatten(1).any(1).nonzero()[:, 0]
        assert set(edges.diff().tolist()) == {3}


@pytest.mark.parametrize(
    "options",
    [{}, {"shallow": True, "hidden": "auto"}, {"backbone": "conv", "hidden": [8], "epochs": 15}],
    ids=str,
)
def test_a_contractive_encoder_has_a_lower_contraction_ratio_than_a_plain_one(fit, digits, plain, options):
    model = fit(digits, "contractive-ae", **SMALL | options)
    control = contraction_ratio(plain.method.encoder, held_out_cells(plain).features)
    assert model.metrics["contraction_ratio"] < 0.9 * control
    assert model.metrics["loss"] < 0.7 * model.metrics["baseline_loss"]


def test_a_contractive_encoder_of_large_colour_images_learns_within_a_few_steps(fit, digits):
    images = np.stack([digits[:40].repeat(9, 1).repeat(9, 2)] * 3, 3)
    model = fit(images, "contractive-ae", hidden=[8, 8, 8, 8], epochs=5, batch_size=8, clusters=2)
    assert model.codes().std(0).mean() > 0.03  # the noise that its decoder learns to bear


def test_the_second_order_flattens_the_jacobian(fit, digits):
    def curvature(**options):
        model = fit(digits, "contractive-ae", **SMALL, **options)
        rows = held_out_cells(model).features[:100]
        nearby = rows + 0.1 * torch.randn(rows.shape, generator=torch.Generator().manual_seed(0))
        here, there = (
            torch.autograd.functional.jacobian(lambda x: model.method.encoder(x).sum(0), at)
            for at in (rows, nearby)
        )
        return (here - there).norm() / here.norm()

    assert curvature(order=2, curvature=30) < 0.8 * curvature()


def test_a_relational_autoencoder_keeps_the_large_dot_products_better_than_a_plain_one(fit, digits, plain):
    model = fit(digits, "relational-ae", **SMALL)
    rebuilt = (each.run("reconstruct", model.held_out)["outputs"] for each in (model, plain))
    true, ours, theirs = (
        np.triu((rows / 255 @ rows.T / 255 - model.method.options.threshold).clip(min=0), 1)
        for rows in (model.held_out, *rebuilt)
    )
    assert np.square(ours - true).mean() < 0.85 * np.square(theirs - true).mean()


@pytest.mark.parametrize("layers", ["plain", "denoising", "contractive"])
@pytest.mark.parametrize("backbone", ["mlp", "conv"])
def test_a_stack_starts_lower_than_a_random_net_and_fine_tuning_improves_on_it(fit, digits, layers, backbone):
    hidden = [64, 32] if backbone == "mlp" else [8, 8]
    options = SMALL | {"hidden": hidden, "epochs": 24, "learning_rate": 0.01, "batch_size": 64}
    stages = fit(digits[:500, :7, :5], "stacked-ae", layers=layers, backbone=backbone, **options).metrics[
        "stages"
    ]
    assert stages["final"] < 0.98 * stages["stacked"] < 0.95 * stages["untrained"]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("sparse-ae", {"topk": 9, "latent": 8}, "topk=9 is more than the code's latent=8"),
        ("sparse-ae", {"topk": 2, "penalty": "l1"}, "topk does nothing with penalty=l1"),
        ("sparse-ae", {"topk": 2, "strength": 2}, "strength does nothing with penalty=topk"),
        ("masked-ae", {"patch": 8}, "would hide the whole of a 8x8 image"),
        ("contractive-ae", {"shallow": True, "hidden": [8]}, "leave out hidden"),
        ("contractive-ae", {"batch_size": 1}, "batch_size of at least 2"),
        ("contractive-ae", {"curvature": 2}, "needs order=2"),
        ("relational-ae", {"batch_size": 2}, "batch_size of at least 4"),
        ("relational-ae", {"threshold": 64}, "leaves no two rows related"),
        ("stacked-ae", {"finetune": "labels"}, "--label"),
        ("stacked-ae", {"label_weight": 2}, "finetune=labels"),
    ],
)
def test_an_impossible_option_is_refused(fit, digits, method, options, message):
    with pytest.raises(InvalidOption, match=message):
        fit(digits[:100], method, **options)


def test_a_table_has_no_patches(fit, customers):
    with pytest.raises(InvalidOption, match="patch needs images"):
        fit(customers, "masked-ae", patch=2)


@pytest.mark.parametrize("kind", ["sparse", "masked", "contractive", "relational", "stacked"])
def test_five_rows_are_enough(fit, digits, kind):
    assert np.isfinite(fit(digits[:5], f"{kind}-ae", epochs=3, hidden=[8]).codes()).all()
