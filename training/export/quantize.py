"""Int8 quantisation of a stored model, measured against the original on its held-out rows.

Large dense layers are rewritten in 8-bit integers, with a scale for each row.
ONNX Runtime's own dynamic quantisation takes one scale for the whole batch, so one caller's large row
would blur every other caller's. Here, for a row x with least value `low`,

    x ≈ low + step * q            q in 0..127, step = (max(x) - low) / 127
    W ≈ V * scale                 V in -127..127, one scale for each output
    x W + b ≈ step * (q V * scale) + low * sum(W) + b

q has 7 bits because processors without VNNI add two products in 16 bits, and 2 * 255 * 127 overflows.
"""

import timeit
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from ...api.errors import Conflict, InvalidOption, TrainingFailed
from ...api.names import Reference
from ...api.operations import SIMILAR
from ...data.result import Fields
from ...models.engine import Engine
from ...models.held_out import fill_missing_pixels, held_out_rows
from ...models.manifest import REPORT_ROWS, Manifest
from ...models.report_rows import ReportRows, report_rows
from ...models.runtime import Runtime
from ...models.store import Store
from ..onnx_ops import drop_unused_constants

_LEVELS = 127
_MIN_WEIGHTS = 16_384  # below this, finding the scales costs more than the integers save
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
    files, graphs = store.files(original), original.graphs
    if SIMILAR.name in store.operations(
        original
    ):  # the index's codes hold only for the encoder that made them
        files[f"{SIMILAR.name}.onnx"], graphs = (
            files["encode.onnx"],
            graphs | {SIMILAR.name: graphs["encode"]},
        )
    layers = 0
    for graph in original.graphs.keys() - {"rules"}:
        files[f"{graph}.onnx"], changed = _to_int8(files[f"{graph}.onnx"])
        layers += changed
    if not layers:
        raise Conflict(
            f"{original.reference} has no dense layer large enough to gain from int8; serve it as it is."
        )

    runtime = Runtime("cpu", threads=1)
    before, after = Engine(store, original, runtime), Engine(store, original, runtime, files)
    rows = fill_missing_pixels(original, held_out_rows(store, original).astype(original.data_schema.dtype))
    errors = {
        f"{graph}_{field}": _relative_error(field, exact, quantised[field])
        for graph in ("encode", "reconstruct", "cluster", "denoise", "decode", "predict")
        if graph in original.graphs and (quantised := _compared_fields(after, graph, rows))
        for field, exact in _compared_fields(before, graph, rows).items()
    }
    worst = max(errors, key=errors.__getitem__)
    if not errors[worst] <= max_error:
        raise TrainingFailed(
            f"In int8, the {worst.partition('_')[2]} of {original.reference} are {errors[worst]:.1%} off, "
            f"over the limit of {max_error:.1%}, so nothing was stored; "
            "serve it as it is, or raise --max-error."
        )
    if (stored := report_rows(store, original)).scores is not None:
        files[REPORT_ROWS] = _rescored(stored, stored.scores, after).serialise()
    report = {"errors": errors, "speedup": _speedup(before, after, rows)}
    changes = {
        "source": original.reference,
        "lineage": original.child_lineage,
        "job": None,
        "graphs": graphs,
        "added_to": original.added_log,
        "created": datetime.now(UTC),
        "metrics": original.metrics | {"int8": report},
    }
    quantized = store.publish(original.model_copy(update=changes), files, since=since)
    if store.index_files(quantized).has(1):
        store.index(quantized.reference, device="cpu")
    return quantized


def _rescored(rows: ReportRows, scores: np.ndarray, engine: Engine) -> ReportRows:
    """The report's rows with the scores that this version gives, in place of the `scores` that they had."""
    scores, at = scores.copy(), np.flatnonzero(~np.isnan(scores))
    if len(at):
        scores[at] = engine.anomaly_scores(rows.values[at].astype(engine.schema.dtype))
    return replace(rows, scores=scores)


def _compared_fields(engine: Engine, graph: str, rows: np.ndarray) -> Fields:
    """The outputs of `graph` on `rows` that quantisation is judged by."""
    served = [tensor.name for tensor in engine.manifest.graphs[graph].outputs]
    # Beside either of these, `outputs` keeps blanks and given cells, which no layer has touched.
    rebuilt = next((name for name in ("smoothed", "filled") if name in served), "outputs")
    compared = [name for name in served if name in ("codes", rebuilt, "anomaly_scores", "clusters")]
    if graph == "decode":
        return engine.run(graph, compared, engine.infer("encode", ["codes"], rows[: engine.chunk_rows]))
    if graph != "predict":
        return engine.infer(graph, compared, rows)
    # A class is right or wrong, as a cluster is, and a number is measured as a table's column is.
    predictions = engine.infer(graph, ["predictions"], rows)["predictions"]
    is_class = np.array([bool(target.classes) for target in engine.manifest.targets])
    parts = {"classes": predictions[:, is_class], "numbers": predictions[:, ~is_class]}
    return {name: values for name, values in parts.items() if values.size}


