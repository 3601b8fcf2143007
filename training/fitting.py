"""From a data set to a fitted network and its held-out metrics. Nothing here touches a store."""

import time
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..api.errors import InvalidOption
from ..data.readers import Dataset
from ..models.backbones import affordable
from ..models.manifest import Condition
from ..models.recipe import Recipe
from .data.examples import Examples
from .evaluation import cost_of, measure, measure_copies, warn_if_idle
from .heads.fitting import fit_heads
from .hub.budget import HEADS
from .hub.encoder import backbone_in
from .methods import METHODS, Method
from .methods.base import ModelContext
from .methods.lupi import LUPI
from .methods.neural import NeuralMethod
from .methods.on_encoder import OnEncoder
from .network import Network
from .preparing import Prepared, prepare
from .progress import Progress
from .retrain.reference import Parent, ReferenceSet
from .retrain.stability import StabilityPenalty
from .retrain.warm_start import inherit_scaling, inherit_weights
from .teacher import Teacher
from .trainer.checkpoints import Checkpoints
from .trainer.devices import pick_device, seeded, threads
from .trainer.distributed import ALONE, Ranks
from .trainer.loop import Trainer

_PARALLEL_CELLS = 2_000_000
_PARALLEL_WEIGHTS = 100_000
_ANCHOR_SECONDS = 8  # for a retrain's questions to the earlier version's own backbone


@dataclass(frozen=True)
class Fit:
    network: Network  # on the CPU
    condition: Condition | None
    kept: np.ndarray  # the indices of the training rows
    held_out: np.ndarray  # encoded rows, (rows, columns)
    held_out_labels: dict[str, np.ndarray]
    metrics: dict[str, Any]
    seconds: float  # the method's own fit
    device: str
    cost: int = 0  # multiply-adds to encode a row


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
    """`recipe` names its method and has checked options. `source` is the model that it is made from.

    With a `parent`, the network is a drop-in for that one. Only the leading rank's has heads and metrics.
    """
    sort, device = METHODS[recipe.method or ""], pick_device(recipe.device)
    teacher = source if isinstance(source, Teacher) else None
    if parent and not issubclass(sort, NeuralMethod | OnEncoder):
        device = torch.device("cpu")  # such a retrain is a few small trials
    progress.note(f"Training {recipe.method} on {device.type}.")

    with seeded(recipe.seed, device), torch.no_grad():
        ready = prepare(dataset, recipe, source, parent, device, progress, ranks)
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS):
            examples = ready.examples.with_fitted_kind()
            options = sort.settle(ready.options, examples, teacher)
            method = _built(sort, options, ready.setting, examples, parent, teacher)
            network = Network(method)

        # By size and never by load, since the number of threads changes a sum's rounding.
        weights = sum(tensor.numel() for tensor in method.parameters())
        with threads(parallel=dataset.values.size > _PARALLEL_CELLS or weights > _PARALLEL_WEIGHTS):
            trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit)
            trainer.checkpoints, trainer.ranks = checkpoints, ranks
            trainer.started -= ready.seconds
            seconds = _fit_method(method, trainer)
            kept, held_out = ready.lessons.kept, dataset.values[ready.lessons.held]
            fit = Fit(
                network, ready.condition, kept, held_out, ready.held_out_labels, {}, seconds, device.type
            )
            if not ranks.leads:
                return fit
            metrics = _finish(network, examples, ready, trainer)
            metrics |= measure_copies(network, dataset.schema, examples, ready.held_out)
            cost = cost_of(method, examples)
    if method.anchor:
        _tell_of_new_clusters(method, method.anchor, progress)
        method.anchor = None
    warn_if_idle(metrics, progress)
    return replace(fit, metrics=metrics, cost=cost)


def _built(
    sort: type[Method],
    options: Any,
    setting: ModelContext,
    examples: Examples,
    parent: Parent | None,
    teacher: Teacher | None,
) -> Method:
    """The method before its fit: new, or as `parent` left it."""
    slots = torch.arange(setting.kind.width)
    if parent:
        slots = inherit_scaling(
            deepcopy(setting.kind) if examples.is_borrowed else setting.kind, parent.network.method.kind
        )
    method = sort(options, setting)
    if teacher:
        method.teacher = teacher
        method.targets.load_state_dict(teacher.network.method.targets.state_dict())
    else:
        method.targets.fit(examples.labels)
    if parent is None:
        return method
    earlier = parent.network.method
    inherit_weights(method, earlier, slots, examples.kind.width)
    if teacher is None:  # a teacher holds the codes in place, and must be free to move them
        method.targets.inherit(earlier.targets)
        if backbone := backbone_in(earlier):
            most = max(32, affordable(backbone.cost, _ANCHOR_SECONDS))
            examples, parent = (
                examples.sample(most),
                parent._replace(most_recalled=min(most, parent.most_recalled)),
            )
        same = (
            options.clusters == earlier.options.clusters
            and method.clusters_by_graph == earlier.clusters_by_graph
        )
        method.anchor = ReferenceSet.of(parent, examples, slots, same)
    return method


def _fit_method(method: Method, trainer: Trainer) -> float:
    """Fit on the trainer's device, come back to the CPU, and return the seconds that it took."""
    trainer.progress.update("fit", 0.0, None)
    device = trainer.examples.device
    try:
        method.to(device)
        if method.anchor:
            trainer.stability = StabilityPenalty(method, method.anchor, device).pull_on
            method.refit(trainer, method.anchor)
        else:
            method.fit(trainer)
    except torch.OutOfMemoryError:
        raise InvalidOption("The GPU ran out of memory; lower batch_size, or pass --device cpu.") from None
    method.cpu()
    seconds = time.perf_counter() - trainer.started
    trainer.progress.update("fit", 1.0, trainer.curve[-1] if trainer.curve else None)
    return seconds


def _finish(network: Network, examples: Examples, ready: Prepared, trainer: Trainer) -> dict[str, Any]:
    """Fit the heads, and return the metrics."""
    method, rows = network.method, len(examples)
    trainer.progress.update("heads", 0.0, None)
    if isinstance(method, OnEncoder) and not method.is_frozen and (backbone := backbone_in(method)):
        seconds = min(HEADS, 0.2 * (trainer.time_limit or np.inf))
        examples = examples.sample(max(16, affordable(backbone.cost, seconds)))  # its codes are all new
    fit_heads(network, examples, ready.held_out, trainer)
    if method.teacher and method.decodes:  # a table's heads read no codes, so they serve a student too
        network.table = method.teacher.network.table
    if isinstance(method, LUPI):
        method.examine_teacher(ready.held_out)
    return {"rows": rows, **measure(network, ready.held_out, ready.held_out_labels, trainer.curve)}


def _tell_of_new_clusters(method: Method, anchor: ReferenceSet, progress: Progress) -> None:
    added = range(anchor.earlier.cluster_count, method.cluster_count)
    if added and anchor.keeps_clusters:
        progress.note(f"Rows unlike any before have new cluster numbers: {', '.join(map(str, added))}.")
