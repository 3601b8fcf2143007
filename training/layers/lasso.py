"""The lasso for a batch of rows, min ½|x - zD|² + α|z|₁, in a form that exports.

This is Douglas-Rachford splitting (Lions and Mercier, 1979), which is ADMM with one state. An iteration is
one matrix product, and on atoms that are much alike it needs a fifth as many as FISTA.
"""

import torch
from torch import Tensor

from ..features import Cells
from ..onnx_ops import repeat
from . import FittedModule

_RELAXATION = 0.9  # of the way to the reflection
_PENALTIES = (0.1, 0.25, 0.6, 1.5, 4.0)  # ρ, the weight of the splitting
_ITERATIONS = (6, 8, 11, 15, 20, 27, 36, 48, 64, 90, 128)
_TOLERANCE = 1.002  # converged means within this factor of the lowest objective


class Lasso(FittedModule):
    """The solver for one dictionary."""

    atoms: Tensor  # (latent, width), each of length 1
    reading: Tensor  # (width, latent): maps a row to the constant term of an iteration
    reflection: Tensor  # (latent, latent)
    limit: Tensor  # α / ρ, the soft threshold
    turns: Tensor  # how many iterations

    def prepare(self, atoms: Tensor, alpha: float, penalty: float, iterations: int) -> "Lasso":
        """Precompute the iteration's matrices for `atoms`, with the splitting's `penalty` ρ."""
        identity = torch.eye(len(atoms), device=atoms.device)
        inverse = torch.linalg.inv(atoms @ atoms.T + penalty * identity)
        self.atoms, self.reading = atoms, 2 * _RELAXATION * atoms.T @ inverse
        self.reflection = _RELAXATION * (2 * penalty * inverse - identity)
        self.limit, self.turns = atoms.new_tensor(alpha / penalty), torch.tensor(iterations)
        return self

    def forward(self, cells: Cells) -> Tensor:
        """Codes `(rows, latent)`, with exact zeros. Missing values are imputed from the codes so far."""
        constant = cells.features @ self.reading

        def iterate(_: Tensor, state: Tensor) -> list[Tensor]:
            clipped = state.clamp(-self.limit, self.limit)
            codes, term = state - clipped, constant
            if cells.observed is not None:
                term = torch.addmm(constant, codes @ self.atoms * (1 - cells.observed), self.reading)
            return [torch.addmm(term, codes - clipped, self.reflection) + (1 - _RELAXATION) * state]

        (state,) = repeat(iterate, self.turns, constant)
        return state - state.clamp(-self.limit, self.limit)

    def objective(self, cells: Cells, codes: Tensor, alpha: float) -> Tensor:
        """The lasso's mean objective, over the observed cells."""
        residuals = cells.masked(cells.features - codes @ self.atoms)
        return (residuals.square().sum(1) / 2 + alpha * codes.abs().sum(1)).mean()

    def tune(self, atoms: Tensor, alpha: float, cells: Cells) -> None:
        """Prepare with the penalty that is quickest on `cells`, and the fewest iterations that converge."""

        def cost(iterations: int) -> float:
            self.turns = torch.tensor(iterations)
            return float(self.objective(cells, self(cells), alpha))

        def early_cost(penalty: float) -> float:
            self.prepare(atoms, alpha, penalty, 0)
            return cost(_ITERATIONS[3])

        self.prepare(atoms, alpha, min(_PENALTIES, key=early_cost), 0)
        least = cost(2 * _ITERATIONS[-1])
        for iterations in _ITERATIONS:
            if cost(iterations) <= _TOLERANCE * least:
                break
