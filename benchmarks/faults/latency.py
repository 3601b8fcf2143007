"""Serving latency while a job trains on the service's own core, and with no job."""

import json
from collections.abc import Iterator
from urllib.parse import urlsplit

from latentry.models.store.job import LEASE_SECONDS

from ..load import HttpRequest, LoadResult
from ..processes import on_core, wait_until
from ..synthetic import ensure_model, mixed_table, numbers
from .deployment import running_deployment

_CONNECTIONS = (1, 16)


def latencies(seconds: int) -> Iterator[tuple[str, int, LoadResult]]:
    """Load the service with one-row requests. Yields the job's state, the connections and the result."""
    request = HttpRequest("/encode?model=T", json.dumps({"inputs": numbers(1).tolist()}).encode())
    with running_deployment(["service"], LEASE_SECONDS, prefix=on_core(0)) as deployment:
        ensure_model(deployment.store, "T")
        address, dataset = urlsplit(deployment.url).netloc, deployment.upload(mixed_table(4096))
        request.load(address, 1, 1)
        yield from (("none", count, request.load(address, count, seconds)) for count in _CONNECTIONS)

        job = deployment.submit(model="long", dataset=dataset, method="ae", options={"epochs": 10_000})
        wait_until(lambda: job.result() or job.status().stage == "fit")
        measures = [("training", count, request.load(address, count, seconds)) for count in _CONNECTIONS]
        if (status := job.status()).stage != "fit" or status.finished:
            raise RuntimeError(f"The job did not train throughout: {status}")
        job.cancel()
        yield from measures
