"""Colours that readers with any common colour blindness can tell apart."""

from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_hex

from .blocks import ColourBar, LegendKey

# Petroff (2021), "Accessible Color Sequences for Data Visualization": the sequence of ten.
PALETTE = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
BLUE, ORANGE, RED = PALETTE[:3]
INK, MUTED, FAINT = "#1c2430", "#5b6675", "#dde1e7"

AMOUNTS, CHANGES, ERRORS = colormaps["viridis"], colormaps["RdBu_r"], colormaps["magma"]
DISTANCES = LinearSegmentedColormap.from_list("distances", ["#f1f3f6", "#8d98a7", INK])
DENSITIES = LinearSegmentedColormap.from_list("densities", ["#eaf4fc", "#7db4e6", "#174f87"])

MARKERS = {"●": "o", "▲": "^"}  # matplotlib's names; the second ten groups differ from the first in shape
MAX_GROUPS = len(PALETTE) * len(MARKERS)


def legend_key(text: str, index: int) -> LegendKey:
    """Give one of the first `MAX_GROUPS` groups its colour and marker."""
    marker, colour = divmod(index, len(PALETTE))
    return LegendKey(text, PALETTE[colour], list(MARKERS)[marker])


def colour_bar(colour_map: Colormap, low: str, high: str) -> ColourBar:
    """Make the legend of a colour map."""
    return ColourBar([to_hex(colour_map(step / 8)) for step in range(9)], low, high)
