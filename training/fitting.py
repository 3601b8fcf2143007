"""From a data set to a fitted network and its held-out metrics. Nothing here touches a store."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..api.errors import InvalidOption
from ..models.manifest import Condition
from ..models.readers import Dataset
from ..models.recipe import Recipe
from .devices import pick_device, seeded, threads
from .examples import Examples, split
from .heads.fitting import fit_heads
from .kinds import Codes, kind_of
from .labels import condition_on
from .loop import Trainer
from .methods import METHODS, Method
from .metrics import measure
from .network import Network
from .progress import Progress
from .teacher import Teacher

_PARALLEL_CELLS = 2_000_000
_PARALLEL_WEIGHTS = 100_000


@dataclass(frozen=True)
class Fit:
    network: Network  # on the CPU
    condition: Condition | None
    held_out: np.ndarray  # encoded rows, (rows, columns)
    metrics: dict[str, Any]
    seconds: float  # the method's own fit
    device: str


def fit_network(
    dataset: Dataset, recipe: Recipe, progress: Progress, source: Method | Teacher | None = None
) -> Fit:
    """`recipe` names its method and has checked options. `source` is a chain's start, or a teacher."""
    sort, device = METHODS[recipe.method or ""], pick_device(recipe.device)
    options: Any = sort.Options.model_validate(recipe.options)
    teacher = source if isinstance(source, Teacher) else None
    progress.note(f"Training {recipe.method} on {device.type}.")

    kept, held = split(*dataset.values.shape)
    condition, classes = None, None
    if teacher:
        condition = teacher.manifest.condition
    elif options.condition is not None:
        condition, classes = condition_on(options.condition, dataset.labels[options.condition][kept])

    with seeded(recipe.seed, device), torch.no_grad():
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS):
            kind = Codes(source) if isinstance(source, Method) else kind_of(dataset.schema)
            examples = Examples.of(kind, dataset.values[kept], classes)
            kind.fit(examples.inputs)
            options = sort.settle(options, examples, teacher)
            network = Network(sort(options, kind, len(condition.values) if condition else 0))

        # By size and never by load, since the number of threads changes a sum's rounding.
        weights = sum(tensor.numel() for tensor in network.parameters())
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS or weights > _PARALLEL_WEIGHTS):
            trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit, teacher)
            seconds = _fit_method(network.method, trainer)
            progress.update("heads", 0.0, None)
            held_out = Examples.of(kind, dataset.values[held])
            fit_heads(network, examples, held_out, trainer)
            labels = {column: values[held] for column, values in dataset.labels.items()}
            metrics = {"rows": len(kept), **measure(network, held_out, labels, trainer.curve)}
    if metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    return Fit(network, condition, dataset.values[held], metrics, seconds, device.type)


def _fit_method(method: Method, trainer: Trainer) -> float:
    """Fit on the trainer's device, come back to the CPU, and return the seconds that it took."""
    trainer.progress.update("fit", 0.0, None)
    try:
        method.to(trainer.examples.device).fit(trainer)
    except torch.OutOfMemoryError:
        raise InvalidOption("The GPU ran out of memory; lower batch_size, or pass --device cpu.") from None
    method.cpu()
    seconds = time.perf_counter() - trainer.started
    trainer.progress.update("fit", 1.0, trainer.curve[-1] if trainer.curve else None)
    return seconds
