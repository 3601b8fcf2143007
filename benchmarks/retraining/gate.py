"""How often the gate refuses a retrain on corrupted, good and drifted data."""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, product

import numpy as np
import pandas as pd

from latentry.training.gate.decision import compare_versions

from ..results import Targets, print_header, print_row
from . import business
from .sources import Source, load_source
from .versions import FittedVersion

_ROWS, _BUSINESS_ROWS = 1000, 2000  # in each sample


class SamplePair:
    """Two disjoint samples of a source, and a generator for the random choices that a change makes."""

    def __init__(self, data: Source, max_rows: int, seed: int) -> None:
        self.data, self.random = data, np.random.default_rng([seed, 1])
        self.before, self.after = data.parts(2, max_rows, seed)

    def new_rows(self, index: np.ndarray | None = None) -> pd.DataFrame:
        """The second sample, or the rows at `index`."""
        frame = self.data.take(self.after if index is None else index)
        assert isinstance(frame, pd.DataFrame)
        return frame

    def numbers(self, count: int) -> list[str]:
        """The names of `count` random numeric columns, however little a change to them would show."""
        frame = self.new_rows().select_dtypes("number")
        return self.random.choice(frame.columns[frame.nunique() > 10], count, replace=False).tolist()


def _in_other_units(gain: float, offset: float, pair: SamplePair) -> pd.DataFrame:
    frame, (column,) = pair.new_rows(), pair.numbers(1)
    return frame.assign(**{column: frame[column] * gain + offset})


def _swapped(pair: SamplePair) -> pd.DataFrame:
    left, right = pair.numbers(2)
    return pair.new_rows().rename(columns={left: right, right: left})


def _blank_column(pair: SamplePair) -> pd.DataFrame:
    frame = pair.new_rows()
    column = pair.random.choice(frame.columns)
    return frame.assign(**{column: frame[column].mask(pair.random.random(len(frame)) < 0.8)})


def _blank_cells(pair: SamplePair) -> pd.DataFrame:
    frame = pair.new_rows()
    return frame.mask(pair.random.random(frame.shape) < 0.6)


def _shifted(count: int, deviations: float, pair: SamplePair) -> pd.DataFrame:
    frame = pair.new_rows()
    return frame.assign(
        **{name: frame[name] + deviations * frame[name].std() for name in pair.numbers(count)}
    )


def _remixed(pair: SamplePair) -> pd.DataFrame:
    """Rows on one side of a column's median become a third as common as those on the other."""
    cells = pair.new_rows()[pair.numbers(1)[0]]
    return pair.new_rows(pair.after[(cells > cells.median()) | (pair.random.random(len(cells)) < 1 / 3)])


NEW_GROUP = "a group comes"  # the only change whose old sample lacks the group

# Each change makes the new sample. The gate should refuse the corrupted ones and pass the rest.
CHANGES: dict[str, dict[str, Callable[[SamplePair], pd.DataFrame]]] = {
    "corrupted": {
        "a column times 1,000": partial(_in_other_units, 1000, 0),
        "a column over 100": partial(_in_other_units, 0.01, 0),
        "a column from kg to lb": partial(_in_other_units, 2.2046, 0),
        "a column from °C to °F": partial(_in_other_units, 1.8, 32),
        "two columns swapped": _swapped,
        "a column 80% blank": _blank_column,
        "60% of all cells blank": _blank_cells,
    },
    "good": {
        "as many rows": SamplePair.new_rows,
        "half as many rows": lambda pair: pair.new_rows(pair.after[::2]),
    },
    "drifted": {
        "a column up 0.5 deviations": partial(_shifted, 1, 0.5),
        "three columns up 0.3 deviations": partial(_shifted, 3, 0.3),
        "a new mix": _remixed,
        "a group goes": lambda pair: pair.new_rows(pair.data.without_group(pair.after)),
        NEW_GROUP: SamplePair.new_rows,
    },
}


Verdict = tuple[str, str, bool, str]  # a change's category and title, whether the gate refused it, and why
_MAX_REFUSED = {"good": 0.05, "ordinary": 0.05, "drifted": 0.2}


def gate(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """Print the share of retrains that are refused under each change."""
    _print_refusals(_verdicts, CHANGES, names, methods, seeds, targets)


def business_gate(names: Sequence[str], methods: Sequence[str], seeds: range, targets: Targets) -> None:
    """The same for the next file of a business table."""
    _print_refusals(_business_verdicts, business.CHANGES, names, methods, seeds, targets)


def _print_refusals(
    verdicts: Callable[[str, str, int], Iterator[Verdict]],
    categories: Mapping[str, Collection[str]],
    names: Sequence[str],
    methods: Sequence[str],
    seeds: range,
    targets: Targets,
) -> None:
    refused: dict[str, list[bool]] = defaultdict(list)
    # The methods alternate, since running all of them on each sample would take too long.
    for (seed, name), method in zip(product(seeds, names), cycle(methods)):
        for category, change, was_refused, reason in verdicts(name, method, seed):
            refused[category].append(was_refused)
            refused[change].append(was_refused)
            if was_refused != (category == "corrupted"):
                print(f"Misjudged: {name}, {method}, seed {seed}, {change}. {reason}", file=sys.stderr)

    print(f"\n### The gate, on {', '.join(names)}\n")
    print_header("Retrains | Refused | Share | Target")
    for category, changes in categories.items():
        share = sum(refused[category]) / len(refused[category])
        if category == "corrupted":
            shown, target = targets.at_least(share, 0.95, ".1%"), "95% or more"
        else:
            limit = _MAX_REFUSED[category]
            shown, target = targets.check(f"{share:.1%}", share < limit), f"under {limit:.0%}"
        print_row(f"All {category}", _count(refused[category]), shown, target)
        for change in changes:
            print_row(f"… {change}", _count(refused[change]), "", "")


def _business_verdicts(name: str, method: str, seed: int) -> Iterator[Verdict]:
    files = business.Files(name, _BUSINESS_ROWS, seed)
    old = FittedVersion(files.first, method, {}, seed)
    for category, title, rows in business.next_files(files):
        verdict = compare_versions(old.version, old.retrain(rows, seed + 1).version)
        yield category, title, not verdict.promoted, verdict.reason


def _verdicts(name: str, method: str, seed: int) -> Iterator[Verdict]:
    data = load_source(name)
    pair = SamplePair(data, _ROWS, seed)
    whole, lacking = (
        FittedVersion(data.take(index), method, data.options, seed)
        for index in (pair.before, data.without_group(pair.before))
    )
    for category, changes in CHANGES.items():
        for title, change in changes.items():
            old = lacking if title == NEW_GROUP else whole
            verdict = compare_versions(old.version, old.retrain(change(pair), seed + 1).version)
            yield category, title, not verdict.promoted, verdict.reason


def _count(refused: list[bool]) -> str:
    return f"{sum(refused)} of {len(refused)}"
