"""What every gRPC call shares: its key check, its error status and its log line."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from ...api.errors import LatentryError, Unavailable
from ..access import Right
from ..core import Core
from ..logs import drop_traceback, event, explained
from ..traffic import new_request_id
from .parsing import read_message

Context = grpc.aio.ServicerContext
Handler = Callable[[Any, Context], Awaitable[Any]]


def guarded(core: Core, name: str, right: Right | None, handler: Handler) -> Handler:
    """`handler`, behind the key for `right`, with its errors turned into statuses."""
    access, access_log = core.access, core.settings.access_log

    async def call(request: Any, context: Context) -> Any:
        try:
            if access.keyed and right:
                access.check_key(right, _metadata(context, "authorization").encode())
            reply = await handler(request, context)
        except asyncio.CancelledError as cancelled:
            del request  # gRPC keeps this frame in a cycle of references
            drop_traceback(cancelled)
            raise
        except Exception as failure:
            del request
            await _abort(context, reported(failure, name, context))
        if access_log:
            event("request", f"{name} OK", request_id=_request_id(context), status="OK", code=None)
        return reply

    return call


def reported(failure: Exception, name: str, context: Context) -> LatentryError:
    """Log a failure, without its message, which may quote a cell. Returns it as the caller should see it."""
    request_id = _request_id(context)
    error = explained(failure, request_id)
    level = logging.WARNING if error.http_status >= 500 else logging.INFO
    status = error.grpc_status
    event(
        "request",
        f"{name} {status} {error.code}",
        level,
        request_id=request_id,
        status=status,
        code=error.code,
    )
    return error


async def _abort(context: Context, error: LatentryError) -> NoReturn:
    trailers = [("latentry-code", error.code)]
    if isinstance(error, Unavailable):
        trailers.append(("grpc-retry-pushback-ms", "1000"))
    # Clients refuse over 8 kB of metadata, in which a byte of the message may take three.
    message = str(error).encode(errors="replace")[:2000].decode(errors="ignore")
    await context.abort(grpc.StatusCode[error.grpc_status], message, tuple(trailers))


def _request_id(context: Context) -> str:
    return _metadata(context, "x-request-id")[:128] or new_request_id().decode()


def _metadata(context: Context, key: str) -> str:
    return next((str(value) for name, value in context.invocation_metadata() or () if name == key), "")


def unary(
    core: Core, name: str, right: Right | None, kind: Any, handler: Callable[[Any], Awaitable[Message]]
) -> grpc.RpcMethodHandler:
    """A call that takes a message of `kind` and returns one."""

    async def call(content: bytes, _: Context) -> bytes:
        return (await handler(read_message(kind, content))).SerializeToString()

    return grpc.unary_unary_rpc_method_handler(guarded(core, name, right, call))
