"""Rifai et al. (2011): an autoencoder with a penalty on its encoder's Jacobian, and on its curvature."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..layers.jacobians import contraction_ratio, encode_with_vjp, random_signs, squared_jacobian_norms
from ..options import NeuralOptions, Weight, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod

_CODE_NOISE = 0.03
_TABLE_FACTOR = 0.3  # multiplies λ, since few of a table's directions lead off the data
_NEIGHBOUR = 0.5  # the deviation of ε, as a share of a feature's


class ContractiveAEOptions(NeuralOptions):
    """The options of `contractive-ae`."""

    contraction: Weight = option(1.0, "The weight λ of ‖J‖², scaled to the rows' variance.")
    order: int = option(1, "With 2, the Jacobian's changes are penalised too.", ge=1, le=2)
    curvature: Weight = option(1.0, "With order=2, the weight of those changes, as a multiple of λ.")
    shallow: bool = option(False, "No hidden layers: a code is sigmoid(Wx + b).")


class ContractiveAE(NeuralMethod):
    """An autoencoder whose codes ignore small changes that lead off the data. It gives tangents."""

    Options = ContractiveAEOptions

    def __init__(self, options: ContractiveAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if options.shallow:
            if options.hidden != "auto" or options.backbone == "conv":
                raise InvalidOption("A shallow encoder is one dense layer; leave out hidden and backbone.")
            self.backbone = replace(self.backbone, hidden=(), conv=False)
        # SiLU, since ReLU's Jacobian has no curvature to penalise, only jumps.
        self.encoder = self.backbone.encoder(self.code_size, nn.SiLU).append(nn.Sigmoid())
        self.decoder = self.backbone.decoder(self.code_size)
        if self.backbone.conv:  # or the noise swamps its initial codes, and nothing is learned
            self.backbone.init_he(self.encoder, self.decoder)

    @classmethod
    def resolve_options(cls, options: ContractiveAEOptions, examples: Examples) -> Any:
        if options.batch_size < 2:
            raise InvalidOption("The penalty needs the variance of a batch; give a batch_size of at least 2.")
        if options.order == 1 and options.curvature != 1:
            raise InvalidOption("The option curvature needs order=2; set that, or curvature=1.")
        return super().resolve_options(options, examples)

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder(4 * codes - 2)  # roughly undoes the sigmoid: centred inputs learn sooner

    def loss(self, batch: Batch) -> Tensor:
        cells, options = batch.cells, self.options
        features, feature_variance = cells.features, cells.variance / self.kind.width
        if options.order == 1:
            codes, penalty = squared_jacobian_norms(self.encoder, features)  # ‖J(x)‖², (rows,)
        else:  # ‖J(x)‖² + γ ‖J(x) - J(x + ε)‖², both seen along one random direction
            nearby = features + _NEIGHBOUR * feature_variance.sqrt() * torch.randn_like(features)
            (codes, at_row), (_, at_nearby) = (encode_with_vjp(self.encoder, at) for at in (features, nearby))
            directions = random_signs(codes)
            here, there = at_row(directions).float(), at_nearby(directions).float()  # (rows, width)
            penalty = (here.square() + options.curvature * (here - there).square()).sum(1)
        # Shrinking the codes would lower ‖J‖ for free, which the paper prevents by tying weights. So that any
        # backbone will do, it is measured against their variance, and noise masks smaller differences.
        ratio = penalty.mean() * feature_variance / codes.float().var(0, correction=0).sum().clamp(min=1e-4)
        weight = options.contraction * cells.variance * (1 if self.kind.shape else _TABLE_FACTOR)
        return self.reconstruction_loss(codes + _CODE_NOISE * torch.randn_like(codes), cells) + weight * ratio

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"contraction_ratio": contraction_ratio(self.encoder, held_out.features)}
