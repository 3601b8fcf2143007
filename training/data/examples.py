"""The training examples and their batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...metrics.labels import UNLABELLED
from ..features import Cells, CodesKind, DataKind

_CHUNK_CELLS = 2**20
_SAMPLE_CELLS = 2**24
_ROW_FIELDS = ("inputs", "classes", "labels", "source_codes", "privileged", "holders")


class Batch(NamedTuple):
    """The rows of one training step, on the training device."""

    cells: Cells
    classes: Tensor  # (rows,)
    labels: Tensor  # (rows, targets)
    indices: Tensor  # (rows,): their indices among the examples
    fraction: float  # how much of the schedule has passed
    privileged: Tensor | None = None


@dataclass(frozen=True)
class Examples:
    """A data set of encoded rows with their labels. Rows become features a batch at a time."""

    kind: DataKind
    inputs: Tensor  # (rows, columns), on the CPU; pixels may still be bytes
    classes: Tensor  # (rows,), an index into the condition's values, or UNLABELLED
    labels: Tensor  # (rows, targets), as `Targets` takes them
    source_codes: Tensor | None = None  # (rows, width) in a chain, whose source then runs only once
    privileged: Tensor | None = None  # (rows, width): features that only a teacher sees
    holders: Tensor | None = None  # (rows, identifiers): see `Dataset.holders`
    shares_kind: bool = False  # whether `kind` is another model's, which keeps the scaling that it has
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (a device is immutable)

    @classmethod
    def of(
        cls,
        kind: DataKind,
        values: np.ndarray | Tensor,
        classes: np.ndarray | Tensor | None = None,
        labels: np.ndarray | None = None,
    ) -> "Examples":
        """Examples that share memory with `values`. Classes and labels default to none."""
        classes = np.full(len(values), UNLABELLED) if classes is None else classes
        labels = np.empty((len(values), 0)) if labels is None else labels
        return cls(kind, torch.as_tensor(values), torch.as_tensor(classes), torch.as_tensor(labels))

    def with_fitted_kind(self) -> "Examples":
        """Fit the kind's scaling to these rows, unless it is another model's, and return them."""
        if self.shares_kind or isinstance(self.kind, CodesKind):
            self.kind.protect(self.inputs, self.holders)
        if self.shares_kind:
            return self
        if not isinstance(self.kind, CodesKind):
            self.kind.fit(self.inputs, self.holders)
            return self
        source = self.kind.source
        codes = torch.cat([source.encode(cells) for cells in replace(self, kind=source.kind).chunks()])
        self.kind.fit(codes)
        return replace(self, source_codes=codes)

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def has_missing(self) -> bool:
        """Whether any value is missing."""
        return self.inputs.is_floating_point() and bool(self.inputs.isnan().any())

    def cells(self, index: Tensor | slice = slice(None)) -> Cells:
        """The features of the rows at `index`, on the device."""
        if self.source_codes is not None and isinstance(self.kind, CodesKind):
            return self.kind.centre_codes(self.source_codes[index].to(self.device))
        return self.kind.cells(self.inputs[index].to(self.device), self.has_missing)

    def batch(self, index: Tensor, fraction: float = 0.0) -> Batch:
        """The rows at `index`, with their labels, on the device."""
        classes, labels = self.classes[index].to(self.device), self.labels[index].to(self.device)
        privileged = None if self.privileged is None else self.privileged[index].to(self.device)
        return Batch(self.cells(index), classes, labels, index, fraction, privileged)

    def batches(self, size: int) -> Iterator[Batch]:
        """Random batches without end, for a loss that needs other rows than the loop's."""
        return map(self.batch, self.shuffled(min(size, len(self))))

    def chunk_slices(self) -> list[slice]:
        """Slices that cover the rows, each small enough to work on at once."""
        step = max(1, min(4096, _CHUNK_CELLS // max(self.kind.width, self.kind.columns)))
        return [slice(start, start + step) for start in range(0, len(self), step)]

    def chunks(self) -> Iterator[Cells]:
        """The features of all rows, a chunk at a time."""
        return map(self.cells, self.chunk_slices())

    def take(self, index: Tensor) -> "Examples":
        """The examples at `index`."""
        rows = {name: values[index] for name in _ROW_FIELDS if (values := getattr(self, name)) is not None}
        return replace(self, **rows)

    def labelled(self) -> "Examples":
        """The rows that have a label."""
        return self.take(~self.labels.isnan().all(1))

    def sample(self, most: int) -> "Examples":
        """At most `most` random rows, and fewer if they are so wide that memory would suffer."""
        most = min(most, max(256, _SAMPLE_CELLS // self.kind.width))
        return self if len(self) <= most else self.take(torch.randperm(len(self))[:most])

    def shuffled(self, size: int) -> Iterator[Tensor]:
        """The indices of full batches, without end. Each epoch leaves out a different remainder."""
        while True:
            yield from torch.randperm(len(self))[: len(self) // size * size].split(size)
