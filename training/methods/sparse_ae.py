"""An autoencoder with few active units: by L1 or KL (Ng, 2011), or by top-k (Makhzani and Frey, 2013)."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from ...api.errors import InvalidOption
from ..options import Auto, Count, LearningRate, NeuralOptions, Weight, Widths, auto, default_latent
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Trainer

_MAX_LATENT = 256
_DEFAULT_RATE = 0.1
_STEP_WIDTH = 0.25  # of the sigmoid that gives a firing rate its gradient, in standard deviations
_REVIVAL = 0.4  # the weight of the loss that revives a unit which never fires
_THRESHOLD = 0.25  # with penalty=weights, the fixed threshold for firing, as a share of a row's length
_MEASURED_ROWS = 2000
_NEGLIGIBLE = 1e-3  # of a layer's largest weight
# Each penalty's λ at strength 1, before it is scaled to the rows' variance.
_L1_CODES, _KL, _L1_WEIGHTS, _L2_WEIGHTS = 1.0, 10.0, 0.02, 0.05
# The penalties to which each option applies. With penalty=auto, giving an option selects its first one.
_PENALTIES_OF = {"topk": ["topk"], "rate": ["kl"], "norm": ["weights"], "strength": ["l1", "kl", "weights"]}


class SparseAEOptions(NeuralOptions):
    """The options of `sparse-ae`."""

    latent: Count | Auto = auto("The code size, which may pass the input's; auto is 4 times that, up to 256.")
    hidden: Widths | Auto = auto(
        "The encoder's layer widths, or its channels for conv; auto is no dense ones."
    )
    learning_rate: LearningRate = 1e-2
    penalty: Literal["auto", "weights", "l1", "kl", "topk"] = auto(
        "What is made sparse, and how; auto is topk, or follows the options below."
    )
    topk: Count | Auto = auto("For topk: the non-zero units of each code; auto is up to 32.")
    rate: Annotated[float, Field(gt=0, lt=1)] | Auto = auto(
        "For kl: the share of rows on which each unit should fire; auto is 0.1."
    )
    norm: Literal["auto", "l1", "l2", "both"] = auto(
        "For weights: their norm; auto is l1, which leaves many at exactly 0."
    )
    strength: Weight | Auto = auto("For l1, kl and weights: λ, scaled to the rows' variance; auto is 1.")


class SparseAE(NeuralMethod):
    """An autoencoder whose wide codes are mostly exact zeros, so that each unit stands for one feature."""

    Options = SparseAEOptions
    dead_units = 0.0  # the share of units that fire on no training row

    def __init__(self, options: SparseAEOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if options.hidden == "auto" and not self.backbone.conv:
            self.backbone = replace(self.backbone, hidden=())
        self.build_autoencoder()
        if not self.backbone.hidden:  # a decoder that starts as the encoder's transpose is useful at once
            self.atoms.data.copy_(self.encoder.get_parameter("0.weight").T)

    @classmethod
    def resolve_options(cls, options: SparseAEOptions, examples: Examples) -> Any:
        given = [name for name in _PENALTIES_OF if getattr(options, name) != "auto"]
        penalty = options.penalty if options.penalty != "auto" else _PENALTIES_OF[[*given, "topk"][0]][0]
        for name in given:
            if penalty not in _PENALTIES_OF[name]:
                raise InvalidOption(
                    f"The option {name} does nothing with penalty={penalty}; "
                    f"set {name}=auto, or penalty={_PENALTIES_OF[name][0]}."
                )
        wanted = 0 if options.topk == "auto" else min(4096, 4 * options.topk)
        wide = max(16, min(_MAX_LATENT, 4 * examples.kind.width), wanted)
        options = options.with_auto(penalty=penalty, latent=wide)
        latent = int(options.latent)
        if options.topk != "auto" and options.topk > latent:
            raise InvalidOption(
                f"The option topk={options.topk} is more than the code's latent={latent} units; "
                "lower topk, or raise latent."
            )
        topk = max(1, min(default_latent(examples.kind), latent // 4))
        usual = {"topk": topk, "rate": _DEFAULT_RATE, "norm": "l1", "strength": 1.0}
        own = {name: value for name, value in usual.items() if penalty in _PENALTIES_OF[name]}
        return super().resolve_options(options.with_auto(**own), examples)

    @property
    def atoms(self) -> Tensor:
        """What each unit adds to the output, `(outputs, latent)`."""
        return self.decoder.get_parameter("0.weight")

    def encode(self, cells: Cells) -> Tensor:
        return self._activate(self.encoder(cells.features))[0]

    def _activate(self, inputs: Tensor) -> tuple[Tensor, Tensor | float]:
        """The codes, and the input `(rows, 1)` that a unit needed to fire."""
        if self.options.penalty != "topk":
            return inputs.relu(), 0.0
        # No ReLU, which would leave fewer than k.
        kept, units = inputs.topk(self.options.topk, 1)
        return torch.zeros_like(inputs).scatter(1, units, kept), kept[:, -1:]

    def fit(self, trainer: Trainer) -> None:
        sample = trainer.examples.sample(_MEASURED_ROWS)
        if self.options.penalty == "weights":
            # Small weights make sparse codes only against a fixed threshold. A free bias makes all fire.
            bias = self.encoder.get_parameter(f"{len(self.encoder) - 1}.bias").requires_grad_(False)
            if self.reference is None:
                bias.fill_(-_THRESHOLD * sample.cells().variance.sqrt())
        super().fit(trainer)
        if self.options.norm in ("l1", "both"):  # Adam leaves a weight that L1 holds at 0 jittering around it
            for weights in self._weights():
                weights.masked_fill_(weights.abs() < _NEGLIGIBLE * weights.abs().max(), 0)
        self.dead_units = float((self.codes_of(sample) == 0).all(0).float().mean())

    def loss(self, batch: Batch) -> Tensor:
        cells = batch.cells
        inputs = self.encoder(cells.features).float()  # (rows, latent)
        codes, threshold = self._activate(inputs)
        deviation = (cells.variance / self.kind.width).sqrt()
        # A silent unit gets no gradient and would stay dead, so it is pulled up on its best row.
        revival = (threshold - inputs).amin(0).relu().sum() * deviation * _REVIVAL
        return self.reconstruction_loss(codes, cells) + self._penalty(inputs, cells) + revival

    def _penalty(self, inputs: Tensor, cells: Cells) -> Tensor | float:
        options, variance = self.options, cells.variance
        deviation = (variance / self.kind.width).sqrt()
        match options.penalty:
            case "l1":  # weighed by the atoms' lengths, or small codes and long atoms would cost nothing
                penalty = _L1_CODES * deviation * (inputs.relu() * self.atoms.norm(dim=0)).sum(1).mean()
            case "kl":
                penalty = _KL * variance * _bernoulli_kl(options.rate, _firing_rates(inputs)).mean()
            case "weights":
                l1 = _L1_WEIGHTS * sum(weights.abs().sum() for weights in self._weights())
                l2 = _L2_WEIGHTS * sum(weights.square().sum() for weights in self._weights())
                norm = {"l1": l1, "l2": l2, "both": l1 + l2}[options.norm]
                # Each layer that is shrunk shrinks the signal again.
                penalty = deviation.square() * norm / (1 + len(self.backbone.hidden))
            case _:
                return 0.0
        return options.strength * penalty

    def _weights(self) -> list[Tensor]:
        return [own for part in (self.encoder, self.decoder) for own in part.parameters() if own.ndim > 1]

    def measure(self, held_out: Cells) -> dict[str, Any]:
        active = (self.encode(held_out) != 0).sum(1).float().mean()
        return {"active_units": active, "dead_units": self.dead_units}


def _firing_rates(inputs: Tensor) -> Tensor:
    """ρ `(latent,)`: the share of rows on which each unit fires, kept inside (0, 1).

    A mean activation would not do: it is as low for a unit that fires faintly on every row.
    """
    soft = (inputs / (_STEP_WIDTH * inputs.std(0, correction=0) + 1e-6)).sigmoid()
    fired = (inputs > 0) + (soft - soft.detach())
    return (fired.sum(0) + 0.5) / (len(inputs) + 1)


def _bernoulli_kl(target: float, rates: Tensor) -> Tensor:
    """KL(ε ‖ ρ) between two Bernoulli distributions."""
    return target * (target / rates).log() + (1 - target) * ((1 - target) / (1 - rates)).log()
