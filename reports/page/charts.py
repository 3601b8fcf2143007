"""Each kind of chart, from plain arrays to a `data:` image."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from .blocks import Key
from .canvas import as_svg, badge, canvas, heart
from .colours import AMOUNTS, BLUE, FAINT, INK, MARKERS, MUTED, ORANGE, RED
from .wording import clipped, figure, percent

_MOST_DOTS = 20_000
_NAMED_POINTS = 10  # a smaller group would be hidden by its name
_FIGURES = FuncFormatter(lambda value, _: figure(value))


class Axis(NamedTuple):
    name: str
    limits: tuple[float, float]
    ticks: dict[float, str]


def round_places(low: float, high: float, whole: bool = False) -> list[float]:
    """A few places for ticks."""
    return [place for place in MaxNLocator(4, integer=whole).tick_values(low, high) if low <= place <= high]


def curve(losses: Sequence[float]) -> str:
    axes = canvas(4.6, 2.4, 0.65, 0.3, 0.2)
    axes.plot(np.linspace(0, 1, len(losses)), losses, color=BLUE, marker="o", markersize=3)
    axes.set_xticks([0, 0.5, 1], ["start", "half-way", "end"])
    axes.yaxis.set(major_formatter=_FIGURES, major_locator=MaxNLocator(4))
    axes.grid(axis="y")
    return as_svg(axes)


def scores(values: np.ndarray) -> str:
    """Anomaly scores on either side of 1. The count is on a logarithmic scale, or the few would not show."""
    axes = canvas(4.6, 2.6, 0.65, 0.45, 0.15)
    top = float(np.clip(values.max(), 1.2, 4))
    step = 1 / round(40 / top)  # so that 1 is an edge
    edges = np.arange(0, top + 1.5 * step, step)
    counts, _ = np.histogram(values.clip(0, top), edges)
    colours = np.where(edges[:-1] < 1 - step / 2, BLUE, RED)
    axes.bar(edges[:-1], counts, 0.9 * step, align="edge", color=colours, log=True)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle="--")
    axes.set_xlabel("anomaly score" + (f" (the last bar holds all from {top:g})" if top == 4 else ""))
    axes.set_ylim(0.6, max(12, 1.5 * counts.max()))
    axes.yaxis.set(major_formatter=_FIGURES, minor_locator=NullLocator())
    axes.grid(axis="y")
    return as_svg(axes)


def grouped_points(points: np.ndarray, groups: np.ndarray, keys: Sequence[Key], names: Sequence[str]) -> str:
    """`points` is `(rows, 2)`. `groups` are indices into `keys`, and the first few have `names`."""
    axes = _plane()
    colours, signs = (np.array(column)[groups] for column in list(zip(*keys, strict=True))[1:])
    for sign, marker in MARKERS.items():
        # Those of no group go first, so that they hide no other.
        own = np.concatenate(
            [np.flatnonzero((signs == sign) & ((colours == FAINT) == none)) for none in (1, 0)]
        )
        axes.scatter(*points[own].T, c=colours[own], marker=marker, **_dots(len(points)))
    for group, name in enumerate(names):
        if len(own := points[groups == group]) >= max(_NAMED_POINTS, len(points) / 100):
            badge(axes, own[heart(own)], name)
    return as_svg(axes)


def shaded_points(points: np.ndarray, shades: np.ndarray) -> str:
    """`shades` run from 0 to 1, with NaN for none."""
    axes, known = _plane(), ~np.isnan(shades)
    axes.scatter(*points[~known].T, c=FAINT, **_dots(len(points)))
    axes.scatter(*points[known].T, c=shades[known], cmap=AMOUNTS, vmin=0, vmax=1, **_dots(len(points)))
    return as_svg(axes)


def two_histograms(first: np.ndarray, second: np.ndarray, edges: np.ndarray, axis: Axis) -> str:
    axes, area, outline = _histograms()
    across = edges.repeat(2)
    before, after = (
        np.pad(np.histogram(cells.clip(edges[0], edges[-1]), edges)[0].repeat(2) / max(1, len(cells)), 1)
        for cells in (first, second)
    )
    area.set_xy(np.stack([across, before], 1))
    outline.set_data(across, after)
    margin, top = 0.05 * np.ptp(edges), max(before.max(), after.max(), 1e-9)
    axes.set_xticks(list(axis.ticks), list(axis.ticks.values()))
    axes.set(xlim=(edges[0] - margin, edges[-1] + margin), ylim=(0, 1.05 * top))
    return as_svg(axes)


def two_bars(names: Sequence[str], first: np.ndarray, second: np.ndarray) -> str:
    """Two sets' shares of up to four categories."""
    axes, top = canvas(2.4, 1.7, 0.12, 0.04, 0.08), max(first.max(), second.max(), 1e-9)
    for shares, offset, colour in ((first, 0.56, BLUE), (second, 0.76, ORANGE)):
        axes.barh(np.arange(len(names)) + offset, shares / top, 0.18, color=colour)
    for at, name in enumerate(names):
        axes.text(0, at + 0.38, clipped(name, 18))
        axes.text(1, at + 0.38, f"{percent(first[at])} · {percent(second[at])}", ha="right", color=MUTED)
    axes.set(xlim=(0, 1), ylim=(max(3, len(names)), 0))
    axes.set_axis_off()
    return as_svg(axes)


