"""The requests in flight: what each may hold, how long it may take, and how it ended."""

import asyncio
import itertools
import secrets
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import perf_counter
from types import TracebackType
from typing import Any, Self

from ..api.errors import LatentryError, Overloaded, RequestTimeout, TooLarge
from ..data.readers.budget import RequestBudget, too_many_rows
from .metrics import Metrics
from .settings import Settings

_FREE_BYTES = 2**17  # a request up to this size is never refused for the memory that large ones hold
_BYTES_PER_CELL = 16  # a cell in and a cell out
_SWEEP_SECONDS = 0.05

_ID_PREFIX = secrets.token_hex(4).encode()
_id_counter = itertools.count(1)

current_visit: ContextVar["Visit"] = ContextVar("current_visit")
"""The request that this task is answering."""


def new_request_id() -> bytes:
    return b"%b-%x" % (_ID_PREFIX, next(_id_counter))


class Traffic:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.visits: set[Visit] = set()
        self.working = 0  # visits that are past reading; slow senders take nobody's place
        self.held_bytes = 0
        self.cancelled_bytes = 0  # that cancelled requests held, since the last full garbage collection
        self.holding = threading.RLock()  # readers account for memory from their threads

    def check_rows(self, rows: int, width: int) -> None:
        settings = self.settings
        if rows > settings.max_rows:
            raise too_many_rows(settings.max_rows)
        if rows * width > settings.max_cells:
            raise TooLarge(
                f"The request is past the limit of {settings.max_cells:,} cells, which is "
                f"{settings.max_cells // width:,} rows of {width:,}; split it, or raise --max-cells."
            )

    async def sweep(self) -> None:
        """End requests past their deadline, and watch the slow ones for callers that hang up.

        One sweep for all costs a quick request nothing, where a timer each would cost it a tenth.
        """
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now = perf_counter()
            for visit in self.visits:
                if now - visit.started > self.settings.request_timeout:
                    visit.expire()
                elif visit.hang_up and now - visit.started > _SWEEP_SECONDS:
                    visit.watch()


class Visit:
    """One request, as a context: it is counted, limited and timed from entry to exit."""

    model = ""
    rows = 0
    hang_up: Callable[[], Awaitable[Any]] | None = None  # returns when the caller has gone
    _held = 0
    _working = False
    _over = False
    _budget: RequestBudget | None = None
    _ended_by: LatentryError | None = None
    _watcher: "asyncio.Future[Any] | None" = None

    def __init__(self, traffic: Traffic, operation: str) -> None:
        self._traffic, self.operation = traffic, operation
        self._task = asyncio.current_task()
        self.started = perf_counter()

    def __enter__(self) -> Self:
        self._traffic.visits.add(self)
        self._outer = current_visit.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        traffic = self._traffic
        traffic.visits.discard(self)
        traffic.working -= self._working
        current_visit.reset(self._outer)
        with traffic.holding:
            self._over, self._budget = True, None
            if self._held > _FREE_BYTES:
                traffic.held_bytes -= self._held
        if self._watcher:
            self._watcher.cancel()
        if error is None:
            traffic.metrics.count(
                (self.model, self.operation, "ok"), perf_counter() - self.started, self.rows
            )
            return
        cancelled = kind is asyncio.CancelledError
        traffic.cancelled_bytes += self._held if cancelled else 0
        cause = self._ended_by if cancelled else error
        code = cause.code if isinstance(cause, LatentryError) else "cancelled" if cancelled else "internal"
        traffic.metrics.count((self.model, self.operation, code), perf_counter() - self.started, 0)
        if cancelled and self._ended_by and self._task and self._task.uncancel() == 0:
            raise self._ended_by from None

    def start_work(self) -> None:
        """The request has arrived whole."""
        traffic = self._traffic
        if traffic.working >= traffic.settings.max_pending_requests:
            raise Overloaded("The service has too many requests waiting; send this one again shortly.")
        traffic.working += 1
        self._working = True

    def check_body(self, size: int) -> None:
        if size > (limit := self._traffic.settings.max_body_bytes):
            raise TooLarge(
                f"The body is past the limit of {limit:,} bytes; split it, or raise --max-body-bytes."
            )

    def check_rows(self, rows: int, width: int) -> None:
        """For a reader's thread, which it also stops once the request has ended."""
        self._traffic.check_rows(rows, width)
        self.hold(0)

    def add_rows(self, rows: int, width: int) -> None:
        self.rows += rows
        self._traffic.check_rows(self.rows, width)
        self.hold(rows * width * _BYTES_PER_CELL)

    @property
    def budget(self) -> RequestBudget:
        """The limits within which the readers unpack this request's rows."""
        if self._budget is None:
            settings = self._traffic.settings
            self._budget = RequestBudget(settings.max_cells, settings.max_rows, self.hold)
        return self._budget

    def hold(self, size: int) -> None:
        """Account for `size` more bytes, from any thread. A lone request is never refused for it."""
        traffic = self._traffic
        with traffic.holding:
            if self._over:  # which stops its reader
                raise RequestTimeout("The request has ended.")
            before, self._held = self._held, self._held + size
            if self._held <= _FREE_BYTES or not size:
                return
            traffic.held_bytes += size if before > _FREE_BYTES else self._held
            if traffic.held_bytes > max(traffic.settings.max_pending_bytes, self._held):
                raise Overloaded(
                    "The service's memory for large requests is in use; send this one again shortly."
                )

    def expire(self) -> None:
        limit = self._traffic.settings.request_timeout
        if self._working:
            self._end(
                Overloaded(f"The request was not answered within {limit:g} s; send fewer rows, or try later.")
            )
        else:
            self._end(RequestTimeout(f"The body did not arrive within {limit:g} s; send it again."))

    def watch(self) -> None:
        assert self.hang_up is not None
        self._watcher, self.hang_up = asyncio.ensure_future(self.hang_up()), None
        self._watcher.add_done_callback(lambda _: self._end(RequestTimeout("The caller hung up.")))

    def _end(self, cause: LatentryError) -> None:
        if self._ended_by is None and self._task and self in self._traffic.visits:
            self._ended_by = cause
            self._task.cancel()
