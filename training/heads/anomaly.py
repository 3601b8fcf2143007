"""The anomaly head: a score from two signals, set so that about 1% of fresh rows pass 1.

A row's reconstruction error finds cells that do not belong together. It misses a row that is far out
along a direction the model knows, so the second signal is the error of the mean row.
"""

import math

import torch
from torch import Tensor, nn

_RATE = 0.01
_FLOOR = 1e-5  # errors under this are rounding
_LEAST_SPREAD = 0.2
_TAIL_ROWS = 15


class ReconstructionScore(nn.Module):
    median: Tensor
    spread: Tensor
    threshold: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("median", torch.zeros(2))
        self.register_buffer("spread", torch.ones(2))
        self.register_buffer("threshold", torch.ones(()))

    def forward(self, signals: Tensor) -> Tensor:
        """Scores `(rows,)` from `signals` `(rows, 2)`. They grow with the logarithm of either."""
        standardised = (_logged(signals) - self.median) / self.spread
        # log(1 + Σ exp): near the larger signal, yet positive, and rising with each.
        top = standardised.amax(1, keepdim=True).clamp(min=0)
        total = (standardised - top).exp().sum(1, keepdim=True) + (-top).exp()
        return (top + total.log())[:, 0] / self.threshold

    def fit(self, signals: Tensor) -> None:
        """Calibrate on the signals of rows that the model has not seen."""
        median, upper = _logged(signals).quantile(torch.tensor([0.5, 0.84]), dim=0)
        self.median, self.spread = median, (upper - median).clamp(min=_LEAST_SPREAD)
        self.threshold = torch.ones(())
        self.threshold = upper_quantile(self(signals))


def _logged(signals: Tensor) -> Tensor:
    return (signals + _FLOOR).log().float()


def upper_quantile(scores: Tensor) -> Tensor:
    """The score that `_RATE` of rows pass. A few dozen rows cannot show it, so it is read from an
    exponential tail fitted to the highest; with thousands, that is close to the plain quantile."""
    count = min(
        len(scores) // 2, max(_TAIL_ROWS, min(25, len(scores) // 12), round(1.5 * _RATE * len(scores)))
    )
    if not count:
        return 2 * scores.max()
    highest = scores.topk(count + 1).values
    # How far the very highest go says nothing of the threshold, so they count only as being past the next.
    start, wild = highest[-1], len(scores) // 150
    excess = (highest[:-1].clamp(max=highest[wild]) - start).sum() / (count - wild)
    # From a few hundred rows, the true rate is more often far under the aim than far over it.
    rate = _RATE + 0.5 / max(len(scores), 300)
    # The margin keeps rows that tie, as rows of categories do, from all falling just over the line.
    return 1.001 * start + excess * math.log((count + 1) / (len(scores) + 1) / rate)
