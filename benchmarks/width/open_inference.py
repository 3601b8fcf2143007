"""The Open Inference Protocol. A mixed table's rows travel in it as JSON, and so have JSON's floor."""

import struct
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from typing import Any

import numpy as np
import orjson
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

from latentry.service.open_inference import DTYPES

from ..load import post
from . import baselines
from .profiler import Call
from .workload import Alternatives, Case, Workload

_HEAD_LENGTH = "Inference-Header-Content-Length"


def _tensor(workload: Workload) -> tuple[list[dict[str, Any]], Any, bytes]:
    """The request's inputs without their data, that data as a list of elements, and the same as bytes."""
    if workload.generates:
        return [], [], b""
    if workload.data == "mixed":
        rows = list(map(orjson.dumps, workload.records))
        raw = b"".join(struct.pack("<I", len(row)) + row for row in rows)
        return (
            [{"name": "inputs", "datatype": "BYTES", "shape": [workload.rows]}],
            list(map(bytes.decode, rows)),
            raw,
        )
    datatype = "UINT8" if workload.data == "images" else "FP64"
    description = {"name": "inputs", "datatype": datatype, "shape": workload.array.shape}
    return [description], workload.array.ravel(), workload.array.tobytes()


def _entries(datatype: str, shape: Any, data: Any) -> Any:
    """An output's rows, from its bytes or its elements."""
    if datatype != "BYTES":
        return np.reshape(data if isinstance(data, list) else np.frombuffer(data, DTYPES[datatype]), shape)
    if isinstance(data, list):
        return list(map(orjson.loads, data))
    rows, end = [], 0
    while end < len(data):
        start, end = end + 4, end + 4 + struct.unpack_from("<I", data, end)[0]
        rows.append(orjson.loads(data[start:end]))
    return rows


def _case(
    workload: Workload, run: Call, outputs: Callable[[Any], list[Any]], *, all_json: bool = False
) -> Case:
    def codec_steps(reply: Any) -> list[Alternatives]:
        texts = [each for each in outputs(reply) if all_json or isinstance(each, list)]
        steps = [baselines.json_write(each if isinstance(each, list) else each.ravel()) for each in texts]
        if workload.generates or not is_text:
            return steps
        return [
            *steps,
            baselines.json_parse(workload.records if workload.data == "mixed" else workload.array.ravel()),
        ]

    is_text = all_json or workload.data == "mixed"
    return Case(run, lambda reply: outputs(reply)[0], codec_steps, is_text)


def _parameters(workload: Workload) -> dict[str, Any]:
    return {"operation": workload.operation.name, **workload.options}


def _infer(workload: Workload, body: bytes, headers: dict[str, str]) -> tuple[Any, bytes]:
    return post(workload.clients.http, f"/v2/models/{workload.data}/infer", body, headers)


def http_json(workload: Workload) -> Case:
    """Tensors as JSON, over HTTP."""

    def outputs(reply: tuple[Any, bytes]) -> list[Any]:
        listed = orjson.loads(reply[1])["outputs"]
        return [_entries(each["datatype"], each["shape"], each["data"]) for each in listed]

    inputs, elements, _ = _tensor(workload)
    request = {"inputs": [each | {"data": elements} for each in inputs], "parameters": _parameters(workload)}
    run = partial(_infer, workload, baselines.dumps(request), {})
    return _case(workload, run, outputs, all_json=True)


def http_binary(workload: Workload) -> Case:
    """Tensors in the protocol's binary extension, over HTTP."""

    def outputs(reply: tuple[Any, bytes]) -> list[Any]:
        (headers, content), tensors = reply, []
        end = int(headers[_HEAD_LENGTH])
        for each in orjson.loads(content[:end])["outputs"]:
            start, end = end, end + each["parameters"]["binary_data_size"]
            tensors.append(_entries(each["datatype"], each["shape"], content[start:end]))
        return tensors

    inputs, _, raw = _tensor(workload)
    inputs = [each | {"parameters": {"binary_data_size": len(raw)}} for each in inputs]
    head = orjson.dumps(
        {"inputs": inputs, "parameters": _parameters(workload) | {"binary_data_output": True}}
    )
    run = partial(_infer, workload, head + raw, {_HEAD_LENGTH: str(len(head))})
    return _case(workload, run, outputs)


@cache
def _messages() -> dict[str, Any]:
    descriptors = resources.read_binary("latentry.api.stubs", "inference.binpb")
    return GetMessages(FileDescriptorSet.FromString(descriptors).file)


def over_grpc(workload: Workload) -> Case:
    """Raw tensors over gRPC."""

    def outputs(content: bytes) -> list[Any]:
        reply = _messages()["inference.ModelInferResponse"].FromString(content)
        pairs = zip(reply.outputs, reply.raw_output_contents, strict=True)
        return [_entries(each.datatype, tuple(each.shape), raw) for each, raw in pairs]

    inputs, _, raw = _tensor(workload)
    parameters = {
        key: {"string_param" if isinstance(value, str) else "int64_param": value}
        for key, value in _parameters(workload).items()
    }
    request = _messages()["inference.ModelInferRequest"](
        model_name=workload.data, parameters=parameters, inputs=inputs, raw_input_contents=[raw] * len(inputs)
    )
    call = workload.clients.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    return _case(workload, partial(call, request.SerializeToString()), outputs)
