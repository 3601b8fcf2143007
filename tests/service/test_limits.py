"""The limits on a request's size, memory, place in the queue and time, over REST and gRPC."""

import base64
import gzip
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import grpc
import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

from latentry.api.stubs import latentry_pb2 as pb
from support import samples
from support.messages import nested, request, tensor
from support.raw_http import metric, partial_post, read_response
from support.service import eventually, running_service

pytestmark = pytest.mark.xdist_group("limits")
ROW = {"inputs": samples.readings(1).tolist()}
# Its reply is far more than a socket's buffers hold, so it stays pending for as long as nobody reads it.
LONG_REPLY = "/generate?model=digits&count=100000"


@pytest.fixture(scope="module")
def tight(shared_store):
    """A service with low limits."""
    limits = {
        "body-bytes": 1_000_000,
        "message-bytes": 1_000_000,
        "rows": 50,
        "cells": 640,
        "pixels": 10_000,
        "pending-bytes": 1_000_000,
    }
    with running_service(
        shared_store.objects.location, *(f"--max-{name}={value}" for name, value in limits.items())
    ) as running:
        yield running


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(tight):
    with partial_post(tight, "/encode?model=readings", 10**8) as connection:
        status, reply = read_response(connection)
    assert (status, reply["code"]) == (413, "too_large") and "--max-body-bytes" in reply["error"]


def test_a_body_that_does_not_say_its_size_is_refused_as_it_passes_the_limit(tight):
    assert (
        tight.http.post("/encode?model=readings", content=(b" " * 100_000 for _ in range(20))).status_code
        == 413
    )
    with pytest.raises(grpc.RpcError, match="larger than max"):
        tight.grpc.Encode(request("readings", samples.readings(30_000)))


def test_rows_cells_and_pixels_are_limited_in_every_body(tight):
    def status(path, body, media_type="application/json"):
        return tight.http.post(path, content=body, headers={"Content-Type": media_type}).status_code

    for count, expected in ((50, 200), (51, 413)):
        rows = samples.customers(count)
        assert status("/encode?model=customers", json.dumps({"inputs": samples.records(rows)})) == expected
        assert status("/encode?model=customers", rows.to_csv(), "text/csv") == expected
        assert (
            status("/encode?model=readings", samples.npy(samples.readings(count)), "application/x-npy")
            == expected
        )
        assert status(f"/generate?model=readings&count={count}", b"") == expected
    assert [status(f"/generate?model=digits&count={count}", b"") for count in (10, 11)] == [200, 413]
    images = [samples.png(np.zeros((side, side), np.uint8)) for side in (100, 101)]
    assert [status("/encode?model=digits", image, "image/png") for image in images] == [200, 413]


def test_large_requests_wait_for_memory_while_small_ones_are_served(tight):
    large = json.dumps(ROW).encode() + b" " * 600_000
    with partial_post(tight, "/encode?model=readings", 900_000, b" " * 800_000):
        eventually(lambda: metric(tight, "pending_bytes") >= 800_000)
        refused = tight.http.post("/encode?model=readings", content=large)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert tight.http.post("/encode?model=readings", json=ROW).status_code == 200
    eventually(lambda: metric(tight, "pending_bytes") == 0)
    assert tight.http.post("/encode?model=readings", content=large).status_code == 200


def test_a_full_queue_refuses_at_once_and_a_vanished_client_frees_its_place(shared_store):
    with running_service(shared_store.objects.location, "--max-pending-requests=1") as service:
        with partial_post(service, LONG_REPLY, 0) as connection:
            connection.recv(1)
            refused = service.http.post("/encode?model=readings", json=ROW)
            assert (refused.status_code, refused.json()["code"], refused.headers["retry-after"]) == (
                503,
                "overloaded",
                "1",
            )
            with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                service.grpc.Generate(request("readings"))
        eventually(lambda: metric(service, "pending_requests") == 0)
        assert service.http.post("/encode?model=readings", json=ROW).status_code == 200


