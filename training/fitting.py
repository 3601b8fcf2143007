"""The fit step of a run: from a data set to a fitted network and its held-out metrics. It uses no store."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..api.errors import InvalidOption, TrainingFailed
from ..data.readers.dataset import Dataset
from ..models.manifest import Condition, RuleSummary
from ..models.recipe import Recipe
from .data.examples import Examples
from .data.labels import condition_on
from .data.splits import Split, privileged_features, without_privileged
from .evaluation import encoding_cost, held_out_metrics, memorisation_metrics, warn_if_no_gain
from .features import date_layout
from .features.table import TableKind
from .heads.budget import TrainingBudget
from .hub.budget import ComputeBudget, sample_for_heads
from .hub.encoder import backbone_in
from .latent_model import LatentModel, ModelContext
from .methods import METHODS, Method
from .network import ForwardPass, Network
from .progress import Progress
from .retrain.reference import Parent
from .retrain.stability import StabilityPenalty
from .retrain.warm_start import inherit_scaling, inherit_weights
from .table_fitting import fit_label_sampler, fit_structure, fit_table_heads
from .teacher import Teacher
from .trainer.checkpoints import Checkpointer
from .trainer.devices import pick_device, seeded, threads
from .trainer.distributed import SINGLE_PROCESS, Ranks
from .trainer.loop import Trainer

_PARALLEL_CELLS, _PARALLEL_WEIGHTS = 2_000_000, 100_000  # past either, a fit uses several threads
_HEAD_ROWS, _GRAPH_ROWS = 10_000, 20_000  # a neighbour graph gains from more rows than the other heads
_SHORT_LIMIT = 60  # seconds; under such a time limit a neighbour graph gets no extra rows
_TABLE_HEAD_SHARE = 0.3  # of the time limit, for a table's conditional model
_LABEL_SHARE = 0.05  # the same, for the head that draws its labels
_DIVERGED, _DIVERGED_IMAGE = 5, 3  # times the baseline's loss; a pixel's error is bounded
_COLLAPSED = 1e-6  # the standard deviation under which outputs count as constant


@dataclass(frozen=True)
class FitResult:
    """A fitted network, with what its manifest and its bundle record."""

    network: Network  # on the CPU
    condition: Condition | None
    train_indices: np.ndarray
    held_out: np.ndarray  # encoded rows, (rows, columns)
    held_out_labels: dict[str, np.ndarray]
    metrics: dict[str, Any]
    seconds: float  # of the method's own fit
    device: str
    rules: tuple[RuleSummary, ...]
    cost: int = 0  # multiply-adds to encode a row


def fit_network(
    dataset: Dataset,
    recipe: Recipe,
    progress: Progress,
    source: LatentModel | Teacher | None = None,
    *,
    parent: Parent | None = None,
    checkpoints: Checkpointer | None = None,
    ranks: Ranks = SINGLE_PROCESS,
) -> FitResult:
    """Split the rows, build the method, fit it and its heads, and measure it on the held-out rows.

    `recipe` names the method and has checked options. `source` is the model that --from names. With a
    `parent`, the result is a drop-in for that version. Only the first rank's network has heads and metrics.
    """
    method_type, device = METHODS[recipe.method or ""], pick_device(recipe.device)
    if parent and method_type.retrains_on_cpu:
        device = torch.device("cpu")
    progress.note(f"Training {recipe.method} on {device.type}.")
    options: Any = method_type.Options.model_validate(recipe.options)
    teacher, source = (source, None) if isinstance(source, Teacher) else (None, source)
    earlier = parent.network.method if parent else None
    # Threads go by size and never by load, since their number changes how sums round.
    is_large = dataset.values.size > _PARALLEL_CELLS

    with seeded(recipe.seed, device), torch.no_grad():
        privileged, dataset = privileged_features(dataset, recipe), without_privileged(dataset, recipe)
        if teacher:
            split = Split.for_student(dataset, teacher.network.method.targets.columns)
        elif method_type.wants_labels(options):
            targets = earlier.targets.columns if earlier else ()
            split = Split.labelled(dataset, recipe, targets, few_shot=method_type.is_few_shot)
        else:
            split = Split.unlabelled(dataset)
        source = source or method_type.load_source(options, dataset, earlier)

        started = time.perf_counter()
        if backbone := backbone_in(teacher.network if teacher else source):
            needs = "labelled" if split.targets and not teacher else "all"
            needs = needs if method_type.needs_all_rows else "sample"
            compute = ComputeBudget(backbone, device, recipe.time_limit, progress, ranks)
            split = compute.encode(split, needs, dataset.values)
        encoding_seconds = time.perf_counter() - started

        if teacher:
            context = ModelContext(deepcopy(teacher.kind))
        else:
            dates = date_layout(earlier.kind) if earlier else "features"
            context = method_type.make_context(dataset.schema, source, dates)
        if context.source:
            options = options.with_sizes_of("source", latent=context.source.code_size)
        with threads(parallel=False):
            structure, rules = fit_structure(dataset, recipe, context.kind, teacher, parent, progress)
        condition, classes = _condition(options, dataset, split, teacher, parent)
        context = context._replace(classes=len(condition.values) if condition else 0, targets=split.targets)
        shares_kind = bool(context.source or teacher)
        examples, held_out = split.examples(context.kind, dataset, classes, privileged, shares_kind)
        if split.targets and not teacher and held_out.labels.isnan().all():
            progress.note(
                "The labels are too few to hold any out, so there is no figure for the predictions."
            )
        labels = split.held_out_labels(dataset.labels)

        with threads(parallel=is_large):
            examples = examples.with_fitted_kind()
            method = _build_method(method_type, options, context, examples, teacher, parent)
            network = Network(method, structure)

        weights = sum(tensor.numel() for tensor in method.parameters())
        with threads(parallel=is_large or weights > _PARALLEL_WEIGHTS):
            trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit)
            trainer.checkpoints, trainer.ranks = checkpoints, ranks
            trainer.started -= encoding_seconds
            seconds = _fit_method(method, trainer)
            rows = dataset.values[split.held_out]
            fit = FitResult(network, condition, split.train, rows, labels, {}, seconds, device.type, rules)
            if not ranks.is_leader:
                return fit
            _fit_heads(network.eval(), method, examples, held_out, trainer)
            method.on_fit_end(held_out)
            metrics = {"rows": len(examples), **held_out_metrics(network, held_out, labels, trainer.curve)}
            metrics |= memorisation_metrics(network, dataset.schema, examples, held_out)
            cost = encoding_cost(method, examples)
        with threads(parallel=False):
            budget = _head_budget(method, trainer, _LABEL_SHARE)
            fit_label_sampler(network, dataset, split.train, examples, condition, budget)

    if reference := method.reference:
        added = range(reference.earlier.cluster_count, method.cluster_count)
        if added and reference.keeps_clusters:
            progress.note(f"Rows unlike any before have new cluster numbers: {', '.join(map(str, added))}.")
        method.reference = None
    warn_if_no_gain(metrics, progress)
    return replace(fit, metrics=metrics, cost=cost)


def _condition(
    options: Any, dataset: Dataset, split: Split, teacher: Teacher | None, parent: Parent | None
) -> tuple[Condition | None, np.ndarray | None]:
    """The classes that `generate` can be asked for, and each training row's, if they are known."""
    if teacher:
        return None if options.decoder is False else teacher.condition, None
    if (column := getattr(options, "condition", None)) is None:
        return None, None
    return condition_on(column, dataset, split.train, parent.classes if parent else ())


