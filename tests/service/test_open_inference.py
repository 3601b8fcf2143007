"""The real tritonclient, in a process that also imports our own stubs."""

import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from latentry.api.stubs import latentry_pb2
from support import samples


@pytest.fixture(params=[tritonclient.http, tritonclient.grpc], ids=["http", "grpc"])
def triton(request, service):
    """A client, and a function that infers with it."""
    library = request.param
    address = service.grpc_address if library is tritonclient.grpc else service.url.removeprefix("http://")

    def infer(model, array=None, outputs=(), version="", **parameters):
        inputs = []
        if array is not None:
            inputs.append(library.InferInput("inputs", list(array.shape), np_to_triton_dtype(array.dtype)))
            inputs[0].set_data_from_numpy(array)
        asked = [library.InferRequestedOutput(name) for name in outputs]
        return client.infer(
            model, inputs, model_version=version, outputs=asked or None, parameters=parameters
        )

    with closing(library.InferenceServerClient(address)) as client:
        yield client, infer


def test_health_and_metadata(triton):
    client, _ = triton
    assert latentry_pb2.DESCRIPTOR.package == "latentry.v1"
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("readings", "2") and not client.is_model_ready("nobody")
    as_json = {"as_json": True} if isinstance(client, tritonclient.grpc.InferenceServerClient) else {}
    assert client.get_server_metadata(**as_json)["name"] == "latentry"
    metadata = client.get_model_metadata("digits", **as_json)
    layout = [
        (each["name"], each["datatype"], list(map(int, each["shape"])))
        for each in metadata["inputs"] + metadata["outputs"]
    ]
    assert layout == [("inputs", "FP32", [-1, 64]), ("codes", "FP32", [-1, 8])]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.uint8, np.int64])
def test_any_numeric_tensor_is_encoded_by_default(triton, shared_store, dtype):
    images = samples.digits(5)
    codes = triton[1]("digits", images.astype(dtype)).as_numpy("codes")
    np.testing.assert_allclose(codes, shared_store.load("digits").encode(images), atol=1e-5)


def test_parameters_pick_the_operation_and_outputs_pick_the_fields(triton, shared_store):
    rows, model = samples.readings(3000), shared_store.load("readings@2")
    reply = triton[1]("readings", rows, ["memberships", "clusters"], version="2", operation="cluster")
    np.testing.assert_array_equal(reply.as_numpy("clusters"), model.cluster(rows).clusters)
    assert reply.as_numpy("memberships").shape[0] == 3000 and reply.as_numpy("distances") is None
    made = triton[1]("digits", operation="generate", count=3, seed=1).as_numpy("outputs")
    np.testing.assert_array_equal(made, shared_store.load("digits").generate(3, seed=1).outputs)


def test_bytes_hold_json_rows_or_image_files(triton, shared_store):
    rows = np.array([json.dumps(samples.CUSTOMER).encode()], object)
    outputs = triton[1]("customers", rows, operation="denoise", only_missing=True).as_numpy("outputs")
    assert [json.loads(row) for row in outputs] == shared_store.load("customers").denoise(
        [samples.CUSTOMER], only_missing=True
    ).outputs
    images = samples.digits(2)
    codes = triton[1]("digits", np.array([samples.png(image) for image in images], object)).as_numpy("codes")
    np.testing.assert_allclose(codes, shared_store.load("digits").encode(images), atol=1e-5)


def test_errors_reach_the_client_as_sentences(triton):
    with pytest.raises(InferenceServerException, match="did you mean 'cluster'"):
        triton[1]("readings", samples.readings(1), operation="clustr")
    with pytest.raises(InferenceServerException, match="Row 0, column 'column_1'"):
        triton[1]("readings", np.full((1, 5), np.inf))


def test_an_extension_that_is_not_served_is_refused(service):
    body = {
        "parameters": {"operation": "generate"},
        "outputs": [{"name": "outputs", "parameters": {"classification": 2}}],
    }
    reply = service.http.post("/v2/models/readings/infer", json=body)
    assert reply.status_code == 422 and "'classification'" in reply.json()["error"]


def test_a_null_is_a_gap_and_only_the_tensors_own_data_is_read(service, shared_store):
    row = [np.nan, *samples.readings(1)[0, 1:]]
    tensor = {"name": "inputs", "datatype": "FP64", "shape": [1, 5], "data": [None, *row[1:]]}
    for given in (tensor, {"parameters": {"data": [1, 2, 3, 4, 5]}} | tensor):
        reply = service.http.post("/v2/models/readings/infer", json={"inputs": [given]}).json()
        expected = shared_store.load("readings").encode(np.array([row]))[0]
        np.testing.assert_allclose(reply["outputs"][0]["data"], expected, atol=1e-5)


def test_tensors_may_be_plain_json_or_typed_contents(service, shared_store):
    rows = samples.readings(2)
    expected = shared_store.load("readings").encode(rows).ravel()
    for data in (rows.tolist(), rows.ravel().tolist()):
        body = {"id": "7", "inputs": [{"name": "inputs", "datatype": "FP64", "shape": [2, 5], "data": data}]}
        reply = service.http.post("/v2/models/readings/infer", json=body).json()
        assert (reply["id"], reply["model_version"], reply["outputs"][0]["shape"]) == ("7", "1", [2, 2])
        np.testing.assert_allclose(reply["outputs"][0]["data"], expected, atol=1e-5)
    message = service_pb2.ModelInferRequest(model_name="readings")
    message.inputs.add(name="inputs", datatype="FP64", shape=[2, 5]).contents.fp64_contents.extend(
        rows.ravel()
    )
    reply = service_pb2_grpc.GRPCInferenceServiceStub(service.channel).ModelInfer(message)
    np.testing.assert_allclose(np.frombuffer(reply.raw_output_contents[0], np.float32), expected, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {"data": [[1, 2, 3, 4], [5, 6, 7, 8, 9, 10]]},
        {"data": [[1, 2]] * 5},
        {"data": [[[1, 2], [3, 4]], [[1], [2]]]},
        {"data": [1] * 9},
        {"data": [1] * 9 + ["1"]},
        {"data": [1] * 9 + [True]},
        {"data": None},
        {"shape": [-2, -5]},
        {"shape": [2, 10**30]},
        {"shape": "wide"},
        {"datatype": "FP128"},
        {"datatype": "BYTES"},
        {"name": "x"},
        {"parameters": {"binary_data_size": 80}},
    ],
    ids=str,
)
def test_a_tensor_that_is_not_what_it_says_is_never_reshaped(service, change):
    tensor = {"name": "inputs", "datatype": "FP32", "shape": [2, 5], "data": [1] * 10} | change
    reply = service.http.post("/v2/models/readings/infer", json={"inputs": [tensor]})
    assert reply.status_code in (400, 422) and reply.json()["error"]


def test_numbers_are_not_taken_for_booleans(service):
    tensor = {"name": "inputs", "datatype": "BOOL", "shape": [1, 5], "data": [2.5] * 5}
    reply = service.http.post("/v2/models/readings/infer", json={"inputs": [tensor]})
    assert reply.status_code == 422 and "send BOOL values" in reply.text
