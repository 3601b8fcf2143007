"""The routes for data sets and retraining jobs."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from ...api.errors import BadRequest, RequestTimeout, TooLarge, Unavailable, UnsupportedMediaType
from ...models.jobs import JobRequest, JobStatus
from ..jobs.desk import JobDesk

_MAX_JOB_BYTES = 1 << 20
_SILENCE = 60.0  # seconds that an upload may stall
_POLL = 0.25  # seconds between looks at a job that is being followed
_KEEP_ALIVE = 15.0  # seconds; proxies drop a stream that says nothing

_DATASET_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}
_JOB_EXAMPLES = {
    "retrain": {
        "summary": "Retrain with the promoted version's settings",
        "value": {"model": "customers", "dataset": "ID-FROM-POST-DATASETS"},
    },
    "choose": {
        "summary": "Choose the method, and promote by hand",
        "value": {
            "model": "customers",
            "dataset": "ID-FROM-POST-DATASETS",
            "method": "vae",
            "options": {"latent": 8},
            "promote": "never",
        },
    },
}
_JOB_BODY = {
    "required": True,
    "content": {"application/json": {"schema": JobRequest.model_json_schema(), "examples": _JOB_EXAMPLES}},
}


class DatasetInfo(BaseModel):
    id: str = Field(description="A digest of the file, to name in POST /jobs.")
    bytes: int
    created: str
    rows: int | None
    data_schema: dict[str, Any] | None = Field(alias="schema", description="As inferred with no settings.")
    notes: list[str] = Field(description="What reading it showed, such as columns left out.")
    problem: str | None = Field(description="Why it has no schema yet, and the setting that a job needs.")


class JobList(BaseModel):
    jobs: list[JobStatus]


def jobs_router(desk: JobDesk, *, max_dataset_bytes: int) -> APIRouter:
    router = APIRouter(tags=["jobs"])

    @router.post(
        "/datasets",
        summary="Upload a data set",
        response_model=DatasetInfo,
        openapi_extra={"requestBody": _DATASET_BODY},
    )
    async def add_dataset(request: Request) -> dict[str, Any]:
        """The body is the file itself, of any kind that `latentry train` reads:
        `curl --data-binary @customers.csv localhost:8000/datasets`."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise UnsupportedMediaType(
                "Send the file itself as the body, as `curl --data-binary @FILE` does."
            )
        try:
            with NamedTemporaryFile(prefix="latentry-upload-") as file:
                async for chunk in _body(request, max_dataset_bytes):
                    await run_in_threadpool(file.write, chunk)
                file.flush()
                id = await run_in_threadpool(desk.add_dataset, Path(file.name))
        except OSError as error:
            raise Unavailable(
                f"The upload could not be kept ({error.strerror}); check the service's temporary folder."
            ) from error
        return await run_in_threadpool(desk.dataset, id)

    @router.get("/datasets/{id}", summary="Show a data set's inferred schema", response_model=DatasetInfo)
    def show_dataset(id: str) -> dict[str, Any]:
        return desk.dataset(id)

    @router.post(
        "/jobs", summary="Train a version", status_code=202, openapi_extra={"requestBody": _JOB_BODY}
    )
    async def submit_job(
        request: Request,
        response: Response,
        idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
    ) -> JobStatus:
        """Queues a job and answers at once. Serving goes on while it runs."""
        # Read by hand, because `curl -d` calls JSON a form.
        body = b"".join([chunk async for chunk in _body(request, _MAX_JOB_BYTES)])
        status = await run_in_threadpool(desk.submit, _json_object(body), idempotency_key)
        response.headers["Location"] = f"/jobs/{status.id}"
        return status

    @router.get("/jobs", summary="List jobs, newest first")
    def list_jobs() -> JobList:
        return JobList(jobs=desk.jobs())

    @router.get("/jobs/{id}", summary="Show a job's status and progress")
    def show_job(id: str) -> JobStatus:
        return desk.status(id)

    @router.get(
        "/jobs/{id}/events",
        summary="Follow a job",
        response_class=StreamingResponse,
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    def follow_job(id: str) -> StreamingResponse:
        """Server-sent events: the job's status now, and again at each change, until the job ends."""
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        return StreamingResponse(_events(desk, desk.status(id)), 200, headers, "text/event-stream")

    @router.delete("/jobs/{id}", summary="Cancel a job")
    def cancel_job(id: str) -> JobStatus:
        """A 200 means that the job publishes nothing. It is a 409 once the job has trained its version."""
        return desk.cancel(id)

    return router


async def _body(request: Request, limit: int) -> AsyncIterator[bytes]:
    too_large = TooLarge(f"The body is past this route's limit of {limit:,} bytes; compress it or send less.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    chunks, size = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _SILENCE):
            size += len(chunk)
            if size > limit:
                raise too_large
            yield chunk
    except (TimeoutError, ClientDisconnect):
        raise RequestTimeout(f"The body stopped after {size:,} bytes; send it again.") from None


def _json_object(body: bytes) -> dict[str, Any]:
    fix = 'send an object such as {"model": "customers", "dataset": "ID"}.'
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise BadRequest(f"The body is not JSON at character {error.pos}; {fix}") from None
    if not isinstance(fields, dict):
        raise BadRequest(f"The body is not a JSON object; {fix}")
    return fields


async def _events(desk: JobDesk, status: JobStatus) -> AsyncIterator[str]:
    told, quiet_since = None, time.monotonic()
    while True:
        if status != told or time.monotonic() - quiet_since > _KEEP_ALIVE:
            yield f"data: {status.model_dump_json()}\n\n"
            told, quiet_since = status, time.monotonic()
        if status.finished:
            return
        await asyncio.sleep(_POLL)
        status = await run_in_threadpool(desk.status, status.id)
