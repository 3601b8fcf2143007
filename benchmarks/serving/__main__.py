"""python -m benchmarks.serving [WORDS...]: prints a Markdown table, and fails if a target is missed.

The server has one core and the load another. Contenders take turns within each round, and a ratio is the
median of the rounds' ratios, because a machine's speed drifts.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import grpc
import httpx
import numpy as np

from latentry.models import Store

from ..load import Grpc, Measure
from ..workbench import machine, print_header, print_row, resident_megabytes
from .works import Contender, Work, Works

BARE = "bare ONNX Runtime"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Run only the works whose names hold one of these.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="Of load, for each contender in each round.")
    parser.add_argument("--store", help="Keep the benchmark's models here between runs.")
    arguments = parser.parse_args()

    missed = 0
    print(f"{machine()}; median of {arguments.rounds} rounds of {arguments.seconds} s\n")
    figures = ("rows/s", "p99 ms", "MB")
    print_header("Work", "Ratio", "Target", *(f"Our {name}" for name in figures), "Beside", *figures)
    with TemporaryDirectory() as folder:
        for name, target, set_up in Works(Store(arguments.store or f"{folder}/store"), Path(folder)).all():
            if not arguments.words or any(word in name for word in arguments.words):
                work = set_up()
                missed += not report(name, target, work, *race(work, arguments.rounds, arguments.seconds))
    return min(missed, 1)


def race(work: Work, rounds: int, seconds: int) -> tuple[dict[str, list[Measure]], dict[str, float]]:
    """Each contender's rounds, and its resident megabytes after them."""
    with ExitStack() as stack:
        running = []
        for contender in work.contenders:
            server = stack.enter_context(contender.start())
            address = server.grpc if isinstance(contender.request, Grpc) else server.http
            check_answer(contender, address, work.expected)
            contender.request.load(address, work.connections, 1)
            running.append((contender, address, server.pid))
        measures: dict[str, list[Measure]] = {}
        for _ in range(rounds):
            for contender, address, _ in running:
                time.sleep(0.3)  # the last contender is still answering what it had queued
                measures.setdefault(contender.name, []).append(
                    contender.request.load(address, work.connections, seconds)
                )
            if work.floor:
                measures.setdefault(BARE, []).append(work.floor(seconds))
        return measures, {contender.name: resident_megabytes(pid) for contender, _, pid in running}


def check_answer(contender: Contender, address: str, expected: np.ndarray) -> None:
    """Wait for the server's first answer, which must be the model's."""
    deadline = time.monotonic() + 60
    while True:
        try:
            answer = contender.read(contender.request.once(address)).reshape(expected.shape)
            break
        except (httpx.HTTPError, grpc.RpcError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    if contender.same_graph:
        np.testing.assert_allclose(answer, expected, atol=1e-3, err_msg=contender.name)


def report(
    name: str, target: float | None, work: Work, measures: dict[str, list[Measure]], memory: dict[str, float]
) -> bool:
    """Print the work's line, and say whether it met its target."""

    def speeds(contender: str) -> np.ndarray:
        return np.array([1 / each.p50 if work.by_latency else each.rate for each in measures[contender]])

    def figures(contender: str) -> tuple[str, ...]:
        speed, p99 = median(speeds(contender)), median(each.p99 for each in measures[contender])
        rate = f"p50 {1000 / speed:.3f} ms" if work.by_latency else f"{speed * work.rows:,.0f}"
        return rate, f"{p99 * 1000:.2f}", f"{memory[contender]:.0f}" if contender in memory else ""

    ours, *peers = measures
    peer = max(peers, key=lambda contender: median(speeds(contender)))
    ratio = median(speeds(ours) / speeds(peer))
    met = target is None or ratio >= target
    verdict = "" if target is None else f"{target:g}x{'' if met else ' MISSED'}"
    print_row(name, f"{ratio:.2f}x", verdict, *figures(ours), peer, *figures(peer))
    return met


if __name__ == "__main__":
    sys.exit(main())
