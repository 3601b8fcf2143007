"""A model in a service, with the methods of a local one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ...data.files.image_folders import read_image_paths
from ..answers import MEDIA_TYPES, Answer, OutputForm
from ..errors import BadRequest
from ..inputs import is_frame, is_numeric_array, is_path
from ..layout import Layout
from ..model import Operations
from ..names import Reference
from ..operations import GenerateOptions, Operation, Options
from ..reply import Reply
from .calls import Call, pipelined, progress_bar, split_count, split_samples
from .chunks import Chunk, Chunker
from .connection import Connection
from .download import Download, KeepingChunker
from .payloads import frame_matrix, has_only_floats, restore_objects, rows_json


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
        call = partial(_AnswerCall, self._connection, self._reference, operation, options)
        keep, has_outputs = options.echoed, "outputs" in operation.field_names(options)
        hands_back = options.hands_back

        def send_all(layout: Layout) -> Answer:
            # Arrow has a cost per column on both sides, which one array avoids.
            if layout.matrix_type and form == "frame" and not keep and is_frame(inputs):
                matrix = frame_matrix(inputs, layout.columns, same_types=has_outputs)
                if matrix is not None:
                    chunker = Chunker(layout, keep, self._max_bytes, layout.matrix_type)
                    return replace(call("array").run(chunker, matrix, codes), columns=layout.columns)
            are_own = hands_back and layout.data == "table" and isinstance(inputs, list | tuple)
            if are_own and layout.matrix_type and not has_only_floats(inputs, layout.columns):
                layout = layout.model_copy(update={"matrix_type": None})
            answer = call(form).run_in_any_style(Chunker(layout, keep, self._max_bytes), inputs, codes)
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

    def _write(
        self,
        path: Path,
        media_type: str,
        operation: Operation,
        inputs: Any,
        options: Options,
        codes: Any,
        reading: dict[str, Any],
    ) -> list[str]:
        layout = self.layout = self._fetch_layout(self._reference)
        model = Reference(self.name, layout.version)
        download = Download(self._connection, model, operation, options, media_type, path, reading)
        chunker = KeepingChunker(layout, options.echoed, self._max_bytes)
        return download.run_in_any_style(chunker, read_image_paths(inputs), codes)

    def _fetch_layout(self, model: Reference) -> Layout:
        layout = self._connection.send("GET", "layout", admin=False, params={"model": str(model)})
        return Layout.model_validate_json(layout)


@dataclass
class _AnswerCall(Call[Answer]):
    """A call for an `Answer` whose `outputs` have this `form`. The first reply pins the version."""

    form: OutputForm

    def run(self, chunker: Chunker, inputs: Any, codes: Any) -> Answer:
        options, total = self.options, None if is_path(inputs) else length_hint(inputs) or None
        if not isinstance(options, GenerateOptions):
            answers = pipelined(self._send, self._split(chunker, inputs))
        elif codes is not None:
            answers = pipelined(self._send, _split_codes(chunker, codes, options.count))
        elif inputs is None:
            total = options.count or 1
            answers = pipelined(self._send, split_samples(options, chunker.rows))
        else:
            total = options.count or total
            answers = self._generate_like(chunker, list(self._split(chunker, inputs)), options)
        parts = []
        with progress_bar(total=total, unit=" rows", unit_scale=True) as bar:
            for part in answers:
                parts.append(part)
                bar.update(len(part))
        return Answer.concat(parts)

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
                yield from map(self._send, split_count(chunk, skip + done, options.count - done, step))
                return

    def _send(self, chunk: Chunk) -> Answer:
        answer = Answer.unpack(self._request(chunk, MEDIA_TYPES[self.form]).data)
        answer.warnings = chunk.warnings(answer.warnings)
        if chunk.kept:
            answer.kept = chunk.kept
        self.model = Reference(answer.model, answer.version)
        return answer


def _split_codes(chunker: Chunker, codes: Any, count: int | None) -> Iterator[Chunk]:
    with suppress(ValueError):  # they differ in length
        codes = np.asarray(codes)
    if is_numeric_array(codes) and codes.ndim == 2 and codes.size and count in (None, len(codes)):
        return (replace(chunk, options={"count": None}) for chunk in chunker.split_codes(codes))
    return iter([Chunk(body=[rows_json({"codes": codes})])])  # for the service to say what is wrong
