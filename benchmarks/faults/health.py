"""Whether the probes, the metric and the list of models tell the truth about broken models, and how soon."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc
import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc

from latentry.cli.background import background_service
from latentry.models import Store

from ..workbench import ENVIRONMENT, ensure_model, numbers
from .site import until

Finding = tuple[str, str, bool]  # the case, what was measured, and whether it passed

_TARGET_SECONDS = 5  # one period of the readiness probe in deploy/service.yaml
_ROUNDS = 4  # of asking every interface, so that each serving process is likely to be asked
_ROW = {"inputs": numbers(1).tolist()}


class _Service:
    """A running service, as its callers and its probes see it."""

    def __init__(self, http: httpx.Client, channel: grpc.Channel) -> None:
        self._http, self._health = http, health_pb2_grpc.HealthStub(channel)

    def answers(self, operation: str, model: str) -> bool:
        return self._http.post(f"/{operation}?model={model}", json=_ROW).status_code == 200

    def comes_to(
        self, case: str, *, ready: bool, broken: int, also: Callable[[], bool] = lambda: True
    ) -> Finding:
        """How long it takes until every interface says that, after which `also` must hold."""
        began = time.monotonic()
        agreed = until(lambda: all(self._says(ready, broken) for _ in range(_ROUNDS)), 2 * _TARGET_SECONDS)
        seconds = time.monotonic() - began
        state = f"{'ready' if ready else 'not ready'}, {broken} broken"
        measured = f"{state}, after {seconds:.1f} s" if agreed else f"never {state}"
        return case, measured, agreed and seconds <= _TARGET_SECONDS and also()

    def _says(self, ready: bool, broken: int) -> bool:
        get = self._http.get
        probe, over_grpc = get("/readyz"), self._health.Check(health_pb2.HealthCheckRequest()).status
        return (
            {probe.is_success, get("/v2/health/ready").is_success} == {ready}
            and (over_grpc == health_pb2.HealthCheckResponse.SERVING) == ready
            and probe.json().get("broken") == broken
            and f"\nlatentry_broken_models {broken}.0\n" in get("/metrics").text
            and sum("error" in model for model in get("/models").json()["models"]) == broken
        )


def health_findings() -> Iterator[Finding]:
    """Every case, with one serving process and with two."""
    for workers in (1, 2):
        for cases in (_broken_models, _required_model):
            with TemporaryDirectory() as folder:
                ensure_model(store := Store(Path(folder, "store")), "T")
                for case, measured, passed in cases(store, f"--workers={workers}"):
                    yield f"{case} (--workers {workers})", measured, passed


def _broken_models(store: Store, workers: str) -> Iterator[Finding]:
    manifest = store.manifest("T")
    files = store.files(manifest)
    graph = Path(store.objects.location, store.repository("T").bundles, manifest.bundle, "cluster.onnx")

    def promote_unrunnable(name: str, graph: str) -> None:
        """Its checksums are right, but ONNX Runtime cannot run `graph`."""
        swapped = files | {f"{graph}.onnx": files["decode.onnx"]}
        store.promote(name, store.publish(manifest.model_copy(update={"name": name}), swapped).version)

    promote_unrunnable("U", "encode")
    with _running(store, workers) as service:
        yield service.comes_to(
            "One model's warm-up fails", ready=True, broken=1, also=lambda: service.answers("encode", "T")
        )
        graph.write_bytes(b"damaged")
        yield service.comes_to("A graph of the only other model is damaged", ready=False, broken=2)
        graph.write_bytes(files["cluster.onnx"])
        yield service.comes_to(
            "The graph is restored", ready=True, broken=1, also=lambda: service.answers("cluster", "T")
        )
        promote_unrunnable("T", "encode")
        yield service.comes_to(
            "A broken version is promoted over one in memory",
            ready=True,
            broken=2,
            also=lambda: service.answers("encode", "T"),
        )
        for name in ("T", "U"):
            store.delete(name)
        yield service.comes_to("The store is emptied", ready=True, broken=0)
        promote_unrunnable("V", "cluster")
        service.answers("cluster", "V")
        yield service.comes_to("The only model's graph fails at its first use", ready=False, broken=1)


def _required_model(store: Store, workers: str) -> Iterator[Finding]:
    folder = Path(store.objects.location)
    with _running(store, workers, "--require=T") as service:
        away = folder.rename(folder.with_name("away"))
        time.sleep(_TARGET_SECONDS)
        yield service.comes_to(
            "The store has been away for a while",
            ready=True,
            broken=0,
            also=lambda: service.answers("cluster", "T"),
        )
        away.rename(folder)
        store.delete("T")
        yield service.comes_to("A required model is deleted", ready=False, broken=0)
        ensure_model(store, "T")
        yield service.comes_to("The required model is trained again", ready=True, broken=0)


@contextmanager
def _running(store: Store, *flags: str) -> Iterator[_Service]:
    """Each REST request has a connection of its own, so that it may reach any serving process."""
    with (
        background_service(store.objects.location, "--device=cpu", *flags, env=ENVIRONMENT) as service,
        httpx.Client(
            base_url=service.url, headers={"Connection": "close"}, timeout=60, trust_env=False
        ) as http,
        grpc.insecure_channel(service.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        yield _Service(http, channel)
