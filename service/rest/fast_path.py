"""The fast path: short JSON, CSV and `.npy` requests go from the socket to the batcher, with no ASGI task.

Requests that are alike form one group in their batch, so they are also encoded, counted and written as one.
The fast path refuses nothing and waits for nothing: a request that is wrong, or that needs a model to be
loaded or a thread, falls back to the ASGI app, which gives the same reply or the error.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from time import perf_counter
from typing import Any, Protocol, Self

import numpy as np

from ...api.errors import LatentryError
from ...api.kept_columns import ALL_COLUMNS
from ...api.operations import Operation
from ...data.readers.body import read_body
from ...data.readers.json_body import has_integers, read_request, with_own_text
from ...data.result import Result
from ...data.schema import Rows, Schema
from ...data.writers import JSON, ReplyFormat
from ...data.writers.json import write_json_per_request
from ...models.engine import split_rows
from ..access import Permission
from ..batcher import Batcher, Entry
from ..core import Core
from ..inputs import File, view_as_rows
from ..logs import drop_traceback
from ..pipeline import submit_short
from ..request import RequestSpec
from .bodies import Body, has_json_arrays, parse_npy, short_body_parser
from .http_request import header_lines, request_id
from .negotiation import ARRAY_FORMATS, INLINE_FORMATS, reply_format, reply_headers, request_spec
from .operations import OPERATION_PATHS

MAX_BYTES = 2**20
_MAX_TEXT_BYTES = 2**16
_GROUPED_CELLS = 200  # up to here, sharing a group saves a request more than a second parse costs it
_UNSUPPORTED_HEADERS = {b"expect", b"transfer-encoding", b"content-encoding", b"content-disposition"}
_OPERATE = Permission.OPERATE  # looking up an enum's member is slow


class Responder(Protocol):
    """The connection that a request came on."""

    def reply(self, headers: bytes, request_id: bytes, body: bytes) -> None:
        """Answer the request with a 200. `headers` are whole lines."""

    def fall_back(self) -> None:
        """Pass the request to the ASGI app, as far as it has arrived."""


@dataclass(frozen=True, slots=True, eq=False)
class _Route:
    """What a request's URL and media types say."""

    operation: Operation
    query: bytes
    parse: Callable[[bytes], Body]
    format: ReplyFormat
    as_arrays: bool
    max_bytes: int


class FastRequest(Entry):
    """A request on the fast path, from the end of its headers until its reply."""

    __slots__ = ("_connection", "_core", "_id", "_route", "batcher")

    def __init__(self, core: Core, connection: Responder, route: _Route, id: bytes) -> None:
        self._core, self._connection, self._route, self._id = core, connection, route, id
        self.batcher: Batcher | None = None  # once it has been submitted

    def submit(self, body: bytes) -> None:
        """Parse the body and join a batch, or else fall back."""
        route = self._route
        try:
            parts, fields = route.parse(body)
            spec = request_spec(route.operation, route.query, fields)
            inputs: Any = parts[0] if parts else None
            if spec.hands_back and has_json_arrays(body, parts):
                inputs = _keeping_integers(self._schema(spec), spec, route.format, body, inputs)
            self.options, self.inputs = spec.options, inputs
            if inputs is None:
                self.size = getattr(spec.options, "count", 0) or 1
                # Each request's noise is drawn from its own options, so these may differ within a group.
                self.group = (route, self.size, getattr(spec.options, "seed", None) is None)
            elif type(inputs) is np.ndarray:
                self.size, self.group = len(inputs), (route, spec, inputs.shape, inputs.dtype)
            elif type(inputs) is File:  # it has a header of its own, so it is read now and joins no group
                self.inputs = read_body(
                    inputs.content, inputs.media_type, self._schema(spec), keep=spec.keep, quick=True
                )
                self.size, self.group = len(self.inputs.values), id(self)
            elif type(inputs) is Rows:
                self.size, self.group = len(inputs.values), id(self)
            else:
                self.size = len(self.inputs)
                # With keep=*, a group's reply would show each request the others' keys.
                self.group = id(self) if ALL_COLUMNS in spec.keep else (route, spec, self.size)
            if self.size:
                self.batcher = submit_short(self._core, spec, self, route.as_arrays)
        except Exception:  # the ASGI app loads the model, uses a thread, or reports the same error
            pass
        if not self.batcher:
            self._connection.fall_back()

    def _schema(self, spec: RequestSpec) -> Schema:
        return self._core.registry.loaded[spec.model].engine.schema_for(spec.options)

    def deliver(self, group: list[Self], outcome: Result | Exception) -> None:
        route = self._route
        try:
            if isinstance(outcome, Exception):
                raise outcome
            bodies = _write_each(outcome, self.size, route.format)
        except Exception as error:
            drop_traceback(error)
            for request in group:
                request._connection.fall_back()
            return
        assert self.batcher is not None
        labels = (outcome.manifest.name, route.operation.name, "ok")
        seconds = perf_counter() - self.batcher.opened_at
        self._core.metrics.count(labels, seconds, self.size * len(group), len(group))
        headers = header_lines(reply_headers([outcome], route.format))
        for request, body in zip(group, bodies, strict=True):
            request._connection.reply(headers, request._id, body)


