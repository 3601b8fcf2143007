import base64
import json
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from support import samples
from support.messages import request
from support.service import eventually, running_service
from support.wire import begun, metric, reply_on

pytestmark = pytest.mark.xdist_group("limits")
ROW = {"inputs": samples.readings(1).tolist()}
# Its reply is far more than a socket's buffers hold, so it stays pending for as long as nobody reads it.
LONG_REPLY = "/generate?model=digits&count=100000"


@pytest.fixture(scope="module")
def tight(stocked):
    limits = {
        "body-bytes": 1_000_000,
        "message-bytes": 1_000_000,
        "rows": 50,
        "cells": 640,
        "pixels": 10_000,
        "pending-bytes": 1_000_000,
    }
    with running_service(
        stocked.objects.location, *(f"--max-{name}={value}" for name, value in limits.items())
    ) as running:
        yield running


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(tight):
    with begun(tight, "/encode?model=readings", 10**8) as connection:
        status, reply = reply_on(connection)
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
    with begun(tight, "/encode?model=readings", 900_000, b" " * 800_000):
        eventually(lambda: metric(tight, "pending_bytes") >= 800_000)
        refused = tight.http.post("/encode?model=readings", content=large)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert tight.http.post("/encode?model=readings", json=ROW).status_code == 200
    eventually(lambda: metric(tight, "pending_bytes") == 0)
    assert tight.http.post("/encode?model=readings", content=large).status_code == 200


def test_a_full_queue_refuses_at_once_and_a_vanished_caller_frees_its_place(stocked):
    with running_service(stocked.objects.location, "--max-pending-requests=1") as service:
        with begun(service, LONG_REPLY, 0) as connection:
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


def test_callers_that_stop_sending_or_reading_are_dropped_at_the_deadline(stocked):
    with (
        running_service(stocked.objects.location, "--request-timeout=1") as service,
        begun(service, "/encode?model=readings", 100, b'{"inputs"') as sender,
        begun(service, "/encode?model=readings", 100) as silent,
        begun(service, LONG_REPLY, 0),
    ):
        assert reply_on(sender)[0] == reply_on(silent)[0] == 408
        eventually(lambda: metric(service, "requests_total", operation="generate", code="overloaded") == 1)
        assert metric(service, "pending_requests") == metric(service, "pending_bytes") == 0


def test_tables_are_answered_while_images_decode_and_abandoned_decoding_stops(stocked):
    huge = base64.b64encode(samples.png(np.zeros((5000, 5000), np.uint8))).decode()
    body = json.dumps({"inputs": [huge] * 1000}).encode()  # minutes of work
    with running_service(stocked.objects.location) as service:
        with ExitStack() as callers:
            for _ in range(4):
                callers.enter_context(begun(service, "/encode?model=digits", len(body), body))
            table = {"content": samples.customers(5).to_csv(), "headers": {"Content-Type": "text/csv"}}
            assert service.http.post("/encode?model=customers", **table).status_code == 200
            assert metric(service, "pending_requests") == 4
        eventually(lambda: metric(service, "pending_requests") == 0)
        image = {"content": samples.png(samples.digits(1)[0]), "headers": {"Content-Type": "image/png"}}
        assert service.http.post("/encode?model=digits", **image, timeout=30).status_code == 200
