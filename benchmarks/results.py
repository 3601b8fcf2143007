"""Printing results as Markdown tables, and counting missed targets."""

import sys
from dataclasses import dataclass
from pathlib import Path

from .processes import CORES


def describe_machine() -> str:
    """The processor, the number of usable cores and Python's version."""
    name = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line)
    return f"{name.partition(': ')[2]}, {len(CORES)} cores, Python {sys.version.split()[0]}"


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(titles: str) -> None:
    """Print the head of a Markdown table, whose `titles` are separated by ` | `."""
    print_row(titles)
    print_row(*["---"] * (titles.count("|") + 1))


@dataclass
class Targets:
    """Marks each table cell that misses its target, and counts them for the exit status."""

    missed: int = 0

    def check(self, cell: str, is_met: bool) -> str:
        """Return `cell`, with a mark unless its target is met."""
        self.missed += not is_met
        return cell if is_met else f"{cell} **missed**"

    def at_least(self, value: float, minimum: float, spec: str) -> str:
        """Format `value` by `spec`, and check it against a lower bound."""
        return self.check(f"{value:{spec}}", value >= minimum)

    def at_most(self, value: float, maximum: float, spec: str) -> str:
        """Format `value` by `spec`, and check it against an upper bound."""
        return self.check(f"{value:{spec}}", value <= maximum)

    def finish(self) -> int:
        """Print the number of misses, and return the exit status."""
        print(f"\nTargets missed: {self.missed}")
        return min(self.missed, 1)
