"""Doersch, Gupta and Efros (2015): from two patches, tell which of 8 places one has beside the other."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...api.errors import InvalidInput
from ..features import DataKind
from ..layers.backbones import mlp
from ..options import Auto, BatchSize, Count, LearningRate, auto, option
from .base import Batch, Cells, Examples, ModelContext, Trainer
from .self_supervised import SelfSupervised, SelfSupervisedOptions

_TILES = 4  # along each side of a served image
_SMALLEST_SIDE = 2
_NEAR_CHANCE = 0.95  # of the loss of a random guess
# A block of 2x2 patches, in reading order, holds a pair for each position: up and left, up, and so on.
_FIRST, _SECOND = [3, 2, 2, 1, 2, 1, 1, 0], [0, 0, 1, 0, 3, 2, 3, 3]


class ContextPredictionOptions(SelfSupervisedOptions):
    """The options of `context-prediction`."""

    latent: Count | Auto = auto("The code size, shared among 16 patches; auto is 256.")
    batch_size: BatchSize = 64
    learning_rate: LearningRate = 4e-3
    gap: float = option(0.25, "The mean space between patches, in patches.", ge=0, le=0.5)
    jitter: float = option(0.12, "How far each patch may stray, in patches.", ge=0, le=0.25)


class ContextPrediction(SelfSupervised):
    """An encoder of image patches, trained to tell where one patch lies beside another."""

    Options = ContextPredictionOptions
    data = ("image",)

    def __init__(self, options: ContextPredictionOptions, context: ModelContext) -> None:
        assert context.kind.shape is not None
        self.shape = context.kind.shape
        self.patch = [self.input_side(side) for side in self.shape[:2]]
        self.patch_code_size = math.ceil(int(options.latent) / _TILES**2)
        super().__init__(options, context)
        self.classifier = mlp([2 * self.patch_code_size, 256, len(_FIRST)])

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        if examples.kind.shape and min(examples.kind.shape[:2]) < _SMALLEST_SIDE:
            raise InvalidInput(
                "Images that are one pixel high or wide have no 8 places; use --method simclr."
            )
        return super().resolve_options(options, examples)

    @staticmethod
    def input_side(side: int) -> int:
        return max(1, side // 3)

    def build_encoder(self) -> nn.Sequential:
        patches = DataKind()
        patches.shape = (self.patch[0], self.patch[1], self.shape[2])
        patches.width = math.prod(patches.shape)
        return replace(self.backbone, kind=patches).encoder(self.patch_code_size)

    def encode(self, cells: Cells) -> Tensor:
        """The codes of 4x4 patches that cover the image, side by side."""
        images, (tall, wide) = self._images(cells), self.patch
        tops, lefts = (
            [round(tile * (side - patch) / (_TILES - 1)) for tile in range(_TILES)]
            for side, patch in zip(self.shape[:2], self.patch, strict=True)
        )
        patches = [images[:, top : top + tall, left : left + wide] for top in tops for left in lefts]
        codes = self.encoder(torch.stack(patches, 1).reshape(-1, tall * wide * self.shape[2]))
        # Patches go last, so that a code size which 16 does not divide still leaves out none of them.
        return codes.view(-1, _TILES**2, self.patch_code_size).transpose(1, 2).flatten(1)[:, : self.code_size]

    def fit(self, trainer: Trainer) -> None:
        super().fit(trainer)
        if min(trainer.curve) > _NEAR_CHANCE * math.log(len(_FIRST)):
            trainer.progress.note(
                "Warning: it tells where a patch lies hardly better than chance, so its codes have learned "
                "little; train for longer, or if the images have no layout, use --method simclr."
            )

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(*self._position_logits(batch.cells))

    def measure(self, held_out: Cells) -> dict[str, Any]:
        logits, positions = self._position_logits(held_out.take(slice(1000)))
        return {"position_accuracy": (logits.argmax(1) == positions).float().mean()}

    def _position_logits(self, cells: Cells) -> tuple[Tensor, Tensor]:
        """The logits `(8 * rows, 8)` of 8 pairs from each image, and their true positions."""
        rows, device = len(cells.features), cells.features.device
        tops, lefts = (self._starts(rows, axis).to(device) for axis in (0, 1))
        windows = self._images(cells).unfold(1, self.patch[0], 1).unfold(2, self.patch[1], 1)
        patches = windows[torch.arange(rows, device=device)[:, None], tops, lefts]  # (rows, 4, C, h, w)
        codes = self.encoder(patches.permute(0, 1, 3, 4, 2).reshape(4 * rows, -1)).view(rows, 4, -1)
        logits = self.classifier(torch.cat([codes[:, _FIRST], codes[:, _SECOND]], 2))
        return logits.flatten(0, 1), torch.arange(len(_FIRST), device=device).repeat(rows)

    def _starts(self, rows: int, axis: int) -> Tensor:
        """Where a block's patches begin, `(rows, 4)`. Gap and jitter stop edges from revealing the answer."""
        side, patch = self.shape[axis], self.patch[axis]
        gap, jitter = int(self.options.gap * patch), round(self.options.jitter * patch)
        block = torch.randint(side - 2 * patch - gap - jitter + 1, (rows, 1))
        is_far = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 1]][axis])
        return block + is_far * (patch + gap) + torch.randint(jitter + 1, (rows, 4))

    def _images(self, cells: Cells) -> Tensor:
        """`(rows, H, W, C)`, with the mean image put back: its trace would reveal a patch's position."""
        black = self.kind.black_features(cells.features[:1])
        assert black is not None
        return (cells.features - (black - black.mean())).view(-1, *self.shape)
