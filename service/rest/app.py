"""The FastAPI application: management, probes, the OpenAPI document and the console."""

import asyncio
from collections.abc import Iterable
from http import HTTPMethod
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import Scope

from ...api.errors import InvalidOption, MethodNotAllowed, NotFound, Unavailable, quoted, suggest
from ...api.operations import OPERATIONS
from ...jobs.job_service import JobService
from ..core import Core
from ..drift import drift_metrics
from ..management import Management
from .console import console_router
from .management import jobs_router, models_router
from .map import map_router
from .open_inference import inference_router
from .openapi import describe_api


def build_app(core: Core, management: Management, job_service: JobService) -> FastAPI:
    """Build the FastAPI app. It raises its errors to `asgi.App`, which turns them into replies."""
    app = FastAPI(
        title="Latentry",
        version=version("latentry"),
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameter},
    )
    app.include_router(models_router(management))
    app.include_router(map_router(management))
    app.include_router(jobs_router(job_service, max_dataset_bytes=core.settings.max_dataset_bytes))
    app.include_router(inference_router(core))
    app.include_router(console_router(core))

    @app.get("/healthz", tags=["probes"], summary="Is the process alive?")
    async def healthz() -> dict[str, str]:
        return {"status": "ok", "device": core.runtime.device}

    @app.get("/readyz", tags=["probes"], summary="Should the service be sent requests?")
    async def readyz(request: Request, response: Response) -> dict[str, Any]:
        """A 503 while models load, if every model is broken, or if a required one cannot answer."""
        status = core.health.status()
        reply: dict[str, Any] = {"ready": not status.unready, "broken": len(status.broken)}
        if status.unready:
            response.status_code, response.headers["Retry-After"] = Unavailable.http_status, "1"
            reply |= Unavailable(status.unready).as_dict()
        # The probe needs no key, so it names models only to those who could list them anyway.
        if core.access.may_manage(dict(request.scope["headers"])):
            reply |= {"errors": status.broken} | ({"required": status.unmet} if status.unmet else {})
        return reply

    @app.get("/metrics", tags=["probes"], summary="Prometheus metrics", response_class=Response)
    async def metrics() -> Response:
        reports = await core.drift.reports(model.engine for model in core.registry.versions())
        text = core.metrics.exposition(drift_metrics(reports))
        return Response(text, media_type="text/plain; version=0.0.4")

    @app.get("/openapi.json", include_in_schema=False)
    async def openapi(request: Request) -> dict[str, Any]:
        # Examples name real models and columns, so they are for those who could list the models anyway.
        trusted = core.access.may_manage(dict(request.scope["headers"]))
        return await asyncio.to_thread(describe_api, app.openapi(), core.store if trusted else None)

    # Starlette's outermost layer would answer a raised error with a bare 500 before `asgi.App` saw it.
    app.middleware_stack = app.build_middleware_stack().app  # pyright: ignore[reportFunctionMemberAccess, reportAttributeAccessIssue]
    return app


def wrong_method(scope: Scope, allowed: Iterable[str]) -> MethodNotAllowed:
    """The 405 for a request whose route takes only the `allowed` methods."""
    methods = sorted(allowed)
    return MethodNotAllowed(
        f"{quoted(scope['path'])} does not take {scope['method']}; send {' or '.join(methods)}.", methods
    )


async def _no_route(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    if error.status_code == 405:
        # FastAPI names the methods of only the first route that matches the path.
        methods = {method for method in HTTPMethod if _is_routed(request.app, method, path)}
        raise wrong_method(request.scope, methods | {"HEAD"} if "GET" in methods else methods)
    routes = [*(f"/{name}" for name in OPERATIONS), "/models", "/jobs", "/datasets", "/methods", "/docs"]
    raise NotFound(f"There is no route {quoted(path)}; {suggest(path, routes)}")


def _is_routed(app: FastAPI, method: str, path: str) -> bool:
    scope = {"type": "http", "method": method, "path": path, "headers": []}
    return any(route.matches(dict(scope))[0] is Match.FULL for route in app.routes)


async def _bad_parameter(_: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    raise InvalidOption(f"The parameter {quoted(problem['loc'][-1])} is wrong: {problem['msg']}.")
