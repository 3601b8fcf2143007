"""Splits a file or a folder into requests, with only a part of it in memory at a time."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from io import BytesIO, StringIO
from itertools import islice
from operator import add
from random import Random
from tempfile import TemporaryFile
from typing import Any, TextIO

from ...data.files.arrays import channels_last, find_arrays, kept_columns
from ...data.files.image_folders import open_images
from ...data.files.json_documents import JsonDocument
from ...data.files.json_scanner import Position
from ...data.files.source import Source
from ...data.files.text import HEAD_ROWS, complete_quoted_cell, open_text
from ..errors import InvalidInput
from ..layout import FILE_CHUNK, SheetCells, TextLayout
from ..names import column_key
from .chunks import Chunk, Chunker

_MIN_BATCH_CELLS = 2**20  # of a columnar file at a time
_CSV = "text/csv; charset=utf-8"  # the service tells JSON Lines by their content
_FOOTER_LINES = 20
_SAMPLE_GROUPS = 400  # many, since consecutive lines may all have the same date


class FileChunker:
    """Splits a file or a folder of any format that the model can take.

    `infer_layout` asks the service for a file's header and formats, given a sample of it.
    """

    def __init__(self, path: Any, chunker: Chunker, infer_layout: Callable[[Chunk], TextLayout]) -> None:
        self._source, self._infer_layout = Source.from_path(path), infer_layout
        self._chunker, self._layout = chunker, chunker.layout
        # A character may take 4 bytes.
        self._chunk_chars = min(chunker.max_bytes // 5, chunker.layout.max_cells // 2)

    def split(self) -> Iterator[Chunk]:
        """The requests, each read from the file only when it is asked for."""
        source, takes_images = self._source, self._layout.data == "image"
        if source.format in ("npy", "npz"):
            return self._split_arrays()
        if takes_images != (source.format in ("folder", "image")):
            wanted = "images" if takes_images else "a table"
            raise InvalidInput(f"The model takes {wanted}, which {source.name} does not hold; give {wanted}.")
        if takes_images:
            return self._split_image_files()
        if source.format in ("parquet", "arrow"):
            return self._split_columnar()
        return self._split_text() if source.format == "text" else self._split_workbook()

    def _split_image_files(self) -> Iterator[Chunk]:
        with open_images(self._source) as files:
            kept = {name: cells.tolist() for name, cells in files.columns(self._chunker.keep).items()}
            images = map(files.read, files.names)
            yield from self._chunker.split_images(images, lambda at: f"The file {files.names[at]}", kept)

    def _split_arrays(self) -> Iterator[Chunk]:
        stored, columns = find_arrays(self._source)
        if not stored.shape or not stored.shape[0]:
            raise self._no_rows_error()
        chunker, takes_images = self._chunker, self._layout.data == "image"
        extra = kept_columns(columns, chunker.keep) if takes_images else {}
        kept = {name: column.read().ravel().tolist() for name, column in extra.items()}
        for index, part in enumerate(stored.slices(chunker.rows)):
            start = index * chunker.rows
            place = partial(self._name_row, start)
            if takes_images:
                own = {name: cells[start : start + len(part)] for name, cells in kept.items()}
                yield from chunker.split_array(channels_last(part, self._layout.shape), place, own)
            elif names := part.dtype.names:
                import pyarrow as pa

                yield from chunker.split_table(pa.table({name: part[name] for name in names}), place)
            else:
                yield from chunker.split_array(part, place)

    def _split_columnar(self) -> Iterator[Chunk]:
        import pyarrow as pa

        from ...data.files.columnar import record_batches
        from ..flattening import ModelFlattener
        from ..frames import flatten_table

        columns = self._layout.columns
        cells = max(self._chunker.rows * (len(columns) or self._layout.shape[0]), _MIN_BATCH_CELLS)
        batches = filter(len, record_batches(self._source, cells))
        if self._layout.data == "ratings" and (batches := list(batches)):  # a user's lines may be anywhere
            batches = [pa.Table.from_batches(batches)]
        start, reading, flattener = 0, "", ModelFlattener([*columns, *self._chunker.keep])
        for batch in (flatten_table(pa.table(batch), flattener) for batch in batches):
            given = batch.column_names
            absent = {column_key(name): name for name in set(columns).difference(given)}
            names = [name if name in columns else absent.get(column_key(name), name) for name in given]
            table = pa.table(batch.columns, names=names)
            if not start and self._layout.data == "table":
                reading = self._chunker.infer_reading(table, partial(self._name_row, 0), self._infer_layout)
            yield from self._chunker.split_table(table, partial(self._name_row, start), reading)
            start += len(batch)
        if not start:
            raise self._no_rows_error()

    def _split_workbook(self) -> Iterator[Chunk]:
        """Send a sheet as CSV. The service opens no workbook in a request, as one may be a zip bomb."""
        from ...data.files.sheets import read_sheet

        model: dict[str, SheetCells] = dict.fromkeys(self._layout.columns, "times")
        model |= self._layout.sheet_cells
        sheet = read_sheet(self._source, None, model, notes := [])
        lines = _csv_lines([column.text for column in sheet.columns])
        if model and (not sheet.is_shown_as_stored or "stored" in model.values()):
            # The service finds the header, and so which column is which.
            layout = self._infer_from_sample(iter(lines), _FOOTER_LINES, is_array=False)
            found, top = json.loads(layout.reading), layout.header_lines
            shown = sheet.show(found["names"], model, found["named"])
            lines[top:] = _csv_lines([column.text for column in shown])[top:]
        yield from self._split_lines(StringIO("".join(lines)), notes)

    def _split_text(self) -> Iterator[Chunk]:
        notes: list[str] = []
        expected = self._layout.columns or [self._layout.user or ""]
        with open_text(self._source, None, notes) as text:
            pieces = JsonDocument(self._source, text, Position(), notes, expected).read()
            if pieces is None:
                text.seek(0)
                yield from self._split_lines(text, notes)
                return
            with TemporaryFile("w+", encoding="ascii") as lines:
                lines.writelines(f"{json.dumps(row)}\n" for rows, _ in pieces for row in rows)
                if not lines.tell():
                    raise self._no_rows_error()
                lines.seek(0)
                yield from self._split_lines(lines, notes, is_array=True)

    def _split_lines(self, text: TextIO, notes: list[str], is_array: bool = False) -> Iterator[Chunk]:
        """Split CSV or JSON Lines. The service infers the format once, from a sample, for all the chunks."""
        relocate, max_lines = partial(_relocate_to_file, self._source.name, is_array), self._chunker.rows
        from_top = partial(relocate, lambda line: line)
        size, step = self._chunk_chars, max(min(_FOOTER_LINES, max_lines // 4), 1)
        parts = partial(_text_chunks, text, size, max_lines, step)
        # A user's ratings may be anywhere in a file, so that goes whole.
        first, *others = [text.read()] if self._layout.data == "ratings" else islice(parts(), 2)
        if not others:
            yield Chunk(_CSV, [first.encode()], from_top, notes=notes)
            return

        text.seek(0)
        lines_per_chunk = size * first.count("\n") // len(first)
        layout = self._infer_from_sample(text, max(lines_per_chunk // _SAMPLE_GROUPS, 1), is_array)
        notes = [*notes, *map(from_top, layout.notes)]
        text.seek(0)
        before = sum(1 for _ in islice(text, layout.header_lines))
        for part in parts():
            body = f"{layout.reading}\n{part}".encode()
            yield Chunk(FILE_CHUNK, [body], partial(relocate, partial(add, before)), notes=notes)
            before += part.count("\n")

    def _infer_from_sample(self, lines: Iterator[str], step: int, is_array: bool) -> TextLayout:
        """Have the service infer a file's header and formats, from groups of `step` of its `lines`."""
        sample, numbers = _sample_lines(lines, self._chunk_chars, step)
        relocate = partial(_relocate_to_file, self._source.name, is_array, lambda line: numbers[line - 1])
        return self._infer_layout(Chunk(_CSV, [sample.encode()], relocate))

    def _name_row(self, start: int, row: int) -> str:
        return f"Row {start + row} of {self._source.name}"

    def _no_rows_error(self) -> InvalidInput:
        return InvalidInput(f"There are no rows in {self._source.name}; give at least one.")


