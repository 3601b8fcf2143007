"""From a data set to a fitted network and its held-out metrics. Nothing here touches a store."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..api.errors import InvalidOption, TrainingFailed
from ..models.manifest import Condition
from ..models.readers import Dataset
from ..models.recipe import Recipe
from .devices import pick_device, seeded
from .examples import UNLABELLED, Examples, split
from .kinds import Codes, kind_of
from .labels import agreement, condition_on
from .loop import Trainer
from .methods import METHODS, Method
from .network import Network, Reading
from .progress import Progress
from .prototypes import silhouette
from .teacher import Teacher

_HEAD_ROWS = 10_000
_CURVE_POINTS = 20
_DIVERGED = 20  # times the baseline's loss
_CONSTANT = 1e-6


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
    condition, classes = None, np.full(len(kept), UNLABELLED)
    if teacher:
        condition = teacher.manifest.condition
    elif options.condition is not None:
        condition, classes = condition_on(options.condition, dataset.labels[options.condition][kept])

    with seeded(recipe.seed, device), torch.no_grad():
        kind = Codes(source) if isinstance(source, Method) else kind_of(dataset.schema)
        examples = Examples(kind, torch.from_numpy(dataset.values[kept]), torch.from_numpy(classes))
        held_out = Examples(
            kind, torch.from_numpy(dataset.values[held]), torch.full((len(held),), UNLABELLED)
        )
        kind.fit(examples.inputs)
        method = sort(
            sort.settle(options, examples, teacher), kind, len(condition.values) if condition else 0
        )

        progress.update("fit", 0.0, None)
        trainer = Trainer(replace(examples, device=device), progress, recipe.time_limit, teacher)
        try:
            method.to(device).fit(trainer)
        except torch.OutOfMemoryError:
            raise InvalidOption(
                "The GPU ran out of memory; lower batch_size, or pass --device cpu."
            ) from None
        network = Network(method).cpu().eval()
        seconds = time.perf_counter() - trainer.started
        progress.update("fit", 1.0, trainer.curve[-1] if trainer.curve else None)

        progress.update("heads", 0.0, None)
        _fit_heads(network, examples.sample(_HEAD_ROWS), held_out)
        labels = {column: values[held] for column, values in dataset.labels.items()}
        metrics = _plain(
            {"rows": len(kept), **_measure(network, held_out, labels), "curve": _thinned(trainer.curve)}
        )
    if metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    return Fit(network, condition, dataset.values[held], metrics, seconds, device.type)


def _read(method: Method, examples: Examples, part: Callable[[Reading], Tensor]) -> Tensor:
    """One part of a reading of every row, worked out a chunk at a time."""
    chunks = (examples.inputs[span].to(method.kind.dtype) for span in examples.spans())
    return torch.cat([part(Reading(method, chunk)) for chunk in chunks])


def _fit_heads(network: Network, sample: Examples, held_out: Examples) -> None:
    method = network.method
    codes = _read(method, sample, lambda reading: reading.codes)
    few = Reading(method, sample.sample(2000).inputs.to(method.kind.dtype))
    _refuse_if_broken(codes, few)
    method.fit_clusters(sample, codes)
    method.fit_density(sample, codes)
    if method.scatters:
        method.kind.fit_scatter(few.prediction, few.inputs)
    network.anomaly.fit(_read(method, held_out, lambda reading: reading.signals))


def _refuse_if_broken(codes: Tensor, rows: Reading) -> None:
    loss, baseline = rows.signals.mean(0)
    weights = rows.method.parameters()
    if not all(values.isfinite().all() for values in (codes, loss, *weights)) or loss > _DIVERGED * baseline:
        raise TrainingFailed(
            "The fit diverged, so nothing was stored; train again with a lower learning_rate."
        )
    if min(codes.std(0).max(), rows.prediction.std(0).max()) < _CONSTANT:
        raise TrainingFailed(
            "The fit collapsed and gives every row the same answer, so nothing was stored; "
            "train again with a lower learning_rate, or on rows that differ more."
        )


def _measure(network: Network, held_out: Examples, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    method = network.method
    loss, baseline = _read(method, held_out, lambda reading: reading.signals).mean(0)
    codes = _read(method, held_out, lambda reading: reading.codes)[:1000]
    clusters = _read(
        method, held_out, lambda reading: method.cluster(reading.cells, reading.codes)["clusters"]
    )
    scores = {column: agreement(values, clusters.numpy()) for column, values in labels.items()}
    return {
        "held_out_rows": len(held_out),
        "loss": loss,
        "baseline_loss": baseline,
        "clusters": method.options.clusters,
        "silhouette": silhouette(torch.cdist(codes, codes), clusters[: len(codes)]),
        **method.measure(held_out.cells()),
        "labels": {column: score for column, score in scores.items() if score},
    }


def _thinned(curve: list[float]) -> list[float]:
    count = min(len(curve), _CURVE_POINTS)
    return [curve[round(at)] for at in np.linspace(0, len(curve) - 1, count)]


def _plain(value: Any) -> Any:
    """As JSON holds it: no tensors, six digits, and null for what is not a number."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Tensor):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value
