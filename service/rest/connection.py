"""One HTTP connection: uvicorn's own protocol, with the fast path and a few guards that uvicorn lacks.

An ASGI task, its messages and its two writes cost several times what a small model does. So when the fast
path accepts a request, uvicorn is not told that its headers have ended, unless the request falls back.
Every other request is uvicorn's from start to end, but a short reply leaves in one write.
"""

import asyncio
import socket
from functools import partial
from typing import Any, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as Uvicorn
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from .fast_path import MAX_BYTES, FastPath, FastRequest
from .http_request import SEND_WHOLE, header_lines

_MAX_HEAD_BYTES = 2**19  # over one read of the socket, which may also hold the end of the last request
_REPLY = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"
_REPLY_START = b"HTTP/1.1 "
_CHECK_SECONDS = 0.1
_FIRST_WRITE_CHECKS = 5  # most replies leave before this, in one write; each later write waits twice as long


# `Uvicorn.method(self)` stands for `super().method()`, which takes twice as long to call.
class HttpConnection(Uvicorn):
    """uvicorn's HTTP/1.1 protocol, extended. It is also the fast path's `Responder`."""

    def __init__(self, fast_path: FastPath, **uvicorn_arguments: Any) -> None:
        Uvicorn.__init__(self, **uvicorn_arguments)
        self._fast_path = fast_path
        self._fast_request: FastRequest | None = None  # until it has been answered or has fallen back
        self._body: list[bytes] = []  # what has come, and has not been passed on
        self._body_bytes, self._is_complete = 0, False
        self._head_bytes: int | None = None  # while a head is arriving
        self._idle_seconds, self._is_pipelining = 0, False

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as offer:
                data = self._without_upgrade(data[offer.args[0] :])
            except HttpParserError:
                return self._refuse("The request is not valid HTTP/1.1; gRPC has a port of its own.")
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._refuse("The request's headers are too long.")
        return None

    def eof_received(self) -> bool:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Whether to stay open. A client that has shut down its sending side may be waiting for a reply."""
        self._flush_fast_request()
        if not self.cycle or self.cycle.response_complete or self.scheme == "https":  # TLS cannot stay open
            return False
        if self.cycle.transport is self.transport:  # the end is reported again whenever reading resumes
            _HalfClosedTransport(self)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._fast_request = None  # it refers back to this connection, and the cycle would keep the body
        Uvicorn.connection_lost(self, exc)

    def on_message_begin(self) -> None:
        if self._fast_request:  # the client did not wait for its last reply, which must go first
            self._flush_fast_request()
            self._is_pipelining = True  # one read may hold thousands more, and uvicorn takes them one by one
        self._head_bytes = 0
        Uvicorn.on_message_begin(self)

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade():
            return None
        self._head_bytes, self._idle_seconds = None, 0
        if self.flow.write_paused or (self.cycle and not self.cycle.response_complete):
            return Uvicorn.on_headers_complete(self)  # it must wait for an earlier reply
        keeps_alive = parser.get_http_version() == "1.1" and parser.should_keep_alive()
        if keeps_alive and not self._is_pipelining and parser.get_method() == b"POST":
            self._fast_request = self._fast_path.accept(self, self.url, dict(self.headers))
            self._is_complete = False
        return None if self._fast_request else self._begin_asgi()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)
        self._body_bytes += len(body)
        if self._body_bytes > MAX_BYTES:  # never on the fast path. Waking the reader for each read is slow
            self._pass_body()

    def on_message_complete(self) -> None:
        if self._fast_request:
            self._is_complete = True
            self._fast_request.submit(b"".join(self._body))
        elif self._head_bytes is None:  # or else it is an offer to upgrade, and comes again
            self._pass_body()
            Uvicorn.on_message_complete(self)

    def reply(self, headers: bytes, request_id: bytes, body: bytes) -> None:
        """Answer the fast path's request with a 200. `headers` are whole lines."""
        self._fast_request, self._body, self._body_bytes = None, [], 0
        if not self.transport.is_closing():
            self.transport.write(_REPLY % (headers, len(body), request_id, body))

    def fall_back(self) -> None:
        """Pass the fast path's request to uvicorn, as far as it has arrived."""
        self._fast_request = None
        if not self.transport.is_closing():
            self._begin_asgi()
            if self._is_complete:
                self.on_message_complete()

    def shutdown(self) -> None:
        self._flush_fast_request()
        if self._fast_request:
            self.fall_back()
        Uvicorn.shutdown(self)

    def tick(self) -> None:
        """Enforce the timeouts, once a second. uvicorn has none for a request's head or an unread reply."""
        if self._fast_request and not self._is_complete:
            self.fall_back()  # the ASGI app enforces the deadline for a slow body
        if not self._fast_request:
            self._pass_body()
        if not self.cycle or self.cycle.response_complete or self.transport.is_closing():
            self._idle_seconds += 1
            if self._idle_seconds > self.timeout_keep_alive:
                self.transport.abort()

    def _flush_fast_request(self) -> None:
        if self._fast_request and self._fast_request.batcher:
            self._fast_request.batcher.flush()

    def _pass_body(self) -> None:
        if self._body and not self.transport.is_closing():
            if not self.cycle.body:  # uvicorn copies into a bytearray and out again, but not with bytes
                self.cycle.body = b""  # pyright: ignore[reportAttributeAccessIssue]
            Uvicorn.on_body(self, b"".join(self._body))
        self._body, self._body_bytes = [], 0

    def _without_upgrade(self, rest: bytes) -> bytes:
        """The request without its `Upgrade`, for a new parser.

        Java's client offers HTTP/2 by default, and httptools then drops the body.
        """
        headers = [header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):  # CONNECT
            self._refuse("This service is not a proxy.")
            return b""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        self.parser = HttpRequestParser(self)
        return b"%b %b HTTP/%b\r\n%b\r\n%b" % (method, self.url, version, header_lines(headers), rest)

    def _refuse(self, reason: str) -> None:
        if not self.transport.is_closing():
            self.send_400_response(reason)

    def _begin_asgi(self) -> None:
        Uvicorn.on_headers_complete(self)
        self.scope[SEND_WHOLE] = partial(self._send_whole, self.cycle)  # pyright: ignore[reportGeneralTypeIssues]

    def _send_whole(
        self, cycle: RequestResponseCycle, headers: bytes, request_id: bytes, body: bytes
    ) -> None:
        cycle.response_started = cycle.response_complete = True
        headers += b"" if cycle.keep_alive else b"connection: close\r\n"
        if not self.transport.is_closing():
            cycle.transport.write(_REPLY % (headers, len(body), request_id, body))
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()


