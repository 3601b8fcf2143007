"""One serving process: REST on uvicorn and gRPC, on one event loop, from start to graceful stop."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
import uvloop

from ..api.errors import SetupError
from ..jobs.job_service import JobService
from ..models.runtime import tune_allocator
from ..models.store import Store
from .core import Core
from .logs import configure_logging, event
from .management import Management
from .request import SWEEP_SECONDS
from .rest.asgi import App
from .rest.connection import HttpConnection
from .rest.fast_path import FastPath
from .rpc.server import RpcServer
from .settings import Settings

_STOP_GRACE_SECONDS = 25  # under the 30 that Kubernetes waits before it kills
_UPLOAD_GRACE_SECONDS = 10  # for reading an upload, which leaves time to store it or to refuse it


def serve(settings: Settings, shared_folder: Path | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. With a `shared_folder`, as one of a supervisor's processes."""
    configure_logging()
    tune_allocator()
    core = Core(settings, shared_folder)
    with bind(settings.host, settings.port, "--port", shared=settings.workers > 1) as listener:
        uvloop.run(_serve(core, listener, alone=shared_folder is None))


def bind(host: str, port: int, flag: str, *, shared: bool = False) -> socket.socket:
    """A bound socket. The kernel spreads connections over the listening `shared` ones of a port."""
    try:  # `min` puts IPv4 first
        family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.socket(family, kind) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
            listener.bind(address)
            return listener.dup()
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {_authority(host, port)} ({error.strerror}); "
            f"free it, or pass another --host or {flag}."
        ) from None


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def build_job_service(settings: Settings) -> JobService:
    """The job service for these settings, not yet started."""
    return JobService(
        Store(settings.store),
        redis=settings.redis,
        device=settings.device,
        lease=settings.job_lease,
        backbones=settings.backbones,
        limits=settings.job_limits,
    )


def announce(settings: Settings, port: int, grpc_port: int, device: str) -> None:
    """Log that the service has started, and where it listens."""
    url = f"{'https' if settings.tls_cert else 'http'}://{_authority(settings.host, port)}"
    grpc = _authority(settings.host, grpc_port)
    message = f"Serving {settings.store} on {device}: REST and the console at {url}, gRPC at {grpc}"
    event("started", message, url=url, grpc=grpc, device=device, workers=settings.workers)


def check_tls(settings: Settings) -> None:
    """Refuse a certificate or a key that cannot be loaded."""
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, "")
        except OSError as error:
            raise SetupError(
                f"{settings.tls_cert} and {settings.tls_key} are not a certificate and its key "
                f"({error.strerror}); give PEM files with no password."
            ) from None


class _Uvicorn(uvicorn.Server):
    """Stock uvicorn, which also tells the rest of the process when it begins to stop."""

    on_shutdown: Callable[[], Awaitable[object]]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), self.on_shutdown())


async def _serve(core: Core, listener: socket.socket, alone: bool) -> None:
    settings, job_service = core.settings, build_job_service(core.settings)
    check_tls(settings)
    host, port = listener.getsockname()[:2]
    management = Management(core)
    rpc = RpcServer(core, management, job_service, _authority(host, settings.grpc_port))
    rest = _Uvicorn(
        uvicorn.Config(
            App(core, management, job_service),
            http=partial(HttpConnection, FastPath(core)),  # pyright: ignore[reportArgumentType]
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            # Each of these costs every request something, and none is needed here.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=75,  # longer than the 60 s after which load balancers drop their side
            timeout_graceful_shutdown=_STOP_GRACE_SECONDS,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
    )

    async def stop_grpc_and_jobs() -> None:
        job_service.uploads.stop(_UPLOAD_GRACE_SECONDS)
        await asyncio.gather(rpc.stop(_STOP_GRACE_SECONDS), asyncio.to_thread(job_service.stop))

    rest.on_shutdown = stop_grpc_and_jobs
    # uvicorn raises a signal again once it has stopped. Under this handler, the process then ends with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, rest.handle_exit)

    await rpc.start()
    listener.listen(rest.config.backlog)
    if alone:
        job_service.start()
        announce(settings, port, rpc.port, core.runtime.device)
    else:
        core.metrics.share()  # its file also tells the supervisor that this process listens
    _tune_interpreter()
    schedule = [
        (0, core.registry.scan_forever),
        (0, core.drift.count_forever),
        (settings.poll_seconds, core.registry.poll),
        (settings.poll_seconds, rpc.health.update),  # for its `Watch` streams
        (SWEEP_SECONDS, core.requests.sweep),
        (1, partial(_housekeep, core, rest.server_state.connections)),
    ]
    background = [asyncio.create_task(_every(seconds, work)) for seconds, work in schedule]
    try:
        await rest.serve([listener])
    finally:
        for task in background:
            task.cancel()
        core.metrics.share()


def _tune_interpreter() -> None:
    # While a thread reads a long body, the loop waits this long for the GIL after each system call.
    sys.setswitchinterval(0.0005)
    # A full collection walks every object of every imported library: tens of milliseconds, in someone's
    # request. Frozen, those are skipped, and what is left is collected once a second, between requests.
    gc.freeze()
    gc.set_threshold(100_000, 100, 100)


def _housekeep(core: Core, connections: Iterable[Any]) -> None:
    for connection in list(connections):
        connection.tick()
    core.requests.collect_garbage()
    if core.settings.workers > 1:
        core.metrics.share()


async def _every(seconds: float, work: Callable[[], Awaitable[None] | None]) -> None:
    """Repeat `work` with a pause of `seconds`. A failure is logged, and does not end the repetition."""
    while True:
        await asyncio.sleep(seconds)
        try:
            if running := work():
                await running
        except Exception:
            logging.getLogger("latentry").exception("A background task failed; it starts again.")
            await asyncio.sleep(1)
