"""An int8 version of a stored model, measured against the original on its held-out rows."""

import timeit
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial

import numpy as np

from ...api.errors import Conflict, InvalidOption, TrainingFailed
from ...api.names import Reference
from ...data.result import Fields
from ...models.engine import Engine
from ...models.held_out import answerable, held_out_rows
from ...models.manifest import Manifest
from ...models.runtime import Runtime
from ...models.store import Store
from .int8 import to_int8

_TIMED_ROWS = 256


def quantize(store: Store, model: str, max_error: float) -> Manifest:
    """Store `model` in int8 as its name's next version, not promoted. `metrics["int8"]` has the report.

    It is refused if a field's error, or the share of rows that change cluster or class, is over `max_error`.
    """
    if not max_error >= 0:  # every error would pass a limit of NaN
        raise InvalidOption(f"The limit cannot be {max_error:g}; give --max-error a share, such as 0.05.")
    since = store.promotion(Reference.parse(model).name).number
    original = store.manifest(model)
    if "int8" in original.metrics:
        raise Conflict(f"{original.reference} is in int8 already; promote it to serve it.")
    files = store.files(original)
    layers = 0
    for graph in original.graphs:
        files[f"{graph}.onnx"], changed = to_int8(files[f"{graph}.onnx"])
        layers += changed
    if not layers:
        raise Conflict(
            f"{original.reference} has no dense layer large enough to gain from int8; serve it as it is."
        )

    runtime = Runtime("cpu", threads=1)
    before, after = Engine(store, original, runtime), Engine(store, original, runtime, files)
    rows = answerable(original, held_out_rows(store, original).astype(original.data_schema.dtype))
    errors = {
        f"{graph}_{field}": _error(field, exact, rounded[field])
        for graph in ("encode", "reconstruct", "cluster", "denoise", "predict")
        if graph in original.graphs and (rounded := _fields(after, graph, rows))
        for field, exact in _fields(before, graph, rows).items()
    }
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] > max_error:
        raise TrainingFailed(
            f"In int8, the {worst.partition('_')[2]} of {original.reference} are {errors[worst]:.1%} off, "
            f"over the limit of {max_error:.1%}, so nothing was stored; "
            "serve it as it is, or raise --max-error."
        )
    report = {"errors": errors, "speedup": _speedup(before, after, rows)}
    facts = {
        "source": original.reference,
        "lineage": original.descent,
        "job": None,
        "created": datetime.now(UTC),
    }
    return store.publish(
        original.model_copy(update=facts | {"metrics": original.metrics | {"int8": report}}),
        files,
        since=since,
    )


def _fields(engine: Engine, graph: str, rows: np.ndarray) -> Fields:
    served = [tensor.name for tensor in engine.manifest.graphs[graph].outputs]
    compared = [name for name in served if name in ("codes", "outputs", "anomaly_scores", "clusters")]
    if graph != "predict":
        return engine.infer(graph, compared, rows)
    # A class is right or wrong, as a cluster is, and a number is measured as a table's column is.
    predictions = engine.infer(graph, ["predictions"], rows)["predictions"]
    is_class = np.array([bool(target.classes) for target in engine.manifest.targets])
    parts = {"classes": predictions[:, is_class], "numbers": predictions[:, ~is_class]}
    return {name: values for name, values in parts.items() if values.size}


def _error(field: str, exact: np.ndarray, rounded: np.ndarray) -> float:
    """The root mean square difference, as a share of how much the field varies from row to row."""
    if field in ("clusters", "classes"):
        return float(np.mean(exact != rounded))
    wrong, spread = np.mean(np.square(exact - rounded), axis=0), np.var(exact, axis=0)
    if field == "anomaly_scores":  # their scale is set by the threshold of 1
        return float(np.sqrt(np.mean(np.square((exact - rounded) / np.maximum(exact, 1)))))
    if exact.dtype == np.float64:  # a table, each column in its own units
        return float(np.sqrt(np.mean(wrong / np.where(spread > 0, spread, 1))))
    return float(np.sqrt(wrong.sum() / max(spread.sum(), 1e-20)))


def _speedup(before: Engine, after: Engine, rows: np.ndarray) -> float:
    batch = np.resize(rows, (min(_TIMED_ROWS, before.chunk_rows), rows.shape[1]))
    seconds: Mapping[Engine, list[float]] = {before: [], after: []}
    for _ in range(10):
        for engine, times in seconds.items():
            times.append(timeit.timeit(partial(engine.infer, "encode", ["codes"], batch), number=1))
    return round(min(seconds[before]) / min(seconds[after]), 2)
