"""Draws charts with matplotlib as `data:` images. Text stays text, so the reader's fonts show any script."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from ...models.formatting import percent, sigfig, truncate
from ...models.report_rows import BINS_PER_UNIT, TOP_SCORE, ScoreHistogram
from .blocks import LegendKey
from .colours import AMOUNTS, BLUE, FAINT, INK, MARKERS, MUTED, ORANGE, RED
from .images import data_url

SCORE_KEYS = (LegendKey("ordinary", BLUE), LegendKey("odd", RED))

_MAX_DOTS = 20_000
_MIN_NAMED_POINTS = 10  # a smaller group would be hidden by its name
_TICK_FORMAT = FuncFormatter(lambda value, _: sigfig(value))
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "latentry",  # or else the ids are random, and no two reports are the same
    "text.parse_math": False,  # "$5 to $9" is a category, not a formula
    "font.size": 9,
    "font.sans-serif": ["Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # or else every label is measured, to make room for a title that no chart has
    "axes.axisbelow": True,
    "grid.color": "#edf0f3",
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Apply the report's style. matplotlib's settings are global, so only one thread may draw."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def canvas(width: float, height: float, left: float = 0.02, bottom: float = 0.02, edge: float = 0.02) -> Axes:
    """Make a figure with fixed margins, in inches. A layout engine would draw each figure twice."""
    sides = left / width, bottom / height, 1 - (left + edge) / width, 1 - (bottom + edge) / height
    return Figure((width, height)).add_axes(sides)


def annotate(axes: Axes, place: np.ndarray, text: str) -> None:
    """Write a group's name on it, so that it is not identified by colour alone."""
    box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": MUTED, "lw": 0.5, "alpha": 0.9}
    axes.text(place[0], place[1], truncate(text, 14), ha="center", va="center", weight="bold", bbox=box)


