"""The REST routes for a version's map of codes. A route's docstring is its OpenAPI description."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictInt

from ...api.errors import NotAcceptable, validate_options
from ...api.output_files import PNG, ZIP
from ...data.writers import FORMATS
from ...models.code_map import CodeMap
from ..management import Management
from .management import json_body, read_json
from .negotiation import ARRAY_FORMATS, reply_format, reply_headers

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}  # these are the user's rows
_IMAGE_TYPES = (ZIP, PNG)
_REPLIES = {format.media_type: {} for format in FORMATS if format not in ARRAY_FORMATS}


class _Selection(BaseModel):
    """Some of the rows on a map."""

    model_config = ConfigDict(extra="forbid")

    rows: list[StrictInt] = Field(min_length=1, description="Keys from the map's `rows`.", examples=[[0, 1]])


def map_router(management: Management) -> APIRouter:
    """The routes for a map and its rows."""
    router = APIRouter(tags=["models"])

    @router.get("/models/{name}/map", summary="Lay a model's rows out by their codes", response_model=CodeMap)
    async def show_map(name: str) -> Response:
        """Each row's point, cluster, anomaly score and cells. The first call takes a few seconds."""
        return Response(await management.map(name), headers=_HEADERS, media_type="application/json")

    @router.post(
        "/models/{name}/map/rows",
        summary="Download rows of the map",
        response_class=Response,
        responses={200: {"content": _REPLIES}},
        openapi_extra=json_body(_Selection),
    )
    async def download_rows(name: str, request: Request) -> Response:
        """In the format that `Accept` names, with their clusters and scores. They do not count as traffic."""
        format = reply_format(dict(request.scope["headers"]).get(b"accept"))
        if format.media_type not in _REPLIES:
            raise NotAcceptable("These rows do not fit in an array; ask for CSV, xlsx or JSON.")
        keys = list(dict.fromkeys(validate_options(_Selection, await read_json(request)).rows))
        result = await management.map_rows(name, keys, with_images=format.media_type in _IMAGE_TYPES)
        content = await asyncio.to_thread(lambda: b"".join(format.write([result])))
        response = Response(content, headers=_HEADERS)
        response.raw_headers += reply_headers([result], format)
        return response

    return router
