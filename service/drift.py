"""Watches each loaded version's traffic for drift, at a small fixed share of the processor.

A batcher offers every batch to a random sample of bounded size. Every few seconds the sample is turned into
counts and thrown away. Only the counts are kept, and older ones decay.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from math import exp
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

import numpy as np

from ..api.errors import LatentryError
from ..data.schema.rows import UnknownCells
from ..models.drift import Baseline, Drift, detect_drift
from ..models.drift_changes import QuantileSketch, describe_changes
from ..models.engine import Engine
from ..models.manifest import BASELINE
from .new_categories import NewCategories

_PROCESSOR_SHARE = 0.005
_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 2**18
# A count's weight falls to 1/e after this many more sampled rows, or this much time.
_DECAY_ROWS, _DECAY_SECONDS = 2000, 6 * 3600
_MIN_COUNT = 0.005  # of a bin of the sketch that is worth sharing


class SharedCounts(TypedDict):
    """One process's counts of a version's traffic, as JSON. Those of several processes add up."""

    counts: list[float]  # see `Baseline.count`
    sketch: tuple[list[int], list[float]]  # the flat index and the count of each bin that is not empty
    new_categories: list[tuple[int, str, float]]  # see `NewCategories.named`


_Snapshots = list[dict[str, SharedCounts]]  # for each process, by bundle


class RowSample:
    """A uniform sample of a stream of rows. When it is full, half is dropped and the rate halves."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock, self._random = capacity, threading.Lock(), np.random.default_rng()
        self._reset()

    def offer(self, values: np.ndarray) -> None:
        """Sample from more rows, `(rows, width)`."""
        self._skip -= len(values)
        if self._skip >= 0:  # all that most batches pay
            return
        with self._lock:
            first = max(len(values) + self._skip, 0)
            self._add(values[first : first + 1].copy())
            rest = values[first + 1 :]
            # Room is made first, so that no row is copied only to be dropped.
            while self._rows + len(rest) * self._probability > self._capacity:
                kept = self._subsample(np.concatenate(self._blocks), 0.5)
                self._blocks, self._rows, self._probability = [kept], len(kept), self._probability / 2
            if len(rest):
                self._add(self._subsample(rest, self._probability)[: self._capacity - self._rows])
            self._skip = self._random.geometric(self._probability) - 1

    def take(self) -> np.ndarray | None:
        """Return the sample, if it has any row, and start a new one."""
        with self._lock:
            blocks, rows = self._blocks, self._rows
            self._reset()
        return np.concatenate(blocks) if rows else None

    def _add(self, block: np.ndarray) -> None:
        self._blocks.append(block)
        self._rows += len(block)

    def _subsample(self, values: np.ndarray, probability: float) -> np.ndarray:
        return values.compress(self._random.random(len(values)) < probability, axis=0)

    def _reset(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._rows, self._probability = 0, 1.0
        self._skip = 0  # rows to pass over before the next one that enters


class _VersionCounts:
    """One version's current sample, and the decayed counts of its earlier ones."""

    def __init__(self, width: int) -> None:
        self._sample = RowSample(max(16, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)))
        self._new_categories = NewCategories()
        self._counts: tuple[np.ndarray, np.ndarray] | None = None  # the baseline's, and the sketch's
        self.shared: SharedCounts | None = None  # as last counted
        self._bins: tuple[Baseline, QuantileSketch] | None = None
        self._counted_at, self._counting = time.monotonic(), threading.Lock()

    def observe(self, values: np.ndarray, unknown: UnknownCells) -> None:
        """Take note of encoded rows that were answered."""
        self._sample.offer(values)
        if unknown:
            self._new_categories.offer(unknown)

    def bins(self, engine: Engine) -> tuple[Baseline, QuantileSketch]:
        """The counts of the training data and the finer bins around them, read on first use."""
        if self._bins is None:
            baseline = Baseline.model_validate_json(engine.read(BASELINE))
            self._bins = baseline, QuantileSketch(engine.schema, baseline)
        return self._bins

    def count(self, engine: Engine) -> None:
        """Decay the counts, and add the sample to them."""
        with self._counting:
            values, now = self._sample.take(), time.monotonic()
            rows, seconds, self._counted_at = (
                0 if values is None else len(values),
                now - self._counted_at,
                now,
            )
            kept = exp(-seconds / _DECAY_SECONDS - rows / _DECAY_ROWS)
            schema = engine.schema
            unknown = schema.unknown_at(values) if values is not None and schema.kind == "table" else {}
            self._new_categories.count(kept, {at: len(own) for at, own in unknown.items()})
            if self._counts:
                self._counts = self._counts[0] * kept, self._counts[1] * kept
            if values is not None:
                (baseline, sketch), (counts, fine) = self.bins(engine), self._counts or (0, 0)
                self._counts = counts + baseline.count(engine, values), fine + sketch.count(values)
            if self._counts:
                counts, fine = self._counts[0].round(2), self._counts[1].ravel()
                filled = np.flatnonzero(fine >= _MIN_COUNT)
                self.shared = SharedCounts(
                    counts=counts.tolist(),
                    sketch=(filled.tolist(), fine[filled].astype(float).round(2).tolist()),
                    new_categories=self._new_categories.named(),
                )