def test_clients_that_stop_sending_or_reading_are_dropped_at_the_deadline(shared_store):
    with (
        running_service(shared_store.objects.location, "--request-timeout=1") as service,
        partial_post(service, "/encode?model=readings", 100, b'{"inputs"') as sender,
        partial_post(service, "/encode?model=readings", 100) as silent,
        partial_post(service, LONG_REPLY, 0),
    ):
        assert read_response(sender)[0] == read_response(silent)[0] == 408
        eventually(lambda: metric(service, "requests_total", operation="generate", code="overloaded") == 1)
        assert metric(service, "pending_requests") == metric(service, "pending_bytes") == 0


def test_tables_are_answered_while_images_decode_and_abandoned_decoding_stops(shared_store):
    # Padded, since so many pixels in so few bytes would be refused.
    huge = base64.b64encode(samples.png(np.zeros((5000, 5000), np.uint8)).ljust(250_000)).decode()
    body = json.dumps({"inputs": [huge] * 150}).encode()  # a minute of work for the four
    with running_service(shared_store.objects.location) as service:
        with ExitStack() as callers:
            for _ in range(4):
                callers.enter_context(partial_post(service, "/encode?model=digits", len(body), body))
            table = {"content": samples.customers(5).to_csv(), "headers": {"Content-Type": "text/csv"}}
            assert service.http.post("/encode?model=customers", **table).status_code == 200
            assert metric(service, "pending_requests") == 4
        eventually(lambda: metric(service, "pending_requests") == 0)
        image = {"content": samples.png(samples.digits(1)[0]), "headers": {"Content-Type": "image/png"}}
        assert service.http.post("/encode?model=digits", **image, timeout=30).status_code == 200


@contextmanager
def under_a_gigabyte(service):
    """Kill the service, and fail, if it and its children come to hold more."""
    root, peak, is_over = psutil.Process(service.process.pid), 0, False

    def watch():
        nonlocal peak
        while not is_over and peak < 1e9:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in (root, *root.children(True))))
            time.sleep(0.01)
        if peak >= 1e9:
            for each in (*root.children(True), root):
                each.kill()

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            is_over = True
            watching.result()
            assert 0 < peak < 1e9


