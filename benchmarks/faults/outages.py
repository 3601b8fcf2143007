"""How soon replicas follow a bucket, and what callers see while the bucket or Redis is away."""

import random
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from latentry.jobs import LEASE

from ..workbench import ensure_model, mixed_table, numbers
from .site import is_gone, running_site, until

Finding = tuple[str, str]

_PROMOTIONS, _CALLERS, _REDIS_AWAY_SECONDS = 20, 32, 60
_ROW = {"inputs": numbers(1).tolist()}


def without_the_store() -> Iterator[Finding]:
    """The server is frozen and not killed, since silence is slower to notice than a refusal."""
    with running_site(["s3", "service"], LEASE) as site, httpx.Client(timeout=60, trust_env=False) as http:
        store, replicas = site.store, [site.url]
        ensure_model(store, "T")
        first = store.manifest("T")
        store.publish(first, store.files(first))
        site.start("service")
        replicas.append(site.url)

        def all_serve(version: int) -> bool:
            return all(_version(http, replica) == version for replica in replicas)

        chance, lags = random.Random(0), []
        for turn in range(_PROMOTIONS):
            until(partial(all_serve, store.promotion("T").version))
            time.sleep(chance.random())
            lags.append(
                _timed(partial(until, partial(all_serve, store.promote("T", 2 - turn % 2)), step=0.01))
            )
        yield f"A promotion reaches both replicas, {_PROMOTIONS} times", _spread(lags)

        def refusal(_: int) -> float:
            reply = http.get(f"{site.url}/models")
            assert reply.status_code == 503, reply.text
            return reply.elapsed.total_seconds()

        site.processes["s3"].send_signal(signal.SIGSTOP)
        yield "Frozen store: the first request that needs it gets its 503", f"{refusal(0):.1f} s"
        with ThreadPoolExecutor(_CALLERS) as pool:
            refusals = pool.map(refusal, range(10 * _CALLERS))
            answered = sum(_version(http, site.url) is not None for _ in range(500))
        yield f"Frozen store: {10 * _CALLERS} more get theirs, {_CALLERS} at a time", _spread(list(refusals))
        yield "Frozen store: a loaded model answers meanwhile", f"{answered} of 500"
        site.processes["service"].terminate()
        yield "Frozen store: the service stops on SIGTERM", f"{_timed(site.processes['service'].wait):.1f} s"


def without_redis() -> Iterator[Finding]:
    with running_site(["redis", "service", "worker"], LEASE) as site, httpx.Client(trust_env=False) as http:
        ensure_model(site.store, "T")
        request = {"model": "table", "dataset": site.upload(mixed_table(200))}
        job = site.submit(**request, method="ae", options={"epochs": 10_000})
        training = until(site.training_process)
        until(lambda: job.result() or job.status().stage == "fit")
        job.cancel()
        yield (
            "A cancelled job's training process ends",
            f"{_timed(lambda: until(lambda: is_gone(training))):.1f} s",
        )

        site.processes["redis"].kill()
        job, answered = site.submit(**request, method="pca"), 0
        for _ in range(10 * _REDIS_AWAY_SECONDS):
            answered += _version(http, site.url) is not None
            time.sleep(0.1)
        yield "Redis away for a minute: a model answers", f"{answered} of {10 * _REDIS_AWAY_SECONDS}"
        site.start("redis")
        wait = _timed(lambda: until(job.attempt))
        yield (
            "Redis back, empty: a job accepted meanwhile starts",
            f"{wait:.1f} s; {until(job.result).status}",
        )


def _version(http: httpx.Client, url: str) -> int | None:
    return http.post(f"{url}/encode?model=T", json=_ROW).json().get("version")


def _timed(wait: Callable[[], object]) -> float:
    began = time.monotonic()
    wait()
    return time.monotonic() - began


def _spread(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