class DriftMonitor:
    """Measures the drift of every loaded version. `others` gives the other processes' snapshots."""

    def __init__(self, others: Callable[[], Iterable[dict[str, SharedCounts]]]) -> None:
        self._others = others
        self._versions: WeakKeyDictionary[Engine, _VersionCounts] = WeakKeyDictionary()

    def observer(self, engine: Engine) -> Callable[[np.ndarray, UnknownCells], None]:
        """The function to call with the encoded rows that `engine` has answered."""
        return self._counts_of(engine).observe

    async def count_forever(self) -> None:
        """Count the samples, as often as the share of the processor allows."""
        while True:
            started = time.perf_counter()
            await asyncio.to_thread(_count_all, list(self._versions.items()))
            await asyncio.sleep(min(60, max(2, (time.perf_counter() - started) / _PROCESSOR_SHARE)))

    async def report(self, engine: Engine) -> Drift:
        """A version's drift: over this process's rows up to now, and the others' as last counted."""
        version = self._counts_of(engine)
        await asyncio.to_thread(version.count, engine)
        return await asyncio.to_thread(_explain, engine, version, list(self._others()))

    async def reports(self, engines: Iterable[Engine]) -> list[Drift]:
        """The drift of those of `engines` that have had requests, as last counted."""
        others, reports = list(self._others()), []
        for engine in engines:
            version = self._counts_of(engine)
            if version.shared or any(engine.manifest.bundle in shared for shared in others):
                with suppress(LatentryError):
                    reports.append(await asyncio.to_thread(_judge, engine, version, others))
        return reports

    def snapshot(self) -> dict[str, SharedCounts]:
        """The counts of each bundle, for the other processes."""
        return {engine.manifest.bundle: own.shared for engine, own in self._versions.items() if own.shared}

    def _counts_of(self, engine: Engine) -> _VersionCounts:
        if engine not in self._versions:
            self._versions[engine] = _VersionCounts(engine.width)
        return self._versions[engine]


def _parts(engine: Engine, version: _VersionCounts, others: _Snapshots) -> list[SharedCounts]:
    return list(filter(None, [version.shared, *(shared.get(engine.manifest.bundle) for shared in others)]))


def _total(baseline: Baseline, parts: list[SharedCounts]) -> np.ndarray:
    return sum((np.asarray(part["counts"]) for part in parts), np.zeros(len(baseline.counts)))


def _judge(engine: Engine, version: _VersionCounts, others: _Snapshots) -> Drift:
    """Whether the traffic of all processes has drifted."""
    baseline = version.bins(engine)[0]
    counts = _total(baseline, _parts(engine, version, others))
    return detect_drift(engine.name, engine.manifest.version, baseline, counts)


def _explain(engine: Engine, version: _VersionCounts, others: _Snapshots) -> Drift:
    """As `_judge`, with how each column has changed."""
    (baseline, sketch), parts = version.bins(engine), _parts(engine, version, others)
    counts, fine = _total(baseline, parts), np.zeros(sketch.shape, np.float32)
    new: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for part in parts:
        fine.ravel()[part["sketch"][0]] += part["sketch"][1]
        for at, name, weight in part["new_categories"]:
            new[baseline.names[at]][name] += weight
    drift = detect_drift(engine.name, engine.manifest.version, baseline, counts)
    describe_changes(drift, engine.schema, baseline, counts, (sketch, fine), new)
    return drift


def _count_all(versions: list[tuple[Engine, _VersionCounts]]) -> None:
    for engine, version in versions:
        with suppress(LatentryError):  # the store is unavailable or the bundle damaged, and `report` says so
            version.count(engine)


def drift_metrics(reports: list[Drift]) -> Iterator[Any]:
    """The reports as Prometheus gauges."""
    from prometheus_client.core import GaugeMetricFamily

    def gauge(name: str, meaning: str, *more_labels: str) -> Any:
        return GaugeMetricFamily(f"latentry_drift_{name}", meaning, labels=["model", "version", *more_labels])

    detected = gauge("detected", "1 if recent traffic differs from the training data.")
    rows = gauge("rows", "The sampled rows that the drift figures rest on.")
    anomalies = gauge("anomaly_rate", "The share of recent rows that score over 1.")
    clusters = gauge("cluster_psi", "How far the clusters' shares have moved.")
    columns = gauge("column_psi", "How far a column has moved, for each model's 20 furthest.", "column")
    for drift in reports:
        labels = [drift.model, str(drift.version)]
        detected.add_metric(labels, drift.drifted)
        rows.add_metric(labels, drift.rows)
        if drift.anomalies.rate is not None:
            anomalies.add_metric(labels, drift.anomalies.rate)
        clusters.add_metric(labels, drift.clusters.psi)
        for column in sorted(drift.columns, key=lambda column: -column.psi)[:20]:
            columns.add_metric([*labels, column.name], column.psi)
    yield from (detected, rows, anomalies, clusters, columns)
