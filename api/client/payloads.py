"""Serialises Python objects for a request, so that the service reads them as a local model would."""

import io
import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain, repeat
from math import inf
from numbers import Real
from operator import iadd, itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import quote
from zipfile import ZipFile

import numpy as np
import orjson

from ...data.files.image_folders import open_images
from ...data.files.source import Source
from ..errors import InvalidInput
from ..inputs import is_frame, is_path, is_pillow_image

_FEW_CELLS = 200  # up to here, JSON is quicker, as it takes the service's fast path
_NUMBER_TYPES = {float, int, type(None)}
_JSON_TYPES = {*_NUMBER_TYPES, str, bool}
_PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA"}


def rows_json(rows: Any) -> bytes:
    """Rows of any Python cells as JSON."""
    try:
        text = orjson.dumps(rows, _json_default)
        # orjson writes an infinity as null, so the cells are searched for one only if there is a null.
        if b"null" not in text or {inf, -inf}.isdisjoint(chain.from_iterable(map(dict.values, rows))):
            return text
    except TypeError:  # orjson refuses a cell, or these are not dicts of plain cells
        pass
    return orjson.dumps(_sanitise(rows), _json_default)


def restore_objects(rows: Sequence[Any], outputs: list[Any]) -> None:
    """Put back in `outputs` each of these rows' cells that JSON has no type for, and came back untouched."""
    for row, output in zip(rows, outputs, strict=True):
        if not _JSON_TYPES.issuperset(map(type, row.values() if isinstance(row, dict) else row)):
            for key in output if isinstance(output, dict) else range(len(output)):
                cell = row.get(key) if isinstance(row, dict) else row[key]
                if cell is not None and orjson.loads(rows_json([cell])) == [output[key]]:
                    output[key] = cell


def has_only_floats(rows: Sequence[Any], columns: list[str]) -> bool:
    """Whether these `columns` of dicts lose nothing as an array, not even that 7 is an int."""
    with suppress(TypeError):
        return all(
            {float, type(None)}.issuperset(map(type, map(dict.get, rows, repeat(name)))) for name in columns
        )
    return False


def image_json(image: Any) -> bytes:
    """An image as a JSON value: base64 for a file or a Pillow image, and nested lists for pixels."""
    if is_pillow_image(image):
        image = _encode_lossless(image)
    if isinstance(image, bytes | bytearray | memoryview):
        return b'"%b"' % b64encode(image)
    return rows_json(image)


def _sanitise(value: Any) -> Any:
    """Turn infinities, which orjson writes as null, and integers past 64 bits, which it refuses, to text."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if kind is float or kind is int:
        return str(value) if abs(value) == inf or (kind is int and abs(value) >= 2**63) else value
    if isinstance(value, dict):
        return {str(name): _sanitise(cell) for name, cell in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_sanitise, value))
    return value if kind is bool else _sanitise(_json_default(value))


def _json_default(cell: Any) -> Any:
    if isinstance(cell, np.ndarray | np.generic) and not isinstance(cell, np.datetime64):
        return float(cell) if isinstance(cell, np.floating) else cell.tolist()
    if isinstance(cell, Real | Decimal):
        return float(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, tuple):
        return list(cell)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _encode_lossless(image: Any) -> bytes:
    from PIL import ImageOps

    image, file = ImageOps.exif_transpose(image), io.BytesIO()
    if image.mode in _PNG_MODES:
        image.save(file, "PNG", compress_level=1)
    elif image.mode.startswith(("I", "F")):  # more than 8 bits
        image.save(file, "TIFF", compression="raw")
    else:
        image.convert("RGBA" if image.has_transparency_data else "RGB").save(file, "PNG", compress_level=1)
    return file.getvalue()


def frame_matrix(frame: Any, columns: list[str], *, same_types: bool) -> np.ndarray | None:
    """These `columns` of a pandas frame as one float64 array, or None unless they are plain numbers.

    With `same_types` they must be float64 already, so that the outputs have the frame's types.
    """
    if not hasattr(frame, "iloc") or not len(frame):
        return None
    if (names := frame.columns.tolist()) != columns:
        if len(set(names)) < len(names) or not set(names).issuperset(columns):
            return None
        frame = frame[columns]
    types = set(frame.dtypes.tolist())
    are_numbers = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in types)
    fits = types == {np.dtype(np.float64)} if same_types else are_numbers
    return frame.to_numpy(np.float64) if fits else None


def rows_matrix(rows: Sequence[Any], columns: list[str]) -> np.ndarray | None:
    """These `columns` of many dicts as one float64 array, or None unless they are plain numbers."""
    if len(columns) > 1 and len(rows) * len(columns) > _FEW_CELLS and set(map(type, rows)) == {dict}:
        with suppress(KeyError, OverflowError):
            cells = reduce(iadd, map(itemgetter(*columns), rows), [])
            if _NUMBER_TYPES.issuperset(map(type, cells)):
                return np.fromiter(cells, np.float64, len(cells)).reshape(len(rows), -1)
    return None


def name_header(data: Any) -> dict[str, str]:
    """For a path, the header that gives its name, by which the service's messages then call it."""
    if not is_path(data):
        return {}
    name = quote(os.fsencode(Path(data).absolute().name))
    return {"content-disposition": f"attachment; filename*=UTF-8''{name}"}


@contextmanager
def as_file(data: Any) -> Iterator[IO[bytes]]:
    """Open training data as one file.

    A file stays as it is. A folder becomes a zip, a frame Parquet, an array .npy, and rows JSON.
    """
    source = Source.from_path(data) if is_path(data) else None
    if source and isinstance(source.content, Path) and source.content.is_file():
        with source.content.open("rb") as file:
            yield file
        return
    with TemporaryFile() as file:
        if source and isinstance(source.content, bytes):  # a pipe
            file.write(source.content)
        elif source:
            with open_images(source) as images, ZipFile(file, "w") as archive:
                for name in images.names:
                    archive.writestr(name, images.read(name))
        elif is_frame(data):
            from pyarrow import parquet

            from ..frames import frame_to_arrow

            parquet.write_table(frame_to_arrow(data), file)
        elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
            np.save(file, data, allow_pickle=False)
        elif isinstance(data, list | tuple | np.ndarray):
            file.write(rows_json(data))
        else:
            raise InvalidInput(
                f"A {type(data).__name__} cannot be uploaded; give a path, an array or a frame."
            )
        yield file
