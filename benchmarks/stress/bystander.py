"""A well-behaved caller, in a process of its own, who must not notice what the others do."""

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
_MOST_REQUESTS = 60_000


@dataclass
class Experience:
    requests: int = 0
    failed: int = 0
    changed: int = 0
    p99: float = 0.0  # seconds

    @property
    def unharmed(self) -> bool:
        return self.requests > 0 and not self.failed and not self.changed

    def __str__(self) -> str:
        harm = f"{self.failed} failed and {self.changed} changed"
        return f"of {self.requests:,} small requests {harm}; p99 {self.p99 * 1000:.0f} ms"


@contextmanager
def bystander(address: str, path: str, body: bytes, headers: dict[str, str]) -> Iterator[Experience]:
    """Sends 200 requests a second while the block runs. The yielded record is filled in when it ends."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=_call, args=(theirs, address, path, body, headers)
    )
    process.start()
    experience = Experience()
    try:
        ours.recv_bytes()
        yield experience
        ours.send_bytes(b"stop")
        vars(experience).update(orjson.loads(ours.recv_bytes()))
    finally:
        process.kill()
        process.join()


def _call(pipe: Connection, address: str, path: str, body: bytes, headers: dict[str, str]) -> None:
    def codes(connection: http.client.HTTPConnection) -> list[list[float]] | None:
        try:
            connection.request("POST", path, body, headers)
            return orjson.loads(connection.getresponse().read()).get("codes")
        except (OSError, http.client.HTTPException):
            connection.close()
            return None

    def keep_calling(first: int) -> list[tuple[float, list[list[float]] | None]]:
        connection, calls = http.client.HTTPConnection(address, timeout=60), []
        for index in range(first, _MOST_REQUESTS, _CONNECTIONS):
            # A wait is counted from when the request was due, so that one stall counts for all it held up.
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
    experience = Experience(len(waits), answers.count(None), int(changed), float(np.percentile(waits, 99)))
    pipe.send_bytes(orjson.dumps(vars(experience)))
