"""python -m benchmarks.stress [WORDS...]: prints a Markdown table, and fails if a case goes wrong.

A case is also wrong if the service and its children come to hold 1 GB.
"""

import os
import sys
from tempfile import TemporaryDirectory

from latentry.models import Store

from ..workbench import CORES, MODELS, ensure_model, machine, print_header, print_row
from .cases import CASES
from .memory import LIMIT_MEGABYTES, peak_memory


def main() -> int:
    wrong = False
    with TemporaryDirectory() as folder:
        store = Store(folder)
        for name in MODELS:
            ensure_model(store, name)
        print(f"{machine()}\n")
        print_header("Case", "What happened", "Peak MB", "Right")
        os.sched_setaffinity(0, {CORES[1]})
        for name, case in CASES.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                with peak_memory() as peak:
                    seen, right = case(store)
                right &= 0 < peak.megabytes < LIMIT_MEGABYTES
                print_row(name, seen, f"{peak.megabytes:.0f}", "yes" if right else "NO")
                wrong |= not right
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
