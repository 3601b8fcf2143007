"""The Open Inference Protocol over HTTP, with its extension for binary tensors."""

import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, BeforeValidator, StrictInt, ValidationError

from ...api.errors import BadRequest, InvalidInput, Unavailable
from ...api.serialisation import dumps
from ...data.readers.json_body import JSON_CHUNK_BYTES, check_value_count, parse_json, read_request
from ...data.writers import collect_warnings
from ..core import Core, is_light
from ..open_inference import Input, Output, infer, model_metadata, reference, server_metadata
from ..traffic import Visit
from .exchange import JSON_TYPE, Exchange, Headers

_HEADER_LENGTH = b"inference-header-content-length"
_DATA_OPENING = re.compile(rb'"data"\s*:\s*(\[[\s\[]{0,100})[-\d]')
_Parameters = Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})]  # clients send null


class _InputTensor(BaseModel):
    name: str
    datatype: str
    shape: list[StrictInt]
    parameters: _Parameters = {}
    data: Any = None  # not walked here: it can hold millions of numbers


class _OutputRequest(BaseModel):
    name: str
    parameters: _Parameters = {}


class _InferRequest(BaseModel):
    id: str | None = None
    parameters: _Parameters = {}
    inputs: list[_InputTensor] = []
    outputs: list[_OutputRequest] | None = None


async def serve_inference(core: Core, exchange: Exchange, name: str, version: str | None) -> None:
    with Visit(core.traffic, "infer") as visit:
        body = await exchange.body(visit)
        declared = exchange.headers.get(_HEADER_LENGTH, b"%d" % len(body))
        if not declared.isdigit() or len(declared) > 10 or (length := int(declared)) > len(body):
            raise BadRequest("Inference-Header-Content-Length is not a length within the body; correct it.")
        request, inputs = (
            _parse(body, length)
            if length <= JSON_CHUNK_BYTES
            else await core.turns.off_loop(_parse, body, length)
        )

        parameters, asked = (
            request.parameters,
            {wish.name: wish.parameters for wish in request.outputs or ()},
        )
        results, outputs = await infer(core, visit, reference(name, version), parameters, inputs, asked)

        manifest, by_default = results[0].manifest, parameters.get("binary_data_output", False)
        about: dict[str, Any] = {"model_name": manifest.name, "model_version": str(manifest.version)}
        if request.id is not None:
            about["id"] = request.id
        if warnings := collect_warnings(results):
            about["parameters"] = {"warnings": "\n".join(warnings)}
        binary = {
            output.name for output in outputs if asked.get(output.name, {}).get("binary_data", by_default)
        }
        writing = (about, outputs, binary)
        as_arrays = all(output.name in binary and output.datatype != "BYTES" for output in outputs)
        light = is_light(results, as_arrays=as_arrays)
        reply = _write(*writing) if light else await core.turns.off_loop(_write, *writing)
        await exchange.reply(*reply)


def _parse(body: bytes, length: int) -> tuple[_InferRequest, list[Input]]:
    header, tensors = body[:length], memoryview(body)[length:]
    check_value_count(header)
    try:
        request = _InferRequest.model_validate(_document(header))
    except ValidationError as error:
        finding = error.errors()[0]
        place = ".".join(map(str, finding["loc"])) or "The body"
        raise InvalidInput(
            f"{place} does not follow the Open Inference Protocol: {finding['msg']}."
        ) from None
    inputs = []
    for tensor in request.inputs:
        data, size = tensor.data, tensor.parameters.get("binary_data_size")
        if type(size) is int and 0 <= size <= len(tensors):
            data, tensors = tensors[:size], tensors[size:]
        elif size is not None or not isinstance(data, list | np.ndarray):
            raise BadRequest(
                "An input has no list of 'data' and no 'binary_data_size' within the body; give one."
            )
        inputs.append(Input(tensor.name, tensor.datatype, tensor.shape, data))
    if tensors:
        raise BadRequest(
            f"The body has {len(tensors)} bytes that belong to no tensor; correct 'binary_data_size'."
        )
    return request, inputs


def _document(header: bytes) -> Any:
    """The request's JSON. If its tensor's data is a block of numbers, that goes straight into an array."""
    if opening := _DATA_OPENING.search(header):
        # Numbers hold no quote and no brace, so their list ends before the next one.
        start, nested = opening.start(1), opening[1].count(b"[") > 1
        marks = (header.find(mark, start) for mark in (b'"', b"}"))
        stop = header.rfind(b"]", start, min((at for at in marks if at >= 0), default=start)) + 1
        with suppress(ValueError, LookupError, TypeError):  # a wrong guess, or a fault for the plain parse
            document = parse_json(b"".join([header[:start], b'"here"', header[max(start, stop) :]]))
            tensor = document["inputs"][0]
            if tensor["data"] == "here" and tensor["datatype"] not in ("BOOL", "BYTES"):
                wrapping = b'{"inputs":%b}' if nested else b'{"inputs":[%b]}'
                rows = read_request(wrapping % memoryview(header)[start:stop])["inputs"]
                (tensor["data"],) = [rows] if nested else rows
                return document
    return parse_json(header)


def _write(about: dict[str, Any], outputs: list[Output], binary: set[str]) -> tuple[Headers, bytes]:
    entries, tensors = [], []
    for output in outputs:
        entry: dict[str, Any] = {"name": output.name, "datatype": output.datatype, "shape": output.shape}
        if output.name in binary:
            tensors += (raw := output.raw())
            entries.append(dumps(entry | {"parameters": {"binary_data_size": sum(map(len, raw))}}))
        else:
            entries.append(b"".join([dumps(entry)[:-1], b',"data":[', b",".join(_elements(output)), b"]}"]))
    header = b"".join([dumps(about)[:-1], b',"outputs":[', b",".join(entries), b"]}"])
    if not tensors:
        return [JSON_TYPE], header
    headers = [(b"content-type", b"application/octet-stream"), (_HEADER_LENGTH, b"%d" % len(header))]
    return headers, b"".join([header, *tensors])


def _elements(output: Output) -> Iterator[bytes]:
    """An output's elements as JSON, a chunk at a time, since orjson holds the GIL for a whole call."""
    for part in output.parts:
        if not isinstance(part, bytes):
            yield dumps(part.ravel())[1:-1]
        else:  # an image file is not text, so it goes as it may come, in base64
            yield dumps((b64encode(part) if part.startswith(b"\x89PNG") else part).decode())


def inference_router(core: Core) -> APIRouter:
    """The protocol's health and metadata routes."""
    router = APIRouter(prefix="/v2", tags=["open inference"])

    @router.get("", summary="Server metadata")
    async def server() -> dict[str, Any]:
        return server_metadata()

    @router.get("/health/live", summary="Server live")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @router.get("/health/ready", summary="Server ready")
    async def ready() -> dict[str, bool]:
        if unready := core.health.status().unready:
            raise Unavailable(unready)
        return {"ready": True}

    @router.get("/models/{name}", summary="Model metadata")
    @router.get("/models/{name}/versions/{version}", summary="Version metadata")
    async def model(name: str, version: str | None = None) -> dict[str, Any]:
        return model_metadata((await core.registry.get(reference(name, version))).engine.manifest)

    @router.get("/models/{name}/ready", summary="Model ready")
    @router.get("/models/{name}/versions/{version}/ready", summary="Version ready")
    async def model_ready(name: str, version: str | None = None) -> dict[str, Any]:
        await core.registry.require_answering(reference(name, version))
        return {"name": name, "ready": True}

    return router
