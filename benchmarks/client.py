"""The Python client's rows a second on large inputs, against raw binary posts in the same run.

python -m benchmarks.client [--seconds S] [--store FOLDER]

The raw side is the standard library's HTTP client on one connection. Its bodies are written before the clock
starts and its replies are not parsed, and it counts at the best of three sizes of request. The client's time
includes cutting and writing the rows, and making the result.
"""

import argparse
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from latentry.api import Client
from latentry.api.frames import frame_to_arrow
from latentry.models import Store

from .load import ARROW, NPY, arrow_stream, npy, post
from .processes import serve
from .results import Targets, describe_machine, print_header, print_row
from .synthetic import MODELS, ensure_model, images, mixed_table, numbers

MIN_RATIO = 0.8
# The model, the operation, what the rows are, and the raw side's sizes of request.
WORKLOADS = (
    ("M", "encode", lambda: images(16_000), (1024, 4096, 16_000)),
    ("M", "reconstruct", lambda: images(8000), (1024, 4096, 8000)),
    ("T", "encode", lambda: numbers(300_000), (8192, 32_768, 100_000)),
    ("mixed", "encode", lambda: mixed_table(200_000), (8192, 32_768, 100_000)),
)


def _encode_body(rows: Any) -> bytes:
    return npy(rows) if isinstance(rows, np.ndarray) else arrow_stream(frame_to_arrow(rows))


def _post_all(connection: HTTPConnection, path: str, headers: dict[str, str], bodies: list[bytes]) -> None:
    for body in bodies:
        post(connection, path, body, headers)


def _median_seconds(sides: list[Callable[[], object]], seconds: float) -> list[float]:
    """The median time of each side. They alternate, after one warm-up round."""
    rounds, deadline = [], time.perf_counter() + seconds
    while len(rounds) < 4 or time.perf_counter() < deadline:
        rounds.append([])
        for side in sides:
            started = time.perf_counter()
            side()
            rounds[-1].append(time.perf_counter() - started)
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def _compare(store: Store, seconds: float) -> int:
    for name in MODELS:
        ensure_model(store, name)

    targets = Targets()
    print(describe_machine(), end="\n\n")
    print_header(f"Workload | Rows | Raw rows/s | Client rows/s | Ratio (≥ {MIN_RATIO})")
    with serve(store, "--threads=1") as service, Client(service.url, trust_env=False) as client:
        for name, operation, make_rows, sizes in WORKLOADS:
            rows, path = make_rows(), f"/{operation}?model={name}"
            body_type = NPY if isinstance(rows, np.ndarray) else ARROW
            # An npy reply has only the first field, which is all of an `encode`.
            headers = {"Content-Type": body_type, "Accept": NPY if operation == "encode" else ARROW}
            bodies = [
                [_encode_body(rows[at : at + size]) for at in range(0, len(rows), size)] for size in sizes
            ]
            with closing(service.connect()) as connection:
                sides = [partial(_post_all, connection, path, headers, each) for each in bodies]
                sides.append(partial(getattr(client.model(name), operation), rows))
                *raw, ours = _median_seconds(sides, seconds)
            rates = (f"{len(rows) / each:,.0f}" for each in (min(raw), ours))
            ratio = targets.at_least(min(raw) / ours, MIN_RATIO, ".2f")
            print_row(f"{name} {operation}", f"{len(rows):,}", *rates, ratio)
    return targets.finish()


def main() -> int:
    """Time each workload through the client and as raw posts."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=4, help="for each workload")
    parser.add_argument("--store", help="a folder in which to keep the models between runs")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        return _compare(Store(arguments.store or folder), arguments.seconds)


if __name__ == "__main__":
    sys.exit(main())
