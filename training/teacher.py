"""A trained model as a source of lessons. Only its answers are used, so any method can teach."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..models.manifest import Condition
from .data import noise
from .data.augment import Flips, view
from .data.examples import UNLABELLED, Examples
from .features import Cells, DataKind
from .features.codes import root_kind, seen_by

if TYPE_CHECKING:
    from .network import Network

_MOST_BYTES = 2**27  # of the rows that are made
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 512, 2**20
_NOISE = 0.4  # the strongest, as a deviation or a share of cells


@dataclass(frozen=True)
class Teacher:
    network: "Network"  # on the CPU
    condition: Condition | None = None
    cost: int = 0  # multiply-adds to encode a row

    @property
    def kind(self) -> DataKind:
        return root_kind(self.network.method.kind)

    def sizes(self) -> dict[str, int]:
        """The options that a drop-in must share with it."""
        return {"latent": self.network.method.code_size, "clusters": self.network.method.cluster_count}

    def answers(self, cells: Cells, decoded: bool = False) -> dict[str, Tensor]:
        """The `codes`, the fields of `cluster`, and any `scores`. `decoded` adds two sorts of rows."""
        method = self.network.method
        cells = seen_by(method.kind, cells)
        codes = method.encode(cells)
        fields = {"codes": codes, **method.cluster(cells, codes)}
        if method.targets.columns:
            fields["scores"] = method.scores(cells, codes)
        if decoded:
            rebuilt = method.rebuild(cells, codes)
            fields["rebuilt"] = method.kind.outputs(rebuilt)
            if self.kind.shape is None:
                fields["cleaned"] = method.kind.outputs(method.denoise(cells, rebuilt))
        return fields

    def generated(self, classes: Tensor) -> Tensor:
        """A row of each of `classes`, `(rows,)`."""
        shape = self.network.layouts()["generate"]["noise"][1]
        batches = (
            self.network.generate(torch.randn(len(own), *shape), own if self.condition else None)
            for own in classes.split(min(_ROWS_AT_ONCE, max(1, _CELLS_AT_ONCE // self.kind.width)))
        )
        return torch.cat([fields["outputs"] for fields in batches])

    def extended(self, examples: Examples, count: int, flips: Flips) -> Examples:
        """`examples` and `count` more: changed copies, and if the teacher decodes, spoiled and new rows."""
        count = min(count, _MOST_BYTES // examples.inputs[:1].nbytes)
        rows, made, sorts = [examples.inputs], 0, self._made(examples, flips)
        while made < count:
            more = next(sorts)[: count - made]
            rows.append((more if examples.inputs.is_floating_point() else more.round()).to(rows[0].dtype))
            made += len(more)
        return replace(Examples.of(examples.kind, torch.cat(rows)), device=examples.device)

    def _made(self, examples: Examples, flips: Flips) -> Iterator[Tensor]:
        """Encoded rows without end, of each sort in turn."""
        kind, decodes = self.kind, self.network.method.decodes
        size = min(_ROWS_AT_ONCE, examples.spans()[0].stop)

        def drawn() -> Cells:
            return kind.cells(examples.inputs[torch.randint(len(examples), (size,))], examples.has_gaps)

        def written(cells: Cells) -> Tensor:
            rows = kind.outputs(kind.as_prediction(cells.features))
            if kind.shape or cells.given is None:
                return rows
            # Each column's gaps are those of any one of its features.
            columns = kind.feature_columns()
            gaps = torch.zeros(rows.shape, dtype=torch.bool).index_copy(1, columns, cells.given == 0)
            return rows.masked_fill(gaps, torch.nan)

        while True:
            strength = _NOISE * torch.rand(size, 1)
            yield from (written(view(kind, drawn(), own, flips)) for own in (0.3, 0.6))
            if decodes or not kind.shape:
                yield written(noise.gaussian(kind, drawn(), strength))
                yield written(noise.masking(kind, drawn(), strength))
            if decodes:
                yield self.generated(torch.full((size,), UNLABELLED))
