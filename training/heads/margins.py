"""Each number of a table made about normal, by the arsinh of Johnson's (1949) unbounded curves.

A skewed column's long tail is then no odder than a symmetric one's, and a few round components fit its rows.
"""

import torch
from torch import Tensor, nn

_ROWS = 400
_CENTRES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)  # quantiles
_WIDTHS = (0.25, 0.5, 1, 2, 4, 16)  # standard deviations; the widest leaves a column as it is
_LEAST_DEVIATION = 0.1


class Margins(nn.Module):
    centres: Tensor  # (numbers,), as are the rest
    widths: Tensor
    gains: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in Margins.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def forward(self, numbers: Tensor) -> Tensor:
        """Standardised `numbers`, `(rows, numbers)`, standardised again once they are bent."""
        return _arsinh((numbers - self.centres) / self.widths) * self.gains + self.offsets

    def fit(self, numbers: Tensor) -> None:
        """Of a grid of curves, each column takes the one under which its rows are likeliest to be normal."""
        some = numbers[:_ROWS]
        centres = some.quantile(torch.tensor(_CENTRES), dim=0)  # (centres, numbers)

        def surprise(width: float) -> Tensor:
            apart = (some[:, None] - centres) / width
            return (width * apart.asinh().std(0) + 1e-6).log() + apart.square().log1p().mean(0) / 2

        best = torch.cat([surprise(width) for width in _WIDTHS]).argmin(0)
        self.centres = centres.gather(0, best[None] % len(centres))[0]
        self.widths = torch.tensor(_WIDTHS)[best // len(centres)]
        bent = ((numbers - self.centres) / self.widths).asinh()
        self.gains = 1 / bent.std(0).maximum(_LEAST_DEVIATION / self.widths)
        self.offsets = -bent.mean(0) * self.gains


def _arsinh(values: Tensor) -> Tensor:
    """`values.asinh()`, which PyTorch does not export."""
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()
