"""Whether the health probes, the metric and the list of models report broken models, and how soon."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from latentry.models import Store

from ..load import grpc_channel
from ..processes import serve, wait_until
from ..synthetic import ensure_model, numbers
from .deployment import CaseResult

_TARGET_SECONDS = 5  # one period of the readiness probe in deploy/service.yaml
_POLLS = 4  # of every interface, so that each serving process is likely to be asked
_ROW = {"inputs": numbers(1).tolist()}


class _Service:
    """A running service, as its callers and its probes see it."""

    def __init__(self, http: httpx.Client, channel: grpc.Channel) -> None:
        self._http, self._health = http, health_pb2_grpc.HealthStub(channel)

    def answers(self, operation: str, model: str) -> bool:
        """Whether `model` answers a one-row request."""
        return self._http.post(f"/{operation}?model={model}", json=_ROW).status_code == 200

    def time_until(
        self, case: str, *, ready: bool, broken: int, answers: tuple[str, str] | None = None
    ) -> CaseResult:
        """Time how long every interface takes to report this state.

        `answers` is an operation and a model that must then still work.
        """
        began = time.monotonic()
        agreed = wait_until(
            lambda: all(self._all_report(ready, broken) for _ in range(_POLLS)), 2 * _TARGET_SECONDS
        )
        seconds = time.monotonic() - began
        state = f"{'ready' if ready else 'not ready'}, {broken} broken"
        measured = f"{state}, after {seconds:.1f} s" if agreed else f"never {state}"
        passed = agreed and seconds <= _TARGET_SECONDS and (not answers or self.answers(*answers))
        return case, measured, passed

    def _all_report(self, ready: bool, broken: int) -> bool:
        get = self._http.get
        probe, over_grpc = get("/readyz"), self._health.Check(health_pb2.HealthCheckRequest()).status
        return (
            {probe.is_success, get("/v2/health/ready").is_success} == {ready}
            and (over_grpc == health_pb2.HealthCheckResponse.SERVING) == ready
            and probe.json().get("broken") == broken
            and f"\nlatentry_broken_models {broken}.0\n" in get("/metrics").text
            and sum("error" in model for model in get("/models").json()["models"]) == broken
        )


def health_cases() -> Iterator[CaseResult]:
    """Run every case, with one serving process and with two."""
    for workers in (1, 2):
        for cases in (_broken_models, _required_model):
            with TemporaryDirectory() as folder:
                ensure_model(store := Store(Path(folder, "store")), "T")
                for case, measured, passed in cases(store, f"--workers={workers}"):
                    yield f"{case} (--workers {workers})", measured, passed


def _broken_models(store: Store, workers: str) -> Iterator[CaseResult]:
    manifest = store.manifest("T")
    files = store.files(manifest)
    graph = Path(store.objects.location, store.repository("T").bundles, manifest.bundle, "cluster.onnx")

    def promote_unrunnable(name: str, graph: str) -> None:
        """Promote a version whose checksums are right, but whose `graph` ONNX Runtime cannot run."""
        swapped = files | {f"{graph}.onnx": files["decode.onnx"]}
        store.promote(name, store.publish(manifest.model_copy(update={"name": name}), swapped).version)

    promote_unrunnable("U", "encode")
    with _running(store, workers) as service:
        yield service.time_until("One model's warm-up fails", ready=True, broken=1, answers=("encode", "T"))
        graph.write_bytes(b"damaged")
        yield service.time_until("A graph of the only other model is damaged", ready=False, broken=2)
        graph.write_bytes(files["cluster.onnx"])
        yield service.time_until("The graph is restored", ready=True, broken=1, answers=("cluster", "T"))
        promote_unrunnable("T", "encode")
        yield service.time_until(
            "A broken version is promoted over one in memory", ready=True, broken=2, answers=("encode", "T")
        )
        for name in ("T", "U"):
            store.delete(name)
        yield service.time_until("The store is emptied", ready=True, broken=0)
        promote_unrunnable("V", "cluster")
        service.answers("cluster", "V")
        yield service.time_until("The only model's graph fails at its first use", ready=False, broken=1)


def _required_model(store: Store, workers: str) -> Iterator[CaseResult]:
    folder = Path(store.objects.location)
    with _running(store, workers, "--require=T") as service:
        away = folder.rename(folder.with_name("away"))
        time.sleep(_TARGET_SECONDS)
        yield service.time_until(
            "The store has been away for a while", ready=True, broken=0, answers=("cluster", "T")
        )
        away.rename(folder)
        store.delete("T")
        yield service.time_until("A required model is deleted", ready=False, broken=0)
        ensure_model(store, "T")
        yield service.time_until("The required model is trained again", ready=True, broken=0)


@contextmanager
def _running(store: Store, *flags: str) -> Iterator[_Service]:
    """Each REST request has a connection of its own, so that it may reach any serving process."""
    with (
        serve(store, "--device=cpu", *flags) as service,
        httpx.Client(
            base_url=service.url, headers={"Connection": "close"}, timeout=60, trust_env=False
        ) as http,
        grpc_channel(service.grpc_address) as channel,
    ):
        yield _Service(http, channel)
