"""python -m benchmarks.stress [WORDS...]: prints a Markdown table, and fails if a case goes wrong.

A case also fails if the service and its children reach 1 GB.
"""

import os
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory

import psutil

from latentry.models import Store

from ..memory import resident_megabytes, track_peak
from ..processes import CORES
from ..results import Targets, describe_machine, print_header, print_row
from ..synthetic import MODELS, ensure_model
from .cases import CASES

_MAX_MEGABYTES = 1000
_KILL_MEGABYTES = 3000  # so that a leak does not take the machine down


def main() -> int:
    """Run the cases whose names contain one of the words, or all of them, each on a new service."""
    targets, words = Targets(), sys.argv[1:]
    with TemporaryDirectory() as folder:
        store = Store(folder)
        for name in MODELS:
            ensure_model(store, name)
        print(f"{describe_machine()}\n")
        print_header("Case | What happened | Peak MB")
        os.sched_setaffinity(0, {CORES[1]})
        for name, case in CASES.items():
            if not words or any(word in name for word in words):
                with track_peak(_service_sampler()) as peak:
                    outcome = case(store)
                memory = targets.check(f"{peak.megabytes:.0f}", 0 < peak.megabytes < _MAX_MEGABYTES)
                print_row(name, targets.check(*outcome), memory)
    return targets.finish()


def _service_sampler() -> Callable[[], float]:
    """A function that measures the service that this process has started, together with its children."""
    service = None

    def sample() -> float:
        nonlocal service
        if not (service and service.is_running()):
            service = next(
                (child for child in psutil.Process().children() if "serve" in child.cmdline()), None
            )
        if service is None:
            return 0
        if (megabytes := resident_megabytes(service.pid)) > _KILL_MEGABYTES:
            for process in (*service.children(recursive=True), service):
                process.kill()
        return megabytes

    return sample


if __name__ == "__main__":
    sys.exit(main())
