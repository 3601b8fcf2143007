"""Hinton and Salakhutdinov (2006): RBMs trained one upon another, unrolled, and fine-tuned to reconstruct."""

import math
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..layers.boltzmann import BernoulliUnits, BoltzmannMachine, GaussianUnits
from ..options import LearningRate, option
from .base import Cells, ModelContext, ReferenceSet, Trainer
from .rbm import BoltzmannMethod, BoltzmannOptions, train_rbm


class DBNOptions(BoltzmannOptions):
    """The options of `dbn`."""

    learning_rate: LearningRate = option(0.02, "Adam's peak rate in fine-tuning.")
    pretraining: float = option(0.25, "Each RBM's steps, as a multiple of the fine-tuning's.", ge=0, le=100)


class DBN(BoltzmannMethod):
    """A deep belief network: a stack of RBMs, unrolled into an autoencoder and fine-tuned."""

    Options = DBNOptions

    def __init__(self, options: DBNOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.encoder_rbms, self.decoder_rbms = self._stack(), self._stack()
        self.machines = nn.ModuleList([*self.encoder_rbms, *self.decoder_rbms])

    def _stack(self) -> list[BoltzmannMachine]:
        """Each machine's hidden layer is the next one's visible layer. The code's units are linear."""
        layers = [
            self.visible_units(),
            *(BernoulliUnits(torch.full((width,), 0.5)) for width in self.backbone.hidden),
            GaussianUnits(self.code_size, fixed=True),
        ]
        return [BoltzmannMachine(*pair) for pair in pairwise(layers)]

    def encode(self, cells: Cells) -> Tensor:
        return self._layer_state(cells, len(self.encoder_rbms)).features

    def _layer_state(self, cells: Cells, depth: int) -> Cells:
        """The mean state of the layer that lies `depth` machines up."""
        for machine in self.encoder_rbms[:depth]:
            cells = Cells(machine.hidden.mean(machine.up(machine.visible.to_state(cells.features))))
        return cells

    def decode(self, codes: Tensor) -> Tensor:
        lowest, *upper = self.decoder_rbms
        for machine in reversed(upper):
            codes = machine.visible.mean(machine.down(codes))
        return lowest.visible.prediction(lowest.down(codes))

    def fit(self, trainer: Trainer) -> None:
        if self.options.pretraining:
            self._pretrain(trainer)
        for up, down in zip(self.encoder_rbms, self.decoder_rbms, strict=True):
            down.load_state_dict(up.state_dict())  # unrolled; from here their weights are untied
        super().fit(trainer)

    def _pretrain(self, trainer: Trainer) -> None:
        length = self.options.pretraining
        options = self.options.scale_epochs(length).updated(learning_rate="auto")
        for depth, machine in enumerate(self.encoder_rbms):
            share = length / (length * (len(self.encoder_rbms) - depth) + 1)  # of the time that is left
            steps = math.ceil(length * self.steps(trainer))
            train_rbm(machine, trainer, options, steps, share, partial(self._layer_state, depth=depth))

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Fine-tuning alone, since a new stack would have other codes."""
        super().fit(trainer)