def _build_method(
    method_type: type[Method],
    options: Any,
    context: ModelContext,
    examples: Examples,
    teacher: Teacher | None,
    parent: Parent | None,
) -> Method:
    """The method before its fit: with new weights, or with those of `parent`."""
    if teacher:
        options = method_type.resolve_student_options(options, examples, teacher)
    else:
        options = method_type.resolve_options(options, examples)
    positions = torch.arange(context.kind.width)
    if parent:  # a borrowed kind must keep its scaling, so a copy gives the positions
        kind = deepcopy(context.kind) if examples.shares_kind else context.kind
        positions = inherit_scaling(kind, parent.network.method.kind, examples)
    method = method_type(options, context)
    if teacher:
        method.teacher = teacher
        method.targets.load_state_dict(teacher.network.method.targets.state_dict())
    else:
        method.targets.fit(examples.labels)
    if parent:
        inherit_weights(method, parent.network.method, positions, examples.kind.width)
    if parent and not teacher:  # a teacher sets the codes itself, and must be free to move them
        method.targets.inherit(parent.network.method.targets)
        method.reference = parent.reference_set(method, examples, positions)
    return method


def _fit_method(method: Method, trainer: Trainer) -> float:
    """Fit on the trainer's device, move back to the CPU, and return the seconds that it took."""
    trainer.progress.update("fit", 0.0, None)
    device = trainer.examples.device
    try:
        method.to(device)
        if method.reference:
            trainer.stability = StabilityPenalty(method, method.reference, device).for_parameters
            method.refit(trainer, method.reference)
        else:
            method.fit(trainer)
    except torch.OutOfMemoryError:
        raise InvalidOption("The GPU ran out of memory; lower batch_size, or pass --device cpu.") from None
    method.cpu()
    seconds = time.perf_counter() - trainer.started
    trainer.progress.update("fit", 1.0, trainer.curve[-1] if trainer.curve else None)
    return seconds


