"""The Map section of a self-organising map: its U-matrix, density, labels and component planes."""

from functools import cached_property

import numpy as np
import safetensors.numpy
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap, to_rgba_array

from ...metrics.embeddings import nearest_neighbours
from ...metrics.labels import top_indices
from ...models.formatting import percent, plural
from ...models.manifest import WEIGHTS
from .. import checks
from ..context import ReportContext
from ..page import charts, colours, images
from ..page.blocks import Chart, Charts, Content, Finding, LegendKey, doubt, trust
from .codes import GroupColours, ScaleColours, colourings

_NEAREST_ROWS = 5
_MAX_COLUMNS = 120
_MAX_TOPOGRAPHIC_ERROR = 0.25  # beyond it, the picture misleads
_FADE = 0.55  # towards white, for a node that has no rows


class NodeGrid:
    """Draws a rectangular or hexagonal grid. Nodes are numbered row by row, and adjacent ones are 1 apart."""

    def __init__(self, rows: int, columns: int, hexagonal: bool) -> None:
        self.rows, self.columns, self.hexagonal = rows, columns, hexagonal
        self.nodes = np.indices((rows, columns)).reshape(2, -1).T  # (nodes, 2): row and column
        row, column = self.nodes.T
        x, y = (column + row % 2 / 2, row * np.sqrt(3) / 2) if hexagonal else (column, row)
        self.positions = np.stack([x, y], 1).astype(float)  # (nodes, 2)

    def adjacent_pairs(self) -> np.ndarray:
        """Return each pair of nodes that share a side, `(pairs, 2)`, once in each order."""
        positions = (self.positions @ [1, 1j]).astype(np.complex64)
        return np.argwhere(np.abs(np.abs(positions[:, None] - positions) - 1) < 0.01)

    def u_matrix(self, prototypes: np.ndarray) -> np.ndarray:
        """Return Ultsch's U-matrix, `(nodes,)`: each prototype's mean distance to the adjacent ones."""
        pairs, count = self.adjacent_pairs(), len(prototypes)
        distances = [np.linalg.norm(prototypes[one] - prototypes[other]) for one, other in pairs]
        return np.bincount(pairs[:, 0], distances, count) / np.bincount(pairs[:, 0], None, count).clip(min=1)

    def draw(
        self, fills: np.ndarray, hits: np.ndarray | None = None, regions: dict[str, np.ndarray] | None = None
    ) -> str:
        """Draw a map in RGBA `fills`, `(nodes, 4)`, with dots for `hits` and a name on each masked region."""
        axes, inches = self._figure(fills, 2.6)
        if hits is not None:
            areas = (0.5 * 72 * inches) ** 2 * hits / max(hits.max(), 4)
            rims = np.where(hits > 0, min(0.6, 3 * inches), 0).tolist()
            x, y = self.positions.T
            axes.scatter(x, y, areas, colours.INK, edgecolors="white", linewidths=rims, rasterized=True)
        inside = np.outer([0.12, 0.88], self.positions.max(0))  # where a name fits whole
        for name, region in (regions or {}).items():
            positions = self.positions[region]
            charts.annotate(axes, positions[charts.densest_point(positions)].clip(*inside), name)
        return charts.save(axes)

    def draw_small(self, fills: np.ndarray) -> str:
        """Draw a small map with no text."""
        self._small_figure.collections[0].set(color=fills)
        return charts.save(self._small_figure, "png")

    @cached_property
    def _small_figure(self) -> Axes:
        """One for all the small maps: laying out the nodes takes longer than drawing them."""
        return self._figure(np.ones((len(self.nodes), 4)), 1.5)[0]

    def _figure(self, fills: np.ndarray, width: float) -> tuple[Axes, float]:
        """The axes, and the inches from a node to the next. A tall grid gets margins, not a taller figure."""
        corners = 6 if self.hexagonal else 4
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        offsets = np.stack([np.cos(angles), np.sin(angles)], 1) * 0.5 / np.cos(np.pi / corners)
        outlines = self.positions[:, None] + offsets  # (nodes, corners, 2)
        low, high = outlines.min((0, 1)), outlines.max((0, 1))
        across, down = high - low
        inches = min(width / across, 1.25 * width / down)
        axes = charts.canvas(width, down * inches + 0.04)
        axes.add_collection(PolyCollection(list(outlines), color=fills, linewidths=0.3, rasterized=True))
        axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
        axes.set_axis_off()
        return axes, inches


