"""A probe: a client in its own process, whose small requests must be unaffected by whatever else is sent."""

import http.client
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from multiprocessing.connection import Connection

import numpy as np
import orjson

_INTERVAL = 0.005
_CONNECTIONS = 4
_MAX_REQUESTS = 60_000


@dataclass
class ProbeResult:
    """What the probe saw."""

    requests: int = 0
    failed: int = 0
    changed: int = 0  # answers that differ from the first
    p99: float = 0.0  # seconds

    @property
    def is_unaffected(self) -> bool:
        """Whether every request got the same answer as the first."""
        return self.requests > 0 and not self.failed and not self.changed

    def __str__(self) -> str:
        harm = f"{self.failed} failed and {self.changed} changed"
        return f"of {self.requests:,} small requests {harm}; p99 {self.p99 * 1000:.0f} ms"


@contextmanager
def run_probe(address: str, path: str, body: bytes, headers: dict[str, str]) -> Iterator[ProbeResult]:
    """Send 200 requests a second while the block runs. The result is filled in when the block ends."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_send_requests, args=(theirs, address, path, body, headers)
    )
    process.start()
    result = ProbeResult()
    try:
        ours.recv_bytes()
        yield result
        ours.send_bytes(b"stop")
        vars(result).update(orjson.loads(ours.recv_bytes()))
    finally:
        process.kill()
        process.join()


def _send_requests(pipe: Connection, address: str, path: str, body: bytes, headers: dict[str, str]) -> None:
    def codes(connection: http.client.HTTPConnection) -> list[list[float]] | None:
        try:
            connection.request("POST", path, body, headers)
            return orjson.loads(connection.getresponse().read()).get("codes")
        except (OSError, http.client.HTTPException):
            connection.close()
            return None

    def keep_calling(first: int) -> list[tuple[float, list[list[float]] | None]]:
        connection, calls = http.client.HTTPConnection(address, timeout=60), []
        for index in range(first, _MAX_REQUESTS, _CONNECTIONS):
            # Latency runs from when the request was due, so a stall counts for every request that it delays.
            due = start + index * _INTERVAL
            time.sleep(max(0, due - time.perf_counter()))
            answer = codes(connection)
            calls.append((time.perf_counter() - due, answer))
            if pipe.poll():
                break
        return calls

    expected, start = codes(http.client.HTTPConnection(address, timeout=60)), time.perf_counter()
    pipe.send_bytes(b"ready")
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        waits, answers = zip(*chain(*pool.map(keep_calling, range(_CONNECTIONS))), strict=True)
    changed = sum(answer is not None and not np.allclose(answer, expected, atol=1e-4) for answer in answers)
    result = ProbeResult(len(waits), answers.count(None), int(changed), float(np.percentile(waits, 99)))
    pipe.send_bytes(orjson.dumps(vars(result)))
