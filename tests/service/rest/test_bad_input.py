"""A wrong REST request gets a 4xx that names the place and the fix."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import samples
from support.samples import CUSTOMER, npy, png

ROW = [50, 50, 50, 50, 50]
DIGIT = samples.digits(1)


def assert_error(reply, status, *words):
    """Check that `reply` is a one-line error with this status and these words."""
    assert reply.status_code == status, reply.text
    assert reply.json().keys() == {"error", "code"} and "\n" not in reply.json()["error"]
    for word in words:
        assert word in reply.json()["error"]


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        ("readings", [], ["no rows"]),
        ("readings", [[]], ["Row 0", "5"]),
        ("readings", [ROW[:4]], ["4", "5"]),
        ("readings", [ROW, ROW[:4], [*ROW, 1]], ["Row 1"]),
        ("readings", [ROW, [50, "much", 50, 50, 50]], ["Row 1", "column_2", "much"]),
        ("readings", [[50, True, 50, 50, 50]], ["Row 0", "column_2"]),
        ("readings", [[50, [50], 50, 50, 50]], ["Row 0", "column_2"]),
        ("readings", [ROW, [50, 50, 1e39, 50, 50]], ["Row 1", "column_3"]),
        ("readings", [ROW, [50, 50, float("nan"), 50, 50]], ["Row 1", "column 2", "null"]),
        ("readings", [[float("-inf"), 50, 50, 50, 50]], ["Row 0", "column 0"]),
        ("readings", [ROW] * 40_000 + [[1e39] * 5], ["Row 40000"]),
        ("readings", [[1e39] * 5] + [ROW] * 40_000 + [["much"] * 5], ["Row 0"]),  # the first of two
        ("readings", ROW, ["Row 0"]),
        ("readings", "rows", ["list of rows"]),
        ("customers", CUSTOMER, ["list of rows"]),
        (
            "customers",
            [{"agee" if k == "age" else k: v for k, v in CUSTOMER.items()}],
            ["'age'", "did you mean"],
        ),
        ("customers", [CUSTOMER | {"joined": "soon"}], ["Row 0", "'joined'"]),
        ("customers", [CUSTOMER] * 6000 + [CUSTOMER | {"age": "old"}], ["Row 6000", "'age'"]),
        ("digits", (DIGIT / 255).tolist(), ["Row 0", "0 to 255"]),
        ("digits", [DIGIT[0].tolist(), (DIGIT[0] * 1e39).tolist()], ["Row 1"]),
        ("digits", DIGIT[:, :7].tolist(), ["8"]),
        ("digits", DIGIT.reshape(1, 4, 16).tolist(), ["8"]),
        ("digits", ["/etc/hostname"], ["Row 0"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rows_that_do_not_fit_get_a_422_that_names_the_place(service, model, inputs, words):
    assert_error(
        service.http.post(f"/denoise?model={model}", content=json.dumps({"inputs": inputs})), 422, *words
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/encode", {"inputs": [ROW]}, 422, ["model=NAME"]),
        ("/encode", {"inputs": [ROW], "model": 3}, 422, ["model=NAME"]),
        ("/encode?model=reading", {"inputs": [ROW]}, 404, ["did you mean 'readings'"]),
        ("/encode?model=readings@7", {"inputs": [ROW]}, 404, ["no version 7"]),
        ("/encode?model=../x", {"inputs": [ROW]}, 422, ["not a valid"]),
        ("/encode?model=digits", {"inputs": [ROW], "model": "readings"}, 422, ["give it once"]),
        ("/encode?model=readings", {}, 422, ["'inputs'"]),
        ("/encode?model=readings", {"input": [ROW]}, 422, ["did you mean 'inputs'"]),
        ("/encode?model=readings", [ROW], 422, ['{"inputs"']),
        ("/cluster?model=readings&sotf=1", {"inputs": [ROW]}, 422, ["did you mean 'soft'"]),
        ("/cluster?model=readings&soft=maybe", {"inputs": [ROW]}, 422, ["'soft'", "maybe"]),
        ("/cluster?model=customers&keep=id", {"inputs": [CUSTOMER]}, 422, ["'id'"]),
        ("/generate?model=readings", {"code": [[1, 2]]}, 422, ["did you mean 'codes'"]),
        ("/encode?model=readings&inputs=1", {}, 422, ["JSON body"]),
        ("/generate?model=readings&count=0", {}, 422, ["'count'"]),
        ("/generate?model=readings&count=1000000000000", {}, 413, ["100,000 rows"]),
        ("/generate?model=readings", {"seed": -1}, 422, ["'seed'"]),
        ("/generate?model=readings", {"condition": "a"}, 422, ["condition=COLUMN"]),
        ("/generate?model=readings", {"codes": [[1, 2, 3]]}, 422, ["rows of 2 numbers"]),
        ("/generate?model=readings", {"codes": []}, 422, ["rows of 2 numbers"]),
        ("/encdoe", {}, 404, ["did you mean '/encode'"]),
        ("/models", {}, 405, ["POST"]),
        ("/models/readings/promote", {"version": "two"}, 422, ["'version'"]),
        ("/models/readings/promote", {"version": 9}, 404, ["no version 9"]),
        ("/models/readings/rollback", {}, 409, ["nothing before"]),
    ],
)
def test_a_wrong_request_is_told_the_fix(service, path, body, status, words):
    assert_error(service.http.post(path, json=body), status, *words)


@pytest.mark.parametrize(
    ("model", "media_type", "body", "status"),
    [
        ("readings", "application/json", b'{"inputs": [[1, 2', 400),
        ("readings", "application/json", b'{"inputs": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 400),
        ("readings", "application/json", b'{"inputs": ' + b"[" * 900 + b"]" * 900 + b"}", 422),
        ("readings", "application/json", b'{"inputs": [["\xff"]]}', 400),
        ("readings", "application/x-npy", npy(np.zeros((2, 5)))[:-8], 400),
        ("readings", "application/x-npy", npy(np.full((1, 5), np.inf)), 422),
        ("readings", "application/x-npy", npy(np.array([[None] * 5])), 422),
        ("readings", "application/x-npy", b"", 400),
        ("readings", "text/csv", b"", 400),
        ("readings", "application/vnd.apache.arrow.stream", b"\xff\xff\xff\xff junk", 400),
        ("readings", "image/png", png(DIGIT[0]), 422),
        ("readings", "application/xml", b"<a/>", 415),
        ("digits", "multipart/form-data", b"junk", 400),
        (
            "digits",
            "multipart/form-data; boundary=x",
            b"--x\r\nContent-Disposition: form-data; name=a\r\n\r\n1",
            400,
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_body_that_cannot_be_read_is_refused(service, model, media_type, body, status):
    assert_error(
        service.http.post(f"/encode?model={model}", content=body, headers={"Content-Type": media_type}),
        status,
    )


@pytest.mark.parametrize(
    ("path", "accept"), [("encode", "image/png"), ("denoise", "application/x-npy"), ("encode", "a/b")]
)
def test_a_reply_that_cannot_be_written_that_way_is_a_406(service, path, accept):
    reply = service.http.post(
        f"/{path}?model=customers", json={"inputs": [CUSTOMER]}, headers={"Accept": accept}
    )
    assert_error(reply, 406)


def test_a_get_on_an_operation_is_a_405(service):
    assert_error(service.http.get("/encode"), 405, "POST")


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from([3e38, -3e38]),
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(list(CUSTOMER)), inner, max_size=2)
    ),
    max_leaves=8,
)


@given(
    st.sampled_from(["encode", "reconstruct", "score", "cluster", "denoise", "generate"]),
    st.dictionaries(st.sampled_from(list(CUSTOMER)), values, max_size=2),
    st.dictionaries(
        st.sampled_from(["inputs", "codes", "keep", "seed", "condition", "soft"]), values, max_size=1
    ),
    st.sampled_from(["application/json", "text/csv", "application/vnd.apache.arrow.stream"]),
)
@settings(max_examples=400)
def test_no_request_gets_a_5xx_or_a_null(service, operation, cells, beside, accept):
    body = json.dumps({"inputs": [CUSTOMER | cells]} | beside)
    reply = service.http.post(f"/{operation}?model=customers", content=body, headers={"Accept": accept})
    assert reply.status_code < 500, reply.text
    if reply.status_code == 200 and accept == "application/json" and operation != "generate":  # it has gaps
        assert "null" not in reply.text
