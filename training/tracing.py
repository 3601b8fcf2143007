"""A torch module as one ONNX model that takes any number of rows."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import onnx
import torch
from onnxscript import ir, optimizer
from torch import nn
from torch.fx import config as fx_config

_EXAMPLE_ROWS = 251  # a size that a layer is unlikely to have, so that it can be recognised
_OPSET = 20
_NO_TRACES = "do_not_emit_stack_traces"


class Input(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]  # of one row
    rows: str  # the name of its batch size, which some inputs share

    def zeros(self, rows: int) -> torch.Tensor:
        return torch.zeros(rows, *self.shape, dtype=self.dtype)


def trace(module: nn.Module, inputs: Mapping[str, Input], outputs: Sequence[str]) -> onnx.ModelProto:
    """Tracing with a symbolic batch size takes over twice as long as with a fixed one, and is most of a
    small training run. So the size is fixed and then freed, unless the module built it into its ops
    (as `flatten` or `expand` do, and `view(-1, ...)` does not).
    """
    with _quiet():
        model = _exported(module, inputs, outputs, symbolic=False)
        _free_rows(model, inputs)
        optimizer.optimize(model, num_iterations=1)
        shapes = (value.shape for node in model.graph for value in node.outputs)
        if any(shape and shape[0] == _EXAMPLE_ROWS for shape in shapes):
            model = optimizer.optimize(_exported(module, inputs, outputs, symbolic=True))
    return ir.to_proto(model)


def _exported(
    module: nn.Module, inputs: Mapping[str, Input], outputs: Sequence[str], symbolic: bool
) -> ir.Model:
    sizes = {given.rows: torch.export.Dim(given.rows) for given in inputs.values()}
    with torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(given.zeros(_EXAMPLE_ROWS) for given in inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(tuple({0: sizes[given.rows]} for given in inputs.values()),)
            if symbolic
            else None,
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program.model


def _free_rows(model: ir.Model, inputs: Mapping[str, Input]) -> None:
    """Forget every shape that follows from the example's, so that the optimiser infers them anew."""
    for value, given in zip(model.graph.inputs, inputs.values(), strict=True):
        value.shape = ir.Shape([given.rows, *given.shape])
    for value in (value for node in model.graph for value in node.outputs):
        if value.shape and _EXAMPLE_ROWS in value.shape.dims:
            value.shape = None


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns and logs about its own insides, which no user can act on."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for logger in map(logging.getLogger, ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        if hasattr(fx_config, _NO_TRACES):  # they are slow to collect, and would be dropped afterwards
            stack.callback(setattr, fx_config, _NO_TRACES, getattr(fx_config, _NO_TRACES))
            setattr(fx_config, _NO_TRACES, True)
        yield
