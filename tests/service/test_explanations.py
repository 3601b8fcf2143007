"""`reasons`, `confidence` and `given` through each of the service's interfaces and formats."""

import datetime
import io
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tritonclient.http

from latentry.api import Client
from latentry.api.layout import ARROW
from support import messages, samples
from support.raw_http import post_concurrently
from support.samples import RIDE
from support.service import running_service

pytestmark = pytest.mark.xdist_group("explanations")

ROWS = [RIDE | {"fare": "$1500.00"}, RIDE | {"payment": "=barter"}, RIDE | {"km": None, "zone": None}]
FIELDS = [("score", "reasons"), ("denoise", "confidence")]
GIVEN = {"payment": "CARD", "km": 6, "start": "2024-03-20T09:10"}


@pytest.fixture(scope="module")
def served(rides_store):
    """A service on the rides."""
    with running_service(rides_store.objects.location) as service:
        yield service


def post(service, path, accept="application/json", **request):
    """POST for the rides, and return the reply."""
    headers = {"accept": accept} | request.pop("headers", {})
    return service.http.post(f"/{path}&model=rides", headers=headers, **request).raise_for_status()


def over_triton(service, operation, field, rows=None, **parameters):
    """A field that the Open Inference Protocol gives as JSON."""
    inputs = []
    if rows:
        inputs.append(tritonclient.http.InferInput("inputs", [len(rows)], "BYTES"))
        inputs[0].set_data_from_numpy(np.array([json.dumps(row).encode() for row in rows], object))
    outputs = [tritonclient.http.InferRequestedOutput(field)]
    with closing(tritonclient.http.InferenceServerClient(service.url.removeprefix("http://"))) as client:
        reply = client.infer(
            "rides", inputs, outputs=outputs, parameters={"operation": operation, **parameters}
        )
    return list(map(json.loads, reply.as_numpy(field)))


@pytest.mark.parametrize(("operation", "field"), FIELDS)
def test_every_interface_gives_the_local_models_explanations(served, rides, operation, field):
    expected = getattr(rides, operation)(ROWS, explain=True)[field]
    call = getattr(served.grpc, operation.capitalize())
    lines = post(served, f"{operation}?explain", "application/x-ndjson", json={"inputs": ROWS}).iter_lines()

    assert any(expected)
    assert post(served, f"{operation}?explain", json={"inputs": ROWS}).json()[field] == expected
    assert [json.loads(line)[field] for line in lines] == expected
    assert messages.fields(call(messages.request("rides", ROWS, explain=True)))[field] == expected
    assert over_triton(served, operation, field, ROWS) == expected
    with Client(served.url) as client:
        remote = getattr(client.model("rides"), operation)
        assert (
            remote(ROWS, explain=True)[field] == remote(pd.DataFrame(ROWS), explain=True)[field] == expected
        )


def test_a_table_has_each_reason_as_four_columns_of_text(served):
    request = {"content": pd.DataFrame(ROWS).to_csv(index=False), "headers": {"content-type": "text/csv"}}
    text = pd.read_csv(io.BytesIO(post(served, "score?explain", "text/csv", **request).content), dtype=str)
    table = pa.ipc.open_stream(post(served, "score?explain", ARROW, **request).content).read_all()

    assert table.column_names == text.columns.tolist() and set(table.schema.types[1:]) == {pa.string()}
    assert text.iloc[0, 1:5].tolist() == ["fare", "$1500.00", "$15.00", "total = fare + tip"]
    assert (text.reason_1_value[1], table["reason_1_value"][1].as_py()) == ("'=barter", "=barter")


def test_a_table_has_confidence_as_columns_in_each_columns_own_type(served, rides):
    expected, request = rides.denoise(ROWS, explain=True).confidence[2], {"json": {"inputs": ROWS}}
    text = pd.read_csv(io.BytesIO(post(served, "denoise?explain", "text/csv", **request).content))
    table = pa.ipc.open_stream(
        post(served, "denoise?explain&only_missing", ARROW, **request).content
    ).read_all()

    assert text.confidence_fare_low[0].startswith("$") and text.confidence_km_low[:2].isna().all()
    assert "changed" not in table.column_names and table.schema.field(
        "confidence_end_low"
    ).type == pa.timestamp("us")
    for row in (text.iloc[2], table.to_pylist()[2]):
        assert [row["confidence_km_low"], row["confidence_km_high"]] == expected["km"]
        assert row["confidence_zone"] == expected["zone"]


def test_given_cells_have_a_form_for_every_interface(served, rides):
    expected = rides.generate(3, seed=1, given=GIVEN).outputs
    pairs = "&".join(f"given={name}={cell}" for name, cell in GIVEN.items())
    request = messages.request("rides", count=3, seed=1, given=GIVEN)

    assert post(served, "generate?count=3", json={"seed": 1, "given": GIVEN}).json()["outputs"] == expected
    assert post(served, f"generate?count=3&seed=1&{pairs}").json()["outputs"] == expected
    assert messages.fields(served.grpc.Generate(request))["outputs"] == expected
    assert over_triton(served, "generate", "outputs", count=3, seed=1, given=json.dumps(GIVEN)) == expected
    with Client(served.url) as client:
        dated = {"start": datetime.datetime(2024, 3, 20, 9, 10)}
        made = client.model("rides").generate(3, seed=1, given=GIVEN | dated).outputs
        assert made == [row | dated for row in expected]


def test_requests_that_arrive_together_each_get_their_own_given_cells(served):
    zones = [None, "park", None, "docks", "hills", None] * 4
    bodies = [
        json.dumps({"count": 20} | ({"given": {"zone": zone}} if zone else {})).encode() for zone in zones
    ]
    for _ in range(2):  # the second time, the graphs are open and known to be quick
        for zone, (_, reply) in zip(
            zones, post_concurrently(served, "/generate?model=rides", bodies), strict=True
        ):
            made = {row["zone"] for row in reply["outputs"]}
            assert made == {zone} if zone else len(made) > 1


def test_an_images_map_is_a_tensor_and_a_flat_column(service, shared_store):
    images = samples.digits(3)
    expected = shared_store.load("digits").score(images, explain=True).anomaly_maps
    reply = service.grpc.Score(messages.request("digits", images, explain=True))
    headers = {"content-type": "application/x-npy", "accept": ARROW}
    body = service.http.post(
        "/score?model=digits&explain", content=samples.npy(images), headers=headers
    ).content

    np.testing.assert_allclose(messages.array(reply.anomaly_maps), expected, atol=1e-5)
    flat = pa.ipc.open_stream(body).read_all()["anomaly_maps"].to_pylist()
    np.testing.assert_allclose(flat, expected.reshape(3, 64), atol=1e-5)
