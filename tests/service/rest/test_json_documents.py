"""JSON that trains can be sent back as it is, or else the refusal names a Content-Type that works."""

import json

import pytest

from support.samples import CUSTOMER

PATH = "/encode?model=customers"
NAMES, CELLS = list(CUSTOMER), list(CUSTOMER.values())


@pytest.mark.parametrize("count", [2, 8000])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda count: [CUSTOMER] * count,
        lambda count: [{"page": 1}, [CUSTOMER] * count],
        lambda count: [NAMES, *[CELLS] * count],
        lambda count: {"columns": NAMES, "data": [CELLS] * count},
        lambda count: {name: [cell] * count for name, cell in CUSTOMER.items()},
    ],
)
def test_a_document_gets_the_answer_that_its_rows_do(service, wrap, count):
    expected = service.http.post(PATH, json={"inputs": [CUSTOMER] * count}).json()["codes"]
    reply = service.http.post(PATH, json=wrap(count))
    assert reply.status_code == 200, reply.text
    assert reply.json()["codes"] == [pytest.approx(codes, abs=1e-5) for codes in expected]


@pytest.mark.parametrize("beside", [{"inputs": {"latitude": 45}}, {"model": "gfs"}])
def test_a_document_with_a_requests_keys_is_told_how_to_be_sent(service, beside):
    body = json.dumps(beside | {"hourly": [CUSTOMER] * 2})
    assert "Content-Type application/x-ndjson" in service.http.post(PATH, content=body).json()["error"]
    reply = service.http.post(PATH, content=body, headers={"Content-Type": "application/x-ndjson"})
    assert len(reply.json()["codes"]) == 2
