"""The Open Inference Protocol over gRPC."""

from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

from ...api.errors import BadRequest, BrokenBundle, NotFound
from ...data.result import Result
from ...data.writers import collect_warnings
from ..access import Right
from ..core import Core, is_light
from ..open_inference import Input, Output, infer, model_metadata, reference, server_metadata
from ..traffic import Visit
from .bunching import Bunching
from .calls import Context, guarded, unary
from .framing import field
from .parsing import LONG_BYTES, read_request

SERVICE = "inference.GRPCInferenceService"


def inference_handlers(core: Core, pool: DescriptorPool) -> dict[str, grpc.RpcMethodHandler]:
    """`pool` holds the protocol's messages, apart from the process's own descriptors."""
    bunching = Bunching()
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
            await core.registry.require_answering(reference(request.name, request.version))
        except (NotFound, BrokenBundle):
            return replies["ModelReady"](ready=False)
        return replies["ModelReady"](ready=True)

    async def model(request: Any) -> Any:
        served = await core.registry.get(reference(request.name, request.version))
        return replies["ModelMetadata"](**model_metadata(served.engine.manifest))

    async def model_infer(content: bytes, _: Context) -> bytes:
        with Visit(core.traffic, "infer") as visit:
            request, size = await read_request(core, visit, bunching, requests["ModelInfer"], content)
            visit.start_work()
            inputs = await core.turns.in_turn(_inputs, request) if size > LONG_BYTES else _inputs(request)
            parameters = {
                key: getattr(value, kind)
                for key, value in request.parameters.items()
                if (kind := value.WhichOneof("parameter_choice"))
            }
            model = reference(request.model_name, request.model_version)
            asked = {output.name: output.parameters for output in request.outputs}
            results, outputs = await infer(core, visit, model, parameters, inputs, asked)
            writing = (replies["ModelInfer"](id=request.id), results, outputs)
            light = is_light(results, as_arrays=all(output.datatype != "BYTES" for output in outputs))
            return _write(*writing) if light else await core.turns.off_loop(_write, *writing)

    calls = {
        "ServerLive": (None, server_live),
        "ServerReady": (None, server_ready),
        "ServerMetadata": (Right.OPERATE, server),
        "ModelReady": (Right.OPERATE, model_ready),
        "ModelMetadata": (Right.OPERATE, model),
    }
    handlers = {name: unary(core, name, right, requests[name], call) for name, (right, call) in calls.items()}
    inference = guarded(core, "ModelInfer", Right.OPERATE, model_infer)
    return handlers | {"ModelInfer": grpc.unary_unary_rpc_method_handler(inference)}


def _inputs(request: Any) -> list[Input]:
    contents = request.raw_input_contents or [_typed(tensor.contents) for tensor in request.inputs]
    if len(contents) != len(request.inputs):
        raise BadRequest("raw_input_contents and inputs differ in length; give one entry for each input.")
    return [
        Input(tensor.name, tensor.datatype, tuple(tensor.shape), data)
        for tensor, data in zip(request.inputs, contents, strict=True)
    ]


def _typed(contents: Any) -> np.ndarray | list[bytes]:
    """A tensor's elements, from the one field of their type."""
    for described, cells in contents.ListFields():
        return list(cells) if described.type == described.TYPE_BYTES else np.asarray(cells)
    return []


def _write(reply: Any, results: Sequence[Result], outputs: Sequence[Output]) -> bytes:
    manifest = results[0].manifest
    reply.model_name, reply.model_version = manifest.name, str(manifest.version)
    if warnings := collect_warnings(results):
        reply.parameters["warnings"].string_param = "\n".join(warnings)
    for output in outputs:
        reply.outputs.add(name=output.name, datatype=output.datatype, shape=output.shape)
    number = reply.RAW_OUTPUT_CONTENTS_FIELD_NUMBER
    contents = [piece for output in outputs for piece in field(number, output.raw())]
    return b"".join([reply.SerializeToString(), *contents])
