"""How soon replicas see a promotion in a bucket, and what callers see while S3 or Redis is down."""

import random
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from latentry.models.store.job import LEASE_SECONDS

from ..processes import wait_until
from ..synthetic import copy_model, ensure_model, mixed_table, numbers
from .deployment import has_exited, running_deployment

Measurement = tuple[str, str]  # what was measured, and its value

_PROMOTIONS, _CALLERS, _REDIS_AWAY_SECONDS = 20, 32, 60
_ROW = {"inputs": numbers(1).tolist()}


def without_the_store() -> Iterator[Measurement]:
    """Time promotions, then freeze S3. It is not killed, since silence is slower to notice than a refusal."""
    with running_deployment(["s3", "service"], LEASE_SECONDS) as deployment:
        store, http, replicas = deployment.store, deployment.http, [deployment.url]
        ensure_model(store, "T")
        copy_model(store, "T", "T")
        deployment.start("service")
        replicas.append(deployment.url)

        def all_serve(version: int) -> bool:
            return all(_version(http, replica) == version for replica in replicas)

        rng, lags = random.Random(0), []
        for turn in range(_PROMOTIONS):
            wait_until(partial(all_serve, store.promotion("T").version))
            time.sleep(rng.random())
            is_served = partial(all_serve, store.promote("T", 2 - turn % 2))
            lags.append(_seconds_taken(partial(wait_until, is_served, interval=0.01)))
        yield f"A promotion reaches both replicas, {_PROMOTIONS} times", _summarise(lags)

        def refusal(_: int) -> float:
            reply = http.get(f"{deployment.url}/models")
            assert reply.status_code == 503, reply.text
            return reply.elapsed.total_seconds()

        deployment.processes["s3"].send_signal(signal.SIGSTOP)
        yield "Frozen store: the first request that needs it gets its 503", f"{refusal(0):.1f} s"
        with ThreadPoolExecutor(_CALLERS) as pool:
            refusals = pool.map(refusal, range(10 * _CALLERS))
            answered = sum(_version(http, deployment.url) is not None for _ in range(500))
        waits = _summarise(list(refusals))
        yield f"Frozen store: {10 * _CALLERS} more get theirs, {_CALLERS} at a time", waits
        yield "Frozen store: a loaded model answers meanwhile", f"{answered} of 500"
        (service := deployment.processes["service"]).terminate()
        yield "Frozen store: the service stops on SIGTERM", f"{_seconds_taken(service.wait):.1f} s"


def without_redis() -> Iterator[Measurement]:
    """Time a cancellation, then kill Redis for a minute while a job is submitted."""
    with running_deployment(["redis", "service", "worker"], LEASE_SECONDS) as deployment:
        ensure_model(deployment.store, "T")
        request = {"model": "table", "dataset": deployment.upload(mixed_table(200))}
        job = deployment.submit(**request, method="ae", options={"epochs": 10_000})
        training = wait_until(deployment.training_process)
        wait_until(lambda: job.result() or job.status().stage == "fit")
        job.cancel()
        wait = _seconds_taken(lambda: wait_until(lambda: has_exited(training)))
        yield "A cancelled job's training process ends", f"{wait:.1f} s"

        deployment.kill("redis")
        job, answered = deployment.submit(**request, method="pca"), 0
        for _ in range(10 * _REDIS_AWAY_SECONDS):
            answered += _version(deployment.http, deployment.url) is not None
            time.sleep(0.1)
        yield "Redis away for a minute: a model answers", f"{answered} of {10 * _REDIS_AWAY_SECONDS}"
        deployment.start("redis")
        wait = _seconds_taken(lambda: wait_until(job.attempt))
        status = wait_until(job.result).status
        yield "Redis back, empty: a job accepted meanwhile starts", f"{wait:.1f} s; {status}"


def _version(http: httpx.Client, url: str) -> int | None:
    return http.post(f"{url}/encode?model=T", json=_ROW).json().get("version")


def _seconds_taken(wait: Callable[[], object]) -> float:
    began = time.monotonic()
    wait()
    return time.monotonic() - began


def _summarise(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