def gzipped(head, unit, size):
    """A gzip file that unpacks to `head` and about `size` bytes of `unit`."""
    return gzip.compress(head) + gzip.compress(unit * (2**20 // len(unit))) * (size // 2**20)


def repeated_note(rows):
    """A small Parquet file whose every row holds the same long text."""
    at = np.arange(rows, dtype=np.int32)
    note = pa.DictionaryArray.from_arrays(at * 0, ["a long note " * 600])
    table = pa.table({"x": at % 7 / 2, "y": at % 5, "note": note})
    pyarrow.parquet.write_table(table, file := BytesIO(), store_schema=False)
    return file.getvalue()


@pytest.fixture(scope="module")
def default(tmp_path_factory, shared_store):
    """A service with the default limits, and a store of its own."""
    store = shutil.copytree(shared_store.objects.location, tmp_path_factory.mktemp("limits") / "store")
    with running_service(store) as running:
        yield running


RECORD = json.dumps(samples.records(samples.customers(1))[0]).encode()
BODIES = {
    "gzipped records": lambda: gzipped(b"[", RECORD + b",", 500_000_000),
    "one long line": lambda: gzipped(b"x,y\n", b"1,", 500_000_000),
    "JSON Lines": lambda: (RECORD + b"\n") * (60_000_000 // len(RECORD)),
    "JSON": lambda: b'{"inputs": [%b{}]}' % ((RECORD + b",") * (60_000_000 // len(RECORD))),
    "repeated note": lambda: repeated_note(500_000),
}


@pytest.mark.parametrize("make", BODIES.values(), ids=BODIES)
def test_bodies_that_unpack_to_gigabytes_get_413_even_three_at_once(default, make):
    body, headers = make(), {"Content-Type": "application/octet-stream"}
    with under_a_gigabyte(default), ThreadPoolExecutor(3) as pool:
        sent = [
            pool.submit(default.http.post, "/encode?model=customers", content=body, headers=headers)
            for _ in range(3)
        ]
        assert [reply.result().status_code for reply in sent] == [413] * 3
        if len(body) < 2**25:
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
                default.grpc.Encode(pb.Request(model="customers", inputs=pb.Data(arrow=body)))
    eventually(lambda: metric(default, "pending_bytes") == 0)


def test_uploads_that_unpack_to_gigabytes_are_read_cheaply_or_refused(default):
    book = openpyxl.Workbook()
    for row in [("x", "y"), *((at % 7 / 2, at % 5) for at in range(50))]:
        book.active.append(row)
    book.active["XFD1048576"] = "oops"
    book.save(workbook := BytesIO())
    Image.new("1", (8000, 8000)).save(blank := BytesIO(), "PNG")
    with ZipFile(blanks := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for at in range(5000):
            archive.writestr(f"{at}.png", blank.getvalue())

    with under_a_gigabyte(default):
        files = workbook.getvalue(), repeated_note(500_000), blanks.getvalue()
        sheet, notes, images = (default.http.post("/datasets", content=file) for file in files)
    assert sheet.json()["rows"] == 50 and "XFD1048576" in sheet.json()["notes"][0]
    assert notes.json()["rows"] == 500_000
    assert images.status_code == 413 and "pixels" in images.json()["error"]


def test_what_a_body_unpacks_to_counts_as_pending_memory(shared_store):
    body = gzip.compress(samples.customers(5).assign(note="a" * 400_000).to_csv().encode())
    post = {"content": body, "headers": {"Content-Type": "text/csv"}}
    assert len(body) < 10_000
    with running_service(shared_store.objects.location, "--max-pending-bytes=1000000") as service:
        with partial_post(service, "/encode?model=readings", 900_000, b" " * 500_000):
            eventually(lambda: metric(service, "pending_bytes") >= 500_000)
            assert service.http.post("/encode?model=customers", **post).status_code == 503
        eventually(lambda: metric(service, "pending_bytes") == 0)
        assert service.http.post("/encode?model=customers", **post).status_code == 200


def compressing(service, method):
    """A function that starts a compressed call with a serialised message."""
    return partial(service.channel.unary_unary(method).future, compression=grpc.Compression.Gzip)


MESSAGES = {
    "rows of one blank cell": ("latentry.v1.Latentry/Encode", (2, 3), b"\n\x02\n\x00"),
    "blank columns": ("latentry.v1.Latentry/Encode", (2, 5), b"\n\x02\x1a\x00"),
    "empty files": ("latentry.v1.Latentry/Encode", (2, 4), b"\n\x00"),
    "kept columns": ("latentry.v1.Latentry/Encode", (), b"*\x00"),
    "empty tensors": ("inference.GRPCInferenceService/ModelInfer", (), b'*\x02"\x00'),
    "a job's options": ("latentry.v1.Latentry/SubmitJob", (4,), b"\n\x00"),
}


@pytest.mark.parametrize(("method", "path", "unit"), MESSAGES.values(), ids=MESSAGES)
def test_messages_that_parse_to_gigabytes_are_refused_even_three_at_once(default, method, path, unit):
    content = nested(path, unit * (33_000_000 // len(unit)))
    content = content if "Job" in method else nested((1,), b"customers") + content
    with under_a_gigabyte(default):
        sent = [compressing(default, f"/{method}")(content) for _ in range(3)]
        codes = {reply.code().name for reply in sent}
    assert "RESOURCE_EXHAUSTED" in codes and codes <= {"RESOURCE_EXHAUSTED", "UNAVAILABLE"}
    eventually(lambda: metric(default, "pending_bytes") == 0)


def test_compressed_messages_wait_for_memory_before_they_are_decompressed(default):
    content = pb.Request(model="readings", inputs=pb.Data(tensor=tensor(np.zeros((1, 4_000_000)))))
    with under_a_gigabyte(default):
        sent = [
            compressing(default, "/latentry.v1.Latentry/Encode")(content.SerializeToString())
            for _ in range(40)
        ]
        assert {reply.code().name for reply in sent} <= {"INVALID_ARGUMENT", "UNAVAILABLE"}


def test_refused_messages_are_freed_at_once(default):
    content = nested((1,), b"customers") + nested((2, 3), b"\n\x02\n\x00" * 1_000_000)  # 280 MB once parsed
    with under_a_gigabyte(default):
        for _ in range(8):
            assert "100,000 rows" in compressing(default, "/latentry.v1.Latentry/Encode")(content).details()


@pytest.mark.parametrize("is_stream", [False, True])
def test_abandoned_calls_are_freed(default, is_stream):
    rows = pb.Rows(rows=samples.records(samples.customers(1000))).SerializeToString()
    content = nested((1,), b"customers") + nested((2, 3), rows * 90)
    call = default.channel.stream_stream if is_stream else default.channel.stream_unary
    call = call(f"/latentry.v1.Latentry/{'Stream' * is_stream}Denoise")
    with under_a_gigabyte(default):
        for _ in range(20):
            running = (call if is_stream else call.future)(iter([content]))
            eventually(
                lambda running=running: running.done() or metric(default, "pending_bytes") > 5 * len(content)
            )
            running.cancel()
            eventually(lambda: metric(default, "pending_bytes") == 0)


def test_a_compressed_stream_is_slowed_down_and_not_refused(shared_store):
    asked = request("customers", samples.records(samples.customers(1000)))
    with running_service(shared_store.objects.location, "--max-pending-bytes=25000000") as service:
        replies = service.grpc.StreamEncode(iter([asked] * 150), compression=grpc.Compression.Gzip)
        assert [reply.error.code for reply in replies] == [""] * 150


def test_a_stream_names_a_request_that_it_refuses_unparsed_and_goes_on(default):
    huge = nested((2, 3), b"\n\x02\n\x00" * 5_000_000) + pb.Request(id="huge").SerializeToString()
    small = request("readings", samples.readings(1), id="small").SerializeToString()
    call = default.channel.stream_stream("/latentry.v1.Latentry/StreamEncode", None, pb.Reply.FromString)
    assert [(reply.id, reply.error.code) for reply in call(iter([huge, small]))] == [
        ("huge", "too_large"),
        ("small", ""),
    ]


def test_the_limit_on_a_message_counts_what_it_decompresses_to(tight):
    with pytest.raises(grpc.RpcError, match="limit of 1,000,000 bytes"):
        tight.grpc.Encode(pb.Request(id="a" * 1_000_000), compression=grpc.Compression.Gzip)


def test_nested_values_are_counted_in_row_messages_and_in_bytes_tensors(default):
    lists = [[]] * 600_000
    with pytest.raises(grpc.RpcError, match="500,000 lists and objects"):
        default.grpc.Encode(pb.Request(model="customers", inputs=pb.Data(rows=pb.Rows(rows=[{"a": lists}]))))
    row = json.dumps({"a": lists}).encode()
    tensor = (len(row).to_bytes(4, "little") + row) * 3
    about = {
        "name": "inputs",
        "datatype": "BYTES",
        "shape": [3],
        "parameters": {"binary_data_size": len(tensor)},
    }
    header = json.dumps({"inputs": [about]}).encode()
    reply = default.http.post(
        "/v2/models/customers/infer",
        content=header + tensor,
        headers={"Inference-Header-Content-Length": str(len(header))},
    )
    assert reply.status_code == 413 and "JSON values" in reply.json()["error"]
