"""The lasso for a batch of rows, min ½|x - zD|² + α|z|₁, in a form that exports.

This is Douglas-Rachford splitting (Lions and Mercier, 1979), which is ADMM with one state. A turn is one
matrix product, and on atoms that are much alike it needs a fifth of FISTA's turns.
"""

import torch
from torch import Tensor, nn

from ..features import Cells
from .onnx_loop import repeat

_RELAXATION = 0.9  # of the way to the reflection
_PENALTIES = (0.1, 0.25, 0.6, 1.5, 4.0)  # ρ, the weight of the splitting
_TURNS = (6, 8, 11, 15, 20, 27, 36, 48, 64, 90, 128)
_CLOSE = 1.002  # times the least objective


class Lasso(nn.Module):
    """The solver for one dictionary."""

    atoms: Tensor  # (latent, width), each of length 1
    reading: Tensor  # (width, latent)
    reflection: Tensor  # (latent, latent)
    limit: Tensor  # α / ρ
    turns: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in Lasso.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def prepare(self, atoms: Tensor, alpha: float, penalty: float, turns: int) -> "Lasso":
        identity = torch.eye(len(atoms), device=atoms.device)
        inverse = torch.linalg.inv(atoms @ atoms.T + penalty * identity)
        self.atoms, self.reading = atoms, 2 * _RELAXATION * atoms.T @ inverse
        self.reflection = _RELAXATION * (2 * penalty * inverse - identity)
        self.limit, self.turns = atoms.new_tensor(alpha / penalty), torch.tensor(turns)
        return self

    def forward(self, cells: Cells) -> Tensor:
        """Codes `(rows, latent)`, with exact zeros. A gap is taken to be what the codes so far make it."""
        pull = cells.features @ self.reading

        def turn(_: Tensor, state: Tensor) -> list[Tensor]:
            clipped = state.clamp(-self.limit, self.limit)
            codes, own = state - clipped, pull
            if cells.given is not None:
                own = torch.addmm(pull, codes @ self.atoms * (1 - cells.given), self.reading)
            return [torch.addmm(own, codes - clipped, self.reflection) + (1 - _RELAXATION) * state]

        (state,) = repeat(turn, self.turns, pull)
        return state - state.clamp(-self.limit, self.limit)

    def objective(self, cells: Cells, codes: Tensor, alpha: float) -> Tensor:
        misses = cells.masked(cells.features - codes @ self.atoms)
        return (misses.square().sum(1) / 2 + alpha * codes.abs().sum(1)).mean()

    def tune(self, atoms: Tensor, alpha: float, cells: Cells) -> None:
        """Prepare with the penalty that is quickest on `cells`, and the fewest turns that come close."""

        def cost(turns: int) -> float:
            self.turns = torch.tensor(turns)
            return float(self.objective(cells, self(cells), alpha))

        def early_cost(penalty: float) -> float:
            self.prepare(atoms, alpha, penalty, 0)
            return cost(_TURNS[3])

        self.prepare(atoms, alpha, min(_PENALTIES, key=early_cost), 0)
        least = cost(2 * _TURNS[-1])
        for turns in _TURNS:
            if cost(turns) <= _CLOSE * least:
                break
