"""An autoencoder with few active units: by L1 or KL (Ng, 2011), or by top-k (Makhzani and Frey, 2013)."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from ...api.errors import InvalidOption
from ..data.examples import Examples
from ..features import Cells
from ..options import Auto, Count, GeneratorOptions, LearningRate, default_latent
from ..teacher import Teacher
from ..trainer.loop import Batch, Trainer
from .base import ModelContext
from .neural import NeuralMethod

_WIDEST = 256
_DEFAULT_RATE = 0.1
_EDGE = 0.25  # of a unit's deviation: the width of the step through which its rate has a gradient
_REVIVAL = 0.4  # the pull on a silent unit
_BAR = 0.25  # of a row's length
_MEASURED_ROWS = 2000
_NEGLIGIBLE = 1e-3  # of a layer's largest weight
# Each penalty's λ at strength 1, before it is scaled to the rows' variance.
_L1_CODES, _KL, _L1_WEIGHTS, _L2_WEIGHTS = 1.0, 10.0, 0.02, 0.05
# The options that belong to some penalties alone. Given by itself, each selects the first of its own.
_OWNERS = {"topk": ["topk"], "rate": ["kl"], "norm": ["weights"], "strength": ["l1", "kl", "weights"]}


class SparseAEOptions(GeneratorOptions):
    latent: Count | Auto = Field(
        default="auto",
        description="The code size, which may pass the input's; auto is 4 times that, up to 256.",
    )
    hidden: Annotated[list[Count], Field(min_length=1, max_length=8)] | Auto = Field(
        default="auto",
        description="The encoder's layer widths, or its channels for conv; auto is no dense ones.",
    )
    learning_rate: LearningRate = 1e-2
    penalty: Literal["auto", "weights", "l1", "kl", "topk"] = Field(
        default="auto",
        description="What is made sparse, and how; auto is topk, or follows the options below.",
    )
    topk: Count | Auto = Field(
        default="auto", description="For topk: the non-zero units of each code; auto is up to 32."
    )
    rate: Annotated[float, Field(gt=0, lt=1)] | Auto = Field(
        default="auto", description="For kl: the share of rows on which each unit should fire; auto is 0.1."
    )
    norm: Literal["auto", "l1", "l2", "both"] = Field(
        default="auto", description="For weights: their norm; auto is l1, which leaves many at exactly 0."
    )
    strength: Annotated[float, Field(gt=0, le=1e4)] | Auto = Field(
        default="auto", description="For l1, kl and weights: λ, scaled to the rows' variance; auto is 1."
    )


class SparseAE(NeuralMethod):
    """An autoencoder whose wide codes are mostly exact zeros, so that each unit stands for one feature."""

    Options = SparseAEOptions
    dead_units = 0.0  # their share, on the training rows

    def __init__(self, options: SparseAEOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        if options.hidden == "auto" and not self.backbone.conv:
            self.backbone = replace(self.backbone, hidden=())
        self.encoder = self.backbone.encoder(self.code_size)
        self.decoder = self.backbone.decoder(self.code_size)
        if not self.backbone.hidden:  # a unit that starts by writing what it reads is useful at once
            self.atoms.data.copy_(self.encoder.get_parameter("0.weight").T)

    @classmethod
    def settle(cls, options: SparseAEOptions, examples: Examples, teacher: Teacher | None) -> Any:
        given = [name for name in _OWNERS if getattr(options, name) != "auto"]
        penalty = options.penalty if options.penalty != "auto" else _OWNERS[[*given, "topk"][0]][0]
        for name in given:
            if penalty not in _OWNERS[name]:
                raise InvalidOption(
                    f"The option {name} does nothing with penalty={penalty}; "
                    f"set {name}=auto, or penalty={_OWNERS[name][0]}."
                )
        wanted = 0 if options.topk == "auto" else min(4096, 4 * options.topk)
        wide = max(16, min(_WIDEST, 4 * examples.kind.width), wanted)
        options = options.with_auto(penalty=penalty, latent=wide)
        latent = int(options.latent)
        if options.topk != "auto" and options.topk > latent:
            raise InvalidOption(
                f"The option topk={options.topk} is more than the code's latent={latent} units; "
                "lower topk, or raise latent."
            )
        topk = max(1, min(default_latent(examples.kind), latent // 4))
        usual = {"topk": topk, "rate": _DEFAULT_RATE, "norm": "l1", "strength": 1.0}
        own = {name: value for name, value in usual.items() if penalty in _OWNERS[name]}
        return super().settle(options.with_auto(**own), examples, teacher)

    @property
    def atoms(self) -> Tensor:
        """What each unit writes, `(outputs, latent)`."""
        return self.decoder.get_parameter("0.weight")

    def encode(self, cells: Cells) -> Tensor:
        return self._fired(self.encoder(cells.features))[0]

    def _fired(self, drives: Tensor) -> tuple[Tensor, Tensor | float]:
        """The codes, and the drive `(rows, 1)` that a unit needed to be among them."""
        if self.options.penalty != "topk":
            return drives.relu(), 0.0
        # No ReLU, which would leave fewer than k.
        kept, units = drives.topk(self.options.topk, 1)
        return torch.zeros_like(drives).scatter(1, units, kept), kept[:, -1:]

    def fit(self, trainer: Trainer) -> None:
        sample = trainer.examples.sample(_MEASURED_ROWS)
        if self.options.penalty == "weights":
            # Small weights make sparse codes only against a fixed bar. A free bias would rise until all fire.
            bias = self.encoder.get_parameter(f"{len(self.encoder) - 1}.bias").requires_grad_(False)
            if self.anchor is None:
                bias.fill_(-_BAR * sample.cells().variance.sqrt())
        super().fit(trainer)
        if self.options.norm in ("l1", "both"):  # Adam leaves a weight that L1 holds at 0 trembling around it
            for weights in self._weights():
                weights.masked_fill_(weights.abs() < _NEGLIGIBLE * weights.abs().max(), 0)
        self.dead_units = float((self.codes_of(sample) == 0).all(0).float().mean())

    def loss(self, batch: Batch) -> Tensor:
        cells = batch.cells
        drives = self.encoder(cells.features).float()  # (rows, latent)
        codes, bar = self._fired(drives)
        deviation = (cells.variance / self.kind.width).sqrt()
        # A silent unit gets no gradient and would stay dead, so it is drawn to the row that it came nearest.
        silence = (bar - drives).amin(0).relu().sum() * deviation * _REVIVAL
        return self.kind.loss(self.decode(codes), cells).mean() + self._penalty(drives, cells) + silence

    def _penalty(self, drives: Tensor, cells: Cells) -> Tensor | float:
        options, variance = self.options, cells.variance
        deviation = (variance / self.kind.width).sqrt()
        match options.penalty:
            case "l1":  # weighed by the atoms' lengths, or small codes and long atoms would cost nothing
                penalty = _L1_CODES * deviation * (drives.relu() * self.atoms.norm(dim=0)).sum(1).mean()
            case "kl":
                penalty = _KL * variance * _divergence(options.rate, _firing_rates(drives)).mean()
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


def _firing_rates(drives: Tensor) -> Tensor:
    """ρ `(latent,)`: the share of rows on which each unit fires, kept inside (0, 1).

    A mean activation would not do: it is as low for a unit that fires faintly on every row.
    """
    soft = (drives / (_EDGE * drives.std(0, correction=0) + 1e-6)).sigmoid()
    fired = (drives > 0) + (soft - soft.detach())
    return (fired.sum(0) + 0.5) / (len(drives) + 1)


def _divergence(target: float, rates: Tensor) -> Tensor:
    """KL(ε ‖ ρ) between two Bernoulli distributions."""
    return target * (target / rates).log() + (1 - target) * ((1 - target) / (1 - rates)).log()
