"""Kohonen's (1982) self-organising map, trained by the batch rule."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad
from torch.nn.utils.rnn import pad_sequence

from ...api.errors import InvalidOption
from ..layers.prototypes import cluster_sums, principal_axes, squared_distances
from ..layers.public_prototypes import PublicPrototypes
from ..layers.sketch import Sketch
from ..options import Auto, Count, GenerativeOptions, auto, option
from ..retrain.novel_clusters import find_novel_clusters
from ..retrain.reference import EncodedRows
from ..retrain.stability import INTERPOLATIONS, CandidateSearch
from .base import Cells, Examples, Method, ModelContext, ReferenceSet, Trainer

_STEPS = 40
_START_AXES = 8
_FIRST_ROWS, _LAST_ROWS = 2048, 16384
_TIE_BREAK = 1e-9
_FAR = 1e30
# A retrain may give a patch of neighbouring nodes to a novel group.
_PATCH_SHARES = (0.03, 0.06, 0.12, 0.2)  # of the nodes
_PATCH_RADIUS = 0.3  # a few nodes cannot afford the smoothing of a whole map
_FALLBACK_NODES = 8  # a row's nearest nodes, among which it looks for one outside the patch
_NODE_CHANGE_COST = 0.2  # of a row that changes node, where one that changes cluster costs 1

_Side = Annotated[int, Field(ge=1, le=64)]


class SOMOptions(GenerativeOptions):
    """The options of `som`."""

    grid: Annotated[list[_Side], Field(min_length=2, max_length=2)] | Auto = auto(
        "Rows and columns of nodes, such as 20x20; auto grows with the data."
    )
    topology: Literal["rectangular", "hexagonal"] = option(
        "rectangular", "How the nodes lie; hexagonal shifts odd rows by half a node."
    )
    radius: float = option(0.75, "The kernel's final width, in nodes.", gt=0, le=64)
    epochs: Count | Auto = auto(
        "Batch steps on all rows, once the map is ordered; auto is one, on 16,384 rows."
    )


class SOM(Method):
    """A Kohonen map. A code is the winning node's row and column, and clusters are groups of nodes."""

    Options = SOMOptions
    uses_source = "as codes"

    def __init__(self, options: SOMOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        rows, columns = (torch.arange(float(side)) for side in options.grid)
        self.nodes = nn.Buffer(torch.cartesian_prod(rows, columns))  # (nodes, 2): row and column
        self.prototypes = nn.Buffer(torch.empty(0))  # (nodes, width)
        # (clusters, most): each cluster's nodes, padded with one past the last node.
        self.members = nn.Buffer(torch.empty(0))
        self.public = PublicPrototypes()

    @classmethod
    def resolve_options(cls, options: SOMOptions, examples: Examples) -> SOMOptions:
        clusters = 2 if options.clusters == "auto" else options.clusters
        if options.grid == "auto":
            usual = round(math.sqrt(5 * math.sqrt(len(examples))))  # Vesanto's rule of 5√rows nodes
            side = max(min(20, usual), math.ceil(math.sqrt(clusters)))
            options = options.updated(grid=[side, side])
        elif clusters > math.prod(options.grid):
            raise InvalidOption(
                f"A {options.grid[0]}x{options.grid[1]} grid has too few nodes for {clusters} clusters; "
                "ask for a larger grid."
            )
        return super().resolve_options(options, examples)

    @property
    def code_size(self) -> int:
        return 2

    def grid_distances(self) -> Tensor:
        """Euclidean distances on the map, `(nodes, nodes)`. The nearest neighbours are 1 apart."""
        row, column = self.nodes.T
        if self.options.topology == "hexagonal":
            row, column = row * math.sqrt(3) / 2, column + row % 2 / 2
        return torch.hypot(row[:, None] - row, column[:, None] - column)

    def fit(self, trainer: Trainer) -> None:
        start = self._initial_prototypes(trainer.examples.sample(_FIRST_ROWS))
        last = self.options.radius
        radii = (max(last, max(self.options.grid) / 4), last)
        self.prototypes = self._organise(trainer, trainer.examples, start, self.grid_distances(), radii)

    def _organise(
        self,
        trainer: Trainer,
        examples: Examples,
        prototypes: Tensor,
        distances: Tensor,
        radii: tuple[float, float],
    ) -> Tensor:
        """Train `prototypes` by batch steps whose kernel shrinks over `radii`. `distances` are the grid's."""
        (first, last), squares = radii, distances.square()

        def step(chunks: Iterable[Cells], prototypes: Tensor, radius: float) -> tuple[Tensor, float]:
            won = cluster_sums(chunks, prototypes)
            kernel = (-squares / (2 * radius**2)).clamp(min=-40).exp()  # below that are slow denormals
            smoothed = won._replace(sums=kernel @ won.sums, counts=kernel @ won.counts)
            return smoothed.means(prototypes), won.loss

        sketch = Sketch.of(examples, _LAST_ROWS)
        prototypes, rows = sketch.project(prototypes), len(sketch.cells.features)
        for fraction in trainer.schedule(_STEPS, share=0.5):
            # A wide kernel averages over so many rows that a small sample serves as well as all.
            size = round(_FIRST_ROWS * (_LAST_ROWS / _FIRST_ROWS) ** fraction**3)
            chunks = map(sketch.cells.take, torch.randperm(rows)[:size].split(_FIRST_ROWS))
            prototypes, loss = step(chunks, prototypes, first * (last / first) ** min(1, fraction / 0.9))
            trainer.record(loss)
        prototypes, epochs = sketch.unproject(prototypes), self.options.epochs
        for _ in trainer.schedule(1 if epochs == "auto" else epochs):
            chunks = (examples.sample(_LAST_ROWS) if epochs == "auto" else examples).chunks()
            prototypes, _ = step(chunks, prototypes, last)
        return prototypes

    def _initial_prototypes(self, sample: Examples) -> Tensor:
        """Untwisted initial prototypes: the grid on two principal axes, its longer side along the first."""
        axes, variances, _ = principal_axes(sample.cells().features, _START_AXES)
        spreads, order = variances.sqrt().topk(min(2, len(variances)))
        axes = axes.T[order]
        points = 2 * (self.nodes + 0.5) / (self.nodes[-1] + 1) - 1  # (nodes, 2), within ±1
        if self.options.grid[0] < self.options.grid[1]:
            points = points.flip(1)
        return (1.5 * points[:, : len(axes)] * spreads) @ axes

    def _squared_distances(self, cells: Cells) -> Tensor:
        """Nodes can almost coincide. The earlier one then wins, whatever a batch's rounding."""
        order = torch.arange(len(self.nodes), dtype=torch.float64, device=self.nodes.device)
        return squared_distances(cells, self.prototypes.double()) + _TIE_BREAK * order

    def encode(self, cells: Cells) -> Tensor:
        return self.nodes.index_select(0, self._squared_distances(cells).argmin(1))

    def decode(self, codes: Tensor) -> Tensor:
        """A node's prototype, or between nodes a bilinear blend."""
        points = codes.clamp(min=0).minimum(self.nodes[-1])
        weights = (1 - (points[:, :, None] - self.nodes.T).abs()).relu()  # (rows, 2, nodes)
        return self.kind.as_prediction((weights[:, 0] * weights[:, 1]) @ self.public(self.prototypes))

    def reconstruct(self, cells: Cells, codes: Tensor) -> Tensor:
        """A row's code is a whole node, so there is nothing to blend."""
        return self.kind.as_prediction(self.prototypes.index_select(0, self._node_indices(codes)))

    def _node_indices(self, codes: Tensor) -> Tensor:
        return (codes[:, 0] * self.options.grid[1] + codes[:, 1]).long()

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """k-means on the prototypes, each repeated for every row that it wins."""
        if self.reference and self.reference.keeps_clusters:
            return  # `refit` has grouped the nodes
        if self.options.clusters == "auto":  # judged on rows: repeated points make any split look clean
            self.record_options(clusters=self.choose_cluster_count(sample.sample(_FIRST_ROWS).cells()))
        winners = self._node_indices(codes)
        self.place_centres(Cells(self.prototypes[winners[torch.randperm(len(winners))[:_FIRST_ROWS]]]))
        self.set_groups(self.centres.squared_distances(Cells(self.prototypes)).argmin(1))

    def fit_density(self, sample: Examples, codes: Tensor) -> None:
        self.public.fit(self.prototypes, sample)
        super().fit_density(sample, codes)

    def groups(self) -> Tensor:
        """Each node's cluster, `(nodes,)`."""
        groups = torch.zeros(len(self.nodes) + 1, dtype=torch.long)
        groups[self.members] = torch.arange(len(self.members))[:, None]
        return groups[:-1]

    def set_groups(self, groups: Tensor) -> None:
        """Set each node's cluster, `(nodes,)`."""
        members = [(groups == group).nonzero()[:, 0] for group in range(len(self.centres.points))]
        self.members = pad_sequence(members, batch_first=True, padding_value=len(self.nodes))

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        to_nodes = pad(self._squared_distances(cells), (0, 1), value=_FAR)  # (rows, nodes + 1)
        to_groups = to_nodes.index_select(1, self.members.view(-1)).view(-1, *self.members.shape).amin(2)
        return {**self.centres.assign(to_groups), "nodes": codes.long()}

    def measure(self, held_out: Cells) -> dict[str, Any]:
        nearest = self._squared_distances(held_out).topk(2, largest=False)
        squares, (best, second) = nearest.values.T, nearest.indices.T
        touching = 1.1 if self.options.topology == "hexagonal" else 1.5  # 6 neighbours, or 8
        return {
            "quantisation_error": squares[0].sqrt().mean(),
            "topographic_error": (self.grid_distances()[best, second] > touching).float().mean(),
        }

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        """Keep the map's orientation and its nodes' clusters, and make room for a novel group."""
        earlier, centres = reference.earlier, self.centres
        assert isinstance(earlier, SOM)
        old, groups = reference.expand(earlier.prototypes), earlier.groups()
        centres.inherit(earlier.centres)
        centres.points = reference.expand(centres.points)
        centres.add(*find_novel_clusters(reference, centres))
        count, centres.handicaps = self.cluster_count, earlier.centres.handicaps  # nodes draw the borders

        novel, known = reference.novel.cells(), reference.validation
        nearest = centres.squared_distances(novel).argmin(1)
        is_new = nearest >= earlier.cluster_count
        voters = [(known.examples.cells(), known.clusters), (novel.take(is_new), nearest[is_new])]
        search = CandidateSearch(self, reference)
        for prototypes in self._candidate_maps(trainer, reference, old, groups):
            self.prototypes = prototypes
            # A node joins the cluster of most of its rows. One with no rows follows the nearest old node.
            votes = 0.5 * one_hot(groups[squared_distances(Cells(prototypes), old).argmin(1)], count)
            for cells, clusters in voters:
                winners = squared_distances(cells, prototypes).argmin(1)
                votes.index_add_(0, winners, one_hot(clusters, count).float())
            self.set_groups(votes.argmax(1))
            search.consider()
        search.restore_best()

    def _candidate_maps(
        self, trainer: Trainer, reference: ReferenceSet, old: Tensor, groups: Tensor
    ) -> Iterator[Tensor]:
        """The prototypes for a retrain to try, starting with the `old` ones."""
        distances, radius, novel = self.grid_distances(), self.options.radius, reference.novel
        converged = self._organise(trainer, trainer.examples, old, distances, (radius, radius))
        yield from (old.lerp(converged, step) for step in INTERPOLATIONS)
        if not reference.has_novel_group:
            return
        # A wide kernel stretches the map over the novel group, but moves the old clusters' borders a little.
        radii = (max(radius, max(self.options.grid) / 4), radius)
        yield self._organise(trainer, trainer.examples, old, distances, radii)
        # Giving it a patch of nodes leaves all the others where they were.
        for share in _PATCH_SHARES:
            size = math.ceil(share * len(old))
            patch = _cheapest_patch(reference.validation, old, groups, distances, size)
            start = novel.cells(torch.randint(len(novel), (size,))).features
            radii = (math.sqrt(size) / 2, _PATCH_RADIUS)
            trained = self._organise(trainer, novel, start, distances[patch][:, patch], radii)
            yield old.index_copy(0, patch, trained)


def _cheapest_patch(rows: EncodedRows, old: Tensor, groups: Tensor, distances: Tensor, size: int) -> Tensor:
    """The `size` neighbouring nodes whose loss changes the old rows' nodes and clusters least."""
    squares = squared_distances(rows.examples.cells(), old)
    choices = squares.topk(min(_FALLBACK_NODES, len(old)), largest=False).indices  # (rows, nearest)

    def cost(patch: Tensor) -> float:
        taken = torch.zeros(len(old)).index_fill(0, patch, 1)[choices]
        winners = choices.gather(1, taken.argmin(1, keepdim=True))[:, 0]
        lost = (groups[winners] != rows.clusters) | taken.bool().all(1)
        return float(lost.sum() + _NODE_CHANGE_COST * taken[:, 0].sum())

    return min(distances.topk(size, largest=False).indices, key=cost)
