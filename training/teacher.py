"""The teacher in distillation. Only its outputs are used, so a model of any method can teach."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..metrics.labels import UNLABELLED
from ..models.manifest import Condition
from ..models.runtime import affordable_rows
from .data import augment
from .data.augment import Flips, random_view
from .data.examples import Examples
from .features import Cells, DataKind
from .features.codes import encode_along_chain, root_kind
from .hub.encoder import backbone_in
from .network import NamedTensors, Network
from .trainer.loop import Trainer

_MIN_ROWS, _ENOUGH_ROWS, _MAX_ROWS = 4000, 40_000, 60_000  # of a transfer set
_SYNTHETIC_PER_ROW = 25  # the most rows that are made for each given one
_MAX_SYNTHETIC_BYTES = 2**27
_QUERY_SECONDS, _QUERY_SHARE = 15, 0.25  # to compute the teacher's outputs; or that share of a time limit
_CELL_COST = 2000  # of making and copying a cell, in multiply-adds
_CHUNK_ROWS, _CHUNK_CELLS = 512, 2**20
_CLASSIFIED_ROWS = 4000  # generated, to tell the classes of given rows
_MAX_NOISE = 0.4  # a standard deviation, or a share of the cells


@dataclass(frozen=True)
class Teacher:
    """A trained network that a student learns to imitate."""

    network: Network  # on the CPU
    condition: Condition | None = None
    cost: int = 0  # multiply-adds to encode a row

    @property
    def kind(self) -> DataKind:
        return root_kind(self.network.method.kind)

    @property
    def is_slow(self) -> bool:
        """Whether it runs a pretrained backbone, and so has time for the given rows only."""
        return backbone_in(self.network) is not None

    def outputs(self, cells: Cells, with_decoder: bool = False) -> NamedTensors:
        """The `codes`, the fields of `cluster` and any `scores`; and if asked, the decoder's rows."""
        method = self.network.method
        cells = encode_along_chain(method.kind, cells)
        codes = method.encode(cells)
        fields = {"codes": codes, **method.cluster(cells, codes)}
        if method.targets.columns:
            fields["scores"] = method.scores(cells, codes)
        if with_decoder:
            reconstruction = method.reconstruct(cells, codes)
            fields["reconstructed"] = method.kind.outputs(reconstruction)
            if self.kind.shape is None:
                fields["denoised"] = method.kind.outputs(method.denoise(cells, reconstruction))
        return fields

    def generate(self, classes: Tensor) -> Tensor:
        """Generate an encoded row for each of `classes`, `(rows,)`."""
        size = min(_CHUNK_ROWS, max(1, _CHUNK_CELLS // self.kind.width))
        return torch.cat([self.network.draw_rows(chunk) for chunk in classes.split(size)])

    def classes_of(self, examples: Examples) -> Tensor:
        """Each row's class of the teacher's `condition`: that of the nearest row that it generates."""
        classes = torch.arange(_CLASSIFIED_ROWS) % self.network.method.classes
        drawn = examples.kind.cells(self.generate(classes)).features
        return torch.cat(
            [classes[torch.cdist(cells.features, drawn).argmin(1)] for cells in examples.chunks()]
        )

    def transfer_set(self, options: Any, trainer: Trainer) -> tuple[Examples, NamedTensors]:
        """The given and synthetic rows that a student learns from, and the teacher's outputs for them."""
        given_count, synthetic_count = self._row_counts(options, trainer)
        given = trainer.examples.take(torch.randperm(len(trainer.examples))[:given_count])
        examples = self._with_synthetic_rows(given, synthetic_count, options.flips)
        on_cpu = replace(examples, kind=self.kind, device=torch.device("cpu"))
        chunks = [self.outputs(cells, options.decoder) for cells in on_cpu.chunks()]
        outputs = {name: torch.cat([own[name] for own in chunks]).to(examples.device) for name in chunks[0]}
        return examples, outputs

    def _row_counts(self, options: Any, trainer: Trainer) -> tuple[int, int]:
        """How many of the given rows to use, and how many synthetic ones to add.

        For a slow teacher, the compute budget has already chosen and encoded the given rows.
        """
        limit, given = trainer.time_limit, min(len(trainer.examples), _MAX_ROWS)
        cost = self.cost + _CELL_COST * trainer.examples.kind.width
        most = max(256, affordable_rows(cost, _QUERY_SHARE * limit if limit else _QUERY_SECONDS))
        given = min(given, most) if limit and not self.is_slow else given
        if options.generated != "auto":
            return given, options.generated
        wanted = min(_ENOUGH_ROWS, most, given + max(_MIN_ROWS, _SYNTHETIC_PER_ROW * given))
        return given, 0 if self.is_slow else max(0, wanted - given)

    def _with_synthetic_rows(self, examples: Examples, count: int, flips: Flips) -> Examples:
        count = min(count, _MAX_SYNTHETIC_BYTES // examples.inputs[:1].nbytes)
        rows, made, chunks = [examples.inputs], 0, self._synthetic_chunks(examples, flips)
        while made < count:
            more = next(chunks)[: count - made]
            rows.append((more if examples.inputs.is_floating_point() else more.round()).to(rows[0].dtype))
            made += len(more)
        return replace(Examples.of(examples.kind, torch.cat(rows)), device=examples.device)

    def _synthetic_chunks(self, examples: Examples, flips: Flips) -> Iterator[Tensor]:
        """Endless chunks of encoded rows: augmented, corrupted and generated ones in turn."""
        kind, decodes = self.kind, self.network.method.decodes
        size = min(_CHUNK_ROWS, examples.chunk_slices()[0].stop)

        def random_cells() -> Cells:
            return kind.cells(examples.inputs[torch.randint(len(examples), (size,))], examples.has_missing)

        to_rows = kind.inputs_of
        while True:
            strength = _MAX_NOISE * torch.rand(size, 1)
            yield from (to_rows(random_view(kind, random_cells(), own, flips)) for own in (0.3, 0.6))
            if decodes or not kind.shape:
                yield to_rows(augment.gaussian_noise(kind, random_cells(), strength))
                yield to_rows(augment.masking_noise(kind, random_cells(), strength))
            if decodes:
                yield kind.widened(self.generate(torch.full((size,), UNLABELLED)))
