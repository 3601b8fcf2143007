"""A model in a service, with the methods of a local one."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from operator import length_hint
from typing import Any

import numpy as np
import orjson
from tqdm import tqdm

from ...data.files.image_folders import read_image_paths
from ..answers import MEDIA_TYPES, Answer, OutputForm
from ..errors import BadRequest, InvalidInput, LatentryError
from ..inputs import is_frame, is_numeric_array, is_path
from ..layout import Layout, TextLayout
from ..model import Operations
from ..names import Reference
from ..operations import GenerateOptions, Operation, Options
from ..reply import Reply
from .chunks import Chunk, Chunker
from .connection import SLICE_BYTES, Connection
from .files import FileChunker
from .payloads import frame_matrix, has_only_floats, restore_objects, rows_json

_IN_FLIGHT = 2  # so the service works on one chunk while the next is on its way


class RemoteModel(Operations):
    """A model in a service. `name` follows promotions and `name@3` does not; one call uses one version."""

    def __init__(self, connection: Connection, model: str, max_bytes: int) -> None:
        self._connection, self._reference, self._max_bytes = connection, Reference.parse(model), max_bytes
        self.name, self.layout = self._reference.name, self._fetch_layout(self._reference)

    def __repr__(self) -> str:
        return f"<Model {self._reference} at {self._connection.url}>"

    @property
    def version(self) -> int:
        """The version that answered last."""
        return self.layout.version

    def clusters(self) -> Reply:
        return Reply(
            orjson.loads(self._connection.send("GET", f"models/{self._reference}/clusters", admin=True))
        )

    def _answer(
        self, operation: Operation, inputs: Any, options: Options, codes: Any, form: OutputForm
    ) -> Answer:
        inputs = read_image_paths(inputs)
        call = partial(_Call, self._connection, self._reference, operation, options)
        keep, has_outputs = options.echoed, "outputs" in operation.field_names(options)
        hands_back = options.hands_back

        def send_all(layout: Layout) -> Answer:
            # Arrow has a cost per column on both sides, which one array avoids.
            if layout.matrix_type and form == "frame" and not keep and is_frame(inputs):
                matrix = frame_matrix(inputs, layout.columns, same_types=has_outputs)
                if matrix is not None:
                    chunker = Chunker(layout, keep, self._max_bytes, layout.matrix_type)
                    return replace(call("array").answer(chunker, matrix, codes), columns=layout.columns)
            are_own = hands_back and layout.data == "table" and isinstance(inputs, list | tuple)
            if are_own and layout.matrix_type and not has_only_floats(inputs, layout.columns):
                layout = layout.model_copy(update={"matrix_type": None})
            answer = call(form).answer_in_any_style(Chunker(layout, keep, self._max_bytes), inputs, codes)
            if are_own and isinstance(outputs := answer.fields["outputs"], list):
                restore_objects(inputs, outputs)
            given = options.given if isinstance(options, GenerateOptions) else None
            if given and isinstance(outputs := answer.fields["outputs"], list):
                restore_objects([given] * len(outputs), outputs)
            return answer

        layout = self.layout
        try:
            answer = send_all(layout)
        except BadRequest:
            # The rows were split to suit the version last seen, and a newer one may take other columns.
            self.layout = self._fetch_layout(self._reference)
            if self.layout == layout:
                raise
            answer = send_all(self.layout)
        if answer.version != self.layout.version:
            self.layout = self._fetch_layout(Reference(self.name, answer.version))
        return answer

    def _fetch_layout(self, model: Reference) -> Layout:
        layout = self._connection.send("GET", "layout", admin=False, params={"model": str(model)})
        return Layout.model_validate_json(layout)


@dataclass
class _Call:
    """Sends the requests of one call. The first reply pins the version for the others."""

    connection: Connection
    model: Reference
    operation: Operation
    options: Options
    form: OutputForm
    infers_style: bool = False

    def answer_in_any_style(self, chunker: Chunker, inputs: Any, codes: Any) -> Answer:
        """`answer`. A frame whose text is refused is sent again, in the style that a sample shows."""
        try:
            return self.answer(chunker, inputs, codes)
        except InvalidInput:
            if chunker.layout.data == "table" and is_frame(inputs):
                from ..frames import with_plain_text

                if table := with_plain_text(inputs, chunker.layout.columns, chunker.keep):
                    with suppress(BadRequest):
                        return replace(self, infers_style=True).answer(chunker, table, codes)
            raise

    def answer(self, chunker: Chunker, inputs: Any, codes: Any) -> Answer:
        """Split the inputs, send the chunks, and concatenate their answers."""
        options, total = self.options, None if is_path(inputs) else length_hint(inputs) or None
        if not isinstance(options, GenerateOptions):
            answers = self._send_pipelined(self._split(chunker, inputs))
        elif codes is not None:
            answers = self._send_pipelined(_split_codes(chunker, codes, options.count))
        elif inputs is None:
            total = options.count or 1
            chunk = Chunk(body=[rows_json({"given": options.given})] if options.given else ())
            answers = self._send_pipelined(_split_count(chunk, options.skip, total, chunker.rows))
        else:
            total = options.count or total
            answers = self._generate_like(chunker, list(self._split(chunker, inputs)), options)
        parts = []
        with progress_bar(total=total, unit=" rows", unit_scale=True) as bar:
            for part in answers:
                parts.append(part)
                bar.update(len(part))
        return Answer.concat(parts)

    def _split(self, chunker: Chunker, inputs: Any) -> Iterator[Chunk]:
        if is_path(inputs):
            return FileChunker(inputs, chunker, self._infer_layout).split()
        if self.infers_style:
            reading = chunker.infer_reading(inputs, "Row {}".format, self._infer_layout)
            return chunker.split_table(inputs, reading=reading)
        return chunker.split(inputs)

    def _infer_layout(self, sample: Chunk) -> TextLayout:
        layout = TextLayout.model_validate_json(self._post("layout", sample, {}))
        self.model = Reference(self.model.name, layout.version)
        return layout

    def _send_pipelined(self, chunks: Iterator[Chunk]) -> Iterator[Answer]:
        """Yield the answers in order. The first chunk goes alone, and the rest `_IN_FLIGHT` at a time."""
        yield self._send(next(chunks))
        pool, pending = ThreadPoolExecutor(_IN_FLIGHT, "latentry"), deque[Future[Answer]]()
        try:
            for chunk in chunks:
                pending.append(pool.submit(self._send, chunk))
                if len(pending) > _IN_FLIGHT:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _generate_like(
        self, chunker: Chunker, chunks: list[Chunk], options: GenerateOptions
    ) -> Iterator[Answer]:
        """Generate rows like the inputs, cycling through them. Only a chunk's answer shows its row count."""
        if len(chunks) == 1 and (options.count or 0) <= chunker.layout.max_rows:
            yield self._send(chunks[0])
            return
        done = 0
        for chunk in cycle(chunks) if options.count else chunks:
            skip = options.skip + done
            answer = self._send(replace(chunk, options={"count": None, "skip": skip}))
            yield answer[: options.count - done] if options.count else answer
            done += len(answer)
            if options.count and done >= options.count:
                return
            if options.count and len(chunks) == 1:
                step = max(chunker.rows // done, 1) * done  # whole passes through the inputs
                yield from map(self._send, _split_count(chunk, skip + done, options.count - done, step))
                return

    def _send(self, chunk: Chunk) -> Answer:
        options = self.options.model_dump(exclude={"given"}, exclude_defaults=True) | chunk.options
        if chunk.kept is not None and self.options.echoed:
            options.pop("keep", None)
        answer = Answer.unpack(self._post(self.operation.name, chunk, options))
        answer.warnings = [*chunk.notes, *map(chunk.relocate, answer.warnings)]
        if chunk.kept:
            answer.kept = chunk.kept
        self.model = Reference(answer.model, answer.version)
        return answer

    def _post(self, path: str, chunk: Chunk, options: dict[str, Any]) -> bytes:
        size, accept = sum(map(len, chunk.body)), MEDIA_TYPES[self.form]
        params = {"model": str(self.model)} | {k: v for k, v in options.items() if v is not None}
        headers = {"content-type": chunk.media_type, "accept": accept, "content-length": str(size)}
        body = partial(_slice_body if size > SLICE_BYTES else b"".join, chunk.body)
        try:
            return self.connection.send("POST", path, admin=False, params=params, headers=headers, body=body)
        except LatentryError as error:
            raise type(error)(chunk.relocate(str(error))) from None


def _split_codes(chunker: Chunker, codes: Any, count: int | None) -> Iterator[Chunk]:
    with suppress(ValueError):  # they differ in length
        codes = np.asarray(codes)
    if is_numeric_array(codes) and codes.ndim == 2 and codes.size and count in (None, len(codes)):
        return (replace(chunk, options={"count": None}) for chunk in chunker.split_codes(codes))
    return iter([Chunk(body=[rows_json({"codes": codes})])])  # for the service to say what is wrong


def _split_count(chunk: Chunk, skip: int, count: int, step: int) -> Iterator[Chunk]:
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
