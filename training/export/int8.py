"""Rewrites a graph's large dense layers in 8-bit integers, with a scale for each row.

ONNX Runtime's own dynamic quantisation takes one scale for the whole batch, so one caller's large row
would blur every other caller's. Here, for a row x with least value `low`,

    x ≈ low + step * q            q in 0..127, step = (max(x) - low) / 127
    W ≈ V * scale                 V in -127..127, one scale for each output
    x W + b ≈ step * (q V * scale) + low * sum(W) + b

q has 7 bits because processors without VNNI add two products in 16 bits, and 2 * 255 * 127 overflows.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_LEVELS = 127
_FEWEST_WEIGHTS = 16_384  # below this, finding the scales costs more than the integers save


def to_int8(content: bytes) -> tuple[bytes, int]:
    """The graph in int8, and how many layers that changed."""
    model = onnx.load_model_from_string(content)
    graph = model.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    never_negative = {node.output[0] for node in graph.node if node.op_type == "Relu"}
    nodes, changed = [], 0
    for node in graph.node:
        if layer := _dense(node, constants):
            nodes += _Layer(node, constants).nodes(*layer, never_negative=node.input[0] in never_negative)
            changed += 1
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    initializers = [
        numpy_helper.from_array(values, name) for name, values in constants.items() if name in used
    ]
    rewritten = helper.make_graph(nodes, graph.name, graph.input, graph.output, initializers)
    graph.CopyFrom(rewritten)
    return model.SerializeToString(), changed


def _dense(node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The weights `(inputs, outputs)` and the bias of a layer that is worth rewriting."""
    if node.op_type != "Gemm" or not all(name in constants for name in node.input[1:]):
        return None
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    weights = constants[node.input[1]]
    if settings.get("transA") or weights.dtype != np.float32 or weights.size < _FEWEST_WEIGHTS:
        return None
    weights = settings.get("alpha", 1.0) * (weights.T if settings.get("transB") else weights)
    bias = settings.get("beta", 1.0) * constants[node.input[2]] if len(node.input) > 2 else 0.0
    return weights, np.zeros(weights.shape[1], np.float32) + bias


class _Layer:
    """The nodes that take one dense layer's place."""

    def __init__(self, node: onnx.NodeProto, constants: dict[str, np.ndarray]) -> None:
        self._rows, self._result, self._constants = node.input[0], node.output[0], constants
        self._nodes: list[onnx.NodeProto] = []

    def nodes(self, weights: np.ndarray, bias: np.ndarray, *, never_negative: bool) -> list[onnx.NodeProto]:
        add, constant, rows = self._add, self._constant, self._rows
        across = constant(np.array([1]))
        low = None if never_negative else add("ReduceMin", rows, across)
        above = add("Sub", rows, low) if low else rows
        span = add("Max", add("ReduceMax", above, across), constant(np.float32(1e-20)))
        step = add("Div", span, constant(np.float32(_LEVELS)))
        levels = add("QuantizeLinear", above, add("Squeeze", step, across), axis=0)

        scale = np.maximum(np.abs(weights).max(axis=0), 1e-20) / _LEVELS
        product = add("MatMulInteger", levels, constant(np.round(weights / scale).astype(np.int8)))
        # ONNX Runtime fuses the product, the cast and this multiplication into one kernel.
        scaled = add("Mul", add("Cast", product, to=TensorProto.FLOAT), constant(scale.astype(np.float32)))
        scaled = add("Mul", scaled, step)
        if low:
            ends = add("Concat", low, add("Div", span, span), axis=1)  # (low, 1)
            add(
                "Gemm",
                ends,
                constant(np.stack([weights.sum(axis=0), bias.ravel()]).astype(np.float32)),
                scaled,
            )
        else:
            add("Add", scaled, constant(bias.astype(np.float32)))
        self._nodes[-1].output[0] = self._result
        return self._nodes

    def _add(self, kind: str, *inputs: str, **attributes: int) -> str:
        name = f"{self._result}/int8/{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, None, None, None, **attributes))
        return name

    def _constant(self, values: np.ndarray | np.generic) -> str:
        name = f"{self._result}/int8/constant{len(self._constants)}"
        self._constants[name] = np.asarray(values)
        return name
