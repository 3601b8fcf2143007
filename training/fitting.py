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
from .checkpoints import Checkpoints
from .devices import pick_device, seeded, threads
from .examples import UNLABELLED, Examples, split
from .heads.fitting import fit_heads
from .kinds import Codes, kind_of
from .labels import condition_on
from .loop import Trainer
from .methods import METHODS, Method
from .methods.base import NeuralMethod
from .metrics import measure, measure_copies
from .network import Network
from .progress import Progress
from .ranks import ALONE, Ranks
from .retraining.anchor import Anchor, Parent
from .retraining.inheritance import inherit_scaling, inherit_weights
from .retraining.tether import Tether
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
    dataset: Dataset,
    recipe: Recipe,
    progress: Progress,
    source: Method | Teacher | None = None,
    *,
    parent: Parent | None = None,
    checkpoints: Checkpoints | None = None,
    ranks: Ranks = ALONE,
) -> Fit:
    """`recipe` names its method and has checked options. `source` is a chain's start, or a teacher.

    With a `parent`, the network is a drop-in for that one. Only the leading rank's has heads and metrics.
    """
    sort, device = METHODS[recipe.method or ""], pick_device(recipe.device)
    options: Any = sort.Options.model_validate(recipe.options)
    teacher = source if isinstance(source, Teacher) else None
    if parent and not issubclass(sort, NeuralMethod):
        device = torch.device("cpu")  # such a retrain is a few small trials
    progress.note(f"Training {recipe.method} on {device.type}.")

    kept, held = split(*dataset.values.shape)
    condition, classes = None, None
    if teacher:
        condition = teacher.manifest.condition
    elif options.condition is not None:
        condition, classes = condition_on(options.condition, dataset.labels[options.condition][kept])
        if parent:
            condition, classes = _after(parent.classes, condition, classes)

    with seeded(recipe.seed, device), torch.no_grad():
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS):
            kind = Codes(source) if isinstance(source, Method) else kind_of(dataset.schema)
            examples = Examples.of(kind, dataset.values[kept], classes)
            kind.fit(examples.inputs)
            options = sort.settle(options, examples, teacher)
            method = _built(sort, options, examples, len(condition.values) if condition else 0, parent)
            network = Network(method)

        # By size and never by load, since the number of threads changes a sum's rounding.
        weights = sum(tensor.numel() for tensor in method.parameters())
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS or weights > _PARALLEL_WEIGHTS):
            trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit, teacher)
            trainer.checkpoints, trainer.ranks = checkpoints, ranks
            seconds = _fit_method(method, trainer)
            fit = Fit(network, condition, dataset.values[held], {}, seconds, device.type)
            if not ranks.leads:
                return fit
            progress.update("heads", 0.0, None)
            held_out = Examples.of(kind, fit.held_out)
            fit_heads(network, examples, held_out, trainer)
            labels = {column: values[held] for column, values in dataset.labels.items()}
            metrics = {"rows": len(kept), **measure(network, held_out, labels, trainer.curve)}
            metrics |= measure_copies(network, dataset.schema, examples, held_out)
    if method.anchor:
        _tell_of_new_clusters(method, method.anchor, progress)
        method.anchor = None
    if metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    return replace(fit, metrics=metrics)


def _after(
    earlier: tuple[Any, ...], condition: Condition, classes: np.ndarray
) -> tuple[Condition, np.ndarray]:
    """The same classes, with the `earlier` ones first, so that each keeps its index."""
    kept = [value for value in earlier if value in condition.values]
    values = (*kept, *(value for value in condition.values if value not in kept))
    indices = np.array([*map(values.index, condition.values), UNLABELLED])
    return Condition(column=condition.column, values=values), indices[classes]


def _built(
    sort: type[Method], options: Any, examples: Examples, classes: int, parent: Parent | None
) -> Method:
    """The method before its fit: new, or as `parent` left it."""
    if parent is None:
        return sort(options, examples.kind, classes)
    earlier = parent.network.method
    slots = inherit_scaling(examples.kind, earlier.kind)
    method = sort(options, examples.kind, classes)
    inherit_weights(method, earlier, slots, examples.kind.width)
    method.anchor = Anchor.of(parent, examples, slots, options.clusters == earlier.options.clusters)
    return method


def _fit_method(method: Method, trainer: Trainer) -> float:
    """Fit on the trainer's device, come back to the CPU, and return the seconds that it took."""
    trainer.progress.update("fit", 0.0, None)
    device = trainer.examples.device
    try:
        method.to(device)
        if method.anchor:
            trainer.tether = Tether(method, method.anchor, device)
            method.refit(trainer, method.anchor)
        else:
            method.fit(trainer)
    except torch.OutOfMemoryError:
        raise InvalidOption("The GPU ran out of memory; lower batch_size, or pass --device cpu.") from None
    method.cpu()
    seconds = time.perf_counter() - trainer.started
    trainer.progress.update("fit", 1.0, trainer.curve[-1] if trainer.curve else None)
    return seconds


def _tell_of_new_clusters(method: Method, anchor: Anchor, progress: Progress) -> None:
    added = range(anchor.earlier.cluster_count, method.cluster_count)
    if added and anchor.keeps_clusters:
        progress.note(f"Rows unlike any before have new cluster numbers: {', '.join(map(str, added))}.")
