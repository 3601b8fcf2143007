"""A stored model in this process: what `Store.load` returns and the offline commands run."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..api.answers import Answer, OutputForm
from ..api.inputs import is_frame, is_path
from ..api.model import Operations
from ..api.operations import GenerateOptions, Operation, Options
from . import readers
from .engine import Engine, Result
from .replies.as_answer import answer_of
from .schema import Rows


class Model(Operations):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.manifest = engine.manifest
        self.schema = engine.schema
        self.name, self.version = self.manifest.name, self.manifest.version
        self.device = engine.runtime.device

    def __repr__(self) -> str:
        return f"<Model {self.manifest.reference}: {self.manifest.method} on {self.device}>"

    def stream(
        self,
        operation: Operation,
        inputs: Any,
        options: Options,
        *,
        codes: Any = None,
        reading: readers.ReadOptions | None = None,
    ) -> Iterator[Result]:
        """Answer a chunk at a time, in order. A file of any length is read in level memory."""
        self.engine.require(operation)
        chunks = None if inputs is None else self._read(inputs, getattr(options, "keep", ()), reading)
        if isinstance(options, GenerateOptions):
            yield from self.engine.generate(options, None if chunks is None else list(chunks), codes)
        else:
            yield from (self.engine.answer(operation, rows, options) for rows in chunks or ())

    def _answer(
        self, operation: Operation, inputs: Any, options: Options, codes: Any, form: OutputForm
    ) -> Answer:
        types = None
        if is_frame(inputs) and self.schema.kind != "image" and operation.fields[0].name == "outputs":
            from ..api.frames import frame_to_arrow, without_views

            keep = getattr(options, "keep", ())
            wanted = {*self.schema.names, *keep} if self.schema.kind == "table" else None
            inputs = without_views(frame_to_arrow(inputs, wanted))
            types = inputs.schema
        return answer_of(list(self.stream(operation, inputs, options, codes=codes)), form, types)

    def _read(
        self, inputs: Any, keep: tuple[str, ...], reading: readers.ReadOptions | None
    ) -> Iterable[Rows]:
        if is_path(inputs):
            return readers.read_chunks(inputs, self.schema, reading or readers.ReadOptions(), keep=keep)
        return [self.schema.encode(inputs, keep=keep)]
