"""Latentry's own gRPC service: every form of rows, streams, errors and management."""

import signal

import grpc
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from latentry.api.stubs import latentry_pb2 as pb
from latentry.api.stubs.latentry_pb2_grpc import LatentryStub
from latentry.service.rpc.messages import struct_to_dict
from support import samples
from support.messages import array, columns, fields, request, rows_of, tensor
from support.samples import CUSTOMER
from support.service import eventually, running_service


def test_a_mixed_table_goes_as_arrow_and_comes_back_so(service, shared_store):
    frame, sink = samples.customers(3000, seed=1), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pa.table(frame).schema) as writer:
        writer.write_table(pa.table(frame))
    inputs = pb.Data(arrow=sink.getvalue().to_pybytes())
    reply = service.grpc.Denoise(request("customers", inputs, only_missing=True, keep=["id"]))
    outputs = pa.ipc.open_stream(reply.outputs.arrow).read_pandas()
    assert list(reply.kept["id"]) == list(frame.id) and list(outputs.plan) == list(frame.plan)
    np.testing.assert_allclose(
        outputs.spend,
        shared_store.load("customers").denoise(frame, only_missing=True).outputs.spend,
        atol=0.01,
    )


@pytest.mark.parametrize("count", [2, 2500])
def test_columns_get_the_same_answer_as_rows(service, count):
    rows = samples.records(samples.customers(count, seed=1))
    rows[0] |= {"age": None, "plan": None}
    rows[-1] |= {"plan": "unheard of"}
    cells = {name: [row[name] for row in rows] for name in reversed(rows[0])}
    cells["age"][0], cells["plan"][0] = np.nan, ""
    cells["spend"] = [np.nan if cell is None else cell for cell in cells["spend"]]
    by_column, by_row = (
        service.grpc.Denoise(request("customers", inputs, only_missing=True, keep=["id"]))
        for inputs in (columns(**cells), rows)
    )
    assert rows_of(by_column.outputs.columns) == fields(by_row)["outputs"]
    assert by_column.kept == by_row.kept and by_column.warnings == by_row.warnings != []


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_every_kind_of_call_may_be_compressed(service, compression):
    options, padding = [("grpc.enable_http_proxy", 0)], "a" * 500  # a client compresses only if it gains
    with grpc.insecure_channel(service.grpc_address, options, compression) as channel:
        stub = LatentryStub(channel)
        for count in (20, 30_000):
            asked = request("customers", samples.records(samples.customers(count)), id=padding)
            assert stub.Encode(asked) == next(stub.StreamEncode(iter([asked]))) == service.grpc.Encode(asked)
        content = samples.customers(300).to_csv(index=False).encode()
        pieces = [pb.DatasetPiece(data=content)]
        assert stub.AddDataset(iter(pieces)).id == service.grpc.AddDataset(iter(pieces)).id
        with pytest.raises(grpc.RpcError, match="aaaa"):
            stub.GetModel(pb.ModelRequest(name=padding))
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=padding))
        with pytest.raises(KeyError):
            ProtoReflectionDescriptorDatabase(channel).FindFileByName(padding)


def test_image_files_come_back_as_files_or_in_the_form_asked_for(service, shared_store):
    images = samples.digits(2)
    inputs, expected = (
        pb.Data(files=pb.Files(files=map(samples.png, images))),
        shared_store.load("digits").denoise(images),
    )
    files = service.grpc.Denoise(request("digits", inputs)).outputs.files.files
    np.testing.assert_allclose([samples.pixels_of(file) for file in files], expected.outputs, atol=0.51)
    as_tensor = service.grpc.Denoise(request("digits", inputs, form=pb.FORM_TENSOR))
    np.testing.assert_allclose(fields(as_tensor)["outputs"], expected.outputs, atol=1e-3)


def test_codes_decode_and_a_message_may_pass_grpcs_default_size(service, shared_store):
    images = np.tile(samples.digits(), (40, 1, 1)).astype(np.float32)
    codes = service.grpc.Encode(request("digits", images)).codes
    assert images.nbytes > 4 * 2**20
    decoded = fields(service.grpc.Generate(request("digits", codes=codes)))["outputs"]
    np.testing.assert_allclose(decoded, shared_store.load("digits").reconstruct(images).outputs, atol=0.01)


def test_a_stream_keeps_its_order_and_each_error_stays_with_its_request(service, shared_store):
    sent = [
        samples.readings(2000 if index % 50 == 0 else 1, seed=index)[:, : 4 if index % 7 == 3 else 5]
        for index in range(600)
    ]
    replies = list(
        service.grpc.StreamEncode(request("readings", rows, id=str(at)) for at, rows in enumerate(sent))
    )
    assert [reply.id for reply in replies] == [str(at) for at in range(600)]
    model = shared_store.load("readings")
    for rows, reply in zip(sent, replies, strict=True):
        if rows.shape[1] == 4:
            assert (reply.error.code, reply.error.status) == ("invalid_input", "INVALID_ARGUMENT")
        else:
            np.testing.assert_allclose(array(reply.codes), model.encode(rows), atol=1e-5)


def test_a_burst_of_calls_on_one_channel_waits_and_is_not_cancelled(service):
    message = request("readings", samples.readings(1))
    service.grpc.Encode(message)
    service.process.send_signal(signal.SIGSTOP)
    try:
        calls = [service.grpc.Encode.future(message) for _ in range(1500)]
    finally:
        service.process.send_signal(signal.SIGCONT)
    assert {call.code() for call in calls} == {grpc.StatusCode.OK}


