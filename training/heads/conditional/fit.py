"""Trains the conditional model, by SOAP, with a weight decay that follows how much it overfits."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...data.examples import Examples
from ...trainer.devices import has_bfloat16
from ...trainer.loop import Objective
from ..budget import TrainingBudget
from .masks import Mask, Masks
from .model import ConditionalModel, Reading
from .start import lay_out

_LEARNING_RATE = 0.02
_EPOCHS, _MIN_STEPS, _MAX_STEPS = 100, 100, 2400
_MIN_BATCH, _MAX_BATCH, _MIN_BATCHES = 64, 512, 8
_HIDDEN, _NARROW_HIDDEN = 64, 32
_FEW_ROWS, _MANY_COLUMNS = 2000, 40  # past either, the layers are narrow
# A step's work, in cells of its batch: that of the optimiser for each column, and that of any step.
_COLUMN_WORK, _STEP_WORK = 200, 5500
_WORK_PER_ROW, _MIN_WORK, _MAX_WORK = 2700, 2e6, 2.4e7
_EMBEDDING_SCALE, _CONTEXT_NOISE = 0.3, 0.25
# A cell counts as at least this share of as likely as in its column alone. So a fault in the training rows
# has no gradient, and is not learned.
_LIKELIHOOD_FLOOR = 1e-4

_CHECKS, _CHECKED_ROWS = 25, 500
_DECAYS = (0.02, 0.1, 3.0)  # of the weights in an epoch: the least, the first and the most
_GAP, _RELATIVE_GAP = 0.12, 0.2  # nats a cell; as a share of what the held-out rows have gained


def fit_conditional(
    model: ConditionalModel, examples: Examples, held_out: Tensor, budget: TrainingBudget
) -> None:
    """Fit `model` to `examples` of its columns. The `held_out` rows set the weight decay."""
    rows, columns = examples.inputs.shape
    hidden, size, steps = _sizes(rows, columns)
    features = lay_out(
        model, examples.inputs, None if examples.holders is None else examples.holders.numpy(), hidden
    )
    scale = _EMBEDDING_SCALE / math.sqrt(columns)
    maps = [nn.Parameter(scale * torch.randn(len(own), own.shape[2], hidden)) for own in features]
    weights = [*maps, *(own.requires_grad_() for group in model.groups for own in group.layers.buffers())]
    matrices = [own for own in weights if min(own.shape[1:]) > 1]
    dtype = torch.bfloat16 if has_bfloat16(examples.inputs.device) else torch.float32

    def embed(dtype: torch.dtype) -> None:
        parts = [
            (own.to(dtype) @ linear.to(dtype)).flatten(0, 1)
            for own, linear in zip(features, maps, strict=True)
        ]
        model.embeddings = pad(torch.cat(parts), (0, 0, 1, 0))

    def loss(reading: Reading, mask: Mask, is_target: Tensor, noise: float = 0) -> Tensor:
        embed(dtype)
        ratios = model.likelihood_ratios(reading, model.predict(reading, mask, noise))
        return -((ratios + _LIKELIHOOD_FLOOR).log() * is_target).mean()

    training, masks, batches = _read(model, examples.inputs), Masks(model.columns), examples.shuffled(size)
    checked = torch.arange(max(64, min(_CHECKED_ROWS, 2**14 // columns)))
    seen, unseen = training.take(checked % rows), _read(model, held_out[checked % len(held_out)])
    is_shared = unseen.is_observed.any(1, keepdim=True)  # held-out rows come without their classes
    both = [(own, *masks.draw(own.is_observed & is_shared)) for own in (seen, unseen)]
    regulariser = _Regulariser(matrices, size / rows, lambda: [float(loss(*own)) for own in both])

    def next_batch(fraction: float) -> Reading:
        regulariser.apply(fraction)
        return training.take(next(batches))

    objective = Objective(
        weights,
        lambda batch: loss(batch, *masks.draw(batch.is_observed), regulariser.noise),
        weight_decay=0,
        soap_parameters=matrices,
    )
    steps = budget.steps(steps, rows / size)
    taken = budget.trainer(examples).optimise(
        [objective], next_batch, steps=steps, learning_rate=_LEARNING_RATE, min_steps=_MIN_STEPS
    )
    budget.warn_if_cut_short(taken, steps)
    for own in weights:
        own.requires_grad_(False)
    embed(torch.float32)


def _read(model: ConditionalModel, rows: Tensor) -> Reading:
    """`model.read`, with missing numbers' scores filled in, as in sampling the copula sees a blank's draw."""
    reading = model.read(rows)
    if model.numbers is not None and reading.ranked:
        copula, scores, is_observed = (
            model.numbers.copula,
            reading.ranked.scores,
            reading.is_observed[model.spans[-1]],
        )
        filled = copula.means + copula.spreads * copula.expected(
            copula.standardise(scores), is_observed.float()
        )
        scores.copy_(scores.where(is_observed, filled))
    return reading


def _sizes(rows: int, columns: int) -> tuple[int, int, int]:
    """The width of the layers, the rows in a batch and the steps, for work that is bounded by the rows."""
    hidden = _NARROW_HIDDEN if rows < _FEW_ROWS or columns > _MANY_COLUMNS else _HIDDEN
    size = min(
        rows,
        max(_MIN_BATCH, min(_MAX_BATCH, rows // _MIN_BATCHES, _MAX_BATCH * _MANY_COLUMNS // 2 // columns)),
    )
    step_work = _STEP_WORK + columns * (size + _COLUMN_WORK) * hidden / _HIDDEN
    affordable = min(_MAX_WORK, max(_MIN_WORK, _WORK_PER_ROW * rows)) / step_work
    return hidden, size, max(_MIN_STEPS, round(min(_MAX_STEPS, _EPOCHS * rows / size, affordable)))


class _Regulariser:
    """Raises or lowers the decay so that the gap between training and held-out loss grows to a set size.

    No one value suits both a few hundred rows and a great many. Early stopping would leave a small table's
    samples far vaguer than real rows, since it stops while the learning rate is high.
    """

    def __init__(
        self, weights: Sequence[Tensor], epochs_per_step: float, losses: Callable[[], list[float]]
    ) -> None:
        self.weights, self.epochs_per_step, self.losses = weights, epochs_per_step, losses
        training, held_out = losses()
        self.decay, self.first_gap, self.checks = _DECAYS[1], held_out - training, 1

    @property
    def noise(self) -> float:
        """The deviation of the noise on the context, which fades once the decay is under its first value."""
        return _CONTEXT_NOISE * min(1, self.decay / _DECAYS[1])

    def apply(self, fraction: float) -> None:
        """Decay the weights for one step, `fraction` of the way through training."""
        if fraction * _CHECKS >= self.checks:
            self.checks, (training, held_out) = int(fraction * _CHECKS) + 1, self.losses()
            wanted = max(_GAP, -held_out * _RELATIVE_GAP) * (0.3 + 0.7 * fraction)
            excess = min(1.5, max(-0.7, (held_out - training - self.first_gap) / wanted - 1))
            self.decay = min(_DECAYS[2], max(_DECAYS[0], self.decay * math.exp(0.3 * excess)))
        for own in self.weights:
            own.mul_(1 - min(0.5, self.decay * self.epochs_per_step) * (1 - fraction))
