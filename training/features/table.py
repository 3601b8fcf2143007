"""A table: its numbers and its categories, side by side."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...data.schema import TableSchema
from .base import Cells, DataKind
from .categories import Categories
from .numbers import Numbers


class _Part(NamedTuple):
    """The columns of one sort, and where they lie once the table is sorted that way."""

    kind: DataKind
    columns: slice
    features: slice


class Table(DataKind):
    sorting: Tensor
    unsorting: Tensor

    def __init__(self, schema: TableSchema) -> None:
        super().__init__()
        whole, sizes = {}, {}
        for at, column in enumerate(schema.columns):
            if column.kind in ("category", "boolean"):
                sizes[at] = 2 if column.kind == "boolean" else max(1, len(column.values))
            else:
                whole[at] = column.kind == "integer"
        kinds = [
            sort(list(found.values())) for sort, found in ((Numbers, whole), (Categories, sizes)) if found
        ]
        self.kinds = nn.ModuleList(kinds)
        self.parts: list[_Part] = []
        self.columns = self.width = 0
        for kind in kinds:
            columns, width = self.columns + kind.columns, self.width + kind.width
            self.parts.append(_Part(kind, slice(self.columns, columns), slice(self.width, width)))
            self.columns, self.width = columns, width
        self.noise_width = self.columns
        self.is_number = [at in whole for at in range(self.columns)]
        self.mixed = len(kinds) > 1  # otherwise the graph needs no op to sort, split or join
        self.register_buffer("sorting", torch.tensor([*whole, *sizes]))
        self.register_buffer("unsorting", self.sorting.argsort())

    def _columns(self, values: Tensor, part: _Part) -> Tensor:
        return values.index_select(1, self.sorting[part.columns]) if self.mixed else values

    def _features(self, values: Tensor, part: _Part) -> Tensor:
        return values[:, part.features] if self.mixed else values

    def _joined(self, pieces: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(pieces), 1) if self.mixed else pieces[0]

    def _by_column(self, pieces: Sequence[Tensor]) -> Tensor:
        return self._joined(pieces).index_select(1, self.unsorting) if self.mixed else pieces[0]

    def _each(self, values: Tensor, change: Callable[[DataKind, Tensor], Tensor]) -> list[Tensor]:
        return [change(part.kind, self._features(values, part)) for part in self.parts]

    def _paired(self, prediction: Tensor, inputs: Tensor) -> Iterator[tuple[DataKind, Tensor, Tensor]]:
        for part in self.parts:
            yield part.kind, self._features(prediction, part), self._columns(inputs, part)

    def _targeted(self, prediction: Tensor, target: Cells) -> Iterator[tuple[DataKind, Tensor, Cells]]:
        for part in self.parts:
            given = None if target.given is None else self._features(target.given, part)
            yield (
                part.kind,
                self._features(prediction, part),
                Cells(self._features(target.features, part), given),
            )

    def fit(self, inputs: Tensor) -> None:
        for part in self.parts:
            part.kind.fit(self._columns(inputs, part))

    def cells(self, inputs: Tensor, gaps: bool = True) -> Cells:
        features, given = zip(
            *(part.kind.cells(self._columns(inputs, part)) for part in self.parts), strict=True
        )
        return Cells(self._joined(features), self._joined(given))

    def as_prediction(self, features: Tensor) -> Tensor:
        return self._joined(self._each(features, lambda kind, own: kind.as_prediction(own)))

    def as_features(self, prediction: Tensor) -> Tensor:
        return self._joined(self._each(prediction, lambda kind, own: kind.as_features(own)))

    def loss(self, prediction: Tensor, target: Cells) -> Tensor:
        parts = self._targeted(prediction, target)
        return torch.stack([kind.loss(own, cells) for kind, own, cells in parts]).sum(0)

    def surprise(self, prediction: Tensor, target: Cells) -> Tensor:
        parts = self._targeted(prediction, target)
        return torch.stack([kind.surprise(own, cells) for kind, own, cells in parts]).sum(0)

    def errors(self, prediction: Tensor, inputs: Tensor) -> Tensor:
        return self._by_column([kind.errors(*own) for kind, *own in self._paired(prediction, inputs)])

    def excess(self, inputs: Tensor) -> Tensor:
        return self._by_column([part.kind.excess(self._columns(inputs, part)) for part in self.parts])

    def outputs(self, prediction: Tensor) -> Tensor:
        return self._by_column(self._each(prediction, lambda kind, own: kind.outputs(own)))

    def plausible(self, prediction: Tensor, noise: Tensor | None = None) -> Tensor:
        if noise is None:
            return self._by_column(self._each(prediction, lambda kind, own: kind.plausible(own)))
        return self._by_column([kind.plausible(*own) for kind, *own in self._paired(prediction, noise)])

    def fit_scatter(self, prediction: Tensor, inputs: Tensor) -> None:
        for kind, *own in self._paired(prediction, inputs):
            kind.fit_scatter(*own)

    def spread(self, values: Tensor) -> Tensor:
        return self._joined([part.kind.spread(self._columns(values, part)) for part in self.parts])

    def jittered(self, features: Tensor, deviation: Tensor) -> Tensor:
        return self._joined(self._each(features, lambda kind, own: kind.jittered(own, deviation)))

    def extremes(self, features: Tensor) -> Tensor:
        return self._joined(self._each(features, lambda kind, own: kind.extremes(own)))