def test_a_row_message_keeps_zeros_blanks_and_gaps_apart():
    row = {"zero": 0, "blank": "", "no": False, "gap": None, "half": 0.5, "list": [1, {"a": "b"}]}
    read = struct_to_dict(pb.Rows(rows=[row]).rows[0])
    assert read == row and all(type(read[name]) is type(cell) for name, cell in row.items())


@pytest.mark.parametrize(
    ("message", "status", "words"),
    [
        (request("nobody", samples.readings(1)), "NOT_FOUND", "no model 'nobody'"),
        (request("readings"), "INVALID_ARGUMENT", "no inputs"),
        (request("readings", np.full((2, 5), np.inf)), "INVALID_ARGUMENT", "Row 0, column 'column_1'"),
        (request("readings", samples.readings(1), soft=True), "INVALID_ARGUMENT", "no option 'soft'"),
        (request("readings", np.zeros((100_001, 5), np.uint8)), "RESOURCE_EXHAUSTED", "100,000 rows"),
        (
            request("readings", pb.Data(tensor=pb.Tensor(dtype="float32", shape=[9, 5]))),
            "INVALID_ARGUMENT",
            "180 bytes",
        ),
        (
            request("readings", pb.Data(tensor=pb.Tensor(dtype="object", shape=[1]))),
            "INVALID_ARGUMENT",
            "dtype",
        ),
        (request("readings", pb.Data(arrow=b"junk")), "INVALID_ARGUMENT", "the body"),
        (request("customers", [CUSTOMER | {"age": "old"}]), "INVALID_ARGUMENT", "Row 0, column 'age'"),
        (request("customers", columns(age=[3])), "INVALID_ARGUMENT", "no column 'plan'"),
        (request("customers", columns(age=[3], plan=["a", "b"])), "INVALID_ARGUMENT", "'plan' has 2 cells"),
        (request("customers", columns()), "INVALID_ARGUMENT", "no rows"),
        (request("customers", columns(age=[3] * 100_001)), "RESOURCE_EXHAUSTED", "100,000 rows"),
        (
            request("customers", pb.Data(columns={"columns": [{"numbers": [1], "texts": ["a"]}]})),
            "INVALID_ARGUMENT",
            "set one",
        ),
        (request("digits", columns(age=[3])), "INVALID_ARGUMENT", "image"),
        (request("customers", [{"age": 3}]), "INVALID_ARGUMENT", "no column 'plan'"),
        (request("customers", pb.Data(tensor=tensor(np.zeros((1, 6))))), "INVALID_ARGUMENT", "'plan'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_the_matching_status(service, message, status, words):
    with pytest.raises(grpc.RpcError) as failure:
        service.grpc.Encode(message)
    assert failure.value.code().name == status and words.lower() in failure.value.details().lower()
    assert "latentry-code" in dict(failure.value.trailing_metadata())


def test_a_damaged_message_is_the_clients_fault(service):
    with pytest.raises(grpc.RpcError) as failure:
        service.channel.unary_unary("/latentry.v1.Latentry/Encode")(b"\xff\xff\xff")
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_health_and_reflection_are_standard(service):
    health = health_pb2_grpc.HealthStub(service.channel)
    assert health.Check(health_pb2.HealthCheckRequest()).status == health_pb2.HealthCheckResponse.SERVING
    database = ProtoReflectionDescriptorDatabase(service.channel)
    pool = DescriptorPool(database)
    calls = {name: pool.FindServiceByName(name).methods_by_name for name in database.get_services()}
    assert (
        "StreamEncode" in calls["latentry.v1.Latentry"]
        and "ModelInfer" in calls["inference.GRPCInferenceService"]
    )


def test_models_data_sets_and_jobs_are_managed_as_over_rest(store_copy):
    with running_service(store_copy.objects.location) as service:
        rpc = service.grpc
        assert [model.name for model in rpc.ListModels(Empty()).models] == ["customers", "digits", "readings"]
        assert [column.name for column in rpc.GetModel(pb.ModelRequest(name="customers")).columns] == list(
            CUSTOMER
        )
        assert "som" in rpc.ListMethods(Empty())["methods"]
        assert rpc.Promote(pb.PromoteRequest(name="readings", version=2)).promoted
        assert rpc.Encode(request("readings", samples.readings(1))).version == 2
        assert rpc.Rollback(pb.ModelRequest(name="readings")).version == 1
        rpc.DeleteModel(pb.ModelRequest(name="digits"))
        assert store_copy.names() == ["customers", "readings"]

        file = samples.npy(samples.readings(seed=4))
        dataset = rpc.AddDataset(pb.DatasetPiece(data=piece) for piece in (file[:999], b"", file[999:]))
        assert len(rpc.GetDataset(pb.IdRequest(id=dataset.id)).schema["columns"]) == 5
        job = rpc.SubmitJob(
            pb.JobRequest(
                model="new", dataset=dataset.id, method="pca", options={"latent": 2}, settings={"seed": 3}
            )
        )
        eventually(
            lambda: rpc.GetJob(pb.IdRequest(id=job.id)).status not in ("queued", "running"), timeout=180
        )
        assert [(job.status, job.version, job.promoted) for job in rpc.ListJobs(pb.JobsRequest()).jobs] == [
            ("succeeded", 1, True)
        ]
        assert (store_copy.manifest("new").seed, store_copy.manifest("new").options["latent"]) == (3, 2)
