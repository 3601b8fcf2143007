"""Starts each contender on the server's core. Each function is a context that yields a `Server`."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from latentry.cli.background import background_service
from latentry.models import Store

from ..load import Measure
from ..workbench import ENVIRONMENT, KEY, free_port, mixed_table, on_core, peer_python

PEERS = Path(__file__).with_name("peers")
_RUNTIME = f"onnxruntime=={version('onnxruntime')}"


class Server(NamedTuple):
    pid: int
    http: str
    grpc: str = ""


@contextmanager
def latentry(store: Store, workers: int = 1) -> Iterator[Server]:
    """With its defaults, and a key, so that every request is checked. Several workers share every core."""
    keyed, flags = ENVIRONMENT | {"LATENTRY_API_KEY": KEY}, ("--device=cpu", f"--workers={workers}")
    prefix = on_core(0) if workers == 1 else ()
    with background_service(store.objects.location, *flags, env=keyed, prefix=prefix) as service:
        yield Server(service.process.pid, service.url.removeprefix("http://"), service.grpc_address)


@contextmanager
def mosec(graph: dict[str, str], batch: int, body: str = "json") -> Iterator[Server]:
    python, port = peer_python("mosec", "mosec==0.9.8", "orjson", _RUNTIME), free_port()
    flags = ["--address=127.0.0.1", f"--port={port}", "--log-level=error", "--timeout=30000"]
    with _peer(
        [python, PEERS / "mosec_server.py", *flags], graph | {"BATCH": str(batch), "BODY": body}
    ) as pid:
        yield Server(pid, f"127.0.0.1:{port}")


@contextmanager
def kserve(graph: dict[str, str]) -> Iterator[Server]:
    python, port = peer_python("kserve", "kserve==0.21.0", _RUNTIME), free_port()
    flags = [f"--http_port={free_port()}", f"--grpc_port={port}", "--configure_logging=false"]
    with _peer([python, PEERS / "kserve_server.py", *flags], graph) as pid:
        yield Server(pid, "", f"127.0.0.1:{port}")


@contextmanager
def pandas_and_fastapi() -> Iterator[Server]:
    port = free_port()
    with tempfile.NamedTemporaryFile() as table:
        mixed_table(4096).to_parquet(table.name)
        with _peer([sys.executable, PEERS / "pandas_server.py", table.name, str(port)], {}) as pid:
            yield Server(pid, f"127.0.0.1:{port}")


def bare(graph: dict[str, str], rows: np.ndarray, seconds: int) -> Measure:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rows)
        command = [*on_core(0), sys.executable, PEERS / "bare.py", file.name, str(seconds)]
        p50, p99, mean = map(float, subprocess.check_output(command, env=ENVIRONMENT | graph).split())
    return Measure(1 / mean, p50, p99)


@contextmanager
def _peer(command: list[str | Path], environment: dict[str, str]) -> Iterator[int]:
    with subprocess.Popen(
        [*on_core(0), *command], env=ENVIRONMENT | environment, stdout=sys.stderr
    ) as process:
        try:
            yield process.pid
        finally:
            # Asked politely, Mosec waits half a minute for the requests that the load abandoned.
            for each in (*psutil.Process(process.pid).children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
