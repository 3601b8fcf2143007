"""What was measured, how it stands to the targets, and the tables that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from ..workbench import print_header, print_row

JUDGED_FROM_ROWS = 1000
MOST_RATIO, MOST_SECONDS_A_ROW, GOAL_RATIO = 2, 2e-6, 1.2
MOST_GROWTH, LEVEL_MEMORY = 12, 1.2


def verdict(must: bool, goal: bool) -> str:
    return "MISSED" if not must else "Goal" if goal else "Must"


def growth_verdict(seconds: float, memory: float) -> str:
    """Of the ratios between a size and a tenth of it."""
    return verdict(max(seconds, memory) <= MOST_GROWTH, memory <= LEVEL_MEMORY)


@dataclass
class Figure:
    """One work through one interface. Times are in seconds."""

    interface: str
    work: str
    rows: int
    seconds: float
    graph: float
    coding: float
    is_text: bool
    megabytes: float
    is_right: bool
    start_up: float = 0
    """What a command takes however few the rows, as to open the model. The gap is taken without it."""
    tenth: "Figure | None" = None

    @property
    def net(self) -> float:
        return self.seconds - self.start_up

    @property
    def floor(self) -> float:
        return self.graph + self.coding * self.is_text

    @property
    def gap(self) -> float:
        return self.net / self.floor

    @property
    def is_judged(self) -> bool:
        return self.rows >= JUDGED_FROM_ROWS

    def _allows(self, seconds: float) -> bool:
        by_row = not self.is_text and seconds - self.floor <= MOST_SECONDS_A_ROW * self.rows
        return by_row or seconds <= MOST_RATIO * self.floor

    @property
    def speed(self) -> str:
        if not self.is_right:
            return "MISSED: a wrong answer"
        if not self.is_judged:
            return ""
        if not self._allows(self.net) and not self._allows(self.graph + self.coding):
            return "MISSED, as by the format alone"
        return verdict(self._allows(self.net), self.gap <= GOAL_RATIO)

    @property
    def growth(self) -> str:
        if self.tenth is None:
            return ""
        seconds, memory = self.seconds / self.tenth.seconds, self.megabytes / self.tenth.megabytes
        return f"{seconds:.1f}x, {memory:.1f}x: {growth_verdict(seconds, memory)}"

    @property
    def is_missed(self) -> bool:
        return "MISSED" in self.speed + self.growth


def print_ranked(figures: Sequence[Figure]) -> None:
    """The widest gap first. Works too small to be judged come last."""
    print_header(
        *("Interface", "Work", "Rows", "ms", "Graph ms", "Format ms", "Gap", "µs a row above", "Peak MB"),
        *("Speed", "Time and memory, to a tenth of the rows"),
    )
    for each in sorted(figures, key=lambda each: (not each.is_judged, -each.gap)):
        times = (f"{1e3 * seconds:.2f}" if seconds else "" for seconds in (each.net, each.graph, each.coding))
        above = f"{1e6 * (each.net - each.floor) / each.rows:.1f}"
        print_row(
            *(each.interface, each.work, f"{each.rows:,}", *times, f"{each.gap:.2f}", above),
            *(f"{each.megabytes:.0f}", each.speed, each.growth),
        )


def print_summary(figures: Sequence[Figure]) -> None:
    print_header(
        "Interface", "One row, ms", "Median gap", "Worst gap", "Worst work", "Musts met", "Goals met"
    )
    for interface, group in groupby(
        sorted(figures, key=lambda each: each.interface), lambda each: each.interface
    ):
        group = list(group)
        alone = [each.seconds for each in group if each.rows == 1]
        if judged := [each for each in group if each.is_judged]:
            worst = max(judged, key=lambda each: each.gap)
            print_row(
                interface,
                f"{1e3 * median(alone):.2f}" if alone else "",
                f"{median(each.gap for each in judged):.1f}",
                f"{worst.gap:.1f}",
                f"{worst.work}, {worst.rows:,}",
                f"{sum(not each.is_missed for each in judged)} of {len(judged)}",
                sum(each.speed == "Goal" for each in judged),
            )
