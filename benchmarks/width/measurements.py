"""The measurements of the operations, their verdicts against the targets, and their tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from ..results import print_header, print_row

JUDGED_FROM_ROWS = 1000
MAX_RATIO, MAX_SECONDS_PER_ROW, GOAL_RATIO = 2, 2e-6, 1.2
MAX_GROWTH, GOAL_MEMORY_GROWTH = 12, 1.2


def verdict(must: bool, goal: bool) -> str:
    """The name of the strictest target that was met."""
    return "MISSED" if not must else "Goal" if goal else "Must"


def growth_verdict(seconds: float, memory: float) -> str:
    """The verdict on how many times the time and the memory grow with ten times the rows."""
    return verdict(max(seconds, memory) <= MAX_GROWTH, memory <= GOAL_MEMORY_GROWTH)


@dataclass
class Measurement:
    """One workload through one interface. Times are in seconds."""

    interface: str
    workload: str
    rows: int
    seconds: float
    graph: float  # the bare graph's time
    codec: float  # the fastest libraries' time to parse the request and write the reply
    is_text: bool  # whether `codec` is part of the floor
    megabytes: float
    is_correct: bool
    start_up: float = 0  # a command's fixed cost, such as opening the model, which the gap leaves out
    tenth: "Measurement | None" = None  # the same workload on a tenth of the rows

    @property
    def net(self) -> float:
        """The time without start-up."""
        return self.seconds - self.start_up

    @property
    def floor(self) -> float:
        """The least time that the workload could take."""
        return self.graph + self.codec * self.is_text

    @property
    def gap(self) -> float:
        """The net time over the floor."""
        return self.net / self.floor

    @property
    def is_judged(self) -> bool:
        """Whether there are enough rows for the speed targets to apply."""
        return self.rows >= JUDGED_FROM_ROWS

    def _meets_must(self, seconds: float) -> bool:
        by_row = not self.is_text and seconds - self.floor <= MAX_SECONDS_PER_ROW * self.rows
        return by_row or seconds <= MAX_RATIO * self.floor

    @property
    def speed_verdict(self) -> str:
        """The verdict on the time. It says if the format alone would miss the Must."""
        if not self.is_correct:
            return "MISSED: a wrong answer"
        if not self.is_judged:
            return ""
        if not self._meets_must(self.net) and not self._meets_must(self.graph + self.codec):
            return "MISSED, as by the format alone"
        return verdict(self._meets_must(self.net), self.gap <= GOAL_RATIO)

    @property
    def growth_summary(self) -> str:
        """The growth in time and memory from a tenth of the rows, with its verdict."""
        if self.tenth is None:
            return ""
        seconds, memory = self.seconds / self.tenth.seconds, self.megabytes / self.tenth.megabytes
        return f"{seconds:.1f}x, {memory:.1f}x: {growth_verdict(seconds, memory)}"

    @property
    def is_missed(self) -> bool:
        """Whether any Must was missed."""
        return "MISSED" in self.speed_verdict + self.growth_summary


def print_ranked(measurements: Sequence[Measurement]) -> None:
    """Print every measurement, the widest gap first. Those too small to be judged come last."""
    print_header(
        "Interface | Workload | Rows | ms | Graph ms | Format ms | Gap | µs a row above | Peak MB | Speed"
        " | Time and memory, to a tenth of the rows"
    )
    for each in sorted(measurements, key=lambda each: (not each.is_judged, -each.gap)):
        times = (f"{1e3 * seconds:.2f}" if seconds else "" for seconds in (each.net, each.graph, each.codec))
        above = f"{1e6 * (each.net - each.floor) / each.rows:.1f}"
        print_row(
            *(each.interface, each.workload, f"{each.rows:,}", *times, f"{each.gap:.2f}", above),
            *(f"{each.megabytes:.0f}", each.speed_verdict, each.growth_summary),
        )


def print_summary(measurements: Sequence[Measurement]) -> None:
    """Print a row for each interface."""
    print_header("Interface | One row, ms | Median gap | Worst gap | Worst workload | Musts met | Goals met")
    for interface, group in groupby(
        sorted(measurements, key=lambda each: each.interface), lambda each: each.interface
    ):
        group = list(group)
        one_row = [each.seconds for each in group if each.rows == 1]
        if judged := [each for each in group if each.is_judged]:
            worst = max(judged, key=lambda each: each.gap)
            print_row(
                interface,
                f"{1e3 * median(one_row):.2f}" if one_row else "",
                f"{median(each.gap for each in judged):.1f}",
                f"{worst.gap:.1f}",
                f"{worst.workload}, {worst.rows:,}",
                f"{sum(not each.is_missed for each in judged)} of {len(judged)}",
                sum(each.speed_verdict == "Goal" for each in judged),
            )
