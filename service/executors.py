"""Where work runs when it is too long to do at once on the event loop."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import coroutine
from typing import Any, TypeVar

from ..data.result import Result

T = TypeVar("T")

# Reading or writing up to this many cells takes about a millisecond, which the event loop can spare.
INLINE_CELLS = 10_000
_INLINE_ARRAY_CELLS = 2**17  # the same for arrays, which are only copied
# For the fields whose entries are not one cell's work each: `changed` names few cells.
_CELL_COSTS = {"changed": 0, "reasons": 20, "confidence": 5}
_YIELDS_BETWEEN_STEPS = 4  # enough for a small request to be read, run and answered
_QUIET_ITERATIONS = 8  # of the event loop, which add 5% to a lone gRPC call
_MAX_DEBOUNCED = 32


@coroutine
def yield_to_loop() -> Generator[None, None, None]:
    """Go to the back of the event loop's queue. Far cheaper than a future."""
    yield


def can_write_inline(results: Sequence[Result], *, as_arrays: bool) -> bool:
    """Whether writing `results` is short enough for the event loop."""
    cells, first = 0, results[0].rows
    for result in results:
        cells += len(result) * len(first.kept) * first.is_whole
        for name, values in result.fields.items():
            cells += values.size * _CELL_COSTS.get(name, 1)
    limit = _INLINE_ARRAY_CELLS if as_arrays and not first.kept else INLINE_CELLS
    return cells <= limit and first.form != "files"


class ThreadPool(ThreadPoolExecutor):
    """A thread pool whose work is awaited. Work that is still queued when its request ends is dropped."""

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work` in one of the threads."""
        return await asyncio.get_running_loop().run_in_executor(self, work, *arguments)


class Executors:
    """A thread pool for each kind of slow work, so that no kind waits behind another."""

    def __init__(self) -> None:
        self.bulk = ThreadPool(4, "bulk")  # reads and writes large bodies
        self.graphs = ThreadPool(4, "graph")
        # These are small, since even a small image, compressed table or archive can take much memory.
        self.images = ThreadPool(2, "image")
        self.unpacking = ThreadPool(2, "unpack")
        self.archives = ThreadPool(2, "archive")  # workbooks and zip files, which may take many seconds
        self._step = asyncio.Lock()
        self._debounced: list[asyncio.Future[None]] = []
        self._quiet_iterations = 0

    async def interleave(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do a few milliseconds of work on the loop, where it holds the GIL and a thread would only add cost.

        Such steps run one at a time, however many requests have some, and small requests go between them.
        """
        async with self._step:
            for _ in range(_YIELDS_BETWEEN_STEPS):
                await yield_to_loop()
            return work(*arguments)

    def debounce(self) -> asyncio.Future[None]:
        """Wait until no other task has come here for a few iterations of the loop. It never sleeps."""
        loop = asyncio.get_running_loop()
        if not self._debounced:
            loop.call_soon(self._release_when_quiet, loop)
        self._quiet_iterations = 0
        self._debounced.append(released := loop.create_future())
        return released

    def _release_when_quiet(self, loop: asyncio.AbstractEventLoop) -> None:
        self._quiet_iterations += 1
        if self._quiet_iterations <= _QUIET_ITERATIONS and len(self._debounced) < _MAX_DEBOUNCED:
            loop.call_soon(self._release_when_quiet, loop)
            return
        for released in self._debounced:
            if not released.cancelled():
                released.set_result(None)
        self._debounced = []
