"""A network as ONNX graphs, one file each. They are traced as one, since they share most of their work."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ...models.manifest import Graph
from ...models.manifest import Tensor as Layout
from ..layers.onnx_loop import close_loops
from ..network import Fields, Network
from .folding import fold_input_scaling
from .tracing import cut, trace

_EXAMPLE_ROWS = 2  # one row would pass for a size that is broadcast


def export(network: Network) -> dict[str, tuple[Graph, bytes]]:
    """Each graph's layout and its ONNX file."""
    together = _Together(network)
    whole = trace(together, together.examples)
    results = iter(whole.graph.output)
    graphs = {}
    for graph, feeds in together.feeds.items():
        layout = Graph(inputs=_layouts(feeds), outputs=_layouts(together.answers[graph]))
        names = {_shared(graph, name): name for name in feeds}
        model = cut(whole, names, {tensor.name: next(results).name for tensor in layout.outputs})
        model.graph.name, model.producer_name = graph, "latentry"
        model.graph.input.extend(map(_declared, layout.inputs))
        model.graph.output.extend(map(_declared, layout.outputs))
        fold_input_scaling(model.graph)
        close_loops(model)
        graphs[graph] = layout, model.SerializeToString()
    return graphs


class _Together(nn.Module):
    """Every graph of a network, on one reading of the rows."""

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
            _shared(graph, name): values for graph, own in self.feeds.items() for name, values in own.items()
        }
        if network.table is not None:  # its filler runs on the rows that have gaps
            self.examples["inputs"].fill_(torch.nan)
        self.answers: dict[str, Fields] = {}

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = self.network.read(dict(zip(self.examples, tensors, strict=True)))
        for graph, feeds in self.feeds.items():
            self.answers[graph] = getattr(self.network, graph)(
                *(given[_shared(graph, name)] for name in feeds)
            )
        return tuple(values for fields in self.answers.values() for values in fields.values())


def _shared(graph: str, name: str) -> str:
    """What an input of `graph` is called in the trace."""
    return name if name == "inputs" else f"{graph}/{name}"


def _layouts(examples: Fields) -> tuple[Layout, ...]:
    return tuple(
        Layout(name=name, dtype=values.numpy().dtype.name, shape=tuple(values.shape[1:]))
        for name, values in examples.items()
    )


def _declared(layout: Layout) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(layout.dtype))
    return onnx.helper.make_tensor_value_info(layout.name, element, ["rows", *layout.shape])
