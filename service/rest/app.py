"""The FastAPI application: management, probes, the OpenAPI document and the console."""

import asyncio
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ...api.errors import InvalidOption, MethodNotAllowed, NotFound, quoted, suggest
from ...api.operations import OPERATIONS
from ..core import Core
from ..drift import drift_metrics
from ..jobs.desk import JobDesk
from ..management import Management
from .console import console_router
from .inference import inference_router
from .jobs import jobs_router
from .models import models_router
from .openapi import describe_api


def build_app(core: Core, desk: JobDesk) -> FastAPI:
    """Its errors are raised to the front, which is the one place that turns them into replies."""
    app = FastAPI(
        title="Latentry",
        version=version("latentry"),
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameter},
    )
    app.include_router(models_router(Management(core)))
    app.include_router(jobs_router(desk, max_dataset_bytes=core.settings.max_dataset_bytes))
    app.include_router(inference_router(core))
    app.include_router(console_router(core))

    @app.get("/healthz", tags=["probes"], summary="Is the process alive?")
    async def healthz() -> dict[str, str]:
        return {"status": "ok", "device": core.runtime.device}

    @app.get("/readyz", tags=["probes"], summary="Has each promoted model answered, or been found broken?")
    async def readyz(request: Request) -> dict[str, Any]:
        core.registry.require_ready()
        # The probe needs no key, so it names the broken models only to those who could list them anyway.
        broken, trusted = core.registry.broken, core.access.may_manage(dict(request.scope["headers"]))
        return {"ready": True, "broken": len(broken)} | ({"errors": broken} if trusted else {})

    @app.get("/metrics", tags=["probes"], summary="Prometheus metrics", response_class=Response)
    async def metrics() -> Response:
        reports = await core.drift.reports(served.engine for served in core.registry.distinct())
        return Response(
            core.metrics.exposition(drift_metrics(reports)), media_type="text/plain; version=0.0.4"
        )

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> dict[str, Any]:
        # Examples name real models and columns, so they are for those who could list the models anyway.
        trusted = core.access.may_manage(dict(request.scope["headers"]))
        return await asyncio.to_thread(describe_api, app.openapi(), core.store if trusted else None)

    # Starlette's outermost layer would answer a raised error with a bare 500 before the front saw it.
    app.middleware_stack = app.build_middleware_stack().app  # pyright: ignore[reportFunctionMemberAccess, reportAttributeAccessIssue]
    return app


async def _no_route(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if error.status_code == 405:
        raise MethodNotAllowed(f"{quoted(path)} does not take {request.method}; see /docs for what it takes.")
    routes = [*(f"/{name}" for name in OPERATIONS), "/models", "/jobs", "/datasets", "/methods", "/docs"]
    raise NotFound(f"There is no route {quoted(path)}; {suggest(path, routes)}")


async def _bad_parameter(_: Request, error: RequestValidationError) -> Response:
    finding = error.errors()[0]
    raise InvalidOption(f"The parameter {quoted(finding['loc'][-1])} is wrong: {finding['msg']}.")
