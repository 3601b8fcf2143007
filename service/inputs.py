"""A request's rows as a transport finds them, and their encoding, on the event loop or in a thread."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ..api.errors import BadRequest, InvalidInput, TooLarge
from ..api.inputs import is_frame
from ..api.kept_columns import kept_names
from ..api.layout import ARROW
from ..api.serialisation import read_npy
from ..data.files.arrays import kept_columns
from ..data.files.limits import OutOfMemoryGuard
from ..data.files.source import is_archive, is_compressed
from ..data.readers.body import read_body
from ..data.readers.body_options import NO_OPTIONS, BodyOptions
from ..data.readers.json_body import NumberRows, UnparsedRows
from ..data.schema import ImageSchema, Rows, Schema
from ..data.schema.given import GivenCells
from ..data.schema.image import decode_images, stack_images
from ..data.schema.rows import Place, place_by_file, place_by_row
from .executors import INLINE_CELLS, Executors, ThreadPool
from .request import RequestContext

if TYPE_CHECKING:
    import pyarrow as pa

_INTERLEAVED_CELLS = 50_000  # more are encoded in a thread
_LARGE_FILE_BYTES = 2**23
_DECODING_SECONDS = 0.02  # for which one request's images keep a thread, before another's get it
_FLOATS = {np.dtype(np.float64), np.dtype(np.float32)}


class File(NamedTuple):
    """Rows in any format that the readers know."""

    content: bytes
    media_type: str
    options: BodyOptions = NO_OPTIONS


class Matrix(NamedTuple):
    """A table's columns as bare numbers. Its media type holds a digest of their names."""

    values: np.ndarray
    media_type: str


class UntypedFiles(NamedTuple):
    """A form's files, where it has several. Only an image model takes them."""

    names: list[str]
    contents: list[bytes]


RawInput: TypeAlias = (
    "np.ndarray | list[Any] | pa.Table | UnparsedRows | NumberRows | File | Matrix | UntypedFiles"
)


def view_as_rows(schema: Schema, given: RawInput, keep: Sequence[str]) -> Rows | None:
    """`given` as it is, if it is floats in the model's own layout. The batcher checks their values."""
    if type(given) is NumberRows:
        rows = view_as_rows(schema, given.values, keep)
        return rows and replace(rows, given=GivenCells("json", {}, lines=given.lines))
    if type(given) is not np.ndarray or keep or given.dtype not in _FLOATS:
        return None
    shape = given.shape[1:]
    if schema.kind == "table":
        fits = schema.plain and schema.holds_no_floats and shape == (schema.width,)
        return Rows(given, "arrays") if fits else None
    if schema.kind == "ratings":
        return None
    if shape == (schema.width,):
        return Rows(given, "flat")
    return Rows(given.reshape(len(given), -1), "nested") if shape == schema.shape else None


class InputReader:
    """Encodes raw inputs with a model's schema, choosing by their size where that work runs."""

    def __init__(self, executors: Executors, max_pixels: int) -> None:
        self._executors, self._max_pixels = executors, max_pixels
        self._has_arrow = False  # whether a thread has imported it, which would stall the event loop

    async def read(
        self, context: RequestContext, schema: Schema, given: RawInput, keep: Sequence[str]
    ) -> Rows:
        """Encode the next part of a request's rows."""
        executors, first_row = self._executors, context.rows
        if schema.kind == "ratings" and is_frame(given):  # the limits are on users, whom the readers count
            given = await executors.bulk.run(_as_arrow_file, given)
        if isinstance(given, File):
            return await self._read_file(context, schema, given, keep)
        if isinstance(given, UntypedFiles):
            return await self._read_untyped(context, schema, given, keep)
        if isinstance(given, Matrix):
            if schema.kind != "table" or given.media_type != schema.matrix_type:
                raise InvalidInput("The matrix was made for other columns; fetch the model's layout again.")
            return replace(await self.read(context, schema, given.values, keep), form="objects")
        if isinstance(given, NumberRows):
            given = given.unparsed()
        count = given.rows if isinstance(given, UnparsedRows) else len(given)
        context.check_rows(first_row + count, schema.input_width)
        if isinstance(given, UnparsedRows):
            given = await executors.interleave(given.parse)
        if schema.kind == "image" and isinstance(given, list) and given and not kept_names(keep, ()):
            return await self._decode_images(context, schema, given, place_by_row(first_row))

        def encode() -> Rows:
            with OutOfMemoryGuard("the rows"):
                return schema.encode(given, keep=keep, first_row=first_row, max_pixels=self._max_pixels)

        # A frame may have any number of other columns, and the first one loads Arrow's kernels.
        if (cells := count * schema.input_width) > _INTERLEAVED_CELLS or is_frame(given):
            rows = await executors.bulk.run(encode)
        else:
            rows = encode() if cells <= INLINE_CELLS else await executors.interleave(encode)
        if rows.kept or rows.given:
            context.budget.echo(rows)
        return rows

    async def _read_file(
        self, context: RequestContext, schema: Schema, file: File, keep: Sequence[str]
    ) -> Rows:
        content, media_type, options = file
        # The reader of files would take an array of ratings for lines, and not for a row for each user.
        if (options is NO_OPTIONS or schema.kind == "ratings") and content.startswith(
            np.lib.format.MAGIC_PREFIX
        ):
            with suppress(BadRequest):  # The reader of files is slower, but takes more kinds of array.
                return await self.read(context, schema, read_npy(content), keep)
        is_arrow = media_type == ARROW
        if self._has_arrow or not is_arrow:
            try:  # a few rows are read sooner than a thread could be handed them
                return read_body(content, media_type, schema, options, keep=keep, quick=True)
            except TooLarge:
                pass
        read = partial(read_body, content, media_type, schema, options, keep=keep, budget=context.budget)
        rows = await self._threads_for(schema, content).run(partial(read, max_pixels=self._max_pixels))
        self._has_arrow |= is_arrow and schema.kind == "table"
        return rows

    def _threads_for(self, schema: Schema, content: bytes) -> ThreadPool:
        if is_archive(content):
            return self._executors.archives
        if schema.kind == "image":
            return self._executors.images
        is_large = len(content) > _LARGE_FILE_BYTES or is_compressed(content)
        return self._executors.unpacking if is_large else self._executors.bulk

    async def _read_untyped(
        self, context: RequestContext, schema: Schema, files: UntypedFiles, keep: Sequence[str]
    ) -> Rows:
        if schema.kind != "image":
            raise InvalidInput(f"The request has {len(files.names)} files; send one table at a time.")
        kept = kept_columns({"file": files.names}, keep)
        context.check_rows(len(files.names), schema.input_width)
        rows = await self._decode_images(context, schema, files.contents, place_by_file(files.names))
        rows.kept = kept
        return rows

    async def _decode_images(
        self, context: RequestContext, schema: ImageSchema, images: list[Any], place: Place
    ) -> Rows:
        """Decode a few images at a time, so that other requests get a thread and an abandoned one stops."""
        decoded = []
        remaining = decode_images(schema, images, place, self._max_pixels, context.budget.pixels)

        def decode_some() -> Rows | None:
            until = perf_counter() + _DECODING_SECONDS
            for image in remaining:
                decoded.append(image)
                if perf_counter() > until:
                    return None
            return stack_images(schema, decoded, place)

        while (rows := await self._executors.images.run(decode_some)) is None:
            pass
        return rows


def _as_arrow_file(table: Any) -> File:
    from ..api.frames import write_stream

    return File(bytes(write_stream(table)), ARROW)