def _csv_lines(columns: list[Any]) -> list[str]:
    import pyarrow as pa
    from pyarrow import csv

    table = pa.table(columns, names=[""] * len(columns))
    csv.write_csv(table, file := BytesIO(), csv.WriteOptions(include_header=False))
    return StringIO(file.getvalue().decode()).readlines()


def _line_groups(lines: Iterator[str], step: int) -> Iterator[str]:
    """Join `step` lines at a time, and more where that is needed to close a quoted cell."""
    while batch := "".join(islice(lines, step)):
        yield complete_quoted_cell(batch, lines)


def _text_chunks(lines: Iterator[str], size: int, max_lines: int, step: int) -> Iterator[str]:
    """Join whole rows, up to about `size` characters and about `max_lines`.

    A file's last few lines may be only blanks and footnotes, so they never make a chunk of their own.
    """
    part: list[str] = []
    length = count = 0
    for rows in _line_groups(lines, step):
        is_full = length + len(rows) > size or count + 2 * step > max_lines
        if part and is_full and rows.count("\n") >= step and not rows.isspace():
            yield "".join(part)
            part, length, count = [], 0, 0
        part.append(rows)
        length, count = length + len(rows), count + step
    yield "".join(part)


def _sample_lines(lines: Iterator[str], size: int, step: int) -> tuple[str, list[int]]:
    """The first lines and random others, up to about `size` characters, and their numbers in the file."""
    head: list[tuple[int, str]] = []
    others: list[tuple[float, int, str]] = []  # a heap, by a random key
    random, line, head_length, length = Random(0), 1, 0, 0
    for rows in _line_groups(lines, step):
        if line <= HEAD_ROWS and head_length < size // 2:
            head.append((line, rows))
            head_length += len(rows)
        else:
            heappush(others, (random.random(), line, rows))
            length += len(rows)
            while length > size // 2 and len(others) > 1:
                length -= len(heappop(others)[2])
        line += rows.count("\n")
    kept = head + sorted(batch[1:] for batch in others)
    numbers = [start + at for start, rows in kept for at in range(rows.count("\n"))]
    return "".join(rows for _, rows in kept), [*numbers, line]  # the last may have no line break


def _relocate_to_file(name: str, is_array: bool, in_file: Callable[[int], int], message: str) -> str:
    """Reword a message about a body as one about its file. `in_file` maps the body's line numbers."""

    def place(found: re.Match[str]) -> str:
        line = in_file(int(found[2]))
        return f"Row {line - 1}" if is_array else f"{found[1]} {line}"

    lines = r"(line) (\d+)(?= \()" if message.startswith("Set aside") else r"^(Line) (\d+)"
    message = re.sub(lines, place, message)
    message = re.sub("^The body", lambda _: f"The file {name}", message)
    return re.sub("(?<= of | in )the body", lambda _: name, message, count=1)