def densest_point(points: np.ndarray) -> int:
    """Return the index of the point to write a group's name on. Its mean may lie between two parts."""
    step = -(-len(points) // 300)
    squares = np.square(points[::step, None] - points[::step]).sum(2)
    return step * int(np.sort(squares, 1)[:, : 1 + 2 * len(squares) // 3].mean(1).argmin())


def save(axes: Axes, format: str = "svg") -> str:
    """Return the figure as a `data:` URL. Only one with no text should be a "png"."""
    file, whole = BytesIO(), axes.figure
    assert isinstance(whole, Figure)
    metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"]) if format == "svg" else None
    whole.savefig(file, format=format, dpi=200, metadata=metadata)
    return data_url(file.getvalue(), "svg+xml" if format == "svg" else format)


class Axis(NamedTuple):
    """A chart's axis, with the label of each tick."""

    name: str
    limits: tuple[float, float]
    ticks: dict[float, str]


def round_ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """Choose a few round numbers between `low` and `high`."""
    return [place for place in MaxNLocator(4, integer=whole).tick_values(low, high) if low <= place <= high]


def loss_curve(losses: Sequence[float]) -> str:
    """Plot the training loss."""
    axes = canvas(4.6, 2.4, 0.65, 0.3, 0.2)
    axes.plot(np.linspace(0, 1, len(losses)), losses, color=BLUE, marker="o", markersize=3)
    axes.set_xticks([0, 0.5, 1], ["start", "half-way", "end"])
    axes.yaxis.set(major_formatter=_TICK_FORMAT, major_locator=MaxNLocator(4))
    axes.grid(axis="y")
    return save(axes)


def score_histogram(histogram: ScoreHistogram) -> str:
    """Plot anomaly scores on either side of 1. Counts are on a log scale, so that the few high ones show."""
    axes = canvas(4.6, 2.6, 0.65, 0.45, 0.15)
    top = float(np.clip(np.flatnonzero(histogram.counts)[-1] / BINS_PER_UNIT, 1.2, TOP_SCORE))
    step = 0.04 if top < 2 else 0.05 if top < 3 else 0.1  # so that 1 is an edge
    edges = np.arange(0, min(top, TOP_SCORE - step / 2) + 2 * step, step)
    counts = -np.diff([histogram.rows, *map(histogram.over, edges[1:-1]), 0])
    colours = np.where(edges[:-1] < 1 - step / 2, BLUE, RED)
    axes.bar(edges[:-1], counts, 0.9 * step, align="edge", color=colours, log=True)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle="--")
    axes.set_xlabel("anomaly score" + (f" (the last bar holds all over {top:g})" if top == TOP_SCORE else ""))
    axes.set_ylim(0.6, max(12, 1.5 * counts.max()))
    axes.yaxis.set(major_formatter=_TICK_FORMAT, minor_locator=NullLocator())
    axes.grid(axis="y")
    return save(axes)


def group_scatter(points: np.ndarray, groups: np.ndarray, keys: Sequence[LegendKey], names: list[str]) -> str:
    """Plot points `(rows, 2)` by group. `groups` are indices into `keys`, and the first few have `names`."""
    axes = _bare_axes()
    colours, signs = (np.array(column)[groups] for column in list(zip(*keys, strict=True))[1:])
    for sign, marker in MARKERS.items():
        own = np.flatnonzero(signs == sign)
        own = own[np.argsort(colours[own] != FAINT, kind="stable")]  # those of no group go underneath
        axes.scatter(*points[own].T, c=colours[own], marker=marker, **_dot_style(len(points)))
    for group, name in enumerate(names):
        if len(own := points[groups == group]) >= max(_MIN_NAMED_POINTS, len(points) / 100):
            annotate(axes, own[densest_point(own)], name)
    return save(axes)


def shaded_scatter(points: np.ndarray, shades: np.ndarray) -> str:
    """Plot points `(rows, 2)` by `shades`, which run from 0 to 1 with NaN for none."""
    axes, known = _bare_axes(), ~np.isnan(shades)
    axes.scatter(*points[~known].T, c=FAINT, **_dot_style(len(points)))
    axes.scatter(*points[known].T, c=shades[known], cmap=AMOUNTS, vmin=0, vmax=1, **_dot_style(len(points)))
    return save(axes)


def two_histograms(first: np.ndarray, second: np.ndarray, edges: np.ndarray, axis: Axis) -> str:
    """Plot two samples of a number: the first as an area, and the second as an outline."""
    axes, steps = canvas(2.4, 1.7, 0.12, 0.28, 0.12), edges.repeat(2)
    before, after = (
        np.pad(np.histogram(cells.clip(edges[0], edges[-1]), edges)[0].repeat(2) / max(1, len(cells)), 1)
        for cells in (first, second)
    )
    axes.fill(steps, before, color=BLUE, alpha=0.75, linewidth=0)
    axes.plot(steps, after, color=ORANGE, linewidth=1.8)
    axes.yaxis.set_visible(False)
    axes.spines.left.set_visible(False)
    margin, top = 0.05 * np.ptp(edges), max(before.max(), after.max(), 1e-9)
    axes.set_xticks(list(axis.ticks), list(axis.ticks.values()))
    axes.set(xlim=(edges[0] - margin, edges[-1] + margin), ylim=(0, 1.05 * top))
    return save(axes)


def two_bars(names: Sequence[str], first: np.ndarray, second: np.ndarray) -> str:
    """Plot two samples' shares of up to four categories."""
    axes, top = canvas(2.4, 1.7, 0.12, 0.04, 0.08), max(first.max(), second.max(), 1e-9)
    for shares, offset, colour in ((first, 0.56, BLUE), (second, 0.76, ORANGE)):
        axes.barh(np.arange(len(names)) + offset, shares / top, 0.18, color=colour)
    for at, name in enumerate(names):
        axes.text(0, at + 0.38, truncate(name, 18))
        axes.text(1, at + 0.38, f"{percent(first[at])} · {percent(second[at])}", ha="right", color=MUTED)
    axes.set(xlim=(0, 1), ylim=(max(3, len(names)), 0))
    axes.set_axis_off()
    return save(axes)


def two_scatters(first: np.ndarray, second: np.ndarray, x_axis: Axis, y_axis: Axis) -> str:
    """Plot two sets of points `(rows, 2)`, side by side on the same scales."""
    left = canvas(4.6, 2.6, 0.95, 0.48, 0.08)
    x, y, width, height = left.get_position().bounds
    left.set_position((x, y, 0.48 * width, height))
    right = left.figure.add_axes((x + 0.52 * width, y, 0.48 * width, height))
    for axes, points, colour in ((left, first, BLUE), (right, second, ORANGE)):
        axes.scatter(*points.T, c=colour, **_dot_style(4 * len(points)))
        axes.set(xlim=x_axis.limits, ylim=y_axis.limits, xticks=list(x_axis.ticks), yticks=list(y_axis.ticks))
        labels = [truncate(text, 24 // len(x_axis.ticks)) for text in x_axis.ticks.values()]
        axes.set_xticklabels(labels, size=8)
    left.set_yticklabels([truncate(text, 11) for text in y_axis.ticks.values()], size=8)
    right.set_yticklabels([])
    left.figure.text(x + width / 2, 0.03, truncate(x_axis.name, 50), ha="center", color=MUTED)
    left.figure.text(0.01, y + height / 2, truncate(y_axis.name, 30), va="center", rotation=90, color=MUTED)
    return save(left)


def parity_plot(points: np.ndarray, x_axis: Axis, y_name: str) -> str:
    """Plot points `(rows, 2)` that would lie on the diagonal if their two coordinates agreed."""
    axes = canvas(4.6, 2.6, 0.95, 0.48, 0.15)
    axes.plot(x_axis.limits, x_axis.limits, color=MUTED, linewidth=0.8, linestyle="--")
    points = points[:: -(-len(points) // _MAX_DOTS)]
    axes.scatter(*points.T, c=BLUE, **_dot_style(2 * len(points)))
    for axis, name in ((axes.xaxis, x_axis.name), (axes.yaxis, y_name)):
        axis.set_ticks(list(x_axis.ticks), list(x_axis.ticks.values()))
        axis.set_label_text(truncate(name, 36))
    axes.set(xlim=x_axis.limits, ylim=x_axis.limits)
    return save(axes)


def _bare_axes() -> Axes:
    axes = canvas(4.6, 3.8)
    axes.margins(0.07)
    axes.set_axis_off()
    return axes


def _dot_style(count: int) -> dict:
    """The more dots, the smaller each is. Thousands take fewer bytes as pixels than as shapes."""
    size = float(np.clip(500 / np.sqrt(max(count, 1)), 5, 36))
    return {"s": size, "linewidths": 0, "alpha": 0.8, "rasterized": count > 300}
