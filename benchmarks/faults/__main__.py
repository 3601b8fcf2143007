"""python -m benchmarks.faults [PART]. It fails on a lost or doubled job, an orphan, or a failed case."""

import argparse
import itertools
import json
import statistics
import sys
from dataclasses import asdict

from latentry.jobs import LEASE

from ..workbench import machine, print_header, print_row
from .health import health_findings
from .kills import Tally, run_kills
from .latency import latencies
from .operators import operator_findings
from .outages import without_redis, without_the_store

_DISPATCHERS = {"with Redis": ("redis", "service", "worker"), "without Redis": ("service",)}
_CASES = {"operators": operator_findings, "health": health_findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=["kills", *_CASES, "outages", "latency"], help="By default, all."
    )
    parser.add_argument("--count", type=int, default=50, help="Kills, half under each dispatcher.")
    parser.add_argument("--lease", type=float, default=LEASE, help="The jobs' lease, in seconds.")
    parser.add_argument("--method", default="pca", help="What the killed jobs train, on 200 rows.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=int, default=10, help="The length of each latency measurement.")
    parser.add_argument("--json", action="store_true", help="Print every kill, as JSON.")
    given = parser.parse_args()

    print(machine(), file=sys.stderr)
    if given.part in (None, "kills"):
        tallies = {
            name: run_kills(roles, given.count // 2, given.lease, given.method, given.seed + at)
            for at, (name, roles) in enumerate(_DISPATCHERS.items())
        }
        if given.json:
            print(json.dumps({name: asdict(tally) for name, tally in tallies.items()}))
        else:
            _print_kills(tallies)
        if any(tally.lost or tally.doubled or tally.orphans for tally in tallies.values()):
            sys.exit(1)
    for part, cases in _CASES.items():
        if given.part in (None, part):
            print_header("Case", "Measured", "Result")
            failures = 0
            for case, measured, passed in cases():
                print_row(case, measured, "passed" if passed else "FAILED")
                failures += not passed
            print()
            if failures:
                sys.exit(1)
    if given.part in (None, "outages"):
        print_header("What", "Measured")
        for finding in itertools.chain(without_the_store(), without_redis()):
            print_row(*finding)
        print()
    if given.part in (None, "latency"):
        print_header("Job", "Connections", "Requests a second", "p50, ms", "p99, ms")
        for job, connections, seen in latencies(given.seconds):
            print_row(job, connections, f"{seen.rate:,.0f}", f"{seen.p50 * 1e3:.2f}", f"{seen.p99 * 1e3:.2f}")


def _print_kills(tallies: dict[str, Tally]) -> None:
    print_header("Dispatcher", "Jobs", "Kills", "While publishing", "Lost", "Doubled", "Orphans")
    for name, tally in tallies.items():
        publishing = sum(kill.publishing for kill in tally.kills)
        print_row(name, tally.jobs, len(tally.kills), publishing, tally.lost, tally.doubled, tally.orphans)
    print()
    print_header("Dispatcher", "Killed", "Kills", "Restarts", "Median wait, s", "Longest, s")
    for name, tally in tallies.items():
        for victim in dict.fromkeys(kill.victim for kill in tally.kills):
            kills = [kill for kill in tally.kills if kill.victim == victim]
            waits = [kill.restart_seconds for kill in kills if kill.restart_seconds is not None]
            figures = (f"{summary(waits):.1f}" if waits else "-" for summary in (statistics.median, max))
            print_row(name, victim, len(kills), len(waits), *figures)
    print()


main()
