"""Sends a reply's head and body in one system call.

uvicorn writes them separately, and uvloop sends each at once: two packets, and two wakings of the caller,
which together cost more than a small request does. uvicorn's own protocol is used unchanged, on a transport
that holds short writes until the event loop's turn ends, or, if no other request is running, until the
body has joined the head.
"""

import asyncio
from collections.abc import Sized
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LONG_BYTES = 2**14  # a write of more goes out at once, so that a slow reader still holds the writer back


class _GatheringTransport:
    _due: ClassVar[list["_GatheringTransport"]] = []

    def __init__(self, transport: asyncio.Transport, in_flight: Sized) -> None:
        self._in_flight = in_flight
        self._transport, self._loop = transport, asyncio.get_running_loop()
        self._parts: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._parts:
            if not self._due:
                self._loop.call_soon(self._flush_all)
            self._due.append(self)
        self._parts.append(data)
        if len(data) > _LONG_BYTES or (len(self._parts) > 1 and len(self._in_flight) == 1):
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        parts, self._parts = self._parts, []
        if parts and not self.is_closing():
            self._transport.write(b"".join(parts))

    @classmethod
    def _flush_all(cls) -> None:
        due, cls._due = cls._due, []
        for transport in due:
            transport._flush()


class GatheringProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        super().connection_made(cast(asyncio.Transport, _GatheringTransport(transport, self.tasks)))
