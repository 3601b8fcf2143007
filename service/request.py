"""What a request asks for, and the limits on the requests in flight: rows, memory, queue and deadline."""

import asyncio
import gc
import itertools
import secrets
import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any, Self

import orjson

from ..api.errors import InvalidOption, LatentryError, Overloaded, RequestTimeout, TooLarge, quoted
from ..api.operations import Operation, Options
from ..data.readers.budget import RequestBudget, too_many_rows
from .metrics import Metrics
from .settings import Settings

SWEEP_SECONDS = 0.05
_MAX_CACHED_BYTES = 1000  # of a spec's options as JSON
_FREE_BYTES = 2**17  # a request up to this size is never refused for the memory that large ones hold
_BYTES_PER_CELL = 16  # a cell in and a cell out

_ID_PREFIX = secrets.token_hex(4).encode()
_id_counter = itertools.count(1)


def new_request_id() -> bytes:
    """An id that no other request to any serving process has."""
    return b"%b-%x" % (_ID_PREFIX, next(_id_counter))


class RequestSpec:
    """What a request asks for, apart from its rows: an operation, a model and validated options."""

    def __init__(self, operation: Operation, given: Mapping[str, Any]) -> None:
        options = dict(given)
        model = options.pop("model", None)
        if not model or not isinstance(model, str):
            problem = f"The model {quoted(model)} is not a name" if model else "No model is named"
            raise InvalidOption(f"{problem}; add model=NAME to the query, or beside the inputs.")
        self.operation, self.model = operation, model
        self.options: Options = operation.parse_options(options)
        self.keep = self.options.echoed
        self.hands_back = self.options.hands_back
        outputs = ["complete"] if self.options.wants_complete_rows else operation.field_names(self.options)
        outputs += ["more"] if self.options.runs_more_graphs else []
        self.batch_key = " ".join([operation.name, *outputs])


def parse_spec(operation: Operation, given: Mapping[str, Any]) -> RequestSpec:
    """Validate the model's name and the options. Clients repeat theirs, so short ones are cached."""
    try:
        text = orjson.dumps(given)  # as a key it tells 1 from true, which Python takes for equal
    except TypeError:
        return RequestSpec(operation, given)
    is_cacheable = len(text) <= _MAX_CACHED_BYTES and text.find(b"null") < 0  # NaN is written as null
    return _cached_spec(operation, text) if is_cacheable else RequestSpec(operation, given)


@lru_cache(maxsize=256)
def _cached_spec(operation: Operation, text: bytes) -> RequestSpec:
    return RequestSpec(operation, orjson.loads(text))


