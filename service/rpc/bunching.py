"""Lets gRPC's calls reach a lane together.

grpc.aio hands over one call at a time, a few turns of the event loop apart, even when many have arrived.
A lane waits one turn, so each would run alone. A bunch stays open while calls keep coming, and closes
after a few quiet turns. It never sleeps: a lone call loses a twentieth of its time.
"""

import asyncio

_QUIET_TURNS = 8
_LARGEST = 32


class Bunching:
    def __init__(self) -> None:
        self._waiting: list[asyncio.Future[None]] = []
        self._quiet_turns = 0

    def join(self) -> "asyncio.Future[None]":
        """Done when the bunch closes."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._turn, loop)
        self._quiet_turns = 0
        self._waiting.append(released := loop.create_future())
        return released

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        self._quiet_turns += 1
        if self._quiet_turns <= _QUIET_TURNS and len(self._waiting) < _LARGEST:
            loop.call_soon(self._turn, loop)
            return
        waiting, self._waiting = self._waiting, []
        for released in waiting:
            if not released.cancelled():
                released.set_result(None)
