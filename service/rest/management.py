"""The REST routes for models, methods, data sets and jobs. A route's docstring is its OpenAPI description."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect

from ...api.errors import BadRequest, RequestTimeout, UnsupportedMediaType, validate_options
from ...api.names import validate_name
from ...data.readers.json_body import parse_json
from ...data.readers.options import ReadOptions
from ...jobs.job_service import PAGE_SIZE, JobService
from ...jobs.plans import JobPlan, PlanRequest
from ...jobs.uploads import check_size, limit_stream, receive_to_file
from ...models.catalogue import catalogue
from ...models.clusters import Clusters
from ...models.drift import Drift
from ...models.store.job import JobStatus
from ...models.store.job_index import FileName, JobPage, JobRequest
from ..management import Management
from .http_request import file_name as sent_name
from .openapi import json_content

T = TypeVar("T")

_MAX_JSON_BYTES = 2**20
_REPORT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; sandbox"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # it shows the user's rows
}
_FILE_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_READING_EXAMPLES = {"dates": {"value": {"date_order": "day-first", "na": ["-999"]}}}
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


class _PromoteRequest(BaseModel):
    """The version to serve."""

    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, lt=10**9, strict=True, examples=[1])


class _RollbackRequest(BaseModel):
    """An optional condition on a rollback."""

    model_config = ConfigDict(extra="forbid")

    from_version: int | None = Field(
        default=None, ge=1, lt=10**9, strict=True, description="Refuse unless this version is being served."
    )


class DatasetInfo(BaseModel):
    """An uploaded data set, and what reading it showed."""

    id: str = Field(description="A digest of the file, to name in POST /jobs.")
    file_name: str | None = Field(description="Its name in the Content-Disposition of its latest upload.")
    bytes: int
    created: str
    rows: int | None
    columns: list[str] | None = Field(description="A table's column names, those left out included.")
    labels: list[str] = Field(description="Labels beside the rows: an .npz's other arrays, or folder names.")
    data_schema: dict[str, Any] | None = Field(alias="schema", description="The inferred columns or images.")
    notes: list[str] = Field(description="What reading it showed, such as columns left out.")
    problem: str | None = Field(description="Why it has no schema yet, and the setting that a job needs.")


def models_router(management: Management) -> APIRouter:
    """The routes for models and methods."""
    router = APIRouter(tags=["models"])

    @router.get("/models", summary="List the models")
    async def list_models() -> dict[str, list[dict[str, Any]]]:
        """`training` lists the names that have an unfinished job and no version yet."""
        return await management.models()

    @router.get("/models/{name}", summary="Show a model's versions, schema and metrics")
    async def show_model(name: str) -> dict[str, Any]:
        """`name` is NAME for the promoted version, or NAME@VERSION."""
        return await management.model(name)

    @router.get("/models/{name}/clusters", summary="Describe a model's clusters", response_model=Clusters)
    async def clusters(name: str) -> dict[str, Any]:
        """Each cluster's share of the training rows, its name, what sets it apart, and each label's rate."""
        return await management.clusters(name)

    @router.get("/models/{name}/example", summary="Give an ordinary row of a model's table")
    async def example(name: str, response: Response) -> dict[str, dict[str, Any] | None]:
        """A real held-out row that obeys the rules and scores low. Null for images and ratings."""
        response.headers["Cache-Control"] = "no-store"
        return {"example": await management.example(name)}

    @router.get("/models/{name}/drift", summary="Compare recent traffic with the training data")
    async def drift(name: str) -> Drift:
        return await management.drift(name)

    @router.get("/models/{name}/report", summary="Show what a model found", response_class=HTMLResponse)
    async def report(name: str) -> HTMLResponse:
        """One self-contained page, on the version's held-out rows. The first call takes a few seconds."""
        return HTMLResponse(await management.report(name), headers=_REPORT_HEADERS)

    @router.post(
        "/models/{name}/promote", summary="Serve a version", openapi_extra=json_body(_PromoteRequest)
    )
    async def promote(name: str, request: Request) -> dict[str, Any]:
        """Callers switch with no failed request."""
        body = validate_options(_PromoteRequest, await read_json(request))
        return await management.promote(name, body.version)

    @router.post(
        "/models/{name}/rollback",
        summary="Serve the version that was served before",
        openapi_extra=json_body(_RollbackRequest, required=False),
    )
    async def rollback(name: str, request: Request, from_version: int | None = None) -> dict[str, Any]:
        """With `from_version`, a request that is sent twice goes back once, and the second gets 409."""
        body = validate_options(_RollbackRequest, await read_json(request, optional=True))
        return await management.rollback(name, body.from_version or from_version)

    @router.delete("/models/{name}", summary="Erase every version of a model")
    async def delete_model(name: str) -> dict[str, str]:
        """Its unfinished jobs are cancelled."""
        await management.delete(name)
        return {"deleted": name}

    @router.get("/methods", summary="List the methods, with their options as JSON Schema")
    async def list_methods() -> dict[str, Any]:
        return catalogue()

    return router


