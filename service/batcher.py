"""Dynamic batching with no timer: the requests that are waiting share one run of a graph."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from math import inf
from time import perf_counter
from typing import Any, Self, TypeVar, cast

import numpy as np

from ..api.errors import BrokenBundle, InvalidInput, Unavailable
from ..api.operations import GenerateOptions, Options
from ..data.result import Fields, Result, concat_fields
from ..data.schema import Rows
from ..data.schema.rows import UnknownCells
from ..models.engine import Engine
from .executors import ThreadPool, yield_to_loop
from .inputs import view_as_rows

T = TypeVar("T")

# A thread costs about as much as a small batch, so work that should end this soon stays on the event loop.
_INLINE_SECONDS = 0.005

# For the test of batch invariance. Odd sizes leave a kernel a remainder, and the larger ones are split among
# threads. A graph may change as few as one row in a hundred, so each size is tried on many.
_TEST_SIZES, _TEST_ROWS = (1, 2, 3, 5, 9, 17, 23, 37, 65), 256


class Entry(ABC):
    """One request's rows in a batch. Those with equal `group` keys are alike, and encoded as one."""

    __slots__ = ("group", "inputs", "options", "size")

    options: Options
    inputs: Any  # encoded `Rows`, a short array or list that the batch encodes, or None to generate
    size: int  # rows
    group: Hashable
    first_row = 0  # where these rows start in their request, for error messages

    @abstractmethod
    def deliver(self, group: list[Any], outcome: Result | Exception) -> None:
        """Hand over the outcome for all of `group`, which starts with this entry."""


class _AwaitedEntry(Entry):
    """An entry whose request has a task, and so can wait for a thread."""

    __slots__ = ("first_row", "future")

    def __init__(
        self, options: Options, rows: Rows | None, size: int, first_row: int, future: asyncio.Future[Result]
    ) -> None:
        self.options, self.inputs, self.size, self.first_row = options, rows, size, first_row
        self.group = self.future = future  # a key that no other entry has

    def deliver(self, group: list[Self], outcome: Result | Exception) -> None:
        if self.future.cancelled():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


_Batch = list[list[Entry]]  # its groups


