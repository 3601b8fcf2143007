"""`--workers N`: several serving processes on the same ports, and the one job dispatcher.

A process is started as `python -m latentry.service.supervisor FOLDER`. Its settings come on standard
input, since they hold the keys, and it stops when that pipe closes, however the supervisor ended.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from ..api.errors import LatentryError, SetupError
from ..models.runtime import Runtime
from .access import Access
from .health import health_file
from .logs import configure_logging, event
from .server import announce, bind, build_job_service, check_tls, serve
from .settings import Settings

_WATCH_SECONDS = 0.5


def supervise(settings: Settings) -> None:
    """Start the serving processes, replace any that ends, and stop them on SIGTERM or Ctrl-C."""
    configure_logging()
    # What would stop every process is refused here, once.
    Access(settings)
    check_tls(settings)
    device = Runtime(settings.device).device
    with (
        bind(settings.host, settings.port, "--port") as rest,
        bind(settings.host, settings.grpc_port, "--grpc-port") as rpc,
    ):
        ports = {"port": rest.getsockname()[1], "grpc_port": rpc.getsockname()[1]}
    settings = settings.model_copy(update=ports)

    stopping = threading.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    job_service = build_job_service(settings)
    with tempfile.TemporaryDirectory(prefix="latentry-metrics-") as folder:
        processes = [_start(settings, folder) for _ in range(settings.workers)]
        try:
            _wait_until_listening(processes, Path(folder), stopping)
            job_service.start()
            announce(settings, settings.port, settings.grpc_port, device)
            while not stopping.wait(_WATCH_SECONDS):
                for index, process in enumerate(processes):
                    if process.poll() is not None:
                        processes[index] = _replace(process, settings, folder)
        finally:
            for process in processes:
                process.terminate()
            job_service.stop()
            for process in processes:
                process.communicate()


def _wait_until_listening(
    processes: "list[subprocess.Popen[bytes]]", folder: Path, stopping: threading.Event
) -> None:
    while len(list(folder.glob("*.json"))) < len(processes) and not stopping.wait(0.05):
        if any(process.poll() is not None for process in processes):
            raise SetupError("A serving process ended as it started; the lines above say why.")


def _start(settings: Settings, folder: str) -> "subprocess.Popen[bytes]":
    # In a session of its own, Ctrl-C reaches it once, through the supervisor.
    command = [sys.executable, "-P", "-m", __name__, folder]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
    assert process.stdin is not None
    process.stdin.write(settings.model_dump_json().encode() + b"\n")
    return process


def _replace(ended: "subprocess.Popen[bytes]", settings: Settings, folder: str) -> "subprocess.Popen[bytes]":
    message = f"A serving process ended with status {ended.returncode}; starting another."
    event("process_ended", message, logging.WARNING)
    ended.communicate()
    health_file(Path(folder), ended.pid).unlink(missing_ok=True)
    return _start(settings, folder)


def _stop_with_supervisor() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    given = Settings.model_validate_json(sys.stdin.buffer.readline())
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        serve(given, Path(sys.argv[1]))
    except LatentryError as error:
        sys.exit(str(error))
