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
    """Run the chosen races. If the processor has bfloat16, run them again without it, with no targets."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these races, of: {', '.join(RACES)}.")
    parser.add_argument("--repeats", type=int, default=1, help="Each side's best of so many runs counts.")
    arguments = parser.parse_args()
    if unknown := set(arguments.words).difference(RACES):
        parser.error(f"no race is called {unknown.pop()}; choose from {', '.join(RACES)}")

    targets = Targets()
    for bfloat16 in ("on", "off") if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else ("absent",):
        print(f"\n{describe_machine()}; bf16: {bfloat16}\n")
        print_header(HEADER)
        with TemporaryDirectory() as folder:
            runner = Runner(Path(folder), arguments.repeats, allow_bfloat16=bfloat16 != "off")
            for word in arguments.words or RACES:
                for result in RACES[word](runner):
                    print_row(*result.cells(targets if runner.allow_bfloat16 else Targets()))
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
