"""How often the gate refuses corrupted, good and drifted retrains."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, product

from latentry.training.gate.decision import compare

from ..workbench import print_header, print_row
from .changes import CHANGES, COMES, Draw
from .fits import Fitted
from .sources import source
from .targets import Targets

_ROWS = 1000


def gate(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    refused: dict[str, list[bool]] = defaultdict(list)
    # The methods take turns, since each would multiply the time.
    for (seed, name), method in zip(product(seeds, names), cycle(methods)):
        for sort, change, was_refused, reason in _verdicts(name, method, seed):
            refused[sort].append(was_refused)
            refused[change].append(was_refused)
            if was_refused != (sort == "corrupted"):
                print(f"Misjudged: {name}, {method}, seed {seed}, {change}. {reason}", file=sys.stderr)

    print(f"\n### The gate, on {', '.join(names)}\n")
    print_header("Retrains", "Refused", "Share", "Must")
    for sort, changes in CHANGES.items():
        share, what = sum(refused[sort]) / len(refused[sort]), f"{sort} retrains refused"
        if sort == "corrupted":
            shown, must = targets.at_least(what, share, 0.95, ".1%"), "95% or more"
        else:
            most = 0.05 if sort == "good" else 0.2
            shown, must = targets.at_most(what, share, most - 1e-9, ".1%"), f"under {most:.0%}"
        print_row(f"All {sort}", _count(refused[sort]), shown, must)
        for change in changes:
            print_row(f"… {change}", _count(refused[change]), "", "")


def _verdicts(name: str, method: str, seed: int) -> Iterator[tuple[str, str, bool, str]]:
    data = source(name)
    draw = Draw(data, _ROWS, seed)
    whole, lacking = (
        Fitted(data.take(index), method, data.options, seed)
        for index in (draw.before, data.without_group(draw.before))
    )
    for sort, changes in CHANGES.items():
        for title, change in changes.items():
            old = lacking if title == COMES else whole
            verdict = compare(old.version, old.retrained(change(draw), seed + 1).version)
            yield sort, title, not verdict.promoted, verdict.reason


def _count(refused: list[bool]) -> str:
    return f"{sum(refused)} of {len(refused)}"
