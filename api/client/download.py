"""Saves a reply in a file's format. The service writes it, so the client needs none of the writers."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from os import SEEK_END
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import orjson

from ..answers import distinct_warnings
from ..errors import InvalidInput, TooLarge
from ..inputs import is_path
from ..layout import JSON, Layout
from ..operations import GenerateOptions
from ..output_files import CSV, CSV_WITH_BOM, FOLDER, JSON_LINES, ZIP
from .calls import Call, pipelined, progress_bar, split_samples
from .chunks import Chunk, Chunker, Kept, Place
from .payloads import as_file, name_header, rows_json

_CSV_HEADER = re.compile(rb'(?:"[^"]*"|[^"\n])*\n')
_UNLIMITED = sys.maxsize


class KeepingChunker(Chunker):
    """Leaves the kept columns in each body, for the service to write. Images then go as a table."""

    def split_array(
        self, array: np.ndarray, place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Chunk]:
        if not kept:
            return super().split_array(array, place)
        import pyarrow as pa

        images = pa.array(array.ravel())
        for size in reversed(array.shape[1:]):
            images = pa.FixedSizeListArray.from_arrays(images, size)
        return self.split_table(pa.table({**kept, "image": images}), place)

    def split_images(
        self, images: Iterable[Any], place: Place = "Row {}".format, kept: Kept | None = None
    ) -> Iterator[Chunk]:
        if not kept:
            yield from super().split_images(images, place)
            return
        import pyarrow as pa

        columns, images = pa.table(kept), iter(images)
        for start in range(0, len(columns), self.files):
            files = pa.array(list(islice(images, self.files)), pa.large_binary())
            table = columns.slice(start, len(files)).append_column("image", files)
            yield from self.split_table(table, lambda at, start=start: place(start + at))

    def _kept_of_rows(self, rows: Any) -> None:
        return None

    def _kept_of_table(self, table: Any) -> None:
        return None


class _WholeChunker(KeepingChunker):
    """Makes one chunk of inputs of any length."""

    def __init__(self, layout: Layout, keep: Sequence[str]) -> None:
        super().__init__(layout, keep, _UNLIMITED)
        self.rows = self.files = self.max_bytes = _UNLIMITED

    def _max_rows(self, table: Any) -> int:
        return _UNLIMITED


@dataclass
class Download(Call[list[str]]):
    """Writes the reply at `path`, and returns its warnings. `reading` has the options for reading a file.

    CSV and JSON Lines are joined from any number of requests. Any other format takes one.
    """

    media_type: str
    path: Path
    reading: dict[str, Any]

    def run(self, chunker: Chunker, inputs: Any, codes: Any) -> list[str]:
        if obstacle := self._obstacle_to_splitting(inputs, codes):
            try:
                return self._save(iter([self._whole(chunker.layout, inputs, codes)]))
            except TooLarge as error:
                raise TooLarge(f"{error} {obstacle}") from None
        if isinstance(self.options, GenerateOptions):
            return self._save(split_samples(self.options, chunker.rows))
        if is_path(inputs) and _is_short_file(Path(inputs).expanduser(), chunker.max_bytes):
            with suppress(TooLarge):  # in rows or cells
                return self._save(iter([self._whole(chunker.layout, inputs, codes)]))
        return self._save(self._split(chunker, inputs))

    def _obstacle_to_splitting(self, inputs: Any, codes: Any) -> str | None:
        """Why the call must be one request, and what to do if it is too large for that."""
        if isinstance(self.options, GenerateOptions) and not (inputs is None and codes is None):
            return "A file of rows from 'inputs' or 'codes' takes one request; generate() takes any number."
        if self.reading:
            names = " and ".join(map(repr, self.reading))
            return f"With {names} the file goes in one request; without, .csv and .jsonl go in parts."
        if self.media_type not in (CSV, CSV_WITH_BOM, JSON_LINES):
            return "This format takes one request; a .csv or .jsonl file may be of any length."
        return None

    def _whole(self, layout: Layout, inputs: Any, codes: Any) -> Chunk:
        """The whole call as one request."""
        if is_path(inputs):
            return self._file_as_it_is(inputs, layout.max_body_bytes)
        if codes is not None:
            chunk = Chunk(body=[rows_json({"codes": codes})])
        elif isinstance(self.options, GenerateOptions) and inputs is None:
            chunk = next(split_samples(self.options, _UNLIMITED))
        else:
            chunk = next(self._split(_WholeChunker(layout, self.options.echoed), inputs))
        _check_size(sum(map(len, chunk.body)), layout.max_body_bytes)
        return chunk

    def _file_as_it_is(self, path: Any, max_bytes: int) -> Chunk:
        """A folder goes as a zip."""
        with as_file(path) as file:
            _check_size(file.seek(0, SEEK_END), max_bytes)
            file.seek(0)
            body = [file.read()]
        return Chunk("application/octet-stream", body, options=self.reading, headers=name_header(path))

    def _save(self, chunks: Iterator[Chunk]) -> list[str]:
        replies = pipelined(self._send, chunks)
        first, warnings = next(replies)
        if self.media_type == FOLDER:
            ZipFile(BytesIO(first)).extractall(self.path)
            return warnings
        found = self.media_type in (CSV, CSV_WITH_BOM) and _CSV_HEADER.match(first)
        header = found[0] if found else b""
        with self.path.open("wb") as file, progress_bar(unit="B", unit_scale=True) as bar:
            file.write(first)
            for content, more in replies:
                if not content.startswith(header):
                    raise InvalidInput(
                        "The rows differ in their keys, so the parts of the CSV file would differ in their "
                        "columns; name the columns to keep, or write .jsonl."
                    )
                bar.update(file.write(content[len(header) :]))
                warnings = distinct_warnings([*warnings, *more])
        return warnings

    def _send(self, chunk: Chunk) -> tuple[bytes, list[str]]:
        """A reply's body and warnings."""
        reply = self._request(chunk, ZIP if self.media_type == FOLDER else self.media_type)
        if self.media_type == JSON:
            return reply.data, chunk.warnings(orjson.loads(reply.data)["warnings"])
        return reply.data, chunk.warnings(json.loads(reply.headers.get("latentry-warnings", "[]")))


def _is_short_file(path: Path, max_bytes: int) -> bool:
    return path.is_file() and path.stat().st_size <= max_bytes


def _check_size(size: int, limit: int) -> None:
    """The service would refuse a longer body too, but may hang up before it has all been sent."""
    if size > limit:
        raise TooLarge(
            f"The inputs are past the service's limit of {limit:,} bytes; split them, or raise "
            "--max-body-bytes."
        )
