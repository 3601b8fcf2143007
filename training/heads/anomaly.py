"""Anomaly scores, calibrated so that about 1% of new rows score over 1.

The default table model has the one in `detector.py`. Every other model has a `ReconstructionScore`.
"""

import math

import torch
from torch import Tensor, nn

_FALSE_POSITIVE_RATE = 0.01
_MIN_TAIL_ROWS = 15
_ERROR_FLOOR = 1e-5  # errors under this are rounding
_MIN_ERROR_SPREAD = 0.2


class ReconstructionScore(nn.Module):
    """A score from a row's reconstruction error, and from the error of predicting the mean row for it.

    The first finds cells that do not belong together. The second finds a row that is far out along a
    direction that the model reconstructs well.
    """

    def __init__(self) -> None:
        super().__init__()
        self.median, self.spread = nn.Buffer(torch.zeros(2)), nn.Buffer(torch.ones(2))
        self.threshold = nn.Buffer(torch.ones(()))

    def forward(self, errors: Tensor) -> Tensor:
        """Scores `(rows,)` from the two `errors`, `(rows, 2)`. They grow with the logarithm of either."""
        standardised = ((errors + _ERROR_FLOOR).log().float() - self.median) / self.spread
        # log(1 + Σ exp): near the larger of the two, yet positive, and rising with each.
        top = standardised.amax(1, keepdim=True).clamp(min=0)
        total = (standardised - top).exp().sum(1, keepdim=True) + (-top).exp()
        return (top + total.log())[:, 0] / self.threshold

    def fit(self, errors: Tensor) -> None:
        """Calibrate on the errors of held-out rows."""
        median, upper = (errors + _ERROR_FLOOR).log().float().quantile(torch.tensor([0.5, 0.84]), dim=0)
        self.median, self.spread = median, (upper - median).clamp(min=_MIN_ERROR_SPREAD)
        self.threshold = torch.ones(())
        self.threshold = find_threshold(self(errors))


def find_threshold(scores: Tensor) -> Tensor:
    """The score that `_FALSE_POSITIVE_RATE` of rows exceed.

    A few dozen rows cannot show it, so it is read from an exponential tail that is fitted to the highest
    scores. With thousands of rows, that is close to the plain quantile.
    """
    rows = len(scores)
    count = min(rows // 2, max(_MIN_TAIL_ROWS, min(25, rows // 12), round(1.5 * _FALSE_POSITIVE_RATE * rows)))
    if not count:
        return 2 * scores.max()
    highest = scores.topk(count + 1).values
    # How far the very highest go says nothing of the threshold, so they are censored.
    start, censored = highest[-1], rows // 150
    mean_excess = (highest[:-1].clamp(max=highest[censored]) - start).sum() / (count - censored)
    # From a few hundred rows, the true rate is more often far under the aim than far over it.
    rate = _FALSE_POSITIVE_RATE + 0.5 / max(rows, 300)
    # The margin keeps rows that tie, as rows of categories do, from all falling just over the line.
    return 1.001 * start + mean_excess * math.log((count + 1) / (rows + 1) / rate)
