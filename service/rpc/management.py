"""The calls for models, data sets and jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import grpc
import orjson
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import ParseDict
from google.protobuf.struct_pb2 import Struct

from ...api.stubs import latentry_pb2 as pb
from ...jobs.job_service import JobService
from ...jobs.uploads import receive_to_file
from ...models.catalogue import catalogue
from ...models.store.job import JobStatus
from ..access import Right
from ..core import Core
from ..management import Management
from .calls import Context, guarded, unary
from .messages import plain_fields
from .parsing import M, read_message


def management_handlers(core: Core, job_service: JobService) -> dict[str, grpc.RpcMethodHandler]:
    management = Management(core)

    async def list_models(_: Empty) -> pb.Models:
        return _message(pb.Models, await management.models())

    async def get_model(request: pb.ModelRequest) -> pb.Model:
        return _message(pb.Model, await management.model(request.name))

    async def get_drift(request: pb.ModelRequest) -> Struct:
        return _message(Struct, (await management.drift(request.name)).model_dump())

    async def promote(request: pb.PromoteRequest) -> pb.Model:
        return _message(pb.Model, await management.promote(request.name, request.version))

    async def rollback(request: pb.ModelRequest) -> pb.Model:
        from_version = request.from_version if request.HasField("from_version") else None
        return _message(pb.Model, await management.rollback(request.name, from_version))

    async def delete_model(request: pb.ModelRequest) -> Empty:
        await management.delete(request.name)
        return Empty()

    async def list_methods(_: Empty) -> Struct:
        return _message(Struct, catalogue())

    async def add_dataset(pieces: AsyncIterator[bytes], _: Context) -> bytes:
        read = partial(read_message, pb.DatasetPiece, limit=core.settings.max_message_bytes)
        chunks = ((await core.turns.off_loop(read, piece)).data async for piece in pieces)
        async with receive_to_file(chunks, core.settings.max_dataset_bytes) as path:
            dataset = await job_service.uploads.add(path)
        return _message(pb.Dataset, dataset).SerializeToString()

    async def get_dataset(request: pb.IdRequest) -> pb.Dataset:
        return _message(pb.Dataset, await asyncio.to_thread(job_service.dataset, request.id))

    async def submit_job(request: pb.JobRequest) -> pb.Job:
        fields = plain_fields(request.settings) | {"model": request.model, "dataset": request.dataset}
        if request.HasField("method"):
            fields["method"] = request.method
        if request.HasField("options"):
            fields["options"] = plain_fields(request.options)
        return await _job(job_service.submit, fields, request.idempotency_key or None)

    async def list_jobs(request: pb.JobsRequest) -> pb.Jobs:
        page = await asyncio.to_thread(job_service.page, before=request.before or None)
        return _message(pb.Jobs, page.model_dump())

    calls = {
        "ListModels": (Empty, list_models),
        "GetModel": (pb.ModelRequest, get_model),
        "GetDrift": (pb.ModelRequest, get_drift),
        "Promote": (pb.PromoteRequest, promote),
        "Rollback": (pb.ModelRequest, rollback),
        "DeleteModel": (pb.ModelRequest, delete_model),
        "ListMethods": (Empty, list_methods),
        "GetDataset": (pb.IdRequest, get_dataset),
        "SubmitJob": (pb.JobRequest, submit_job),
        "GetJob": (pb.IdRequest, lambda request: _job(job_service.status, request.id)),
        "ListJobs": (pb.JobsRequest, list_jobs),
        "CancelJob": (pb.IdRequest, lambda request: _job(job_service.cancel, request.id)),
    }
    upload = grpc.stream_unary_rpc_method_handler(guarded(core, "AddDataset", Right.MANAGE, add_dataset))
    return {name: unary(core, name, Right.MANAGE, *call) for name, call in calls.items()} | {
        "AddDataset": upload
    }


async def _job(call: Callable[..., JobStatus], *arguments: Any) -> pb.Job:
    return _message(pb.Job, (await asyncio.to_thread(call, *arguments)).model_dump())


def _message(kind: type[M], document: dict[str, Any]) -> M:
    """The part of a REST reply that `kind` has fields for."""
    return ParseDict(orjson.loads(orjson.dumps(document)), kind(), ignore_unknown_fields=True)
