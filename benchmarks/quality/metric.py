"""One row of the quality table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..results import Targets

OURS = "Latentry"


@dataclass(frozen=True)
class Metric:
    """A measure of our model on some data, with the baselines' values and the bounds that it must keep."""

    name: str
    data: str
    ours: float
    baselines: Mapping[str, float] = field(default_factory=dict)
    min: float | None = None
    max: float | None = None
    spec: str = ".3f"  # the format of every number

    def cells(self, targets: Targets) -> tuple[str, ...]:
        """The table's cells, with our value checked against its bounds."""
        is_high_enough = self.min is None or self.ours >= self.min
        is_low_enough = self.max is None or self.ours <= self.max
        bounds = (("≥", self.min), ("≤", self.max))
        return (
            self.name,
            self.data,
            targets.check(f"{self.ours:{self.spec}}", is_high_enough and is_low_enough),
            ", ".join(f"{sign} {bound:{self.spec}}" for sign, bound in bounds if bound is not None),
            ", ".join(f"{name} {value:{self.spec}}" for name, value in self.baselines.items()),
        )


def split_ours(scores: Mapping[str, float]) -> tuple[float, dict[str, float]]:
    """Our score, which is under `OURS`, and the peers'."""
    return scores[OURS], {name: score for name, score in scores.items() if name != OURS}


def mean_of_runs(runs: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each named value over several runs."""
    runs = list(runs)
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
