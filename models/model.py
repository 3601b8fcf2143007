"""A stored model in this process: what `Store.load` returns and the offline commands run."""

import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import orjson

from ..api.errors import InvalidInput
from ..api.inputs import is_frame
from ..api.model import Operations, Reply
from ..api.operations import ENCODE, PREDICT, GenerateOptions, Operation, Options
from ..api.targets import FIELDS, class_shares, json_rows, predicted_columns
from . import readers
from .engine import Engine, Result, joined
from .replies import warnings_of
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

    def call(self, operation: Operation, inputs: Any = None, **options: Any) -> Reply:
        codes = options.pop("codes", None)
        results = list(self.stream(operation, inputs, operation.parse_options(options), codes=codes))
        reply = Reply(model=self.name, version=self.version, warnings=warnings_of(results))
        for column in results[0].rows.kept:
            reply[column] = [cell for result in results for cell in result.rows.kept[column]]
        reply |= joined([result.fields for result in results])
        if "outputs" in reply:
            reply["outputs"] = self._outputs(results, reply["outputs"], inputs)
        if "column_errors" in reply and self.schema.kind == "table" and is_frame(inputs):
            reply["column_errors"] = _frames().frame_like(
                inputs, dict(zip(self.schema.names, reply.column_errors.T, strict=True))
            )
        if operation is PREDICT:
            self._name_predictions(reply, inputs)
        if operation is ENCODE:
            if is_frame(inputs):
                reply["codes"] = _frames().frame_like(
                    inputs, {f"codes_{at}": code for at, code in enumerate(reply.codes.T)}
                )
            for warning in reply.warnings:  # `encode` returns the codes alone, so these would go unseen
                warnings.warn(warning, stacklevel=3)
        return reply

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
        elif chunks is None:
            raise InvalidInput(f"There are no rows to {operation.name}; pass them as the first argument.")
        else:
            yield from (self.engine.answer(operation, rows, options) for rows in chunks)

    def _read(
        self, inputs: Any, keep: tuple[str, ...], reading: readers.ReadOptions | None
    ) -> Iterable[Rows]:
        if isinstance(inputs, str | os.PathLike):
            return readers.read_chunks(inputs, self.schema, reading or readers.ReadOptions(), keep=keep)
        return [self.schema.encode([inputs] if isinstance(inputs, dict) else inputs, keep=keep)]

    def _name_predictions(self, reply: Reply, inputs: Any) -> None:
        targets = self.manifest.targets
        if not is_frame(inputs):
            for field in reply.keys() & FIELDS:
                reply[field] = orjson.loads(orjson.dumps(json_rows(targets, field, reply[field])))
            return
        reply["predictions"] = _frames().frame_like(inputs, predicted_columns(targets, reply.predictions))
        if "probabilities" in reply:
            reply["probabilities"] = {
                target.column: _frames().frame_like(
                    inputs, dict(zip(target.class_names, shares.T, strict=True))
                )
                for target, shares in class_shares(targets, reply.probabilities).items()
            }

    def _outputs(self, results: list[Result], values: np.ndarray, inputs: Any) -> Any:
        """Encoded `values` in the form of `inputs`."""
        schema, form = self.schema, results[0].rows.form
        unknown, start = {}, 0
        for result in results:
            unknown |= {(start + row, column): cell for (row, column), cell in result.rows.unknown.items()}
            start += len(result)
        if schema.kind == "image":
            return values if form == "flat" else schema.to_array(values)
        if is_frame(inputs):
            return _frames().outputs_like(inputs, schema, values, unknown)
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf":
            return schema.to_array(values, unknown)
        rows = schema.to_json(values, form, unknown)
        return rows.tolist() if isinstance(rows, np.ndarray) else rows


def _frames() -> Any:
    """Imported on first use, as it loads pyarrow."""
    from . import frames

    return frames
