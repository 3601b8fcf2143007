"""Statistics of one column: its ranks, and distances between two samples of it."""

from math import sqrt

import numpy as np

_PSI_SIGMAS = 4.3  # one false alarm in 100,000 tests
HIGH_PERSISTENCE = 0.8  # that of a column which changes slowly, such as a month or a meter


def ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's place among `values`, from 0 to 1. Ties share their mean place."""
    _, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[indices] / len(values)


def persistence(series: np.ndarray, others: np.ndarray | tuple[()] = ()) -> float:
    """Return about the rank correlation of each value with the next, by von Neumann's ratio.

    The ranks are those among `series` and `others` together. It is 0 if they are all the same.
    """
    places = ranks(np.concatenate([series, others]))
    steps, variance = np.diff(places[: len(series)]), places.var(ddof=1)
    return float(1 - np.square(steps).mean() / (2 * variance)) if variance else 0.0


def ks_distance(first: np.ndarray, second: np.ndarray, tolerance: float = 0.0) -> float:
    """Return the Kolmogorov-Smirnov statistic: the largest gap between two samples' empirical CDFs.

    With a `tolerance`, it is the gap that is left if the lower values may each rise by that share.
    """
    pairs = (first, second), (second, first)
    gaps = (_share_differences(low + tolerance * np.abs(low), high).cumsum().max() for low, high in pairs)
    return float(max(0, *gaps))


def ks_noise(first: np.ndarray, second: np.ndarray) -> float:
    """Return the scale of the `ks_distance` between samples of these sizes from one source."""
    return sqrt(1 / len(first) + 1 / len(second))


def earth_movers_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean gap between two samples' quantiles, without the far tails. NaN is ignored."""
    samples, shares = [cells[~np.isnan(cells)] for cells in (first, second)], np.linspace(0.025, 0.975, 20)
    if not all(map(len, samples)):
        return 0.0
    return float(np.abs(np.quantile(samples[0], shares) - np.quantile(samples[1], shares)).mean())


def total_variation_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the share of one sample of a category that would have to change to match the other."""
    return float(np.abs(_share_differences(first, second)).sum() / 2)


def _share_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each distinct value in ascending order, its share of `first` less its share of `second`."""
    _, indices = np.unique(np.concatenate([first, second]), return_inverse=True)
    return np.bincount(indices, np.repeat([1 / len(first), -1 / len(second)], [len(first), len(second)]))


def population_stability_index(before: np.ndarray, after: np.ndarray) -> tuple[float, bool]:
    """Return the PSI of two histograms, less its mean under no change, and whether it is significant."""
    used = before + after > 0
    freedom = int(used.sum()) - 1
    if freedom < 1:
        return 0.0, False
    before, after = before[used], after[used]
    # Each bin gets half a row of the smaller sample more, so that an empty one has a logarithm.
    floor = 0.5 / min(before.sum(), after.sum())
    old, new = (counts / counts.sum() + floor for counts in (before, after))
    psi = float(((new - old) * np.log(new / old)).sum())
    # Between samples of one source, the index is chi-squared times `unit`. Wilson and Hilferty give its tail.
    unit, variance = 1 / before.sum() + 1 / after.sum(), 2 / (9 * freedom)
    critical = unit * freedom * (1 - variance + _PSI_SIGMAS * sqrt(variance)) ** 3
    return max(0.0, psi - unit * freedom), bool(psi > critical)
