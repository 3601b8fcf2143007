"""The parts of a student: how large it is, the rows that it is taught on, and the layers that answer."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...models.backbones import affordable
from ..data.examples import UNLABELLED, Examples
from ..features import DataKind
from ..teacher import Teacher
from ..trainer.loop import Trainer
from .backbones import mlp

_SHARE = 0.15  # of the teacher's multiply-adds
_SURROGATE = [128, 128, 128]
_LAST_SIDE = 4  # of the last feature map
_FIRST_CHANNELS = (32, 24, 16, 8)
_WIDEST = 128
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 4000, 40_000, 60_000
_ROWS_FOR_EACH = 25  # the most that are made from one given row
_ASKING_SECONDS, _ASKING_SHARE = 15, 0.25  # for the teacher's answers; and of a time limit
_CELL_COST = 2000  # of making and copying a cell, in multiply-adds
_DENSITY_ROWS, _DENSITY_CELLS = 4000, 2**24


class Answer(nn.Module):
    """Reads the trunk, and beside it the codes, from which a teacher's own heads work."""

    def __init__(self, hidden: int, latent: int, width: int) -> None:
        super().__init__()
        self.direct, self.from_codes = nn.Linear(hidden, width), mlp([latent, 64, width], nn.SiLU)

    def forward(self, hidden: Tensor, codes: Tensor) -> Tensor:
        return self.direct(hidden) + self.from_codes(codes)


def lessons(
    options: Any, trainer: Trainer, teacher: Teacher, is_slow: bool
) -> tuple[Examples, dict[str, Tensor]]:
    """The rows to learn from, given and made, and the teacher's answers for them."""
    asked, made = _row_counts(options, trainer, teacher, is_slow)
    given = trainer.examples.take(torch.randperm(len(trainer.examples))[:asked])
    examples = teacher.extended(given, made, options.flips)
    on_the_cpu = replace(examples, kind=teacher.kind, device=torch.device("cpu"))
    chunks = [teacher.answers(cells, options.decoder) for cells in on_the_cpu.chunks()]
    taught = {name: torch.cat([own[name] for own in chunks]).to(examples.device) for name in chunks[0]}
    return examples, taught


def teachers_rows(teacher: Teacher, kind: DataKind, classes: int) -> Examples:
    """Enough generated rows to fit a density to, as many of each class."""
    count = max(min(_DENSITY_ROWS, max(64, _DENSITY_CELLS // kind.width)), 50 * classes)
    asked = torch.arange(count) % classes if classes else torch.full((count,), UNLABELLED)
    return Examples.of(kind, teacher.generated(asked), asked)


def _row_counts(options: Any, trainer: Trainer, teacher: Teacher, is_slow: bool) -> tuple[int, int]:
    """How many of the given rows to ask the teacher about, and how many more to make.

    If it `is_slow`, the given rows have been rationed and answered already.
    """
    limit, given = trainer.time_limit, min(len(trainer.examples), _MOST_ROWS)
    cost = teacher.cost + _CELL_COST * trainer.examples.kind.width
    most = max(256, affordable(cost, _ASKING_SHARE * limit if limit else _ASKING_SECONDS))
    given = min(given, most) if limit and not is_slow else given
    if options.generated != "auto":
        return given, options.generated
    wanted = min(_ENOUGH_ROWS, most, given + max(_FEWEST_ROWS, _ROWS_FOR_EACH * given))
    return given, 0 if is_slow else max(0, wanted - given)


def student_sizes(options: Any, kind: DataKind, teacher: Teacher | None) -> dict[str, Any]:
    """The options `backbone` and `hidden`. With neither, a student has half the usual widths."""
    if options.hidden != "auto":
        return {}
    if kind.shape is None:
        return {} if teacher else {"hidden": _SURROGATE}
    if teacher is None or options.backbone == "mlp":
        return {}
    latent, budget = teacher.sizes()["latent"], _SHARE * teacher.cost
    stages = max(2, math.ceil(math.log2(max(kind.shape[:2]) / _LAST_SIDE)))
    ladder = [[min(_WIDEST, first * 2**stage) for stage in range(stages)] for first in _FIRST_CHANNELS]
    fitting = [channels for channels in ladder if _cost(kind.shape, channels, latent) <= budget]
    if fitting or options.backbone == "conv":
        return {"backbone": "conv", "hidden": (fitting or ladder[-1:])[0]}
    return {}


def _cost(shape: tuple[int, int, int], channels: list[int], latent: int) -> int:
    """Of convolutions of 3x3 with a stride of 2, and a dense layer."""
    height, width, cost = *shape[:2], 0
    for before, after in pairwise([shape[2], *channels]):
        height, width = math.ceil(height / 2), math.ceil(width / 2)
        cost += height * width * 9 * before * after
    return cost + height * width * channels[-1] * latent
