"""gRPC, in each form of `Data`. Messages are serialised before the clock starts, and parsed after it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from latentry.api.stubs import latentry_pb2 as pb

from ..load import arrow_stream
from . import baselines
from .workload import Alternatives, Case, Workload


def _case(
    workload: Workload,
    form: Any,
    inputs: pb.Data,
    codec_steps: Callable[[Any], list[Alternatives]] = lambda _: [],
) -> Case:
    """The case for a request in one form. `codec_steps` is given the reply's first field."""

    def read(reply: bytes) -> Any:
        return _from_message(getattr(pb.Reply.FromString(reply), workload.field))

    request = pb.Request(model=workload.data, **workload.options)
    request.MergeFrom(pb.Request(form=form) if workload.generates else pb.Request(inputs=inputs))
    call = workload.clients.channel.unary_unary(
        f"/latentry.v1.Latentry/{workload.operation.name.capitalize()}"
    )
    return Case(partial(call, request.SerializeToString()), read, lambda reply: codec_steps(read(reply)))


def _from_message(message: Any) -> Any:
    if isinstance(message, pb.Tensor):
        return np.frombuffer(message.data, message.dtype).reshape(message.shape)
    match message.WhichOneof("form"):
        case "tensor":
            return _from_message(message.tensor)
        case "arrow":
            return pa.ipc.open_stream(message.arrow).read_all()
        case "columns":
            named = message.columns.columns
            return pa.table({each.name: (each.numbers or each.texts or each.booleans)[:] for each in named})
        case "files":
            return list(message.files.files)
    return [dict(row.items()) for row in message.rows.rows]


def tensor(workload: Workload) -> Case:
    """A raw tensor."""
    cells = pb.Tensor(
        dtype=workload.array.dtype.name, shape=workload.array.shape, data=workload.array.tobytes()
    )
    return _case(workload, pb.FORM_TENSOR, pb.Data(tensor=cells))


def arrow(workload: Workload) -> Case:
    """An Arrow stream."""
    return _case(workload, pb.FORM_ARROW, pb.Data(arrow=arrow_stream(workload.table)))


def columns(workload: Workload) -> Case:
    """A message for each column."""
    lists = {"O": "texts", "b": "booleans"}
    cells = (
        pb.Cells(name=name, **{lists.get(cells.dtype.kind, "numbers"): cells.tolist()})
        for name, cells in workload.sample.items()
    )
    return _case(workload, pb.FORM_COLUMNS, pb.Data(columns=pb.Columns(columns=cells)))


def rows(workload: Workload) -> Case:
    """A message for each row."""
    inputs = pb.Data(rows=pb.Rows(rows=[] if workload.generates else workload.records))

    def codec_steps(first: Any) -> list[Alternatives]:
        """Protobuf's own parse and write of the messages, with no cell taken out or put in."""
        parse = [partial(pb.Data.FromString, inputs.SerializeToString())]
        return [parse, [pb.Rows(rows=first).SerializeToString]] if isinstance(first, list) else [parse]

    return _case(workload, pb.FORM_ROWS, inputs, codec_steps)


def image_files(workload: Workload) -> Case:
    """PNG files."""

    def codec_steps(first: Any) -> list[Alternatives]:
        parse = [] if workload.generates else [baselines.png_parse(workload.files)]
        return [*parse, baselines.png_write(first)] if workload.field == "outputs" else parse

    return _case(workload, pb.FORM_FILES, pb.Data(files=pb.Files(files=workload.files)), codec_steps)
