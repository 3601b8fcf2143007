"""Tells a caller that has only finished sending from one that has gone.

Both send the same FIN, and only a write tells them apart: a closed socket answers it with a reset. Every
reply starts with the same nine bytes, so while one is pending, those are sent ahead, one at a time. Unlike
an interim 1xx reply, that changes nothing in what a waiting caller reads, in HTTP/1.0 too.
"""

import asyncio
import socket
from typing import Any

_REPLY_START = b"HTTP/1.1 "
_CHECK_SECONDS = 0.1
_FIRST_WRITE_CHECKS = 5  # most replies leave before this, in one piece; each later write waits twice as long


class HalfClosed:
    """Stands in for the transport of the last request on a connection whose caller has stopped sending."""

    def __init__(self, connection: Any) -> None:
        """`connection` is uvicorn's protocol, with a request that is not yet answered."""
        self._connection, self._cycle = connection, connection.cycle
        self._transport: asyncio.Transport = connection.transport
        self._checks = self._ahead = 0
        self._cycle.transport, self._cycle.keep_alive = self, False
        self._cycle.waiting_for_100_continue = False
        connection.loop.call_later(_CHECK_SECONDS, self._check)

    def write(self, data: bytes) -> None:
        """Write a part of the reply, without the bytes that went ahead."""
        ahead, self._ahead = self._ahead, 0
        self._transport.write(data[ahead:])

    def close(self) -> None:
        self._transport.close()

    def is_closing(self) -> bool:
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
