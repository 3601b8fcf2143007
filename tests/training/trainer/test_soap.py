"""SOAP."""

import pytest
import torch
from torch import nn

from latentry.training.trainer.optimiser import Optimiser


def final_loss(shape, *, by_soap):
    """Of a stack of linear regressions whose inputs are strongly correlated."""
    torch.manual_seed(0)
    stack, inputs, _ = shape
    mixing = torch.logspace(0, -2, inputs)[:, None] * torch.linalg.qr(torch.randn(inputs, inputs)).Q
    rows, true, weights = (
        torch.randn(stack, 400, inputs) @ mixing,
        torch.randn(shape),
        nn.Parameter(torch.zeros(shape)),
    )
    optimiser = Optimiser([weights], 0.9, 0, soap_parameters=[weights] * by_soap)
    for step in range(200):
        (loss := (rows @ (weights - true)).square().mean()).backward()
        with torch.no_grad():
            optimiser.step(0.1 * (1 - step / 200))
    return loss.item()


@pytest.mark.parametrize("shape", [(3, 12, 5), (2, 12, 150)], ids=["both sides", "one side too long"])
def test_it_solves_an_ill_conditioned_problem_far_sooner_than_adam(shape):
    assert final_loss(shape, by_soap=True) < 0.05 * final_loss(shape, by_soap=False)


def test_a_gradient_of_zero_moves_nothing():
    weights = nn.Parameter(torch.ones(2, 4, 3))
    optimiser = Optimiser([weights], 0.9, 0, soap_parameters=[weights])
    for _ in range(5):
        weights.grad = torch.zeros_like(weights)
        optimiser.step(0.1)
    assert (weights == 1).all()
