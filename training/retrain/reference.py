"""The reference set: the rows whose codes and clusters a retrain must keep, and the old model's outputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ...metrics.labels import UNLABELLED
from ...models.runtime import affordable_rows
from ..data.examples import Examples
from ..features.ratings import RatingsKind
from ..hub.encoder import backbone_in
from ..latent_model import LatentModel
from ..network import Network
from .novelty import find_novelty

_MAX_NEW_ROWS, _MAX_OLD_ROWS, _MAX_GENERATED_ROWS = 20_000, 2000, 5000
_MAX_FAULT_SHARE = 0.05  # if more rows break a rule, it is the rule that has changed
_BACKBONE_SECONDS = 8  # for running the old model's pretrained backbone, if it has one


class EncodedRows(NamedTuple):
    """Rows, with the codes and clusters that one model gives them."""

    examples: Examples
    codes: Tensor  # (rows, code_size)
    clusters: Tensor  # (rows,)

    @classmethod
    def of(cls, model: LatentModel, examples: Examples) -> Self:
        """Encode and cluster `examples`."""
        codes, clusters, inputs = [], [], examples.inputs[:, : model.kind.input_width]
        if inputs.shape != examples.inputs.shape:  # ratings of new items are free to move a user's code
            examples = _examples_like(examples, inputs)
        for span in examples.chunk_slices():
            cells = model.kind.cells(inputs[span], examples.has_missing)
            codes.append(model.encode(cells))
            clusters.append(model.cluster(cells, codes[-1])["clusters"])
        return cls(examples, torch.cat(codes), torch.cat(clusters))

    def concat(self, other: "EncodedRows") -> "EncodedRows":
        """These rows followed by those of `other`."""
        rows = [part.examples.inputs.to(self.examples.kind.dtype) for part in (self, other)]
        codes, clusters = torch.cat([self.codes, other.codes]), torch.cat([self.clusters, other.clusters])
        return EncodedRows(_examples_like(self.examples, torch.cat(rows)), codes, clusters)


@dataclass(frozen=True)
class ReferenceSet:
    """What a retrain knows of the earlier model, and of how the new rows differ from the old."""

    earlier: LatentModel
    positions: Tensor  # (earlier width,): the index of each old feature among the new features
    keeps_clusters: bool  # false if another number or sort of clusters was asked for
    sample: Examples  # of the new training rows
    sound: Examples | None  # `sample` without its rows that break an old rule, if there are just a few
    novel: Examples  # those of `sample` that are unlike any old row, whose outputs are free to change
    has_novel_group: bool  # whether they form a group, and are not only outliers
    known: EncodedRows  # the rest of `sample`
    validation: EncodedRows  # `known`, then the old held-out rows: to choose among fits, never to train on
    replay: EncodedRows  # `known`, then rows from the old model's generator, which cover vanished groups

    def expand(self, points: Tensor) -> Tensor:
        """Old features `(points, earlier width)` as new ones, with 0 for each new category."""
        return points.new_zeros(len(points), self.sample.kind.width).index_copy(1, self.positions, points)


class Parent(NamedTuple):
    """The version that a retrain starts from. Each of its vocabularies is a prefix of the new one."""

    network: Network
    held_out: np.ndarray  # encoded rows, (rows, columns)
    classes: tuple[str | bool | int | float, ...] = ()  # of its condition

    def reference_set(self, model: LatentModel, examples: Examples, positions: Tensor) -> ReferenceSet:
        """Build the reference set for the new `model`, from its training rows in the inherited scaling."""
        earlier = self.network.method
        generated_count = min(_MAX_GENERATED_ROWS, max(256, 2**22 // earlier.kind.width))
        if backbone := backbone_in(earlier):
            most = max(32, affordable_rows(backbone.cost, _BACKBONE_SECONDS))
            examples, generated_count = examples.sample(most), min(most, generated_count)
        sample = examples.sample(_MAX_NEW_ROWS)
        old = _examples_like(examples, torch.from_numpy(self.held_out)).sample(_MAX_OLD_ROWS)
        novelty = find_novelty(sample.cells().features, old.cells().features, self._is_anomaly(sample))
        known = replay = EncodedRows.of(earlier, sample.take(~novelty.rows))
        if earlier.decodes and not isinstance(earlier.kind, RatingsKind):  # no real user rates every item
            generated = self.network.draw_rows(torch.full((generated_count,), UNLABELLED))
            replay = known.concat(EncodedRows.of(earlier, _examples_like(examples, generated)))
        same_count = model.options.clusters == earlier.options.clusters
        return ReferenceSet(
            earlier=earlier,
            positions=positions,
            keeps_clusters=same_count and model.clusters_by_graph == earlier.clusters_by_graph,
            sample=sample,
            sound=self._without_faults(sample),
            novel=sample.take(novelty.rows),
            has_novel_group=novelty.has_group,
            known=known,
            validation=known.concat(EncodedRows.of(earlier, old)),
            replay=replay,
        )

    def _without_faults(self, sample: Examples) -> Examples | None:
        if (structure := self.network.structure) is None:
            return None
        is_fault = torch.cat(
            [
                structure.penalties(sample.inputs[at, : structure.schema.width]) > 0
                for at in sample.chunk_slices()
            ]
        )
        return sample.take(~is_fault) if 0 < is_fault.float().mean() <= _MAX_FAULT_SHARE else None

    def _is_anomaly(self, sample: Examples) -> Tensor:
        if not self.network.method.decodes:
            return torch.zeros(len(sample), dtype=torch.bool)
        inputs = sample.inputs[:, : self.network.method.kind.input_width]
        chunks = (
            self.network.run("reconstruct", {"inputs": inputs[at].numpy()}) for at in sample.chunk_slices()
        )
        return torch.cat([torch.from_numpy(fields["anomaly_scores"]) for fields in chunks]) > 1


def _examples_like(like: Examples, inputs: Tensor) -> Examples:
    """`inputs` as unlabelled examples. Items that a model of ratings has gained are missing in old rows."""
    if gained := like.kind.input_width - inputs.shape[1]:
        inputs = torch.nn.functional.pad(inputs, (0, gained), value=torch.nan)
    return Examples.of(like.kind, inputs)
