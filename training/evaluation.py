"""Evaluates a fitted network on the held-out rows, for the metrics in its manifest."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..data.schema import Schema
from ..data.schema.column_set import with_blanks
from ..metrics.clustering import nmi_and_purity, silhouette_score
from ..metrics.labels import UNLABELLED
from ..metrics.samples import MEMORISATION_ROWS, memorisation_scores
from .data.examples import Examples
from .hub.encoder import backbone_in
from .layers.backbones import count_cost
from .methods import Method
from .network import ForwardPass, NamedTensors, Network
from .progress import Progress

_CURVE_POINTS = 20
_SILHOUETTE_ROWS = 1000


def held_out_metrics(
    network: Network, held_out: Examples, labels: dict[str, np.ndarray], curve: list[float]
) -> dict[str, Any]:
    """Return the held-out metrics as JSON. `labels` are the held-out rows'; `curve` is the training loss."""
    method = network.method

    def fields(rows: ForwardPass) -> NamedTensors:
        found = {"codes": rows.codes, "clusters": method.cluster(rows.cells, rows.codes)["clusters"]}
        if "predict" in method.served:
            found["predictions"] = method.targets.fields(method.scores(rows.cells, rows.codes))["predictions"]
        return found | {"losses": rows.errors_and_baseline} if method.decodes else found

    outputs = network.forward_in_chunks(held_out, fields)
    codes, clusters = outputs["codes"][:_SILHOUETTE_ROWS], outputs["clusters"].numpy()
    scores = {column: nmi_and_purity(values, clusters) for column, values in labels.items()}
    metrics: dict[str, Any] = {"held_out_rows": len(held_out)}
    if "losses" in outputs:
        metrics["loss"], metrics["baseline_loss"] = outputs["losses"].mean(0)
    if "predictions" in outputs:
        metrics["predictions"] = method.targets.measure(outputs["predictions"], held_out.labels)
    metrics |= {
        "clusters": method.cluster_count,
        "silhouette": silhouette_score(torch.cdist(codes, codes).numpy(), clusters[: len(codes)]),
        **method.measure(held_out.cells()),
        "labels": {column: score for column, score in scores.items() if score},
        "curve": [curve[round(at)] for at in np.linspace(0, len(curve) - 1, min(len(curve), _CURVE_POINTS))],
    }
    return _to_json(metrics)


def memorisation_metrics(
    network: Network, schema: Schema, training: Examples, held_out: Examples
) -> dict[str, Any]:
    """Measure how near a table model's samples lie to its training rows. Empty for any other model."""
    inputs = network.layouts().get("generate")
    if inputs is None or schema.kind != "table":
        return {}
    noise = np.random.default_rng(0).standard_normal((MEMORISATION_ROWS, *inputs["noise"][1]))
    samples = [
        network.run("generate", {"noise": chunk, "condition": np.full(len(chunk), UNLABELLED)})["outputs"]
        for chunk in np.array_split(noise, 1 + network.method.kind.width // 2000)
    ]
    served = with_blanks(np.vstack(samples), schema.withheld_at)
    scores = memorisation_scores(schema, training.inputs.numpy(), served, held_out.inputs.numpy())
    return {"copies": _to_json(scores)}


def encoding_cost(method: Method, examples: Examples) -> int:
    """Count the multiply-adds that encode one row."""
    if backbone := backbone_in(method):
        return backbone.cost
    with count_cost(method) as costs:
        method.encode(method.kind.cells(examples.inputs[:1]))
    return sum(costs)


def warn_if_no_gain(metrics: dict[str, Any], progress: Progress) -> None:
    """Warn if the model does no better than a constant baseline."""
    if "loss" in metrics and metrics["loss"] >= metrics["baseline_loss"]:
        progress.note("Warning: the model rebuilds held-out rows no better than each column's mean does.")
    for column, own in metrics.get("predictions", {}).items():
        no_gain = own["accuracy"] <= own["baseline"] if "accuracy" in own else own["rmse"] >= own["baseline"]
        if no_gain and own["rows"] >= 20:
            progress.note(
                f"Warning: on held-out rows it predicts '{column}' no better than one fixed answer does."
            )


def _to_json(value: Any) -> Any:
    """Replace tensors by numbers, round to six digits, and make NaN and infinity null."""
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    if isinstance(value, Tensor):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value