def jobs_router(job_service: JobService, *, max_dataset_bytes: int) -> APIRouter:
    """The routes for data sets and jobs."""
    router = APIRouter(tags=["jobs"])

    @router.post(
        "/datasets",
        summary="Upload a data set",
        response_model=DatasetInfo,
        openapi_extra={"requestBody": {"required": True, "content": _FILE_CONTENT}},
    )
    async def add_dataset(request: Request) -> dict[str, Any]:
        """The body is the file itself, of any kind that `latentry train` reads:
        `curl --data-binary @customers.csv localhost:8000/datasets`. With the header
        `Content-Disposition: attachment; filename=customers.csv`, messages call it by that name."""
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise UnsupportedMediaType(
                "Send the file itself as the body, as `curl --data-binary @FILE` does."
            )
        name = sent_name(dict(request.headers.raw))
        async with receive_to_file(_body_chunks(request, max_dataset_bytes), max_dataset_bytes) as path:
            return await _while_connected(request, job_service.uploads.add(path, name))

    @router.get("/datasets/{id}", summary="Show a data set's inferred schema", response_model=DatasetInfo)
    def show_dataset(id: str) -> dict[str, Any]:
        return job_service.dataset(id)

    @router.delete("/datasets/{id}", summary="Erase a data set")
    def delete_dataset(id: str) -> dict[str, str]:
        """It is a 409 while a job needs it. Versions that were trained on it keep their held-out rows."""
        job_service.delete_dataset(id)
        return {"deleted": id}

    @router.post(
        "/datasets/{id}/preview",
        summary="Show a data set's schema under other settings",
        response_model=DatasetInfo,
        openapi_extra=json_body(ReadOptions, _READING_EXAMPLES),
    )
    async def preview_dataset(id: str, request: Request, file_name: FileName = None) -> dict[str, Any]:
        """Reads the file as a first training with these settings would, and stores nothing."""
        options = validate_options(ReadOptions, await read_json(request))
        reading = job_service.uploads.read(id, file_name, options=options.model_dump())
        found = await _while_connected(request, reading)
        return await run_in_threadpool(job_service.dataset, id) | found

    @router.post(
        "/jobs",
        summary="Train a version",
        status_code=202,
        openapi_extra=json_body(JobRequest, _JOB_EXAMPLES),
    )
    async def submit_job(
        request: Request,
        response: Response,
        idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
    ) -> JobStatus:
        """Queues a job and answers at once. Serving goes on while it runs."""
        status = await run_in_threadpool(job_service.submit, await read_json(request), idempotency_key)
        response.headers["Location"] = f"/jobs/{status.id}"
        return status

    @router.post(
        "/jobs/preview",
        summary="Show what a job would do",
        response_model=JobPlan,
        openapi_extra=json_body(PlanRequest, _JOB_EXAMPLES),
    )
    async def preview_job(request: Request) -> dict[str, Any]:
        """Takes the body of POST /jobs, and reads the file as that job would. It stores nothing."""
        job = validate_options(PlanRequest, await read_json(request))
        if job.model is not None:
            validate_name(job.model)
        arguments = {
            "job": job.model_dump(mode="json", exclude_unset=True),
            "backbones": list(job_service.backbones),
        }
        reading = job_service.uploads.read(job.dataset, job.file_name, **arguments)
        return (await _while_connected(request, reading))["plan"]

    @router.get("/jobs", summary="List jobs, newest first")
    def list_jobs(
        limit: Annotated[int, Query(ge=1, le=1000, description="The most jobs to list.")] = PAGE_SIZE,
        before: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
    ) -> JobPage:
        return job_service.page(limit, before)

    @router.get("/jobs/{id}", summary="Show a job's status and progress")
    def show_job(id: str) -> JobStatus:
        return job_service.status(id)

    @router.get(
        "/jobs/{id}/events",
        summary="Follow a job",
        response_class=StreamingResponse,
        responses={200: {"content": {"text/event-stream": {}}}},
    )
    def follow_job(id: str) -> StreamingResponse:
        """Server-sent events: the job's status now, and again at each change, until the job ends."""
        headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        events = (
            f"data: {status.model_dump_json()}\n\n"
            async for status in job_service.follow(job_service.status(id))
        )
        return StreamingResponse(events, 200, headers, "text/event-stream")

    @router.delete("/jobs/{id}", summary="Cancel a job")
    def cancel_job(id: str) -> JobStatus:
        """A 200 means that the job publishes nothing. It is a 409 once the job has trained its version."""
        return job_service.cancel(id)

    return router


def json_body(
    model: type[BaseModel], examples: dict[str, Any] | None = None, *, required: bool = True
) -> dict[str, Any]:
    """The OpenAPI entry of a JSON body that the route reads by itself."""
    return {
        "requestBody": {"required": required, "content": json_content(model.model_json_schema(), examples)}
    }


async def _body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body as it arrives. One that declares more than `limit` bytes is refused before it is sent."""
    check_size(int(request.headers.get("content-length", 0)), limit)
    try:
        async for chunk in request.stream():
            yield chunk
    except ClientDisconnect:
        raise RequestTimeout("The connection closed before the body's end; send it again.") from None


async def read_json(request: Request, *, optional: bool = False) -> dict[str, Any]:
    """The body's fields, whatever its Content-Type: `curl -d` calls JSON a form."""
    chunks = limit_stream(_body_chunks(request, _MAX_JSON_BYTES), _MAX_JSON_BYTES)
    body = b"".join([chunk async for chunk in chunks])
    fields = parse_json(body) if body.strip() else None
    if fields is None and optional:
        return {}
    if not isinstance(fields, dict):
        raise BadRequest("The body is not a JSON object; send one with the fields that /docs shows.")
    return fields


async def _while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Await `work`, and cancel it if the connection closes. The request's body must have been read."""
    working, disconnection = asyncio.create_task(work), asyncio.create_task(_disconnected(request))
    try:
        await asyncio.wait([working, disconnection], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise RequestTimeout("The connection closed before the reply; send the request again.")
        return working.result()
    finally:
        working.cancel()
        disconnection.cancel()


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
