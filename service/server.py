"""One serving process: REST on uvicorn and gRPC, on one event loop, from start to graceful stop."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import uvicorn
import uvloop

from ..api.errors import SetupError
from ..jobs.job_service import JobService
from ..models.store import Store
from .allocator import keep_memory_warm
from .core import Core
from .logs import configure_logging, event
from .rest.asgi import App
from .rest.connection import Connection, keep_time
from .rest.fast_path import FastPath
from .rpc.server import RpcServer
from .settings import Settings
from .sockets import authority, bind

_STOP_GRACE_SECONDS = 25  # under the 30 that Kubernetes waits before it kills
_UPLOAD_GRACE_SECONDS = 10  # for reading an upload, which leaves time to store it or to refuse it


def serve(settings: Settings, shared_folder: Path | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C. With a `shared_folder`, as one of a supervisor's processes."""
    configure_logging()
    keep_memory_warm()
    core = Core(settings, shared_folder)
    with bind(settings.host, settings.port, "--port", shared=settings.workers > 1) as listener:
        uvloop.run(_serve(core, listener, alone=shared_folder is None))


def job_desk(settings: Settings) -> JobService:
    return JobService(
        Store(settings.store),
        redis=settings.redis,
        device=settings.device,
        lease=settings.job_lease,
        backbones=settings.backbones,
        limits=settings.job_limits,
    )


def announce(settings: Settings, port: int, grpc_port: int, device: str) -> None:
    url = f"{'https' if settings.tls_cert else 'http'}://{authority(settings.host, port)}"
    grpc = authority(settings.host, grpc_port)
    message = f"Serving {settings.store} on {device}: REST and the console at {url}, gRPC at {grpc}"
    event("started", message, url=url, grpc=grpc, device=device, workers=settings.workers)


def check_tls(settings: Settings) -> None:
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
    settings, job_service = core.settings, job_desk(core.settings)
    check_tls(settings)
    host, port = listener.getsockname()[:2]
    rpc = RpcServer(core, job_service, authority(host, settings.grpc_port))
    rest = _Uvicorn(
        uvicorn.Config(
            App(core, job_service),
            http=partial(Connection, FastPath(core)),  # pyright: ignore[reportArgumentType]
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            # Each of these costs every request something, and none serves a caller of ours.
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

    async def stop_the_rest() -> None:
        job_service.uploads.stop(_UPLOAD_GRACE_SECONDS)
        await asyncio.gather(rpc.stop(_STOP_GRACE_SECONDS), asyncio.to_thread(job_service.stop))

    rest.on_shutdown = stop_the_rest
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
    duties = (
        core.registry.follow,
        core.registry.keep_scanning,
        rpc.keep_reporting,
        partial(keep_time, rest.server_state.connections),
        core.traffic.sweep,
        core.drift.keep_counting,
        partial(_tidy, core),
    )
    chores = [asyncio.create_task(_for_ever(duty)) for duty in duties]
    try:
        await rest.serve([listener])
    finally:
        for chore in chores:
            chore.cancel()
        core.metrics.share()


def _tune_interpreter() -> None:
    # While a thread reads a long body, the loop waits this long for the GIL after each system call.
    sys.setswitchinterval(0.0005)
    # A full collection walks every object of every imported library: tens of milliseconds, in someone's
    # request. Frozen, those are skipped, and what is left is collected on the clock.
    gc.freeze()
    gc.set_threshold(100_000, 100, 100)


async def _tidy(core: Core) -> None:
    while True:
        await asyncio.sleep(1)
        if core.traffic.cancelled_bytes > core.settings.max_pending_bytes // 4:
            core.traffic.cancelled_bytes = 0
            gc.collect()  # a cancelled stream leaves its messages in cycles that are too old for the other
        else:
            gc.collect(1)
        if core.settings.workers > 1:
            core.metrics.share()


async def _for_ever(duty: Callable[[], Awaitable[None]]) -> None:
    """A background duty that fails is logged and begun again, never lost without a word."""
    while True:
        try:
            await duty()
        except Exception:
            logging.getLogger("latentry").exception("A background task failed; it starts again.")
            await asyncio.sleep(1)
