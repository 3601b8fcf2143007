"""Hinton et al. (2015): a small student learns a stored model's answers, through that model's graphs."""

from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss

from ...api.errors import InvalidOption
from ..examples import Examples
from ..kinds import Cells
from ..loop import Batch, Objective, Trainer
from ..retraining.anchor import Anchor
from ..teacher import Teacher
from .base import NeuralMethod, Setting
from .options import Auto, Count, DescentOptions

_ENOUGH_ROWS = 8000
_MOST_ROWS = 50_000
_CODE_WEIGHT = 10  # codes are what callers store, so they come first in the shared trunk


class DistillOptions(DescentOptions):
    latent: Count | Auto = Field(default="auto", description="The code size, which must be the teacher's.")
    clusters: Count | Auto = Field(
        default="auto", description="How many clusters, which must be the teacher's."
    )
    generated: Annotated[int, Field(ge=0, le=1_000_000)] | Auto = Field(
        default="auto",
        description="Rows that the teacher makes to add to the given ones; auto pads to 8,000.",
    )


class Distill(NeuralMethod):
    """A small student of the model given by --from, with the same schema, code space and cluster numbers."""

    Options = DistillOptions
    uses_source = "as teacher"
    needs_source = True
    small = True
    teacher: Teacher  # during training only
    code_mean: Tensor
    code_scale: Tensor
    distance_scale: Tensor
    last_node: Tensor  # a map's last row and column; empty if the teacher is no map

    def __init__(self, options: DistillOptions, setting: Setting) -> None:
        super().__init__(options, setting)
        self.trunk, hidden = self.backbone.trunk()
        self.to_codes = nn.Linear(hidden, self.code_size)
        self.to_clusters = nn.Linear(hidden, self.options.clusters + 1)  # logits, then a distance
        self.decoder = self.backbone.decoder(self.code_size)
        for name in ("code_mean", "code_scale", "distance_scale", "last_node"):
            self.register_buffer(name, torch.empty(0))

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        assert teacher is not None
        sizes = teacher.sizes()
        for name, size in sizes.items():
            if getattr(options, name) not in ("auto", size):
                raise InvalidOption(f"A student keeps its teacher's {name}={size}; set {name}=auto.")
        if options.condition is not None:
            raise InvalidOption("A student keeps its teacher's classes; leave out the option condition.")
        return options.model_copy(update=sizes)

    def encode(self, cells: Cells) -> Tensor:
        codes = self.to_codes(self.trunk(cells.features)) * self.code_scale + self.code_mean
        return codes.round().clamp(min=0).minimum(self.last_node) if len(self.last_node) else codes

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder((codes - self.code_mean) / self.code_scale)

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        answer = self.to_clusters(self.trunk(cells.features))
        logits, distances = answer[:, :-1], answer[:, -1].abs() * self.distance_scale
        fields = {"clusters": logits.argmax(1), "distances": distances, "memberships": logits.softmax(1)}
        return {**fields, "nodes": codes.long()} if len(self.last_node) else fields

    def fit(self, trainer: Trainer) -> None:
        assert trainer.teacher is not None
        teacher, given = trainer.teacher, trainer.examples.sample(_MOST_ROWS)
        extra = _ENOUGH_ROWS - len(given) if self.options.generated == "auto" else self.options.generated
        examples = teacher.extended(given, extra)
        taught = {name: values.to(examples.device) for name, values in teacher.answers(examples).items()}
        rebuilt = replace(examples, inputs=teacher.decode(taught["codes"]))

        self.code_mean = taught["codes"].mean(0)
        self.code_scale = taught["codes"].var(0).mean().sqrt().clamp(min=1e-6)
        self.distance_scale = taught["distances"].mean().clamp(min=1e-6)
        if "nodes" in taught:
            self.last_node = taught["nodes"].amax(0).float()

        def loss(batch: Batch) -> Tensor:
            own = {name: values[batch.places] for name, values in taught.items()}
            hidden = self.trunk(batch.cells.features)
            answer = self.to_clusters(hidden).float()  # (rows, clusters + 1)
            standardised = (own["codes"] - self.code_mean) / self.code_scale  # (rows, latent)
            return (
                _CODE_WEIGHT * smooth_l1_loss(self.to_codes(hidden).float(), standardised, beta=0.1)
                + cross_entropy(answer[:, :-1], own["memberships"])
                + smooth_l1_loss(answer[:, -1], own["distances"] / self.distance_scale, beta=0.1)
                + self.kind.loss(self.decode(own["codes"]), rebuilt.cells(batch.places)).mean()
            )

        trainer.examples = examples
        trainer.descend(self.options, Objective(self.parameters(), loss), steps=self.steps(trainer) * 2 // 3)
        self.teacher = teacher

    def refit(self, trainer: Trainer, anchor: Anchor) -> None:
        """The teacher holds the codes in place, and must be free to move them."""
        trainer.tether = None
        self.fit(trainer)

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """The clusters were learned from the teacher."""

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        if self.classes:  # the given rows need no labels: the teacher makes rows of each class
            codes, classes = self.teacher.labelled_codes(_ENOUGH_ROWS)
            self.density.fit(codes, classes, self.classes)
        else:
            super().fit_density(sample, codes)
