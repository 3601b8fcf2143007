"""Writes a PNG file for each image or anomaly map, with a table of the other fields, as a zip archive."""

import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from io import RawIOBase
from itertools import chain
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from ...api.answers import free_name
from ...api.errors import NotAcceptable
from ..files.source import IMAGE_SUFFIXES
from ..result import Result
from ..schema import ImageSchema
from ..schema.rows import kept_list
from .arrays import png_files
from .csv import write_csv_with_bom
from .spool import Spool

_TABLE = "results.csv"
_PIXEL_FIELDS = ("outputs", "anomaly_maps", "column_errors")
# What Windows refuses in a name, and a leading full stop, which hides a file elsewhere.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*]|^\.|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I)
_MAX_NAME_BYTES, _MAX_DEPTH = 200, 16
_FILE_MODE = 0o100644


def write_zip(results: Iterable[Result]) -> Iterator[bytes]:
    """Write the `archive_files` as they come."""
    sink, now = _Sink(), time.localtime()[:6]
    with ZipFile(sink, "w") as archive:
        for name, content in archive_files(results):
            member = ZipInfo(name, now)
            member.external_attr = _FILE_MODE << 16
            # In a stream a member's size follows it, which some readers accept only if it is deflated.
            archive.writestr(member, content, ZIP_DEFLATED, 6 if name == _TABLE else 0)
            yield sink.take()
    yield sink.take()


def archive_files(results: Iterable[Result]) -> Iterator[tuple[str, bytes]]:
    """The path and content of each image, and then of a table of any kept columns and other fields."""
    first = next(results := iter(results))
    schema, names, tables = first.manifest.data_schema, _FileNames(), list[Result]()
    if schema.kind != "image":
        raise NotAcceptable(
            "A zip file or a folder is for images, and this model takes a table; ask for CSV, xlsx or JSON."
        )
    if first.fields.keys().isdisjoint(_PIXEL_FIELDS):
        raise NotAcceptable(
            "This reply holds no images for a zip file or a folder; ask for CSV, xlsx or JSON, or for the "
            "anomaly maps of 'score' with 'explain'."
        )

    def named() -> Iterator[Result]:
        for result in chain([first], results):
            tables.append(_table_of(result, names.add(result)))
            yield result

    pngs = (
        chain.from_iterable(map(png_files, named())) if "outputs" in first.fields else _maps(schema, named())
    )
    yield from ((names.paths[at], png) for at, png in enumerate(pngs))
    if len(tables[0].rows.kept) + len(tables[0].fields) > 1:
        yield _TABLE, b"".join(write_csv_with_bom(tables))


def _table_of(result: Result, paths: list[str]) -> Result:
    """The result without its pixels, and with each row's PNG file as its first column."""
    fields = {name: values for name, values in result.fields.items() if name not in _PIXEL_FIELDS}
    kept = {free_name("png", "reply", result.rows.kept): paths} | result.rows.kept
    return replace(result, fields=fields, rows=replace(result.rows, values=np.empty(0), kept=kept))


def _maps(schema: ImageSchema, results: Iterable[Result]) -> Iterator[bytes]:
    """A grey PNG file for each anomaly map. White is the largest error of all, so they wait for the last.

    A level is the error's square root, or a few large squared errors would leave the rest black.
    """
    with Spool() as spool:
        peak = 0.0
        for result in results:
            sizes = np.sqrt(np.fmax(result.fields["anomaly_maps"], 0), dtype=np.float32)
            peak = max(peak, float(sizes.max()))
            spool.add(sizes.tobytes())
        grey = ImageSchema(shape=schema.shape[:2], pixel_range=(0, peak or 1))
        for part in spool:
            yield from grey.codec.to_pngs(np.frombuffer(part, np.float32).reshape(-1, grey.width))


class _FileNames:
    """Names the PNG files after the kept column `file`, or else by number. No two differ only in case."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self._uses = Counter[str]()

    def add(self, result: Result) -> list[str]:
        """Name the result's rows, and return their paths."""
        for file in kept_list(result.rows.kept.get("file", [None] * len(result))):
            self.paths.append(self._unused(_safe_stem(file) or f"{len(self.paths):06}") + ".png")
        return self.paths[-len(result) :]

    def _unused(self, stem: str) -> str:
        key = unicodedata.normalize("NFC", stem).casefold()
        self._uses[key] += 1
        return stem if self._uses[key] == 1 else self._unused(f"{stem}-{self._uses[key]}")


def _safe_stem(file: Any) -> str:
    """A file's path without its suffix, such that any system unpacks it inside the archive's own folder."""
    parts = [part for part in re.split(r"[/\\]", "" if file is None else str(file)) if part.strip(". ")]
    if parts and (last := PurePosixPath(parts[-1])).suffix.lower() in IMAGE_SUFFIXES:
        parts[-1] = last.stem
    short = (part.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore") for part in parts)
    path = "/".join([_UNSAFE.sub("_", part) for part in short][-_MAX_DEPTH:])
    return re.sub(r"(?i)\.(png|csv)/", r"_\1/", path)  # or a folder could have a file's name


class _Sink(RawIOBase):
    """A stream that cannot seek, and holds what is written until it is taken."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, part: Any) -> int:
        self._parts.append(bytes(part))
        return len(part)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)