def som_section(context: ReportContext) -> Content:
    """Check that the map is not folded, and draw it by distance, density, cluster, label and column."""
    options, noun = context.manifest.options, context.noun
    grid = NodeGrid(*options["grid"], hexagonal=options.get("topology") == "hexagonal")
    shape = f"{'hexagonal' if grid.hexagonal else 'rectangular'} map of {grid.rows} by {grid.columns} nodes"
    yield Finding(f"It lays the {noun}s on a {shape}.")
    if (error := context.manifest.metrics.get("topographic_error")) is not None:
        evidence = f"The two best nodes touch for {percent(1 - error)} of held-out {noun}s."
        if error > _MAX_TOPOGRAPHIC_ERROR:
            yield doubt(f"The map is folded, so like {noun}s may lie far apart on it.", evidence)
        else:
            yield trust(f"The map keeps like {noun}s together.", evidence)

    winners = context.fields["nodes"] @ [grid.columns, 1]
    weights = safetensors.numpy.load(context.engine.read(WEIGHTS))
    prototypes = _prototype_rows(context, grid, winners, weights)
    points, raw = context.features(prototypes), context.raw_points
    nearest = nearest_neighbours(points, min(_NEAREST_ROWS, len(raw)), raw)  # (nodes, a few rows)
    sparseness = np.mean([np.linalg.norm(raw[rows] - points, axis=1) for rows in nearest.T], 0)
    maps = [
        Chart(
            "Distance map",
            grid.draw(_shade(grid.u_matrix(weights["method.prototypes"]), colours.DISTANCES)),
            scale=colours.colour_bar(colours.DISTANCES, "like its neighbours", "a border"),
            caption="How far each node is from those beside it. Dark ridges part the clusters.",
        ),
        Chart(
            "Density map",
            grid.draw(_shade(sparseness, colours.DENSITIES), np.bincount(winners, minlength=len(points))),
            scale=colours.colour_bar(colours.DENSITIES, "dense", "sparse"),
            caption=f"The mean distance to the {len(nearest.T)} nearest {noun}s. Dots count a node's own.",
        ),
        *(_label_map(grid, by, winners, nearest) for by in colourings(context)),
    ]
    caption = f"In a map of clusters or labels, a pale node has no {noun} of its own and follows the nearest."
    yield Charts(maps, "medium" if len(maps) % 4 else "compact", caption=caption)
    if context.schema.kind == "table":
        yield _component_planes(context, grid, prototypes)
    elif context.schema.kind == "image":
        mosaic = Chart("", images.mosaic(context.schema, prototypes, grid.columns, grid.hexagonal))
        yield Charts([mosaic], "full", title="Prototypes", caption="The image that each node stands for.")


def _shade(values: np.ndarray, colour_map: Colormap, limits: tuple[float, float] | None = None) -> np.ndarray:
    """RGBA colours `(nodes, 4)`, on a scale from the least value to the greatest or between `limits`."""
    low, high = limits or (values.min(), values.max())
    return colour_map((values - low) / (high - low or 1))


