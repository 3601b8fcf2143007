"""The Open Inference Protocol over gRPC."""

from collections.abc import Mapping
from typing import Any

import grpc
import numpy as np
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from ...api.errors import BadRequest, BrokenBundle, NotFound
from ...data.result import Result
from ...data.writers import collect_warnings
from ..access import Permission
from ..core import Core
from ..open_inference import (
    InferCall,
    InputTensor,
    OutputTensor,
    model_metadata,
    model_reference,
    server_metadata,
)
from ..pipeline import ParsedRequest, handle
from ..request import RequestContext
from .framing import field
from .handlers import Context, auth_headers, guarded, unary
from .parsing import LONG_BYTES, parse_request

SERVICE = "inference.GRPCInferenceService"


def inference_handlers(core: Core, pool: DescriptorPool) -> dict[str, grpc.RpcMethodHandler]:
    """The protocol's handlers. `pool` holds its messages, apart from the process's own descriptors."""
    methods = pool.FindServiceByName(SERVICE).methods
    requests: dict[str, Any] = {method.name: GetMessageClass(method.input_type) for method in methods}
    replies: dict[str, Any] = {method.name: GetMessageClass(method.output_type) for method in methods}

    async def server_live(_: Any) -> Any:
        return replies["ServerLive"](live=True)

    async def server_ready(_: Any) -> Any:
        return replies["ServerReady"](ready=not core.health.status().unready)

    async def server(_: Any) -> Any:
        return replies["ServerMetadata"](**server_metadata())

    async def model_ready(request: Any) -> Any:
        try:
            await core.registry.require_ready(model_reference(request.name, request.version))
        except (NotFound, BrokenBundle):
            return replies["ModelReady"](ready=False)
        return replies["ModelReady"](ready=True)

    async def model(request: Any) -> Any:
        loaded = await core.registry.get(model_reference(request.name, request.version))
        return replies["ModelMetadata"](**model_metadata(loaded.engine.manifest))

    async def model_infer(content: bytes, context: Context) -> bytes:
        headers, kinds = auth_headers(core, context), (requests["ModelInfer"], replies["ModelInfer"])
        return await handle(core, _GrpcInferCall(core, headers, content, *kinds))

    calls = {
        "ServerLive": (None, server_live),
        "ServerReady": (None, server_ready),
        "ServerMetadata": (Permission.OPERATE, server),
        "ModelReady": (Permission.OPERATE, model_ready),
        "ModelMetadata": (Permission.OPERATE, model),
    }
    handlers = {name: unary(core, name, needs, requests[name], call) for name, (needs, call) in calls.items()}
    inference = guarded(core, "ModelInfer", None, model_infer)  # `handle` checks the key
    return handlers | {"ModelInfer": grpc.unary_unary_rpc_method_handler(inference)}


class _GrpcInferCall(InferCall[bytes]):
    """One `ModelInfer` call."""

    def __init__(
        self, core: Core, headers: Mapping[bytes, bytes], content: bytes, request_kind: Any, reply_kind: Any
    ) -> None:
        super().__init__(core, headers)
        self._content, self._request_kind, self._reply = content, request_kind, reply_kind()

    async def parse(self, context: RequestContext) -> ParsedRequest:
        request, size = await parse_request(self.core, context, self._request_kind, self._content)
        context.admit()
        self._reply.id = request.id
        if size > LONG_BYTES:
            inputs = await self.core.executors.interleave(_input_tensors, request)
        else:
            inputs = _input_tensors(request)
        parameters = {
            key: getattr(value, kind)
            for key, value in request.parameters.items()
            if (kind := value.WhichOneof("parameter_choice"))
        }
        model = model_reference(request.model_name, request.model_version)
        outputs = {output.name: output.parameters for output in request.outputs}
        return await self.parse_tensors(context, model, parameters, inputs, outputs)

    async def write(self, results: list[Result]) -> bytes:
        return await self.write_tensors(results, self._serialise, binary=True)

    def _serialise(self, results: list[Result], outputs: list[OutputTensor]) -> bytes:
        reply, manifest = self._reply, results[0].manifest
        reply.model_name, reply.model_version = manifest.name, str(manifest.version)
        if warnings := collect_warnings(results):
            reply.parameters["warnings"].string_param = "\n".join(warnings)
        for output in outputs:
            reply.outputs.add(name=output.name, datatype=output.datatype, shape=output.shape)
        number = reply.RAW_OUTPUT_CONTENTS_FIELD_NUMBER
        contents = [part for output in outputs for part in field(number, output.raw())]
        return b"".join([reply.SerializeToString(), *contents])


def _input_tensors(request: Any) -> list[InputTensor]:
    contents = request.raw_input_contents or [_typed_contents(tensor.contents) for tensor in request.inputs]
    if len(contents) != len(request.inputs):
        raise BadRequest("raw_input_contents and inputs differ in length; give one entry for each input.")
    return [
        InputTensor(tensor.name, tensor.datatype, tuple(tensor.shape), data)
        for tensor, data in zip(request.inputs, contents, strict=True)
    ]


def _typed_contents(contents: Any) -> np.ndarray | list[bytes]:
    """A tensor's elements, from the one field of their type."""
    for descriptor, cells in contents.ListFields():
        return list(cells) if descriptor.type == descriptor.TYPE_BYTES else np.asarray(cells)
    return []
