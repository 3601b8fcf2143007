"""The Python client's rows a second on large inputs, beside raw binary posts in the same run.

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
from latentry.api.client.pieces import ARROW, NPY
from latentry.api.frames import frame_to_arrow, write_stream
from latentry.cli.background import background_service
from latentry.models import Store

from . import workbench

MUST = 0.8
# The model, the operation, what the rows are, and the raw side's sizes of request.
WORKS = (
    ("M", "encode", lambda: workbench.images(16_000), (1024, 4096, 16_000)),
    ("M", "reconstruct", lambda: workbench.images(8000), (1024, 4096, 8000)),
    ("T", "encode", lambda: workbench.numbers(300_000), (8192, 32_768, 100_000)),
    ("mixed", "encode", lambda: workbench.mixed_table(200_000), (8192, 32_768, 100_000)),
)


def written(rows: Any) -> bytes:
    return workbench.npy(rows) if isinstance(rows, np.ndarray) else bytes(write_stream(frame_to_arrow(rows)))


def post_all(connection: HTTPConnection, path: str, headers: dict[str, str], bodies: list[bytes]) -> None:
    for body in bodies:
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        content = response.read()
        if response.status != 200:
            sys.exit(f"{path} answered {response.status}: {content[:200]!r}")


def median_seconds(sides: list[Callable[[], object]], seconds: float) -> list[float]:
    """The sides take turns, after one round that is not counted."""
    rounds, deadline = [], time.perf_counter() + seconds
    while len(rounds) < 4 or time.perf_counter() < deadline:
        rounds.append([])
        for side in sides:
            started = time.perf_counter()
            side()
            rounds[-1].append(time.perf_counter() - started)
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def compare(store: Store, seconds: float) -> bool:
    """Print each work's line, and say whether all met the target."""
    ratios = []
    for name in workbench.MODELS:
        workbench.ensure_model(store, name)

    print(workbench.machine(), end="\n\n")
    workbench.print_header("Work", "Rows", "Raw rows/s", "Client rows/s", "Ratio", f"At least {MUST:.0%}")
    with (
        background_service(store.objects.location, "--threads=1", env=workbench.ENVIRONMENT) as service,
        Client(service.url, trust_env=False) as client,
    ):
        for name, operation, make, sizes in WORKS:
            rows = make()
            body_type = NPY if isinstance(rows, np.ndarray) else ARROW
            # An npy reply has only the first field, which is all of an `encode`.
            headers = {"Content-Type": body_type, "Accept": NPY if operation == "encode" else ARROW}
            cuts = [[written(rows[at : at + size]) for at in range(0, len(rows), size)] for size in sizes]
            with closing(service.connect()) as connection:
                raw = [
                    partial(post_all, connection, f"/{operation}?model={name}", headers, cut) for cut in cuts
                ]
                *theirs, ours = median_seconds(
                    [*raw, partial(getattr(client.model(name), operation), rows)], seconds
                )
            ratio, rates = min(theirs) / ours, (f"{len(rows) / each:,.0f}" for each in (min(theirs), ours))
            verdict = "met" if ratio >= MUST else "missed"
            workbench.print_row(f"{name} {operation}", f"{len(rows):,}", *rates, f"{ratio:.2f}", verdict)
            ratios.append(ratio)
    return min(ratios) >= MUST


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=4, help="for each work")
    parser.add_argument("--store", help="a folder in which to keep the models between runs")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        return not compare(Store(arguments.store or folder), arguments.seconds)


if __name__ == "__main__":
    sys.exit(main())
