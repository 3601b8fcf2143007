"""The gRPC calls for models, methods, data sets and jobs."""

from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

import grpc
import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct
from pydantic import BaseModel

from ...api.stubs import latentry_pb2 as pb
from ...jobs.job_service import JobService
from ...jobs.uploads import receive_to_file
from ...models.catalogue import catalogue
from ...models.store.job import JobStatus
from ..access import Permission
from ..core import Core
from ..management import Management
from .handlers import Context, guarded, unary
from .messages import struct_to_dict
from .parsing import parse_message


def management_handlers(
    core: Core, management: Management, job_service: JobService
) -> dict[str, grpc.RpcMethodHandler]:
    """The handlers, by the name of their call."""

    async def rollback(request: pb.ModelRequest) -> dict[str, Any]:
        from_version = request.from_version if request.HasField("from_version") else None
        return await management.rollback(request.name, from_version)

    def submit_job(request: pb.JobRequest) -> JobStatus:
        fields = struct_to_dict(request.settings) | {"model": request.model, "dataset": request.dataset}
        if request.HasField("method"):
            fields["method"] = request.method
        if request.HasField("options"):
            fields["options"] = struct_to_dict(request.options)
        return job_service.submit(fields, request.idempotency_key or None)

    async def list_jobs(request: pb.JobsRequest) -> BaseModel:
        return await to_thread(job_service.page, before=request.before or None)

    async def add_dataset(messages: AsyncIterator[bytes], _: Context) -> bytes:
        parse = partial(parse_message, pb.DatasetPiece, limit=core.settings.max_message_bytes)
        chunks = ((await core.executors.bulk.run(parse, message)).data async for message in messages)
        async with receive_to_file(chunks, core.settings.max_dataset_bytes) as path:
            return _to_message(pb.Dataset, await job_service.uploads.add(path)).SerializeToString()

    def route(name: str, request_kind: Any, reply_kind: Any, call: Callable[[Any], Awaitable[Any]]) -> None:
        async def handler(request: Any) -> Message:
            return _to_message(reply_kind, await call(request))

        handlers[name] = unary(core, name, Permission.MANAGE, request_kind, handler)

    upload = grpc.stream_unary_rpc_method_handler(guarded(core, "AddDataset", Permission.MANAGE, add_dataset))
    handlers = {"AddDataset": upload}
    route("ListModels", Empty, pb.Models, lambda _: management.models())
    route("GetModel", pb.ModelRequest, pb.Model, lambda request: management.model(request.name))
    route("GetClusters", pb.ModelRequest, Struct, lambda request: management.clusters(request.name))
    route("GetDrift", pb.ModelRequest, Struct, lambda request: management.drift(request.name))
    route("Promote", pb.PromoteRequest, pb.Model, lambda to: management.promote(to.name, to.version))
    route("Rollback", pb.ModelRequest, pb.Model, rollback)
    route("DeleteModel", pb.ModelRequest, Empty, lambda request: management.delete(request.name))
    route("ListMethods", Empty, Struct, lambda _: to_thread(catalogue))
    route("GetDataset", pb.IdRequest, pb.Dataset, lambda request: to_thread(job_service.dataset, request.id))
    route("SubmitJob", pb.JobRequest, pb.Job, lambda request: to_thread(submit_job, request))
    route("GetJob", pb.IdRequest, pb.Job, lambda request: to_thread(job_service.status, request.id))
    route("ListJobs", pb.JobsRequest, pb.Jobs, list_jobs)
    route("CancelJob", pb.IdRequest, pb.Job, lambda request: to_thread(job_service.cancel, request.id))
    return handlers


def _to_message(kind: type[Message], reply: BaseModel | dict[str, Any] | None) -> Message:
    """The part of a REST reply that `kind` has fields for."""
    document = reply.model_dump() if isinstance(reply, BaseModel) else reply or {}
    return ParseDict(orjson.loads(orjson.dumps(document)), kind(), ignore_unknown_fields=True)
