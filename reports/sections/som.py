"""A Kohonen map's own pictures: distances, density, labels, and a map for each column."""

import numpy as np
import safetensors.numpy
from matplotlib.colors import to_rgba_array

from ...metrics.neighbours import nearest
from ...models.manifest import WEIGHTS
from ..page import colours, pictures
from ..page.blocks import Block, Chart, Charts, Finding, Section, doubt, trust
from ..page.grid import Grid, shaded
from ..page.wording import counted, percent
from ..study import Study
from .colouring import Groups, Shades, colourings
from .rows import columns_of, spelled

_NEAREST_ROWS = 5
_MOST_COLUMNS = 120
_FOLDED = 0.25  # a topographic error from which the picture misleads
_PALE = 0.55


def grid_of(study: Study) -> Grid | None:
    """A map's student answers with nodes too, but has no grid of its own."""
    options = study.manifest.options
    if "nodes" not in study.fields or "grid" not in options:
        return None
    rows, columns = options["grid"]
    return Grid(rows, columns, options.get("topology") == "hexagonal")


def som(study: Study) -> Section | None:
    if not (grid := grid_of(study)):
        return None
    noun, winners = study.noun, study.fields["nodes"] @ [grid.columns, 1]
    hits = np.bincount(winners, minlength=len(grid.nodes))
    weights = safetensors.numpy.load(study.engine.read(WEIGHTS))
    prototypes = _prototypes(study, grid, winners, weights)
    points = study.features(prototypes)
    around = nearest(points, min(_NEAREST_ROWS, study.points), study.plain_points)  # (nodes, few)
    sparseness = np.mean([np.linalg.norm(study.plain_points[rows] - points, axis=1) for rows in around.T], 0)

    maps = [
        Chart(
            "Distance map",
            grid.map(shaded(distances(grid, weights["method.prototypes"]), colours.DISTANCES)),
            scale=colours.scale(colours.DISTANCES, "like its neighbours", "a border"),
            caption="How far each node is from those beside it. Dark ridges part the clusters.",
        ),
        Chart(
            "Density map",
            grid.map(shaded(sparseness, colours.DENSITIES), hits),
            scale=colours.scale(colours.DENSITIES, "dense", "sparse"),
            caption=f"The mean distance to the {len(around.T)} nearest {noun}s. Dots count a node's own.",
        ),
        *(_label_map(grid, by, winners, around) for by in colourings(study)),
    ]
    caption = f"In a map of clusters or labels, a pale node has no {noun} of its own and follows the nearest."
    blocks: list[Block] = [Charts(maps, "medium" if len(maps) % 4 else "compact", caption=caption)]
    if study.schema.kind == "table":
        blocks.append(_component_maps(study, grid, prototypes))
    elif study.schema.kind == "image":
        image = pictures.mosaic(study.schema, prototypes, grid.columns, grid.hexagonal)
        caption = "The image that each node stands for."
        blocks.append(Charts([Chart("", image)], "full", title="Prototypes", caption=caption))

    shape = f"{'hexagonal' if grid.hexagonal else 'rectangular'} map of {grid.rows} by {grid.columns} nodes"
    findings = [Finding(f"It lays the {noun}s on a {shape}.")]
    if (error := study.manifest.metrics.get("topographic_error")) is not None:
        evidence = f"The two best nodes touch for {percent(1 - error)} of held-out {noun}s."
        if error > _FOLDED:
            findings.append(doubt(f"The map is folded, so like {noun}s may lie far apart on it.", evidence))
        else:
            findings.append(trust(f"The map keeps like {noun}s together.", evidence))
    return Section("Map", findings, blocks)


def distances(grid: Grid, prototypes: np.ndarray) -> np.ndarray:
    """Ultsch's U-matrix, `(nodes,)`: each prototype's mean distance to those that share a side with it."""
    own, other = grid.sides().T
    apart = [np.linalg.norm(prototypes[one] - prototypes[two]) for one, two in zip(own, other, strict=True)]
    return np.bincount(own, apart, len(prototypes)) / np.bincount(own, minlength=len(prototypes)).clip(min=1)


