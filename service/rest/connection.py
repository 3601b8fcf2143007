"""One HTTP connection: uvicorn's own protocol, with a way round ASGI and a few guards that it lacks.

An ASGI task, its messages and its two writes cost several times what a small model does. So when the express
admits a request, the end of its head is kept from uvicorn, which learns of it only if it is given back.
Every other request is uvicorn's from start to end, but a short reply leaves in one write.
"""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol as Uvicorn
from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from .exchange import WHOLE_REPLY, header_lines
from .fast_path import MAX_BYTES, FastPath, Ticket
from .half_close import HalfClosed

_MAX_HEAD_BYTES = 2**19  # over one read of the socket, which may also hold the end of the last request
_REPLY = b"HTTP/1.1 200 OK\r\n%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"


# `Uvicorn.method(self)` stands for `super().method()`, which takes twice as long to call.
class Connection(Uvicorn):
    def __init__(self, express: FastPath, **uvicorns: Any) -> None:
        Uvicorn.__init__(self, **uvicorns)
        self._express = express
        self._ticket: Ticket | None = None  # from the end of an admitted request's head until its reply
        self._body: list[bytes] = []  # what has come, and has not been passed on
        self._body_bytes, self._is_whole = 0, False
        self._head_bytes: int | None = None  # while a head is arriving
        self._idle_seconds, self._pipelines = 0, False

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
        """Whether to stay open. A caller that has shut down its sending side may be waiting for a reply."""
        if self._ticket:
            self._express.answer_all()
        if not self.cycle or self.cycle.response_complete or self.scheme == "https":  # TLS cannot stay open
            return False
        if self.cycle.transport is self.transport:  # the end is reported again whenever reading resumes
            HalfClosed(self)
        return True

    def on_message_begin(self) -> None:
        if self._ticket:  # the caller did not wait for its last reply, which must go first
            self._express.answer_all()
            self._pipelines = True  # one read may hold thousands more, and uvicorn takes them in turns
        self._head_bytes = 0
        Uvicorn.on_message_begin(self)

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade():
            return None
        self._head_bytes, self._idle_seconds = None, 0
        if self.flow.write_paused or (self.cycle and not self.cycle.response_complete):
            return Uvicorn.on_headers_complete(self)  # it must wait for an earlier reply
        stays = parser.get_http_version() == "1.1" and parser.should_keep_alive()
        if stays and not self._pipelines and parser.get_method() == b"POST":
            self._ticket, self._is_whole = self._express.admit(self.url, dict(self.headers)), False
        return None if self._ticket else self._begin_asgi()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)
        self._body_bytes += len(body)
        if self._body_bytes > MAX_BYTES:  # and so not the express's. Waking a reader for each piece is dear
            self._pass_body()

    def on_message_complete(self) -> None:
        if self._ticket:
            self._is_whole = True
            self._express.take(self, self._ticket, b"".join(self._body))
        elif self._head_bytes is None:  # or else it is an offer to upgrade, and comes again
            self._pass_body()
            Uvicorn.on_message_complete(self)

    def reply(self, headers: bytes, request_id: bytes, body: bytes) -> None:
        """Answer the admitted request with a 200. `headers` are whole lines."""
        self._ticket, self._body, self._body_bytes = None, [], 0
        if not self.transport.is_closing():
            self.transport.write(_REPLY % (headers, len(body), request_id, body))

    def give_back(self) -> None:
        """Pass the admitted request to uvicorn, as far as it has come."""
        self._ticket = None
        if not self.transport.is_closing():
            self._begin_asgi()
            if self._is_whole:
                self.on_message_complete()

    def shutdown(self) -> None:
        self._express.answer_all()
        if self._ticket:
            self.give_back()
        Uvicorn.shutdown(self)

    def tick(self) -> None:
        """A second has passed. uvicorn would wait for ever for a request's head, or for a reply to leave."""
        if self._ticket and not self._is_whole:
            self.give_back()  # the front keeps the deadline for a slow body
        if not self._ticket:
            self._pass_body()
        if not self.cycle or self.cycle.response_complete or self.transport.is_closing():
            self._idle_seconds += 1
            if self._idle_seconds > self.timeout_keep_alive:
                self.transport.abort()

    def _pass_body(self) -> None:
        if self._body and not self.transport.is_closing():
            if not self.cycle.body:  # uvicorn copies into a bytearray and out again, but not with bytes
                self.cycle.body = b""  # pyright: ignore[reportAttributeAccessIssue]
            Uvicorn.on_body(self, b"".join(self._body))
        self._body, self._body_bytes = [], 0

    def _without_upgrade(self, rest: bytes) -> bytes:
        """The request again, for a new parser. Java's client offers HTTP/2 unasked, and httptools then drops
        the body."""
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
        self.scope[WHOLE_REPLY] = partial(self._end_asgi, self.cycle)  # pyright: ignore[reportGeneralTypeIssues]

    def _end_asgi(self, cycle: RequestResponseCycle, headers: bytes, request_id: bytes, body: bytes) -> None:
        cycle.response_started = cycle.response_complete = True
        headers += b"" if cycle.keep_alive else b"connection: close\r\n"
        if not self.transport.is_closing():
            cycle.transport.write(_REPLY % (headers, len(body), request_id, body))
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()


async def keep_time(connections: Collection[Any]) -> None:
    while True:
        await asyncio.sleep(1)
        for connection in list(connections):
            connection.tick()
