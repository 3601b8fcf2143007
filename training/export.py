"""A network as ONNX graphs: traced once, since tracing is slow, and then cut into one file a graph."""

import onnx
import torch
from onnx.utils import Extractor
from torch import Tensor, nn

from ..models.manifest import Graph
from ..models.manifest import Tensor as Layout
from .folding import fold_input_scaling
from .looping import close_loops
from .network import Network
from .tracing import Input, trace


def export(network: Network) -> dict[str, tuple[Graph, bytes]]:
    """Each graph's layout and its ONNX file."""
    whole = _Whole(network)
    with torch.no_grad():
        examples = whole(*(given.zeros(2) for given in whole.inputs.values()))
    model = trace(whole, whole.inputs, list(examples))
    for value in model.graph.output:  # shape inference does not reach them all
        element = value.type.tensor_type.elem_type
        value.type.CopyFrom(
            onnx.helper.make_tensor_type_proto(element, ["rows", *examples[value.name].shape[1:]])
        )
    extractor = Extractor(model)
    graphs = {}
    for graph, layout in network.layouts().items():
        names = {_shared_name(graph, name): name for name in layout}
        outputs = {name: name.partition(".")[2] for name in examples if name.startswith(f"{graph}.")}
        cut = extractor.extract_model(list(names), list(outputs))
        _tidy(cut, graph, names | outputs)
        fold_input_scaling(cut.graph)
        close_loops(cut)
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
        # Graphs that are cut apart must not learn their batch size from each other's inputs.
        self.inputs = {
            _shared_name(graph, name): Input(dtype, shape, "rows" if "inputs" in layout else f"{graph}_rows")
            for graph, layout in network.layouts().items()
            for name, (dtype, shape) in layout.items()
        }

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        feeds: dict = dict(zip(self.inputs, tensors, strict=True))
        feeds["inputs"] = self.network.read(feeds["inputs"])
        outputs = {}
        for graph, layout in self.network.layouts().items():
            fields = getattr(self.network, graph)(
                **{name: feeds[_shared_name(graph, name)] for name in layout}
            )
            outputs |= {f"{graph}.{name}": values for name, values in fields.items()}
        return outputs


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
