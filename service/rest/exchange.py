"""One HTTP request and its reply, directly on ASGI."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from io import BytesIO
from typing import Any

import orjson
from starlette.types import Receive, Scope, Send

from ...api.errors import LatentryError, MethodNotAllowed, RequestTimeout, Unauthenticated, Unavailable
from ..traffic import Visit, new_request_id
from .content_encoding import decoded

Headers = list[tuple[bytes, bytes]]
JSON_TYPE: tuple[bytes, bytes] = (b"content-type", b"application/json")
WHOLE_REPLY = "latentry.reply"  # in a scope: the connection's way to send a whole reply in one write

_USABLE_ID = re.compile(rb"[ -~]{1,128}")

# A long reply goes out in pieces of this size, each once the caller has taken the one before.
_PIECE_BYTES = 2**20
_JOINED_BYTES = 2**23  # joining parts is quicker than growing a buffer, but holds the body twice


def request_id(headers: Mapping[bytes, bytes]) -> bytes:
    """The caller's own, or a new one."""
    given = headers.get(b"x-request-id")
    return given if given and _USABLE_ID.fullmatch(given) else new_request_id()


def header_lines(headers: Headers) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


class Exchange:
    status = 0  # set once the reply has begun

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if b"content-encoding" in self.headers:
            self._receive = decoded(receive, self.headers[b"content-encoding"])
        self.id = request_id(self.headers)
        self._reply_whole = scope.pop(WHOLE_REPLY, None)  # left there, it would make a cycle of references

    async def body(self, visit: Visit) -> bytes:
        """The whole body. One that says it is too large is refused before any of it is read."""
        declared = self.headers.get(b"content-length", b"")
        if len(declared) > 5:
            visit.check_body(int(declared))
        parts, size, long_body = [], 0, None
        while True:
            message = await self._receive()
            if (part := message.get("body")) is None:
                raise RequestTimeout("The caller hung up.")
            size += len(part)
            visit.check_body(size)
            visit.hold(len(part))
            parts.append(part)
            if size > _JOINED_BYTES:
                long_body = long_body or BytesIO()
                long_body.writelines(parts)
                parts.clear()
            if not message["more_body"]:
                visit.hang_up = self._receive
                visit.start_work()
                return long_body.getvalue() if long_body else b"".join(parts)

    async def reply(self, headers: Headers, body: bytes, status: int = 200) -> None:
        self.status = status
        if status == 200 and len(body) <= _PIECE_BYTES and self._reply_whole:
            return self._reply_whole(header_lines(headers), self.id, body)
        headers += ((b"content-length", b"%d" % len(body)), (b"x-request-id", self.id))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        if len(body) > _PIECE_BYTES:
            body = await self._send_all_but_the_end(body)
        return await self._send({"type": "http.response.body", "body": body})

    async def reply_in_pieces(
        self, headers: Headers, pieces: Iterator[bytes], run: Callable[..., Awaitable[Any]]
    ) -> None:
        """Send what `pieces` yields, which `run` draws off the event loop. It may fail only at its start."""
        piece, more = await run(_gather, pieces)
        if not more:
            return await self.reply(headers, piece)
        await self.send({"type": "http.response.start", "status": 200, "headers": headers})
        while more:
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})
            piece, more = await run(_gather, pieces)
        return await self._send({"type": "http.response.body", "body": piece})

    async def refuse(self, error: LatentryError) -> None:
        headers = [JSON_TYPE]
        if isinstance(error, Unavailable):
            headers.append((b"retry-after", b"1"))
        elif isinstance(error, Unauthenticated):
            headers.append((b"www-authenticate", b"Bearer"))
        elif isinstance(error, RequestTimeout):
            headers.append((b"connection", b"close"))
        elif isinstance(error, MethodNotAllowed):
            headers.append((b"allow", ", ".join(error.allowed).encode()))
        await self.reply(headers, orjson.dumps(error.as_dict()), error.http_status)

    async def pass_to(self, app: Callable[[Scope, Receive, Send], Awaitable[None]]) -> None:
        await app(self.scope, self._receive, self.send)

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id)]
        await self._send(message)

    async def _send_all_but_the_end(self, body: bytes) -> bytes:
        *starts, last = range(0, len(body), _PIECE_BYTES)
        for start in starts:
            piece = body[start : start + _PIECE_BYTES]
            await self._send({"type": "http.response.body", "body": piece, "more_body": True})
        return body[last:]


def _gather(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """About one piece's worth of bytes, and whether there may be more."""
    parts, size = [], 0
    for part in pieces:
        parts.append(part)
        size += len(part)
        if size >= _PIECE_BYTES:
            return b"".join(parts), True
    return b"".join(parts), False
