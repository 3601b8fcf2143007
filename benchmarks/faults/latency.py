"""Serving's latency while a job trains on the service's own core, beside that with no job."""

import json
from collections.abc import Iterator
from urllib.parse import urlsplit

from latentry.jobs import LEASE

from ..load import Http, Measure
from ..workbench import ensure_model, mixed_table, numbers, on_core
from .site import running_site, until

_CONNECTIONS = (1, 16)


def latencies(seconds: int) -> Iterator[tuple[str, int, Measure]]:
    """The state of the job, the number of connections, and what they saw of one-row requests."""
    request = Http("/encode?model=T", json.dumps({"inputs": numbers(1).tolist()}).encode())
    with running_site(["service"], LEASE, prefix=on_core(0)) as site:
        ensure_model(site.store, "T")
        address, dataset = urlsplit(site.url).netloc, site.upload(mixed_table(4096))
        request.load(address, 1, 1)
        yield from (("none", count, request.load(address, count, seconds)) for count in _CONNECTIONS)

        job = site.submit(model="long", dataset=dataset, method="ae", options={"epochs": 10_000})
        until(lambda: job.result() or job.status().stage == "fit")
        measures = [("training", count, request.load(address, count, seconds)) for count in _CONNECTIONS]
        if (status := job.status()).stage != "fit" or status.finished:
            raise RuntimeError(f"The job did not train throughout: {status}")
        job.cancel()
        yield from measures
