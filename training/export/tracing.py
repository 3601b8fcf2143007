"""A torch module as an ONNX model that takes any number of rows.

This uses PyTorch's tracing exporter. Its successor needs six seconds to import and run, which is several
times a small fit. A trace follows sizes that are read from `shape`, which suits the number of rows,
and builds in those from `len` or `int`, which suits all others.
"""

import io
import warnings
from collections.abc import Mapping

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

_OPSET = 20


def trace(module: nn.Module, inputs: Mapping[str, Tensor]) -> onnx.ModelProto:
    """`inputs` are examples. Every constant of the result is an initialiser, and no name tells a path."""
    file = io.BytesIO()
    # It warns of its own age and of each size that is built in. The parity check judges the result.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # pyright: ignore[reportArgumentType]
            input_names=list(inputs),
            dynamic_axes={name: {0: "rows"} for name in inputs},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _gather_constants(model.graph)
    return model


def cut(whole: onnx.ModelProto, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> onnx.ModelProto:
    """The part of `whole` that makes `outputs`, with none of its ends declared.

    `inputs` maps values of `whole` to their new names, and `outputs` maps new names to its values.
    ONNX's own extractor needs the type of every value, which no loop marker has.
    """
    needed, nodes = set(outputs.values()), []
    for node in reversed(whole.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    model = onnx.ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import)
    model.graph.initializer.extend(tensor for tensor in whole.graph.initializer if tensor.name in needed)
    model.graph.node.extend(reversed(nodes))
    names = dict(inputs)
    for name, value in outputs.items():
        if value in names:  # it is an input or another output too
            model.graph.node.append(helper.make_node("Identity", [value], [name]))
        else:
            names[value] = name
    for node in model.graph.node:
        node.input[:] = [names.get(value, value) for value in node.input]
        node.output[:] = [names.get(value, value) for value in node.output]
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
