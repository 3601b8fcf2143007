"""Prometheus metrics, summed over the serving processes.

Counting is a few integer additions here. prometheus_client's own counters take a lock and, across
processes, a write to a mapped file, which together cost more than a small model does.
"""

import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import orjson

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)
_SECONDS, _ROWS = len(_BUCKETS) + 1, len(_BUCKETS) + 2  # where a series keeps its sums, after its buckets
_MAX_SERIES = 5000
_STALE_SECONDS = 5

GAUGES = {
    "pending_requests": "Requests being read, answered or written.",
    "pending_bytes": "Memory that large pending requests hold.",
    "loaded_models": "Versions in memory, counted in each process.",
    "loaded_model_bytes": "Estimated memory of their graphs.",
    "broken_models": "Promoted models that have a damaged file, or a graph that does not run.",
    "resident_memory_bytes": "Resident memory of the serving processes.",
}
_POOLED = {"broken_models"}  # each process knows the whole service's value, so it is not summed

Labels = tuple[str, str, str]  # model, operation, code


class Metrics:
    """Request counters. With a `folder`, each process writes its own there, and any one reports the sum."""

    def __init__(self, state: Callable[[], dict[str, Any]], folder: Path | None = None) -> None:
        """`state` gives the `gauges`, and whatever else the other processes need of this one."""
        self._series: dict[Labels, list[float]] = {}
        self._state, self._folder = state, folder

    def count(self, labels: Labels, seconds: float, rows: int, requests: int = 1) -> None:
        """Count `requests` that took `seconds` each, and had `rows` in all.

        Only the name of a model that exists may be a label, so clients cannot invent series.
        """
        series = self._series.get(labels)
        if series is None:
            if len(self._series) >= _MAX_SERIES:
                labels = ("(other)", *labels[1:])
            series = self._series.setdefault(labels, [0] * (_ROWS + 1))
        series[bisect_left(_BUCKETS, seconds)] += requests
        series[_SECONDS] += seconds * requests
        series[_ROWS] += rows

    def share(self) -> dict[str, Any]:
        """Take a snapshot of this process's counts, and write it for the other processes."""
        snapshot = {
            "time": time.time(),
            "pid": os.getpid(),
            "series": list(self._series.items()),
            **self._state(),
        }
        snapshot["gauges"]["resident_memory_bytes"] = _resident_bytes()
        if self._folder:
            draft = self._folder / f"{os.getpid()}.draft"
            draft.write_bytes(orjson.dumps(snapshot))
            draft.replace(draft.with_suffix(".json"))
        return snapshot

    def others(self) -> list[dict[str, Any]]:
        """What the other living processes last shared."""
        return [each for each in self._snapshots() if each["pid"] != os.getpid() and _is_fresh(each)]

    def exposition(self, more: Iterable[Any] = ()) -> bytes:
        """The metrics in Prometheus's text format, with `more` families."""
        from prometheus_client import generate_latest

        families: Any = SimpleNamespace(collect=lambda: [*self._families(), *more])
        return generate_latest(families)

    def _snapshots(self) -> list[dict[str, Any]]:
        return (
            [orjson.loads(file.read_bytes()) for file in self._folder.glob("*.json")] if self._folder else []
        )

    def _families(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

        # The others' counts only ever grow, and ours are shared first, so no sum goes down between scrapes.
        own = self.share()
        snapshots = self._snapshots() or [own]
        by_code: dict[tuple[str, ...], float] = defaultdict(float)
        by_route: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0] * (_ROWS + 1))
        for labels, series in (entry for snapshot in snapshots for entry in snapshot["series"]):
            by_code[tuple(labels)] += sum(series[:_SECONDS])
            route = tuple(labels[:2])
            by_route[route] = [total + part for total, part in zip(by_route[route], series, strict=True)]

        names = ["model", "operation"]
        requests = CounterMetricFamily("latentry_requests", "Requests, by outcome.", labels=[*names, "code"])
        rows = CounterMetricFamily("latentry_rows", "Rows answered.", labels=names)
        seconds = HistogramMetricFamily("latentry_request_seconds", "Time to answer.", labels=names)
        for labels, total in by_code.items():
            requests.add_metric(labels, total)
        for route, series in by_route.items():
            rows.add_metric(route, series[_ROWS])
            buckets = zip([*map(str, _BUCKETS), "+Inf"], accumulate(series[:_SECONDS]), strict=True)
            seconds.add_metric(route, list(buckets), series[_SECONDS])
        yield from (requests, rows, seconds)

        alive = [snapshot["gauges"] for snapshot in snapshots if _is_fresh(snapshot)]
        for name, meaning in GAUGES.items():
            value = own["gauges"][name] if name in _POOLED else sum(gauges[name] for gauges in alive)
            yield GaugeMetricFamily(f"latentry_{name}", meaning, value)


def _is_fresh(snapshot: dict[str, Any]) -> bool:
    return time.time() - snapshot["time"] < _STALE_SECONDS


def _resident_bytes() -> int:
    """This process's resident memory, or 0 where there is no /proc, as on macOS."""
    from prometheus_client import PROCESS_COLLECTOR

    samples = {family.name: family.samples[0].value for family in PROCESS_COLLECTOR.collect()}
    return int(samples.get("process_resident_memory_bytes", 0))
