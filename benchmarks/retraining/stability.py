"""How stable codes and clusters are over a retrain, against an independent fit."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentry.metrics.embeddings import mean_cosine_similarity
from latentry.models import Store
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..results import Targets, print_header, print_row
from .sources import Rows, Source, load_source
from .versions import FittedVersion

_ROWS = 2200  # in a sample, so that even without its group it has about 2,000
_MIN_GROUP_SAMPLE = 2000  # a source with too few rows for three such samples is skipped


def same_source(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """Print the stability and loss of a retrain on another sample of the same data."""
    print("\n### A disjoint sample of the same source\n")
    print_header(
        "Data | Method | Keep their cluster (≥ 95%) | Cosine (≥ 0.98) | Loss / fresh (≤ 1.05)"
        " | Scores over 1 | Independent: cluster, best matching | Independent: cosine"
    )
    for name, method, values in _mean_results(_same_source_run, names, methods, seeds):
        kept, similarity, loss, false_alarms, matched, independent_cosine = values
        stability, loss = _stability_cells(kept, similarity, targets), targets.at_most(loss, 1.05, ".2f")
        independent = f"{matched:.1%}", f"{independent_cosine:.2f}"
        print_row(name, method, *stability, loss, f"{false_alarms:.1%}", *independent)


def new_group(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """Print how well a retrain learns a group that the old sample lacked."""
    print("\n### The new sample holds a group that the old lacked\n")
    print_header(
        "Data | Method | Loss / fresh (≤ 1.05) | On the group (≤ 1.25) | Not retrained, on the group"
        " | Group in new clusters | Others keep their cluster | Their cosine"
    )
    large = [name for name in names if len(load_source(name).rows) >= 3 * _MIN_GROUP_SAMPLE]
    for name, method, values in _mean_results(_new_group_run, large, methods, seeds):
        loss, on_group, not_retrained, in_new_clusters, kept, similarity = values
        losses = targets.at_most(loss, 1.05, ".2f"), targets.at_most(on_group, 1.25, ".2f")
        rest = f"{not_retrained:.2f}", f"{in_new_clusters:.0%}", f"{kept:.1%}", f"{similarity:.3f}"
        print_row(name, method, *losses, *rest)


def ten_in_a_row(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """Print how far ten successive retrains drift."""
    print("\n### Ten retrains in a row, each on a sample of its own\n")
    print_header(
        "Data | Method | Worst step: cluster (≥ 95%) | Worst step: cosine (≥ 0.98)"
        " | Last against first: cluster | Cosine | Last loss / fresh (≤ 1.05) | Clusters added"
    )
    large = [name for name in names if len(load_source(name).rows) >= 6000]
    for name, method in product(large, methods):
        data, seed = load_source(name), seeds[0]
        *samples, test = map(data.take, data.parts(12, 1000, seed))
        versions = [FittedVersion(samples[0], method, data.options, seed)]
        for at, rows in enumerate(samples[1:], 1):
            versions.append(versions[-1].retrain(rows, seed + at))
        worst = np.min([_stability(old, new, test) for old, new in pairwise(versions)], axis=0)
        first, last, fresh = versions[0], versions[-1], versions[0].refit(samples[-1], seed)
        kept, similarity = _stability(first, last, test)
        loss = last.losses(test, fresh).mean() / fresh.losses(test, fresh).mean()
        added = last.network.method.cluster_count - first.network.method.cluster_count
        overall = f"{kept:.1%}", f"{similarity:.3f}", targets.at_most(loss, 1.05, ".2f")
        print_row(name, method, *_stability_cells(*worst, targets), *overall, added)


def end_to_end(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """Print the stability of a retrain through `train`: exported, stored, gated and run by ONNX Runtime."""
    warnings.filterwarnings("ignore", ".*unknown category")  # a small sample lacks the rarest
    print("\n### Through the store and the exported graphs\n")
    print_header("Data | Method | Keep their cluster (≥ 95%) | Cosine (≥ 0.98) | Promoted")
    for name, method in product(names, methods):
        data = load_source(name)
        before, after, test = map(data.take, data.parts(3, 1000, seeds[0]))
        with TemporaryDirectory() as folder:
            store = Store(folder)
            train(before, name, method=method, store=store, progress=SilentProgress(), **data.options)
            outcome = train(after, name, store=store, progress=SilentProgress(), seed=1)
            models = [store.load(f"{name}@{version}", device="cpu") for version in (1, 2)]
            kept = np.equal(*(np.asarray(model.cluster(test).clusters) for model in models)).mean()
            similarity = mean_cosine_similarity(*(np.asarray(model.encode(test)) for model in models))
        promoted = targets.check("yes" if outcome.promoted else outcome.reason, outcome.promoted)
        print_row(name, method, *_stability_cells(kept, similarity, targets), promoted)


def _mean_results(
    run: Callable[[Source, str, int], list[float]], names: Sequence[str], methods: Sequence[str], seeds: range
) -> Iterator[tuple[str, str, np.ndarray]]:
    for name, method in product(names, methods):
        yield name, method, np.mean([run(load_source(name), method, seed) for seed in seeds], axis=0)


def _same_source_run(data: Source, method: str, seed: int) -> list[float]:
    before, after, test = map(data.take, data.parts(3, _ROWS, seed))
    old = FittedVersion(before, method, data.options, seed)
    new, fresh = old.retrain(after, seed + 1), old.refit(after, seed + 1)
    table = np.zeros((old.network.method.cluster_count,) * 2)
    np.add.at(table, tuple(fit.infer("cluster", "clusters", test) for fit in (old, fresh)), 1 / len(test))
    return [
        *_stability(old, new, test),
        new.losses(test, fresh).mean() / fresh.losses(test, fresh).mean(),
        (new.infer("reconstruct", "anomaly_scores", test) > 1).mean(),
        table[linear_sum_assignment(table, maximize=True)].sum(),
        _stability(old, fresh, test)[1],
    ]


def _new_group_run(data: Source, method: str, seed: int) -> list[float]:
    before, after, index = data.parts(3, _ROWS, seed)
    test, group = data.take(index), data.group[index]
    old = FittedVersion(data.take(data.without_group(before)), method, data.options, seed)
    new, fresh = old.retrain(data.take(after), seed + 1), old.refit(data.take(after), seed + 1)
    not_retrained, retrained, best = (fit.losses(test, fresh) for fit in (old, new, fresh))
    return [
        retrained.mean() / best.mean(),
        retrained[group].mean() / best[group].mean(),
        not_retrained[group].mean() / best[group].mean(),
        (new.infer("cluster", "clusters", test)[group] >= old.network.method.cluster_count).mean(),
        *_stability(old, new, data.take(index[~group])),
    ]


def _stability(old: FittedVersion, new: FittedVersion, rows: Rows) -> tuple[float, float]:
    """The share of `rows` that keep their cluster number, and the cosine similarity of their codes."""
    kept = np.equal(*(fit.infer("cluster", "clusters", rows) for fit in (old, new))).mean()
    return kept, mean_cosine_similarity(*(fit.infer("encode", "codes", rows) for fit in (old, new)))


def _stability_cells(kept: float, similarity: float, targets: Targets) -> tuple[str, str]:
    return targets.at_least(kept, 0.95, ".1%"), targets.at_least(similarity, 0.98, ".3f")
