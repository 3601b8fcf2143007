"""The compute budget: how many images go through a pretrained backbone, which may do only a few a second."""

import math
import time
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from ...models.runtime import affordable_rows
from ..data.examples import Examples
from ..data.splits import Split
from ..progress import Progress
from ..trainer.distributed import Ranks
from ..trainer.loop import Trainer
from .encoder import HubEncoder

# Seconds of one core, for a fit that has no time limit.
_TRAIN_SECONDS, _HEAD_SECONDS, _HELD_OUT_SECONDS, _FINETUNE_SECONDS = 300, 25, 8, 120
_TRAIN_SHARE, _HEAD_SHARE, _HELD_OUT_SHARE = 0.6, 0.2, 0.1  # of a time limit
_MIN_ROWS, _MIN_HELD_OUT = 16, 8
_GPU_CORES = 30  # the CPU cores that a GPU is taken to be worth
_STEP_SECONDS = 2  # the longest forward pass of a batch, whose activations must all be kept


class ComputeBudget(NamedTuple):
    """Chooses the rows that a backbone has time for, and encodes them."""

    backbone: HubEncoder
    device: torch.device
    time_limit: float | None
    progress: Progress
    ranks: Ranks

    def encode(self, split: Split, needs: Literal["sample", "labelled", "all"], values: np.ndarray) -> Split:
        """Cache the codes of as many rows as the method `needs` and time allows, and return their split."""
        train, held_out = (_labelled_first(split, rows) for rows in (split.train, split.held_out))
        needed = {"sample": 0, "labelled": split.is_labelled[train].sum(), "all": len(train)}[needs]
        wanted = needed if self.time_limit else min(needed, self._rows_in(_TRAIN_SECONDS))
        fewest = max(_MIN_ROWS, sum(len(target.classes) for target in split.targets))
        seconds = min(_HELD_OUT_SECONDS, _HELD_OUT_SHARE * (self.time_limit or math.inf))
        held_out = held_out[: max(_MIN_HELD_OUT, self._rows_in(seconds))]
        train = train[: max(fewest, wanted, self._rows_in(_HEAD_SECONDS))]

        self.backbone.to(self.device)
        train = train[: int(self.ranks.broadcast_number(self._encode_in_time(values, train, fewest)))]
        if self.device.type != "cpu":  # the metrics are computed on the CPU
            self._encode_in_time(values, held_out, len(held_out))
        self.backbone.cpu()
        if len(train) < needed:
            self.progress.note(
                f"The backbone had time for {len(train):,} of the {needed:,} images to learn from; for more, "
                "pass a longer --time-limit, or store the backbone with a smaller side."
            )
        return split._replace(train=np.sort(train), held_out=held_out)

    def _rows_in(self, seconds: float) -> int:
        return affordable_rows(self.backbone.cost, seconds * (1 if self.device.type == "cpu" else _GPU_CORES))

    def _encode_in_time(self, values: np.ndarray, rows: np.ndarray, fewest: int) -> int:
        """Encode `rows` in order until the time is up, and return how many that was."""
        end = time.perf_counter() + _TRAIN_SHARE * (self.time_limit or math.inf)
        step = min(256, max(4, self._rows_in(0.5)))
        for start in range(0, len(rows), step):
            if start >= fewest and time.perf_counter() > end:
                return start
            self.progress.update("encode", start / len(rows), None)
            inputs = torch.as_tensor(values[rows[start : start + step]], device=self.device)
            self.backbone.encode(self.backbone.kind.cells(inputs))
        return len(rows)


def limit_finetuning(backbone: HubEncoder, options: Any, steps: int, trainer: Trainer) -> tuple[Any, int]:
    """Lower the options' batch size, and the default `steps`, to what fine-tuning `backbone` can afford."""
    size = min(options.batch_size, max(4, affordable_rows(backbone.cost, _STEP_SECONDS)))
    if not trainer.time_limit:
        cores = 1 if trainer.examples.device.type == "cpu" else _GPU_CORES
        steps = min(steps, max(10, affordable_rows(3 * backbone.cost, _FINETUNE_SECONDS * cores) // size))
    return options.updated(batch_size=size), steps


def sample_for_heads(backbone: HubEncoder, examples: Examples, time_limit: float) -> Examples:
    """As many of `examples` as a fine-tuned backbone, whose cache is empty, has time to encode again."""
    seconds = min(_HEAD_SECONDS, _HEAD_SHARE * time_limit)
    return examples.sample(max(_MIN_ROWS, affordable_rows(backbone.cost, seconds)))


def _labelled_first(split: Split, rows: np.ndarray) -> np.ndarray:
    """Shuffle `rows`, but put an example of each class first and the unlabelled ones last."""
    rows = rows[torch.randperm(len(rows)).numpy()]
    rank = np.where(split.is_labelled[rows], 1, 2)
    for target, column in zip(split.targets, split.labels.T, strict=True):
        if target.classes:
            classes, firsts = np.unique(column[rows], return_index=True)
            rank[firsts[~np.isnan(classes)]] = 0
    return rows[rank.argsort(kind="stable")]
