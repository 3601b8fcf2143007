"""The closed-form Jacobians of encoders, against autograd."""

import pytest
import torch
from torch import nn

from latentry.training.features import Cells
from latentry.training.layers.backbones import mlp
from latentry.training.layers.jacobians import (
    contraction_ratio,
    encode_with_vjp,
    leading_tangents,
    squared_jacobian_norms,
)


@pytest.fixture(autouse=True)
def seeded():
    """Seed torch for each test."""
    torch.manual_seed(0)


def by_autograd(encoder, features):
    """The differentiable Jacobian at each row, `(rows, latent, width)`."""
    return torch.stack(
        [torch.autograd.functional.jacobian(encoder, row, create_graph=True) for row in features]
    )


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.SiLU, nn.ReLU])
def test_the_closed_form_of_one_layer_and_its_gradient_equal_autograds(activation):
    encoder, features = nn.Sequential(nn.Linear(6, 9), activation()), 3 * torch.randn(5, 6)
    norms = squared_jacobian_norms(encoder, features)[1], by_autograd(encoder, features).square().sum((1, 2))
    torch.testing.assert_close(*norms)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), encoder[0].weight) for each in norms))


@pytest.mark.parametrize("activation", [nn.Sigmoid, nn.SiLU, nn.ReLU, nn.Tanh])
def test_a_deep_jacobian_and_its_gradient_equal_autograds(activation):
    encoder, features = mlp([6, 9, 7, 3], activation).append(nn.Sigmoid()), 3 * torch.randn(5, 6)
    codes, vjp = encode_with_vjp(encoder, features)
    ours = torch.stack([vjp(unit.expand_as(codes)) for unit in torch.eye(3)], 1)
    jacobians = ours, by_autograd(encoder, features)
    torch.testing.assert_close(*jacobians)
    torch.testing.assert_close(*(torch.autograd.grad(each.norm(), encoder[0].weight) for each in jacobians))


def test_a_deep_encoders_norm_is_right_on_average():
    encoder, row = mlp([6, 9, 4], nn.SiLU), torch.randn(1, 6)
    estimate = squared_jacobian_norms(encoder, row.expand(20_000, 6))[1].mean()
    torch.testing.assert_close(estimate, by_autograd(encoder, row).square().sum(), rtol=0.02, atol=0)


def test_the_contraction_ratio_ignores_scale_and_falls_when_idle_directions_are_dropped():
    features = torch.randn(4000, 8) * torch.tensor([5.0, 5, 0, 0, 0, 0, 0, 0])
    assert contraction_ratio(lambda rows: rows / 100, features) == pytest.approx(1, abs=0.01)
    assert contraction_ratio(lambda rows: rows[:, :2] * 100, features) == pytest.approx(0.46, abs=0.03)


@pytest.mark.parametrize("latent", [5, 200])
def test_tangents_are_the_jacobians_leading_singular_vectors(latent):
    torch.manual_seed(0)
    encoder, rows = mlp([12, 20, latent], torch.nn.Tanh), torch.randn(4, 12) / 20
    encoder[0].weight.data[:, :2] *= 8  # so that two directions stand out, even in a sketch of a wide code
    exact = torch.linalg.svd(
        torch.stack([torch.autograd.functional.jacobian(encoder, row) for row in rows])
    ).Vh
    found = leading_tangents(lambda cells: encoder(cells.features), Cells(rows), 2)
    cosines = torch.linalg.svdvals(found @ exact[:, :2].mT)
    assert cosines.min() > (0.9999 if latent == 5 else 0.99)
