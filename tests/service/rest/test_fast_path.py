"""Short requests that arrive together get what each would get through ASGI."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from support import samples
from support.raw_http import metric, post_concurrently

NPY = "Content-Type: application/x-npy\r\nAccept: application/x-npy\r\n"


def dumped(**fields):
    """A JSON body with these fields."""
    return json.dumps(fields).encode()


def alone(service, path, body):
    """The reply through ASGI, which a body of unstated length always takes."""
    return service.http.post(path, content=iter([body])).json()


def pairs(rows):
    """A body for each two rows."""
    return [dumped(inputs=rows[at : at + 2]) for at in range(0, len(rows), 2)]


@pytest.mark.parametrize(
    "path", ["encode?", "reconstruct?explain&", "score?", "cluster?soft&", "denoise?only_missing&"]
)
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("readings", samples.readings(24).tolist()),
        ("digits", samples.digits(8).tolist()),
        ("customers&keep=region", samples.records(samples.customers(26))),
    ],
)
def test_each_client_gets_what_the_asgi_app_gives(service, path, model, rows):
    url, bodies = f"/{path}model={model}", pairs(rows)
    expected = [alone(service, url, body) for body in bodies]
    for (_, reply), right in zip(post_concurrently(service, url, bodies), expected, strict=True):
        assert list(reply.items())[:3] == list(right.items())[:3] and list(reply) == list(right)
        for field in list(right)[3:]:
            given, wanted = (np.array(each[field]) for each in (reply, right))
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(given, wanted, rtol=1e-4, atol=1e-3, strict=True)
            else:
                tables = (pd.DataFrame(each[field]) for each in (reply, right))
                pd.testing.assert_frame_equal(*tables, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "rows"),
    [("readings", samples.readings(12)), ("digits", samples.digits(1600).repeat(2, axis=0).astype(float))],
    ids=["short", "too long to share a run"],
)
def test_arrays_come_back_as_arrays(service, shared_store, model, rows):
    url, bodies = f"/encode?model={model}", [samples.npy(part) for part in np.split(rows, 4)]
    alone(service, url, dumped(inputs=rows[: len(rows) // 4].tolist()))
    replies = post_concurrently(service, url, bodies, NPY, lambda reply: io.BytesIO(reply.read()))
    codes = np.concatenate([np.load(reply) for _, reply in replies])
    np.testing.assert_allclose(codes, shared_store.load(model).encode(rows), atol=1e-4)


@pytest.mark.parametrize("path", ["encode?keep=plan&", "denoise?only_missing&", "generate?seed=1&"])
def test_clean_untidy_and_wrong_csv_bodies_each_get_what_the_asgi_app_gives(service, path):
    url, headers = f"/{path}model=customers", {"Content-Type": "text/csv"}
    changes = [{}, {"age": 30}, {"plan": "secret"}, {"age": "old"}, {"age": 1e39}]
    bodies = [pd.DataFrame([samples.CUSTOMER | each]).to_csv(index=False).encode() for each in changes]
    bodies += [b"A title\n\n" + bodies[0], b""]
    expected = [service.http.post(url, content=iter([body]), headers=headers) for body in bodies]
    assert [right.status_code for right in expected[:5]] == [200, 200, 200, 422, 422]
    replies = post_concurrently(service, url, bodies, "Content-Type: text/csv\r\n")
    for (status, reply), right in zip(replies, expected, strict=True):
        assert (status, list(reply)) == (right.status_code, list(right.json()))
        for field, wanted in right.json().items():
            if field in ("codes", "outputs"):
                pd.testing.assert_frame_equal(pd.DataFrame(reply[field]), pd.DataFrame(wanted), atol=1e-3)
            else:
                assert reply[field] == wanted


def test_one_bad_request_among_fifteen_good_ones_is_one_error(service):
    rows = samples.readings(16)
    rows[7, 1] = 1e39
    bodies = [dumped(inputs=[row]) for row in rows.tolist()]
    alone(service, "/encode?model=readings", bodies[0])
    before = metric(service, "requests_total", model="readings", operation="encode", code="ok")
    replies = post_concurrently(service, "/encode?model=readings", bodies)
    assert [status for status, _ in replies] == [200] * 7 + [422] + [200] * 8
    assert replies[7][1]["error"].startswith("Row 0, ")
    assert metric(service, "requests_total", model="readings", operation="encode", code="ok") == before + 15


def test_a_warning_reaches_only_the_client_whose_cell_it_quotes(service):
    bodies = [dumped(model="customers", inputs=[samples.CUSTOMER])] * 7
    bodies[2] = dumped(model="customers", inputs=[samples.CUSTOMER | {"plan": "secret"}])
    expected = alone(service, "/encode", bodies[2])["warnings"]
    assert "secret" in expected[0]
    warnings = [reply["warnings"] for _, reply in post_concurrently(service, "/encode", bodies)]
    assert warnings == [[], [], expected, [], [], [], []]


@pytest.mark.parametrize("model", ["customers", "digits"])
def test_a_seed_gives_the_same_rows_to_the_last_bit_in_any_batch(service, shared_store, model):
    path, seeds = f"/generate?model={model}", [*range(9), None, None]
    bodies = [dumped(count=2, seed=seed) for seed in seeds]
    expected = [alone(service, path, body)["outputs"] for body in bodies[:9]]
    *seeded, one, other = (reply["outputs"] for _, reply in post_concurrently(service, path, bodies))
    assert seeded == expected and one != other


def test_true_is_not_taken_for_a_count_of_one_that_was_asked_before(service):
    bodies = [dumped(model="readings", count=count) for count in (1, True)]
    assert [service.http.post("/generate", content=body).status_code for body in bodies] == [200, 422]
