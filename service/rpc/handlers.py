"""What every gRPC handler shares: its key check, its error status and its log line."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

import grpc
from google.protobuf.message import Message

from ...api.errors import LatentryError, Unavailable
from ..access import Permission
from ..core import Core
from ..logs import drop_traceback, log_request, public_error
from ..request import new_request_id
from .parsing import parse_message

Context = grpc.aio.ServicerContext
Handler = Callable[[Any, Context], Awaitable[Any]]


def auth_headers(core: Core, context: Context) -> Mapping[bytes, bytes]:
    """The call's metadata, as far as `Access.check` needs it."""
    return {b"authorization": _metadata(context, "authorization").encode()} if core.access.keyed else {}


def guarded(core: Core, name: str, permission: Permission | None, handler: Handler) -> Handler:
    """`handler`, with its errors turned into statuses. With no `permission` it is open, or checks its own."""
    access_log = core.settings.access_log

    async def call(request: Any, context: Context) -> Any:
        try:
            if permission:
                core.access.check(permission, auth_headers(core, context), post=True)
            reply = await handler(request, context)
        except asyncio.CancelledError as cancelled:
            drop_traceback(cancelled)
            raise
        except Exception as failure:
            await _abort(context, log_failure(failure, name, context))
        finally:
            del request  # gRPC keeps this frame in a cycle of references
        if access_log:
            log_request(f"{name} OK", 200, None, request_id=_request_id(context), status="OK")
        return reply

    return call


def unary(
    core: Core,
    name: str,
    permission: Permission | None,
    kind: Any,
    handler: Callable[[Any], Awaitable[Message]],
) -> grpc.RpcMethodHandler:
    """The handler of a call that takes a message of `kind`, with no rows in it, and returns a message."""

    async def call(content: bytes, _: Context) -> bytes:
        return (await handler(parse_message(kind, content))).SerializeToString()

    return grpc.unary_unary_rpc_method_handler(guarded(core, name, permission, call))


def log_failure(failure: Exception, name: str, context: Context) -> LatentryError:
    """Log a failed call, and return its error as the client should see it."""
    request_id = _request_id(context)
    error = public_error(failure, request_id)
    status = error.grpc_status
    log_request(f"{name} {status}", error.http_status, error, request_id=request_id, status=status)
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
