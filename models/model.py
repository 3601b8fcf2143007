"""A stored model in this process: what `Store.load` returns and the command line runs."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..api.answers import Answer, OutputForm, distinct_warnings
from ..api.errors import InvalidInput, LatentryError, validate_options
from ..api.inputs import is_frame, is_numeric_array, is_path
from ..api.model import Operations
from ..api.operations import SCORE, GenerateOptions, Operation, Options, ScoreOptions
from ..api.reply import Reply
from ..data.files.image_folders import read_image_paths
from ..data.readers.body_options import BodyOptions, errors_naming_options, flags_as_options
from ..data.readers.file import read_chunks
from ..data.readers.options import ReadOptions
from ..data.readers.top_rows import read_top_rows
from ..data.result import Result
from ..data.schema import Rows
from ..data.writers.answer import build_answer
from ..data.writers.files import write_path
from .engine import Engine

_IMAGE_CHUNKS = 8
_NO_VALUES = np.empty(0)


class Model(Operations):
    """Runs one version's operations in this process, on files, arrays, frames or lists of rows."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.manifest = engine.manifest
        self.schema = engine.schema
        self.name, self.version = self.manifest.name, self.manifest.version
        self.device = engine.runtime.device

    def __repr__(self) -> str:
        return f"<Model {self.manifest.reference}: {self.manifest.method} on {self.device}>"

    def clusters(self) -> Reply:
        from .clusters import describe_clusters

        return Reply(describe_clusters(self.engine.store, self.manifest))

    def stream(
        self,
        operation: Operation,
        inputs: Any,
        options: Options,
        *,
        codes: Any = None,
        reading: ReadOptions | None = None,
    ) -> Iterator[Result]:
        """Answer a chunk at a time, in order. A file of any length is read in constant memory."""
        self.engine.require(operation)
        chunks = None if inputs is None else self._read(inputs, options, reading)
        if isinstance(options, GenerateOptions):
            yield from self.engine.generate(options, None if chunks is None else list(chunks), codes)
        else:
            yield from (self.engine.answer(operation, rows, options) for rows in chunks or ())

    def top_anomalies(self, source: Any, count: int, options: ScoreOptions, reading: ReadOptions) -> Result:
        """Answer `score` for a file's `count` oddest rows, oddest first. The result keeps all their columns.

        Only those rows are held and explained. They always get `reasons`; images get maps only on request.
        """
        self.engine.require(SCORE)
        options = options.model_copy(update={"explain": options.explain or self.schema.kind != "image"})
        schema, score = self.engine.schema_for(options), self.engine.anomaly_scores
        rows, scores = read_top_rows(source, schema, reading, count, score, options.keep)
        result = self.engine.answer(SCORE, rows, options)
        result.fields["anomaly_scores"] = scores  # as ranked, since another batch may change the last bit
        return result

    def _answer(
        self, operation: Operation, inputs: Any, options: Options, codes: Any, form: OutputForm
    ) -> Answer:
        inputs, types = read_image_paths(inputs), None
        if is_frame(inputs) and self.schema.kind != "image" and operation.fields[0].name == "outputs":
            from ..api.frames import frame_to_arrow, without_views

            wanted = {*self.schema.names, *options.echoed} if self.schema.kind == "table" else None
            inputs = without_views(frame_to_arrow(inputs, wanted))
            types = inputs.schema
        results = []
        for result in self.stream(operation, inputs, options, codes=codes):
            result.rows.values = _NO_VALUES  # or the whole of a long input would pile up beside its codes
            results.append(result)
        return build_answer(results, form, types)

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
        inputs, warnings = read_image_paths(inputs), []
        settings = validate_options(BodyOptions, reading) if reading else None

        def results() -> Iterator[Result]:
            for result in self.stream(operation, inputs, options, codes=codes, reading=settings):
                warnings[:] = distinct_warnings([*warnings, *result.rows.warnings])
                yield result

        with errors_naming_options():
            write_path(results(), media_type, path)
        return list(map(flags_as_options, warnings))

    def _read(self, inputs: Any, options: Options, reading: ReadOptions | None) -> Iterable[Rows]:
        schema, keep = self.engine.schema_for(options), options.echoed
        if is_path(inputs):
            return read_chunks(inputs, schema, reading or ReadOptions(), keep=keep)
        if schema.kind == "image" and is_numeric_array(inputs) and inputs.ndim > 1 and len(inputs):
            # Bytes become floats of four times their size, so a few chunks at a time.
            step = _IMAGE_CHUNKS * self.engine.chunk_rows
            starts = range(0, len(inputs), step)
            return (schema.encode(inputs[at : at + step], keep=keep, first_row=at) for at in starts)
        try:
            return [schema.encode(inputs, keep=keep)]
        except InvalidInput:
            if schema.kind == "table" and is_frame(inputs):
                from ..api.frames import with_plain_text

                if table := with_plain_text(inputs, schema.names, keep):
                    with suppress(LatentryError):  # The slower reader of files works out the style.
                        return list(read_chunks(table, schema, keep=keep))
            raise
