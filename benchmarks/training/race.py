"""Both sides of a race, each in a process of its own, and the line that compares them."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latentry.models import Store
from latentry.models.model import Model

from ..workbench import ENVIRONMENT

_HERE = Path(__file__).parent
_MEMORY_ALLOWANCE = 1000  # megabytes, beside three times the data as float32


class Side(NamedTuple):
    """What one fit cost."""

    seconds: float  # the fit alone
    command_seconds: float = 0
    megabytes: float = 0  # the process's peak
    settings: str = ""


@dataclass(frozen=True)
class Track:
    folder: Path  # scratch
    bfloat16: bool  # whether we may use it, where the processor has it
    repeats: int  # each side's best time counts

    def saved(self, name: str, **arrays: np.ndarray) -> Path:
        """An `.npz` for either side to read."""
        if not (file := self.folder / f"{name}.npz").exists():
            np.savez(file, **arrays)  # pyright: ignore[reportArgumentType]
        return file

    def ours(self, data: Path, method: str, **options: Any) -> tuple[Side, Model]:
        """`latentry train` with the default recipe. Only sizes and `epochs` belong in `options`."""
        settings = [f"{name}={value}" for name, value in options.items()]
        command = [
            "train",
            data,
            "--name=racer",
            f"--method={method}",
            "--json",
            "--fresh",
            "--promote=always",
        ]
        command += [f"--store={self.folder / 'store'}", *(f"--set={setting}" for setting in settings)]
        script = [sys.executable, _HERE / "measured.py", *([] if self.bfloat16 else ["--no-bfloat16"])]
        side = self._best([*script, "latentry.cli", *command], "fit_seconds")[0]
        return side._replace(settings=", ".join(settings)), Store(self.folder / "store").load("racer")

    def ours_to(
        self, is_good: Callable[[Model], bool], epochs: Iterable[float], data: Path, method: str, **sizes: Any
    ) -> tuple[Side, Model]:
        """The run with the fewest of `epochs` whose model `is_good`, or else the last."""
        runs = (self.ours(data, method, **sizes, epochs=count) for count in epochs)
        run = next(runs)
        while not is_good(run[1]) and (longer := next(runs, None)):
            run = longer
        return run

    def theirs(self, script: str, *arguments: object, python: str = sys.executable) -> tuple[Side, dict]:
        """Run `peers/SCRIPT`, whose output ends in a JSON object with the fit's `seconds`."""
        return self._best([python, _HERE / "measured.py", _HERE / "peers" / script, *arguments], "seconds")

    def _best(self, command: Sequence[object], field: str) -> tuple[Side, dict]:
        runs = []
        for _ in range(self.repeats):
            begun = time.perf_counter()
            done = subprocess.run(
                list(map(str, command)), env=ENVIRONMENT, capture_output=True, text=True, cwd=self.folder
            )
            if done.returncode:
                sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
            output, _, peak = f"\n{done.stdout}".rstrip().rpartition("\n")
            facts, megabytes = json.loads(output[output.rindex("\n{") :]), float(peak)
            runs.append((Side(facts[field], time.perf_counter() - begun, megabytes), facts))
        return min(runs, key=lambda run: run[0].seconds)


@dataclass(frozen=True)
class Race:
    work: str
    peer: str
    ours: Side
    theirs: Side
    quality: str  # ours against theirs, in words
    is_equal: bool  # whether ours is as good, by the race's rule
    must: float | None  # the least ratio
    data_cells: int = 60_000 * 784

    TITLES = (
        "Work",
        "Beside",
        "Its fit",
        "Ours",
        "Ratio",
        "Target",
        "Quality",
        "Command",
        "Peak, ours / its",
    )

    @property
    def ratio(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    @property
    def is_met(self) -> bool:
        is_lean = self.ours.megabytes <= _MEMORY_ALLOWANCE + 3 * 4 * self.data_cells / 1e6
        return is_lean and (self.must is None or (self.is_equal and self.ratio >= self.must))

    def cells(self) -> tuple[str, ...]:
        ours, theirs = self.ours, self.theirs
        return (
            self.work + (f" ({ours.settings})" if ours.settings else ""),
            self.peer,
            f"{theirs.seconds:.2f} s",
            f"{ours.seconds:.2f} s",
            f"{self.ratio:.1f}x" + ("" if self.is_met else " **missed**"),
            f"{self.must:g}x" if self.must else "",
            self.quality,
            f"{ours.command_seconds:.1f} s" if ours.command_seconds else "",
            f"{ours.megabytes:,.0f} / {theirs.megabytes:,.0f} MB" if ours.megabytes else "",
        )
