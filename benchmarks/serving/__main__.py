"""python -m benchmarks.serving [WORDS...]: prints a Markdown table, and fails if a target is missed.

The server has one core and the load another. Contenders alternate within each round, and a ratio is the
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

from ..load import GrpcRequest, LoadResult
from ..memory import resident_megabytes
from ..results import Targets, describe_machine, print_header, print_row
from .workloads import Contender, Workload, Workloads

BARE = "bare ONNX Runtime"


def main() -> int:
    """Run the chosen workloads."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="Run only the workloads whose names contain one of these.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="Of load, for each contender in each round.")
    parser.add_argument("--store", help="Keep the benchmark's models here between runs.")
    arguments = parser.parse_args()

    targets = Targets()
    print(f"{describe_machine()}; median of {arguments.rounds} rounds of {arguments.seconds} s\n")
    print_header("Workload | Ratio | Target | Our rows/s | Our p99 ms | Our MB | Peer | rows/s | p99 ms | MB")
    with TemporaryDirectory() as folder:
        for name, target, build in Workloads(Store(arguments.store or f"{folder}/store"), Path(folder)).all():
            if not arguments.words or any(word in name for word in arguments.words):
                workload = build()
                results, memory = _measure(workload, arguments.rounds, arguments.seconds)
                print_row(name, *_compare(workload, results, memory, target, targets))
    return targets.finish()


def _measure(
    workload: Workload, rounds: int, seconds: int
) -> tuple[dict[str, list[LoadResult]], dict[str, float]]:
    """Each contender's result in each round, and its resident megabytes after the last."""
    with ExitStack() as stack:
        running = []
        for contender in workload.contenders:
            server = stack.enter_context(contender.start())
            address = server.grpc if isinstance(contender.request, GrpcRequest) else server.http
            _check_answer(contender, address, workload.expected)
            contender.request.load(address, workload.connections, 1)
            running.append((contender, address, server.pid))
        results: dict[str, list[LoadResult]] = {}
        for _ in range(rounds):
            for contender, address, _ in running:
                time.sleep(0.3)  # the last contender is still answering what it had queued
                results.setdefault(contender.name, []).append(
                    contender.request.load(address, workload.connections, seconds)
                )
            if workload.bare_graph:
                results.setdefault(BARE, []).append(workload.bare_graph(seconds))
        return results, {contender.name: resident_megabytes(pid) for contender, _, pid in running}


def _check_answer(contender: Contender, address: str, expected: np.ndarray) -> None:
    """Wait for the server's first answer, and check it against the model's."""
    deadline = time.monotonic() + 60
    while True:
        try:
            answer = contender.read(contender.request.send(address)).reshape(expected.shape)
            break
        except (httpx.HTTPError, grpc.RpcError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
    if contender.same_graph:
        np.testing.assert_allclose(answer, expected, atol=1e-3, err_msg=contender.name)


def _compare(
    workload: Workload,
    results: dict[str, list[LoadResult]],
    memory: dict[str, float],
    target: float | None,
    targets: Targets,
) -> list[str]:
    """The table's cells for Latentry and for the quickest of its peers."""

    def speeds(contender: str) -> np.ndarray:
        return np.array([1 / each.p50 if workload.by_latency else each.rate for each in results[contender]])

    def cells(contender: str) -> tuple[str, ...]:
        speed, p99 = median(speeds(contender)), median(each.p99 for each in results[contender])
        rate = f"p50 {1000 / speed:.3f} ms" if workload.by_latency else f"{speed * workload.rows:,.0f}"
        return rate, f"{p99 * 1000:.2f}", f"{memory[contender]:.0f}" if contender in memory else ""

    ours, *peers = results
    peer = max(peers, key=lambda contender: median(speeds(contender)))
    ratio = median(speeds(ours) / speeds(peer))
    checked = targets.check(f"{ratio:.2f}x", ratio >= (target or 0))
    return [checked, f"{target:g}x" if target else "", *cells(ours), peer, *cells(peer)]


if __name__ == "__main__":
    sys.exit(main())
