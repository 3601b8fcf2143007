"""What HTTP promises on every route: half-closed callers, compressed bodies, 405s and documented errors."""

import asyncio
import gzip
import json
import socket
import struct
import zlib
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st

from latentry.api.errors import BadRequest
from latentry.models import Store
from latentry.service.rest.content_encoding import decode_body
from support import samples
from support.raw_http import metric, partial_post, read_response
from support.service import eventually, running_service
from support.stores import republish

pytestmark = pytest.mark.xdist_group("http")
PATH = "/encode?model=readings"
ROW = json.dumps({"inputs": samples.readings(1).tolist()}).encode()
TABLE = samples.customers(50).to_csv(index=False).encode()
GZIP = {"Content-Encoding": "gzip"}
LIMIT = 3_000_000


@pytest.fixture(scope="module")
def own(shared_store, tmp_path_factory):
    """A service whose store may be changed."""
    store = Store(tmp_path_factory.mktemp("http"))
    for name in shared_store.names():
        store.promote(name, republish(shared_store, name, store).version)
    limits = f"--max-body-bytes={LIMIT}", f"--max-dataset-bytes={LIMIT}"
    with running_service(store.objects.location, *limits) as service:
        yield service


def message(line, body=b"", headers="", version="1.1"):
    """A whole request, as it goes on the wire."""
    head = f"{line} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


