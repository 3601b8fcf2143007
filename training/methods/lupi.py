"""Privileged information (Vapnik and Izmailov, 2015), learned by distillation (Lopez-Paz et al., 2016).

A teacher a* reads columns x* that callers will not have. The student a, which is served, lowers

    (1 - λ) L(a(x), y) + λ L(a(x), a*(x, x*))
"""

from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ...api.errors import InvalidOption
from ..latent_model import ENCODING
from ..layers.backbones import mlp
from ..layers.targets import Readout, squared_weights
from ..options import Auto, EncoderOptions, auto, option
from ..trainer.early_stopping import train_with_early_stopping
from .base import Batch, Cells, Examples, ModelContext, NeuralMethod, Objective, Trainer

_LABELS_FOR_LAYERS = 10  # with fewer labels for each feature, the model is linear
_LINEAR_RATE = 12  # times `learning_rate`
_LINEAR_STEPS = 300
_SUMMARY_SIZE = 16  # the size to which a teacher with hidden layers encodes the ordinary inputs
# The weights of ‖w‖² beside the summed loss: the teacher's two sorts of input, and the student's.
_RIDGE, _ORDINARY_RIDGE, _STUDENT_RIDGE = 1.5, 40.0, 0.7


class LUPIOptions(EncoderOptions):
    """The options of `lupi`."""

    privileged: str | None = option(
        None, "The columns that only the teacher sees, with commas between. Required."
    )
    training: Literal["teacher-first", "joint", "separate"] = option(
        "teacher-first", "When the two learn; a separate student is not taught."
    )
    teacher_inputs: Literal["all", "privileged"] = option(
        "all", "Whether the teacher also sees what the student does."
    )
    imitation: float = option(0.8, "λ: the weight of the teacher's answers, against the labels'.", ge=0, le=1)
    temperature: float = option(1.0, "T, which softens those answers.", ge=0.1, le=100)
    linear: bool | Auto = auto("No hidden layers; auto is for a table with under 10 labels a feature.")


