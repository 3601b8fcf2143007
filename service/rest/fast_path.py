"""Short requests that come together and ask alike are answered as one, within a turn of the event loop.

A request is only parsed and queued. Encoding, checking, running, counting and writing happen once for its
whole party, through the same functions as on the general way.

The express refuses nothing and waits for nothing. A request that is wrong, or that needs a load or a thread,
is given back, and the front serves it.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import lru_cache
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from ...api.errors import LatentryError
from ...api.operations import Operation
from ...data.writers import ReplyFormat
from ..access import Right
from ..core import Core
from ..pieces import Piece
from ..request import Question
from .asgi import OPERATION_PATHS
from .bodies import Body, npy_body, short_reader
from .exchange import header_lines, request_id
from .negotiation import question_in, reply_format
from .replies import ARRAY_FORMATS, QUICK_FORMATS, headers_about, write_shares

MAX_BYTES = 2**20
_MAX_TEXT_BYTES = 2**16
_SHARING_BYTES = 2**18  # a longer array loses more by being copied into a party than it gains there
_UNUSUAL = {b"expect", b"transfer-encoding", b"content-encoding"}
_OPERATE = Right.OPERATE


class Caller(Protocol):
    def reply(self, headers: bytes, request_id: bytes, body: bytes) -> None: ...

    def give_back(self) -> None: ...


class _Route(NamedTuple):
    """What a request's line and headers say."""

    operation: Operation
    query: bytes
    read: Callable[[bytes], Body]
    format: ReplyFormat
    max_bytes: int


Ticket = tuple[_Route, bytes]  # and the request's id
_Party = list[tuple[Caller, bytes, Question, "Piece | None"]]


class FastPath:
    def __init__(self, core: Core) -> None:
        self._core, self._check_access = core, core.access.check_http
        # The express logs nothing, so it takes nothing when every request is to be logged.
        self._max_bytes = -1 if core.settings.access_log else min(MAX_BYTES, core.settings.max_body_bytes)
        self._parties: dict[tuple[Any, ...], _Party] = {}
        self._loop, self._started = asyncio.get_running_loop(), 0.0

    def admit(self, url: bytes, headers: Mapping[bytes, bytes]) -> Ticket | None:
        """A ticket, if this POST is short, allowed, and for an operation."""
        length = int(headers.get(b"content-length", 0))
        if length > self._max_bytes or not _UNUSUAL.isdisjoint(headers):
            return None
        try:
            self._check_access(_OPERATE, headers, post=True)
            route = _route(url, headers.get(b"content-type", b""), headers.get(b"accept"))
        except LatentryError:
            return None
        return (route, request_id(headers)) if route and length <= route.max_bytes else None

    def take(self, caller: Caller, ticket: Ticket, body: bytes) -> None:
        (operation, query, read, format, _), id = ticket
        try:
            pieces, beside = read(body)
            question = question_in(operation, query, beside)
        except Exception:
            return caller.give_back()
        piece = pieces[0] if pieces else None
        likeness = question.likeness(piece)
        if likeness is None:
            return caller.give_back()
        if not self._parties:
            self._started = perf_counter()
            self._loop.call_soon(self.answer_all)  # after every request that is already in
        member = (caller, id, question, piece)
        if len(body) > _SHARING_BYTES:
            return self._answer([member], format)
        return self._parties.setdefault((format, likeness), []).append(member)

    def answer_all(self) -> None:
        parties, self._parties = self._parties, {}
        for (format, _), party in parties.items():
            self._answer(party, format)

    def _answer(self, party: _Party, format: ReplyFormat) -> None:
        callers, ids, questions, pieces = zip(*party, strict=True)
        try:
            result = self._core.answer_at_once(questions, pieces, as_arrays=format in ARRAY_FORMATS)
            replies = [] if result is None else write_shares(result, len(party), format)
        except Exception:
            if half := len(party) // 2:  # someone's rows are at fault, or have a warning of their own
                self._answer(party[:half], format)
                return self._answer(party[half:], format)
            result, replies = None, []
        if result is None:
            for caller in callers:
                caller.give_back()
            return None
        labels = (result.manifest.name, questions[0].operation.name, "ok")
        self._core.metrics.count(labels, perf_counter() - self._started, len(result), len(party))
        headers = header_lines(headers_about([result], format))
        for caller, id, reply in zip(callers, ids, replies, strict=True):
            caller.reply(headers, id, reply)
        return None


@lru_cache(maxsize=256)
def _route(url: bytes, content_type: bytes, accept: bytes | None) -> _Route | None:
    path, _, query = url.partition(b"#")[0].partition(b"?")
    operation, read = OPERATION_PATHS.get(path.decode("latin-1")), short_reader(content_type)
    if operation and read and (format := reply_format(accept)) in QUICK_FORMATS:
        only_copied = read is npy_body and format in ARRAY_FORMATS
        return _Route(operation, query, read, format, MAX_BYTES if only_copied else _MAX_TEXT_BYTES)
    return None
