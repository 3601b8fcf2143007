"""The two ways in which a retrain keeps the promoted version's codes: a penalty, or a search over fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...metrics.embeddings import mean_cosine_similarity
from ..latent_model import LatentModel
from ..network import ForwardPass
from .reference import EncodedRows, ReferenceSet

# The penalty's weight, relative to the features' total variance. A novel group needs more freedom to fit in.
_WEIGHT, _WEIGHT_WITH_NOVEL_GROUP = 30.0, 2.5
_MIN_WEIGHT_FACTOR = 0.35
_PENALTY_ROWS = 128

INTERPOLATIONS = (0, 0.1, 0.25, 0.5, 1)
"""Candidates to try, as shares of the way from the old fit to one that ignores it."""


class StabilityPenalty:
    """For gradient descent: the codes' squared distance from the old ones, as a share of their variance."""

    def __init__(self, model: LatentModel, reference: ReferenceSet, device: torch.device) -> None:
        self._model = model
        self._examples = replace(reference.replay.examples, device=device)
        self._codes = reference.replay.codes.to(device)
        self._weight = _WEIGHT_WITH_NOVEL_GROUP if reference.has_novel_group else _WEIGHT
        if model.decodes:  # any other loss is a few nats, however large the rows are
            known = replace(reference.known.examples, device=device).cells()  # its kind is on `device` too
            self._weight *= float(known.features.var(0, correction=0).sum())
            self._weight *= _weight_factor(reference) if reference.has_novel_group else 1

    def for_parameters(self, parameters: Sequence[nn.Parameter]) -> Callable[[], Tensor] | None:
        """The penalty for an optimiser of `parameters`, if they affect the encoder or the decoder.

        A decoder that trains with its encoder follows it. One that trains apart, as a GAN's does, is held
        to its old outputs for the old codes.
        """
        few = torch.arange(2)
        if _depends_on(lambda: self._encode(few), parameters):
            return partial(self._penalty, self._encode, self._codes)
        if self._model.decodes and _depends_on(lambda: self._decode(few), parameters):
            decoded = [self._decode(index) for index in torch.arange(len(self._codes)).split(_PENALTY_ROWS)]
            return partial(self._penalty, self._decode, torch.cat(decoded))
        return None

    def _encode(self, index: Tensor) -> Tensor:
        return self._model.encode(self._examples.cells(index))

    def _decode(self, index: Tensor) -> Tensor:
        return self._model.decode(self._codes[index])

    def _penalty(self, compute: Callable[[Tensor], Tensor], old: Tensor) -> Tensor:
        index = torch.randint(len(old), (_PENALTY_ROWS,))
        error = (compute(index).float() - old[index]).square().sum(1).mean()
        return self._weight * error / old[index].var(0).sum().clamp(min=1e-12)


def _weight_factor(reference: ReferenceSet) -> float:
    """Under 1 if the old model explains most of the variance, which then overstates the size of its loss."""
    kind, rows = reference.earlier.kind, reference.known.examples.sample(4 * _PENALTY_ROWS).inputs
    inputs = rows[:, : kind.input_width].to(kind.dtype)
    loss, baseline = ForwardPass(reference.earlier, inputs).errors_and_baseline.mean(0)
    return float((2 * (loss / (baseline + 1e-12)).sqrt()).clamp(_MIN_WEIGHT_FACTOR, 1))


def _depends_on(compute: Callable[[], Tensor], parameters: Sequence[nn.Parameter]) -> bool:
    with torch.enable_grad():
        total = compute().sum()
    trainable = [weights for weights in parameters if weights.requires_grad]
    if not (total.requires_grad and trainable):
        return False
    return any(gradient is not None for gradient in torch.autograd.grad(total, trainable, allow_unused=True))


class _Tolerance(NamedTuple):
    """How much change a candidate may cause."""

    price: float  # the % of loss that must be saved for each 1% of rows moved, or of cosine lost
    max_moved: float  # the share of rows that may change cluster
    min_cosine: float  # between the old codes and the new


_USUAL, _WITH_NOVEL_GROUP = _Tolerance(4, 0.025, 0.99), _Tolerance(1, 0.06, 0.85)  # well inside the gate's


class NoDropIn(Exception):
    """No useful fit keeps the earlier version's codes and clusters. The text says why."""


class CandidateSearch:
    """For a method with no gradients: picks the fit with the best trade of loss against change.

    Put the model's buffers in each candidate state, the most cautious first, and call `consider`.
    """

    def __init__(self, model: LatentModel, reference: ReferenceSet, min_cosine: float = 0) -> None:
        """`min_cosine` is for a method that can fit a novel group without moving the old codes."""
        self._model, self._reference = model, reference
        self._tolerance = _WITH_NOVEL_GROUP if reference.has_novel_group else _USUAL
        self._min_cosine = max(min_cosine, self._tolerance.min_cosine)
        self._best: dict[str, Tensor] = {}
        self._best_cost = math.inf

    def consider(self) -> None:
        """Score the model's present state, and remember it if it is the best so far."""
        reference, before = self._reference, self._reference.validation
        now = EncodedRows.of(self._model, before.examples)
        moved = float((now.clusters != before.clusters).float().mean()) if reference.keeps_clusters else 0
        similarity = mean_cosine_similarity(before.codes.numpy(), now.codes.numpy())
        if self._best and (moved > self._tolerance.max_moved or similarity < self._min_cosine):
            return
        cost = math.log(self._loss() + 1e-9) + self._tolerance.price * (moved + 1 - similarity)
        if cost < self._best_cost:
            self._best_cost = cost
            self._best = {name: tensor.clone() for name, tensor in self._model.named_buffers()}

    def restore_best(self) -> None:
        """Put the model in the best state that was considered."""
        for name, tensor in self._best.items():
            owner, _, buffer = name.rpartition(".")
            setattr(self._model.get_submodule(owner), buffer, tensor)

    def _loss(self) -> float:
        model, sample, total = self._model, self._reference.sample, 0.0
        for span in sample.chunk_slices():
            cells = sample.cells(span)
            prediction = model.reconstruct(cells, model.encode(cells))
            total += float(model.kind.errors(prediction, sample.inputs[span].to(model.kind.dtype)).sum())
        return total / len(sample)
