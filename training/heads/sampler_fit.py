"""Fits the sampler of tables: its bins, a linear regression, its network, and each column's marginal."""

import math
from collections.abc import Callable
from copy import deepcopy
from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy, embedding, embedding_bag

from ..data.examples import Examples
from ..features import DataKind
from ..features.common_values import MIN_ROWS, common_values
from ..features.grid import NO_GRID
from ..features.marginals import Marginal
from ..onnx_ops import search_sorted
from ..trainer.loop import Objective
from .budget import WEIGHT_DECAY, TrainingBudget
from .sampler import NADE, NO_BIN, Bins, Sampler, category_bins, number_bins

_HIDDEN = 96
_MAX_REGRESSED_VALUES = 40  # a category with more is left to the network
_MARGINAL_ROWS = 2000
_COMPARED_ROWS, _COMPARED_SAMPLES = 5000, 400
_DISTANCE_MARGIN = 1.03

_BATCH_SIZE = 256
_LEARNING_RATE = 1e-2
# The regression has only the numbers' dependence. The first steps learn the categories', so they always run.
_MIN_STEPS, _MAX_STEPS, _MAX_EPOCHS = 150, 800, 100
_COMPUTE_BUDGET = 3e6  # steps times the activations of a row
_CONTEXT_NOISE = 0.5
_OUTPUT_GAIN, _GAUSSIAN_GAIN = 0.15, 0.1  # a gain under 1 makes those weights learn more slowly
_SHRINKAGE_ROWS = 3000  # with this many rows, the embeddings of a number's own bins are halved
_VALIDATION_ROWS, _VALIDATIONS, _PATIENCE = 1500, 20, 3
_AVERAGING = 15  # the moving average of the weights spans a fifteenth of the schedule


