"""One line of the benchmark's table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Figure:
    measure: str
    table: str
    ours: float
    beside: Mapping[str, float] = field(default_factory=dict)
    least: float | None = None
    most: float | None = None
    style: str = ".3f"

    @property
    def is_met(self) -> bool:
        return (self.least is None or self.ours >= self.least) and (
            self.most is None or self.ours <= self.most
        )

    def cells(self) -> tuple[str, ...]:
        bounds = (("≥", self.least), ("≤", self.most))
        return (
            self.measure,
            self.table,
            f"{self.ours:{self.style}}" + ("" if self.is_met else " **missed**"),
            ", ".join(f"{sign} {bound:{self.style}}" for sign, bound in bounds if bound is not None),
            ", ".join(f"{name} {value:{self.style}}" for name, value in self.beside.items()),
        )


def means(runs: Iterable[Mapping[str, float]]) -> dict[str, float]:
    runs = list(runs)
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
