"""Starting each contender on the server's core. A `graph` is the environment that `peers/graph.py` reads."""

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

from latentry.models import Store

from ..load import API_KEY, LoadResult
from ..processes import ENVIRONMENT, free_port, on_core, peer_python, serve
from ..synthetic import mixed_table

PEERS = Path(__file__).with_name("peers")
_RUNTIME = f"onnxruntime=={version('onnxruntime')}"


class Server(NamedTuple):
    """A running server's process and addresses."""

    pid: int
    http: str
    grpc: str = ""


@contextmanager
def latentry(store: Store, workers: int = 1) -> Iterator[Server]:
    """Run Latentry with its defaults and an API key. One worker is pinned; several share all cores."""
    flags = "--device=cpu", f"--workers={workers}"
    with serve(store, *flags, env={"LATENTRY_API_KEY": API_KEY}, pinned=workers == 1) as service:
        yield Server(service.process.pid, service.url.removeprefix("http://"), service.grpc_address)


@contextmanager
def mosec(graph: dict[str, str], batch: int, body: str = "json") -> Iterator[Server]:
    """Run Mosec with batches of up to `batch` requests. `body` is "json" or "binary"."""
    python, port = peer_python("mosec", "mosec==0.9.8", "orjson", _RUNTIME), free_port()
    flags = ["--address=127.0.0.1", f"--port={port}", "--log-level=error", "--timeout=30000"]
    with _run_peer(
        [python, PEERS / "mosec_server.py", *flags], graph | {"BATCH": str(batch), "BODY": body}
    ) as pid:
        yield Server(pid, f"127.0.0.1:{port}")


@contextmanager
def kserve(graph: dict[str, str]) -> Iterator[Server]:
    """Run KServe's Python server, for its gRPC interface."""
    python, port = peer_python("kserve", "kserve==0.21.0", _RUNTIME), free_port()
    flags = [f"--http_port={free_port()}", f"--grpc_port={port}", "--configure_logging=false"]
    with _run_peer([python, PEERS / "kserve_server.py", *flags], graph) as pid:
        yield Server(pid, "", f"127.0.0.1:{port}")


@contextmanager
def pandas_and_fastapi() -> Iterator[Server]:
    """Run the usual pandas and scikit-learn preprocessing behind FastAPI."""
    port = free_port()
    with tempfile.NamedTemporaryFile() as table:
        mixed_table(4096).to_parquet(table.name)
        with _run_peer([sys.executable, PEERS / "pandas_server.py", table.name, str(port)], {}) as pid:
            yield Server(pid, f"127.0.0.1:{port}")


def bare_graph(graph: dict[str, str], rows: np.ndarray, seconds: int) -> LoadResult:
    """Time ONNX Runtime on `rows` with no server."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rows)
        command = [*on_core(0), sys.executable, PEERS / "bare.py", file.name, str(seconds)]
        p50, p99, mean = map(float, subprocess.check_output(command, env=ENVIRONMENT | graph).split())
    return LoadResult(1 / mean, p50, p99)


@contextmanager
def _run_peer(command: list[str | Path], environment: dict[str, str]) -> Iterator[int]:
    with subprocess.Popen(
        [*on_core(0), *command], env=ENVIRONMENT | environment, stdout=sys.stderr
    ) as process:
        try:
            yield process.pid
        finally:
            # On SIGTERM, Mosec waits half a minute for the requests that the load abandoned.
            for each in (*psutil.Process(process.pid).children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
