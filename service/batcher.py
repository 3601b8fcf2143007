"""Zero-wait batching: run whatever has gathered, and never sleep for more."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from math import inf
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from ..api.errors import InvalidInput
from ..data.result import Fields, concat_fields
from ..models.engine import Engine
from .executors import next_turn

T = TypeVar("T")

# A thread costs about as much as a small batch, so work that should end this soon stays on the event loop.
_INLINE_SECONDS = 0.005


class _Batch:
    __slots__ = ("outcome", "parts", "rows", "task", "waiting")

    def __init__(self) -> None:
        self.parts: list[Fields] = []
        self.rows = 0
        self.outcome: Fields | Exception | None = None
        self.task: asyncio.Task[None] | None = None
        self.waiting = 0


class Batcher:
    """The way to one graph of one version, for callers that want the same fields."""

    def __init__(
        self,
        engine: Engine,
        graph: str,
        wanted: Sequence[str],
        threads: Executor,
        observe: Callable[[np.ndarray], None],
    ) -> None:
        """`observe` is shown every row that is answered."""
        self.engine, self.graph = engine, graph
        self._wanted, self._threads, self._observe = wanted, threads, observe
        self._check, self._dtype = engine.schema.check, engine.schema.dtype
        self._forming: _Batch | None = None
        self._turn = asyncio.Lock()
        self._seconds_per_row = inf  # so the first run, which opens the graph, is off the loop

    async def infer(self, feeds: Fields, first_row: int) -> Fields:
        """The fields for the graph's `feeds`, run with other callers'. Rows are checked here."""
        batch, rows = self._forming, _rows_in(feeds)
        if first_row >= self.engine.chunk_rows:  # a long request, whose chunks would keep the loop busy
            return await self.in_thread(rows, self._checked_run, feeds, first_row)
        if batch is None or batch.rows + rows > self.engine.chunk_rows:
            batch = self._forming = _Batch()
        start = batch.rows
        batch.rows += rows
        batch.parts.append(feeds)

        # Every request that is already in reaches this line before the first of them goes on.
        await next_turn()
        if batch.outcome is None:
            if batch.task is None and self.is_quick(batch.rows):
                self._close(batch)
                self._settle(batch)
            else:
                await self._wait_for_thread(batch)

        outcome = batch.outcome
        if isinstance(outcome, dict):
            return {name: field[start : start + rows] for name, field in outcome.items()}
        if isinstance(outcome, InvalidInput):
            # Someone's row is at fault. Alone, each caller gets its own answer or its own error.
            return await self.paced(rows, self._checked_run, feeds, first_row)
        raise outcome or RuntimeError("A batch ended with no outcome.")

    def is_quick(self, rows: int) -> bool:
        """Whether so many rows may be run on the event loop."""
        return rows * self._seconds_per_row < _INLINE_SECONDS

    def run(self, feeds: Fields) -> Fields:
        """Check and run a batch, here and now."""
        return self._timed(_rows_in(feeds), self._checked_run, feeds, 0)

    async def paced(self, rows: int, work: Callable[..., T], *arguments: Any) -> T:
        """Do work on this graph that joins no batch, on the loop if it is short."""
        await next_turn()
        if self.is_quick(rows):
            return self._timed(rows, work, *arguments)
        return await self.in_thread(rows, work, *arguments)

    async def in_thread(self, rows: int, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, self._timed, rows, work, *arguments
        )

    async def _wait_for_thread(self, batch: _Batch) -> None:
        if batch.task is None:
            batch.task = asyncio.create_task(self._settle_in_thread(batch))
        batch.waiting += 1
        try:
            await asyncio.shield(batch.task)
        finally:
            batch.waiting -= 1

    async def _settle_in_thread(self, batch: _Batch) -> None:
        async with self._turn:  # the batch goes on growing while the one before it runs
            self._close(batch)
            await next_turn()  # the latest to join are still on their way to `waiting`
            if batch.waiting:  # or else every caller has gone or run out of time
                await asyncio.get_running_loop().run_in_executor(self._threads, self._settle, batch)

    def _close(self, batch: _Batch) -> None:
        if self._forming is batch:
            self._forming = None

    def _settle(self, batch: _Batch) -> None:
        try:
            batch.outcome = self.run(concat_fields(batch.parts))
        except Exception as error:
            batch.outcome = error

    def _checked_run(self, feeds: Fields, first_row: int) -> Fields:
        if (values := feeds.get("inputs")) is None:  # noise, for `generate`
            return self.engine.run(self.graph, self._wanted, feeds)
        # Checking here, once a batch, costs each request next to nothing.
        gaps = self._check(values, first_row)
        values = np.ascontiguousarray(values, self._dtype)
        fields = self.engine.infer(self.graph, self._wanted, values, gaps)
        self._observe(values)
        return fields

    def _timed(self, rows: int, work: Callable[..., T], *arguments: Any) -> T:
        started = perf_counter()
        outcome = work(*arguments)
        # A lone row bears a whole run's overhead, and any run may be interrupted, so a rise is gradual.
        self._seconds_per_row = min((perf_counter() - started) / rows, 1.5 * self._seconds_per_row)
        return outcome


def _rows_in(feeds: Fields) -> int:
    return len(next(iter(feeds.values())))
