"""Exports a network as ONNX graphs, one file each, that take any number of rows.

This uses PyTorch's tracing exporter: its successor needs six seconds to import and run, which is several
times a small fit. A trace follows sizes that are read from `shape`, which suits the number of rows, and
builds in those from `len` or `int`, which suits all others.
"""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from ...models.manifest import GraphSpec, TensorSpec
from ..network import NamedTensors, Network
from ..onnx_ops import close_loops, drop_unused_constants

_EXAMPLE_ROWS = 2  # one row would pass for a size that is broadcast
_OPSET = 20

Graphs = dict[str, tuple[GraphSpec, bytes]]  # each graph's inputs and outputs, and its ONNX file


def export(network: Network, done: Graphs | None = None) -> Graphs:
    """All of the network's graphs. Those that are `done` are not exported again."""
    return {name: (done or {}).get(name) or export_graph(network, name) for name in network.layouts()}


def export_graph(network: Network, name: str) -> tuple[GraphSpec, bytes]:
    """One graph's inputs and outputs, and its ONNX file."""
    layout = network.layouts()[name]
    feeds = {key: torch.zeros(_EXAMPLE_ROWS, *shape, dtype=dtype) for key, (dtype, shape) in layout.items()}
    if network.structure and "inputs" in feeds:  # some steps run only on incomplete rows
        feeds["inputs"].fill_(torch.nan)
    model, spec = _Tracer(network, name, feeds).trace()
    model.graph.name, model.producer_name = name, "latentry"
    _declare(model.graph, spec)
    _gather_constants(model.graph)
    _fold_input_scaling(model.graph)
    close_loops(model)
    drop_unused_constants(model.graph)
    return spec, model.SerializeToString()


class _Tracer(nn.Module):
    """One graph of a network as a module. It keeps the traced outputs, so that the graph runs only once."""

    def __init__(self, network: Network, name: str, feeds: NamedTensors) -> None:
        super().__init__()
        self.network, self.name, self.feeds = network, name, feeds

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """Run the graph on its inputs, in the order of `feeds`."""
        self.outputs = self.network(self.name, dict(zip(self.feeds, tensors, strict=True)))
        return tuple(self.outputs.values())

    def trace(self) -> tuple[onnx.ModelProto, GraphSpec]:
        """The graph as the exporter writes it, and its inputs and outputs."""
        file = io.BytesIO()
        # It warns of its own age and of each size that is built in. The parity check judges the result.
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self.eval(),
                tuple(self.feeds.values()),
                file,  # pyright: ignore[reportArgumentType]
                input_names=list(self.feeds),
                dynamic_axes={name: {0: "rows"} for name in self.feeds},
                opset_version=_OPSET,
                dynamo=False,
            )
        spec = GraphSpec(inputs=_specs(self.feeds), outputs=_specs(self.outputs))
        return onnx.load_from_string(file.getvalue()), spec


def _specs(tensors: NamedTensors) -> tuple[TensorSpec, ...]:
    return tuple(
        TensorSpec(name=name, dtype=values.numpy().dtype.name, shape=tuple(values.shape[1:]))
        for name, values in tensors.items()
    )


def _declare(graph: onnx.GraphProto, spec: GraphSpec) -> None:
    """Name the outputs, and declare them and the inputs as `spec` does, even an input that nothing reads."""
    names = {tensor.name: tensor.name for tensor in spec.inputs}
    for value, tensor in zip(graph.output, spec.outputs, strict=True):
        if value.name in names:  # it is an input or another output too
            graph.node.append(helper.make_node("Identity", [value.name], [tensor.name]))
        names.setdefault(value.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(value, value) for value in node.input]
        node.output[:] = [names.get(value, value) for value in node.output]
    del graph.input[:], graph.output[:], graph.value_info[:]
    for values, tensors in ((graph.input, spec.inputs), (graph.output, spec.outputs)):
        for tensor in tensors:
            element = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
            values.append(helper.make_tensor_value_info(tensor.name, element, ["rows", *tensor.shape]))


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
    """Fold an image's scaling into the dense layer after it, which saves 3 to 6% of an MNIST encoder's time.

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
    while node is not None and node.op_type in ("Cast", "Mul", "Add"):  # the cast is from float to float
        if node.op_type == "Mul":
            gain, offset = gain * constant(node.input[1]), offset * constant(node.input[1])
        elif node.op_type == "Add":
            offset = offset + constant(node.input[1])
        folded.append(node)
        node = only_reader(node.output[0])
    if not folded or node is None or helper.make_attribute("transB", 1) not in node.attribute:
        return  # no `nn.Linear` follows: only its Gemm has that attribute

    weights = constant(node.input[1])  # (outputs, inputs)
    bias = (weights * offset).sum(1) + (constant(node.input[2]) if len(node.input) > 2 else 0)
    for name, values in (("folded.weight", weights * gain), ("folded.bias", bias)):
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    node.input[:] = ["inputs", "folded.weight", "folded.bias"]
    for scaling in folded:
        graph.node.remove(scaling)
