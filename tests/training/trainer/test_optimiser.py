"""Muon, both PyTorch's and the float32 one for processors without bfloat16, and gradient whitening."""

import pytest
import torch
from torch import nn

from latentry.training.trainer import optimiser
from latentry.training.trainer.optimiser import Optimiser, Whitener, orthogonalise


@pytest.mark.parametrize("shape", [(16, 80), (80, 16), (1, 5)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_their_values(shape):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(-3, -4.5, len(values)) @ right
    levelled = left.T @ orthogonalise(matrix) @ right.T
    torch.testing.assert_close(levelled, levelled.diag().diag(), atol=2e-3, rtol=0)
    assert levelled.diag().min() > 0.6 and levelled.diag().max() < 1.25


def test_a_gradient_of_zero_moves_nothing():
    assert not orthogonalise(torch.zeros(3, 4)).any()


@pytest.mark.parametrize("bfloat16", [True, False])
def test_muon_steps_in_every_direction_where_adam_follows_the_loudest(monkeypatch, bfloat16):
    monkeypatch.setattr(optimiser, "has_bfloat16", lambda device: bfloat16)
    torch.manual_seed(0)
    by_muon, by_adam = nn.Parameter(torch.zeros(8, 2, 4, 4)), nn.Parameter(torch.zeros(8, 2, 4, 4))
    gradient = (torch.randn(8, 1) * torch.randn(32) + 0.05 * torch.randn(8, 32)).view(8, 2, 4, 4)
    by_muon.grad, by_adam.grad = gradient.clone(), gradient.clone()
    Optimiser([by_muon, by_adam], 0.9, 0, muon_parameters=[by_muon]).step(0.1)
    spreads = [torch.linalg.cond(weights.detach().flatten(1)) for weights in (by_muon, by_adam)]
    assert spreads[0] < 2 < 5 < spreads[1]
    assert (by_muon * gradient).sum() < 0 and by_muon.grad is None


def test_both_forms_of_muon_take_about_the_same_steps(monkeypatch):
    def train(bfloat16):
        monkeypatch.setattr(optimiser, "has_bfloat16", lambda device: bfloat16)
        torch.manual_seed(0)
        weights = nn.Parameter(torch.zeros(16, 48))
        muon = Optimiser([weights], 0.9, 0.1, muon_parameters=[weights])
        for _ in range(10):
            weights.grad = torch.randn(16, 48)
            muon.step(0.1)
        return weights.detach()

    assert (train(True) - train(False)).norm() < 0.2 * train(False).norm()


def test_whitening_levels_a_gradients_strong_directions_and_survives_a_zero_one():
    torch.manual_seed(0)
    weights, scales = torch.nn.Parameter(torch.zeros(200, 64)), torch.tensor([30.0, 10, 3] + [1] * 61)
    axes, whitener = torch.linalg.qr(torch.randn(64, 64)).Q, Whitener(weights)
    for size in [0] + [1] * 40:
        weights.grad = size * torch.randn(200, 64) * scales @ axes
        whitener.whiten()
    lengths = (weights.grad @ axes.T).norm(dim=0)
    assert lengths.max() < 2 * lengths.min()
