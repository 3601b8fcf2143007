"""Hinton et al. (2015): a small student b learns a teacher's answers, by Σᵢ L(b(xᵢ), a(xᵢ)).

The teacher a is a stored model or, for a surrogate, whatever filled in a table's label columns.
"""

import math
from itertools import pairwise
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss

from ...api.errors import InvalidOption
from ...metrics.embeddings import mean_cosine_similarity
from ...metrics.labels import UNLABELLED
from ..data.augment import Flips, random_view
from ..latent_model import DECODING
from ..layers.backbones import mlp
from ..options import Auto, BackboneName, Count, EncoderOptions, LearningRate, auto, option
from ..teacher import Teacher
from ..trainer.early_stopping import train_with_early_stopping
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer, hidden_matrices

_COST_SHARE = 0.15  # of the teacher's multiply-adds, for a convolutional student
_FIRST_WIDTHS, _MAX_WIDTH, _LAST_MAP_SIDE = (32, 24, 16, 8), 128, 4
_MIN_DENSITY_ROWS = 1000  # with fewer, the density is fitted to rows that the teacher generates
_DENSITY_ROWS, _DENSITY_CELLS = 4000, 2**24
_CODE_WEIGHT = 10  # codes are what callers store, so they come first in the shared trunk
_SURROGATE_WIDTHS, _SURROGATE_STEPS = [128, 128, 128], 3000
_SCORE_WEIGHT = 2
_SLOW_VIEW = 0.3  # the strength of augmentation under a slow teacher


class DistillOptions(EncoderOptions):
    """The options of `distill`."""

    latent: Count | Auto = auto("The code size, which must be the teacher's.")
    clusters: Count | Auto = auto("How many, which must be the teacher's.")
    backbone: BackboneName = auto(
        "The sort of student; auto takes one of about a tenth of the teacher's work."
    )
    learning_rate: LearningRate = 1e-2
    decoder: bool | Auto = auto("Whether it reconstructs, denoises and generates; auto is as the teacher.")
    generated: Annotated[int, Field(ge=0, le=1_000_000)] | Auto = auto(
        "Rows to make and add to the given ones; auto pads to 40,000 at most."
    )
    flips: Flips = option("none", "Learn from mirror images too; all adds quarter turns.")