def _prototype_rows(
    context: ReportContext, grid: NodeGrid, winners: np.ndarray, weights: dict[str, np.ndarray]
) -> np.ndarray:
    """Each node as an encoded row, in which a column of two values holds the share of its second."""
    if not context.serves("decode"):  # a map of codes that have no decoder: the nearest row stands in
        occupied = grid.positions[winners[: context.point_count]]
        return context.rows[nearest_neighbours(grid.positions, 1, occupied)[:, 0]]
    rows = checks.generate(context.engine, grid.nodes)
    widths = np.array([len(column.values) for column in context.columns], int)
    if widths.any() and context.manifest.source is None:
        # The graph gives only the likeliest value. After its numbers, a prototype has each one's share.
        numbers = len(weights.get("method.kind.kinds.0.whole", ()))
        means = weights[f"method.kind.kinds.{int(numbers > 0)}.shares"]
        shares = weights["method.prototypes"][:, numbers : numbers + len(means)] + means
        rows[:, widths == 2] = shares[:, widths.cumsum()[widths == 2] - 1].clip(0, 1)
    return rows


def _label_map(
    grid: NodeGrid, by: GroupColours | ScaleColours, winners: np.ndarray, nearest: np.ndarray
) -> Chart:
    """A node has the label of the rows that it wins. One with none has that of its `nearest` rows, faded."""
    count = len(grid.nodes)
    labelled = by.indices < len(by.names) if isinstance(by, GroupColours) else ~np.isnan(by.shades)
    is_empty = np.bincount(winners[labelled], minlength=count) == 0
    nodes = np.concatenate([winners, np.flatnonzero(is_empty).repeat(len(nearest.T))])
    rows = np.concatenate([np.arange(len(winners)), nearest[is_empty].ravel()])
    nodes, rows = nodes[labelled[rows]], rows[labelled[rows]]
    voters, regions, keys, scale = np.bincount(nodes, minlength=count), {}, [], None
    if isinstance(by, GroupColours):
        votes = np.zeros((count, len(by.names)))
        np.add.at(votes, (nodes, by.indices[rows]), 1)
        majority = np.where(voters > 0, votes.argmax(1), -1)
        fills = to_rgba_array([key.colour for key in by.keys])[majority]
        regions = {by.names[group]: majority == group for group in np.unique(majority[voters > 0])}
        keys = [key._replace(sign="■") for key in by.keys]
    else:
        means = np.bincount(nodes, by.shades[rows], count) / voters.clip(min=1)
        fills, scale = _shade(means, colours.AMOUNTS, (0, 1)), by.scale
    fills[is_empty] += (1 - fills[is_empty]) * _FADE
    fills[voters == 0] = to_rgba_array(colours.FAINT)
    return Chart(by.title, grid.draw(fills, regions=regions), keys, scale)


def _component_planes(context: ReportContext, grid: NodeGrid, prototypes: np.ndarray) -> Charts:
    """A small map of each column's value at each node."""
    maps, palette, text = [], colours.PALETTE, context.cell_text
    for at, column in enumerate(context.columns[:_MAX_COLUMNS]):
        if column.kind == "text":
            continue
        cells = np.nan_to_num(prototypes[:, at], nan=column.typical)
        if len(column.values) > 2:
            values, indices, sizes = np.unique(cells, return_inverse=True, return_counts=True)
            order = top_indices(sizes)
            keys = [LegendKey(text(at, i), colour) for i, colour in zip(values[order], palette, strict=False)]
            fills = to_rgba_array([*palette, colours.FAINT])[order.argsort().clip(max=len(palette))]
            maps.append(Chart(column.name, grid.draw_small(fills[indices]), keys))
        else:
            low, high = (0, len(column.values) - 1) if column.values else (cells.min(), cells.max())
            fills = _shade(cells, colours.AMOUNTS, (low, high))
            scale = colours.colour_bar(colours.AMOUNTS, text(at, low), text(at, high))
            maps.append(Chart(column.name, grid.draw_small(fills), scale=scale))
    caption = "Each column's value at each node. Columns whose maps look alike go together."
    if len(maps) < len(context.columns):
        caption += f" These are the first {len(maps)} of {plural(len(context.columns), 'column')}."
    return Charts(maps, "small", title="Component maps", caption=caption)
