"""A torch module as an ONNX model that takes any number of rows.

This uses PyTorch's tracing exporter. Its successor needs six seconds to import and run, which is several
times a small fit. A trace follows sizes that are read from `shape`, which suits the number of rows,
and builds in those from `len` or `int`, which suits all others.
"""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

_OPSET = 20


def trace(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str]) -> onnx.ModelProto:
    """`inputs` are examples. Every constant of the result is an initialiser, and no name tells a path."""
    file = io.BytesIO()
    # It warns of its own age and of each size that is built in. The parity check judges the result.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # pyright: ignore[reportArgumentType]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "rows"} for name in inputs},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _gather_constants(model.graph)
    return model


def _gather_constants(graph: onnx.GraphProto) -> None:
    """The exporter writes a literal as a Constant node, and equal weights as an Identity of the first."""
    constants = {tensor.name for tensor in graph.initializer}
    results = {value.name for value in graph.output}
    aliases, kept = {}, []
    for node in graph.node:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        if node.output[0] in results:
            kept.append(node)
        elif node.op_type == "Constant":
            node.attribute[0].t.name = node.output[0]
            graph.initializer.append(node.attribute[0].t)
        elif node.op_type == "Identity" and node.input[0] in constants:
            aliases[node.output[0]] = node.input[0]
        else:
            kept.append(node)
    graph.ClearField("node")
    graph.node.extend(kept)
