"""The routes for models and methods."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from ...models.catalogue import catalogue
from ...models.drift import Drift
from ..management import Management
from .uploads import json_as

_REPORT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; sandbox"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # it shows the user's rows
}


class _PromoteRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, lt=10**9, strict=True, examples=[1])


class _RollbackRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    from_version: int | None = Field(
        default=None, ge=1, lt=10**9, strict=True, description="Refuse unless this version is being served."
    )


def _json_body(shape: type[BaseModel], *, required: bool) -> dict[str, Any]:
    content = {"application/json": {"schema": shape.model_json_schema()}}
    return {"requestBody": {"required": required, "content": content}}


def models_router(management: Management) -> APIRouter:
    router = APIRouter(tags=["models"])

    @router.get("/models", summary="List the models")
    async def list_models() -> dict[str, list[dict[str, Any]]]:
        """`training` lists the names that have an unfinished job and no version yet."""
        return await management.models()

    @router.get("/models/{name}", summary="Show a model's versions, schema and metrics")
    async def show_model(name: str) -> dict[str, Any]:
        """`name` is NAME for the promoted version, or NAME@VERSION."""
        return await management.model(name)

    @router.get("/models/{name}/drift", summary="Compare recent traffic with the training data")
    async def drift(name: str) -> Drift:
        return await management.drift(name)

    @router.get("/models/{name}/report", summary="Show what a model found", response_class=HTMLResponse)
    async def report(name: str) -> HTMLResponse:
        """One self-contained page, on the version's held-out rows. The first call takes a few seconds."""
        return HTMLResponse(await management.report(name), headers=_REPORT_HEADERS)

    @router.post(
        "/models/{name}/promote",
        summary="Serve a version",
        openapi_extra=_json_body(_PromoteRequest, required=True),
    )
    async def promote(name: str, request: Request) -> dict[str, Any]:
        """Callers switch with no failed request."""
        wanted = await json_as(_PromoteRequest, request)
        return await management.promote(name, wanted.version)

    @router.post(
        "/models/{name}/rollback",
        summary="Serve the version that was served before",
        openapi_extra=_json_body(_RollbackRequest, required=False),
    )
    async def rollback(name: str, request: Request, from_version: int | None = None) -> dict[str, Any]:
        """With `from_version`, a request that is sent twice goes back once, and the second gets 409."""
        wanted = await json_as(_RollbackRequest, request, optional=True)
        return await management.rollback(name, wanted.from_version or from_version)

    @router.delete("/models/{name}", summary="Erase every version of a model")
    async def delete_model(name: str) -> dict[str, str]:
        """Its unfinished jobs are cancelled."""
        await management.delete(name)
        return {"deleted": name}

    @router.get("/methods", summary="List the methods, with their options as JSON Schema")
    async def list_methods() -> dict[str, Any]:
        return catalogue()

    return router
