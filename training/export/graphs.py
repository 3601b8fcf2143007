"""Exports a network as ONNX graphs, one file each, that take any number of rows.

The graphs share most of their work, so they are traced as one and then cut apart. This uses PyTorch's tracing
exporter: its successor needs six seconds to import and run, which is several times a small fit. A trace
follows sizes that are read from `shape`, which suits the number of rows, and builds in those from `len` or
`int`, which suits all others.
"""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ...models.manifest import GraphSpec
from ...models.manifest import TensorSpec as Layout
from ..network import NamedTensors, Network
from ..onnx_ops import close_loops

_EXAMPLE_ROWS = 2  # one row would pass for a size that is broadcast
_OPSET = 20


def export(network: Network) -> dict[str, tuple[GraphSpec, bytes]]:
    """Each graph's layout and its ONNX file."""
    all_graphs = _AllGraphs(network)
    whole = _trace(all_graphs, all_graphs.examples)
    results = iter(whole.graph.output)
    graphs = {}
    for graph, feeds in all_graphs.feeds.items():
        layout = GraphSpec(inputs=_layouts(feeds), outputs=_layouts(all_graphs.outputs[graph]))
        names = {_traced_name(graph, name): name for name in feeds}
        model = _extract_subgraph(
            whole, names, {tensor.name: next(results).name for tensor in layout.outputs}
        )
        model.graph.name, model.producer_name = graph, "latentry"
        model.graph.input.extend(map(_value_info, layout.inputs))
        model.graph.output.extend(map(_value_info, layout.outputs))
        _fold_input_scaling(model.graph)
        close_loops(model)  # this also drops the constants that folding has replaced
        graphs[graph] = layout, model.SerializeToString()
    return graphs


class _AllGraphs(nn.Module):
    """Runs every graph of a network on one forward pass, and keeps their outputs for their shapes."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.feeds = {
            graph: {
                name: torch.zeros(_EXAMPLE_ROWS, *shape, dtype=dtype) for name, (dtype, shape) in own.items()
            }
            for graph, own in network.layouts().items()
        }
        self.examples = {
            _traced_name(graph, name): values
            for graph, own in self.feeds.items()
            for name, values in own.items()
        }
        if network.table is not None:  # its imputer runs only on rows with missing values
            self.examples["inputs"].fill_(torch.nan)
        self.outputs: dict[str, NamedTensors] = {}

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        arguments = self.network.wrap_inputs(dict(zip(self.examples, tensors, strict=True)))
        for graph, feeds in self.feeds.items():
            own = [arguments[_traced_name(graph, name)] for name in feeds]
            self.outputs[graph] = getattr(self.network, graph)(*own)
        return tuple(values for fields in self.outputs.values() for values in fields.values())


def _traced_name(graph: str, name: str) -> str:
    """What an input of `graph` is called in the trace."""
    return name if name == "inputs" else f"{graph}/{name}"


def _layouts(examples: NamedTensors) -> tuple[Layout, ...]:
    return tuple(
        Layout(name=name, dtype=values.numpy().dtype.name, shape=tuple(values.shape[1:]))
        for name, values in examples.items()
    )


def _value_info(layout: Layout) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(layout.dtype))
    return onnx.helper.make_tensor_value_info(layout.name, element, ["rows", *layout.shape])


def _trace(module: nn.Module, inputs: Mapping[str, Tensor]) -> onnx.ModelProto:
    """Trace `module` on example `inputs`. Every constant becomes an initialiser, and no name has a path."""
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


def _extract_subgraph(
    whole: onnx.ModelProto, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> onnx.ModelProto:
    """The part of `whole` that makes `outputs`, with no inputs or outputs declared.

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
    """Make initialisers of the exporter's Constant nodes, and drop its Identity nodes for equal weights."""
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


def _fold_input_scaling(graph: onnx.GraphProto) -> None:
    """Fold an image's scaling into the dense layer after it, which saves 3 to 5% of an MNIST encoder's time.

    `Gemm(inputs * a + b, W, c)` becomes `Gemm(inputs, a * W, c + W b)`. Other graphs are left alone.
    """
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
        if node.op_type == "Mul":
            gain, offset = gain * operand, offset * operand
        else:
            offset = offset + operand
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
