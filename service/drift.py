"""Watches each loaded version's traffic for drift, at a small fixed share of the processor.

A lane offers every batch to a random sample of bounded size. Every few seconds the sample is turned into
counts and thrown away. Only the counts are kept, and older ones fade.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from math import exp
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..api.errors import LatentryError
from ..models.drift import BASELINE, Baseline, Drift, detect_drift
from ..models.engine import Engine

_PROCESSOR_SHARE = 0.005
_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 2**18
# A count's weight falls to 1/e after this many more sampled rows, or this much time.
_FADE_ROWS, _FADE_SECONDS = 2000, 6 * 3600


class Sample:
    """A uniform sample of the rows on offer. When it is full, half goes, and the chance of entry halves."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._lock, self._random = capacity, threading.Lock(), np.random.default_rng()
        self._start_again()

    def offer(self, values: np.ndarray) -> None:
        self._skip -= len(values)
        if self._skip >= 0:  # all that most batches pay
            return
        with self._lock:
            first = max(len(values) + self._skip, 0)
            self._add(values[first : first + 1].copy())
            rest = values[first + 1 :]
            # Room is made first, so that no row is copied only to be dropped.
            while self._rows + len(rest) * self._chance > self._capacity:
                kept = self._some(np.concatenate(self._blocks), 0.5)
                self._blocks, self._rows, self._chance = [kept], len(kept), self._chance / 2
            if len(rest):
                self._add(self._some(rest, self._chance)[: self._capacity - self._rows])
            self._skip = self._random.geometric(self._chance) - 1

    def take(self) -> np.ndarray | None:
        with self._lock:
            blocks, rows = self._blocks, self._rows
            self._start_again()
        return np.concatenate(blocks) if rows else None

    def _add(self, block: np.ndarray) -> None:
        self._blocks.append(block)
        self._rows += len(block)

    def _some(self, values: np.ndarray, chance: float) -> np.ndarray:
        return values.compress(self._random.random(len(values)) < chance, axis=0)

    def _start_again(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._rows, self._chance = 0, 1.0
        self._skip = 0  # rows to pass over before the next one that enters


class _Watch:
    def __init__(self, width: int) -> None:
        self.sample = Sample(max(16, min(_SAMPLE_ROWS, _SAMPLE_CELLS // width)))
        self.counts: np.ndarray | None = None
        self._baseline: Baseline | None = None
        self._counted_at, self._counting = time.monotonic(), threading.Lock()

    def baseline(self, engine: Engine) -> Baseline:
        self._baseline = self._baseline or Baseline.model_validate_json(engine.read(BASELINE))
        return self._baseline

    def count(self, engine: Engine) -> None:
        with self._counting:
            values, now = self.sample.take(), time.monotonic()
            fading, self._counted_at = (now - self._counted_at) / _FADE_SECONDS, now
            if values is not None:
                new = self.baseline(engine).count(engine, values)
                self.counts = (
                    new
                    if self.counts is None
                    else new + self.counts * exp(-fading - len(values) / _FADE_ROWS)
                )
            elif self.counts is not None:
                self.counts = self.counts * exp(-fading)


class DriftMonitor:
    """`others` gives what `shared` returns in each of the other serving processes."""

    def __init__(self, others: Callable[[], Iterable[dict[str, list[float]]]]) -> None:
        self._others = others
        self._watches: WeakKeyDictionary[Engine, _Watch] = WeakKeyDictionary()

    def observer(self, engine: Engine) -> Callable[[np.ndarray], None]:
        """Takes encoded rows that were answered."""
        return self._watch(engine).sample.offer

    async def keep_counting(self) -> None:
        while True:
            started = time.perf_counter()
            await asyncio.to_thread(_count_all, list(self._watches.items()))
            await asyncio.sleep(min(60, max(2, (time.perf_counter() - started) / _PROCESSOR_SHARE)))

    async def report(self, engine: Engine) -> Drift:
        """This process's traffic up to this moment, and the others' as they last counted it."""
        watch = self._watch(engine)
        await asyncio.to_thread(watch.count, engine)
        return await asyncio.to_thread(self._judge, engine, watch, list(self._others()))

    async def reports(self, engines: Iterable[Engine]) -> list[Drift]:
        """For those of `engines` that have had traffic, as last counted."""
        others, reports = list(self._others()), []
        for engine in engines:
            watch = self._watch(engine)
            if watch.counts is not None or any(engine.manifest.bundle in shared for shared in others):
                with suppress(LatentryError):
                    reports.append(await asyncio.to_thread(self._judge, engine, watch, others))
        return reports

    def shared(self) -> dict[str, list[float]]:
        counted = ((engine, watch.counts) for engine, watch in self._watches.items())
        return {
            engine.manifest.bundle: counts.round(2).tolist()
            for engine, counts in counted
            if counts is not None
        }

    def _watch(self, engine: Engine) -> _Watch:
        if engine not in self._watches:
            self._watches[engine] = _Watch(engine.width)
        return self._watches[engine]

    def _judge(self, engine: Engine, watch: _Watch, others: list[dict[str, list[float]]]) -> Drift:
        manifest, baseline = engine.manifest, watch.baseline(engine)
        parts = [watch.counts, *(shared.get(manifest.bundle) for shared in others)]
        counts = sum((np.asarray(part) for part in parts if part is not None), np.zeros(len(baseline.counts)))
        return detect_drift(manifest.name, manifest.version, baseline, counts)


def _count_all(watches: list[tuple[Engine, _Watch]]) -> None:
    for engine, watch in watches:
        with suppress(LatentryError):  # the store is away or the bundle damaged, and `report` says so
            watch.count(engine)


def drift_metrics(reports: list[Drift]) -> Iterator[Any]:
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
