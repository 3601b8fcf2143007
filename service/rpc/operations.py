"""`Encode` and the other operations, unary and streaming."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc

from ...api.errors import Unavailable
from ...api.operations import OPERATIONS, Operation
from ...api.stubs import latentry_pb2 as pb
from ..access import Right
from ..core import Core, is_light
from ..request import question_of
from ..traffic import Visit
from .bunching import Bunching
from .calls import Context, guarded, reported
from .messages import DATA_FIELDS, output_form, read_array, read_piece, write_reply
from .parsing import LONG_BYTES, SHORT_BYTES, read_request, text_field, weighed

_NOT_OPTIONS = {"inputs", "id", "form", "codes"}

# How far a stream is read ahead of its replies. The requests in between are batched together.
_WINDOW_REQUESTS, _WINDOW_BYTES = 256, 2**24


def operation_handlers(core: Core, stopping: asyncio.Event) -> dict[str, grpc.RpcMethodHandler]:
    handlers = {}
    for operation in OPERATIONS.values():
        name, calls = operation.name.capitalize(), _Calls(core, operation, stopping)
        # The handlers take and give bytes, so a damaged message gets our error and a long one a thread.
        handlers[name] = grpc.unary_unary_rpc_method_handler(guarded(core, name, Right.OPERATE, calls.unary))
        streaming = guarded(core, f"Stream{name}", Right.OPERATE, calls.stream)
        handlers[f"Stream{name}"] = grpc.stream_stream_rpc_method_handler(streaming)
    return handlers


class _Calls:
    def __init__(self, core: Core, operation: Operation, stopping: asyncio.Event) -> None:
        self._core, self._operation, self._stopping = core, operation, stopping
        self._bunching = Bunching()

    async def unary(self, content: bytes, _: Context) -> bytes:
        with Visit(self._core.traffic, self._operation.name) as visit:
            request, size = await read_request(self._core, visit, self._bunching, pb.Request, content)
            return await self._answer(visit, request, size)

    async def stream(self, requests: AsyncIterator[bytes], context: Context) -> None:
        pending: asyncio.Queue[asyncio.Task[bytes] | None] = asyncio.Queue(_WINDOW_REQUESTS)
        ahead = 0  # bytes of requests and of replies, since the caller last had every reply

        async def answer(content: bytes) -> bytes:
            nonlocal ahead
            reply = await self._answer_or_explain(content, context)
            ahead += len(reply)
            return reply

        async def read() -> None:
            nonlocal ahead
            async for received in requests:
                content, size = await weighed(self._core, pb.Request, received)
                if (ahead := ahead + size) > _WINDOW_BYTES:
                    await pending.join()
                    ahead = size
                await pending.put(group.create_task(answer(content)))

        async def read_until_stopped() -> None:
            reading, stopping = group.create_task(read()), group.create_task(self._stopping.wait())
            await asyncio.wait((reading, stopping), return_when=asyncio.FIRST_COMPLETED)
            reading.cancel()
            stopping.cancel()
            await pending.put(None)

        async with asyncio.TaskGroup() as group:
            group.create_task(read_until_stopped())
            while answering := await pending.get():
                await context.write(await answering)
                pending.task_done()
        if self._stopping.is_set():
            raise Unavailable("The service is stopping; send what has had no reply on a new stream.")

    async def _answer_or_explain(self, content: bytes, context: Context) -> bytes:
        request = None
        try:
            with Visit(self._core.traffic, self._operation.name) as visit:
                request, size = await read_request(self._core, visit, self._bunching, pb.Request, content)
                return await self._answer(visit, request, size)
        except Exception as failure:
            error = reported(failure, f"Stream{self._operation.name.capitalize()}", context)
            explanation = pb.Error(message=str(error), code=error.code, status=error.grpc_status)
            id = text_field(content, pb.Request.ID_FIELD_NUMBER) if request is None else request.id
            return pb.Reply(id=id, error=explanation).SerializeToString()

    async def _answer(self, visit: Visit, request: pb.Request, size: int) -> bytes:
        core = self._core
        visit.start_work()
        question = question_of(self._operation, _options(request))
        inputs, pieces = request.inputs, []
        if form := inputs.WhichOneof("form"):
            read = partial(read_piece, inputs, form, visit.check_rows)
            if form == "columns" or (form == "rows" and size > SHORT_BYTES):
                pieces.append(await core.turns.off_loop(read))
            else:
                pieces.append(await core.turns.in_turn(read) if size > LONG_BYTES else read())
        codes = read_array(request.codes) if request.HasField("codes") else None
        results = await core.answer(visit, question, pieces, codes)

        form = output_form(request, form, results) if DATA_FIELDS & results[0].fields.keys() else "tensor"
        # A row message takes some fifty times longer to build than a tensor's row.
        light = is_light(results, as_arrays=form == "tensor")
        if light and (form == "tensor" or (form == "rows" and visit.rows <= 16)):
            return write_reply(results, request.id, form)
        return await core.turns.off_loop(write_reply, results, request.id, form)


def _options(request: pb.Request) -> dict[str, Any]:
    """The model and the options that the request sets."""
    return {
        name: list(value) if name == "keep" else value
        for field, value in request.ListFields()
        if (name := field.name) not in _NOT_OPTIONS
    }
