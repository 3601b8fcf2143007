"""The requests of one call of an operation: splitting its inputs, and sending the chunks in order."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

from tqdm import tqdm
from urllib3 import BaseHTTPResponse

from ..errors import BadRequest, InvalidInput, LatentryError
from ..inputs import is_frame, is_path
from ..layout import JSON, TextLayout
from ..names import Reference
from ..operations import GenerateOptions, Operation, Options
from .chunks import Chunk, Chunker
from .connection import SLICE_BYTES, Connection
from .files import FileChunker
from .payloads import rows_json

Outcome = TypeVar("Outcome")
Part = TypeVar("Part")

_IN_FLIGHT = 2  # so the service works on one chunk while the next is on its way


@dataclass
class Call(ABC, Generic[Outcome]):
    """Sends the requests of one call, all to one version."""

    connection: Connection
    model: Reference
    operation: Operation
    options: Options
    infers_style: bool = field(default=False, kw_only=True)

    @abstractmethod
    def run(self, chunker: Chunker, inputs: Any, codes: Any) -> Outcome:
        """Split the inputs, send the chunks, and join their replies."""

    def run_in_any_style(self, chunker: Chunker, inputs: Any, codes: Any) -> Outcome:
        """`run`. A frame whose text is refused is sent again, in the style that a sample shows."""
        try:
            return self.run(chunker, inputs, codes)
        except InvalidInput:
            if chunker.layout.data == "table" and is_frame(inputs):
                from ..frames import with_plain_text

                if table := with_plain_text(inputs, chunker.layout.columns, chunker.keep):
                    with suppress(BadRequest):
                        return replace(self, infers_style=True).run(chunker, table, codes)
            raise

    def _split(self, chunker: Chunker, inputs: Any) -> Iterator[Chunk]:
        if is_path(inputs):
            return FileChunker(inputs, chunker, self._infer_layout).split()
        if self.infers_style:
            reading = chunker.infer_reading(inputs, "Row {}".format, self._infer_layout)
            return chunker.split_table(inputs, reading=reading)
        return chunker.split(inputs)

    def _infer_layout(self, sample: Chunk) -> TextLayout:
        layout = TextLayout.model_validate_json(self._post("layout", sample, {}, JSON).data)
        self.model = Reference(self.model.name, layout.version)
        return layout

    def _request(self, chunk: Chunk, accept: str) -> BaseHTTPResponse:
        """Run the operation on one chunk, for a reply of the media type `accept`."""
        options = self.options.model_dump(exclude={"given"}, exclude_defaults=True) | chunk.options
        if chunk.kept is not None and self.options.echoed:
            options.pop("keep", None)
        return self._post(self.operation.name, chunk, options, accept)

    def _post(self, path: str, chunk: Chunk, options: dict[str, Any], accept: str) -> BaseHTTPResponse:
        size = sum(map(len, chunk.body))
        params = {"model": str(self.model)} | {k: v for k, v in options.items() if v is not None}
        headers = {"content-type": chunk.media_type, "accept": accept, "content-length": str(size)}
        body = partial(_slice_body if size > SLICE_BYTES else b"".join, chunk.body)
        try:
            return self.connection.request(
                "POST", path, admin=False, params=params, headers=headers | chunk.headers, body=body
            )
        except LatentryError as error:
            raise type(error)(chunk.relocate(str(error))) from None


def pipelined(send: Callable[[Chunk], Part], chunks: Iterator[Chunk]) -> Iterator[Part]:
    """Yield the replies in order. The first chunk goes alone, and the rest `_IN_FLIGHT` at a time."""
    yield send(next(chunks))
    pool, pending = ThreadPoolExecutor(_IN_FLIGHT, "latentry"), deque[Future[Part]]()
    try:
        for chunk in chunks:
            pending.append(pool.submit(send, chunk))
            if len(pending) > _IN_FLIGHT:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def split_samples(options: GenerateOptions, step: int) -> Iterator[Chunk]:
    """Requests for rows that are generated from no inputs or codes, `step` at a time."""
    chunk = Chunk(body=[rows_json({"given": options.given})] if options.given else ())
    return split_count(chunk, options.skip, options.count or 1, step)


def split_count(chunk: Chunk, skip: int, count: int, step: int) -> Iterator[Chunk]:
    """Requests for `count` of a seed's rows, `step` at a time."""
    for done in range(0, count, step):
        yield replace(chunk, options={"count": min(step, count - done), "skip": skip + done})


def _slice_body(parts: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    for part in map(memoryview, parts):
        yield from (part[start : start + SLICE_BYTES] for start in range(0, len(part), SLICE_BYTES))


def progress_bar(**style: Any) -> "tqdm[Any]":
    """A progress bar that shows only on a terminal or in a notebook, and only after a second."""
    in_notebook = "ipykernel" in sys.modules  # whose output is not a terminal, but is watched
    return tqdm(delay=1, leave=False, disable=False if in_notebook else None, **style)
