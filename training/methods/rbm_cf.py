"""The conditional RBM for collaborative filtering of Salakhutdinov, Mnih and Hinton (2007).

Each user has a machine of their own, with a softmax visible unit for each item that they rated, and all the
machines share their weights. Most items have a handful of ratings, so the weights are factored: item i's for
the level k is s_k w_i, where s_k is that rating standardised.

    p(h = 1 | ratings) = σ(c + Σ_i (e_i w_i + d_i) / √n)    e_i: how far a rating is from what was expected
    p(rating of i = k | h) ∝ exp(a_k + s_k (b_i + w_i·h))   d_i: what it says that the user rated i at all
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

from ...api.errors import InvalidOption
from ..features.ratings import RatingsKind
from ..layers.backbones import check_size
from ..layers.prototypes import segment_sum
from ..options import Auto, Count, Epochs, LearningRate, auto, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer
from .rbm import OneLayerOptions

_EPOCHS, _MIN_STEPS, _MAX_STEPS = 30, 250, 3000
_PRIORS = (0.55, 0.38)  # the deviations of w and d, times the fourth root of their length
_BIAS_PRECISION = 5.0
_GAIN = 2.0
_BIAS_SHRINKAGE, _UNIT_SHRINKAGE = 5, 20  # pseudo-counts, which pull a user with few ratings to the average
_SLOPE = 0.6  # of an expected rating, against the item's term in the logits


class RBMCFOptions(OneLayerOptions):
    """The options of `rbm-cf`."""

    latent: Count | Auto = auto("How many hidden units; auto is 48.")
    epochs: Epochs | Auto = auto("Passes over the users; auto is 30, within 250 to 3,000 steps.")
    learning_rate: LearningRate = 0.035
    shrinkage: float = option(
        0.65, "The weight of the prior on items' weights; 1 is Bayes' own.", gt=0, le=100
    )
    user: str | None = option(None, "The column of users, if the guess is wrong.")
    item: str | None = option(None, "The column of items.")
    rating: str | None = option(None, "The column of ratings.")


class _Totals(NamedTuple):
    """The sums over a user's ratings that the hidden units need."""

    rated: Tensor  # (rows, 1): how many
    excess: Tensor  # (rows, 1): the ratings, less their items' usual ones
    evidence: Tensor  # (rows, units): excess w + d
    weights: Tensor  # (rows, units): w


