"""The features of a table: those of its numbers, then of its categories, its text and its dates."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from .base import Cells, DataKind
from .categories import CategoriesKind
from .dates import DatesKind
from .numbers import NumbersKind
from .text import TextKind

_COMPARED_CELLS = 2**22  # of the other columns' features, by which a date's cycles are weighted

DateLayout = Literal["features", "numbers"]
"""Format 1 read a date as one number. So do its retrains, to keep its codes."""


class _Part(NamedTuple):
    """The numbers, categories, text or dates, and where they lie once the columns are sorted by type."""

    kind: DataKind
    columns: slice
    features: slice


class TableKind(DataKind):
    """Splits each tensor between the numbers, categories, text and dates, and joins their results."""

    def __init__(self, schema: TableSchema, dates: DateLayout = "features") -> None:
        super().__init__()
        self.date_layout: DateLayout = dates
        is_integer, sizes, date_columns = {}, {}, {}
        for at, column in enumerate(schema.columns):
            if column.kind == "text":
                continue
            if column.kind in CHOICE_KINDS:
                sizes[at] = 2 if column.kind == "boolean" else max(1, len(column.values))
            elif column.kind == "datetime" and dates == "features":
                date_columns[at] = column
            else:
                is_integer[at] = column.kind == "integer"
        kinds: list[DataKind] = [NumbersKind(list(is_integer.values()))] if is_integer else []
        kinds += [CategoriesKind(list(sizes.values()))] if sizes else []
        kinds += [TextKind(len(schema.text_at))] if schema.text_at else []
        kinds += [DatesKind(list(date_columns.values()))] if date_columns else []
        self.kinds = nn.ModuleList(kinds)
        self.parts: list[_Part] = []
        self.columns = self.width = 0
        for kind in kinds:
            columns, width = self.columns + kind.columns, self.width + kind.width
            self.parts.append(_Part(kind, slice(self.columns, columns), slice(self.width, width)))
            self.columns, self.width = columns, width
        self.noise_width = sum(kind.noise_width for kind in kinds)
        self.is_number = [column.kind not in CHOICE_KINDS for column in schema.columns]
        self.text_at, self._input_width = schema.text_at, schema.input_width
        self.is_mixed = len(kinds) > 1  # otherwise the graph needs no op to sort, split or join
        self.sorting = nn.Buffer(torch.tensor([*is_integer, *sizes, *schema.text_at, *date_columns]))
        self.unsorting = nn.Buffer(self.sorting.argsort())

    @property
    def input_width(self) -> int:
        return self._input_width

    def text_inputs(self, inputs: Tensor) -> Tensor:
        """The cells of the text columns, and then their n-grams."""
        places = torch.tensor([*self.text_at, *range(self.columns, self.input_width)], device=inputs.device)
        return self.widened(inputs).index_select(1, places)

    @property
    def dates(self) -> DatesKind | None:
        """The part for the dates, if they have one."""
        return last if isinstance(last := self.parts[-1].kind, DatesKind) else None

    def date_columns(self, values: Tensor) -> Tensor:
        """That part's columns of `values`, `(rows, columns)`."""
        return values.index_select(1, self.sorting[self.parts[-1].columns])

    def _split(
        self, by_feature: Sequence[Tensor] = (), by_column: Sequence[Tensor] = ()
    ) -> Iterator[tuple[DataKind, list[Tensor]]]:
        """Each part's kind, with its share of some `(rows, width)` and some `(rows, columns)` tensors."""
        for kind, columns, features in self.parts:
            if self.is_mixed:
                pieces = [values[:, features] for values in by_feature]
                yield kind, pieces + [values.index_select(1, self.sorting[columns]) for values in by_column]
            else:
                yield kind, [*by_feature, *by_column]

    def _split_inputs(self, inputs: Tensor, *by_feature: Tensor) -> Iterator[tuple[DataKind, list[Tensor]]]:
        """`_split` for some `(rows, width)` tensors and then `inputs`, whose n-grams go to the text."""
        for kind, pieces in self._split(by_feature, [inputs]):
            yield kind, [*pieces[:-1], self.text_inputs(inputs)] if isinstance(kind, TextKind) else pieces

    def _split_target(self, prediction: Tensor, target: Cells) -> Iterator[tuple[DataKind, Tensor, Cells]]:
        for kind, (own, *cells) in self._split([prediction, *(each for each in target if each is not None)]):
            yield kind, own, Cells(*cells)

    def _join_features(self, pieces: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(pieces), 1) if self.is_mixed else pieces[0]

    def _join_columns(self, pieces: Sequence[Tensor]) -> Tensor:
        return self._join_features(pieces).index_select(1, self.unsorting) if self.is_mixed else pieces[0]

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        others = []
        rows = torch.randperm(len(inputs))[: max(256, _COMPARED_CELLS // self.width)] if self.dates else None
        for kind, (own,) in self._split_inputs(inputs):
            if isinstance(kind, DatesKind):
                kind.fit(own, holders, rows, others)
            else:
                kind.fit(own, holders)
                others += [] if rows is None else [kind.cells(own[rows]).features]

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        for kind, own in self._split(by_column=[inputs]):
            kind.protect(own[0], holders)

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        pieces = [kind.cells(own) for kind, (own,) in self._split_inputs(inputs)]
        return Cells(*map(self._join_features, zip(*pieces, strict=True)))

    def as_prediction(self, features: Tensor) -> Tensor:
        return self._join_features([kind.as_prediction(*own) for kind, own in self._split([features])])

    def as_features(self, prediction: Tensor) -> Tensor:
        return self._join_features([kind.as_features(*own) for kind, own in self._split([prediction])])

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        parts = self._split_target(prediction, target)
        return torch.stack([kind.loss(own, cells) for kind, own, cells in parts]).sum(0)

    def nll(self, prediction: Tensor, target: Cells) -> Tensor:
        parts = self._split_target(prediction, target)
        return torch.stack([kind.nll(own, cells) for kind, own, cells in parts]).sum(0)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        parts = self._split_inputs(inputs, prediction)
        return self._join_columns([kind.errors(*own) for kind, own in parts])

    def out_of_range(self, inputs: Tensor) -> Tensor:
        parts = self._split(by_column=[inputs])
        return self._join_columns([kind.out_of_range(*own) for kind, own in parts])

    def outputs(self, prediction: Tensor) -> Tensor:
        return self._join_columns([kind.outputs(*own) for kind, own in self._split([prediction])])

    def inputs_of(self, cells: Cells) -> Tensor:
        rows = super().inputs_of(cells)
        if cells.observed is not None:
            observed = torch.zeros(rows.shape).index_add(1, self.feature_columns(), cells.observed)
            rows = rows.masked_fill(observed == 0, torch.nan)
        parts = self._split([cells.features])
        return torch.cat([rows, *(kind.ngrams_of(*own) for kind, own in parts if type(kind) is TextKind)], 1)

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        parts = list(self._split([prediction], [] if noise is None else [noise]))
        if noise is not None and self.dates and self.is_mixed:  # their further draws follow the columns'
            own = parts[-1][1]
            own[1] = torch.cat([own[1], noise[:, self.columns :]], 1)
        return self._join_columns([kind.valid_outputs(*own) for kind, own in parts])

    def align_dates(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        if not self.dates:
            return outputs
        parts = self._split(by_column=[outputs, inputs])
        return self._join_columns([kind.align_dates(*own) for kind, own in parts])

    def decoded(self, prediction: Tensor) -> Tensor:
        return self._join_columns([kind.decoded(*own) for kind, own in self._split([prediction])])

    def fills(self, prediction: Tensor) -> Tensor:
        return self._join_columns([kind.fills(*own) for kind, own in self._split([prediction])])

    def fit_spikes(self, sampled: Tensor, imputed: Tensor, inputs: Tensor) -> None:
        for kind, own in self._split([sampled, imputed], [inputs]):
            kind.fit_spikes(*own)

    def fit_residual_std(self, prediction: Tensor, inputs: Tensor) -> None:
        for kind, own in self._split([prediction], [inputs]):
            kind.fit_residual_std(*own)

    def expand_columns(self, values: Tensor) -> Tensor:
        return self._join_features(
            [kind.expand_columns(*own) for kind, own in self._split(by_column=[values])]
        )

    def add_noise(self, features: Tensor, std: Tensor) -> Tensor:
        return self._join_features([kind.add_noise(own, std) for kind, (own,) in self._split([features])])

    def random_extremes(self, features: Tensor) -> Tensor:
        return self._join_features([kind.random_extremes(*own) for kind, own in self._split([features])])
