"""python -m benchmarks.training [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from ..results import Targets, describe_machine, print_header, print_row
from . import networks, prototypes
from .race import HEADER, Runner

RACES = {race.__name__: race for race in (*prototypes.RACES, *networks.RACES)}


def main() -> int:
    """Run the chosen races. If they used bfloat16, run them again without it, where misses do not count."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these races, of: {', '.join(RACES)}.")
    parser.add_argument("--repeats", type=int, default=1, help="Each side's best of so many runs counts.")
    parser.add_argument("--float32", action="store_true", help="Skip the run in which we use bfloat16.")
    arguments = parser.parse_args()
    if unknown := set(arguments.words).difference(RACES):
        parser.error(f"no race is called {unknown.pop()}; choose from {', '.join(RACES)}")

    targets, modes = Targets(), ["absent"]
    if "avx512_bf16" in Path("/proc/cpuinfo").read_text():
        modes = ["off"] if arguments.float32 else ["on", "off"]
    for bfloat16 in modes:
        print(f"\n{describe_machine()}; bf16: {bfloat16}\n")
        print_header(HEADER)
        with TemporaryDirectory() as folder:
            runner = Runner(Path(folder), arguments.repeats, allow_bfloat16=bfloat16 != "off")
            for word in arguments.words or RACES:
                for result in RACES[word](runner):
                    print_row(*result.cells(targets if bfloat16 == modes[0] else Targets()))
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
