"""The bodies of management requests."""

from collections.abc import AsyncIterator
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request

from ...api.errors import BadRequest, RequestTimeout, validate_options
from ...data.readers.json_body import parse_json
from ...jobs.uploads import check_size, limit_stream

_MAX_JSON_BYTES = 2**20

Fields = TypeVar("Fields", bound=BaseModel)


async def body_chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body as it arrives. One that declares more than `limit` bytes is refused before it is sent."""
    check_size(int(request.headers.get("content-length", 0)), limit)
    try:
        async for chunk in request.stream():
            yield chunk
    except ClientDisconnect:
        raise RequestTimeout("The connection closed before the body's end; send it again.") from None


async def json_object(request: Request, *, optional: bool = False) -> dict[str, Any]:
    """The body's fields, whatever its Content-Type: `curl -d` calls JSON a form."""
    chunks = limit_stream(body_chunks(request, _MAX_JSON_BYTES), _MAX_JSON_BYTES)
    body = b"".join([chunk async for chunk in chunks])
    fields = parse_json(body) if body.strip() else None
    if fields is None and optional:
        return {}
    if not isinstance(fields, dict):
        raise BadRequest("The body is not a JSON object; send one with the fields that /docs shows.")
    return fields


async def json_as(shape: type[Fields], request: Request, *, optional: bool = False) -> Fields:
    return validate_options(shape, await json_object(request, optional=optional))
