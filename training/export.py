"""A network as ONNX graphs: traced once, since tracing is slow, and then cut into one file a graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from onnx.utils import Extractor
from torch import Tensor, nn

from ..models.manifest import Graph
from ..models.manifest import Tensor as Layout
from .folding import fold_input_scaling
from .network import Network, Reading

_EXAMPLE_ROWS = 3  # one row would fix the batch size
_OPSET = 20


def export(network: Network) -> dict[str, tuple[Graph, bytes]]:
    """Each graph's layout and its ONNX file."""
    whole = _Whole(network)
    model = whole.traced()
    extractor = Extractor(model)
    graphs = {}
    for graph, layout in network.layouts().items():
        names = {_shared_name(graph, name): name for name in layout}
        outputs = {name: name.partition(".")[2] for name in whole.outputs if name.startswith(f"{graph}.")}
        cut = extractor.extract_model(list(names), list(outputs))
        _tidy(cut, graph, names | outputs)
        fold_input_scaling(cut.graph)
        inputs, results = (tuple(map(_layout, values)) for values in (cut.graph.input, cut.graph.output))
        graphs[graph] = Graph(inputs=inputs, outputs=results), cut.SerializeToString()
    return graphs


def _shared_name(graph: str, name: str) -> str:
    """All graphs read one `inputs`, so that what they have in common is traced once."""
    return name if name == "inputs" else f"{graph}.{name}"


class _Whole(nn.Module):
    """Every graph of a network in one forward pass."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.examples: dict[str, Tensor] = {}
        self.rows: dict[str, str] = {}  # inputs of different graphs must not share a batch size
        for graph, layout in network.layouts().items():
            for name, (dtype, shape) in layout.items():
                self.examples[_shared_name(graph, name)] = torch.zeros(_EXAMPLE_ROWS, *shape, dtype=dtype)
                self.rows[_shared_name(graph, name)] = "rows" if "inputs" in layout else f"{graph}_rows"
        with torch.no_grad():
            self.outputs = list(self(*self.examples.values()))

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        feeds: dict = dict(zip(self.examples, tensors, strict=True))
        feeds["inputs"] = Reading(self.network.method, feeds["inputs"])
        outputs = {}
        for graph, layout in self.network.layouts().items():
            fields = getattr(self.network, graph)(
                **{name: feeds[_shared_name(graph, name)] for name in layout}
            )
            outputs |= {f"{graph}.{name}": values for name, values in fields.items()}
        return outputs

    def traced(self) -> onnx.ModelProto:
        dimensions = {name: torch.export.Dim(name) for name in self.rows.values()}
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                self.eval(),
                tuple(self.examples.values()),
                input_names=list(self.examples),
                output_names=self.outputs,
                dynamic_shapes=(tuple({0: dimensions[name]} for name in self.rows.values()),),
                opset_version=_OPSET,
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        return program.model_proto


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns and logs about its own insides, which no user can act on."""
    loggers = {logging.getLogger(name): 0 for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")}
    for logger in loggers:
        loggers[logger] = logger.level
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def _tidy(model: onnx.ModelProto, title: str, names: dict[str, str]) -> None:
    """Give inputs and outputs their public names, and drop the stack traces, with their paths."""
    graph = model.graph
    graph.name, model.producer_name = title, "latentry"
    graph.ClearField("value_info")
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in (*graph.input, *graph.output):
        value.name = names[value.name]
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")


def _layout(value: onnx.ValueInfoProto) -> Layout:
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return Layout(
        name=value.name, dtype=dtype.name, shape=tuple(dim.dim_value for dim in tensor.shape.dim[1:])
    )
