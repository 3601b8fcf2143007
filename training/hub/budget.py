"""How many images go through a pretrained backbone, which may manage only a few a second."""

import time
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import nn

from ...models.backbones import affordable
from ..data.splits import Split
from ..progress import Progress
from ..trainer.distributed import Ranks
from ..trainer.loop import Trainer
from .encoder import HubEncoder, backbone_in

# Seconds of one core, for a fit that has no time limit.
_LEARNING, HEADS, _HELD_OUT, _TUNING = 300, 25, 8, 120
_LEARNING_SHARE, _HELD_OUT_SHARE = 0.6, 0.1  # of a time limit
_FEWEST_ROWS, _FEWEST_HELD_OUT = 16, 8
_GPU = 30  # cores
_STEP_SECONDS = 2  # of a batch's way forward, whose activations must all be kept


class ComputeBudget(NamedTuple):
    backbone: HubEncoder
    needs: Literal["a sample", "the labelled", "all"]  # of the rows, to learn from
    device: torch.device
    time_limit: float | None

    def applied(self, lessons: Split, values: np.ndarray, progress: Progress, ranks: Ranks) -> Split:
        """`lessons` with the rows that there is time for, whose codes the backbone then knows."""
        kept, held = (_labelled_first(lessons, rows) for rows in (lessons.kept, lessons.held))
        needed = {"a sample": 0, "the labelled": lessons.is_labelled[kept].sum(), "all": len(kept)}[
            self.needs
        ]
        wanted = needed if self.time_limit else min(needed, self._rows(_LEARNING))
        fewest = max(_FEWEST_ROWS, sum(len(target.classes) for target in lessons.targets))
        seconds = min(_HELD_OUT, _HELD_OUT_SHARE * (self.time_limit or np.inf))
        held = held[: max(_FEWEST_HELD_OUT, self._rows(seconds))]
        kept = kept[: max(fewest, wanted, self._rows(HEADS))]

        self.backbone.to(self.device)
        kept = kept[: int(ranks.leaders_number(self._encoded(values, kept, fewest, progress)))]
        if self.device.type != "cpu":  # the metrics are worked out on the CPU
            self._encoded(values, held, len(held), progress)
        self.backbone.cpu()
        if len(kept) < needed:
            progress.note(
                f"The backbone had time for {len(kept):,} of the {needed:,} images to learn from; for more, "
                "pass a longer --time-limit, or store the backbone with a smaller side."
            )
        return lessons._replace(kept=np.sort(kept), held=held)

    def _rows(self, seconds: float) -> int:
        return affordable(self.backbone.cost, seconds * (1 if self.device.type == "cpu" else _GPU))

    def _encoded(self, values: np.ndarray, rows: np.ndarray, fewest: int, progress: Progress) -> int:
        """Encode `rows` in turn until the time is up, and return how many that was."""
        end = time.perf_counter() + _LEARNING_SHARE * (self.time_limit or np.inf)
        step = min(256, max(4, self._rows(0.5)))
        for start in range(0, len(rows), step):
            if start >= fewest and time.perf_counter() > end:
                return start
            progress.update("encode", start / len(rows), None)
            inputs = torch.as_tensor(values[rows[start : start + step]], device=self.device)
            self.backbone.encode(self.backbone.kind.cells(inputs))
        return len(rows)


def affordable_descent(method: nn.Module, options: Any, steps: int, trainer: Trainer) -> tuple[Any, int]:
    """The options and the default steps of a descent through all of `method`."""
    if (backbone := backbone_in(method)) is None:
        return options, steps
    size = min(options.batch_size, max(4, affordable(backbone.cost, _STEP_SECONDS)))
    cores = 1 if trainer.examples.device.type == "cpu" else _GPU
    most = steps if trainer.time_limit else max(10, affordable(3 * backbone.cost, _TUNING * cores) // size)
    return options.model_copy(update={"batch_size": size}), min(steps, most)


def _labelled_first(lessons: Split, rows: np.ndarray) -> np.ndarray:
    """`rows` in a random order, but for an example of each class first, and the unlabelled ones last."""
    rows = rows[torch.randperm(len(rows)).numpy()]
    rank = np.where(lessons.is_labelled[rows], 1, 2)
    for column in _class_columns(lessons):
        classes, firsts = np.unique(column[rows], return_index=True)
        rank[firsts[~np.isnan(classes)]] = 0
    return rows[rank.argsort(kind="stable")]


def _class_columns(lessons: Split) -> Iterable[np.ndarray]:
    return (
        column for target, column in zip(lessons.targets, lessons.labels.T, strict=True) if target.classes
    )
