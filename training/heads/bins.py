"""A column cut into bins, which the sampler draws among, and the values that each bin stands for."""

from typing import NamedTuple

import numpy as np
import torch

KNOTS = 16

_BINS = 36
_REACH = 2.6  # standard deviations: the outermost bins hold half a percent of the rows
_SPIKE = 0.03  # the share of rows that earns a value a bin of its own
_FEW_CODES = 128
_MOST_CODES = 512
_MOST_DECIMALS = 6


class Bins(NamedTuple):
    fences: np.ndarray  # (bins - 1,): a value belongs to the bin after the last fence below it
    knots: np.ndarray  # (bins, KNOTS): equally likely values, or the starts of equally likely stretches
    spans: np.ndarray  # (bins, KNOTS): the stretches' lengths
    counts: np.ndarray  # (bins,)
    scores: np.ndarray  # (bins,): a bin's place, were the column normal; 0 for a category


def category_bins(seen: np.ndarray) -> Bins:
    """A bin for each value that was `seen`."""
    values, counts = np.unique(seen, return_counts=True)
    knots = values[:, None].repeat(KNOTS, 1)
    return Bins(_midpoints(values), knots, np.zeros_like(knots), counts, np.zeros(len(values)))


def number_bins(seen: np.ndarray, most_exact: int) -> Bins:
    """A bin for each value if there are at most `most_exact`; otherwise for each spike and each quantile.

    The quantiles are evenly spaced on a normal scale, so the tails, which carry much of a correlation,
    are cut as finely as the middle.
    """
    values, counts = np.unique(seen, return_counts=True)
    spikes = counts >= max(5, _SPIKE * len(seen))
    places = _normal((counts.cumsum() - counts / 2) / len(seen))
    stretch = np.digitize(places, np.linspace(-_REACH, _REACH, _BINS - 1))
    cuts = (np.diff(stretch) > 0) | spikes[1:] | spikes[:-1] | (len(values) <= most_exact)
    fences = _midpoints(values)[cuts]
    members = np.split(np.sort(seen), counts.cumsum()[:-1][cuts])

    # Values that repeat may be codes, such as 0, 10, ... 490, between which nothing may be drawn.
    whole = bool((values == values.round()).all())
    listed = len(values) <= max(most_exact, _FEW_CODES * whole, min(_MOST_CODES, len(seen) // 10))
    edges = [values[0], *fences, values[-1]]
    knots, spans = np.zeros((2, len(members), KNOTS))
    for at, own in enumerate(members):
        if listed or (own[0] == own[-1] and len(own) > 1):
            knots[at] = own[((np.arange(KNOTS) + 0.5) * len(own) / KNOTS).astype(int)]
        else:
            ranks = [0, *(np.arange(len(own)) + 0.5) / len(own), 1]
            ends = np.interp(np.linspace(0, 1, KNOTS + 1), ranks, [edges[at], *own, edges[at + 1]])
            knots[at], spans[at] = ends[:-1], np.diff(ends)
    sizes = np.array([len(own) for own in members])
    return Bins(fences, knots, spans, sizes, _normal_scores(sizes))


def grain(seen: np.ndarray) -> tuple[float, float, float]:
    """`(scale, start, step)` such that each value is `(start + a whole number of steps) / scale`.

    So prices in cents give a scale of 100, and multiples of 25 a step of 25. With no grain the step is 0.
    """
    for scale in 10.0 ** np.arange(_MOST_DECIMALS + 1):
        units = (seen * scale).round()
        if np.abs(units).max() < 2**53 and (units / scale == seen).all():
            return scale, units.min(), float(np.gcd.reduce((units - units.min()).astype(np.int64)))
    return 1, 0, 0


def _midpoints(values: np.ndarray) -> np.ndarray:
    return values[:-1] / 2 + values[1:] / 2


def _normal(shares: np.ndarray) -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy(shares)).numpy()


def _normal_scores(counts: np.ndarray) -> np.ndarray:
    """The mean of a standard normal within each bin's stretch of it, scaled to a variance of 1."""
    shares = counts / counts.sum()
    heights = np.exp(-np.square(_normal(shares.cumsum()[:-1])) / 2)
    means = -np.diff(heights, prepend=0, append=0) / shares
    return means / max(1e-9, np.sqrt(shares @ np.square(means)))
