"""Request bodies that are small as sent and huge once unpacked. The tables fit the model `mixed`."""

import gzip
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from latentry.api.stubs import latentry_pb2 as pb
from latentry.service.rpc.framing import field

from ..synthetic import mixed_table


def gzipped(head: bytes, unit: bytes, size: int, tail: bytes = b"") -> bytes:
    """A gzip stream of `head`, `unit` repeated for about `size` bytes, and `tail`."""
    step = unit * max(2**20 // len(unit), 1)
    return gzip.compress(head) + gzip.compress(step) * (size // len(step)) + gzip.compress(tail)


def _records() -> list[bytes]:
    return mixed_table(1000).to_json(orient="records", lines=True).encode().splitlines()


def gzipped_records() -> bytes:
    """A gzipped JSON array of 215 MB."""
    return gzipped(b"[", b",".join([*_records(), b""]), 215_000_000, _records()[0] + b"]")


def one_long_line() -> bytes:
    """A gzipped CSV file with one line of 500 MB."""
    return gzipped(b"x,y\n", b"1,", 500_000_000)


def empty_lines() -> bytes:
    """A gzipped CSV file of ten rows and 500 MB of newlines."""
    return gzipped(mixed_table(10).to_csv(index=False).encode(), b"\n", 500_000_000)


def bare_separators() -> bytes:
    """A gzipped CSV file of 50 rows and 300 MB of commas."""
    return gzipped(mixed_table(50).to_csv(index=False).encode(), b"," * 19_000 + b"\n", 300_000_000)


def blank_rows_message() -> bytes:
    """A gRPC request whose every row has one nameless cell, at four bytes a row."""
    rows = field(pb.Data.ROWS_FIELD_NUMBER, [b"\n\x02\n\x00" * 8_000_000])
    return pb.Request(model="mixed").SerializeToString() + b"".join(
        field(pb.Request.INPUTS_FIELD_NUMBER, rows)
    )


def json_lines() -> bytes:
    """60 MB of JSON Lines."""
    lines = b"\n".join([*_records(), b""])
    return lines * (60_000_000 // len(lines))


def json_array() -> bytes:
    """The same rows as one JSON array."""
    return b"[%b]" % json_lines().strip().replace(b"\n", b",")


def gzipped_request() -> bytes:
    """A JSON request of 2 GB, for `Content-Encoding: gzip`."""
    return gzipped(b'{"inputs":[', b"[0,0],", 2_000_000_000, b"[0,0]]}")


def repeated_note(rows: int) -> bytes:
    """Parquet with 7 kB of text in every row."""
    first = np.zeros(rows, np.int32)
    table = pa.Table.from_pandas(mixed_table(2)).take(np.arange(rows) * 2 // rows)
    table = table.append_column("note", pa.DictionaryArray.from_arrays(first, ["a long note " * 600]))
    pyarrow.parquet.write_table(table, file := BytesIO(), store_schema=False, compression="zstd")
    return file.getvalue()


def stray_cell(place: str) -> bytes:
    """A workbook with a table of 300 rows, and one more cell at `place`."""
    table, book = mixed_table(300), openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in [list(table), *table.astype(object).where(table.notna(), None).to_numpy().tolist()]:
        sheet.append(row)
    sheet[place] = "stray"
    book.save(file := BytesIO())
    return file.getvalue()


def blank_png(mode: str, side: int) -> bytes:
    """A black square in a Pillow `mode`."""
    Image.new(mode, (side, side)).save(file := BytesIO(), "PNG")
    return file.getvalue()


def blank_images() -> bytes:
    """A zip of 5,000 blank PNG files of 64,000,000 pixels each."""
    image = blank_png("L", 8000)
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for at in range(5000):
            archive.writestr(f"{at}.png", image)
    return file.getvalue()
