"""Look-ups, random draws and loops, in the forms that export as small, fast ONNX."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor
from torch.jit import is_tracing  # pyright: ignore[reportPrivateImportUsage]
from torch.nn.functional import embedding

_FEW_COLUMNS = 128
_DOMAIN = "latentry"
_ELEMENT_TYPES = {
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
    torch.int64: TensorProto.INT64,
}


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    """`table[indices]`, as a plain Gather."""
    return embedding(indices, table[:, None]).squeeze(-1)


def select_columns(values: Tensor, columns: Tensor) -> Tensor:
    """`values[:, columns]`, of finite `values`.

    ONNX Runtime gathers along the last axis a cell at a time, which costs as much as some hundred
    multiplications. So from a few columns, a graph multiplies by a matrix of zeros and ones instead,
    which saves a sixth of the time to encode a batch of a mixed table.
    """
    if is_tracing() and values.shape[1] <= _FEW_COLUMNS:
        return values @ (torch.arange(int(values.shape[1]))[:, None] == columns).to(values.dtype)
    return values.index_select(1, columns)


def clamp(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """`values` within `low` and `high`. Unlike ONNX's Min and Max, it is sure to keep NaN."""
    return torch.where(values < low, low, torch.where(values > high, high, values))


def has_nan(values: Tensor) -> Tensor:
    """`values.isnan().any(1)`, in fewer ops."""
    return values.sum(1).isnan()


def normal_cdf(noise: Tensor) -> Tensor:
    """Turn standard normal `noise` into uniform draws from 0 to 1."""
    return (1 + torch.erf(noise / math.sqrt(2))) / 2


def search_sorted(edges: Tensor, values: Tensor) -> Tensor:
    """How many `edges`, `(..., count)`, are at most `values`, `(..., 1)`.

    With cumulative probabilities and uniform draws, this samples an index. Rounding can leave the last
    probability short of 1, so the caller bounds the result.
    """
    return (edges <= values).float().sum(-1).long()  # ONNX Runtime adds floats far faster than integers


def repeat(
    body: Callable[..., Sequence[Tensor]],
    count: Tensor,
    *state: Tensor,
    while_any: Callable[..., Tensor] | None = None,
) -> Sequence[Tensor]:
    """Run `state = body(at, *state)` for `at` from 0 to under `count`, both int64 scalars, as an ONNX Loop.

    It stops early once `while_any(*state)`, if that is given, is false everywhere.

    PyTorch's own loop operators compile their body, which takes longer than a small fit. Here the body is
    traced between two marker nodes, which `close_loops` then turns into a Loop. A trace runs the body only
    once, so what follows must not fail on an unfinished state.
    """
    if not is_tracing():
        for at in torch.arange(int(count)):
            state = tuple(body(at, *state))
            if while_any and not while_any(*state).any():
                break
        return state
    at, *entered = _mark("Begin", count, *state)
    state = tuple(body(at, *entered))
    goes_on = while_any(*state).float().amax().long() if while_any else at + 1
    return _mark("End", goes_on, *state)[1:]


def recompute_rows(values: Tensor, chosen: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """`values` with `compute(rows)` at the indices of the `chosen` rows. With none chosen, it never runs."""

    def body(at: Tensor, values: Tensor) -> list[Tensor]:
        rows = chosen.nonzero()[:, 0] + at  # `at` is 0, and only what depends on it stays in the loop
        return [values.index_put((rows,), compute(rows))]

    return repeat(body, chosen.long().sum().clamp(max=1), values)[0]


def _mark(marker: str, *values: Tensor) -> Sequence[Tensor]:
    return cast(Sequence[Tensor], _LoopMarker.apply(marker, *values))


class _LoopMarker(torch.autograd.Function):
    """Passes its values on, and leaves a node in the trace."""

    @staticmethod
    def forward(ctx: Any, marker: str, *values: Tensor) -> tuple[Tensor, ...]:
        # The count goes in, and `at` comes out: the iteration that is traced is the first.
        return torch.zeros_like(values[0]), *(value.clone() for value in values[1:])

    @staticmethod
    def symbolic(graph: Any, marker: str, *values: Any) -> Any:
        """Write the marker as a node that records its values' element types."""
        elements = [_ELEMENT_TYPES[value.type().dtype()] for value in values]
        results = graph.op(f"{_DOMAIN}::{marker}", *values, elements_i=elements, outputs=len(values))
        for result, value in zip(results, values, strict=True):
            result.setType(value.type())
        return results


def close_loops(model: onnx.ModelProto) -> None:
    """Replace each pair of markers, and the nodes that depend on the first, with a Loop."""
    # The graph itself and then each open loop: its nodes, and the values that they make.
    scopes: list[tuple[list[onnx.NodeProto], set[str]]] = [([], set())]
    for node in model.graph.node:
        if node.domain != _DOMAIN:
            scope = next((own for own in reversed(scopes) if own[1].intersection(node.input)), scopes[0])
        elif node.op_type == "Begin":
            scopes.append(scope := ([], set()))
        else:
            begin, *body = scopes.pop()[0]
            starts = helper.make_node(
                "Cast", begin.input[:1], [f"{begin.output[0]}.starts"], to=TensorProto.BOOL
            )
            node, scope = _make_loop(begin, starts, body, node), scopes[-1]
            scope[0].append(starts)
        scope[0].append(node)
        scope[1].update(node.output)
    ((outer, _),) = scopes
    model.graph.ClearField("node")
    model.graph.node.extend(outer)
    for opset in [opset for opset in model.opset_import if opset.domain == _DOMAIN]:
        model.opset_import.remove(opset)


def drop_unused_constants(graph: onnx.GraphProto) -> None:
    """Remove the initialisers that no node reads, in the graph or in its loops."""
    used = _values_read_by(graph)
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name not in used:
            del graph.initializer[at]


def _values_read_by(graph: onnx.GraphProto) -> set[str]:
    inner = (_values_read_by(node.attribute[0].g) for node in graph.node if node.op_type == "Loop")
    return {name for node in graph.node for name in node.input}.union(*inner)


def _make_loop(
    begin: onnx.NodeProto, starts: onnx.NodeProto, nodes: list[onnx.NodeProto], end: onnx.NodeProto
) -> onnx.NodeProto:
    at, elements = begin.output[0], begin.attribute[0].ints[1:]
    go_in, go_out = (helper.make_tensor_value_info(f"{at}.{name}", TensorProto.BOOL, []) for name in "ab")
    nodes = [*nodes, helper.make_node("Cast", end.input[:1], [go_out.name], to=TensorProto.BOOL)]

    def typed(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(*pair, None) for pair in zip(names, elements, strict=True)]

    inputs = [helper.make_tensor_value_info(at, TensorProto.INT64, []), go_in, *typed(begin.output[1:])]
    graph = helper.make_graph(nodes, "iteration", inputs, [go_out, *typed(end.input[1:])])
    return helper.make_node(
        "Loop", [begin.input[0], *starts.output, *begin.input[1:]], end.output[1:], body=graph
    )
