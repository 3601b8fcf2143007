"""Kohonen's (1982) self-organising map, trained by the batch rule."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from ...api.errors import InvalidOption
from ..data.examples import Examples
from ..features import Cells
from ..layers.prototypes import best_count, leading_axes, squared_distances, tally
from ..layers.sketch import Sketch
from ..options import Auto, Count, MethodOptions
from ..retrain.maps import refit_map
from ..retrain.reference import ReferenceSet
from ..teacher import Teacher
from ..trainer.loop import Trainer
from .base import Method, ModelContext

_STEPS = 40
_START_AXES = 8
_FIRST_ROWS, _LAST_ROWS = 2048, 16384
_TIE_BREAK = 1e-9
_FAR = 1e30


class SOMOptions(MethodOptions):
    grid: Annotated[list[Annotated[int, Field(ge=1, le=64)]], Field(min_length=2, max_length=2)] | Auto = (
        Field(
            default="auto", description="Rows and columns of nodes, such as 20x20; auto grows with the data."
        )
    )
    topology: Literal["rectangular", "hexagonal"] = Field(
        default="rectangular", description="How the nodes lie; hexagonal shifts odd rows by half a node."
    )
    radius: float = Field(default=0.75, gt=0, le=64, description="The kernel's final width, in nodes.")
    epochs: Count | Auto = Field(
        default="auto",
        description="Batch steps on all rows, once the map is ordered; auto is one, on 16,384 rows.",
    )


class SOM(Method):
    """A Kohonen map. A code is the winning node's row and column, and clusters are groups of nodes."""

    Options = SOMOptions
    uses_source = "as codes"
    nodes: Tensor  # (nodes, 2): row and column
    prototypes: Tensor  # (nodes, width)
    members: Tensor  # (clusters, most): each cluster's nodes, padded with one past the last node

    def __init__(self, options: SOMOptions, setting: ModelContext) -> None:
        super().__init__(options, setting)
        rows, columns = (torch.arange(float(side)) for side in options.grid)
        self.register_buffer("nodes", torch.cartesian_prod(rows, columns))
        self.register_buffer("prototypes", torch.empty(0))
        self.register_buffer("members", torch.empty(0))

    @classmethod
    def settle(cls, options: SOMOptions, examples: Examples, teacher: Teacher | None) -> SOMOptions:
        clusters = 2 if options.clusters == "auto" else options.clusters
        if options.grid == "auto":
            usual = round(math.sqrt(5 * math.sqrt(len(examples))))  # Vesanto's rule of 5√rows nodes
            side = max(min(20, usual), math.ceil(math.sqrt(clusters)))
            options = options.changed(grid=[side, side])
        elif clusters > math.prod(options.grid):
            raise InvalidOption(
                f"A {options.grid[0]}x{options.grid[1]} grid has too few nodes for {clusters} clusters; "
                "ask for a larger grid."
            )
        return super().settle(options, examples, teacher)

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
        start = self._flat_start(trainer.examples.sample(_FIRST_ROWS))
        last = self.options.radius
        radii = (max(last, max(self.options.grid) / 4), last)
        self.prototypes = self.organised(trainer, trainer.examples, start, self.grid_distances(), radii)

    def refit(self, trainer: Trainer, anchor: ReferenceSet) -> None:
        refit_map(self, trainer, anchor)

    def organised(
        self,
        trainer: Trainer,
        examples: Examples,
        prototypes: Tensor,
        apart: Tensor,
        radii: tuple[float, float],
    ) -> Tensor:
        """`prototypes`, on nodes that lie `apart`, after batch steps whose kernel shrinks over `radii`."""
        (first, last), squares = radii, apart.square()

        def stepped(chunks: Iterable[Cells], prototypes: Tensor, radius: float) -> tuple[Tensor, float]:
            won = tally(chunks, prototypes)
            kernel = (-squares / (2 * radius**2)).clamp(min=-40).exp()  # below that are slow denormals
            smoothed = won._replace(sums=kernel @ won.sums, counts=kernel @ won.counts)
            return smoothed.means(prototypes), won.loss

        sketch = Sketch.of(examples, _LAST_ROWS)
        prototypes, rows = sketch.narrowed(prototypes), len(sketch.cells.features)
        for fraction in trainer.schedule(_STEPS, share=0.5):
            # A wide kernel averages over so many rows that a small sample serves as well as all.
            size = round(_FIRST_ROWS * (_LAST_ROWS / _FIRST_ROWS) ** fraction**3)
            chunks = map(sketch.cells.take, torch.randperm(rows)[:size].split(_FIRST_ROWS))
            prototypes, loss = stepped(chunks, prototypes, first * (last / first) ** min(1, fraction / 0.9))
            trainer.record(loss)
        prototypes, epochs = sketch.widened(prototypes), self.options.epochs
        for _ in trainer.schedule(1 if epochs == "auto" else epochs):
            chunks = (examples.sample(_LAST_ROWS) if epochs == "auto" else examples).chunks()
            prototypes, _ = stepped(chunks, prototypes, last)
        return prototypes

    def _flat_start(self, sample: Examples) -> Tensor:
        """The grid laid on the first two principal axes, its longer side on the first: untwisted."""
        axes, variances, _ = leading_axes(sample.cells().features, _START_AXES)
        spreads, order = variances.sqrt().topk(min(2, len(variances)))
        axes = axes.T[order]
        places = 2 * (self.nodes + 0.5) / (self.nodes[-1] + 1) - 1  # (nodes, 2), within ±1
        if self.options.grid[0] < self.options.grid[1]:
            places = places.flip(1)
        return (1.5 * places[:, : len(axes)] * spreads) @ axes

    def _squared_distances(self, cells: Cells) -> Tensor:
        """Nodes can all but coincide. The earlier then wins, whatever a batch's rounding."""
        order = torch.arange(len(self.nodes), dtype=torch.float64, device=self.nodes.device)
        return squared_distances(cells, self.prototypes.double()) + _TIE_BREAK * order

    def encode(self, cells: Cells) -> Tensor:
        return self.nodes.index_select(0, self._squared_distances(cells).argmin(1))

    def decode(self, codes: Tensor) -> Tensor:
        """A node's prototype, or between nodes a bilinear blend."""
        places = codes.clamp(min=0).minimum(self.nodes[-1])
        weights = (1 - (places[:, :, None] - self.nodes.T).abs()).relu()  # (rows, 2, nodes)
        return self.kind.as_prediction((weights[:, 0] * weights[:, 1]) @ self.prototypes)

    def rebuild(self, cells: Cells, codes: Tensor) -> Tensor:
        """A row's code is a whole node, so there is nothing to blend."""
        return self.kind.as_prediction(self.prototypes.index_select(0, self._numbers(codes)))

    def _numbers(self, codes: Tensor) -> Tensor:
        return (codes[:, 0] * self.options.grid[1] + codes[:, 1]).long()

    def fit_clusters(self, sample: Examples, codes: Tensor) -> None:
        """k-means on the prototypes, each repeated for every row that it wins."""
        if self.anchor and self.anchor.keeps_clusters:
            return  # `refit` has grouped the nodes
        if self.options.clusters == "auto":  # judged on rows: repeated points make any split look clean
            self.fix(clusters=best_count(sample.sample(_FIRST_ROWS).cells()))
        winners = self._numbers(codes)
        self.place_centres(Cells(self.prototypes[winners[torch.randperm(len(winners))[:_FIRST_ROWS]]]))
        self.group(self.centres.squared_distances(Cells(self.prototypes)).argmin(1))

    def groups(self) -> Tensor:
        """Each node's cluster, `(nodes,)`."""
        groups = torch.zeros(len(self.nodes) + 1, dtype=torch.long)
        groups[self.members] = torch.arange(len(self.members))[:, None]
        return groups[:-1]

    def group(self, groups: Tensor) -> None:
        members = [(groups == group).nonzero()[:, 0] for group in range(len(self.centres.points))]
        self.members = pad_sequence(members, batch_first=True, padding_value=len(self.nodes))

    def cluster(self, cells: Cells, codes: Tensor) -> dict[str, Tensor]:
        to_nodes = pad(self._squared_distances(cells), (0, 1), value=_FAR)  # (rows, nodes + 1)
        to_groups = to_nodes.index_select(1, self.members.view(-1)).view(-1, *self.members.shape).amin(2)
        return {**self.centres.assign(to_groups), "nodes": codes.long()}

    def measure(self, held_out: Cells) -> dict[str, Any]:
        squares, (best, second) = (
            found.T for found in self._squared_distances(held_out).topk(2, largest=False)
        )
        touching = 1.1 if self.options.topology == "hexagonal" else 1.5  # 6 neighbours, or 8
        return {
            "quantisation_error": squares[0].sqrt().mean(),
            "topographic_error": (self.grid_distances()[best, second] > touching).float().mean(),
        }
