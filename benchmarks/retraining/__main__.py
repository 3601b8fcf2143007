"""python -m benchmarks.retraining [WORDS...]: prints Markdown tables, and fails if a target is missed."""

import argparse
import sys
from collections.abc import Container

from latentry.models.catalogue import catalogue

from ..results import Targets, describe_machine
from .business import TABLES
from .gate import business_gate, gate
from .stability import end_to_end, new_group, same_source, ten_in_a_row

METHODS = [catalogue()["default"], "vae", "kmeans", "pca", "som"]
# Each part, with its data and its number of seeds.
PARTS = {
    "same": (same_source, ["satellite", "adult", "penguins", "mnist"], 3),
    "group": (new_group, ["planted", "satellite", "adult", "mnist"], 3),
    "ten": (ten_in_a_row, ["adult"], 1),
    "gate": (gate, ["adult", "wine", "thyroid", "penguins"], 5),
    "business": (business_gate, list(TABLES), 2),
    "stored": (end_to_end, ["adult"], 1),
}
DATA = ["planted", "satellite", "adult", "penguins", "wine", "cardio", "thyroid", "mnist", *TABLES]


def main() -> int:
    """Run the chosen parts on the chosen data and methods."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.retraining", description=__doc__)
    known = [*PARTS, *DATA, *catalogue()["methods"]]
    parser.add_argument("words", nargs="*", help=f"Parts, data and methods to run, of: {', '.join(known)}.")
    parser.add_argument("--seeds", type=int, help="How many seeds, in place of each part's own number.")
    parser.add_argument("--first-seed", type=int, default=100, help="Seeds under 100 tuned the gate.")
    arguments = parser.parse_args()
    if unknown := set(arguments.words).difference(known):
        parser.error(f"nothing is called {unknown.pop()}; choose from {', '.join(known)}")

    def chosen(choices: Container[str]) -> list[str]:
        return [word for word in arguments.words if word in choices]

    print(describe_machine())
    targets = Targets()
    for part in chosen(PARTS) or PARTS:
        run, data, count = PARTS[part]
        seeds = range(arguments.first_seed, arguments.first_seed + (arguments.seeds or count))
        names = [name for name in chosen(DATA) or data if (name in TABLES) == (part == "business")]
        if names:
            run(names, chosen(catalogue()["methods"]) or METHODS, seeds, targets)
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
