"""Where reading and writing happen when they are too long to do at once on the event loop."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# Reading or writing up to this many cells takes about a millisecond, which the event loop can spare.
LIGHT_CELLS = 10_000
COPIED_CELLS = 2**17  # the same, where they stay numbers
_TURNS_BETWEEN_STEPS = 4  # enough for a small request to be read, run and answered


@coroutine
def next_turn() -> Generator[None, None, None]:
    """Go to the back of the event loop's queue. Far cheaper than a future."""
    yield


class Executors:
    """Work that is still queued when its request ends is dropped."""

    def __init__(self) -> None:
        self._step = asyncio.Lock()
        self._threads = ThreadPoolExecutor(4, "bulk")
        self._image_threads = ThreadPoolExecutor(2, "image")
        self._unpacking_threads = ThreadPoolExecutor(2, "unpack")

    async def in_turn(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do a few milliseconds of work that holds the GIL anyway, so that a thread would only add cost.

        Such steps run one at a time, however many requests have some, and small requests go between them.
        """
        async with self._step:
            for _ in range(_TURNS_BETWEEN_STEPS):
                await next_turn()
            return work(*arguments)

    async def off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def unpacking(self, work: Callable[..., T], *arguments: Any) -> T:
        """Read a long or compressed table. Few are read at a time, since each may take much memory."""
        return await asyncio.get_running_loop().run_in_executor(self._unpacking_threads, work, *arguments)

    async def decoding(self, work: Callable[..., T], *arguments: Any) -> T:
        """Decode image files. A small one can take a second and much memory, so they have threads apart."""
        return await asyncio.get_running_loop().run_in_executor(self._image_threads, work, *arguments)
