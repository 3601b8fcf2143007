"""matplotlib's figures as `data:` images. Their text stays text, so the reader's fonts show any script."""

import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .colours import FAINT, INK, MUTED
from .wording import clipped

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
def styled() -> Iterator[None]:
    """Draw inside this. matplotlib's settings are the whole process's, so only one thread may."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def canvas(width: float, height: float, left: float = 0.02, bottom: float = 0.02, edge: float = 0.02) -> Axes:
    """All in inches. Fixed margins cost nothing, where a layout engine draws each figure twice."""
    sides = left / width, bottom / height, 1 - (left + edge) / width, 1 - (bottom + edge) / height
    return Figure((width, height)).add_axes(sides)


def badge(axes: Axes, place: np.ndarray, text: str) -> None:
    """A group's name on the group itself, so that colour is not all that tells it."""
    box = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": MUTED, "lw": 0.5, "alpha": 0.9}
    axes.text(place[0], place[1], clipped(text, 14), ha="center", va="center", weight="bold", bbox=box)


def heart(points: np.ndarray) -> int:
    """Where a group's name goes: the point with most others near it. The mean may lie between two parts."""
    step = -(-len(points) // 300)
    squares = np.square(points[::step, None] - points[::step]).sum(2)
    return step * int(np.sort(squares, 1)[:, : 1 + 2 * len(squares) // 3].mean(1).argmin())


def as_svg(axes: Axes) -> str:
    return _saved(axes, "svg", "svg+xml", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))


def as_png(axes: Axes) -> str:
    """For a figure with no text."""
    return _saved(axes, "png", "png")


def data_url(content: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{b64encode(content).decode()}"


def _saved(axes: Axes, format: str, subtype: str, **settings: object) -> str:
    file, figure = BytesIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(file, format=format, dpi=200, **settings)  # pyright: ignore[reportArgumentType]
    return data_url(file.getvalue(), subtype)
