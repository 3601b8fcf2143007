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

from latentry.service.inference import DTYPES

from . import libraries
from .meter import Call
from .rest import post
from .work import Step, Trial, Work

_HEAD_LENGTH = "Inference-Header-Content-Length"


def _tensor(work: Work) -> tuple[list[dict[str, Any]], Any, bytes]:
    """The request's inputs without their data; that data's elements; and their bytes."""
    if work.generates:
        return [], [], b""
    if work.data == "mixed":
        rows = list(map(orjson.dumps, work.objects))
        raw = b"".join(struct.pack("<I", len(row)) + row for row in rows)
        return (
            [{"name": "inputs", "datatype": "BYTES", "shape": [work.rows]}],
            list(map(bytes.decode, rows)),
            raw,
        )
    datatype = "UINT8" if work.data == "images" else "FP64"
    about = {"name": "inputs", "datatype": datatype, "shape": work.array.shape}
    return [about], work.array.ravel(), work.array.tobytes()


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


def _trial(work: Work, run: Call, outputs: Callable[[Any], list[Any]], *, all_json: bool = False) -> Trial:
    def coding(reply: Any) -> list[Step]:
        texts = [each for each in outputs(reply) if all_json or isinstance(each, list)]
        steps = [libraries.json_write(each if isinstance(each, list) else each.ravel()) for each in texts]
        if work.generates or not is_text:
            return steps
        return [*steps, libraries.json_parse(work.objects if work.data == "mixed" else work.array.ravel())]

    is_text = all_json or work.data == "mixed"
    return Trial(run, lambda reply: outputs(reply)[0], coding, is_text)


def _parameters(work: Work) -> dict[str, Any]:
    return {"operation": work.operation.name, **work.options}


def http_json(work: Work) -> Trial:
    def outputs(reply: tuple[Any, bytes]) -> list[Any]:
        listed = orjson.loads(reply[1])["outputs"]
        return [_entries(each["datatype"], each["shape"], each["data"]) for each in listed]

    inputs, elements, _ = _tensor(work)
    request = {"inputs": [each | {"data": elements} for each in inputs], "parameters": _parameters(work)}
    run = partial(post, work, f"/v2/models/{work.data}/infer", libraries.dumps(request), {})
    return _trial(work, run, outputs, all_json=True)


def http_binary(work: Work) -> Trial:
    def outputs(reply: tuple[Any, bytes]) -> list[Any]:
        (headers, content), found = reply, []
        end = int(headers[_HEAD_LENGTH])
        for each in orjson.loads(content[:end])["outputs"]:
            start, end = end, end + each["parameters"]["binary_data_size"]
            found.append(_entries(each["datatype"], each["shape"], content[start:end]))
        return found

    inputs, _, raw = _tensor(work)
    inputs = [each | {"parameters": {"binary_data_size": len(raw)}} for each in inputs]
    head = orjson.dumps({"inputs": inputs, "parameters": _parameters(work) | {"binary_data_output": True}})
    run = partial(post, work, f"/v2/models/{work.data}/infer", head + raw, {_HEAD_LENGTH: str(len(head))})
    return _trial(work, run, outputs)


@cache
def _messages() -> dict[str, Any]:
    described = resources.read_binary("latentry.api.stubs", "inference.binpb")
    return GetMessages(FileDescriptorSet.FromString(described).file)


def over_grpc(work: Work) -> Trial:
    def outputs(content: bytes) -> list[Any]:
        reply = _messages()["inference.ModelInferResponse"].FromString(content)
        pairs = zip(reply.outputs, reply.raw_output_contents, strict=True)
        return [_entries(each.datatype, tuple(each.shape), raw) for each, raw in pairs]

    inputs, _, raw = _tensor(work)
    parameters = {
        key: {"string_param" if isinstance(value, str) else "int64_param": value}
        for key, value in _parameters(work).items()
    }
    request = _messages()["inference.ModelInferRequest"](
        model_name=work.data, parameters=parameters, inputs=inputs, raw_input_contents=[raw] * len(inputs)
    )
    call = work.site.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    return _trial(work, partial(call, request.SerializeToString()), outputs)