class RequestTracker:
    """The requests in flight in this process, and the memory that they hold."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings, self.metrics = settings, metrics
        self.pending: set[RequestContext] = set()
        self.admitted = 0  # those that have arrived whole, so that slow senders take nobody's place
        self.held_bytes = 0
        self.cancelled_bytes = 0  # that cancelled requests held, since the last full garbage collection
        self.memory_lock = threading.RLock()  # readers account for memory from their threads

    def check_rows(self, rows: int, width: int) -> None:
        """Refuse a request of more rows or cells than the settings allow."""
        settings = self.settings
        if rows > settings.max_rows:
            raise too_many_rows(settings.max_rows)
        if rows * width > settings.max_cells:
            raise TooLarge(
                f"The request is past the limit of {settings.max_cells:,} cells, which is "
                f"{settings.max_cells // width:,} rows of {width:,}; split it, or raise --max-cells."
            )

    def sweep(self) -> None:
        """End the requests that are past their deadline, and watch the slow ones for a disconnection.

        One periodic sweep costs a quick request nothing, where a timer each would cost it a tenth.
        """
        now = perf_counter()
        for context in self.pending:
            if now - context.started > self.settings.request_timeout:
                context.expire()
            elif now - context.started > SWEEP_SECONDS:
                context.watch_connection()

    def collect_garbage(self) -> None:
        """Collect the young objects, or all of them once cancelled requests have held much memory."""
        if self.cancelled_bytes > self.settings.max_pending_bytes // 4:
            self.cancelled_bytes = 0
            gc.collect()  # a cancelled gRPC stream leaves its messages in cycles of old objects
        else:
            gc.collect(1)


class RequestContext:
    """A context manager that counts, limits and times one request."""

    model = ""
    rows = 0
    disconnected: Callable[[], Awaitable[Any]] | None = None  # returns when the client has gone
    _held = 0
    _is_admitted = _has_ended = False
    _budget: RequestBudget | None = None
    _cancelled_by: LatentryError | None = None
    _watcher: "asyncio.Future[Any] | None" = None

    def __init__(self, tracker: RequestTracker, operation: str) -> None:
        self._tracker, self.operation = tracker, operation
        self._task = asyncio.current_task()
        self.started = perf_counter()

    def __enter__(self) -> Self:
        self._tracker.pending.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        # A cancelled task keeps its traceback, so a reference to it from here would make a cycle.
        tracker, task, self._task = self._tracker, self._task, None
        tracker.pending.discard(self)
        tracker.admitted -= self._is_admitted
        with tracker.memory_lock:
            self._has_ended, self._budget = True, None
            if self._held > _FREE_BYTES:
                tracker.held_bytes -= self._held
        if self._watcher:
            self._watcher.cancel()
        seconds = perf_counter() - self.started
        if error is None:
            tracker.metrics.count((self.model, self.operation, "ok"), seconds, self.rows)
            return
        cancelled = kind is asyncio.CancelledError
        tracker.cancelled_bytes += self._held if cancelled else 0
        cause = self._cancelled_by if cancelled else error
        code = cause.code if isinstance(cause, LatentryError) else "cancelled" if cancelled else "internal"
        tracker.metrics.count((self.model, self.operation, code), seconds, 0)
        if cancelled and self._cancelled_by and task and task.uncancel() == 0:
            raise self._cancelled_by from None

    def admit(self) -> None:
        """Take a place in the queue, once the request has arrived whole."""
        tracker = self._tracker
        if tracker.admitted >= tracker.settings.max_pending_requests:
            raise Overloaded("The service has too many requests waiting; send this one again shortly.")
        tracker.admitted += 1
        self._is_admitted = True

    def check_body(self, size: int) -> None:
        """Refuse a body of `size` bytes if that is past the limit."""
        if size > (limit := self._tracker.settings.max_body_bytes):
            raise TooLarge(
                f"The body is past the limit of {limit:,} bytes; split it, or raise --max-body-bytes."
            )

    def check_rows(self, rows: int, width: int) -> None:
        """Refuse too many rows or cells. In a reader's thread, it also stops the work of an ended request."""
        self._tracker.check_rows(rows, width)
        if self._has_ended:
            raise RequestTimeout("The request has ended.")

    def add_rows(self, rows: int, width: int) -> None:
        """Count more rows, and the memory that they and their results take."""
        self.rows += rows
        self._tracker.check_rows(self.rows, width)
        self.hold(rows * width * _BYTES_PER_CELL)

    @property
    def budget(self) -> RequestBudget:
        """The limits within which the readers unpack this request's rows."""
        if self._budget is None:
            settings = self._tracker.settings
            self._budget = RequestBudget(settings.max_cells, settings.max_rows, self.hold)
        return self._budget

    def hold(self, size: int) -> None:
        """Account for `size` more bytes, from any thread. A lone request is never refused for it."""
        tracker = self._tracker
        with tracker.memory_lock:
            if self._has_ended:  # which stops its reader
                raise RequestTimeout("The request has ended.")
            before, self._held = self._held, self._held + size
            if self._held <= _FREE_BYTES or not size:
                return
            tracker.held_bytes += size if before > _FREE_BYTES else self._held
            if tracker.held_bytes > max(tracker.settings.max_pending_bytes, self._held):
                raise Overloaded(
                    "The service's memory for large requests is in use; send this one again shortly."
                )

    def expire(self) -> None:
        """Cancel the request, which is past its deadline."""
        within = f"within {self._tracker.settings.request_timeout:g} s"
        if self._is_admitted:
            self._cancel(Overloaded(f"The request was not answered {within}; send fewer rows, or try later."))
        else:
            self._cancel(RequestTimeout(f"The body did not arrive {within}; send it again."))

    def watch_connection(self) -> None:
        """From now on, cancel the request if its client disconnects."""
        if self.disconnected and not self._watcher:
            self._watcher = asyncio.ensure_future(self.disconnected())
            self._watcher.add_done_callback(lambda _: self._cancel(RequestTimeout("The caller hung up.")))

    def _cancel(self, cause: LatentryError) -> None:
        if self._cancelled_by is None and self._task:
            self._cancelled_by = cause
            self._task.cancel()
