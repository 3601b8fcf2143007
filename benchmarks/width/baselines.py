"""The fastest libraries parsing and writing each format alone, with no validation and no model."""

import io
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import partial
from typing import Any

import kornia_rs
import numpy as np
import orjson
import polars as pl
import pyarrow as pa
import simdjson
from PIL import Image
from pyarrow import csv, parquet

from .samples import IMAGE_SHAPE
from .workload import Alternatives, to_bytes

dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def json_parse(rows: Any) -> Alternatives:
    """Parse the JSON of `rows` into usable values: Python's, a buffer of numbers, or a frame."""
    text, parser = dumps(rows), simdjson.Parser()
    ways = [partial(orjson.loads, text)]
    if isinstance(rows, np.ndarray):
        ways.append(lambda: parser.parse(text).as_buffer(of_type="d"))
    elif isinstance(rows[0], dict):
        ways.append(partial(pl.read_json, text, schema=pl.read_json(text, infer_schema_length=None).schema))
    return ways


def json_write(entries: list[Any]) -> Alternatives:
    """Write a field of a reply, from whichever values are quickest. Making those values is not counted."""
    if isinstance(entries[0], dict):
        return [partial(dumps, entries), pl.DataFrame(entries, infer_schema_length=None).write_json]
    with suppress(ValueError):
        if (numbers := np.array(entries)).dtype.kind in "if":
            return [partial(dumps, _narrowed(numbers))]
    return [partial(dumps, entries)]


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    """`numbers` as float32, which is quicker to write, if that gives the same text."""
    first = numbers.ravel()[:100]
    return numbers.astype(np.float32) if dumps(first.astype(np.float32)) == dumps(first) else numbers


def csv_parse(text: bytes) -> Alternatives:
    """Parse a CSV body."""
    return [lambda: csv.read_csv(pa.BufferReader(text)), partial(pl.read_csv, text)]


def csv_write(text: bytes) -> Alternatives:
    """Write the table that `text` holds as CSV."""
    table = csv.read_csv(pa.BufferReader(text))
    table = pa.table(
        [_narrowed(cells.to_numpy()) if cells.type == pa.float64() else cells for cells in table.columns],
        table.column_names,
    )
    return [
        partial(to_bytes, partial(csv.write_csv, table)),
        partial(to_bytes, pl.DataFrame(table).write_csv),
    ]


def parquet_parse(content: bytes) -> Alternatives:
    """Parse a Parquet file."""
    return [lambda: parquet.ParquetFile(pa.BufferReader(content)).read(), partial(pl.read_parquet, content)]


def parquet_write(table: pa.Table) -> Alternatives:
    """Write a Parquet file."""
    return [
        partial(to_bytes, partial(parquet.write_table, table, use_dictionary=False)),
        partial(to_bytes, partial(pl.DataFrame(table).write_parquet, compression="snappy")),
    ]


def png_parse(files: list[Any]) -> Alternatives:
    """Decode PNG files, which are bytes or base64."""
    unwrap = b64decode if isinstance(files[0], str) else bytes
    size, decode = IMAGE_SHAPE[:2], kornia_rs.io.decode_image_png_u8
    return [
        lambda: [np.asarray(Image.open(io.BytesIO(unwrap(file)), formats=["PNG"])) for file in files],
        lambda: [decode(unwrap(file), size, "rgb") for file in files],
    ]


def png_write(files: list[Any]) -> Alternatives:
    """Encode the images of those files again, in the same form."""
    wrap, images = b64encode if isinstance(files[0], str) else bytes, png_parse(files)[0]()
    saves = [partial(Image.fromarray(pixels).save, format="PNG", compress_level=1) for pixels in images]
    made = list(map(kornia_rs.image.Image, images))
    return [
        lambda: [wrap(to_bytes(save)) for save in saves],
        lambda: [wrap(image.encode("png", compress_level=1)) for image in made],
    ]
