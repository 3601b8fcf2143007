"""Hinton and Salakhutdinov (2006): RBMs trained one upon another, unrolled, and fine-tuned to reconstruct."""

import math
from functools import partial
from itertools import pairwise

import torch
from pydantic import Field
from torch import Tensor, nn

from ..features import Cells
from ..layers.boltzmann import BoltzmannMachine
from ..layers.boltzmann_units import Bernoulli, Gaussian
from ..options import LearningRate
from ..retrain.reference import ReferenceSet
from ..trainer.loop import Trainer
from .base import ModelContext
from .rbm import BoltzmannMethod, BoltzmannOptions, learn


class DBNOptions(BoltzmannOptions):
    learning_rate: LearningRate = Field(default=0.02, description="Adam's peak rate in fine-tuning.")
    pretraining: float = Field(
        default=0.25, ge=0, le=100, description="Each RBM's steps, as a multiple of the fine-tuning's."
    )


class DBN(BoltzmannMethod):
    """A deep belief network: a stack of RBMs, unrolled into an autoencoder and fine-tuned."""

    Options = DBNOptions

    def __init__(self, options: DBNOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        self.rising, self.falling = self._stack(), self._stack()  # the encoder, and the decoder
        self.machines = nn.ModuleList([*self.rising, *self.falling])

    def _stack(self) -> list[BoltzmannMachine]:
        """Each machine's hidden layer is the next one's visible layer. The code's units are linear."""
        layers = [
            self.visible_units(),
            *(Bernoulli(torch.full((width,), 0.5)) for width in self.backbone.hidden),
            Gaussian(self.code_size, fixed=True),
        ]
        return [BoltzmannMachine(*pair) for pair in pairwise(layers)]

    def encode(self, cells: Cells) -> Tensor:
        return self._raised(cells, len(self.rising)).features

    def _raised(self, cells: Cells, depth: int) -> Cells:
        """The mean state of the layer that lies `depth` machines up."""
        for machine in self.rising[:depth]:
            cells = Cells(machine.hidden.mean(machine.up(machine.visible.state_of(cells.features))))
        return cells

    def decode(self, codes: Tensor) -> Tensor:
        lowest, *upper = self.falling
        for machine in reversed(upper):
            codes = machine.visible.mean(machine.down(codes))
        return lowest.visible.prediction(lowest.down(codes))

    def fit(self, trainer: Trainer) -> None:
        if self.options.pretraining:
            self._pretrain(trainer)
        for rising, falling in zip(self.rising, self.falling, strict=True):
            falling.load_state_dict(rising.state_dict())  # unrolled; from here the two part ways
        super().fit(trainer)

    def _pretrain(self, trainer: Trainer) -> None:
        length = self.options.pretraining
        options = self.options.part(length).changed(learning_rate="auto")
        for depth, machine in enumerate(self.rising):
            share = length / (length * (len(self.rising) - depth) + 1)  # of the time that is left
            steps = math.ceil(length * self.steps(trainer))
            learn(machine, trainer, options, steps, share, partial(self._raised, depth=depth))

    def refit(self, trainer: Trainer, anchor: ReferenceSet) -> None:
        """Fine-tuning alone, since a new stack would have other codes."""
        super().fit(trainer)