def fit_sampler(
    sampler: Sampler, rows: Examples, imputed: Tensor, held_out: int, budget: TrainingBudget
) -> None:
    """Fit on `imputed`, which is `rows` with no missing values. The last `held_out` rows only validate."""
    observed, count = ~rows.inputs.isnan() & (rows.kind.out_of_range(rows.inputs) == 0), len(rows) - held_out
    keeps_distance = _distance_check(sampler, rows.kind, imputed[:count])
    if sampler.classes:
        imputed = torch.cat([imputed, rows.classes[:, None]], 1)
        observed = torch.cat([observed, rows.classes[:, None] >= 0], 1)
    holders = None if rows.holders is None else rows.holders[:count].numpy()
    columns = _bin_columns(sampler, imputed, imputed.where(observed, torch.nan)[:count], holders)
    # The class first, then the fewest values: such a column is easier to draw, and to condition on.
    order = sorted(range(sampler.positions), key=lambda at: (at < sampler.columns, len(columns[at].counts)))
    columns = [columns[at] for at in order]
    _allocate(sampler, columns, order)

    nade = sampler.odds
    indices = torch.tensor(np.stack([column.indices for column in columns], 1))  # (rows, positions)
    bins = torch.where(indices < 0, NO_BIN, indices + nade.slots[:, 0])
    observed = observed[:, order] & (indices >= 0)
    marginals = _by_bin([column.counts / column.counts.sum() for column in columns]).float()
    hides = _hiding_bins(bins[:count], observed[:count], len(marginals))
    _fit_regression(nade, bins[:count], marginals)
    _match_marginals(nade, marginals, hides)

    size = min(_BATCH_SIZE, count // 4 + 1)
    cost = (len(nade.scores) + nade.offsets.numel()) * size / _BATCH_SIZE
    steps = budget.steps(min(_MAX_STEPS, _MAX_EPOCHS * count / size, _COMPUTE_BUDGET / cost), count / size)
    network = _TrainableNADE(sampler, count)
    validation = bins[count:][:_VALIDATION_ROWS], observed[count:][:_VALIDATION_ROWS]
    stopping = _EarlyStopping(network, validation, keeps_distance)
    objective = Objective(
        network.parameters(), lambda at: network(bins[at], observed[at]), weight_decay=WEIGHT_DECAY
    )
    taken = budget.trainer(rows).optimise(
        [objective],
        lambda _: torch.randint(count, (size,)),
        steps=steps,
        learning_rate=_LEARNING_RATE,
        min_steps=_MIN_STEPS,
        should_stop=stopping.update,
    )
    if not (stopping.has_stopped or stopping.update(1.0)):
        budget.warn_if_cut_short("sampler", taken, steps)
    _match_marginals(nade, marginals, hides)


def _distance_check(sampler: Sampler, kind: DataKind, rows: Tensor) -> Callable[[], bool]:
    """A test of whether samples lie further from the training `rows` than those do from each other."""
    real = kind.cells(rows[:_COMPARED_ROWS]).features
    noise = torch.randn(_COMPARED_SAMPLES, sampler.noise_width)
    usual = torch.cdist(real[:_COMPARED_SAMPLES], real).topk(2, largest=False).values[:, 1].median()

    def keeps_distance() -> bool:
        samples = kind.cells(sampler(noise, None)).features
        # The constant exceeds rounding errors: where rows repeat, no distance is left to keep.
        return bool(torch.cdist(samples, real).amin(1).median() > _DISTANCE_MARGIN * usual + 0.01)

    return keeps_distance


def _bin_columns(sampler: Sampler, rows: Tensor, given: Tensor, holders: np.ndarray | None) -> list[Bins]:
    """The bins of each column of `rows`, and then the class's, from the `given` cells. Sets the grids."""
    max_exact = max(24, min(128, len(given) // 100, 2048 // sampler.columns))
    columns, grids = [], []
    for is_number, cells, own in zip(sampler.is_number, rows.T.numpy(), given.T.numpy(), strict=False):
        if is_number:
            marginal = Marginal.fit(own, holders)
            columns.append(number_bins(marginal, max_exact, cells))
            grids.append(marginal.grid)
        else:
            columns.append(category_bins(*common_values(own, holders), cells))
            grids.append(NO_GRID)
    sampler.grains = torch.tensor(grids, dtype=torch.float64).T
    if sampler.classes:  # each has a bin, even if these rows miss it
        classes = np.arange(sampler.classes)
        counts = 1 + (given[:, -1:].numpy() == classes).sum(0)
        columns.append(category_bins(classes, counts, rows[:, -1].numpy()))
    return columns


def _by_bin(columns: list[np.ndarray]) -> Tensor:
    """Join each column's values, `(bins, ...)`, into one flat tensor that starts with zeros for NO_BIN."""
    return torch.tensor(np.concatenate([np.zeros_like(columns[0][:1]), *columns]).ravel())


def _allocate(sampler: Sampler, columns: list[Bins], order: list[int]) -> None:
    """Number the bins of `columns`, which are in drawing order, and set the network's weights to zero."""
    nade, sizes = sampler.odds, torch.tensor([len(column.counts) for column in columns])
    sampler.sizes, sampler.turn_of = sizes, torch.tensor(order).argsort()[: sampler.columns]
    sampler.knots = _by_bin([column.knots for column in columns]).double()
    sampler.spans = _by_bin([column.lengths for column in columns]).double()
    firsts, within = 1 + sizes.cumsum(0) - sizes, torch.arange(int(sizes.max()))
    nade.slots = torch.where(within < sizes[:, None], firsts[:, None] + within, NO_BIN)
    nade.bounds = torch.stack([firsts, firsts + sizes], 1)
    nade.scores = _by_bin([column.scores for column in columns]).float()
    nade.writes, nade.reads = torch.zeros(2, len(nade.scores), _HIDDEN)
    nade.offsets, nade.bells = torch.zeros(len(columns), _HIDDEN), torch.zeros(len(columns), _HIDDEN, 2)


def _fit_regression(nade: NADE, bins: Tensor, marginals: Tensor) -> None:
    """Set the mean and the width of each number's Gaussian by a ridge regression on the earlier columns."""
    terms, term_of_number = [], {}  # each term has a value for every bin
    for position, padded in enumerate(nade.slots):
        own = padded[padded != NO_BIN]
        is_own = torch.zeros_like(marginals).index_fill_(0, own, 1)
        if nade.scores[own].any():
            term_of_number[position] = len(terms)
            terms.append(nade.scores * is_own)
        elif len(own) <= _MAX_REGRESSED_VALUES:  # centred one-hots
            terms += [2 * ((torch.arange(len(is_own)) == at).float() - marginals[at] * is_own) for at in own]
    nade.pulls, nade.sharpness = torch.zeros(len(marginals), len(nade.slots)), torch.zeros(len(nade.slots))
    nade.biases = marginals.log().clamp(min=-1e9)
    if not term_of_number:
        return
    basis = torch.stack(terms[: max(term_of_number.values()) + 1], 1)  # (all bins, terms)
    design = embedding_bag(bins, basis, mode="sum").double()
    rows, count = design.shape
    ridge = 1e-3 + (1 + count**2 / rows / 4) / rows
    # Row j of the inverse Cholesky factor regresses term j on all the terms before it.
    inverse = torch.linalg.cholesky(design.T @ design / rows + ridge * torch.eye(count)).inverse()
    for position, term in term_of_number.items():
        nade.pulls[:, position] = -basis[:, :term] @ (inverse[term, :term] / inverse[term, term]).float()
        nade.sharpness[position] = (inverse[term, term] / math.sqrt(2)).log()
    nade.biases += nade.scores.square().clamp(max=9) / 2


def _hiding_bins(bins: Tensor, observed: Tensor, count: int) -> Tensor:
    """`(all bins, positions)`: whether a column is missing in every row that has a bin, as an open end is."""
    seen = torch.zeros(count, observed.shape[1])
    if not observed.all():
        for own in bins.T:
            seen.index_add_(0, own, observed.float())
    return (seen == 0) & (seen.amax(1, keepdim=True) >= MIN_ROWS)


def _match_marginals(nade: NADE, marginals: Tensor, hides: Tensor) -> None:
    """Draw rows, and at each position shift the biases until bins are drawn as often as they were seen.

    A row does not count for a column that one of its bins `hides`, since that cell will not be shown.
    """
    is_hidden = torch.zeros(_MARGINAL_ROWS, len(nade.slots), dtype=torch.bool)
    context = nade.writes[NO_BIN].expand(_MARGINAL_ROWS, -1)
    means = nade.pulls[NO_BIN].expand(_MARGINAL_ROWS, -1)
    for position in torch.arange(len(nade.slots)):
        bins, logits = nade.logits_at(position[None], context, means)
        probabilities = logits.softmax(1) + 1e-20
        weights = (~is_hidden[:, position] + 1e-6) / (~is_hidden[:, position] + 1e-6).sum()
        for _ in range(8):
            factors = (marginals[bins] / (weights @ probabilities)).clamp(0.5, 2)
            nade.biases[bins] += factors.log()
            probabilities = probabilities * factors / (probabilities @ factors)[:, None]
        chosen = search_sorted(probabilities.cumsum(1), torch.rand(_MARGINAL_ROWS, 1))
        drawn = bins[chosen.clamp(max=len(bins) - 1)]
        context, means = nade.advance(drawn, context, means)
        is_hidden |= hides[drawn]


class _TrainableNADE(nn.Module):
    """The NADE's weights in a form that learns well: the bins of a number share one direction."""

    def __init__(self, sampler: Sampler, rows: int) -> None:
        super().__init__()
        nade, sizes, positions = sampler.odds, sampler.sizes, sampler.positions
        self.nade, self.sizes = nade, sizes
        self.position_of_bin = nn.functional.pad(torch.arange(positions).repeat_interleave(sizes), (1, 0))
        is_category = ~nade.scores[nade.slots].any(1)[self.position_of_bin, None]
        self.shrinkage = torch.where(is_category, 1, rows / (rows + _SHRINKAGE_ROWS))
        self.shrinkage[NO_BIN] = 0
        self.directions = nn.Parameter(torch.randn_like(nade.offsets) / math.sqrt(positions))
        self.inputs = nn.Parameter(torch.randn_like(nade.writes) * is_category / math.sqrt(positions))
        self.outputs = nn.Parameter(torch.zeros_like(nade.reads))
        self.offsets = nn.Parameter(torch.zeros_like(nade.offsets))
        self.gaussians = nn.Parameter(torch.zeros_like(nade.bells))
        # Columns with like numbers of bins are computed together, so that one long column does not pad all.
        groups = groupby(range(positions), lambda at: max(-1, math.ceil(math.log(sizes[at] / 44, 3))))
        self.groups = [torch.tensor(list(group)) for _, group in groups]
        self.causal_mask = torch.ones(positions, positions).tril(-1)

    def weights(self) -> dict[str, Tensor]:
        """The weights as `NADE` holds them."""
        shared = self.nade.scores[:, None] * self.directions.index_select(0, self.position_of_bin)
        return {
            "writes": shared + self.shrinkage * self.inputs,
            "reads": _OUTPUT_GAIN * self.shrinkage * self.outputs,
            "offsets": self.offsets,
            "bells": _GAUSSIAN_GAIN * self.gaussians,
        }

    def forward(self, bins: Tensor, observed: Tensor) -> Tensor:
        """The mean negative log-likelihood of rows of `bins`, `(rows, positions)`, at the observed cells."""
        nade, weights, rows = self.nade, self.weights(), len(bins)
        embedded = embedding(bins.T, weights["writes"]).flatten(1)  # (positions, rows * hidden)
        means = embedding_bag(bins, nade.pulls, mode="sum").T[:, :, None]
        targets = torch.where(observed, bins - nade.slots[:, 0], -1).T
        noise = torch.randn(embedded.shape[1]) * (_CONTEXT_NOISE if self.training else 0)
        loss = torch.zeros(())
        for group in self.groups:
            context = torch.addmm(noise, self.causal_mask[group], embedded).view(len(group), rows, -1)
            candidates = nade.slots[group, : self.sizes[group].max()]
            logits = functional_call(nade, weights, (group[:, None], candidates, context, means[group]))
            wanted = targets[group].flatten()
            loss = loss + cross_entropy(logits.flatten(0, 1), wanted, ignore_index=-1, reduction="sum")
        return loss / rows


class _EarlyStopping:
    """Gives the sampler a moving average of the trained weights, until its samples near the training rows.

    New weights are accepted if they lower the validation loss, or if the sampler still `keeps_distance`. By
    likelihood alone, a small table stops while its samples are far vaguer than real rows. The weights are
    averaged because a small table stops while the learning rate is still high.
    """

    def __init__(
        self, network: _TrainableNADE, validation: tuple[Tensor, Tensor], keeps_distance: Callable[[], bool]
    ) -> None:
        self.network, self.validation, self.keeps_distance = network, validation, keeps_distance
        self.average = deepcopy(network).eval()
        self.lowest_loss = float(self.average(*validation))
        self.fraction, self.validations_due, self.rejections, self.has_stopped = 0.0, 0.0, 0, False

    def update(self, fraction: float) -> bool:
        """Catch up with training, which is `fraction` done, and return whether it should stop."""
        elapsed, self.fraction = fraction - self.fraction, fraction
        for mean, weights in zip(self.average.parameters(), self.network.parameters(), strict=True):
            mean.lerp_(weights, min(1, _AVERAGING * elapsed))
        self.validations_due += elapsed * _VALIDATIONS
        if self.validations_due >= 1 - 1e-6:
            self.validations_due %= 1 - 1e-6
            self._validate()
        return self.has_stopped

    def _validate(self) -> None:
        previous = self._swap_in(self.average.weights())
        if (loss := float(self.average(*self.validation))) < self.lowest_loss or self.keeps_distance():
            self.lowest_loss, self.rejections = min(self.lowest_loss, loss), 0
        else:
            self._swap_in(previous)
            self.rejections += 1
            self.has_stopped = self.rejections == _PATIENCE

    def _swap_in(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Give the sampler these `weights`, and return the ones that it had."""
        previous = {name: getattr(self.network.nade, name) for name in weights}
        for name, values in weights.items():
            setattr(self.network.nade, name, values.detach().clone())
        return previous
