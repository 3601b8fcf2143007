"""The heads of the default table model: the conditional model, with the imputer and the anomaly detector.

They read a table's derived columns (`structure/derived.py`), and never codes.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import log, nan

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...data.schema import Column, TableSchema
from ..data.examples import Examples
from ..features import Cells
from ..features.table import TableKind
from ..layers import FittedModule
from ..onnx_ops import has_nan, look_up, recompute_rows
from ..structure.derived import HeadColumn
from ..structure.tensors import fill_nan, gather, padded
from .budget import TrainingBudget
from .conditional.fit import fit_conditional
from .conditional.masks import keep_cells
from .conditional.model import UNSURPRISING, ConditionalModel
from .conditional.sampling import sample
from .detector import AnomalyDetector
from .gaussian import ProbabilisticPCA
from .imputer import Imputer

_MAX_MODELLED_COLUMNS = 256  # of the user's; each has a network of its own, and they are drawn one at a time
_CALIBRATION_ROWS, _CALIBRATION_CELLS, _MASKS_PER_ROW = 2000, 2**16, 5
_SUSPECTS, _OWN_WEIGHT = 3, 0.2  # of a suspect's own surprise, which decides between two that leave the same
_NOTABLE = 2.0  # nats
_EXTREME = 2.5  # nats, which the logarithm of a number's squared z-score is lowered by
_ORDINARY_SURPRISE, _SOUND_QUANTILES, _AMPLE_ROWS = 5.0, (0.95, 0.998), 10_000
_KEPT_SHARES = (0.6, 0.95)  # of a row's cells, while the imputer is calibrated


class TableHeads(FittedModule):
    """Its methods take and give `(rows, columns)`. A condition's class is one more column, which it adds."""

    surprise_limits: Tensor  # (2,): under the first a row is ordinary; over the second a cell may be repaired
    error_weights: Tensor  # for each column of a table with no model: from its error to its surprise

    def __init__(self, columns: Sequence[HeadColumn], classes: int) -> None:
        super().__init__()
        self.columns, self.classes = list(columns), classes
        sources = {at for column in columns for at in column.sources}
        if not any(column.is_scored for column in columns):  # a detector needs something to read
            columns = [column._replace(is_scored=True) for column in columns]
        of_class = HeadColumn((max(sources) + 1,), classes, is_imputed=False, is_scored=False, is_state=True)
        self.all_columns = own = [*columns, of_class] if classes else list(columns)
        self.is_imputed = nn.Buffer(torch.tensor([column.is_imputed for column in own]), persistent=False)
        self.is_scored = nn.Buffer(torch.tensor([column.is_scored for column in own]), persistent=False)
        model = ConditionalModel(own) if len(sources) <= _MAX_MODELLED_COLUMNS else None
        self.imputer, self.detector = Imputer(_kind_of(own), model), AnomalyDetector()
        self.gaussian = ProbabilisticPCA()  # of a table with no model, for `shifted`

    @property
    def model(self) -> ConditionalModel | None:
        """None if the table is too wide for one."""
        return self.imputer.model

    def impute(self, rows: Tensor) -> Tensor:
        """`rows` with their gaps filled, and NaN in the columns that say whether a cell is blank."""
        shown = self._shown(rows, self.is_imputed)
        return self._shown_part(fill_nan(shown, self.imputer(shown).values))

    def confidence(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`impute`, the same with each number at either end of its interval, and the imputer's prediction."""
        shown = self._shown(rows, self.is_imputed)
        estimate = self.imputer(shown)
        filled, low, high = (
            self._shown_part(fill_nan(shown, own))
            for own in (estimate.values, *self.imputer.intervals(shown, estimate))
        )
        return filled, low, high, estimate.prediction

    def probabilities(self, prediction: Tensor, rows: Tensor) -> Tensor:
        """The chance of each category of `rows`, by the imputer's `prediction`."""
        return (-self.imputer.kind.errors(prediction, self._with_class(rows))[:, : len(self.columns)]).exp()

    def scores(self, rows: Tensor) -> Tensor:
        """The rows' anomaly scores, `(rows,)`."""
        shown = self._shown(rows, self.is_scored)
        return self.detector(self._signals(shown), self.imputer.kind.out_of_range(shown))

    def blame(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's surprise, and 1 for a cell that is plainly wrong.

        That one has an extreme surprise, little is left without it, and no other suspect would do.
        """
        shown, width, count = self._shown(rows, self.is_scored), len(self.all_columns), len(self.columns)
        surprises, (ordinary, extreme) = self._surprises(shown), self.surprise_limits

        def judge(at: Tensor) -> Tensor:
            own, top = surprises[at], surprises[at].amax(1, keepdim=True)
            is_culprit, is_rival, rest = self._find_culprit(shown[at], own)
            is_plain = (top > extreme) & (rest.amax(1, keepdim=True) < ordinary.maximum(top / 4))
            is_plain = is_plain & (is_rival.float().sum(1, keepdim=True) == 0)
            others = torch.where(is_rival, own, rest).minimum(top - 0.01)
            return torch.cat([torch.where(is_culprit, top, others), (is_culprit & is_plain).float()], 1)

        both = recompute_rows(torch.cat([surprises, surprises * 0], 1), surprises.amax(1) > ordinary, judge)
        return self._with_extremes(both[:, :width], shown)[:, :count], both[:, width : width + count]

    def _find_culprit(self, shown: Tensor, surprises: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The cell to blame, any others that could as well be, and the surprises once the first is hidden.

        A wrong cell makes those that it predicts surprising too. So each suspect is hidden in turn, with the
        columns that are derived from it, and the culprit is the one that leaves the least surprise.
        """
        width, sources = len(self.all_columns), padded(column.sources for column in self.all_columns)
        own, suspects = surprises.topk(min(_SUSPECTS, width))  # (rows, suspects)
        goes_missing = (
            (sources.T[:, None, None] == look_up(sources[:, 0], suspects)[:, :, None]).float().sum(0)
        )
        trials = shown[:, None] + goes_missing.double().masked_fill(goes_missing > 0, nan)
        rests = self._surprises(trials.flatten(0, 1)).view(-1, int(own.shape[1]), width)
        left = rests.amax(2).clamp(min=0)
        is_best = (left - _OWN_WEIGHT * own).argmin(1, keepdim=True) == torch.arange(int(own.shape[1]))
        halfway = ((left * is_best.float()).sum(1, keepdim=True) + own[:, :1]) / 2
        is_close = ~is_best & (left < halfway) & (own > _NOTABLE)
        places, best = (suspects[:, :, None] == torch.arange(width)).float(), is_best.float()[:, None]
        return (best @ places)[:, 0] > 0, (is_close.float()[:, None] @ places)[:, 0] > 0, (best @ rests)[:, 0]

    def _with_extremes(self, surprises: Tensor, shown: Tensor) -> Tensor:
        """An unknown category is a reason too, and in a row whose cells agree, so is the most extreme one."""
        kind, numbers = self.imputer.kind, self.imputer.numbers
        beyond = (kind.out_of_range(shown) * self.detector.strictness).float()
        surprises = surprises.maximum(beyond.masked_fill(beyond == 0, UNSURPRISING))
        if numbers:
            extremes = (kind.cells(shown).features[:, :numbers] ** 2 + 1e-9).log() - _EXTREME
            places = kind.unsorting.masked_fill(kind.unsorting >= numbers, -1)
            surprises = surprises.maximum(gather(extremes.T, places, UNSURPRISING).T)
        return surprises.masked_fill(shown.isnan(), UNSURPRISING)

    def sample(self, noise: Tensor, condition: Tensor | None, given: Tensor | None = None) -> Tensor:
        """New rows that keep the `given` cells. Those that follow from others may be NaN."""
        assert self.model is not None
        if condition is not None:
            classes = condition[:, None].double().masked_fill(condition[:, None] < 0, nan)
            given = (
                pad(classes, (len(self.columns), 0), value=nan)
                if given is None
                else torch.cat([given, classes], 1)
            )
        return sample(self.model, noise, given)[:, : len(self.columns)]

    def shifted(self, samples: Tensor, given: Tensor) -> Tensor:
        """`samples` moved to agree with the `given` cells, by Matheron's rule. For a table with no model."""
        kind = self.imputer.kind
        wanted, own = kind.cells(self._with_class(given)), kind.cells(self._with_class(samples))
        features = own.features + self.gaussian(
            Cells(wanted.masked(wanted.features - own.features), wanted.observed)
        )
        moved = kind.decoded(kind.as_prediction(features))[:, : len(self.columns)]
        return fill_nan(given, moved.masked_fill(samples.isnan(), nan))

    def _with_class(self, rows: Tensor) -> Tensor:
        return pad(rows, (0, 1), value=nan) if self.classes else rows

    def _shown(self, rows: Tensor, is_shown: Tensor) -> Tensor:
        rows = self._with_class(rows)
        return rows if is_shown.all() else rows.masked_fill(~is_shown, nan)

    def _shown_part(self, rows: Tensor) -> Tensor:
        return (rows if self.is_imputed.all() else rows.masked_fill(~self.is_imputed, nan))[
            :, : len(self.columns)
        ]

    def _surprises(self, shown: Tensor) -> Tensor:
        if self.model:
            return self.model.surprises(shown)
        return (self._errors(shown) * self.error_weights).float()

    def _signals(self, shown: Tensor, skip: int = 0) -> Tensor:
        surprises = self.model.surprises(shown) if self.model else None
        return self.detector.signals(self.imputer.centroids, self._features(shown), surprises, skip)

    def _features(self, shown: Tensor) -> Tensor:
        """The detector's. Only scored columns have a say in the gaps, or a later date would move a score."""
        cells = self.imputer.kind.cells(shown)
        has_gaps = has_nan(shown if self.is_scored.all() else shown.masked_fill(~self.is_scored, 0))

        def fill(at: Tensor) -> Tensor:
            return self.imputer.centroids(cells.take(at)) * self.detector.is_scored

        return recompute_rows(cells.features, has_gaps, fill)

    def _errors(self, shown: Tensor) -> Tensor:
        """Each cell's error, by the nearest centroid and the Gaussian around it."""
        kind, centroids, features = self.imputer.kind, self.imputer.centroids, self._features(shown)
        _, residuals = centroids.nearest(features, self.detector.is_scored, 1)
        return kind.errors(
            kind.as_prediction(features - residuals + centroids.scatter.explained(residuals)), shown
        )

    def fit(self, rows: Examples, held_out: int, budget: TrainingBudget) -> None:
        """Fit to shuffled `rows` of the derived columns. The last `held_out` only calibrate."""
        count, derived = len(rows) - held_out, rows.inputs
        inputs = (
            torch.cat([derived, rows.classes[:, None].double().where(rows.classes[:, None] >= 0, nan)], 1)
            if self.classes
            else derived
        )
        examples = replace(rows, kind=self.imputer.kind, inputs=inputs).take(torch.arange(count))
        examples.kind.fit(examples.inputs, examples.holders)
        if self.model:
            fit_conditional(self.model, examples, inputs[count:], budget)
        else:
            self.gaussian.fit(examples.sample(_CALIBRATION_ROWS).cells())

        size = max(
            64, min(_CALIBRATION_ROWS, _CALIBRATION_CELLS // inputs.shape[1], _MASKS_PER_ROW * held_out)
        )
        unseen = self._shown(derived[count:][torch.arange(size) % held_out], self.is_imputed)
        is_kept = keep_cells(
            padded(own.sources for own in self.all_columns), torch.empty(size).uniform_(*_KEPT_SHARES)
        )
        self.imputer.fit(examples, self.is_imputed | self.is_scored, unseen, unseen.where(is_kept.T, nan))

        self._fit_detector(
            examples,
            self._shown(derived[:count][:_CALIBRATION_ROWS], self.is_scored),
            self._shown(derived[count:], self.is_scored),
        )

    def _fit_detector(self, examples: Examples, training: Tensor, held_out: Tensor) -> None:
        self.detector.fit_columns(self.imputer.kind, examples.sample(len(examples)).inputs, self.is_scored)
        self.detector.calibrate(self._signals(held_out), self._signals(training, skip=1), len(examples))
        if self.model is None:
            self.error_weights = 0.5 / self._errors(held_out).mean(0).clamp(min=1e-2)
        highest = self._surprises(held_out).amax(1)
        ordinary, extreme = highest.quantile(torch.tensor(_SOUND_QUANTILES), interpolation="lower")
        ordinary = ordinary.clamp(min=_ORDINARY_SURPRISE)
        # Few rows leave much unseen that is sound.
        caution = max(0, log(_AMPLE_ROWS / len(examples)))
        self.surprise_limits = torch.stack([ordinary, extreme.maximum(2 * ordinary) + 2 * caution])


def _kind_of(columns: Sequence[HeadColumn]) -> TableKind:
    def as_column(column: HeadColumn) -> Column:
        kind = "category" if column.size else "integer" if column.is_whole else "number"
        return Column(name="", kind=kind, values=list(range(column.size)))

    return TableKind(TableSchema.model_construct(columns=list(map(as_column, columns))))
