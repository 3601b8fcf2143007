"""How large a student is, where its options leave that open."""

import math
from itertools import pairwise
from typing import Any

from .kinds import DataKind
from .teacher import Teacher

_SHARE = 0.15  # of the teacher's multiply-adds
_SURROGATE = [128, 128, 128]
_LAST_SIDE = 4  # of the last feature map
_FIRST_CHANNELS = (32, 24, 16, 8)
_WIDEST = 128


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
