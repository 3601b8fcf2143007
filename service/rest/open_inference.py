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
from ...data.result import Result
from ...data.writers import collect_warnings
from ..core import Core
from ..open_inference import (
    InferCall,
    InputTensor,
    OutputTensor,
    model_metadata,
    model_reference,
    server_metadata,
)
from ..pipeline import ParsedRequest
from ..request import RequestContext
from .http_request import JSON_TYPE, Headers, HttpRequest

_HEADER_LENGTH = b"inference-header-content-length"
_DATA_OPENING = re.compile(rb'"data"\s*:\s*(\[[\s\[]{0,100})[-\d]')
_Parameters = Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})]  # clients send null


class _JsonTensor(BaseModel):
    """An entry of a request's `inputs`."""

    name: str
    datatype: str
    shape: list[StrictInt]
    parameters: _Parameters = {}
    data: Any = None  # not validated here: it can hold millions of numbers


class _OutputRequest(BaseModel):
    """An entry of a request's `outputs`."""

    name: str
    parameters: _Parameters = {}


class _InferRequest(BaseModel):
    """A request's JSON header."""

    id: str | None = None
    parameters: _Parameters = {}
    inputs: list[_JsonTensor] = []
    outputs: list[_OutputRequest] | None = None


class HttpInferCall(InferCall[None]):
    """A `POST /v2/models/NAME/infer`: a JSON header, which a binary tensor may follow."""

    def __init__(self, core: Core, request: HttpRequest, name: str, version: str | None) -> None:
        super().__init__(core, request.headers)
        self._request, self._model = request, model_reference(name, version)

    async def parse(self, context: RequestContext) -> ParsedRequest:
        body = await self._request.body(context)
        declared = self.headers.get(_HEADER_LENGTH, b"%d" % len(body))
        if not declared.isdigit() or len(declared) > 10 or (length := int(declared)) > len(body):
            raise BadRequest("Inference-Header-Content-Length is not a length within the body; correct it.")
        if length <= JSON_CHUNK_BYTES:
            header, inputs = _parse_body(body, length)
        else:
            header, inputs = await self.core.executors.bulk.run(_parse_body, body, length)
        outputs = {output.name: output.parameters for output in header.outputs or ()}
        self._id, self._binary_default = header.id, bool(header.parameters.get("binary_data_output"))
        self._binary = {
            name: given.get("binary_data", self._binary_default) for name, given in outputs.items()
        }
        return await self.parse_tensors(context, self._model, header.parameters, inputs, outputs)

    async def write(self, results: list[Result]) -> None:
        binary = all(self._binary.values()) if self._binary else self._binary_default
        await self._request.reply(*await self.write_tensors(results, self._serialise, binary=binary))

    def _serialise(self, results: list[Result], outputs: list[OutputTensor]) -> tuple[Headers, bytes]:
        manifest = results[0].manifest
        about: dict[str, Any] = {"model_name": manifest.name, "model_version": str(manifest.version)}
        if self._id is not None:
            about["id"] = self._id
        if warnings := collect_warnings(results):
            about["parameters"] = {"warnings": "\n".join(warnings)}
        entries, tensors = [], []
        for output in outputs:
            entry: dict[str, Any] = {"name": output.name, "datatype": output.datatype, "shape": output.shape}
            if self._binary.get(output.name, self._binary_default):
                tensors += (raw := output.raw())
                entries.append(dumps(entry | {"parameters": {"binary_data_size": sum(map(len, raw))}}))
            else:
                data = b",".join(_json_elements(output))
                entries.append(b"".join([dumps(entry)[:-1], b',"data":[', data, b"]}"]))
        header = b"".join([dumps(about)[:-1], b',"outputs":[', b",".join(entries), b"]}"])
        if not tensors:
            return [JSON_TYPE], header
        headers = [(b"content-type", b"application/octet-stream"), (_HEADER_LENGTH, b"%d" % len(header))]
        return headers, b"".join([header, *tensors])


def _parse_body(body: bytes, length: int) -> tuple[_InferRequest, list[InputTensor]]:
    header, tensors = body[:length], memoryview(body)[length:]
    check_value_count(header)
    try:
        request = _InferRequest.model_validate(_parse_header(header))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "The body"
        raise InvalidInput(
            f"{place} does not follow the Open Inference Protocol: {problem['msg']}."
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
        inputs.append(InputTensor(tensor.name, tensor.datatype, tensor.shape, data))
    if tensors:
        raise BadRequest(
            f"The body has {len(tensors)} bytes that belong to no tensor; correct 'binary_data_size'."
        )
    return request, inputs


def _parse_header(header: bytes) -> Any:
    """The request's JSON. If its tensor's data is a block of numbers, that goes straight into an array."""
    if opening := _DATA_OPENING.search(header):
        # Numbers hold no quote and no brace, so their list ends before the next one.
        start, nested = opening.start(1), opening[1].count(b"[") > 1
        marks = (header.find(mark, start) for mark in (b'"', b"}"))
        stop = header.rfind(b"]", start, min((at for at in marks if at >= 0), default=start)) + 1
        with suppress(ValueError, LookupError, TypeError):  # the plain parse decides
            document = parse_json(b"".join([header[:start], b'"here"', header[max(start, stop) :]]))
            tensor = document["inputs"][0]
            if tensor["data"] == "here" and tensor["datatype"] not in ("BOOL", "BYTES"):
                wrapping = b'{"inputs":%b}' if nested else b'{"inputs":[%b]}'
                rows = read_request(wrapping % memoryview(header)[start:stop])["inputs"]
                (tensor["data"],) = [rows] if nested else rows
                return document
    return parse_json(header)


def _json_elements(output: OutputTensor) -> Iterator[bytes]:
    """An output's elements as JSON, a chunk at a time, since orjson holds the GIL for a whole call."""
    for part in output.parts:
        if not isinstance(part, bytes):
            yield dumps(part.ravel())[1:-1]
        else:  # an image file is not text, so it goes in base64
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
        return model_metadata((await core.registry.get(model_reference(name, version))).engine.manifest)

    @router.get("/models/{name}/ready", summary="Model ready")
    @router.get("/models/{name}/versions/{version}/ready", summary="Version ready")
    async def model_ready(name: str, version: str | None = None) -> dict[str, Any]:
        await core.registry.require_ready(model_reference(name, version))
        return {"name": name, "ready": True}

    return router
