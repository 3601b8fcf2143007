"""`python -m benchmarks.retraining [WORDS]`: Markdown tables, and a non-zero exit if a target is missed."""

import argparse
import sys
from collections.abc import Container

from latentry.models.catalogue import catalogue

from ..workbench import machine
from .gating import gate
from .stability import new_group, same_source, ten_in_a_row
from .stored import end_to_end
from .targets import Targets

METHODS = [catalogue()["default"], "vae", "kmeans", "pca", "som"]
# Each part, with its data and its number of seeds.
PARTS = {
    "same": (same_source, ["satellite", "adult", "penguins", "mnist"], 3),
    "group": (new_group, ["planted", "satellite", "adult", "mnist"], 3),
    "ten": (ten_in_a_row, ["adult"], 1),
    "gate": (gate, ["adult", "wine", "thyroid", "penguins"], 5),
    "stored": (end_to_end, ["adult"], 1),
}
DATA = ["planted", "satellite", "adult", "penguins", "wine", "cardio", "thyroid", "mnist"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retraining", description=__doc__)
    known = [*PARTS, *DATA, *catalogue()["methods"]]
    parser.add_argument("words", nargs="*", help=f"Parts, data and methods to run, of: {', '.join(known)}.")
    parser.add_argument("--seeds", type=int, help="How many seeds, in place of each part's own number.")
    parser.add_argument("--first-seed", type=int, default=100, help="The thresholds were chosen under 100.")
    given = parser.parse_args()
    if unknown := set(given.words).difference(known):
        parser.error(f"nothing is called {unknown.pop()}; choose from {', '.join(known)}")

    def chosen(choices: Container[str]) -> list[str]:
        return [word for word in given.words if word in choices]

    print(machine())
    targets = Targets()
    for part in chosen(PARTS) or PARTS:
        run, data, count = PARTS[part]
        seeds = range(given.first_seed, given.first_seed + (given.seeds or count))
        run(chosen(DATA) or data, chosen(catalogue()["methods"]) or METHODS, seeds, targets)
    if targets.missed:
        sys.exit("\n".join(["\nMissed:", *targets.missed]))


if __name__ == "__main__":
    main()
