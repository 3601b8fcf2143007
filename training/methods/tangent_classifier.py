"""Rifai et al. (2011): a classifier that must not change along the tangents of a contractive encoder."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from ...api.errors import InvalidOption
from ..hub.encoder import backbone_in
from ..layers.jacobians import leading_tangents
from ..options import Auto, Count, auto, option
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, ReferenceSet, Trainer
from .transfer import Finetune, Transfer, TransferOptions

_MAX_TANGENTS = 16
_IMAGE_STEP, _TABLE_STEP = 0.4, 0.15  # a table's leading tangents often cross from one class to the next
_ATLAS_ROWS, _ATLAS_VALUES = 5000, 2**26  # the atlas is the paper's name for the rows' tangents
_CHUNK_VALUES = 2**17  # features; a chunk's Jacobians are up to 64 times that
_ATLAS_SHARE = 0.25  # of a time limit


class TangentClassifierOptions(TransferOptions):
    """The options of `tangent-classifier`."""

    finetune: Finetune = True
    tangents: Count | Auto = auto(
        "The singular vectors at each row; auto is half of the code size, up to 16."
    )
    tangent_weight: float = option(
        1.0, "The weight β of a prediction's change along the tangents.", ge=0, le=1e4
    )
    tangent_step: Annotated[float, Field(gt=0, le=10)] | Auto = auto(
        "The step along them, as a share of a row's length; auto is 0.4, or 0.15 for a table."
    )


class TangentClassifier(Transfer):
    """A classifier for few labels, which is steady along the tangents that a contractive encoder found."""

    Options = TangentClassifierOptions
    needs_source = True
    atlas: tuple[Examples, Tensor] | None = None  # in a fit: rows, and tangents `(rows, tangents, width)`

    def __init__(self, options: TangentClassifierOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if not isinstance(self.source, NeuralMethod) or backbone_in(self):
            raise InvalidOption(
                "The model of --from gives no tangents, which are the slopes of a small trained network; "
                "make one with --method contractive-ae, or use --method transfer."
            )
        if not all(target.classes for target in self.targets.columns):
            raise InvalidOption(
                "A number changes along the tangents, so every --label must hold classes; "
                "pass --kind COLUMN=category, or use --method transfer."
            )

    @classmethod
    def resolve_options(cls, options: TangentClassifierOptions, examples: Examples) -> Any:
        resolved = super().resolve_options(options, examples)
        rank = min(resolved.latent, examples.kind.width)
        step = _IMAGE_STEP if examples.kind.shape else _TABLE_STEP
        resolved = resolved.with_auto(tangents=max(1, min(_MAX_TANGENTS, rank // 2)), tangent_step=step)
        if resolved.tangents > rank:
            raise InvalidOption(
                f"The option tangents={options.tangents} is more than the {rank} that the model of --from "
                "has; ask for fewer."
            )
        return resolved

    def refit(self, trainer: Trainer, reference: ReferenceSet) -> None:
        self._build_atlas(trainer)  # before the encoder takes the earlier version's fine-tuned weights
        super().refit(trainer, reference)

    def fit(self, trainer: Trainer) -> None:
        self._build_atlas(trainer)
        self.fit_head(trainer, share=0.15)
        if self.is_frozen:
            labelled, objective = trainer.examples.labelled(), Objective(self.head.parameters(), self.loss)
            steps = self.backbone.steps(len(labelled), self.options.batch_size)
            trainer.train(self.options, objective, steps=steps, examples=labelled)
        else:
            self.fit_whole(trainer)
        self.atlas = None

    def _build_atlas(self, trainer: Trainer) -> None:
        """Find the tangents of as many rows, labelled or not, as there is room and time for."""
        if self.atlas or not self.options.tangent_weight:
            return
        count, width, examples = self.options.tangents, self.kind.width, trainer.examples
        rows = torch.randperm(len(examples))[: max(1, min(_ATLAS_ROWS, _ATLAS_VALUES // (count * width)))]
        chunks = rows.split(max(1, _CHUNK_VALUES // max(width, 256)))
        in_time = zip(trainer.schedule(len(chunks), _ATLAS_SHARE), chunks, strict=False)
        tangents = [leading_tangents(self.encode, examples.cells(at), count).half() for _, at in in_time]
        self.atlas = examples.take(torch.cat(chunks[: len(tangents)])), torch.cat(tangents)

    def loss(self, batch: Batch) -> Tensor:
        if self.atlas is None:
            return super().loss(batch)
        (examples, tangents), options = self.atlas, self.options
        index = torch.randint(len(examples), (options.batch_size,))
        cells, basis = examples.cells(index), tangents[index].float()  # (rows, tangents, width)
        # Σᵤ ‖∂o/∂x · u‖², as a finite difference along a random mixture of the tangents u.
        length = options.tangent_step * (cells.variance / options.tangents).sqrt()
        step = (length * torch.randn_like(basis[:, :, :1]) * basis).sum(1)
        moved = self.head(self.encode(Cells(cells.masked(cells.features + step), cells.observed)))
        with torch.no_grad():
            unmoved = self.head(self.encode(cells))
        return super().loss(batch) + options.tangent_weight * self.targets.distillation_loss(moved, unmoved)
