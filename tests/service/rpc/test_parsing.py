"""The bound on what a gRPC message parses to, against what protobuf really takes."""

import gzip
import random
import subprocess
import sys
import zlib

import numpy as np
import pytest

from latentry.api.errors import BadRequest, TooLarge
from latentry.api.stubs import latentry_pb2 as pb
from latentry.service.rpc.parsing import PARSED_BYTES, decompress, parsing_overhead, text_field
from support import samples
from support.messages import columns, nested, request

MEASURE = """
import sys, psutil
from latentry.api.stubs.latentry_pb2 import Request
content, used = sys.stdin.buffer.read(), lambda: psutil.Process().memory_info().rss
before, message = used(), Request.FromString(content)
print(used() - before)
"""
ROWS, COLUMNS, FILES, TENSOR = (2, 3), (2, 5), (2, 4), (2, 1)
DENSEST = {
    "rows of one blank cell": (ROWS, nested((1, 1), b"")),
    "rows of one cell with a value": (ROWS, nested((1, 1, 2), b"")),
    "objects in objects": (ROWS, nested((1, *(1, 2, 5) * 15), b"")),
    "lists in lists": (ROWS, nested((1, 1, 2, *(6, 1) * 20), b"")),
    "padded tags": (ROWS, b"\x8a\x00\x03\x8a\x00\x00"),
    "columns": (COLUMNS, nested((1, 3), b"")),
    "texts": ((*COLUMNS, 1), nested((3,), b"")),
    "files": (FILES, nested((1,), b"")),
    "a shape": ((*TENSOR, 2), b"\x01"),
    "kept columns": ((), nested((5,), b"")),
}


@pytest.mark.parametrize(("path", "unit"), DENSEST.values(), ids=DENSEST)
def test_protobuf_takes_little_more_than_the_bound_for_the_densest_messages(path, unit):
    content = nested(path, unit * (2**21 // len(unit)))
    taken = int(subprocess.run([sys.executable, "-c", MEASURE], input=content, capture_output=True).stdout)
    assert 5 * len(content) < taken < 1.25 * (len(content) + parsing_overhead(pb.Request, content))


def test_ordinary_messages_are_far_from_the_limit():
    frame, noise = samples.customers(3000), np.random.default_rng(0)
    texts = {name: list(map(str, cells)) for name, cells in frame.items()}
    for inputs, most in [
        (samples.records(frame), 0.9 * PARSED_BYTES.per_byte),
        (columns(**texts), 6),
        (pb.Data(files=pb.Files(files=[noise.bytes(500) for _ in range(1000)])), 0.5),
        (np.full((1000, 100), 10, np.uint8), 0.01),
    ]:
        content = request("model", inputs).SerializeToString()
        assert parsing_overhead(pb.Request, content) < most * len(content)


def test_damaged_messages_are_measured_and_searched_without_an_error():
    chance, whole = random.Random(0), request("model", columns(a=[1.0], b=["x"]), id="the id")
    content = whole.SerializeToString()
    assert text_field(content, pb.Request.ID_FIELD_NUMBER) == "the id"
    for _ in range(2000):
        damaged = bytes(chance.choice([byte] * 9 + [chance.randrange(256), 255]) for byte in content)
        damaged = damaged[: chance.randrange(len(damaged))]
        assert 0 <= parsing_overhead(pb.Request, damaged) <= 140 * len(damaged)
        assert len(text_field(damaged, pb.Request.ID_FIELD_NUMBER)) <= len(damaged)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
@pytest.mark.parametrize("size", [0, 1, 2**14, 3 * 2**14, 300_000])
def test_a_message_is_decompressed_whole_up_to_its_limit(compress, size):
    for content in (bytes(size), random.Random(0).randbytes(size)):
        held, packed = [], compress(content)
        assert decompress(packed, size, held.append) == content and sum(held) == size
        with pytest.raises(TooLarge):
            decompress(compress(content + b"!"), size)
        with pytest.raises(BadRequest, match="cut short"):
            decompress(packed[:-1], size)