class LUPI(NeuralMethod):
    """A predictor that is taught by one that sees privileged columns, and is served without them."""

    Options = LUPIOptions
    operations = (*ENCODING, "predict")
    uses_labels = "always"

    def __init__(self, options: LUPIOptions, context: ModelContext) -> None:
        super().__init__(options, context)
        if options.linear:
            self.backbone = replace(self.backbone, hidden=(), conv=False)
        self.encoder = self.backbone.encoder(self.code_size)
        self.head = Readout(self.code_size, self.targets.widths)
        self._teachers: list[_PrivilegedTeacher] = []  # in a list, so that it is neither stored nor served
        self._metrics: dict[str, Any] = {}

    @classmethod
    def resolve_options(cls, options: Any, examples: Examples) -> Any:
        is_sized = options.hidden != "auto" or options.backbone == "conv"
        if options.linear is True and is_sized:
            raise InvalidOption("A linear model has no hidden layers; leave out hidden and backbone=conv.")
        has_few_labels = len(examples.labelled()) < _LABELS_FOR_LAYERS * examples.kind.width
        options = options.with_auto(linear=has_few_labels and not is_sized and not examples.kind.shape)
        return super().resolve_options(options, examples)

    def fit(self, trainer: Trainer) -> None:
        options, examples = self.options, trainer.examples
        teacher = _PrivilegedTeacher(self, examples).to(examples.device)
        self._teachers = [teacher]
        labelled = examples.labelled()
        # Labels may be rare among the rows, so the hard loss draws batches of its own.
        known = None if len(labelled) == len(examples) else labelled.batches(options.batch_size)

        def student(batch: Batch) -> Tensor:
            return self.head(self.encode(batch.cells))

        def untaught_loss(batch: Batch) -> Tensor:
            return self.targets.loss(student(batch), batch.labels) + self._penalty() / len(labelled)

        def teacher_loss(batch: Batch) -> Tensor:
            return self.targets.loss(teacher(batch), batch.labels) + teacher.penalty() / len(labelled)

        def student_loss(batch: Batch) -> Tensor:
            scores, own = student(batch), batch if known is None else next(known)
            hard = self.targets.loss(scores if known is None else student(own), own.labels)
            soft = self.targets.distillation_loss(scores, teacher(batch), options.temperature)
            loss = (1 - options.imitation) * hard + options.imitation * soft + self._penalty() / len(examples)
            return loss + teacher_loss(own) if options.training == "joint" else loss

        if options.training != "joint":
            self._train(trainer, Objective(teacher.parameters(), teacher_loss), labelled, teacher, 0.4)
            teacher.requires_grad_(False)
        if options.training == "separate":
            self._train(trainer, Objective(self.parameters(), untaught_loss), labelled, student)
        else:
            both = [*self.parameters(), *teacher.parameters()]
            self._train(trainer, Objective(both, student_loss), examples, student)
        teacher.cpu()

    def _penalty(self) -> Tensor | float:
        """A linear student's ridge penalty, on the one matrix that its encoder and its head amount to."""
        if not self.options.linear:
            return 0.0
        head = torch.cat([layer.get_parameter("weight") for layer in self.head.linear])
        return _STUDENT_RIDGE * (head @ self.encoder[0].get_parameter("weight")).square().sum()

    def on_fit_end(self, held_out: Examples) -> None:
        """Measure the teacher, on rows that still have their privileged columns."""
        index = torch.arange(len(held_out))
        scores = torch.cat(
            [self._teachers[0](held_out.batch(index[span])) for span in held_out.chunk_slices()]
        )
        self._metrics = self.targets.measure(self.targets.fields(scores)["predictions"], held_out.labels)

    def measure(self, held_out: Cells) -> dict[str, Any]:
        return {"teacher": self._metrics}

    def _train(
        self, trainer: Trainer, objective: Objective, examples: Examples, scores: Any, share: float = 1.0
    ) -> None:
        options = self.options
        steps = self.backbone.steps(len(examples), options.batch_size, bool(trainer.time_limit))
        if not options.linear:
            train_with_early_stopping(
                trainer, options, objective, examples, self.targets, scores, steps=steps, share=share
            )
            return
        options = options.updated(learning_rate=_LINEAR_RATE * options.learning_rate)
        steps = min(steps, max(_LINEAR_STEPS, 20 * len(examples) // options.batch_size))
        objective = objective._replace(weight_decay=0)
        trainer.train(options, objective, steps=steps, share=share, examples=examples)


class _PrivilegedTeacher(nn.Module):
    """A predictor that reads the privileged columns, and perhaps the ordinary ones."""

    def __init__(self, student: LUPI, examples: Examples) -> None:
        super().__init__()
        assert examples.privileged is not None
        options, width, inputs = student.options, student.targets.width, examples.privileged.shape[1]
        self.ordinary = None
        if options.teacher_inputs == "all":
            summary = width if options.linear else _SUMMARY_SIZE
            self.ordinary = student.backbone.encoder(summary)
            inputs += 0 if options.linear else summary
        self.is_linear = options.linear
        self.top = mlp([inputs, *(() if options.linear else (64, 64)), width])

    def forward(self, batch: Batch) -> Tensor:
        """Scores, `(rows, targets.width)`."""
        assert batch.privileged is not None
        if self.ordinary is None:
            return self.top(batch.privileged)
        ordinary = self.ordinary(batch.cells.features)
        if self.is_linear:
            return self.top(batch.privileged) + ordinary
        return self.top(torch.cat([batch.privileged, ordinary], 1))

    def penalty(self) -> Tensor | float:
        """A linear teacher's ridge penalty. One that overfits and is sure of every label teaches nothing."""
        if not self.is_linear:
            return 0.0
        parts = ((_RIDGE, self.top), (_ORDINARY_RIDGE, self.ordinary))
        return sum(weight * squared_weights(layers) for weight, layers in parts if layers is not None)
