"""gRPC, in each form of `Data`. Messages are serialised before the clock starts, and parsed after it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from latentry.api.frames import write_stream
from latentry.api.stubs import latentry_pb2 as pb

from . import libraries
from .work import Step, Trial, Work


def _trial(
    work: Work, form: Any, inputs: pb.Data, coding: Callable[[Any], list[Step]] = lambda _: []
) -> Trial:
    """`coding` is given the reply's first field."""

    def read(reply: bytes) -> Any:
        return _plain(getattr(pb.Reply.FromString(reply), work.field))

    request = pb.Request(model=work.data, **work.options)
    request.MergeFrom(pb.Request(form=form) if work.generates else pb.Request(inputs=inputs))
    call = work.site.channel.unary_unary(f"/latentry.v1.Latentry/{work.operation.name.capitalize()}")
    return Trial(partial(call, request.SerializeToString()), read, lambda reply: coding(read(reply)))


def _plain(message: Any) -> Any:
    if isinstance(message, pb.Tensor):
        return np.frombuffer(message.data, message.dtype).reshape(message.shape)
    match message.WhichOneof("form"):
        case "tensor":
            return _plain(message.tensor)
        case "arrow":
            return pa.ipc.open_stream(message.arrow).read_all()
        case "columns":
            named = message.columns.columns
            return pa.table({each.name: (each.numbers or each.texts or each.booleans)[:] for each in named})
        case "files":
            return list(message.files.files)
    return [dict(row.items()) for row in message.rows.rows]


def tensor(work: Work) -> Trial:
    cells = pb.Tensor(dtype=work.array.dtype.name, shape=work.array.shape, data=work.array.tobytes())
    return _trial(work, pb.FORM_TENSOR, pb.Data(tensor=cells))


def arrow(work: Work) -> Trial:
    return _trial(work, pb.FORM_ARROW, pb.Data(arrow=bytes(write_stream(work.table))))


def columns(work: Work) -> Trial:
    lists = {"O": "texts", "b": "booleans"}
    cells = (
        pb.Cells(name=name, **{lists.get(cells.dtype.kind, "numbers"): cells.tolist()})
        for name, cells in work.given.items()
    )
    return _trial(work, pb.FORM_COLUMNS, pb.Data(columns=pb.Columns(columns=cells)))


def rows(work: Work) -> Trial:
    inputs = pb.Data(rows=pb.Rows(rows=[] if work.generates else work.objects))

    def coding(first: Any) -> list[Step]:
        """Protobuf's own parse and write of the messages, with no cell taken out or put in."""
        parse = [partial(pb.Data.FromString, inputs.SerializeToString())]
        return [parse, [pb.Rows(rows=first).SerializeToString]] if isinstance(first, list) else [parse]

    return _trial(work, pb.FORM_ROWS, inputs, coding)


def image_files(work: Work) -> Trial:
    def coding(first: Any) -> list[Step]:
        parse = [] if work.generates else [libraries.png_parse(work.files)]
        return [*parse, libraries.png_write(first)] if work.field == "outputs" else parse

    return _trial(work, pb.FORM_FILES, pb.Data(files=pb.Files(files=work.files)), coding)
