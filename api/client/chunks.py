"""Splits rows in memory into requests that fit the service's limits, in the fastest format for them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..inputs import is_frame, is_numeric_array
from ..kept_columns import ALL_COLUMNS, columns_of_rows, kept_names
from ..layout import ARROW, FILE_CHUNK, JSON, NPY, Layout, TextLayout
from ..names import normalise_text
from ..serialisation import dumps, npy_header
from .payloads import image_json, rows_json, rows_matrix

_MAX_CHUNK_FILES = 256  # decoding them may take far longer than the model does
_MAX_CHUNK_CODES = 2**19  # numbers; the service parses them in one go
_SAMPLE_ROWS = 1000

BodyParts = Sequence[bytes | memoryview]
Kept = dict[str, list[Any]]
Place = Callable[[int], str]
"""Names a row of the whole input by its index, at the start of a message."""


@dataclass
class Chunk:
    """One request's body and options, and what the client needs to merge its answer."""

    media_type: str = JSON
    body: BodyParts = ()
    relocate: Callable[[str], str] = str
    """Rewrites the row and line numbers in a message about this body as those of the whole input."""
    kept: Kept | None = None
    """The columns to echo, if the client has them. They are then not sent."""
    options: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()  # warnings from reading the file
    headers: dict[str, str] = field(default_factory=dict)

    def warnings(self, replied: Iterable[str]) -> list[str]:
        """Its notes, and its reply's warnings in terms of the whole input."""
        return [*self.notes, *map(self.relocate, replied)]