class Batcher:
    """Batches the requests for one graph of one version that want the same output fields.

    The entries that arrive in one iteration of the event loop are a batch, which runs on the loop if it is
    quick. Otherwise they queue for a thread, and the queue grows while the batch before it runs.
    """

    def __init__(
        self,
        engine: Engine,
        graph: str,
        fields: Sequence[str],
        threads: ThreadPool,
        observe: Callable[[np.ndarray, UnknownCells], None],
        *,
        in_thread: bool = False,
    ) -> None:
        """`observe` is shown every encoded row that is answered, and the cells of its unknown categories.

        `in_thread` is for work that runs more graphs, whose time depends on what the rows hold.
        """
        self.engine, self.graph, self._in_thread = engine, graph, in_thread
        self.is_invariant: bool | None = None  # what `is_batch_invariant` found, once it has been asked
        self.fields, self._threads, self._observe = fields, threads, observe
        self._dtype = engine.schema.dtype
        self._open_groups: dict[Hashable, list[Entry]] = {}  # the batch that is forming
        self._open_rows, self.opened_at = 0, 0.0
        self._queue: deque[_AwaitedEntry] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._seconds_per_row = inf  # so the first run, which opens the graph, is in a thread

    async def run(self, options: Options, rows: Rows | None, size: int, first_row: int = 0) -> Result:
        """The result for one chunk of `size` rows, or for so many generated ones. Values are checked here."""
        entry = _AwaitedEntry(options, rows, size, first_row, self._loop.create_future())
        if first_row >= self.engine.chunk_rows:  # a long request, whose chunks would keep the loop busy
            return (await self.run_alone(size, self._compute, [[entry]], in_thread=True))[0]
        self.submit(entry)
        return await entry.future

    async def run_alone(self, rows: int, work: Callable[..., T], *arguments: Any, in_thread: bool) -> T:
        """Do work on this graph that joins no batch. Unless `in_thread`, quick work stays on the loop."""
        if not in_thread and self.is_quick(rows):
            await yield_to_loop()
            return self._timed(rows, work, *arguments)
        return await self._threads.run(self._timed, rows, work, *arguments)

    def submit(self, entry: Entry) -> None:
        """Add `entry` to the open batch."""
        if self._open_rows + entry.size > self.engine.chunk_rows:
            self.flush()
        if not self._open_groups:
            self.opened_at = perf_counter()
            self._loop.call_soon(self.flush)  # after every request that has already come in
        self._open_groups.setdefault(entry.group, []).append(entry)
        self._open_rows += entry.size

    def join_group(self, entry: Entry) -> bool:
        """Add `entry` to its group, if the open batch has that group and room for it."""
        rows = self._open_rows + entry.size
        if rows > self.engine.chunk_rows or not (group := self._open_groups.get(entry.group)):
            return False
        group.append(entry)
        self._open_rows = rows
        return True

    def flush(self) -> None:
        """Close the open batch, and run it now or queue it. An entry with no task cannot be queued."""
        batch, rows = list(self._open_groups.values()), self._open_rows
        self._open_groups, self._open_rows = {}, 0
        if batch and self.is_quick(rows):
            for group, outcome in self._run_batch(batch, rows):
                group[0].deliver(group, outcome)
            return
        for group in batch:
            if isinstance(entry := group[0], _AwaitedEntry):
                self._queue.append(entry)
            else:
                entry.deliver(group, BlockingIOError("The batch needs a thread."))
        if self._queue and not self._worker:
            self._worker = asyncio.create_task(self._work_off_queue())

    def is_quick(self, rows: int) -> bool:
        """Whether so many rows may be run on the event loop."""
        return rows * self._seconds_per_row < _INLINE_SECONDS and not self._in_thread

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()  # which makes a system call, so it is asked once

    async def _work_off_queue(self) -> None:
        try:
            while batch := list(self._dequeue()):
                for group, outcome in await self._threads.run(self._run_batch, batch, _rows_in(batch)):
                    group[0].deliver(group, outcome)
        finally:
            self._worker = None

    def _dequeue(self) -> Iterator[list[Entry]]:
        """Up to a chunk of rows from the queue, without the requests that have gone or run out of time."""
        room = self.engine.chunk_rows
        while self._queue and self._queue[0].size <= room:
            if not (entry := self._queue.popleft()).future.cancelled():
                room -= entry.size
                yield [entry]

    def _run_batch(self, batch: _Batch, rows: int) -> Iterable[tuple[list[Entry], Result | Exception]]:
        """Each group, with its outcome. A failed batch is halved until each error has only its request."""
        try:
            return zip(batch, self._timed(rows, self._compute, batch), strict=False)
        except Exception as error:
            is_lone = len(batch) == len(batch[0]) == 1
            if is_lone or isinstance(error, BrokenBundle | Unavailable):  # the last two are no row's fault
                return [(group, error) for group in batch]
        halves = _halves(batch) if len(batch) > 1 else [[half] for half in _halves(batch[0])]
        return [outcome for half in halves for outcome in self._run_batch(half, _rows_in(half))]

    def _compute(self, batch: _Batch) -> list[Result]:
        """Each group's result, from one run of the graph."""
        engine = self.engine
        if self.graph == "generate":
            options = (cast(GenerateOptions, entry.options) for entry in chain(*batch))
            chunks = [chunk for each in options for chunk in engine.generation_chunks(each)]  # one each
            fields = engine.run(self.graph, self.fields, concat_fields([chunk.feeds for chunk in chunks]))
            return [engine.generation_result(chunks[0], share) for share in _split(fields, batch)]
        if len(batch) == 1:  # the usual case, which needs no joining or splitting
            rows, first = self._encode(batch[0]), batch[0][0]
            fields = self._infer(rows.values, rows.unknown, first.first_row)
            return [engine.finish(fields, rows, first.options)]
        encoded = [self._encode(group) for group in batch]
        unknown = [cells for rows in encoded for cells in rows.unknown]
        shares = _split(self._infer(np.concatenate([rows.values for rows in encoded]), unknown, 0), batch)
        return list(map(engine.finish, shares, encoded, [group[0].options for group in batch]))

    def _infer(self, values: np.ndarray, unknown: UnknownCells, first_row: int) -> Fields:
        # Checking the values here, once a batch, costs each request next to nothing.
        has_missing = self.engine.schema.check(values, first_row)
        values = np.ascontiguousarray(values, self._dtype)
        fields = self.engine.infer(self.graph, self.fields, values, has_missing)
        self._observe(values, unknown)
        return fields

    def _encode(self, group: list[Entry]) -> Rows:
        """A group's rows, encoded in one call, which takes little longer than a call for one row."""
        inputs, schema = group[0].inputs, self.engine.schema_for(group[0].options)
        if type(inputs) is Rows:
            return inputs
        if len(group) > 1:
            parts = [entry.inputs for entry in group]
            inputs = np.concatenate(parts) if type(inputs) is np.ndarray else list(chain(*parts))
        keep = getattr(group[0].options, "keep", ())
        rows = view_as_rows(schema, inputs, keep) or schema.encode(inputs, keep=keep)
        if rows.warnings and len(group) > 1:
            raise InvalidInput("A warning may quote one request's cell, so this group must be split.")
        return rows

    def _timed(self, rows: int, work: Callable[..., T], *arguments: Any) -> T:
        started = perf_counter()
        outcome = work(*arguments)
        # A lone row bears a whole run's overhead, and any run may be interrupted, so a rise is gradual.
        self._seconds_per_row = min((perf_counter() - started) / rows, 1.5 * self._seconds_per_row)
        return outcome


def _split(fields: Fields, batch: _Batch) -> Iterator[Fields]:
    """Each group's rows of a batch's output fields."""
    stop = 0
    for group in batch:
        start, stop = stop, stop + len(group) * group[0].size
        yield {name: values[start:stop] for name, values in fields.items()}


def _rows_in(batch: _Batch) -> int:
    return sum(len(group) * group[0].size for group in batch)


def _halves(items: list[T]) -> tuple[list[T], list[T]]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def is_batch_invariant(engine: Engine, fields: Sequence[str]) -> bool:
    """Whether `generate` gives a row the same last bit in a batch of any size, and at any place in it.

    A seed's rows must not change under load, so only then may they share a batch. It depends on the graph,
    the device and the kernels that ONNX Runtime picks, so it is tested.
    """
    graph, feeds, *_ = next(engine.generation_chunks(GenerateOptions(count=engine.chunk_rows, seed=0)))

    def outputs(start: int, stop: int) -> np.ndarray:
        part = {name: values[start:stop] for name, values in feeds.items()}
        return engine.run(graph, fields, part)[fields[0]]

    whole = outputs(0, engine.chunk_rows)
    return all(
        np.array_equal(outputs(start, start + size), whole[start : start + size], equal_nan=True)
        for size in reversed(_TEST_SIZES)
        for start in range(0, min(_TEST_ROWS, len(whole)), size)
    )
