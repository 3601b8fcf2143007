"""The routes for data sets and retraining jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from ...api.errors import UnsupportedMediaType
from ...api.names import validate_name
from ...data.readers.options import ReadOptions
from ...jobs.job_service import PAGE_SIZE, JobService
from ...jobs.plans import JobPlan, PlanRequest
from ...jobs.uploads import receive_to_file
from ...models.store.job import JobStatus
from ...models.store.job_index import JobPage, JobRequest
from .disconnects import while_connected
from .uploads import body_chunks, json_as, json_object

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
_PLAN_BODY = {
    "required": True,
    "content": {"application/json": {"schema": PlanRequest.model_json_schema(), "examples": _JOB_EXAMPLES}},
}
_READING_BODY = {
    "required": True,
    "content": {
        "application/json": {
            "schema": ReadOptions.model_json_schema(),
            "examples": {"dates": {"value": {"date_order": "day-first", "na": ["-999"]}}},
        }
    },
}


class DatasetInfo(BaseModel):
    id: str = Field(description="A digest of the file, to name in POST /jobs.")
    bytes: int
    created: str
    rows: int | None
    columns: list[str] | None = Field(description="A table's column names, those left out included.")
    labels: list[str] = Field(description="Labels beside the rows: an .npz's other arrays, or folder names.")
    data_schema: dict[str, Any] | None = Field(alias="schema", description="The inferred columns or images.")
    notes: list[str] = Field(description="What reading it showed, such as columns left out.")
    problem: str | None = Field(description="Why it has no schema yet, and the setting that a job needs.")


def jobs_router(job_service: JobService, *, max_dataset_bytes: int) -> APIRouter:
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
        async with receive_to_file(body_chunks(request, max_dataset_bytes), max_dataset_bytes) as path:
            return await while_connected(request, job_service.uploads.add(path))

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
        openapi_extra={"requestBody": _READING_BODY},
    )
    async def preview_dataset(id: str, request: Request) -> dict[str, Any]:
        """Reads the file as a first training with these settings would, and stores nothing."""
        options = await json_as(ReadOptions, request)
        found = await while_connected(request, job_service.uploads.read(id, options=options.model_dump()))
        return await run_in_threadpool(job_service.dataset, id) | found

    @router.post(
        "/jobs", summary="Train a version", status_code=202, openapi_extra={"requestBody": _JOB_BODY}
    )
    async def submit_job(
        request: Request,
        response: Response,
        idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
    ) -> JobStatus:
        """Queues a job and answers at once. Serving goes on while it runs."""
        status = await run_in_threadpool(job_service.submit, await json_object(request), idempotency_key)
        response.headers["Location"] = f"/jobs/{status.id}"
        return status

    @router.post(
        "/jobs/preview",
        summary="Show what a job would do",
        response_model=JobPlan,
        openapi_extra={"requestBody": _PLAN_BODY},
    )
    async def preview_job(request: Request) -> dict[str, Any]:
        """Takes the body of POST /jobs, and reads the file as that job would. It stores nothing."""
        job = await json_as(PlanRequest, request)
        if job.model is not None:
            validate_name(job.model)
        order = {
            "job": job.model_dump(mode="json", exclude_unset=True),
            "backbones": list(job_service.backbones),
        }
        return (await while_connected(request, job_service.uploads.read(job.dataset, **order)))["plan"]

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