class Chunker:
    """Splits the inputs of one call, for one model's `Layout`. `keep` names the columns to echo."""

    def __init__(self, layout: Layout, keep: Sequence[str], max_bytes: int, array_type: str = NPY) -> None:
        self.layout, self.keep, self._array_type = layout, keep, array_type
        self.max_bytes = min(max_bytes, layout.max_body_bytes)
        self.rows = self._align(layout.piece_rows)
        self.files = min(self.rows, _MAX_CHUNK_FILES)

    def split(self, inputs: Any) -> Iterator[Chunk]:
        """Split any input in memory. One that is not rows is sent whole, so the service words the error."""
        if is_frame(inputs):
            from ..frames import frame_to_arrow

            takes_all = ALL_COLUMNS in self.keep or not self.layout.columns
            wanted = None if takes_all else {*self.layout.columns, *self.keep}
            return self.split_table(frame_to_arrow(inputs, wanted))
        if isinstance(inputs, np.ndarray) and inputs.ndim:
            return self.split_array(inputs)
        if not isinstance(inputs, list | tuple) or not inputs:
            return iter([Chunk(body=_inputs_json(inputs))])
        if self.layout.data != "image":
            return self._split_rows(inputs)
        if isinstance(inputs[0], np.ndarray | list | tuple):
            with suppress(ValueError):  # they differ in shape
                if is_numeric_array(pixels := np.array(inputs)):
                    return self.split_array(pixels)
        return self.split_images(inputs)

    def _split_rows(self, rows: Sequence[Any]) -> Iterator[Chunk]:
        kept, matrix_type = self._kept_of_rows(rows), self.layout.matrix_type
        matrix = rows_matrix(rows, self.layout.columns) if matrix_type and kept is not None else None
        if matrix_type and matrix is not None:
            return self._slice(matrix, matrix_type, self._npy, kept)
        return self._slice(rows, JSON, _inputs_json, kept)

    def split_array(
        self, array: np.ndarray, place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Chunk]:
        """Split an array: as `.npy` if it holds numbers, and otherwise as JSON."""
        if is_numeric_array(array) and array.size:
            return self._slice(array, self._array_type, self._npy, kept, place)
        return self._slice(array, JSON, _inputs_json, kept, place)

    def split_table(self, table: Any, place: Place = "Row {}".format, reading: str = "") -> Iterator[Chunk]:
        """Split an Arrow table. Only the model's columns are sent, unless one of those is absent.

        `reading` is the `TextLayout.reading` of the file that the table is from.
        """
        from ..frames import without_views, write_stream

        if self.layout.data == "ratings":
            return self._split_by_user(without_views(table))
        names, taken, kept = table.column_names, set(self.layout.columns), self._kept_of_table(table)
        if not taken:
            table = table.drop_columns(list(kept or ()))
        elif kept is not None and taken != set(names) and taken <= set(map(normalise_text, names)):
            table = table.select([at for at, name in enumerate(names) if normalise_text(name) in taken])
        rows = self._align(min(self.rows, self._max_rows(table)))
        media_type, head = (FILE_CHUNK, [f"{reading}\n".encode()]) if reading else (ARROW, [])
        table = without_views(table)
        return self._slice(table, media_type, lambda part: [*head, write_stream(part)], kept, place, rows)

    def infer_reading(self, table: Any, place: Place, infer_layout: Callable[[Chunk], TextLayout]) -> str:
        """Have the service infer the formats of the numbers and dates that a table holds as text."""
        from ..frames import without_views

        picks = np.random.default_rng(0).permutation(len(table))[:_SAMPLE_ROWS]
        chunks = self.split_table(without_views(table).take(picks), lambda at: place(picks[at]))
        return infer_layout(next(chunks)).reading

    def _max_rows(self, table: Any) -> int:
        by_bytes = int(0.95 * self.max_bytes * len(table) / max(table.nbytes, 1))
        return min(by_bytes, self.layout.max_cells // max(table.num_columns, 1))

    def _split_by_user(self, lines: Any) -> Iterator[Chunk]:
        """Split long-format ratings between users, or not at all if the user column has another name."""
        import pyarrow as pa

        from ..frames import write_stream

        parts = [lines]
        if lines.column_names.count(self.layout.user) == 1 and len(lines):
            with suppress(pa.ArrowException):  # the service says what is wrong with the column
                ids = lines[self.layout.user].cast(pa.string()).combine_chunks()
                users = ids.dictionary_encode(null_encoding="encode").indices.to_numpy()
                ends = np.bincount(users).cumsum()
                # Half of what a body may hold, since the last user's lines may reach past that.
                groups = ends // max(self._max_rows(lines) // 2, 1) + np.arange(len(ends)) // self.rows
                cuts = ends[np.flatnonzero(np.diff(groups))]
                parts = map(lines.take, np.split(np.argsort(users, kind="stable"), cuts))
        return (Chunk(ARROW, [write_stream(part)]) for part in parts)

    def split_images(
        self, images: Iterable[Any], place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Chunk]:
        """Split image files and Pillow images, whose sizes are known only as each is read."""

        def chunk() -> Chunk:
            return _make_chunk(JSON, [b'{"inputs":[%b]}' % b",".join(texts)], start, len(texts), kept, place)

        texts: list[bytes] = []
        start = size = 0
        for text in map(image_json, images):
            size += len(text) + 16  # with its share of the JSON around it
            if texts and (size > self.max_bytes or len(texts) == self.files):
                yield chunk()
                start, size, texts = start + len(texts), len(text) + 16, []
            texts.append(text)
        yield chunk()

    def split_codes(self, codes: np.ndarray) -> Iterator[Chunk]:
        """Split `(rows, latent)` codes for `generate`."""
        rows = self._align(min(self.rows, _MAX_CHUNK_CODES // codes.shape[1]))
        return self._slice(codes, JSON, lambda part: [dumps({"codes": part})], None, rows=rows)

    def _slice(
        self,
        whole: Any,
        media_type: str,
        write: Callable[[Any], BodyParts],
        kept: Kept | None,
        place: Place = "Row {}".format,
        rows: int | None = None,
    ) -> Iterator[Chunk]:
        """Serialise `whole` with `write`, `rows` at a time, or fewer once a body comes out too large."""
        start, rows = 0, rows or self.rows
        while start < max(len(whole), 1):
            part = whole[start : start + rows]
            size = sum(map(len, body := write(part)))
            if size > self.max_bytes and len(part) > 1:
                rows = self._align(int(0.95 * len(part) * self.max_bytes / size))
                continue
            yield _make_chunk(media_type, body, start, len(part), kept, place)
            start += rows

    def _align(self, rows: int) -> int:
        """Round down to a multiple of the engine's batch size, so that splitting changes no result."""
        return rows - rows % self.layout.chunk_rows or max(rows, 1)

    def _npy(self, array: np.ndarray) -> BodyParts:
        narrows = self.layout.data == "image" and array.itemsize > 4  # the service would narrow them too
        with np.errstate(over="ignore"):  # an overflow becomes an infinity, which it refuses
            array = np.ascontiguousarray(array, np.float32 if narrows else None)
        return [npy_header(array.dtype, array.shape), array.reshape(-1).view(np.uint8).data]

    def _kept_of_table(self, table: Any) -> Kept | None:
        from ..frames import arrow_to_python

        names = table.column_names
        keep = kept_names(self.keep, names if self.layout.columns else [])
        if all(names.count(name) == 1 for name in keep):
            return {name: arrow_to_python(table[name]) for name in keep}
        return None

    def _kept_of_rows(self, rows: Sequence[Any]) -> Kept | None:
        with suppress(LookupError, TypeError, ValueError, AttributeError):  # the service says what is absent
            if ALL_COLUMNS in self.keep:
                return columns_of_rows(rows) if self.layout.data == "table" else None
            keys = self.keep if isinstance(rows[0], dict) else map(self.layout.columns.index, self.keep)
            return {name: [row[key] for row in rows] for name, key in zip(self.keep, keys, strict=True)}
        return None


def _make_chunk(
    media_type: str, body: BodyParts, start: int, rows: int, kept: Kept | None, place: Place
) -> Chunk:
    """The chunk for `rows` rows from `start`. `kept` and `place` are those of the whole input."""

    def relocate(message: str) -> str:
        return re.sub(
            r"^Row (\d+)(?: of the (?:table|body))?", lambda row: place(start + int(row[1])), message
        )

    own = None if kept is None else {name: cells[start : start + rows] for name, cells in kept.items()}
    return Chunk(media_type, body, relocate, own)


def _inputs_json(rows: Any) -> list[bytes]:
    return [b'{"inputs":%b}' % rows_json(rows)]