def _prototypes(study: Study, grid: Grid, winners: np.ndarray, weights: dict[str, np.ndarray]) -> np.ndarray:
    """Each node as an encoded row, in which a column of two values holds the share of its second."""
    if not study.serves("decode"):  # a map of a bare encoder's codes: the nearest row stands in
        return study.rows[nearest(grid.places, 1, grid.places[winners[: study.points]])[:, 0]]
    rows = study.decoded(grid.nodes)
    columns = [(at, column) for at, column in enumerate(columns_of(study)) if column.values]
    if columns and study.manifest.source is None:
        # The graph gives only the likeliest value. A prototype ends with a centred share for each value.
        (centres,) = (tensor for name, tensor in weights.items() if name.endswith(".shares"))
        shares = weights["method.prototypes"][:, -len(centres) :] + centres
        for (at, column), end in zip(
            columns, np.cumsum([len(own.values) for _, own in columns]), strict=True
        ):
            if len(column.values) == 2:
                rows[:, at] = shares[:, end - 1].clip(0, 1)
    return rows


def _label_map(grid: Grid, by: Groups | Shades, winners: np.ndarray, around: np.ndarray) -> Chart:
    """A node has the label of the rows on it. One with none has that of the rows `around` it, paler."""
    count = len(grid.nodes)
    labelled = by.indices < len(by.names) if isinstance(by, Groups) else ~np.isnan(by.shares)
    is_empty = np.bincount(winners[labelled], minlength=count) == 0
    nodes = np.concatenate([winners, np.flatnonzero(is_empty).repeat(len(around.T))])
    rows = np.concatenate([np.arange(len(winners)), around[is_empty].ravel()])
    nodes, rows = nodes[labelled[rows]], rows[labelled[rows]]
    voters, names, keys, scale = np.bincount(nodes, minlength=count), [], [], None
    if isinstance(by, Groups):
        votes = np.zeros((count, len(by.names)))
        np.add.at(votes, (nodes, by.indices[rows]), 1)
        leaders = np.where(voters > 0, votes.argmax(1), -1)
        paint = to_rgba_array([key.colour for key in by.keys])[leaders]
        names = [(grid.middle(leaders == group), by.names[group]) for group in np.unique(leaders[voters > 0])]
        keys = [key._replace(sign="■") for key in by.keys]
    else:
        means = np.bincount(nodes, by.shares[rows], count) / voters.clip(min=1)
        paint, scale = shaded(means, colours.AMOUNTS, (0, 1)), by.scale
    paint[is_empty] += (1 - paint[is_empty]) * _PALE
    paint[voters == 0] = to_rgba_array(colours.FAINT)
    return Chart(by.title, grid.map(paint, names=names), keys, scale)


def _component_maps(study: Study, grid: Grid, prototypes: np.ndarray) -> Charts:
    columns, maps = columns_of(study), []
    for at, (column, cells) in enumerate(zip(columns[:_MOST_COLUMNS], prototypes.T, strict=False)):
        cells = np.nan_to_num(cells, nan=column.typical)
        if len(column.values) > 2:
            values, indices, sizes = np.unique(cells, return_inverse=True, return_counts=True)
            ranks = np.argsort(-sizes, kind="stable")
            keys = [
                colours.key(spelled(study, at, value), rank)._replace(sign="■")
                for rank, value in enumerate(values[ranks[: len(colours.PALETTE)]].tolist())
            ]
            paint = to_rgba_array([*colours.PALETTE, colours.FAINT])[
                ranks.argsort().clip(max=len(colours.PALETTE))
            ]
            maps.append(Chart(column.name, grid.small_map(paint[indices]), keys))
        else:
            low, high = (0, len(column.values) - 1) if column.values else (cells.min(), cells.max())
            scale = colours.scale(colours.AMOUNTS, spelled(study, at, low), spelled(study, at, high))
            maps.append(
                Chart(column.name, grid.small_map(shaded(cells, colours.AMOUNTS, (low, high))), scale=scale)
            )
    caption = "Each column's value at each node. Columns whose maps look alike go together."
    if len(maps) < len(columns):
        caption += f" These are the first {len(maps)} of {counted(len(columns), 'column')}."
    return Charts(maps, "small", title="Component maps", caption=caption)
