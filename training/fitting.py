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
from .examples import Examples
from .heads.fitting import fit_heads
from .labels import condition_on
from .lessons import Lessons
from .loop import Trainer
from .methods import METHODS, Method
from .methods.base import NeuralMethod, Setting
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
    held_out_labels: dict[str, np.ndarray]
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

    setting = sort.setting(dataset.schema, source if isinstance(source, Method) else None)
    if sort.wants_labels(options):
        lessons = Lessons.labelled(dataset, recipe, parent.network.method.targets.columns if parent else ())
    else:
        lessons = Lessons.unlabelled(dataset)
    kind, kept, held = setting.kind, lessons.kept, lessons.held
    condition, classes = None, None
    if teacher:
        condition = teacher.manifest.condition
    elif (column := getattr(options, "condition", None)) is not None:
        condition, classes = condition_on(
            column, dataset.labels[column][kept], parent.classes if parent else ()
        )
    setting = setting._replace(classes=len(condition.values) if condition else 0, targets=lessons.targets)

    with seeded(recipe.seed, device), torch.no_grad():
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS):
            examples = Examples.of(kind, dataset.values[kept], classes, lessons.labels[kept])
            if setting.source is None:  # an encoder keeps the scaling that it was trained with
                examples = examples.with_fitted_kind()
            options = sort.settle(options, examples, teacher)
            method = _built(sort, options, setting, examples, parent)
            network = Network(method)

        # By size and never by load, since the number of threads changes a sum's rounding.
        weights = sum(tensor.numel() for tensor in method.parameters())
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS or weights > _PARALLEL_WEIGHTS):
            trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit, teacher)
            trainer.checkpoints, trainer.ranks = checkpoints, ranks
            seconds = _fit_method(method, trainer)
            labels = {column: values[held] for column, values in dataset.labels.items()}
            fit = Fit(network, condition, dataset.values[held], labels, {}, seconds, device.type)
            if not ranks.leads:
                return fit
            progress.update("heads", 0.0, None)
            held_out = Examples.of(kind, fit.held_out, labels=lessons.unseen_labels)
            fit_heads(network, examples, held_out, trainer)
            metrics = {"rows": len(kept), **measure(network, held_out, labels, trainer.curve)}
            metrics |= measure_copies(network, dataset.schema, examples, held_out)
    if method.anchor:
        _tell_of_new_clusters(method, method.anchor, progress)
        method.anchor = None
    if method.decodes and metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    return replace(fit, metrics=metrics)


def _built(
    sort: type[Method], options: Any, setting: Setting, examples: Examples, parent: Parent | None
) -> Method:
    """The method before its fit: new, or as `parent` left it."""
    slots = torch.arange(setting.kind.width)
    if parent and setting.source is None:
        slots = inherit_scaling(setting.kind, parent.network.method.kind)
    method = sort(options, setting)
    method.targets.fit(examples.labels)
    if parent is None:
        return method
    earlier = parent.network.method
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