def two_clouds(first: np.ndarray, second: np.ndarray, across: Axis, up: Axis) -> str:
    """Two sets of points `(rows, 2)`, side by side on the same scales."""
    left = canvas(4.6, 2.6, 0.95, 0.48, 0.08)
    x, y, width, height = left.get_position().bounds
    left.set_position((x, y, 0.48 * width, height))
    right = left.figure.add_axes((x + 0.52 * width, y, 0.48 * width, height))
    for axes, points, colour in ((left, first, BLUE), (right, second, ORANGE)):
        axes.scatter(*points.T, c=colour, **_dots(4 * len(points)))
        axes.set(xlim=across.limits, ylim=up.limits, xticks=list(across.ticks), yticks=list(up.ticks))
        axes.set_xticklabels(
            [clipped(text, 24 // len(across.ticks)) for text in across.ticks.values()], size=8
        )
    left.set_yticklabels([clipped(text, 11) for text in up.ticks.values()], size=8)
    right.set_yticklabels([])
    left.figure.text(x + width / 2, 0.03, clipped(across.name, 50), ha="center", color=MUTED)
    left.figure.text(0.01, y + height / 2, clipped(up.name, 30), va="center", rotation=90, color=MUTED)
    return as_svg(left)


def against(points: np.ndarray, across: Axis, up_name: str) -> str:
    """Points `(rows, 2)` that would lie on the diagonal if the two agreed."""
    axes = canvas(4.6, 2.6, 0.95, 0.48, 0.15)
    axes.plot(across.limits, across.limits, color=MUTED, linewidth=0.8, linestyle="--")
    points = points[:: -(-len(points) // _MOST_DOTS)]
    axes.scatter(*points.T, c=BLUE, **_dots(2 * len(points)))
    for axis, name in ((axes.xaxis, across.name), (axes.yaxis, up_name)):
        axis.set_ticks(list(across.ticks), list(across.ticks.values()))
        axis.set_label_text(clipped(name, 36))
    axes.set(xlim=across.limits, ylim=across.limits)
    return as_svg(axes)


@cache
def _histograms() -> tuple[Axes, Polygon, Line2D]:
    """One figure for every column: making its axes and ticks takes longer than drawing them."""
    axes = canvas(2.4, 1.7, 0.12, 0.28, 0.12)
    axes.yaxis.set_visible(False)
    axes.spines.left.set_visible(False)
    (area,) = axes.fill([0], [0], color=BLUE, alpha=0.75, linewidth=0)
    (outline,) = axes.plot([], color=ORANGE, linewidth=1.8)
    return axes, area, outline


def _plane() -> Axes:
    axes = canvas(4.6, 3.8)
    axes.margins(0.07)
    axes.set_axis_off()
    return axes


def _dots(count: int) -> dict:
    """Smaller as they are more. Thousands are lighter as pixels than as shapes."""
    size = float(np.clip(500 / np.sqrt(max(count, 1)), 5, 36))
    return {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": count > 300}
