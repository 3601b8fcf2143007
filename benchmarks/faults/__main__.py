"""python -m benchmarks.faults [PART]. It fails on a lost or doubled job, an orphan, or a failed case."""

import argparse
import itertools
import json
import statistics
import sys
from dataclasses import asdict

from latentry.models.store.job import LEASE_SECONDS

from ..results import Targets, describe_machine, print_header, print_row
from .health import health_cases
from .kills import KillReport, run_kills
from .latency import latencies
from .operators import operator_cases
from .outages import without_redis, without_the_store

_DISPATCHERS = {"with Redis": ("redis", "service", "worker"), "without Redis": ("service",)}
_CASES = {"operators": operator_cases, "health": health_cases}


def main() -> int:
    """Run one part, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=["kills", *_CASES, "outages", "latency"], help="By default, all."
    )
    parser.add_argument("--count", type=int, default=50, help="Kills, half under each dispatcher.")
    parser.add_argument("--lease", type=float, default=LEASE_SECONDS, help="The jobs' lease, in seconds.")
    parser.add_argument("--method", default="pca", help="What the killed jobs train, on 200 rows.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=int, default=10, help="The length of each latency measurement.")
    parser.add_argument("--json", action="store_true", help="Print every kill, as JSON.")
    arguments = parser.parse_args()

    targets = Targets()
    print(describe_machine(), file=sys.stderr)
    if arguments.part in (None, "kills"):
        settings = arguments.count // 2, arguments.lease, arguments.method
        reports = {
            name: run_kills(roles, *settings, arguments.seed + at)
            for at, (name, roles) in enumerate(_DISPATCHERS.items())
        }
        if arguments.json:
            print(json.dumps({name: asdict(report) for name, report in reports.items()}))
        else:
            _print_kills(reports)
        if any(report.lost or report.doubled or report.orphans for report in reports.values()):
            return 1
    for part, cases in _CASES.items():
        if arguments.part in (None, part):
            print_header("Case | Measured")
            for case, measured, passed in cases():
                print_row(case, targets.check(measured, passed))
            print()
    if arguments.part in (None, "outages"):
        print_header("What | Measured")
        for measurement in itertools.chain(without_the_store(), without_redis()):
            print_row(*measurement)
        print()
    if arguments.part in (None, "latency"):
        print_header("Job | Connections | Requests a second | p50, ms | p99, ms")
        for job, connections, result in latencies(arguments.seconds):
            print_row(
                job, connections, f"{result.rate:,.0f}", f"{result.p50 * 1e3:.2f}", f"{result.p99 * 1e3:.2f}"
            )
    return min(targets.missed, 1)


def _print_kills(reports: dict[str, KillReport]) -> None:
    print_header("Dispatcher | Jobs | Kills | While publishing | Lost | Doubled | Orphans")
    for name, report in reports.items():
        publishing = sum(kill.publishing for kill in report.kills)
        print_row(
            name, report.jobs, len(report.kills), publishing, report.lost, report.doubled, report.orphans
        )
    print()
    print_header("Dispatcher | Killed | Kills | Restarts | Median wait, s | Longest, s")
    for name, report in reports.items():
        for victim in dict.fromkeys(kill.victim for kill in report.kills):
            kills = [kill for kill in report.kills if kill.victim == victim]
            waits = [kill.restart_seconds for kill in kills if kill.restart_seconds is not None]
            cells = (f"{summary(waits):.1f}" if waits else "-" for summary in (statistics.median, max))
            print_row(name, victim, len(kills), len(waits), *cells)
    print()


if __name__ == "__main__":
    sys.exit(main())
