"""A race: Latentry and a peer each fit the same images in a process of their own, and are timed.

Where the length of a fit has to be chosen, `stopping_point` chooses it on the validation images of
`fashion_splits`. The test images are only scored, after every choice has been made.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latentry.cli.background import COMMAND
from latentry.models import Store
from latentry.models.model import Model
from latentry.training import restore

from ..datasets import ImageSet, fashion
from ..processes import run_command
from ..results import Targets

HEADER = (
    "Method | Peer | Its fit | Our fit | Ratio | Target | Its command | Our command | Ratio"
    " | Test quality, ours / its | Peak MB, ours / its"
)
_VALIDATION_ROWS = 5000
_MEMORY_ALLOWANCE = 1000  # megabytes, on top of three times the data as float32
_PEERS = Path(__file__).with_name("peers")
# `latentry.training` sets up OpenMP, so it is imported before torch.
_CLI_WITHOUT_BFLOAT16 = """
import runpy, latentry.training, torch
torch.cpu._is_avx512_bf16_supported = lambda: False
runpy.run_module("latentry.cli", run_name="__main__")
"""


def fashion_splits() -> tuple[ImageSet, ImageSet, ImageSet]:
    """Fashion-MNIST's training, validation and test images. Validation is the end of its training set."""
    images, test = fashion()
    return images.take(slice(-_VALIDATION_ROWS)), images.take(slice(-_VALIDATION_ROWS, None)), test


def stopping_point(validation_loss: Callable[[Any], float], lengths: Sequence[Any], goal: float) -> Any:
    """The first of the rising `lengths` of a fit whose validation loss reaches `goal`, or else the last."""
    return next((length for length in lengths if validation_loss(length) <= goal), lengths[-1])


class Cost(NamedTuple):
    """What one side's fit cost."""

    fit_seconds: float
    command_seconds: float = 0  # the whole process, from start to exit
    megabytes: float = 0  # the process's peak
    options: str = ""


@dataclass(frozen=True)
class Runner:
    """Runs either side's fit in a scratch `folder`, and keeps the quickest of `repeats` runs."""

    folder: Path
    repeats: int
    allow_bfloat16: bool

    def save(self, name: str, images: np.ndarray) -> Path:
        """Write `images` to an `.npz` file that both sides can read."""
        np.savez(file := self.folder / f"{name}.npz", images=images)
        return file

    def fit_ours(self, data: Path, method: str, **options: Any) -> tuple[Cost, Model]:
        """Run `latentry train`. Only sizes and `epochs` belong in `options`; the rest are the defaults."""
        settings = [f"{name}={value}" for name, value in options.items()]
        program = COMMAND if self.allow_bfloat16 else (sys.executable, "-c", _CLI_WITHOUT_BFLOAT16)
        flags = [
            "--name=ours",
            f"--method={method}",
            "--json",
            "--fresh",
            "--promote=always",
            "--store=store",
        ]
        cost, _ = self._quickest([*program, "train", data, *flags, *(f"--set={each}" for each in settings)])
        return cost._replace(options=", ".join(settings)), Store(self.folder / "store").load("ours")

    def fit_peer(self, script: str, *arguments: object, python: str = sys.executable) -> tuple[Cost, dict]:
        """Run `peers/SCRIPT`, and return its cost and the JSON object that ends its output.

        That object has `fit_seconds`. Its `extra_seconds`, if any, were spent on the benchmark's behalf,
        in warming up or scoring, and are left out of the command's time.
        """
        return self._quickest([python, _PEERS / script, *arguments])

    def loss_by_epochs(
        self, loss: Callable[[Model], float], data: Path, method: str, **sizes: Any
    ) -> Callable[[float], float]:
        """A cached function from a number of epochs to the `loss` of our fit of that length.

        Each length is a separate fit, because our learning rate decays over the whole of a fit.
        """

        @cache
        def fit_and_score(epochs: float) -> float:
            value = loss(replace(self, repeats=1).fit_ours(data, method, **sizes, epochs=epochs)[1])
            print(f"{method}, {epochs:g} epochs: validation loss {value:.3f}", file=sys.stderr)
            return value

        return fit_and_score

    def torch_method(self, model: Model) -> Any:
        """The torch module of one of our fits, for the scores that need its weights."""
        return restore(self.folder / "store", model.manifest.reference).requires_grad_(False).method

    def _quickest(self, command: Sequence[object]) -> tuple[Cost, dict]:
        runs = []
        for _ in range(self.repeats):
            run = run_command(command, cwd=self.folder)
            report = json.loads("{" + f"\n{run.output}".rpartition("\n{")[2])
            command_seconds = run.seconds - report.get("extra_seconds", 0)
            runs.append((Cost(report["fit_seconds"], command_seconds, run.megabytes), report))
        return min(runs, key=lambda run: run[0].fit_seconds)


@dataclass(frozen=True)
class Result:
    """One row of the table."""

    title: str
    peer: str
    ours: Cost
    theirs: Cost
    quality: str  # both sides' scores, in words
    matches_quality: bool  # whether our fit is as good as the peer's, by the race's rule
    min_ratio: float | None = None  # the target for the peer's fit time over ours
    data_cells: int = 60_000 * 784

    def cells(self, targets: Targets) -> list[str]:
        """The cells under `HEADER`, checked against the targets for speed, quality and memory."""
        ours, theirs = self.ours, self.theirs
        ratio = theirs.fit_seconds / ours.fit_seconds
        commands, memory = ["", "", ""], ""
        if ours.command_seconds:
            commands = [f"{side.command_seconds:.1f} s" for side in (theirs, ours)]
            commands.append(f"{theirs.command_seconds / ours.command_seconds:.1f}x")
            max_megabytes = _MEMORY_ALLOWANCE + 3 * 4 * self.data_cells / 1e6
            memory = f"{targets.at_most(ours.megabytes, max_megabytes, ',.0f')} / {theirs.megabytes:,.0f}"
        return [
            self.title + (f" ({ours.options})" if ours.options else ""),
            self.peer,
            *(f"{side.fit_seconds:.2f} s" for side in (theirs, ours)),
            targets.check(f"{ratio:.1f}x", ratio >= (self.min_ratio or 0)),
            f"{self.min_ratio:g}x" if self.min_ratio else "",
            *commands,
            targets.check(self.quality, self.matches_quality),
            memory,
        ]
