"""Hinton et al. (2015): a small student b learns a teacher's answers, by Σᵢ L(b(xᵢ), a(xᵢ)).

The teacher a is a stored model or, for a surrogate, whatever filled in a table's label columns.
"""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss

from ...api.errors import InvalidOption
from ...metrics.agreement import cosine
from ..data.augment import Flips, view
from ..data.examples import Examples
from ..features import Cells
from ..hub.encoder import backbone_in
from ..layers.students import Answer, lessons, student_sizes, teachers_rows
from ..options import Auto, Count, EncoderOptions, LearningRate
from ..teacher import Teacher
from ..trainer.early_stopping import train_with_early_stopping
from ..trainer.loop import Batch, Objective, Trainer
from .base import DECODING, ModelContext
from .neural import NeuralMethod
from .on_encoder import with_sizes

_FEW_FOR_A_DENSITY = 1000  # rows
_CODE_WEIGHT = 10  # codes are what callers store, so they come first in the shared trunk
_SURROGATE_STEPS = 3000
_SCORE_WEIGHT = 2
_SLOW_VIEW = 0.3  # the strength of the views that get their image's own answers


class DistillOptions(EncoderOptions):
    latent: Count | Auto = Field(default="auto", description="The code size, which must be the teacher's.")
    clusters: Count | Auto = Field(default="auto", description="How many, which must be the teacher's.")
    backbone: Literal["auto", "mlp", "conv"] = Field(
        default="auto",
        description="The sort of student; auto takes one of about a tenth of the teacher's work.",
    )
    learning_rate: LearningRate = 1e-2
    decoder: bool | Auto = Field(
        default="auto", description="Whether it reconstructs, denoises and generates; auto is as the teacher."
    )
    generated: Annotated[int, Field(ge=0, le=1_000_000)] | Auto = Field(
        default="auto", description="Rows to make and add to the given ones; auto pads to 40,000 at most."
    )
    flips: Flips = Field(default="none", description="Learn from mirror images too; all adds quarter turns.")


