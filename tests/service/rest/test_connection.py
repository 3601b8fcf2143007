"""HTTP on a bare socket: pipelining, HTTP/1.0, upgrade offers and endless headers."""

import asyncio
import gc
import json
import socket
import weakref
from contextlib import suppress
from functools import partial
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
import uvicorn
from uvicorn.server import ServerState

from latentry.service.core import Core
from latentry.service.rest.connection import HttpConnection
from latentry.service.rest.fast_path import FastPath
from latentry.service.settings import Settings
from support import samples
from support.raw_http import partial_post, read_response

PATH = "/encode?model=readings"


def rows(count):
    """A JSON body of `count` rows."""
    return json.dumps({"inputs": samples.readings(count).tolist()}).encode()


def posted(body, headers="", path=PATH, version="1.1"):
    """A whole POST, as it goes on the wire."""
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


@pytest.fixture
def connection(service):
    """A socket to a service whose fast path is ready for `PATH`."""
    for _ in range(2):  # until the graph is known to be quick
        service.http.post(PATH, content=rows(1))
    address = urlsplit(service.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        yield connection


async def accept(fast_path, **options):
    """Serve one end of a socket pair in this process. Returns its transport, and the client's socket."""
    config = uvicorn.Config(None, log_config=None, ws="none", interface="asgi3", **options)
    protocol = partial(HttpConnection, fast_path, config=config, server_state=ServerState(), app_state={})
    ours, theirs = socket.socketpair()
    transport, _ = await asyncio.get_running_loop().connect_accepted_socket(protocol, ours)
    return transport, theirs


def replies_until_closed(connection):
    """Each reply on the connection, from its status code on."""
    with connection.makefile("rb") as stream:
        return stream.read().split(b"HTTP/1.1 ")[1:]


def test_pipelined_requests_are_answered_in_order_on_or_off_the_fast_path(connection):
    requests = [
        posted(rows(1)),
        posted(rows(2), "X-Request-Id: mine\r\n"),
        posted(b"{"),
        posted(rows(3)),
        posted(rows(4), "Connection: close\r\n"),
    ]
    connection.sendall(b"".join(requests))
    replies = replies_until_closed(connection)
    bodies = [json.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies]
    assert [len(body.get("codes", ())) for body in bodies] == [1, 2, 0, 3, 4]
    assert b"x-request-id: mine\r\n" in replies[1]


def test_an_http_1_0_client_gets_its_reply_and_then_the_end(connection):
    connection.sendall(posted(rows(1), "Connection: keep-alive\r\n", version="1.0"))
    (reply,) = replies_until_closed(connection)
    assert reply.startswith(b"200") and b"connection: close\r\n" in reply


def test_a_request_that_offers_http_2_keeps_its_body(connection):
    """Java's own client does so by default."""
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    for count in (3, 4):
        connection.sendall(posted(b'{"count": %d}' % count, offer, "/generate?model=readings"))
        assert len(read_response(connection)[1]["outputs"]) == count


def test_a_client_that_expects_to_be_asked_for_its_body_is(service):
    with partial_post(service, PATH, len(rows(1)), headers="Expect: 100-continue\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(rows(1))
        assert read_response(connection)[0] == 200


def test_headers_without_end_are_cut_off(connection):
    with suppress(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nFiller: " + b"a" * 2**20)
    with HTTPResponse(connection) as response:
        response.begin()
        assert response.status == 400


def test_a_client_that_never_ends_its_headers_is_cut_off_however_often_it_sends():
    async def seconds_until_closed():
        transport, theirs = await accept(None, timeout_keep_alive=3)
        with theirs:
            theirs.sendall(b"GET /healthz HTTP/1.1\r\nFiller: ")
            for second in range(1, 10):
                theirs.sendall(b"a")
                await asyncio.sleep(0.001)
                transport.get_protocol().tick()
                if transport.is_closing():
                    await asyncio.sleep(0)
                    return second
        return None

    assert asyncio.run(seconds_until_closed()) == 4


def test_a_body_that_is_abandoned_on_the_fast_path_is_freed_with_no_garbage_collection(tmp_path):
    """The service seldom collects old objects, and a kept-alive connection is one."""
    fast_path = FastPath(Core(Settings(store=str(tmp_path), device="cpu")))

    async def abandon():
        transport, theirs = await accept(fast_path)
        served = weakref.ref(transport.get_protocol())
        with theirs:
            theirs.sendall(posted(rows(10))[:-1])
        while transport.get_protocol():
            await asyncio.sleep(0.001)
        return served

    gc.disable()
    try:
        assert asyncio.run(abandon())() is None
    finally:
        gc.enable()
