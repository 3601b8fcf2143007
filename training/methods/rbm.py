"""The restricted Boltzmann machine (Smolensky, 1986), trained by contrastive divergence (Hinton, 2002)."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..layers.boltzmann import (
    BernoulliUnits,
    BoltzmannMachine,
    Units,
    UnitType,
    default_copies,
    visible_units,
)
from ..layers.prototypes import principal_axes
from ..options import Auto, BatchSize, Count, LearningRate, NeuralOptions, auto, option
from .base import Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer

_MAX_RATE = 0.04
_MAX_FIELD_STEP = 0.6  # how far one step may move a hidden unit's input
_START_AXES = 48
_MAX_ENUMERATED = 2**26  # hidden states times visible units, up to which the likelihood is computed exactly


class DenseOptions(NeuralOptions):
    """The options of a method whose layers are always dense."""

    backbone: Literal["mlp"] = option(  # pyright: ignore[reportIncompatibleVariableOverride]
        "mlp", "A Boltzmann machine is always dense."
    )
    batch_size: BatchSize = 64


class OneLayerOptions(DenseOptions):
    """The options of a method with one layer of hidden units, which are its code."""

    hidden: Annotated[list[Count], Field(min_length=1, max_length=1)] | Auto = auto(
        "Another name for latent, since the hidden units are the code."
    )

    def with_units(self, usual: int) -> Self:
        """These options with the number of hidden units, by either of its names, as `latent`."""
        units = self.latent if self.hidden == "auto" else self.hidden[0]
        if self.latent not in ("auto", units):
            raise InvalidOption(
                f"An RBM's hidden units are its codes, so hidden={units} contradicts latent={self.latent}, "
                f"which a retrain inherits; give only latent={units}."
            )
        return self.updated(latent=usual if units == "auto" else units, hidden="auto")


class BoltzmannOptions(DenseOptions):
    """The options of contrastive divergence."""

    visible: UnitType = auto("The visible units; auto is Gaussian for numbers and Bernoulli for pixels.")
    copies: Annotated[int, Field(ge=1, le=256)] | Auto = auto(
        "Bernoulli units for each value; auto is 1 for black and white images."
    )
    k: int = option(1, "Gibbs steps for each update: the k of CD-k.", ge=1, le=1000)
    persistent: bool = option(True, "Chains go on from one update to the next (PCD).")
    restarts: float = option(
        0.2, "The share of persistent chains that each update starts afresh.", ge=0, le=1
    )


class RBMOptions(OneLayerOptions, BoltzmannOptions):
    """The options of `rbm`."""

    latent: Count | Auto = auto("How many hidden units; auto grows with the inputs, from 32 to 256.")
    learning_rate: LearningRate | Auto = auto(  # pyright: ignore[reportIncompatibleVariableOverride]
        "Adam's peak rate; auto is 0.04, and less for wide rows."
    )
    sample_steps: int = option(3, "Gibbs steps for each generated row.", ge=1, le=200)


class BoltzmannMethod(NeuralMethod):
    """The base of `rbm` and `dbn`, which are made of RBMs."""

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if options.copies == "auto":
            copies = default_copies(examples.kind, examples.sample(1000).cells().features)
            options = options.updated(copies=copies)
        return super().resolve_options(options, examples)

    def visible_units(self) -> Units:
        """A new visible layer that suits the data and the options."""
        return visible_units(self.kind, self.options.visible, self.options.copies)


class RBM(BoltzmannMethod):
    """A restricted Boltzmann machine. A code is the chance that each hidden unit is on."""

    Options = RBMOptions

    def __init__(self, options: RBMOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        self.hidden = BernoulliUnits(torch.full((self.code_size,), 0.5))
        self.machine = BoltzmannMachine(self.visible_units(), self.hidden)
        self.start_mean = nn.Buffer(torch.empty(0))
        self.start_axes = nn.Buffer(torch.empty(0))  # (latent, axes)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        usual = min(256, max(32, 2 * examples.kind.width))
        return super().resolve_options(options.with_units(usual), examples)

    def encode(self, cells: Cells) -> Tensor:
        return self.machine.up(self.machine.impute(cells)).sigmoid()  # p(h = 1 | v)

    def decode(self, codes: Tensor) -> Tensor:
        return self.machine.visible.prediction(self.machine.down(codes - self.hidden.centre))

    def fit(self, trainer: Trainer) -> None:
        train_rbm(self.machine, trainer, self.options, self.steps(trainer))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        is_copied = any(own.copies > 1 for own in self.machine.modules() if isinstance(own, BernoulliUnits))
        if is_copied or 2**self.code_size * self.kind.width > _MAX_ENUMERATED:
            return {}
        return {"log_likelihood": self.machine.log_likelihood(self.machine.impute(held_out)).mean()}

    # A chain from noise takes thousands of steps to find the data and seldom changes mode, so each starts
    # from a rough density of the codes, which also gives each class of `condition` its own place.

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        self.start_mean = codes.mean(0)
        self.start_axes = principal_axes(codes - self.start_mean, _START_AXES)[0]
        super().fit_density(sample, (codes - self.start_mean) @ self.start_axes)

    @property
    def noise_width(self) -> int:
        return self.machine.units + 1 + int(self.start_axes.shape[1])

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        codes = self.density.sample(noise[:, self.machine.units :], condition) @ self.start_axes.T
        codes = codes + self.start_mean
        return self._gibbs_sample(codes, noise, self.options.sample_steps)

    def vary(self, codes: Tensor, noise: Tensor) -> Tensor:
        return self._gibbs_sample(codes, noise, 1)

    def _gibbs_sample(self, codes: Tensor, noise: Tensor, steps: int) -> Tensor:
        probabilities = codes.clamp(1e-6, 1 - 1e-6)
        logits = (probabilities / (1 - probabilities)).log()
        field = self.machine.run_chain(logits, noise[:, : self.machine.units], steps)
        return self.decode(field.sigmoid())


def train_rbm(
    machine: BoltzmannMachine,
    trainer: Trainer,
    options: BoltzmannOptions,
    steps: int,
    share: float = 1.0,
    below: Callable[[Cells], Cells] | None = None,
) -> None:
    """Train `machine` by contrastive divergence, on the rows or on what the layers `below` make of them."""

    def states(cells: Cells) -> Tensor:
        with torch.no_grad():
            cells = below(cells) if below else cells
            return machine.impute(cells if trainer.examples.has_missing else Cells(cells.features))

    if options.learning_rate == "auto":
        # Adam moves every weight about as far, so a hidden unit's input moves with the visible norm.
        size = machine.visible.statistic(states(trainer.examples.sample(256).cells())).norm(dim=1).mean()
        rate = float((_MAX_FIELD_STEP / size).clamp(max=_MAX_RATE))
        options = options.updated(learning_rate=rate)
    divergence = machine.contrastive_divergence(options.k, options.restarts if options.persistent else 1)
    # With Adam's usual momentum, the weights and the chains oscillate.
    objective = Objective(machine.parameters(), lambda batch: divergence(states(batch.cells)), momentum=0.5)
    trainer.train(options, objective, steps=steps, share=share)
