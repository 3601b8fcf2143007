"""A network as ONNX graphs, one file each."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ...models.manifest import Graph
from ...models.manifest import Tensor as Layout
from ..network import Network
from .folding import fold_input_scaling
from .looping import close_loops
from .tracing import trace

_EXAMPLE_ROWS = 2  # one row would pass for a size that is broadcast


def export(network: Network) -> dict[str, tuple[Graph, bytes]]:
    """Each graph's layout and its ONNX file."""
    return {graph: _exported(network, graph) for graph in network.layouts()}


def _exported(network: Network, graph: str) -> tuple[Graph, bytes]:
    layout = network.layouts()[graph]
    inputs = {
        name: torch.zeros(_EXAMPLE_ROWS, *shape, dtype=dtype) for name, (dtype, shape) in layout.items()
    }
    with torch.no_grad():
        outputs = network.eval()(graph, inputs)
    model = trace(_OneGraph(network, graph), inputs, list(outputs))
    model.graph.name, model.producer_name = graph, "latentry"
    # Shape inference does not reach every output, and the exporter drops an input that nothing reads.
    for field, examples in (("input", inputs), ("output", outputs)):
        model.graph.ClearField(field)
        getattr(model.graph, field).extend(map(_declared, _layouts(examples)))
    fold_input_scaling(model.graph)
    close_loops(model)
    return Graph(inputs=_layouts(inputs), outputs=_layouts(outputs)), model.SerializeToString()


class _OneGraph(nn.Module):
    def __init__(self, network: Network, graph: str) -> None:
        super().__init__()
        self.network, self.title, self.names = network, graph, list(network.layouts()[graph])

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(self.title, dict(zip(self.names, tensors, strict=True))).values())


def _layouts(examples: dict[str, Tensor]) -> tuple[Layout, ...]:
    return tuple(
        Layout(name=name, dtype=values.numpy().dtype.name, shape=tuple(values.shape[1:]))
        for name, values in examples.items()
    )


def _declared(layout: Layout) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(layout.dtype))
    return onnx.helper.make_tensor_value_info(layout.name, element, ["rows", *layout.shape])