class FastPath:
    """Decides from a request's headers whether it takes the fast path."""

    def __init__(self, core: Core) -> None:
        self._core, self._authorise = core, core.access.check
        # The fast path logs nothing, so it takes nothing when every request is to be logged.
        self._max_bytes = -1 if core.settings.access_log else min(MAX_BYTES, core.settings.max_body_bytes)

    def accept(self, connection: Responder, url: bytes, headers: Mapping[bytes, bytes]) -> FastRequest | None:
        """Take a POST if it is short, authorised, and for an operation."""
        length = int(headers.get(b"content-length", 0))
        if length > self._max_bytes or not _UNSUPPORTED_HEADERS.isdisjoint(headers):
            return None
        try:
            self._authorise(_OPERATE, headers, post=True)
            route = _route(url, headers.get(b"content-type", b""), headers.get(b"accept"))
        except LatentryError:
            return None
        if not route or length > route.max_bytes:
            return None
        return FastRequest(self._core, connection, route, request_id(headers))


@lru_cache(maxsize=256)
def _route(url: bytes, content_type: bytes, accept: bytes | None) -> _Route | None:
    path, _, query = url.partition(b"#")[0].partition(b"?")
    operation, parse = OPERATION_PATHS.get(path.decode("latin-1")), short_body_parser(content_type)
    if not operation or not parse or (format := reply_format(accept)) not in INLINE_FORMATS:
        return None
    as_arrays = format in ARRAY_FORMATS
    max_bytes = MAX_BYTES if as_arrays and parse is parse_npy else _MAX_TEXT_BYTES
    return _Route(operation, query, parse, format, as_arrays, max_bytes)


def _keeping_integers(
    schema: Schema, spec: RequestSpec, format: ReplyFormat, body: bytes, numbers: np.ndarray
) -> Any:
    """A JSON body's `numbers`, in a form from which a table's reply hands back 7 as 7."""
    if schema.kind != "table":
        return numbers
    own = format is JSON and numbers.size > _GROUPED_CELLS and with_own_text(body, [numbers])
    if own and (rows := view_as_rows(schema, own[0], spec.keep)):
        return rows
    return read_request(body, as_array=False)["inputs"] if has_integers(body, [numbers]) else numbers


def _write_each(result: Result, size: int, format: ReplyFormat) -> list[bytes]:
    """A body for each of the requests, of `size` rows, that made up `result`."""
    if format is JSON:
        return write_json_per_request(result, size)
    shares = (
        replace(
            result, fields={name: field[at : at + size] for name, field in result.fields.items()}, rows=rows
        )
        for at, rows in zip(range(0, len(result), size), split_rows(result.rows, size), strict=True)
    )
    return [b"".join(format.write([share])) for share in shares]
