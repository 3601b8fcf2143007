"""A rectangular or hexagonal grid of nodes, and maps that colour it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap

from .canvas import as_png, as_svg, badge, canvas, heart
from .colours import INK


class Grid:
    """Nodes are numbered row by row. Those that share a side are 1 apart."""

    def __init__(self, rows: int, columns: int, hexagonal: bool) -> None:
        self.rows, self.columns, self.hexagonal = rows, columns, hexagonal
        self.nodes = np.indices((rows, columns)).reshape(2, -1).T  # (nodes, 2): row and column
        row, column = self.nodes.T
        across, down = (column + row % 2 / 2, row * np.sqrt(3) / 2) if hexagonal else (column, row)
        self.places = np.stack([across, down], 1).astype(float)  # (nodes, 2)

    def sides(self) -> np.ndarray:
        """Each pair of nodes that share a side, `(pairs, 2)`, once in each order."""
        places = (self.places @ [1, 1j]).astype(np.complex64)
        return np.argwhere(np.abs(np.abs(places[:, None] - places) - 1) < 0.01)

    def middle(self, region: np.ndarray) -> int:
        """The node at the heart of those that a mask picks."""
        return int(np.flatnonzero(region)[heart(self.places[region])])

    def map(
        self, colours: np.ndarray, hits: np.ndarray | None = None, names: Sequence[tuple[int, str]] = ()
    ) -> str:
        """`colours` is `(nodes, 4)`. Dots show each node's `hits`, and `names` go on their nodes."""
        axes, inches = self._painted(colours, 2.6)
        if hits is not None:
            areas = (0.5 * 72 * inches) ** 2 * hits / max(hits.max(), 4)
            edges = np.where(hits > 0, min(0.6, 3 * inches), 0).tolist()
            axes.scatter(
                *self.places.T, s=areas, c=INK, edgecolors="white", linewidths=edges, rasterized=True
            )
        for node, name in names:
            badge(axes, self.places[node].clip(*self._inside), name)
        return as_svg(axes)

    def small_map(self, colours: np.ndarray) -> str:
        self._small.collections[0].set(color=colours)
        return as_png(self._small)

    @cached_property
    def _small(self) -> Axes:
        """One for all the small maps: laying out the nodes takes longer than drawing them."""
        return self._painted(np.ones((len(self.nodes), 4)), 1.5)[0]

    @cached_property
    def _inside(self) -> np.ndarray:
        """The corners of the part where a name fits whole."""
        return np.outer([0.12, 0.88], self.places.max(0))

    @cached_property
    def _outlines(self) -> np.ndarray:
        """`(nodes, corners, 2)`."""
        corners = 6 if self.hexagonal else 4
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        offsets = np.stack([np.cos(angles), np.sin(angles)], 1) * 0.5 / np.cos(np.pi / corners)
        return self.places[:, None] + offsets

    def _painted(self, colours: np.ndarray, width: float) -> tuple[Axes, float]:
        """With the inches from a node to the next. A tall grid gets margins, not a taller figure."""
        low, high = self._outlines.min((0, 1)), self._outlines.max((0, 1))
        across, down = high - low
        inches = min(width / across, 1.25 * width / down)
        axes = canvas(width, down * inches + 0.04)
        axes.add_collection(
            PolyCollection(list(self._outlines), color=colours, linewidths=0.3, rasterized=True)
        )
        axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
        axes.set_axis_off()
        return axes, inches


def shaded(values: np.ndarray, colour_map: Colormap, limits: tuple[float, float] | None = None) -> np.ndarray:
    """A colour `(nodes, 4)` for each value, from the least to the greatest unless there are `limits`."""
    low, high = limits or (values.min(), values.max())
    return colour_map((values - low) / (high - low or 1))
