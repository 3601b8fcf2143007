"""One HTTP request and its reply, directly on ASGI."""

import re
from collections.abc import Iterator, Mapping
from io import BytesIO
from typing import Any
from urllib.parse import unquote

import orjson
from starlette.types import Receive, Scope, Send

from ...api.errors import LatentryError, MethodNotAllowed, RequestTimeout, Unauthenticated, Unavailable
from ..executors import ThreadPool
from ..request import RequestContext, new_request_id
from .content_encoding import decode_body

Headers = list[tuple[bytes, bytes]]
JSON_TYPE: tuple[bytes, bytes] = (b"content-type", b"application/json")
SEND_WHOLE = "latentry.reply"  # the scope's key for the connection's function that sends a reply in one write

_VALID_ID = re.compile(rb"[ -~]{1,128}")
_ENCODED_NAME = re.compile(r"; *filename\*=utf-8'[\w-]*'([^;]+)", re.IGNORECASE)
_CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+"
)  # with line breaks and bidi overrides
_MAX_NAME_CHARACTERS = 256  # more than a file system allows

# A long reply goes out in chunks of this size, each once the client has taken the one before.
_CHUNK_BYTES = 2**20
_JOINED_BYTES = 2**23  # joining parts is quicker than growing a buffer, but holds the body twice


def request_id(headers: Mapping[bytes, bytes]) -> bytes:
    """The client's `X-Request-Id` if it is usable, or else a new id."""
    given = headers.get(b"x-request-id")
    return given if given and _VALID_ID.fullmatch(given) else new_request_id()


def file_name(headers: Mapping[bytes, bytes]) -> str | None:
    """The name that `Content-Disposition` gives the body, if any. RFC 6266 prefers `filename*`."""
    if not (header := headers.get(b"content-disposition", b"").decode(errors="replace")):
        return None
    if encoded := _ENCODED_NAME.search(header):
        return printable_name(unquote(encoded[1])) or None
    from multipart import parse_options_header

    return printable_name(parse_options_header(header)[1].get("filename", "")) or None


def printable_name(name: str) -> str:
    """A caller's name for a file, short and on one line, for messages. It must never be used as a path."""
    name = _CONTROLS.sub(" ", name).strip()
    half = _MAX_NAME_CHARACTERS // 2
    return name if len(name) <= _MAX_NAME_CHARACTERS else f"{name[: half - 1]}…{name[-half:]}"


def header_lines(headers: Headers) -> bytes:
    """Headers as they go on the wire."""
    return b"".join([b"%b: %b\r\n" % header for header in headers])


class HttpRequest:
    """Reads one request's body and sends its reply."""

    status = 0  # set once the reply has begun

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self.receive, self._send = scope, receive, send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if b"content-encoding" in self.headers:
            self.receive = decode_body(receive, self.headers[b"content-encoding"])
        self.id = request_id(self.headers)
        self._send_whole = scope.pop(SEND_WHOLE, None)  # left there, it would make a cycle of references

    async def body(self, context: RequestContext) -> bytes:
        """The whole body. One that says it is too large is refused before any of it is read."""
        declared = self.headers.get(b"content-length", b"")
        if len(declared) > 5:
            context.check_body(int(declared))
        parts, size, long_body = [], 0, None
        while True:
            message = await self.receive()
            if (part := message.get("body")) is None:
                raise RequestTimeout("The caller hung up.")
            size += len(part)
            context.check_body(size)
            context.hold(len(part))
            parts.append(part)
            if size > _JOINED_BYTES:
                long_body = long_body or BytesIO()
                long_body.writelines(parts)
                parts.clear()
            if not message["more_body"]:
                context.disconnected = self.receive
                context.admit()
                return long_body.getvalue() if long_body else b"".join(parts)

    async def reply(self, headers: Headers, body: bytes, status: int = 200) -> None:
        """Send a reply that is in memory. A short 200 leaves in one write."""
        if status == 200 and len(body) <= _CHUNK_BYTES and self._send_whole:
            self.status = status
            self._send_whole(header_lines(headers), self.id, body)
            return
        headers.append((b"content-length", b"%d" % len(body)))
        await self.send({"type": "http.response.start", "status": status, "headers": headers})
        for start in range(0, len(body) or 1, _CHUNK_BYTES):
            await self._send_body(body[start : start + _CHUNK_BYTES], more=start + _CHUNK_BYTES < len(body))

    async def stream_reply(self, headers: Headers, parts: Iterator[bytes], threads: ThreadPool) -> None:
        """Send what `parts` yields, drawing it in `threads`. It may fail only at its start."""
        chunk, more = await threads.run(_next_chunk, parts)
        if not more:
            return await self.reply(headers, chunk)
        await self.send({"type": "http.response.start", "status": 200, "headers": headers})
        while more:
            await self._send_body(chunk, more=True)
            chunk, more = await threads.run(_next_chunk, parts)
        return await self._send_body(chunk, more=False)

    async def reply_error(self, error: LatentryError) -> None:
        """Send `error` as JSON, with its status and the headers that go with it."""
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

    async def send(self, message: Any) -> None:
        """ASGI's `send`, which also records the status and adds the request's id."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-request-id", self.id)]
        await self._send(message)

    async def _send_body(self, chunk: bytes, *, more: bool) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": more})


def _next_chunk(parts: Iterator[bytes]) -> tuple[bytes, bool]:
    """About one chunk's worth of bytes, and whether there may be more."""
    taken, size = [], 0
    for part in parts:
        taken.append(part)
        size += len(part)
        if size >= _CHUNK_BYTES:
            return b"".join(taken), True
    return b"".join(taken), False
