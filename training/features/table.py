"""The features of a table: those of its numbers, then those of its categories."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ...data.schema import TableSchema
from ...data.schema.column import CHOICE_KINDS
from .base import Cells, DataKind
from .categories import CategoriesKind
from .numbers import NumbersKind

DateLayout = Literal["features", "numbers", "clamped numbers"]
"""Format 1 read a date as one number. So do its retrains, which read a later date as the last one seen."""


class _Part(NamedTuple):
    """The numbers or the categories, and where they lie once the columns are sorted by type."""

    kind: DataKind
    columns: slice
    features: slice


class TableKind(DataKind):
    """Splits each tensor between the numbers and the categories, and joins their results."""

    def __init__(self, schema: TableSchema, dates: DateLayout = "features") -> None:
        super().__init__()
        self.date_layout: DateLayout = dates
        is_integer, sizes = {}, {}
        for at, column in enumerate(schema.columns):
            if column.kind in CHOICE_KINDS:
                sizes[at] = 2 if column.kind == "boolean" else max(1, len(column.values))
            else:
                is_integer[at] = column.kind == "integer"
        kinds: list[DataKind] = [NumbersKind(list(is_integer.values()))] if is_integer else []
        kinds += [CategoriesKind(list(sizes.values()))] if sizes else []
        self.kinds = nn.ModuleList(kinds)
        self.parts: list[_Part] = []
        self.columns = self.width = 0
        for kind in kinds:
            columns, width = self.columns + kind.columns, self.width + kind.width
            self.parts.append(_Part(kind, slice(self.columns, columns), slice(self.width, width)))
            self.columns, self.width = columns, width
        self.noise_width = self.columns
        self.is_number = [at in is_integer for at in range(self.columns)]
        self.is_mixed = len(kinds) > 1  # otherwise the graph needs no op to sort, split or join
        self.sorting = nn.Buffer(torch.tensor([*is_integer, *sizes]))
        self.unsorting = nn.Buffer(self.sorting.argsort())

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

    def _split_target(self, prediction: Tensor, target: Cells) -> Iterator[tuple[DataKind, Tensor, Cells]]:
        for kind, (own, *cells) in self._split([prediction, *(each for each in target if each is not None)]):
            yield kind, own, Cells(*cells)

    def _join_features(self, pieces: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(pieces), 1) if self.is_mixed else pieces[0]

    def _join_columns(self, pieces: Sequence[Tensor]) -> Tensor:
        return self._join_features(pieces).index_select(1, self.unsorting) if self.is_mixed else pieces[0]

    def fit(self, inputs: Tensor, holders: Tensor | None = None) -> None:
        for kind, own in self._split(by_column=[inputs]):
            kind.fit(own[0], holders)

    def protect(self, inputs: Tensor, holders: Tensor | None) -> None:
        for kind, own in self._split(by_column=[inputs]):
            kind.protect(own[0], holders)

    def cells(self, inputs: Tensor, maybe_missing: bool = True) -> Cells:
        pieces = [kind.cells(own) for kind, (own,) in self._split(by_column=[inputs])]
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
        return self._join_columns([kind.errors(*own) for kind, own in self._split([prediction], [inputs])])

    def out_of_range(self, inputs: Tensor) -> Tensor:
        return self._join_columns([kind.out_of_range(*own) for kind, own in self._split(by_column=[inputs])])

    def outputs(self, prediction: Tensor) -> Tensor:
        return self._join_columns([kind.outputs(*own) for kind, own in self._split([prediction])])

    def valid_outputs(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        parts = self._split([prediction], [] if noise is None else [noise])
        return self._join_columns([kind.valid_outputs(*own) for kind, own in parts])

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
