"""The rows whose answers a retrain must keep, and the promoted version's answers for them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.examples import Examples
from ..features.ratings import Ratings
from .novelty import find_novelty

if TYPE_CHECKING:
    from ..methods import Method
    from ..network import Network

_MOST_ROWS = 20_000
_MOST_WITNESSES = 2000
_RECALLED_ROWS = 5000


class Parent(NamedTuple):
    """The version that a retrain starts from. Each of its vocabularies begins the new one."""

    network: "Network"
    held_out: np.ndarray  # encoded rows, (rows, columns)
    classes: tuple[str | bool | int | float, ...] = ()
    most_recalled: int = _RECALLED_ROWS  # rows for it to generate


class Answers(NamedTuple):
    """Rows, and what one model makes of them."""

    examples: Examples
    codes: Tensor  # (rows, code_size)
    clusters: Tensor  # (rows,)

    @classmethod
    def of(cls, method: "Method", examples: Examples) -> "Answers":
        codes, clusters, known = [], [], examples.inputs[:, : method.kind.columns]
        if known.shape != examples.inputs.shape:  # ratings of new items are free to move a user's code
            examples = _unlabelled(examples, known)
        for span in examples.spans():
            cells = method.kind.cells(known[span], examples.has_gaps)
            codes.append(method.encode(cells))
            clusters.append(method.cluster(cells, codes[-1])["clusters"])
        return cls(examples, torch.cat(codes), torch.cat(clusters))

    def joined(self, other: "Answers") -> "Answers":
        rows = [part.examples.inputs.to(self.examples.kind.dtype) for part in (self, other)]
        examples = _unlabelled(self.examples, torch.cat(rows))
        return Answers(
            examples, torch.cat([self.codes, other.codes]), torch.cat([self.clusters, other.clusters])
        )


@dataclass(frozen=True)
class ReferenceSet:
    earlier: "Method"
    slots: Tensor  # (earlier width,): where each of its features now lies
    keeps_clusters: bool  # unless another number of them was asked for
    sample: Examples  # of the new training rows
    novel: Examples  # those unlike any old row, whose answers are free to change
    has_news: bool  # whether they hold a group, and not only strays
    familiar: Answers  # the rest of the sample
    steady: Answers  # `familiar`, then the old held-out rows: for choosing, never for descending
    recalled: Answers  # `familiar`, and rows that the old model generates, which speak for vanished groups

    @classmethod
    def of(cls, parent: Parent, examples: Examples, slots: Tensor, keeps_clusters: bool) -> "ReferenceSet":
        """`examples` are the new training rows, in the inherited scaling."""
        earlier, sample = parent.network.method, examples.sample(_MOST_ROWS)
        witnesses = _unlabelled(examples, torch.from_numpy(parent.held_out)).sample(_MOST_WITNESSES)
        novel, has_news = find_novelty(
            sample.cells().features, witnesses.cells().features, _is_odd(parent, sample)
        )
        familiar = recalled = Answers.of(earlier, sample.take(~novel))
        if earlier.decodes and not isinstance(earlier.kind, Ratings):  # no real user rates every item
            made = _generated(parent.network, parent.most_recalled)
            recalled = familiar.joined(Answers.of(earlier, _unlabelled(examples, made)))
        steady = familiar.joined(Answers.of(earlier, witnesses))
        return cls(
            earlier, slots, keeps_clusters, sample, sample.take(novel), has_news, familiar, steady, recalled
        )

    def widened(self, points: Tensor) -> Tensor:
        """Old features `(points, earlier width)` as new ones, with 0 for each new category."""
        return points.new_zeros(len(points), self.sample.kind.width).index_copy(1, self.slots, points)


def _unlabelled(like: Examples, inputs: Tensor) -> Examples:
    """Old rows have gaps for any items that a model of ratings has gained."""
    if gained := like.kind.columns - inputs.shape[1]:
        inputs = torch.nn.functional.pad(inputs, (0, gained), value=torch.nan)
    return Examples.of(like.kind, inputs)


def _is_odd(parent: Parent, sample: Examples) -> Tensor:
    if not parent.network.method.decodes:
        return torch.zeros(len(sample), dtype=torch.bool)
    known = sample.inputs[:, : parent.network.method.kind.columns]
    answers = (parent.network.run("reconstruct", {"inputs": known[at].numpy()}) for at in sample.spans())
    return torch.cat([torch.from_numpy(fields["anomaly_scores"]) for fields in answers]) > 1


def _generated(network: "Network", most: int) -> Tensor:
    count = min(most, max(256, 2**22 // network.method.kind.width))
    noise = torch.randn(count, *network.layouts()["generate"]["noise"][1]).numpy()
    return torch.from_numpy(
        network.run("generate", {"noise": noise, "condition": np.full(count, -1)})["outputs"]
    )
