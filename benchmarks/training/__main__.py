"""python -m benchmarks.training [WORDS...]: prints a Markdown table, and fails if a target is missed."""

import argparse
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from ..workbench import machine, print_header, print_row
from .race import Race, Track

RACES = {
    race.__name__: race
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name != "__main__"
    for race in getattr(import_module(f".{module.name}", __package__), "RACES", ())
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"Run only these races, of: {', '.join(RACES)}.")
    parser.add_argument("--repeats", type=int, default=1, help="Each side's best of so many runs counts.")
    given = parser.parse_args()
    if unknown := set(given.words).difference(RACES):
        parser.error(f"no race is called {unknown.pop()}; choose from {', '.join(RACES)}")

    missed = 0
    for bfloat16 in (True, False) if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else (None,):
        print(f"\n{machine()}; bf16: {'absent' if bfloat16 is None else 'on' if bfloat16 else 'off'}\n")
        print_header(*Race.TITLES)
        with TemporaryDirectory() as folder:
            for word in given.words or RACES:
                for race in RACES[word](Track(Path(folder), bfloat16 is not False, given.repeats)):
                    print_row(*race.cells())
                    missed += not race.is_met and bfloat16 is not False
    print(f"\nTargets missed: {missed}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
