"""Bengio et al. (2007), Vincent et al. (2010): one-layer autoencoders, each on the last one's codes."""

import math
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..layers.jacobians import squared_jacobian_norms
from ..options import option
from .base import Batch, Cells, Examples, Objective, Trainer
from .supervised_ae import SupervisedAE, SupervisedAEOptions

_GREEDY_SHARE = 0.4  # of the time, for all layers, if fine-tuning follows
_LAYER_STEPS, _LAYER_RATE = 1 / 3, 2  # times fine-tuning's: one layer is quick to learn
_MEASURED_ROWS = 1000


class StackedAEOptions(SupervisedAEOptions):
    """The options of `stacked-ae`."""

    layers: Literal["plain", "denoising", "contractive"] = option(
        "denoising", "The sort of autoencoder that each layer is trained as."
    )
    noise_level: float = option(
        0.2, "The share of its inputs that a denoising layer loses, or a contractive one's √λ.", gt=0, lt=1
    )
    finetune: Literal["reconstruction", "labels", "none"] = option(
        "reconstruction", "What the whole stack then learns; with labels, it predicts them."
    )


class StackedAE(SupervisedAE):
    """A deep autoencoder that is trained a layer at a time and then as a whole, on labels if asked."""

    Options = StackedAEOptions
    uses_labels = "optional"
    activation = nn.ReLU  # as the encoder's, so each decoder layer mirrors an encoder layer
    stages: dict[str, float]  # the training rows' loss after each stage

    @classmethod
    def wants_labels(cls, options: StackedAEOptions) -> bool:
        return options.finetune == "labels"

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        for name in ("label_weight", "label_noise", "consistency"):
            usual = StackedAEOptions.model_fields[name].default
            if options.finetune != "labels" and getattr(options, name) != usual:
                raise InvalidOption(f"The option {name} needs finetune=labels; set that, or {name}={usual}.")
        return super().resolve_options(options, examples)

    def fit(self, trainer: Trainer) -> None:
        options, sample = self.options, trainer.examples.sample(_MEASURED_ROWS)
        self.stages = {}
        if options.finetune == "none" or self.reference is None:  # a retrain skips the greedy stage
            self._record_loss("untrained", sample)
            self._train_layers(trainer, sample.cells(), 1.0 if options.finetune == "none" else _GREEDY_SHARE)
            self._record_loss("stacked", sample)
        if options.finetune == "labels":
            super().fit(trainer)
        elif options.finetune == "reconstruction":
            objective = Objective(self.parameters(), self.loss, whiten_gradients=True)
            trainer.train(options, objective, steps=self.steps(trainer))
        self._record_loss("final", sample)

    def _train_layers(self, trainer: Trainer, sample: Cells, share: float) -> None:
        """Train each layer with its mirror in the decoder, from the first up, in `share` of the time."""
        ups, downs = _split_layers(self.encoder, 0), _split_layers(self.decoder, 1)[::-1]
        options = self.options.scale_epochs(_LAYER_STEPS)
        steps = math.ceil(self.steps(trainer) * _LAYER_STEPS)
        options = options.updated(learning_rate=_LAYER_RATE * options.learning_rate)
        for depth, (up, down) in enumerate(zip(ups, downs, strict=True)):
            below = nn.Sequential(*ups[:depth])
            if depth and self.reference is None:  # it starts from the mean, so no unit has to learn that
                means = below(sample.features).transpose(0, 1).flatten(1).mean(1)  # of each unit or channel
                down[-1].get_parameter("bias").copy_(means)
            loss = partial(self._layer_loss, below, up, down)
            objective = Objective([*up.parameters(), *down.parameters()], loss, whiten_gradients=True)
            own = share / (len(ups) - share * depth)  # of what is left, so that each layer gets as much
            trainer.train(options, objective, steps=steps, share=own)

    def _layer_loss(
        self, below: nn.Sequential, up: nn.Sequential, down: nn.Sequential, batch: Batch
    ) -> Tensor:
        with torch.no_grad():
            inputs = below(batch.cells.features).float()
        level, penalty = self.options.noise_level, 0.0
        if self.options.layers == "contractive":
            # With noise as strong on its outputs, a layer cannot lower the penalty by shrinking them.
            deviation = level * inputs.std(correction=0)
            outputs, norms = squared_jacobian_norms(up, inputs)
            outputs, penalty = outputs + deviation * torch.randn_like(outputs), deviation.square() * norms
        elif self.options.layers == "denoising":
            outputs = up(nn.functional.dropout(inputs, level))
        else:
            outputs = up(inputs)
        decoded = down(outputs).float()
        if len(below):
            errors = decoded[*map(slice, inputs.shape)] - inputs  # a map with an odd side comes back longer
        else:  # cross-entropy's large logits would make a category outweigh all else in the layers above
            errors = batch.cells.masked(self.kind.as_features(decoded) - inputs)
        return (errors.square().flatten(1).sum(1) + penalty).mean()

    def _record_loss(self, stage: str, sample: Examples) -> None:
        self.stages[stage] = float(self.loss(sample.batch(torch.arange(len(sample)))))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"stages": self.stages}


def _split_layers(network: nn.Sequential, shift: Literal[0, 1]) -> list[nn.Sequential]:
    """`network` cut just before each module that has weights, or with `shift` just after."""
    parts = list(network)
    weighted = [at + shift for at, part in enumerate(parts) if list(part.parameters())]
    cuts = [0, *(weighted[:-1] if shift else weighted[1:]), len(parts)]
    return [nn.Sequential(*parts[start:stop]) for start, stop in pairwise(cuts)]
