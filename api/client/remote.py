"""A served model, with the methods of a local one."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle
from operator import length_hint
from typing import Any

import numpy as np

from ..answers import MEDIA_TYPES, Answer, OutputForm, prefix_clashing_names
from ..errors import BadRequest, LatentryError
from ..inputs import is_frame, is_numeric_array, is_path
from ..layout import Layout, TextLayout
from ..model import Operations
from ..names import Reference
from ..operations import GenerateOptions, Operation, Options
from .cells import rows_json
from .connection import SLICE_BYTES, Connection
from .matrices import frame_matrix
from .paths import cut_path
from .pieces import Cutter, Piece
from .progress import progress_bar

_IN_FLIGHT = 2  # so the service works on one piece while the next is on its way


class RemoteModel(Operations):
    """`name` follows the promotions, and `name@3` stays. One call is always answered by one version."""

    def __init__(self, connection: Connection, model: str, max_bytes: int) -> None:
        self._connection, self._reference, self._max_bytes = connection, Reference.parse(model), max_bytes
        self.name, self.layout = self._reference.name, self._fetch_layout(self._reference)

    def __repr__(self) -> str:
        return f"<Model {self._reference} at {self._connection.url}>"

    @property
    def version(self) -> int:
        """The version that answered last."""
        return self.layout.version

    def _answer(
        self, operation: Operation, inputs: Any, options: Options, codes: Any, form: OutputForm
    ) -> Answer:
        call = partial(_Call, self._connection, self._reference, operation, options)
        keep, has_outputs = getattr(options, "keep", ()), "outputs" in operation.field_names(options)

        def ask(layout: Layout) -> Answer:
            # Arrow costs both sides something for every column, and one array does not.
            if layout.matrix_type and form == "frame" and not keep and is_frame(inputs):
                matrix = frame_matrix(inputs, layout.columns, same_types=has_outputs)
                if matrix is not None:
                    cutter = Cutter(layout, keep, self._max_bytes, layout.matrix_type)
                    return replace(call("array").answer(cutter, matrix, codes), columns=layout.columns)
            return call(form).answer(Cutter(layout, keep, self._max_bytes), inputs, codes)

        layout = self.layout
        try:
            answer = ask(layout)
        except BadRequest:
            # The rows were cut to suit the version last seen, and a newer one may take other columns.
            self.layout = self._fetch_layout(self._reference)
            if self.layout == layout:
                raise
            answer = ask(self.layout)
        if answer.version != self.layout.version:
            self.layout = self._fetch_layout(Reference(self.name, answer.version))
        return answer

    def _fetch_layout(self, model: Reference) -> Layout:
        layout = self._connection.send("GET", "layout", manages=False, params={"model": str(model)})
        return Layout.model_validate_json(layout)


class _Call:
    """One call's requests. The first one settles the version for the others."""

    def __init__(
        self,
        connection: Connection,
        model: Reference,
        operation: Operation,
        options: Options,
        form: OutputForm,
    ) -> None:
        self._connection, self._model, self._operation = connection, model, operation
        self._options, self._accept = options, MEDIA_TYPES[form]

    def answer(self, cutter: Cutter, inputs: Any, codes: Any) -> Answer:
        options, total = self._options, None if is_path(inputs) else length_hint(inputs) or None
        if not isinstance(options, GenerateOptions):
            answers = self._side_by_side(self._cut(cutter, inputs))
        elif codes is not None:
            answers = self._side_by_side(_cut_codes(cutter, codes, options.count))
        elif inputs is None:
            total = options.count or 1
            answers = self._side_by_side(_counted(Piece(), options.skip, total, cutter.rows))
        else:
            total = options.count or total
            answers = self._like(cutter, list(self._cut(cutter, inputs)), options)
        parts = []
        with progress_bar(total=total, unit=" rows", unit_scale=True) as bar:
            for part in answers:
                parts.append(part)
                bar.update(len(part))
        return Answer.joined(parts)

    def _cut(self, cutter: Cutter, inputs: Any) -> Iterator[Piece]:
        return cut_path(cutter, inputs, self._lay_out) if is_path(inputs) else cutter.cut(inputs)

    def _lay_out(self, sample: Piece) -> TextLayout:
        layout = TextLayout.model_validate_json(self._post("layout", sample, {}))
        self._model = Reference(self._model.name, layout.version)
        return layout

    def _side_by_side(self, pieces: Iterator[Piece]) -> Iterator[Answer]:
        yield self._ask(next(pieces))
        pool, pending = ThreadPoolExecutor(_IN_FLIGHT, "latentry"), deque[Future[Answer]]()
        try:
            for piece in pieces:
                pending.append(pool.submit(self._ask, piece))
                if len(pending) > _IN_FLIGHT:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _like(self, cutter: Cutter, pieces: list[Piece], options: GenerateOptions) -> Iterator[Answer]:
        """New rows that cycle through the inputs. How many rows a piece holds shows only in its answer."""
        if len(pieces) == 1 and (options.count or 0) <= cutter.layout.max_rows:
            yield self._ask(pieces[0])
            return
        done = 0
        for piece in cycle(pieces) if options.count else pieces:
            skip = options.skip + done
            answer = self._ask(replace(piece, options={"count": None, "skip": skip}))
            yield answer[: options.count - done] if options.count else answer
            done += len(answer)
            if options.count and done >= options.count:
                return
            if options.count and len(pieces) == 1:
                rounds = max(cutter.rows // done, 1)
                yield from map(self._ask, _counted(piece, skip + done, options.count - done, rounds * done))
                return

    def _ask(self, piece: Piece) -> Answer:
        options = self._options.model_dump(exclude_defaults=True) | piece.options
        if piece.kept is not None:
            options.pop("keep", None)
        answer = Answer.unpack(self._post(self._operation.name, piece, options))
        answer.warnings = [*piece.remarks, *map(piece.retell, answer.warnings)]
        if piece.kept:
            answer.kept = prefix_clashing_names(answer.fields, piece.kept)
        self._model = Reference(answer.model, answer.version)
        return answer

    def _post(self, path: str, piece: Piece, options: dict[str, Any]) -> bytes:
        size = sum(map(len, piece.body))
        try:
            return self._connection.send(
                "POST",
                path,
                manages=False,
                params={"model": str(self._model)} | {k: v for k, v in options.items() if v is not None},
                headers={
                    "content-type": piece.media_type,
                    "accept": self._accept,
                    "content-length": str(size),
                },
                body=lambda: _in_slices(piece.body) if size > SLICE_BYTES else b"".join(piece.body),
            )
        except LatentryError as error:
            raise type(error)(piece.retell(str(error))) from None


def _cut_codes(cutter: Cutter, codes: Any, count: int | None) -> Iterator[Piece]:
    with suppress(ValueError):  # they differ in length
        codes = np.asarray(codes)
    if is_numeric_array(codes) and codes.ndim == 2 and codes.size and count in (None, len(codes)):
        return (replace(piece, options={"count": None}) for piece in cutter.codes(codes))
    return iter([Piece(body=[rows_json({"codes": codes})])])  # for the service to say what is wrong


def _counted(piece: Piece, skip: int, count: int, step: int) -> Iterator[Piece]:
    """Requests for `count` of a seed's rows, `step` at a time."""
    for done in range(0, count, step):
        yield replace(piece, options={"count": min(step, count - done), "skip": skip + done})


def _in_slices(parts: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    for part in map(memoryview, parts):
        yield from (part[start : start + SLICE_BYTES] for start in range(0, len(part), SLICE_BYTES))