@contextmanager
def half_closed(service, sent):
    """A connection whose client has sent `sent`, and shut down its sending side."""
    address = urlsplit(service.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        yield connection


def all_sent_back(service, sent):
    """Everything that the service sends on a half-closed connection."""
    with half_closed(service, sent) as connection, connection.makefile("rb") as stream:
        return stream.read()


def held_reader(service):
    """The child process that reads an upload, suspended, so that the read takes as long as a test needs."""
    (reader,) = eventually(psutil.Process(service.process.pid).children)
    eventually(lambda: reader.cmdline() != reader.parent().cmdline())  # until then its parent waits for it
    reader.suspend()
    return reader


@pytest.mark.parametrize("version", ["1.1", "1.0"])
@pytest.mark.parametrize(
    ("line", "body", "headers", "status"),
    [
        (f"POST {PATH}", ROW, "", 200),
        (f"POST {PATH}", ROW + b" " * 2_000_000, "", 200),
        (f"POST {PATH}", ROW, "Expect: 100-continue\r\n", 200),
        (f"POST {PATH}", b"{", "", 400),
        ("POST /encode?model=customers", TABLE, "Content-Type: text/csv\r\n", 200),
        ("POST /generate?model=digits&count=5000", b"", "", 200),
        ("POST /datasets", TABLE, "", 200),
        ("GET /models", b"", "", 200),
        ("GET /jobs/absent", b"", "", 404),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_half_closed_client_gets_its_reply(own, line, body, headers, status, version):
    with half_closed(own, message(line, body, headers, version)) as connection:
        seen, reply = read_response(connection)
    assert seen == status and reply


def test_a_half_closed_client_gets_every_pipelined_reply_and_then_the_end(own):
    whole = message(f"POST {PATH}", ROW) + message("GET /models") + message(f"POST {PATH}", ROW)
    for rest in (b"", b"GET /heal", message(f"POST {PATH}", ROW)[:-5]):
        assert all_sent_back(own, whole + rest).count(b"HTTP/1.1 200 OK\r\n") == 3
        assert all_sent_back(own, rest) == b""


@pytest.mark.parametrize(("body", "status"), [(TABLE, b"200"), (b"\0" * 99, b"400")], ids=["table", "junk"])
def test_a_slow_reply_reaches_a_half_closed_client_unchanged(own, body, status):
    with half_closed(own, message("POST /datasets", body)) as connection, connection.makefile("rb") as stream:
        reader = held_reader(own)
        start = stream.read(2)
        reader.resume()
        head, _, reply = (start + stream.read()).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 " + status) and json.loads(reply)


@pytest.mark.parametrize("leaving", ["close", "reset", "half-close and close later"])
def test_the_read_of_an_upload_stops_when_its_sender_has_gone(own, leaving):
    with partial_post(own, "/datasets", len(TABLE), TABLE) as connection:
        reader = held_reader(own)
        if leaving == "reset":
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif leaving != "close":
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) and reader.is_running()
    eventually(lambda: not reader.is_running())


@pytest.mark.parametrize(
    ("path", "body", "media_type"),
    [
        (PATH, ROW, "application/json"),
        (PATH, json.dumps({"inputs": samples.readings(20_000).tolist()}).encode(), "application/json"),
        (PATH, samples.npy(samples.readings(3)), "application/x-npy"),
        ("/encode?model=customers", TABLE, "text/csv"),
        ("/layout?model=customers", TABLE, "text/csv"),
        ("/datasets", TABLE, "text/csv"),
        ("/models/readings/promote", b'{"version": 1}', "application/json"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_in_gzip_is_answered_as_the_plain_one_and_other_encodings_are_refused(
    own, path, body, media_type
):
    def post(content, encoding):
        return own.http.post(
            path, content=content, headers={"Content-Type": media_type, "Content-Encoding": encoding}
        )

    packed = gzip.compress(body)
    unpacked, plain = (
        post(*sent).raise_for_status().json() for sent in ((packed, "GZip"), (body, "identity"))
    )
    assert unpacked | {"created": None} == plain | {"created": None}
    assert post(body, "UTF-8").status_code == 200
    for encoding in ("br", "deflate", "gzip, gzip"):
        refusal = post(packed, encoding)
        assert refusal.status_code == 415 and encoding in refusal.json()["error"]
    for wrong in (body, packed[:-1], packed + b"junk"):
        refusal = post(wrong, "gzip")
        assert refusal.status_code == 400 and "gzip" in refusal.json()["error"]


def test_tritons_client_may_compress(own):
    rows = triton.InferInput("inputs", [2, 5], "FP64")
    rows.set_data_from_numpy(samples.readings(2).astype(np.float64))
    with triton.InferenceServerClient(urlsplit(own.url).netloc) as client:
        plain, packed = (
            client.infer("readings", [rows], request_compression_algorithm=how) for how in (None, "gzip")
        )
    assert np.array_equal(plain.as_numpy("codes"), packed.as_numpy("codes"))


@pytest.mark.parametrize("path", [PATH, "/v2/models/readings/infer", "/datasets", "/jobs"])
def test_the_limits_count_what_is_unpacked(own, path):
    gigabyte = gzip.compress(b" " * 2**24) * 64
    assert own.http.post(path, content=gigabyte[: 2**19], headers=GZIP).json()["code"] == "too_large"
    nothing = (gzip.compress(b"") * 10_000 for _ in range(10))
    assert "longer than its content" in own.http.post(path, content=nothing, headers=GZIP).text
    assert metric(own, "pending_bytes") == 0


def test_a_body_may_unpack_to_just_the_limit(own):
    for size, status in ((LIMIT, 200), (LIMIT + 1, 413)):
        assert own.http.post(PATH, content=gzip.compress(ROW.ljust(size)), headers=GZIP).status_code == status


@settings(max_examples=60)
@given(
    members=st.lists(st.tuples(st.binary(max_size=40), st.sampled_from([1, 2**16, 2**16 + 1])), max_size=3),
    piece=st.integers(1, 5000),
    cut=st.booleans(),
)
def test_gzip_is_unpacked_in_bounded_steps_however_it_is_split(members, piece, cut):
    contents = [part * times for part, times in members]
    packed = b"".join(zlib.compress(content, wbits=31) for content in contents)
    packed = packed[: len(packed) - cut]
    pieces = [packed[at : at + piece] for at in range(0, len(packed), piece)] or [b""]

    async def receive():
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

    async def unpack():
        plain = decode_body(receive, b"gzip")
        messages = [await plain()]
        while messages[-1]["more_body"]:
            messages.append(await plain())
        return [each["body"] for each in messages]

    if cut and members:
        with pytest.raises(BadRequest, match="cut short"):
            asyncio.run(unpack())
    else:
        steps = asyncio.run(unpack())
        assert b"".join(steps) == b"".join(contents) and max(map(len, steps)) <= 2**20


def routes(service):
    """Each path of the OpenAPI document, with its routes by method."""
    for template, methods in service.http.get("/openapi.json").json()["paths"].items():
        yield template, {method.upper(): route for method, route in methods.items()}


def test_every_405_lists_just_the_methods_that_work(own):
    for template, methods in [*routes(own), ("/", {"GET"}), ("/openapi.json", {"GET"})]:
        path = template.format(name="absent", id="absent", version=1)
        replies = {
            verb: own.http.request(verb, path) for verb in ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
        }
        taken = {verb for verb, reply in replies.items() if reply.status_code != 405}
        assert set(methods) <= taken and "PUT" not in taken, path
        for verb in replies.keys() - taken:
            assert set(replies[verb].headers["allow"].split(", ")) == taken, (verb, path)


def test_openapi_lists_every_refusal_that_a_route_gives(own):
    dataset = own.http.post("/datasets", content=TABLE).json()["id"]
    bodies = [
        b"",
        b"{",
        b"{}",
        b'{"version": 9}',
        json.dumps({"model": "new", "dataset": "0" * len(dataset)}),
    ]
    seen = set()
    for template, methods in routes(own):
        for method, route in methods.items():
            for name in ("absent", "-") if method == "DELETE" else ("absent", "-", "readings"):
                path = template.format(name=name, id=name, version=1)
                for body in bodies if method == "POST" else [b""] * (not path.endswith("readings/report")):
                    reply = own.http.request(method, path, params={"model": name}, content=body)
                    assert str(reply.status_code) in route["responses"], (method, path, reply.text)
                    seen.add(reply.status_code)
    assert seen >= {400, 404, 409, 422}
    document = own.http.get("/openapi.json")
    assert "ValidationError" not in document.text
    assert set(document.json()["components"]["schemas"]["Error"]["required"]) == set(
        own.http.get("/x").json()
    )


def test_an_upload_in_gzip_cannot_become_a_file_that_is_huge_for_what_was_sent(service):
    packed = gzip.compress(b"a,b\n" + b"1,2\n" * 2**25, compresslevel=1)

    reply = service.http.post("/datasets", content=packed, headers={"Content-Encoding": "gzip"})

    assert reply.status_code == 413 and "send the .gz file itself" in reply.json()["error"]
