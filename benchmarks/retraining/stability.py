"""What callers keep over a retrain, beside what they would keep of an independent fit."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentry.metrics.agreement import cosine

from ..workbench import print_header, print_row
from .fits import Fitted
from .sources import Rows, Source, source
from .targets import Targets

_ROWS = 2200  # in a sample, so that even without its group it has about 2,000
_GROUP_FROM = 2000


def same_source(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    print("\n### A disjoint sample of the same source\n")
    print_header(
        *("Data", "Method", "Keep their cluster (≥ 95%)", "Cosine (≥ 0.98)", "Loss / fresh (≤ 1.05)"),
        *("Scores over 1", "Independent: cluster, best matching", "Independent: cosine"),
    )
    for name, method, figures in _means(_retrain, names, methods, seeds):
        (kept, likeness, loss, odd, matched, unlike), what = figures, f"{name}, {method}"
        print_row(
            *(name, method, *_kept(what, kept, likeness, targets)),
            targets.at_most(f"{what}, loss", loss, 1.05, ".2f"),
            *(f"{odd:.1%}", f"{matched:.1%}", f"{unlike:.2f}"),
        )


def new_group(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    print("\n### The new sample holds a group that the old lacked\n")
    print_header(
        *("Data", "Method", "Loss / fresh (≤ 1.05)", "On the group (≤ 1.25)", "Not retrained, on the group"),
        *("Group in new clusters", "Others keep their cluster", "Their cosine"),
    )
    large = [name for name in names if len(source(name).rows) >= 3 * _GROUP_FROM]
    for name, method, figures in _means(_add_group, large, methods, seeds):
        loss, on_group, still, renamed, kept, likeness = figures
        what = f"{name}, {method}, with a new group"
        print_row(
            *(name, method, targets.at_most(f"{what}, loss", loss, 1.05, ".2f")),
            targets.at_most(f"{what}, loss on it", on_group, 1.25, ".2f"),
            *(f"{still:.2f}", f"{renamed:.0%}", f"{kept:.1%}", f"{likeness:.3f}"),
        )


def ten_in_a_row(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    print("\n### Ten retrains in a row, each on a sample of its own\n")
    print_header(
        *("Data", "Method", "Worst step: cluster (≥ 95%)", "Worst step: cosine (≥ 0.98)"),
        *("Last against first: cluster", "Cosine", "Last loss / fresh (≤ 1.05)", "Clusters added"),
    )
    for name in (name for name in names if len(source(name).rows) >= 6000):
        for method in methods:
            data, seed, what = source(name), seeds[0], f"{name}, {method}, in a row"
            *samples, test = map(data.take, data.parts(12, 1000, seed))
            versions = [Fitted(samples[0], method, data.options, seed)]
            for at, rows in enumerate(samples[1:], 1):
                versions.append(versions[-1].retrained(rows, seed + at))
            least_kept, least_likeness = np.min(
                [_likeness(*pair, test) for pair in pairwise(versions)], axis=0
            )
            first, last, fresh = versions[0], versions[-1], versions[0].afresh(samples[-1], seed)
            kept, likeness = _likeness(first, last, test)
            loss = last.losses(test, fresh).mean() / fresh.losses(test, fresh).mean()
            print_row(
                *(
                    name,
                    method,
                    *_kept(what, least_kept, least_likeness, targets),
                    f"{kept:.1%}",
                    f"{likeness:.3f}",
                ),
                targets.at_most(f"{what}, loss", loss, 1.05, ".2f"),
                last.network.method.cluster_count - first.network.method.cluster_count,
            )


def _means(
    run: Callable[[Source, str, int], list[float]], names: Sequence[str], methods: Sequence[str], seeds: range
) -> Iterator[tuple[str, str, np.ndarray]]:
    for name, method in product(names, methods):
        yield name, method, np.mean([run(source(name), method, seed) for seed in seeds], axis=0)


def _retrain(data: Source, method: str, seed: int) -> list[float]:
    before, after, test = map(data.take, data.parts(3, _ROWS, seed))
    old = Fitted(before, method, data.options, seed)
    new, fresh = old.retrained(after, seed + 1), old.afresh(after, seed + 1)
    table = np.zeros((old.network.method.cluster_count,) * 2)
    np.add.at(table, tuple(fit.ask("cluster", "clusters", test) for fit in (old, fresh)), 1 / len(test))
    return [
        *_likeness(old, new, test),
        new.losses(test, fresh).mean() / fresh.losses(test, fresh).mean(),
        (new.ask("reconstruct", "anomaly_scores", test) > 1).mean(),
        table[linear_sum_assignment(table, maximize=True)].sum(),
        _likeness(old, fresh, test)[1],
    ]


def _add_group(data: Source, method: str, seed: int) -> list[float]:
    before, after, index = data.parts(3, _ROWS, seed)
    test, group = data.take(index), data.group[index]
    old = Fitted(data.take(data.without_group(before)), method, data.options, seed)
    new, fresh = old.retrained(data.take(after), seed + 1), old.afresh(data.take(after), seed + 1)
    still, retrained, best = (fit.losses(test, fresh) for fit in (old, new, fresh))
    return [
        retrained.mean() / best.mean(),
        retrained[group].mean() / best[group].mean(),
        still[group].mean() / best[group].mean(),
        (new.ask("cluster", "clusters", test)[group] >= old.network.method.cluster_count).mean(),
        *_likeness(old, new, data.take(index[~group])),
    ]


def _likeness(old: Fitted, new: Fitted, rows: Rows) -> tuple[float, float]:
    """The share of `rows` that keep their cluster number, and the cosine of their codes."""
    kept = np.equal(*(fit.ask("cluster", "clusters", rows) for fit in (old, new))).mean()
    return kept, cosine(*(fit.ask("encode", "codes", rows) for fit in (old, new)))


def _kept(what: str, kept: float, likeness: float, targets: Targets) -> tuple[str, str]:
    return (
        targets.at_least(f"{what}, clusters kept", kept, 0.95, ".1%"),
        targets.at_least(f"{what}, cosine", likeness, 0.98, ".3f"),
    )