class _HalfClosedTransport:
    """The transport of a connection's last request, which finds out if a client that sent FIN has gone.

    A client that has only finished sending sends the same FIN as one that has gone. Only a write tells them
    apart: a closed socket answers it with a reset. Every reply starts with the same nine bytes, so while one
    is pending, those are sent ahead, one at a time. Unlike an interim 1xx reply, that changes nothing in what
    a waiting client reads, in HTTP/1.0 too.
    """

    def __init__(self, connection: HttpConnection) -> None:
        self._connection, self._cycle = connection, connection.cycle
        self._transport = connection.transport
        self._checks = self._ahead = 0
        self._cycle.transport, self._cycle.keep_alive = cast(asyncio.Transport, self), False
        self._cycle.waiting_for_100_continue = False
        connection.loop.call_later(_CHECK_SECONDS, self._check)

    def write(self, data: bytes) -> None:
        """Write a part of the reply, without the bytes that went ahead."""
        ahead, self._ahead = self._ahead, 0
        self._transport.write(data[ahead:])

    def close(self) -> None:
        """Close the connection."""
        self._transport.close()

    def is_closing(self) -> bool:
        """Whether the connection is closing or closed."""
        return self._transport.is_closing()

    def _check(self) -> None:
        if self.is_closing():
            return None
        # The loop no longer reads this socket, so it would learn of a reset only at the next write.
        if self._transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            return self._transport.abort()
        if not self._connection.pipeline and not self._cycle.response_started:
            if self._cycle.more_body:  # the request was cut short
                return self.close()
            self._checks += 1
            if self._ahead < len(_REPLY_START) and self._checks >= _FIRST_WRITE_CHECKS << self._ahead:
                self._transport.write(_REPLY_START[self._ahead : self._ahead + 1])
                self._ahead += 1
        self._connection.loop.call_later(_CHECK_SECONDS, self._check)
        return None
