"""A request's rows as a transport finds them, and their way to encoded rows."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import orjson

from ..api.errors import InvalidInput
from ..api.inputs import is_frame
from ..api.layout import ARROW, MATRIX
from ..data import readers
from ..data.files.limits import OutOfMemoryGuard
from ..data.files.source import is_compressed
from ..data.readers.body import read_short_body
from ..data.readers.budget import RequestBudget
from ..data.readers.json_body import UnparsedRows
from ..data.schema import ImageSchema, Rows, Schema
from ..data.schema.image import decode_images, stack_images
from ..data.schema.rows import place_by_row
from .executors import LIGHT_CELLS, Executors
from .traffic import Traffic, current_visit

if TYPE_CHECKING:
    import pyarrow as pa

_TURN_CELLS = 50_000
_LONG_FILE_BYTES = 2**23
_DECODING_SECONDS = 0.02  # for which one request's files keep a thread, before another's get it
_FLOATS = {np.dtype(np.float64), np.dtype(np.float32)}


class File(NamedTuple):
    """Rows in a format that the readers know: CSV, Arrow, Parquet or an image."""

    content: bytes
    media_type: str


class Matrix(NamedTuple):
    """Named columns of numbers, in the order that its `matrix_type` stands for."""

    values: np.ndarray
    media_type: str


class Uploads(NamedTuple):
    """Files that are tables or images, whichever the model takes."""

    names: list[str]
    contents: list[bytes]


Piece: TypeAlias = "np.ndarray | list[Any] | pa.Table | UnparsedRows | File | Matrix | Uploads"


def matrix_type(schema: Schema) -> str | None:
    """Columns that go as bare numbers have lost their names, so the media type has their digest."""
    if schema.kind != "table" or not schema.plain or schema.percentages:
        return None
    return f"{MATRIX}; columns={sha256(orjson.dumps(schema.names)).hexdigest()[:16]}"


def as_it_is(schema: Schema, piece: Piece, keep: Sequence[str]) -> Rows | None:
    """Floats in the model's own layout need no encoding. A lane checks their values with its batch."""
    if type(piece) is not np.ndarray or keep or piece.dtype not in _FLOATS:
        return None
    shape = piece.shape[1:]
    if schema.kind == "table":
        return Rows(piece, "arrays") if schema.plain and shape == (schema.width,) else None
    if schema.kind == "ratings":
        return None
    if shape == (schema.width,):
        return Rows(piece, "flat")
    return Rows(piece.reshape(len(piece), -1), "nested") if shape == schema.shape else None


def _as_file(table: Any) -> File:
    from ..api.frames import write_stream

    return File(bytes(write_stream(table)), ARROW)


class PieceReader:
    def __init__(self, traffic: Traffic, turns: Executors) -> None:
        self._traffic, self._limits, self._turns = traffic, traffic.settings, turns
        self._has_arrow = False  # whether a thread has loaded it, which would stall the event loop

    async def read(self, schema: Schema, piece: Piece, keep: Sequence[str], first_row: int) -> Rows:
        """Checked rows. `first_row` is how many of the request's rows came before them."""
        if schema.kind == "ratings" and is_frame(piece):  # the limits are on users, whom the readers count
            piece = await self._turns.off_loop(_as_file, piece)
        if isinstance(piece, File):
            is_arrow = piece.media_type == ARROW
            if (self._has_arrow or not is_arrow) and (rows := read_short_body(*piece, schema, keep)):
                return rows  # sooner than a thread could be handed it
            is_heavy = len(piece.content) > _LONG_FILE_BYTES or is_compressed(piece.content)
            for_tables = self._turns.unpacking if is_heavy else self._turns.off_loop
            run = self._turns.decoding if schema.kind == "image" else for_tables
            rows = await run(self._read_file, schema, piece, keep, current_visit.get().budget)
            self._has_arrow |= is_arrow and schema.kind == "table"
            return rows
        if isinstance(piece, Uploads):
            return await self._read_uploads(schema, piece, keep)
        if isinstance(piece, Matrix):
            if piece.media_type != matrix_type(schema):
                raise InvalidInput("The matrix was made for other columns; fetch the model's layout again.")
            return replace(await self.read(schema, piece.values, keep, first_row), form="objects")
        count = piece.rows if isinstance(piece, UnparsedRows) else len(piece)
        self._traffic.check_rows(first_row + count, schema.width)
        if isinstance(piece, UnparsedRows):
            piece = await self._turns.in_turn(piece.parse)
        if schema.kind == "image" and isinstance(piece, list) and piece and not keep:
            return await self._decode(schema, piece, first_row)

        def encode() -> Rows:
            with OutOfMemoryGuard("the rows"):
                return schema.encode(
                    piece, keep=keep, first_row=first_row, max_pixels=self._limits.max_pixels
                )

        # A table may have any number of other columns, and the first one loads Arrow's kernels.
        if (cells := count * schema.width) > _TURN_CELLS or is_frame(piece):
            rows = await self._turns.off_loop(encode)
        else:
            rows = encode() if cells <= LIGHT_CELLS else await self._turns.in_turn(encode)
        if rows.kept or rows.unknown:
            current_visit.get().budget.echo(rows)
        return rows

    def _read_file(self, schema: Schema, file: File, keep: Sequence[str], budget: RequestBudget) -> Rows:
        return readers.read_body(*file, schema, keep=keep, budget=budget, max_pixels=self._limits.max_pixels)

    async def _read_uploads(self, schema: Schema, uploads: Uploads, keep: Sequence[str]) -> Rows:
        if schema.kind != "image":
            if len(uploads.names) > 1:
                raise InvalidInput(f"The request has {len(uploads.names)} files; send one table at a time.")
            # The readers tell a table's format by its content.
            return await self.read(schema, File(uploads.contents[0], "text/csv"), keep, 0)
        rows = await self.read(schema, uploads.contents, [column for column in keep if column != "file"], 0)
        rows.kept = {"file": uploads.names} if keep else {}
        return rows

    async def _decode(self, schema: ImageSchema, images: list[Any], first_row: int) -> Rows:
        """A few images at a time, so that other requests get their turn and an abandoned one stops."""
        place, decoded = place_by_row(first_row), []
        waiting = decode_images(
            schema, images, place, self._limits.max_pixels, current_visit.get().budget.pixels
        )

        def decode_some() -> Rows | None:
            until = perf_counter() + _DECODING_SECONDS
            for image in waiting:
                decoded.append(image)
                if perf_counter() > until:
                    return None
            return stack_images(schema, decoded, place)

        while (rows := await self._turns.decoding(decode_some)) is None:
            pass
        return rows
