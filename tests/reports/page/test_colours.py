"""The palette, as colour-blind readers see it."""

from itertools import combinations

import numpy as np
from matplotlib.colors import to_rgb

from latentry.reports.page import colours

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
BLINDNESS = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def least_difference(palette, blindness):
    """The least distance between two colours as a colour-blind reader sees them, in 8-bit levels."""
    seen = (np.array([to_rgb(colour) for colour in palette]) ** 2.2 @ np.transpose(blindness)).clip(0, 1)
    return min(255 * np.linalg.norm(one - other) for one, other in combinations(seen ** (1 / 2.2), 2))


def test_the_palette_survives_each_colour_blindness_as_matplotlibs_own_does_not():
    assert all(least_difference(colours.PALETTE, each) > 30 for each in BLINDNESS.values())
    assert min(least_difference([f"C{at}" for at in range(10)], each) for each in BLINDNESS.values()) < 30
    assert len({colours.legend_key("", at) for at in range(colours.MAX_GROUPS)}) == colours.MAX_GROUPS