def _relative_error(field: str, exact: np.ndarray, quantised: np.ndarray) -> float:
    """The root mean square difference, as a share of how much the field varies from row to row."""
    if field in ("clusters", "classes"):
        return float(np.mean(exact != quantised))
    exact, quantised = np.nan_to_num(exact), np.nan_to_num(quantised)  # a column may have only blanks
    wrong, spread = np.mean(np.square(exact - quantised), axis=0), np.var(exact, axis=0)
    if field == "anomaly_scores":  # their scale is set by the threshold of 1
        return float(np.sqrt(np.mean(np.square((exact - quantised) / np.maximum(exact, 1)))))
    if exact.dtype == np.float64:  # a table, each column in its own units
        return float(np.sqrt(np.mean(wrong / np.where(spread > 0, spread, 1))))
    return float(np.sqrt(wrong.sum() / max(spread.sum(), 1e-20)))


def _speedup(before: Engine, after: Engine, rows: np.ndarray) -> float:
    """How many times faster `after` encodes a batch, by the best of ten runs each."""
    batch = np.resize(rows, (min(_TIMED_ROWS, before.chunk_rows), rows.shape[1]))
    seconds: dict[Engine, list[float]] = {before: [], after: []}
    for _ in range(10):
        for engine, times in seconds.items():
            times.append(timeit.timeit(partial(engine.infer, "encode", ["codes"], batch), number=1))
    return round(min(seconds[before]) / min(seconds[after]), 2)


def _to_int8(content: bytes) -> tuple[bytes, int]:
    """The graph in int8, and how many layers that changed."""
    model = onnx.load_model_from_string(content)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    never_negative = {node.output[0] for node in graph.node if node.op_type == "Relu"}
    nodes, changed = list(graph.node), 0
    graph.ClearField("node")
    for node in nodes:
        if layer := _dense_layer(node, constants):
            _append_int8_layer(graph, node, *layer, never_negative=node.input[0] in never_negative)
            changed += 1
        else:
            graph.node.append(node)
    drop_unused_constants(graph)
    return model.SerializeToString(), changed


def _dense_layer(node: onnx.NodeProto, constants: Fields) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights `(inputs, outputs)` and the bias of a layer that is worth rewriting.

    The constants of a table's rules are float64 or indices, and so stay exact.
    """
    if node.op_type != "Gemm" or not all(name in constants for name in node.input[1:]):
        return None
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    weights = constants[node.input[1]]
    if settings.get("transA") or weights.dtype != np.float32 or weights.size < _MIN_WEIGHTS:
        return None
    weights = settings.get("alpha", 1.0) * (weights.T if settings.get("transB") else weights)
    bias = settings.get("beta", 1.0) * constants[node.input[2]] if len(node.input) > 2 else 0.0
    return weights, np.zeros(weights.shape[1], np.float32) + bias


def _append_int8_layer(
    graph: onnx.GraphProto, gemm: onnx.NodeProto, weights: np.ndarray, bias: np.ndarray, never_negative: bool
) -> None:
    """Append the nodes that replace `gemm`. Inputs that are `never_negative` need no `low`."""

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"int8/{len(graph.node)}"
        graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(values: ArrayLike, dtype: type = np.float32) -> str:
        name = f"int8/constant{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    rows, across = gemm.input[0], constant([1], np.int64)
    low = None if never_negative else add("ReduceMin", rows, across)
    above = add("Sub", rows, low) if low else rows
    span = add("Max", add("ReduceMax", above, across), constant(1e-20))
    step = add("Div", span, constant(_LEVELS))
    levels = add("QuantizeLinear", above, add("Squeeze", step, across), axis=0)

    scale = np.maximum(np.abs(weights).max(axis=0), 1e-20) / _LEVELS
    product = add("MatMulInteger", levels, constant(np.round(weights / scale), np.int8))
    # ONNX Runtime fuses the product, the cast and the first multiplication into one kernel.
    scaled = add("Mul", add("Mul", add("Cast", product, to=TensorProto.FLOAT), constant(scale)), step)
    if low:
        ends = add("Concat", low, add("Div", span, span), axis=1)  # (low, 1)
        add("Gemm", ends, constant([weights.sum(axis=0), bias.ravel()]), scaled)
    else:
        add("Add", scaled, constant(bias))
    graph.node[-1].output[0] = gemm.output[0]
