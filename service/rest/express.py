"""A short way for the commonest request: a few rows of plain numbers, JSON both ways, options in the query.

For such a request the general way's bookkeeping costs several times what a small model does. Here a
request is only parsed and queued. Checking, running, counting and writing happen once for all that came
in the same turn of the event loop, through the same functions as on the general way.

The express refuses nothing. A request that is not of this kind, or at all in doubt, goes on to the front
as if it had just arrived, and so does every request of a batch that fails.
"""

import asyncio
from collections.abc import Sized
from contextlib import suppress
from functools import lru_cache
from time import perf_counter

import numpy as np
from starlette.requests import empty_receive
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...api.errors import LatentryError
from ...api.json_body import read_numbers
from ...models.replies import JSON
from ...models.replies.as_json import write_json_shares
from ..core import Core, Question
from ..pieces import as_it_is
from ..traffic import body_is_late, new_request_id
from ..turns import next_turn
from .bodies import JSON_TYPES
from .exchange import JSON_TYPE, Exchange
from .front import OPERATION_PATHS
from .negotiation import question_in, reply_format

_MAX_BYTES = 2**16
_FLOAT64 = np.dtype(np.float64)


class _Batch:
    """Requests with one question and one shape, `(rows, ...)`."""

    __slots__ = ("blocks", "replies", "started")

    def __init__(self) -> None:
        self.blocks: list[memoryview] = []
        self.replies: list[bytes] | None = None
        self.started = perf_counter()


class Express:
    """ASGI middleware, ahead of the front."""

    in_flight: Sized = ()  # the server's running requests, once it has told us

    def __init__(self, core: Core, front: ASGIApp) -> None:
        self._core, self._front = core, front
        self._plainly_allows = core.access.plainly_allows
        self._silent: dict[Send, Scope] = {}  # requests whose bodies have not begun
        self._max_bytes = min(_MAX_BYTES, core.settings.max_body_bytes)
        self._forming: dict[tuple[Question, tuple[int, ...]], _Batch] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        question = _express_question(
            scope["method"],
            scope["path"],
            scope["query_string"],
            headers.get(b"content-type"),
            headers.get(b"accept"),
        )
        if (
            question is None
            or len(headers.get(b"content-length", b"unknown")) > 5
            or b"x-request-id" in headers
            or not self._plainly_allows(headers)
        ):
            return await self._front(scope, receive, send)

        self._silent[send] = scope
        message = await receive()
        if self._silent.pop(send, None) is None:  # `sweep` has answered it
            return None
        body = message.get("body", b"")
        if message.get("more_body") or len(body) > self._max_bytes or not (numbers := read_numbers(body)):
            return await self._front(scope, _replaying(message, receive), send)

        key = (question, numbers[1])
        batch = self._forming.get(key)
        if batch is None:
            batch = self._forming[key] = _Batch()
        place = len(batch.blocks)
        batch.blocks.append(numbers[0])
        if len(self.in_flight) != 1:  # or else nobody can join
            await next_turn()
        if batch.replies is None:
            del self._forming[key]
            batch.replies = self._answer(batch, *key)
        if not batch.replies:
            return await self._front(scope, _replaying(message, receive), send)

        reply = batch.replies[place]
        about = [JSON_TYPE, (b"content-length", b"%d" % len(reply)), (b"x-request-id", new_request_id())]
        await send({"type": "http.response.start", "status": 200, "headers": about})
        return await send({"type": "http.response.body", "body": reply})

    async def sweep(self) -> None:
        """Refuse requests whose bodies never begin. The front's own deadline covers all that reach it."""
        timeout = self._core.settings.request_timeout
        while True:
            earlier = list(self._silent)
            await asyncio.sleep(timeout)
            late = [
                Exchange(self._silent.pop(send), empty_receive, send)
                for send in earlier
                if send in self._silent
            ]
            with suppress(TimeoutError):  # a caller that does not read either
                async with asyncio.timeout(1):
                    await asyncio.gather(*(exchange.refuse(body_is_late(timeout)) for exchange in late))

    def _answer(self, batch: _Batch, question: Question, shape: tuple[int, ...]) -> list[bytes]:
        """A reply for each request of the batch, or none at all."""
        core, requests = self._core, len(batch.blocks)
        served = core.registry.served.get(question.model)
        lane = served and served.lanes.get(question.lane)
        if not served or not lane or not lane.is_quick(requests * shape[0]):
            return []
        engine = served.engine
        values = np.ndarray((requests * shape[0], *shape[1:]), _FLOAT64, b"".join(batch.blocks))
        rows = as_it_is(engine.schema, values, question.keep)
        if rows is None:
            return []
        try:
            core.traffic.check_rows(shape[0], engine.width)
            result = engine.finish(lane.run(rows.values), rows, question.options)
        except LatentryError:
            return []
        replies = write_json_shares(result, shape[0])
        served.used = now = perf_counter()
        core.metrics.count((engine.name, lane.graph, "ok"), now - batch.started, shape[0], requests)
        return replies


@lru_cache(maxsize=256)
def _express_question(
    method: str, path: str, query: bytes, content_type: bytes | None, accept: bytes | None
) -> Question | None:
    operation = OPERATION_PATHS.get(path)
    if method != "POST" or not operation or not operation.needs_inputs:
        return None
    try:
        is_json = (content_type or b"").partition(b";")[0] in JSON_TYPES and reply_format(accept) is JSON
        return question_in(operation, query) if is_json else None
    except LatentryError:
        return None


def _replaying(message: Message, receive: Receive) -> Receive:
    """`receive`, with `message` put back."""
    unread = [message]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