class RBMCF(NeuralMethod):
    """An RBM for collaborative filtering. A row is one user's ratings, and denoise predicts the others.

    A code's first number is a linear unit, the user's bias: how far above the usual they rate. The others are
    the probabilities of the binary units.
    """

    Options = RBMCFOptions
    data = ("ratings",)
    kind: RatingsKind

    def __init__(self, options: RBMCFOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        items, levels, units = self.kind.width, len(self.kind.levels), self.code_size - 1
        check_size(2 * items * units)
        # Each item's w and d have a Gaussian posterior (Blundell et al., 2015), in units of their prior.
        self.means = nn.Parameter(0.1 * torch.randn(items, 2 * units))
        self.log_deviations = nn.Parameter(torch.full((items, 2), -0.5))
        self.item_bias = nn.Parameter(torch.zeros(items, 1))
        # The priors of w, d and b are centred on a line in the item's popularity.
        self.intercept = nn.Parameter(torch.zeros(2 * units))
        self.slope = nn.Parameter(torch.zeros(2 * units))
        self.bias_slope = nn.Parameter(torch.zeros(1))
        self.hidden_bias = nn.Parameter(torch.zeros(units))
        self.level_bias = nn.Parameter(torch.zeros(levels))
        self.mood_weights = nn.Parameter(torch.tensor([1.5, 0, 0]))  # of the user's bias; a stored name
        self.prior = nn.Buffer(torch.tensor(_PRIORS).repeat_interleave(units) / units**0.25)  # (2 * units,)

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if (options := options.with_units(48)).latent < 2:
            raise InvalidOption("One hidden unit is taken by the user's mean rating; give latent=2 or more.")
        return super().resolve_options(options, examples)

    def _items(self, drawn: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """w, d and b: the posterior means of every item's, or a fresh draw for each index in `drawn`."""
        if drawn is None:
            own, bias, popularity = self.means, self.item_bias, self.kind.popularity
        else:
            tables = self.means, self.item_bias, self.kind.popularity, self.log_deviations.exp()
            own, bias, popularity, deviations = (embedding(drawn, table) for table in tables)
            # Uniform, with the Gaussian's variance: several times quicker, and its sums are near Gaussian.
            noise = torch.empty_like(own).uniform_(-math.sqrt(3), math.sqrt(3)).unflatten(1, (2, -1))
            own = own + (noise * deviations[:, :, None]).flatten(1)
        both = own * self.prior + 0.3 * (self.intercept + popularity * self.slope)
        units = self.code_size - 1
        return both[:, :units], both[:, units:], bias + popularity * self.bias_slope

    def _codes(self, totals: _Totals) -> Tensor:
        user_bias = totals.excess / (totals.rated + _BIAS_SHRINKAGE)
        field = (totals.evidence - user_bias * totals.weights) / (totals.rated + _UNIT_SHRINKAGE).sqrt()
        return torch.cat([user_bias, (self.hidden_bias + _GAIN * field).sigmoid()], 1).float()

    def _logits(self, user_bias: Tensor, affinity: Tensor) -> Tensor:
        """Logits `(..., levels)` from two terms `(..., 1)`. A user's bias also changes their spread."""
        (shift, square, cross), levels = self.mood_weights, self.kind.level_features
        user_term = user_bias * levels * (shift + levels * (square + cross * user_bias))
        return self.kind.log_shares + self.level_bias + user_term + affinity * levels

    def encode(self, cells: Cells) -> Tensor:
        assert cells.observed is not None
        w, d, b = self._items()
        given, excess = cells.observed, cells.masked(cells.features - _SLOPE * b.T)
        rated, total = given.sum(1, keepdim=True), excess.sum(1, keepdim=True)
        return self._codes(_Totals(rated, total, excess @ w + given @ d, given @ w))

    def decode(self, codes: Tensor) -> Tensor:
        """Every item's expected rating, by one mean-field step, as in the paper."""
        w, _, b = self._items()
        affinity = b.T + _GAIN * (codes[:, 1:] - 0.5) @ w.T  # (rows, items)
        return self._logits(codes[:, :1, None], affinity[:, :, None]).softmax(2) @ self.kind.level_features

    def _leave_one_out(self, cells: Cells, draws: bool) -> tuple[Tensor, Tensor]:
        """The given ratings `(ratings,)`, and the logits for each from the same user's other ratings."""
        assert cells.observed is not None
        users, items = cells.observed.nonzero().T
        ratings = cells.features[users, items]
        w, d, b = self._items(items) if draws else (part[items] for part in self._items())
        excess = ratings[:, None] - _SLOPE * b
        parts = torch.ones_like(excess), excess, excess * w + d, w
        others = (embedding(users, segment_sum(own, users, len(cells.observed))) - own for own in parts)
        codes = self._codes(_Totals(*others))
        affinity = b + _GAIN * ((codes[:, 1:] - 0.5) * w).sum(1, keepdim=True)
        return ratings, self._logits(codes[:, :1], affinity)

    def fit(self, trainer: Trainer) -> None:
        users, shrinkage = len(trainer.examples), self.options.shrinkage

        def loss(batch: Batch) -> Tensor:
            """The pseudo-likelihood, which scores what is served, and the weights' KL from their prior."""
            ratings, logits = self._leave_one_out(batch.cells, draws=True)
            nll = cross_entropy(logits, self.kind.nearest_level(ratings), reduction="sum")
            spread = ((2 * self.log_deviations).exp() - 1) / 2 - self.log_deviations
            kl = self.means.square().sum() / 2 + (self.code_size - 1) * spread.sum()
            penalty = shrinkage * kl + _BIAS_PRECISION * self.item_bias.square().sum() / 2
            return nll / len(batch.indices) + penalty / users

        steps = max(_MIN_STEPS, _EPOCHS * users // self.options.batch_size)
        steps = steps if trainer.time_limit else min(steps, _MAX_STEPS)
        trainer.train(self.options, Objective(self.parameters(), loss, weight_decay=0), steps=steps)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        """The error, in the ratings' units, of predicting each held-out rating from its user's others."""
        ratings, logits = self._leave_one_out(held_out, draws=False)
        errors = logits.softmax(1) @ self.kind.level_features - ratings
        return {"rmse": errors.square().mean().sqrt() * self.kind.scale[0]}
