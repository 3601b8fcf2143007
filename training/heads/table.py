"""The heads of the default table model: the conditional model, with the imputer and the anomaly detector.

They read a table's derived columns (`structure/derived.py`), and never codes.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...data.schema import Column, TableSchema
from ..data.examples import Examples
from ..features import Cells
from ..features.table import TableKind
from ..layers import FittedModule
from ..onnx_ops import has_nan, recompute_rows
from ..structure.derived import HeadColumn
from ..structure.tensors import fill_nan, gather, padded
from .blame import Blame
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
_EXTREME = 2.5  # nats, which the logarithm of a number's squared z-score is lowered by
_KEPT_SHARES = (0.6, 0.95)  # of a row's cells, while the imputer is calibrated


class TableHeads(FittedModule):
    """Its methods take and give `(rows, columns)`. A condition's class is one more column, which it adds."""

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
        self.imputer, self.detector, self.blame = Imputer(_kind_of(own), model), AnomalyDetector(), Blame(own)
        self.gaussian = ProbabilisticPCA()  # of a table with no model, for `shifted`

    @property
    def model(self) -> ConditionalModel | None:
        """None if the table is too wide for one."""
        return self.imputer.model

    def impute(self, rows: Tensor) -> Tensor:
        """`rows` with their gaps filled, and NaN in the columns that say whether a cell is blank."""
        shown = self._shown(rows, self.is_imputed)
        return self._filled(shown, self.imputer(shown).values)

    def confidence(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`impute`, the same with each number at either end of its interval, and the imputer's prediction."""
        shown = self._shown(rows, self.is_imputed)
        estimate = self.imputer(shown)
        ends = self.imputer.intervals(shown, estimate)
        filled, low, high = (self._filled(shown, own) for own in (estimate.values, *ends))
        return filled, low, high, estimate.prediction

    def probabilities(self, prediction: Tensor, rows: Tensor) -> Tensor:
        """The chance of each category of `rows`, by the imputer's `prediction`."""
        return (-self.imputer.kind.errors(prediction, self._with_class(rows))[:, : len(self.columns)]).exp()

    def scores(self, rows: Tensor) -> Tensor:
        """The rows' anomaly scores, `(rows,)`."""
        shown = self._shown(rows, self.is_scored)
        return self.detector(self._signals(shown), self.imputer.kind.out_of_range(shown))

    def faults(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's surprise, and 1 for a cell that is plainly wrong."""
        shown, count = self._shown(rows, self.is_scored), len(self.columns)
        surprises, is_fault = self.blame(shown, self._surprises)
        return self._with_extremes(surprises, shown)[:, :count], is_fault[:, :count]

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
            classes = _as_cells(condition)
            given = pad(classes, (len(self.columns), 0), value=nan) if given is None else given
            given = torch.cat([given[:, : len(self.columns)], classes], 1)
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

    def _filled(self, shown: Tensor, values: Tensor) -> Tensor:
        values = values if self.is_imputed.all() else values.masked_fill(~self.is_imputed, nan)
        return fill_nan(shown, values)[:, : len(self.columns)]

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
        inputs = torch.cat([derived, _as_cells(rows.classes)], 1) if self.classes else derived
        examples = replace(rows, kind=self.imputer.kind, inputs=inputs).take(torch.arange(count))
        examples.kind.fit(examples.inputs, examples.holders)
        if self.model:
            fit_conditional(self.model, examples, inputs[count:], budget)
        else:
            self.gaussian.fit(examples.sample(_CALIBRATION_ROWS).cells())
        self._fit_imputer(examples, derived[count:])
        self._fit_scores(examples, derived[:count][:_CALIBRATION_ROWS], derived[count:])

    def _fit_imputer(self, examples: Examples, held_out: Tensor) -> None:
        most = min(_CALIBRATION_ROWS, _CALIBRATION_CELLS // len(self.all_columns))
        size = max(64, min(most, _MASKS_PER_ROW * len(held_out)))
        unseen = self._shown(held_out[torch.arange(size) % len(held_out)], self.is_imputed)
        is_kept = keep_cells(
            padded(own.sources for own in self.all_columns), torch.empty(size).uniform_(*_KEPT_SHARES)
        )
        self.imputer.fit(examples, self.is_imputed | self.is_scored, unseen, unseen.where(is_kept.T, nan))

    def _fit_scores(self, examples: Examples, training: Tensor, held_out: Tensor) -> None:
        training, held_out = (self._shown(own, self.is_scored) for own in (training, held_out))
        self.detector.fit_columns(self.imputer.kind, examples.sample(len(examples)).inputs, self.is_scored)
        self.detector.calibrate(self._signals(held_out), self._signals(training, skip=1), len(examples))
        if self.model is None:
            self.error_weights = 0.5 / self._errors(held_out).mean(0).clamp(min=1e-2)
        self.blame.fit(self._surprises(held_out), len(examples))


def _as_cells(classes: Tensor) -> Tensor:
    """`(rows, 1)`, with NaN where the class is not known."""
    return classes[:, None].double().masked_fill(classes[:, None] < 0, nan)


def _kind_of(columns: Sequence[HeadColumn]) -> TableKind:
    def as_column(column: HeadColumn) -> Column:
        kind = "category" if column.size else "integer" if column.is_whole else "number"
        return Column(name="", kind=kind, values=list(range(column.size)))

    return TableKind(TableSchema.model_construct(columns=list(map(as_column, columns))))