class Distill(NeuralMethod):
    """A small drop-in for another model; or without one, a surrogate that predicts the label columns."""

    Options = DistillOptions
    operations = (*DECODING, "predict")
    uses_source = "as teacher"
    uses_labels = "optional"
    small = True

    def __init__(self, options: DistillOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        # A table's outputs are smooth in its numbers, and its network is too small to gain from ReLU.
        activation = nn.ReLU if self.kind.shape else nn.SiLU
        *layers, self.to_codes = self.backbone.encoder(self.code_size, activation)
        self.backbone.init_he(nn.Sequential(*layers, self.to_codes))
        self.trunk, hidden = nn.Sequential(*layers), self.to_codes.get_parameter("weight").shape[1]
        count = 0 if options.clusters == "auto" else options.clusters
        self.to_clusters = _Head(hidden, self.code_size, count + 1)  # logits, then a distance
        self.to_scores = _Head(hidden, self.code_size, self.targets.width) if self.targets.width else None
        if options.decoder:
            self.decoder = self.backbone.decoder(self.code_size)
        cleans = options.decoder and not self.kind.shape
        self.to_cleaning = nn.Linear(hidden, self.kind.width) if cleans else None
        self.code_mean = nn.Buffer(torch.zeros(()))
        self.code_scale = nn.Buffer(torch.ones(()))
        # Empty in a surrogate, whose clusters are found as any encoder's are.
        self.distance_scale = nn.Buffer(torch.empty(0))
        # A map's last row and column; empty if the teacher is no map.
        self.last_node = nn.Buffer(torch.empty(0))

    @classmethod
    def wants_labels(cls, options: Any) -> bool:
        """Asked only if there is no teacher: a surrogate learns the label columns."""
        return True

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        """For a surrogate, which has no teacher."""
        _check_options(options, can_decode=False, can_flip=False)
        if options.generated not in ("auto", 0):
            raise InvalidOption("A surrogate has no teacher to answer for made rows; leave out generated.")
        hidden = "auto" if examples.kind.shape else _SURROGATE_WIDTHS
        return super().resolve_options(options.with_auto(decoder=False, hidden=hidden), examples)

    @classmethod
    def resolve_student_options(cls, options: Any, examples: Examples, teacher: Teacher) -> Any:
        """A student of images is convolutional if that costs little enough. Any other is a narrow MLP."""
        model, shape = teacher.network.method, examples.kind.shape
        _check_options(options, can_decode=model.decodes, can_flip=bool(shape))
        if shape and options.hidden == "auto" and options.backbone != "mlp":
            stages = max(2, math.ceil(math.log2(max(shape[:2]) / _LAST_MAP_SIDE)))
            choices = [[min(_MAX_WIDTH, first * 2**at) for at in range(stages)] for first in _FIRST_WIDTHS]
            budget = _COST_SHARE * teacher.cost
            cheap = [widths for widths in choices if _conv_cost(shape, widths, model.code_size) <= budget]
            if cheap or options.backbone == "conv":
                options = options.updated(backbone="conv", hidden=(cheap or choices[-1:])[0])
        options = options.with_auto(decoder=model.decodes)
        return options.with_sizes_of("teacher", latent=model.code_size, clusters=model.cluster_count)

    @property
    def decodes(self) -> bool:
        return self.options.decoder

    def encode(self, cells: Cells) -> Tensor:
        codes = self.to_codes(self.trunk(cells.features)) * self.code_scale + self.code_mean
        return codes.round().clamp(min=0).minimum(self.last_node) if len(self.last_node) else codes

    def decode(self, codes: Tensor) -> Tensor:
        return self.decoder((codes - self.code_mean) / self.code_scale)

    def denoise(self, cells: Cells, reconstruction: Tensor) -> Tensor:
        if self.to_cleaning is None:
            return reconstruction
        return reconstruction + self.to_cleaning(self.trunk(cells.features))

    def scores(self, cells: Cells, codes: Tensor) -> Tensor:
        assert self.to_scores is not None
        return self.to_scores(*self._run_trunk(cells))

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        if not len(self.distance_scale):
            return super().cluster(cells, codes)
        output = self.to_clusters(*self._run_trunk(cells))
        logits, distances = output[:, :-1], output[:, -1].abs() * self.distance_scale
        fields = {"clusters": logits.argmax(1), "distances": distances, "memberships": logits.softmax(1)}
        return {**fields, "nodes": codes.long()} if len(self.last_node) else fields

    def _run_trunk(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """The trunk's output, and the standardised codes."""
        hidden = self.trunk(cells.features)
        return hidden, self.to_codes(hidden)

    def fit(self, trainer: Trainer) -> None:
        teacher = self.teacher
        if teacher is None:
            self._fit_surrogate(trainer)
            return
        examples, wanted = teacher.transfer_set(self.options, trainer)
        self.code_mean = wanted["codes"].mean(0)
        self.code_scale = wanted["codes"].var(0).mean().sqrt().clamp(min=1e-6)
        self.distance_scale = wanted["distances"].mean(0, keepdim=True).clamp(min=1e-6)
        if "nodes" in wanted:
            self.last_node = wanted["nodes"].amax(0).float()

        # A backbone is too slow to encode augmented images, and hardly sees the change anyway.
        is_slow, flips = teacher.is_slow, self.options.flips

        def loss(batch: Batch) -> Tensor:
            cells = random_view(self.kind, batch.cells, _SLOW_VIEW, flips) if is_slow else batch.cells
            return self._loss(cells, {name: values[batch.indices] for name, values in wanted.items()})

        objective = Objective(self.parameters(), loss, muon_parameters=hidden_matrices(self.trunk))
        trainer.train(self.options, objective, steps=self.steps(trainer), examples=examples)

    def _loss(self, cells: Cells, wanted: dict[str, Tensor]) -> Tensor:
        hidden, codes = self._run_trunk(cells)
        output = self.to_clusters(hidden, codes).float()  # (rows, clusters + 1)
        standardised = (wanted["codes"] - self.code_mean) / self.code_scale
        loss = (
            _CODE_WEIGHT * smooth_l1_loss(codes.float(), standardised, beta=0.5)
            + cross_entropy(output[:, :-1], wanted["memberships"])
            + smooth_l1_loss(output[:, -1], wanted["distances"] / self.distance_scale, beta=0.1)
        )
        if self.to_scores is not None:
            scores = self.to_scores(hidden, codes)
            loss = loss + _SCORE_WEIGHT * self.targets.distillation_loss(scores, wanted["scores"])
        if self.decodes:
            decoded = self.decode(wanted["codes"])
            loss = loss + self.kind.loss(decoded, self.kind.cells(wanted["reconstructed"], False)).mean()
            if self.to_cleaning is not None:
                cleaned = decoded.detach() + self.to_cleaning(hidden)
                loss = loss + self.kind.loss(cleaned, self.kind.cells(wanted["denoised"])).mean()
        return loss

    def _fit_surrogate(self, trainer: Trainer) -> None:
        def scores(batch: Batch) -> Tensor:
            assert self.to_scores is not None
            return self.to_scores(*self._run_trunk(batch.cells))

        def loss(batch: Batch) -> Tensor:
            return self.targets.loss(scores(batch), batch.labels)

        rows, steps = trainer.examples.labelled(), self.steps(trainer)
        steps = steps if self.kind.shape else max(steps, min(_SURROGATE_STEPS, 3 * len(rows)))
        objective = Objective(self.parameters(), loss, muon_parameters=hidden_matrices(self.trunk))
        train_with_early_stopping(trainer, self.options, objective, rows, self.targets, scores, steps=steps)

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """A student has learned its teacher's clusters, so only a surrogate fits any."""
        if self.teacher is None:
            super().fit_clusters(sample, codes)

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        """If the given rows are few, or classes are needed, use rows that the teacher generates."""
        assert self.teacher is not None
        if self.classes or len(sample) < _MIN_DENSITY_ROWS:
            count = max(min(_DENSITY_ROWS, max(64, _DENSITY_CELLS // self.kind.width)), 50 * self.classes)
            classes = torch.arange(count) % self.classes if self.classes else torch.full((count,), UNLABELLED)
            sample = Examples.of(self.kind, self.teacher.generate(classes), classes)
            codes = self.codes_of(sample)
        super().fit_density(sample, codes)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """How well it agrees with its teacher."""
        if self.teacher is None:
            return {}
        codes, wanted = self.encode(held_out), self.teacher.outputs(held_out)
        same = self.cluster(held_out, codes)["clusters"] == wanted["clusters"]
        similarity = mean_cosine_similarity(wanted["codes"].numpy(), codes.numpy())
        return {"teacher": {"same_cluster": same.double().mean(), "cosine": similarity}}


class _Head(nn.Module):
    """A linear map of the trunk's output plus a small network of the codes, which a teacher's heads read."""

    def __init__(self, hidden: int, latent: int, width: int) -> None:
        super().__init__()
        self.direct, self.from_codes = nn.Linear(hidden, width), mlp([latent, 64, width], nn.SiLU)

    def forward(self, hidden: Tensor, codes: Tensor) -> Tensor:
        return self.direct(hidden) + self.from_codes(codes)


def _check_options(options: DistillOptions, can_decode: bool, can_flip: bool) -> None:
    if options.decoder is True and not can_decode:
        raise InvalidOption("There is no teacher's decoder to learn from; leave out the option decoder.")
    if options.flips != "none" and not can_flip:
        raise InvalidOption("Only the images that a teacher is shown can be flipped; leave out flips.")


def _conv_cost(shape: tuple[int, int, int], channels: list[int], latent: int) -> int:
    """The multiply-adds of 3x3 convolutions with a stride of 2, and then a dense layer."""
    height, width, cost = *shape[:2], 0
    for before, after in pairwise([shape[2], *channels]):
        height, width = math.ceil(height / 2), math.ceil(width / 2)
        cost += height * width * 9 * before * after
    return cost + height * width * channels[-1] * latent
