"""Folds an image's scaling into the dense layer after it, which saves two passes over every input."""

import numpy as np
import onnx
from onnx import numpy_helper


def fold_input_scaling(graph: onnx.GraphProto) -> None:
    """Rewrite `Gemm(inputs * a + b, W, c)` as `Gemm(inputs, a * W, c + W b)`. Other graphs are left alone."""
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def only_reader(value: str) -> onnx.NodeProto | None:
        readers = [node for node in graph.node if value in node.input]
        sole = len(readers) == 1 and readers[0].input[0] == value
        return readers[0] if sole and all(name in constants for name in readers[0].input[1:]) else None

    def constant(name: str) -> np.ndarray:
        return numpy_helper.to_array(constants[name]).astype(np.float64)

    gain, offset, folded = np.ones(()), np.zeros(()), []
    node = only_reader("inputs")
    if node is not None and node.op_type == "Cast":  # training reads bytes; here it is from float to float
        folded.append(node)
        node = only_reader(node.output[0])
    while node is not None and node.op_type in ("Mul", "Add"):
        operand = constant(node.input[1])
        gain, offset = (
            (gain * operand, offset * operand) if node.op_type == "Mul" else (gain, offset + operand)
        )
        folded.append(node)
        node = only_reader(node.output[0])
    if node is None or node.op_type != "Gemm" or not folded:
        return
    if not any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
        return

    weights = constant(node.input[1])  # (outputs, inputs)
    bias = (weights * offset).sum(1) + (constant(node.input[2]) if len(node.input) > 2 else 0)
    for name, values in (("folded.weight", weights * gain), ("folded.bias", bias)):
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    node.input[:] = ["inputs", "folded.weight", "folded.bias"]
    for scaling in folded:
        graph.node.remove(scaling)
    used = {name for node in graph.node for name in node.input}
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in used:
            del graph.initializer[at]
