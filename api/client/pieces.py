"""Rows in memory as requests that fit the service's limits, in the quickest format that holds them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..inputs import is_frame, is_numeric_array
from ..layout import ARROW, FILE_CHUNK, JSON, NPY, Layout
from ..names import normalise_text
from ..serialisation import dumps, npy_header
from .cells import image_json, rows_json
from .matrices import rows_matrix

_PIECE_FILES = 256  # decoding may take far longer than the model
_PIECE_CODES = 2**19  # numbers; the service parses them in one go

Kept = dict[str, list[Any]]
Place = Callable[[int], str]
"""Names a row of the whole input by its index, at the start of a message."""


@dataclass
class Piece:
    """One request."""

    media_type: str = JSON
    body: Sequence[bytes | memoryview] = ()
    retell: Callable[[str], str] = str
    """Turns what the service says about this body into the same about the whole input."""
    kept: Kept | None = None
    """The columns to echo, where they are at hand and so need not travel."""
    options: dict[str, Any] = field(default_factory=dict)
    remarks: Sequence[str] = ()


class Cutter:
    def __init__(self, layout: Layout, keep: Sequence[str], max_bytes: int, array_type: str = NPY) -> None:
        self.layout, self.keep, self._array_type = layout, keep, array_type
        self.max_bytes = min(max_bytes, layout.max_body_bytes)
        self.rows = self._whole_chunks(layout.piece_rows)

    def cut(self, inputs: Any) -> Iterator[Piece]:
        """What cannot be rows at all is sent as it is, for the service to say what is wrong."""
        if is_frame(inputs):
            from ..frames import frame_to_arrow

            wanted = {*self.layout.columns, *self.keep} if self.layout.columns else None
            return self.table(frame_to_arrow(inputs, wanted))
        if isinstance(inputs, np.ndarray) and inputs.ndim:
            return self.array(inputs)
        if not isinstance(inputs, list | tuple) or not inputs:
            return iter([Piece(body=_inputs_json(inputs))])
        if self.layout.data != "image":
            return self._python_rows(inputs)
        if isinstance(inputs[0], np.ndarray | list | tuple):
            with suppress(ValueError):  # they differ in shape
                if is_numeric_array(pixels := np.array(inputs)):
                    return self.array(pixels)
        return self.images(inputs)

    def _python_rows(self, rows: Sequence[Any]) -> Iterator[Piece]:
        kept, matrix_type = self._kept_cells(rows), self.layout.matrix_type
        if (
            matrix_type
            and kept is not None
            and (matrix := rows_matrix(rows, self.layout.columns)) is not None
        ):
            return self._slices(matrix, matrix_type, self._npy, kept)
        return self._slices(rows, JSON, _inputs_json, kept)

    def array(
        self, array: np.ndarray, place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Piece]:
        if is_numeric_array(array) and array.size:
            return self._slices(array, self._array_type, self._npy, kept, place)
        return self._slices(array, JSON, _inputs_json, kept, place)

    def table(self, table: Any, place: Place = "Row {}".format, reading: str = "") -> Iterator[Piece]:
        """Only the columns that the model takes leave this machine, unless one of those is absent.

        `reading` is the service's word on how the file that the table is from spells numbers and dates.
        """
        from ..frames import arrow_to_python, without_views, write_stream

        if self.layout.data == "ratings":
            return self._users(without_views(table))
        names, taken, kept = table.column_names, set(self.layout.columns), None
        if all(names.count(name) == 1 for name in self.keep):
            kept = {name: arrow_to_python(table[name]) for name in self.keep}
        if not taken:
            table = table.drop_columns(list(kept or ()))
        elif kept is not None and taken != set(names) and taken <= set(map(normalise_text, names)):
            table = table.select([at for at, name in enumerate(names) if normalise_text(name) in taken])
        rows = self._whole_chunks(min(self.rows, self._most_rows(table)))
        media_type, head = (FILE_CHUNK, [f"{reading}\n".encode()]) if reading else (ARROW, [])
        table = without_views(table)
        return self._slices(table, media_type, lambda part: [*head, write_stream(part)], kept, place, rows)

    def _most_rows(self, table: Any) -> int:
        by_bytes = int(0.95 * self.max_bytes * len(table) / max(table.nbytes, 1))
        return min(by_bytes, self.layout.max_cells // max(table.num_columns, 1))

    def _users(self, lines: Any) -> Iterator[Piece]:
        """Lines of ratings, cut between users. Under another name, the service must find them itself."""
        import pyarrow as pa

        from ..frames import write_stream

        parts = [lines]
        if lines.column_names.count(self.layout.user) == 1 and len(lines):
            with suppress(pa.ArrowException):  # the service says what is wrong with the column
                ids = lines[self.layout.user].cast(pa.string()).combine_chunks()
                users = ids.dictionary_encode(null_encoding="encode").indices.to_numpy()
                ends = np.bincount(users).cumsum()
                # Half of what a body may hold, since the last user's lines may reach past that.
                stretches = ends // max(self._most_rows(lines) // 2, 1) + np.arange(len(ends)) // self.rows
                cuts = ends[np.flatnonzero(np.diff(stretches))]
                parts = map(lines.take, np.split(np.argsort(users, kind="stable"), cuts))
        return (Piece(ARROW, [write_stream(part)]) for part in parts)

    def images(
        self, images: Iterable[Any], place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Piece]:
        """Files and pictures, whose sizes are known only as each is read."""

        def piece() -> Piece:
            return _piece(JSON, [b'{"inputs":[%b]}' % b",".join(texts)], start, len(texts), kept, place)

        texts: list[bytes] = []
        start = size = 0
        for text in map(image_json, images):
            size += len(text) + 16  # with its share of the JSON around it
            if texts and (size > self.max_bytes or len(texts) == min(self.rows, _PIECE_FILES)):
                yield piece()
                start, size, texts = start + len(texts), len(text) + 16, []
            texts.append(text)
        yield piece()

    def codes(self, codes: np.ndarray) -> Iterator[Piece]:
        rows = self._whole_chunks(min(self.rows, _PIECE_CODES // codes.shape[1]))
        return self._slices(codes, JSON, lambda part: [dumps({"codes": part})], None, rows=rows)

    def _slices(
        self,
        whole: Any,
        media_type: str,
        write: Callable[[Any], Sequence[bytes | memoryview]],
        kept: Kept | None,
        place: Place = "Row {}".format,
        rows: int | None = None,
    ) -> Iterator[Piece]:
        start, rows = 0, rows or self.rows
        while start < max(len(whole), 1):
            part = whole[start : start + rows]
            size = sum(map(len, body := write(part)))
            if size > self.max_bytes and len(part) > 1:
                rows = self._whole_chunks(int(0.95 * len(part) * self.max_bytes / size))
                continue
            yield _piece(media_type, body, start, len(part), kept, place)
            start += rows

    def _whole_chunks(self, rows: int) -> int:
        return rows - rows % self.layout.chunk_rows or max(rows, 1)

    def _npy(self, array: np.ndarray) -> list[bytes | memoryview]:
        narrows = self.layout.data == "image" and array.itemsize > 4  # as the service would
        with np.errstate(over="ignore"):  # and it refuses the infinity
            array = np.ascontiguousarray(array, np.float32 if narrows else None)
        return [npy_header(array.dtype, array.shape), array.reshape(-1).view(np.uint8).data]

    def _kept_cells(self, rows: Sequence[Any]) -> Kept | None:
        with suppress(LookupError, TypeError, ValueError):  # the service says what is absent
            keys = self.keep if isinstance(rows[0], dict) else map(self.layout.columns.index, self.keep)
            return {name: [row[key] for row in rows] for name, key in zip(self.keep, keys, strict=True)}
        return None


def _piece(
    media_type: str,
    body: Sequence[bytes | memoryview],
    start: int,
    rows: int,
    kept: Kept | None,
    place: Place,
) -> Piece:
    def retell(message: str) -> str:
        return re.sub(r"^Row (\d+)(?: of the table)?", lambda row: place(start + int(row[1])), message)

    own = None if kept is None else {name: cells[start : start + rows] for name, cells in kept.items()}
    return Piece(media_type, body, retell, own)


def _inputs_json(rows: Any) -> list[bytes]:
    return [b'{"inputs":%b}' % rows_json(rows)]
