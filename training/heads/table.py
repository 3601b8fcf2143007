"""The heads of the default table model: an imputer, an anomaly detector and a sampler.

They read a table's derived columns (`structure/derived.py`), each its own choice of them, and never codes.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ...data.schema import Column, TableSchema
from ..data.examples import Examples
from ..features.table import TableKind
from ..onnx_ops import has_nan, recompute_rows
from ..structure.derived import HeadColumn
from .anomaly import AnomalyDetector
from .budget import TrainingBudget
from .imputer import Imputer
from .modes import Modes
from .sampler import Sampler
from .sampler_fit import fit_sampler

_MAX_SAMPLED_COLUMNS = 256  # the sampler draws a column at a time, so wider tables are drawn from their codes
_VALIDATION_SHARE = 0.1


class _Choice(nn.Module):
    """Some of the derived columns."""

    def __init__(self, is_chosen: Sequence[bool]) -> None:
        super().__init__()
        self.is_all = all(is_chosen) or not any(is_chosen)  # a head needs something to read
        self.positions = [at for at, chosen in enumerate(is_chosen) if chosen or self.is_all]
        self.at = nn.Buffer(torch.tensor(self.positions), persistent=False)

    def of(self, columns: Sequence[HeadColumn]) -> list[HeadColumn]:
        return [columns[at] for at in self.positions]

    def take(self, rows: Tensor) -> Tensor:
        return rows if self.is_all else rows.index_select(1, self.at)

    def put(self, rows: Tensor, own: Tensor) -> Tensor:
        return own if self.is_all else rows.T.index_put((self.at,), own.T).T


class TableHeads(nn.Module):
    """`filler` is the imputer and `oddness` the anomaly detector: the names are keys of stored weights."""

    def __init__(self, columns: Sequence[HeadColumn], classes: int, kind: TableKind | None = None) -> None:
        """In format 1 the heads read the user's columns, through their method's `kind`."""
        super().__init__()
        self.columns = list(columns)
        self.imputed = _Choice([column.is_imputed for column in columns])
        self.scored = _Choice([column.is_scored for column in columns])
        self.sampled = _Choice([column.is_sampled for column in columns])
        self.modes = Modes(self.imputed.of(columns))
        is_unscored = [not column.is_scored for column in self.imputed.of(columns)]
        self.is_unscored = nn.Buffer(torch.tensor(is_unscored), persistent=False)
        self.imputer_columns = self.imputed.of(columns) + self.modes.columns
        self.kinds = (
            (kind, kind) if kind else (_kind_of(self.imputer_columns), _kind_of(self.scored.of(columns)))
        )
        self.own_kinds = nn.ModuleList(() if kind else self.kinds)
        self.filler, self.oddness = Imputer(self.kinds[0]), AnomalyDetector(self.kinds[1])
        is_narrow = len({at for column in columns for at in column.sources}) <= _MAX_SAMPLED_COLUMNS
        is_number = [not column.size for column in self.sampled.of(columns)]
        self.sampler = Sampler(is_number, classes) if is_narrow else None

    @classmethod
    def of_format_1(cls, kind: TableKind, classes: int) -> "TableHeads":
        """The heads that such weights are loaded into."""
        return cls(
            [HeadColumn((at,), 0 if own else 1) for at, own in enumerate(kind.is_number)], classes, kind
        )

    def impute(self, rows: Tensor, *, to_score: bool = False) -> Tensor:
        """`rows`, `(rows, columns)`, with their gaps filled by values such as the training rows have.

        A fill that is made `to_score` may be any number, and is blind to the columns that are not scored.
        Otherwise a later row's place in the calendar would reach its score through its gaps.
        """
        kind, given = self.kinds[0], self.imputed.take(rows)

        def fill(at: Tensor) -> Tensor:
            own = given[at]
            shown = (
                own.masked_fill(self.is_unscored, torch.nan) if to_score and self.is_unscored.any() else own
            )
            prediction = self.filler(kind, kind.cells(self.modes.append(shown)))
            values = kind.outputs(prediction) if to_score else kind.valid_outputs(prediction)
            return torch.where(own.isnan(), self.modes.choose(values, prediction), own)

        return self.imputed.put(rows, recompute_rows(given, has_nan(given), fill))

    def scores(self, rows: Tensor) -> Tensor:
        """The anomaly scores of `rows`, `(rows,)`."""
        kind, complete = self.kinds[1], self.scored.take(self.impute(rows, to_score=True))
        return self.oddness(kind.cells(complete).features, kind.out_of_range(self.scored.take(rows)))

    def sample(self, noise: Tensor, condition: Tensor | None) -> Tensor:
        """New rows, with NaN in the columns that follow from others."""
        assert self.sampler is not None
        unknown = noise[:, :1].double() + torch.full((len(self.columns),), torch.nan, dtype=torch.float64)
        return self.sampled.put(unknown, self.sampler(noise, condition))

    def fit(self, rows: Examples, held_out: int, budget: TrainingBudget) -> None:
        """Fit each head to shuffled `rows` of the derived columns.

        The last `held_out` only set the threshold and stop the sampler.
        """
        count = len(rows) - held_out
        holders = None if rows.holders is None else rows.holders[:count]

        def examples(kind: TableKind, inputs: Tensor) -> Examples:
            kind.fit(inputs[:count], holders)
            return replace(rows, kind=kind, inputs=inputs)

        learned = examples(self.kinds[0], self.modes.append(self.imputed.take(rows.inputs)))
        self.filler.fit(
            learned.take(torch.arange(count)), [own.sources for own in self.imputer_columns], budget
        )
        imputed = torch.cat([self.impute(rows.inputs[at], to_score=True) for at in learned.chunk_slices()])
        scored = examples(self.kinds[1], self.scored.take(rows.inputs))
        self.oddness.fit(scored, self.scored.take(imputed), held_out, budget)
        if self.sampler is None:
            return
        sampled = examples(_kind_of(self.sampled.of(self.columns)), self.sampled.take(rows.inputs))
        if self.sampler.classes:  # held-out rows come without their classes
            sampled, held_out = sampled.take(torch.arange(count)), max(1, round(_VALIDATION_SHARE * count))
        fit_sampler(self.sampler, sampled, self.sampled.take(imputed[: len(sampled)]), held_out, budget)


def _kind_of(columns: Sequence[HeadColumn]) -> TableKind:
    def as_column(column: HeadColumn) -> Column:
        kind = "category" if column.size else "integer" if column.is_whole else "number"
        return Column(name="", kind=kind, values=list(range(column.size)))

    return TableKind(TableSchema.model_construct(columns=list(map(as_column, columns))))