class Distill(NeuralMethod):
    """A small drop-in for another model; or without one, a surrogate that predicts the label columns."""

    Options = DistillOptions
    operations = (*DECODING, "predict")
    uses_source = "as teacher"
    uses_labels = "optional"
    small = True
    code_mean: Tensor
    code_scale: Tensor
    distance_scale: Tensor  # empty in a surrogate, whose clusters are found as any encoder's are
    last_node: Tensor  # a map's last row and column; empty if the teacher is no map

    def __init__(self, options: DistillOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        # A table's answers are smooth in its numbers, and its network is too small to gain from ReLU.
        activation = nn.ReLU if self.kind.shape else nn.SiLU
        *layers, self.to_codes = self.backbone.encoder(self.code_size, activation)
        self.backbone.strengthen(nn.Sequential(*layers, self.to_codes))
        self.trunk, hidden = nn.Sequential(*layers), self.to_codes.get_parameter("weight").shape[1]
        count = 0 if options.clusters == "auto" else options.clusters
        self.to_clusters = Answer(hidden, self.code_size, count + 1)  # logits, then a distance
        self.to_scores = Answer(hidden, self.code_size, self.targets.width) if self.targets.width else None
        if options.decoder:
            self.decoder = self.backbone.decoder(self.code_size)
        cleans = options.decoder and not self.kind.shape
        self.to_cleaning = nn.Linear(hidden, self.kind.width) if cleans else None
        self.register_buffer("code_mean", torch.zeros(()))
        self.register_buffer("code_scale", torch.ones(()))
        self.register_buffer("distance_scale", torch.empty(0))
        self.register_buffer("last_node", torch.empty(0))

    @classmethod
    def settle(cls, options: Any, examples: Examples, teacher: Teacher | None) -> Any:
        decodes = teacher is not None and teacher.network.method.decodes
        if options.decoder is True and not decodes:
            raise InvalidOption("There is no teacher's decoder to learn from; leave out the option decoder.")
        if options.flips != "none" and not (teacher and examples.kind.shape):
            raise InvalidOption("Only the images that a teacher is shown can be flipped; leave out flips.")
        if teacher is None and options.generated not in ("auto", 0):
            raise InvalidOption("A surrogate has no teacher to answer for made rows; leave out generated.")
        options = options.with_auto(decoder=decodes, **student_sizes(options, examples.kind, teacher))
        if teacher is None:
            return super().settle(options, examples, teacher)
        return with_sizes(options, "teacher", **teacher.sizes())

    @property
    def decodes(self) -> bool:
        return self.options.decoder

    def encode(self, cells: Cells) -> Tensor:
        codes = self.to_codes(self.trunk(cells.features)) * self.code_scale + self.code_mean
        return codes.round().clamp(min=0).minimum(self.last_node) if len(self.last_node) else codes

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder((codes - self.code_mean) / self.code_scale)

    def denoise(self, cells: Cells, rebuilt: Tensor) -> Tensor:
        return rebuilt if self.to_cleaning is None else rebuilt + self.to_cleaning(self.trunk(cells.features))

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        assert self.to_scores is not None
        return self.to_scores(*self._read(cells))

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        if not len(self.distance_scale):
            return super().cluster(cells, codes)
        answer = self.to_clusters(*self._read(cells))
        logits, distances = answer[:, :-1], answer[:, -1].abs() * self.distance_scale
        fields = {"clusters": logits.argmax(1), "distances": distances, "memberships": logits.softmax(1)}
        return {**fields, "nodes": codes.long()} if len(self.last_node) else fields

    def _read(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """The trunk's output, and the standardised codes."""
        hidden = self.trunk(cells.features)
        return hidden, self.to_codes(hidden)

    def fit(self, trainer: Trainer) -> None:
        teacher = self.teacher
        if teacher is None:
            self._fit_outputs(trainer)
            return
        # A backbone is too slow to answer for changed images, and hardly sees the change anyway.
        is_slow = backbone_in(teacher.network) is not None
        examples, taught = lessons(self.options, trainer, teacher, is_slow)
        self.code_mean = taught["codes"].mean(0)
        self.code_scale = taught["codes"].var(0).mean().sqrt().clamp(min=1e-6)
        self.distance_scale = taught["distances"].mean(0, keepdim=True).clamp(min=1e-6)
        if "nodes" in taught:
            self.last_node = taught["nodes"].amax(0).float()

        def loss(batch: Batch) -> Tensor:
            cells = view(self.kind, batch.cells, _SLOW_VIEW, self.options.flips) if is_slow else batch.cells
            return self._loss(cells, {name: values[batch.places] for name, values in taught.items()})

        objective = Objective(self.parameters(), loss, matrices=self._matrices())
        trainer.train(self.options, objective, steps=self.steps(trainer), examples=examples)

    def _loss(self, cells: Cells, taught: dict[str, Tensor]) -> Tensor:
        hidden, codes = self._read(cells)
        answer = self.to_clusters(hidden, codes).float()  # (rows, clusters + 1)
        standardised = (taught["codes"] - self.code_mean) / self.code_scale
        loss = (
            _CODE_WEIGHT * smooth_l1_loss(codes.float(), standardised, beta=0.5)
            + cross_entropy(answer[:, :-1], taught["memberships"])
            + smooth_l1_loss(answer[:, -1], taught["distances"] / self.distance_scale, beta=0.1)
        )
        if self.to_scores is not None:
            scores = self.to_scores(hidden, codes)
            loss = loss + _SCORE_WEIGHT * self.targets.imitation(scores, taught["scores"])
        if self.decodes:
            rebuilt = self.decode(taught["codes"])
            loss = loss + self.kind.loss(rebuilt, self.kind.cells(taught["rebuilt"], False)).mean()
            if self.to_cleaning is not None:
                cleaned = rebuilt.detach() + self.to_cleaning(hidden)
                loss = loss + self.kind.loss(cleaned, self.kind.cells(taught["cleaned"])).mean()
        return loss

    def _fit_outputs(self, trainer: Trainer) -> None:
        """As a surrogate."""

        def scores(batch: Batch) -> Tensor:
            return self.scores(batch.cells, batch.places)

        def loss(batch: Batch) -> Tensor:
            return self.targets.loss(scores(batch), batch.labels)

        labelled, steps = trainer.examples.labelled(), self.steps(trainer)
        steps = steps if self.kind.shape else max(steps, min(_SURROGATE_STEPS, 3 * len(labelled)))
        objective = Objective(self.parameters(), loss, matrices=self._matrices())
        train_with_early_stopping(
            trainer, self.options, objective, labelled, self.targets, scores, steps=steps
        )

    def _matrices(self) -> list[nn.Parameter]:
        return [weights for weights in self.trunk.parameters() if weights.ndim > 1][1:]

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """A student has learned its teacher's."""
        if self.teacher is None:
            super().fit_clusters(sample, codes)

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        """Where the given rows are few, or lack the classes, the teacher makes some."""
        assert self.teacher is not None
        if self.classes or len(sample) < _FEW_FOR_A_DENSITY:
            sample = teachers_rows(self.teacher, self.kind, self.classes)
            codes = self.codes_of(sample)
        super().fit_density(sample, codes)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """How well it agrees with its teacher."""
        if self.teacher is None:
            return {}
        codes, taught = self.encode(held_out), self.teacher.answers(held_out)
        same = self.cluster(held_out, codes)["clusters"] == taught["clusters"]
        likeness = cosine(taught["codes"].numpy(), codes.numpy())
        return {"teacher": {"same_cluster": same.double().mean(), "cosine": likeness}}