def _fit_heads(
    network: Network, method: Method, examples: Examples, held_out: Examples, trainer: Trainer
) -> None:
    """Fit the clusters, the density and the anomaly score or table heads. `held_out` rows calibrate them."""
    trainer.progress.update("heads", 0.0, None)
    limit = trainer.time_limit or math.inf
    if not method.is_frozen and (backbone := backbone_in(method)):
        examples = sample_for_heads(backbone, examples, limit)
    has_time_for_graph = method.clusters_by_graph and limit >= _SHORT_LIMIT
    sample = examples.sample(_GRAPH_ROWS if has_time_for_graph else _HEAD_ROWS)
    codes = method.codes_of(sample)
    _check_fit(codes, *method.parameters())
    method.fit_clusters(sample, codes)
    if not method.decodes:
        return

    few = ForwardPass(method, sample.sample(2000).inputs.to(method.kind.dtype), examples.has_missing)
    loss, baseline = few.errors_and_baseline.mean(0)
    max_loss = baseline * (_DIVERGED_IMAGE if method.kind.shape else _DIVERGED)
    _check_fit(few.prediction, loss, has_diverged=bool(loss > max_loss))
    method.fit_density(sample, codes)
    method.calibrate(few.prediction, few.inputs[:, : method.kind.columns])
    teacher = method.teacher.network if method.teacher else None
    if teacher and teacher.derived and teacher.structure is network.structure:
        network.derived, network.table = teacher.derived, teacher.table  # they read no codes
        network.topics = teacher.topics
    elif isinstance(method.kind, TableKind) and (teacher or method).has_table_heads:
        budget = _head_budget(method, trainer, _TABLE_HEAD_SHARE)
        with threads(parallel=False):  # their steps are too small to gain from threads
            fit_table_heads(network, examples, held_out, budget, method.teacher)
    else:
        network.fit_anomaly(held_out)


def _head_budget(method: Method, trainer: Trainer, share: float) -> TrainingBudget:
    """The method's own limit on epochs, and this `share` of the time limit."""
    epochs: Any = getattr(method.options, "epochs", "auto")
    seconds = share * (trainer.time_limit or math.inf)
    return TrainingBudget(trainer.progress, None if epochs == "auto" else epochs, seconds)


def _check_fit(outputs: Tensor, *others: Tensor, has_diverged: bool = False) -> None:
    """Refuse a fit with any value that is not finite, or whose `outputs` are the same for every row."""
    if has_diverged or not all(values.isfinite().all() for values in (outputs, *others)):
        raise TrainingFailed(
            "The fit diverged, so nothing was stored; train again with a lower learning_rate."
        )
    if outputs.std(0).max() < _COLLAPSED:
        raise TrainingFailed(
            "The fit collapsed and gives every row the same answer, so nothing was stored; "
            "train again with a lower learning_rate, or on rows that differ more."
        )
