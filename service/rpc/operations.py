"""`Encode` and the other operations over gRPC, unary and streaming."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping
from functools import partial

import grpc

from ...api.errors import Unavailable
from ...api.operations import OPERATIONS, Operation
from ...api.stubs import latentry_pb2 as pb
from ...data.result import Result
from ...data.writers.explanations import EXPLANATIONS
from ..access import Permission
from ..core import Core
from ..executors import can_write_inline
from ..logs import drop_traceback
from ..pipeline import Call, ParsedRequest, handle
from ..request import RequestContext, parse_spec
from .handlers import Context, auth_headers, guarded, log_failure
from .messages import DATA_FIELDS, output_form, read_array, read_inputs, read_options, write_reply
from .parsing import LONG_BYTES, SHORT_BYTES, measure_message, parse_request, text_field

# How far a stream is read ahead of its replies. The requests in between are batched together.
_WINDOW_REQUESTS, _WINDOW_BYTES = 256, 2**24
_INLINE_ROW_MESSAGES = 16  # one takes some fifty times longer to build than a tensor's row


def operation_handlers(core: Core, stopping: asyncio.Event) -> dict[str, grpc.RpcMethodHandler]:
    """Two handlers for each operation. They take and give bytes, so that parsing is ours to limit."""
    handlers = {}
    for operation in OPERATIONS.values():
        name = operation.name.capitalize()
        unary = guarded(core, name, None, partial(_serve_unary, core, operation))  # `handle` checks the key
        serve_stream = partial(_serve_stream, core, operation, stopping)
        stream = guarded(core, f"Stream{name}", Permission.OPERATE, serve_stream)
        handlers[name] = grpc.unary_unary_rpc_method_handler(unary)
        handlers[f"Stream{name}"] = grpc.stream_stream_rpc_method_handler(stream)
    return handlers


class _GrpcOperationCall(Call[bytes]):
    """One `Request` message, of a unary call or a stream. `overhead` is from `measure_message`, if known."""

    id: str | None = None  # the client's name for the request, once it has been parsed

    def __init__(
        self,
        core: Core,
        operation: Operation,
        headers: Mapping[bytes, bytes],
        content: bytes,
        overhead: int = 0,
    ) -> None:
        self.operation, self.headers = operation.name, headers
        self._core, self._operation, self._content, self._overhead = core, operation, content, overhead

    async def parse(self, context: RequestContext) -> ParsedRequest:
        request, size = await parse_request(self._core, context, pb.Request, self._content, self._overhead)
        self.id, self._output_form = request.id, request.form
        context.admit()
        spec = parse_spec(self._operation, read_options(request))
        inputs, executors = [], self._core.executors
        form = self._input_form = request.inputs.WhichOneof("form")
        if form:
            read = partial(read_inputs, request.inputs, form, context.check_rows)
            if form == "columns" or (form == "rows" and size > SHORT_BYTES):
                inputs.append(await executors.bulk.run(read))
            else:
                inputs.append(await executors.interleave(read) if size > LONG_BYTES else read())
        return spec, inputs, read_array(request.codes) if request.HasField("codes") else None

    async def write(self, results: list[Result]) -> bytes:
        form, id = "tensor", self.id or ""
        if not DATA_FIELDS.isdisjoint(results[0].fields):
            form = output_form(self._output_form, self._input_form, results[0])
        is_cheap = form == "tensor" or (form == "rows" and sum(map(len, results)) <= _INLINE_ROW_MESSAGES)
        as_arrays = form == "tensor" and results[0].fields.keys().isdisjoint([*EXPLANATIONS, "ids"])
        if is_cheap and can_write_inline(results, as_arrays=as_arrays):
            return write_reply(results, id, form)
        return await self._core.executors.bulk.run(write_reply, results, id, form)


def _serve_unary(core: Core, operation: Operation, content: bytes, context: Context) -> Awaitable[bytes]:
    return handle(core, _GrpcOperationCall(core, operation, auth_headers(core, context), content))


async def _serve_stream(
    core: Core,
    operation: Operation,
    stopping: asyncio.Event,
    requests: AsyncIterator[bytes],
    context: Context,
) -> None:
    """Answer a stream's requests concurrently, and write the replies in order."""
    headers = auth_headers(core, context)
    pending: asyncio.Queue[asyncio.Task[bytes] | None] = asyncio.Queue(_WINDOW_REQUESTS)
    ahead = 0  # bytes of requests and of replies, since the client last had every reply

    async def answer(content: bytes, overhead: int) -> bytes:
        nonlocal ahead
        call = _GrpcOperationCall(core, operation, headers, content, overhead)
        try:
            reply = await handle(core, call)
        except asyncio.CancelledError as cancelled:
            drop_traceback(cancelled)
            raise
        except Exception as failure:  # it fails only this request, and the stream goes on
            error = log_failure(failure, f"Stream{operation.name.capitalize()}", context)
            details = pb.Error(message=str(error), code=error.code, status=error.grpc_status)
            id = text_field(content, pb.Request.ID_FIELD_NUMBER) if call.id is None else call.id
            reply = pb.Reply(id=id, error=details).SerializeToString()
        ahead += len(reply)
        return reply

    async def read() -> None:
        nonlocal ahead
        async for received in requests:
            content, overhead = await measure_message(core, pb.Request, received)
            if (ahead := ahead + len(content) + overhead) > _WINDOW_BYTES:
                await pending.join()
                ahead = len(content) + overhead
            await pending.put(group.create_task(answer(content, overhead)))

    async def read_until_stopped() -> None:
        reading, stopped = group.create_task(read()), group.create_task(stopping.wait())
        await asyncio.wait((reading, stopped), return_when=asyncio.FIRST_COMPLETED)
        reading.cancel()
        stopped.cancel()
        await pending.put(None)

    async with asyncio.TaskGroup() as group:
        group.create_task(read_until_stopped())
        while answering := await pending.get():
            await context.write(await answering)
            pending.task_done()
    if stopping.is_set():
        raise Unavailable("The service is stopping; send what has had no reply on a new stream.")
