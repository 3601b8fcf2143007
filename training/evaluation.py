"""What a manifest says of a model's quality: measured on held-out rows, and plain JSON."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.schema import Schema
from ..metrics.agreement import UNLABELLED, agreement
from ..metrics.memorisation import SAMPLES, copy_measures
from .data.examples import Examples
from .hub.encoder import backbone_in
from .layers.costs import count_cost
from .layers.prototypes import silhouette
from .methods import Method
from .network import Fields, ForwardPass, Network, read_all
from .progress import Progress

_CURVE_POINTS = 20
_SILHOUETTE_ROWS = 1000


def measure(
    network: Network, held_out: Examples, labels: dict[str, np.ndarray], curve: list[float]
) -> dict[str, Any]:
    """`labels` are the held-out rows'. `curve` is the training loss, in the method's own terms."""
    method = network.method

    def parts(rows: ForwardPass) -> Fields:
        found = {"codes": rows.codes, "clusters": method.cluster(rows.cells, rows.codes)["clusters"]}
        if "predict" in method.served:
            found["predictions"] = method.targets.fields(method.scores(rows.cells, rows.codes))["predictions"]
        return found | {"signals": rows.signals} if method.decodes else found

    read = read_all(method, held_out, parts)
    codes, clusters = read["codes"][:_SILHOUETTE_ROWS], read["clusters"]
    scores = {column: agreement(values, clusters.numpy()) for column, values in labels.items()}
    metrics: dict[str, Any] = {"held_out_rows": len(held_out)}
    if "signals" in read:
        metrics["loss"], metrics["baseline_loss"] = read["signals"].mean(0)
    if "predictions" in read:
        metrics["predictions"] = method.targets.measure(read["predictions"], held_out.labels)
    metrics |= {
        "clusters": method.cluster_count,
        "silhouette": silhouette(torch.cdist(codes, codes), clusters[: len(codes)]),
        **method.measure(held_out.cells()),
        "labels": {column: score for column, score in scores.items() if score},
        "curve": [curve[round(at)] for at in np.linspace(0, len(curve) - 1, min(len(curve), _CURVE_POINTS))],
    }
    return _plain(metrics)


def measure_copies(
    network: Network, schema: Schema, training: Examples, held_out: Examples
) -> dict[str, Any]:
    """How near a table model's samples lie to its training rows. Nothing for any other model."""
    layout = network.layouts().get("generate")
    if layout is None or schema.kind != "table":
        return {}
    noise = np.random.default_rng(0).standard_normal((SAMPLES, *layout["noise"][1]))
    samples = [
        network.run("generate", {"noise": chunk, "condition": np.full(len(chunk), UNLABELLED)})["outputs"]
        for chunk in np.array_split(noise, 1 + network.method.kind.width // 2000)
    ]
    measures = copy_measures(
        schema, training.inputs.numpy(), np.concatenate(samples), held_out.inputs.numpy()
    )
    return {"copies": _plain(measures)}


def cost_of(method: Method, examples: Examples) -> int:
    """Multiply-adds to encode a row."""
    if backbone := backbone_in(method):
        return backbone.cost
    with count_cost(method) as costs:
        method.encode(method.kind.cells(examples.inputs[:1]))
    return sum(costs)


def warn_if_idle(metrics: dict[str, Any], progress: Progress) -> None:
    """Say so if the model does no better than one that has learned nothing."""
    if "loss" in metrics and metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    for column, own in metrics.get("predictions", {}).items():
        is_idle = own["accuracy"] <= own["baseline"] if "accuracy" in own else own["rmse"] >= own["baseline"]
        if is_idle and own["rows"] >= 20:
            progress.note(
                f"Warning: on held-out rows it predicts '{column}' no better than one fixed answer does."
            )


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
