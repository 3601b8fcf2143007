"""The Gaussian copula that the network corrects: where each number's score lies, and how closely.

It is exact for any cells that are shown, which a network would need many rows and steps to learn. So a small
or wide table still keeps its numbers' correlations. Tensors are `(numbers, rows)`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...features import Cells
from ...layers import FittedModule
from ...onnx_ops import recompute_rows
from ..gaussian import ProbabilisticPCA
from .ranks import MAX_SCORE

_MIN_WIDTH = 0.03


class Normal(NamedTuple):
    """The distribution of each cell's standardised score."""

    centres: Tensor
    log_widths: Tensor


class Copula(FittedModule):
    """It works on scores that are standardised. A buffer has a row for each number."""

    means: Tensor
    spreads: Tensor
    is_modelled: Tensor  # as a float; any other number is independent of the rest
    on_others: Tensor  # (numbers, numbers): the slopes of its regression on all the others
    on_earlier: Tensor  # the same, on those that are drawn before it
    log_widths: Tensor  # (2, numbers, 1): of the residuals of those two

    def __init__(self) -> None:
        super().__init__()
        self.gaussian = ProbabilisticPCA()

    def standardise(self, scores: Tensor, at: Tensor | None = None) -> Tensor:
        """`scores` of the numbers `at`, or of all, with 0 for one that is not modelled."""
        means, gains = (
            own if at is None else own.index_select(0, at[:, 0])
            for own in (self.means, self.is_modelled / self.spreads)
        )
        return (scores.clamp(-MAX_SCORE, MAX_SCORE) - means) * gains

    def expected(self, standard: Tensor, is_shown: Tensor) -> Tensor:
        """`standard` scores, with each that is not shown at its conditional mean. `is_shown` is a float."""
        cells = Cells((standard * is_shown).T, is_shown.maximum(1 - self.is_modelled).T)
        assert cells.observed is not None
        return recompute_rows(
            cells.features, cells.observed.amin(1) == 0, lambda at: self.gaussian(cells.take(at))
        ).T

    def given(self, expected: Tensor, is_shown: Tensor) -> Normal:
        """Each cell's distribution given the others that are shown. Its width is only a first guess."""
        weights = self.on_others * self.on_others
        shares = (weights @ is_shown + 1e-4) / (weights.sum(1, keepdim=True) + 1e-4)
        return Normal(self.on_others @ expected, (self.log_widths[0] - shares.log() / 2).clamp(max=0))

    def after(self, normal: Normal, shifts: Tensor, at: Tensor, is_sampled: Tensor | None = None) -> Normal:
        """`normal` for the numbers `at`, once the earlier ones are drawn, `shifts` from what was expected."""
        centres, log_widths, slopes, narrow = (
            own.index_select(0, at[:, 0]) for own in (*normal, self.on_earlier, self.log_widths[1])
        )
        narrow = narrow.minimum(log_widths)
        return Normal(
            centres + slopes @ shifts, narrow if is_sampled is None else narrow.where(is_sampled, log_widths)
        )

    def fit(self, scores: Tensor, is_observed: Tensor, is_modelled: Tensor) -> None:
        """Fit to the `scores` that are observed."""
        observed, counts = is_observed.float(), is_observed.sum(1, keepdim=True).clamp(min=1)
        self.means, self.is_modelled = (scores * observed).sum(1, keepdim=True) / counts, is_modelled.float()
        self.spreads = (
            (((scores - self.means) * observed).square().sum(1, keepdim=True) / counts).sqrt().clamp(min=0.1)
        )
        standard = self.standardise(scores) * observed
        self.gaussian.fit(Cells(standard.T, observed.maximum(1 - self.is_modelled).T))
        self.gaussian.mean.zero_()

        eye, axes = torch.eye(len(scores), dtype=torch.float64), self.gaussian.axes.double()
        precision = eye - axes @ axes.T + 1e-6 * eye
        # Row j of the covariance's inverse Cholesky factor regresses number j on those before it.
        factor = torch.linalg.cholesky(precision.inverse()).inverse().tril()
        self.on_others, self.on_earlier = (
            (eye - own / own.diagonal()[:, None]).float() for own in (precision, factor)
        )
        filled = self.expected(standard, observed)
        squares = torch.stack([(filled - own @ filled).square() for own in (self.on_others, self.on_earlier)])
        widths = ((squares * observed).sum(2, keepdim=True) / counts).sqrt().clamp(min=_MIN_WIDTH)
        self.log_widths = widths.log() * self.is_modelled
