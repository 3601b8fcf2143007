"""The OpenAPI document's operations, with examples that work on the stored models, and its error replies."""

import re
from contextlib import suppress
from typing import Any

from ...api.errors import LatentryError
from ...api.layout import ARROW, FILE_CHUNK, Layout, TextLayout
from ...api.operations import OPERATIONS, Operation
from ...data.readers.body import UNTYPED
from ...data.readers.body_options import QUERY_OPTIONS, BodyOptions
from ...data.writers import FORMATS
from ...models.manifest import Manifest
from ...models.store import Store

_MAX_EXAMPLES = 10
_MAX_EXAMPLE_CELLS = 4096
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_OTHER_BODIES = ("application/x-npy", "text/csv", ARROW, "image/png", "image/jpeg", UNTYPED)
_MODEL = {"type": "string", "description": "NAME for the promoted version, or NAME@VERSION."}
_INPUTS = {
    "type": "array",
    "items": {},
    "description": "Rows. A table's is an object keyed by column, or an array in the model's column order, "
    "with null for a missing value. An image is a nested or flat array of pixels, or a base64 file.",
}
_READING = {
    name: schema | {"description": f"For a body that is a file. {schema['description']}"}
    for name, schema in BodyOptions.model_json_schema()["properties"].items()
    if name in QUERY_OPTIONS
}
_NUMBERS = {"type": "array", "items": {"type": "number"}}
_CODES = {"type": "array", "items": _NUMBERS, "description": "Codes to decode."}
_ERROR = {
    "type": "object",
    "required": ["error", "code"],
    "properties": {
        "error": {"type": "string", "description": "One sentence that names the place and the fix."},
        "code": {"type": "string", "description": "A stable name for the kind of error."},
    },
}
_ERROR_REPLIES = {
    "400": "The body or the file cannot be parsed, or the model does not serve that operation.",
    "404": "There is no such model, version, data set or job.",
    "406": "The reply cannot be written in the format that was asked for.",
    "409": "The store's state or the installation does not allow it.",
    "413": "The input is past a stated limit.",
    "415": "The body's Content-Type or Content-Encoding cannot be read.",
    "422": "A name, an option or a row is wrong.",
    "503": "The service is not ready or is overloaded, the store is away, or the model is broken.",
    "4XX": "The request is at fault in another way, such as its key.",
}
_INFER_PATHS = ("/v2/models/{name}/infer", "/v2/models/{name}/versions/{version}/infer")


def describe_api(document: dict[str, Any], store: Store | None) -> dict[str, Any]:
    """FastAPI's `document`, with the routes that do not pass through FastAPI."""
    manifests = []
    for name in store.names()[:_MAX_EXAMPLES] if store else ():
        with suppress(LatentryError):
            manifests.append(store.manifest(name))  # pyright: ignore[reportOptionalMemberAccess]
    paths = {
        f"/{name}": {"post": _operation_route(operation, manifests)} for name, operation in OPERATIONS.items()
    }
    paths["/layout"] = _layout_routes()
    inference = {path: {"post": _infer_route(path)} for path in _INFER_PATHS}
    # FastAPI describes its own body for a 422, which this service never sends.
    schemas = document["components"]["schemas"]
    schemas = {name: schema for name, schema in schemas.items() if not name.endswith("ValidationError")}
    return document | {
        "paths": {
            path: {method: _with_errors(path, method, route) for method, route in routes.items()}
            for path, routes in (paths | document["paths"] | inference).items()
        },
        "components": {
            "schemas": schemas | {"Error": _ERROR},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{}, {"key": []}],
    }


def json_content(schema: dict[str, Any], examples: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `content` of a JSON body or reply."""
    return {"application/json": {"schema": schema} | ({"examples": examples} if examples else {})}


def _with_errors(path: str, method: str, route: dict[str, Any]) -> dict[str, Any]:
    """`route` with its error replies, which follow from what it takes and whether it changes the store."""
    has_body, managing = "requestBody" in route, not {"models", "jobs"}.isdisjoint(route["tags"])
    names_something = "{" in path or (path != "/datasets" and (has_body or path == "/layout"))
    can_give = {
        "400": has_body,
        "404": names_something,
        "406": "operations" in route["tags"],
        "409": managing and method != "get",
        "413": has_body,
        "415": has_body,
        "422": has_body or "parameters" in route,
        "503": path not in ("/healthz", "/metrics", "/methods", "/v2", "/v2/health/live"),
        "4XX": True,
    }
    content = json_content({"$ref": "#/components/schemas/Error"})
    errors = {
        status: {"description": meaning, "content": content}
        for status, meaning in _ERROR_REPLIES.items()
        if can_give[status]
    }
    return route | {"responses": route["responses"] | errors}


def _operation_route(operation: Operation, manifests: list[Manifest]) -> dict[str, Any]:
    options = {"model": _MODEL, **operation.options.model_json_schema()["properties"]}
    rows = {"inputs": _INPUTS} if operation.needs_inputs else {"inputs": _INPUTS, "codes": _CODES}
    request = {"type": "object", "properties": rows | options, "additionalProperties": False}
    reply = {
        "model": {"type": "string"},
        "version": {"type": "integer"},
        "warnings": {"type": "array", "items": {"type": "string"}},
        **{name: {"type": "array", "items": {}, "description": about} for name, about, _ in operation.fields},
    }
    bodies = json_content(request, _examples(operation, manifests)) | dict.fromkeys(_OTHER_BODIES, _BINARY)
    replies = {format.media_type: _BINARY for format in FORMATS}
    replies |= json_content({"type": "object", "properties": reply})
    return {
        "tags": ["operations"],
        "operationId": operation.name,
        "summary": operation.summary,
        "description": "`model` and the options go in the query string, or beside `inputs` in a JSON body.",
        "parameters": [_query_parameter(name, schema) for name, schema in (options | _READING).items()],
        "requestBody": {"required": operation.needs_inputs, "content": bodies},
        "responses": {"200": {"description": "Each field has one entry for each row.", "content": replies}},
    }


def _query_parameter(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    about = schema["description"]
    if schema.get("type") == "object":
        about, schema = f"{about} Each is COL=VALUE.", {"type": "array", "items": {"type": "string"}}
    return {"name": name, "in": "query", "description": about, "schema": schema}


def _layout_routes() -> dict[str, Any]:
    shared = {"tags": ["layout"], "parameters": [_query_parameter("model", _MODEL) | {"required": True}]}
    layout, text_layout = (json_content(reply.model_json_schema()) for reply in (Layout, TextLayout))
    get = {
        "operationId": "layout",
        "summary": "Show the rows that a model takes, and how many fit in a request",
        "responses": {"200": {"description": "The layout.", "content": layout}},
    }
    post = {
        "operationId": "text_layout",
        "summary": "Settle how one long text file is read, from a sample of its lines",
        "description": f"Each run of its rows then goes to an operation as {FILE_CHUNK}, "
        "below the `reading`.",
        "requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}},
        "responses": {"200": {"description": "How to send it.", "content": text_layout}},
    }
    return {"get": shared | get, "post": shared | post}


def _infer_route(path: str) -> dict[str, Any]:
    names = re.findall(r"{(\w+)}", path)
    bodies = json_content({"type": "object"}) | {"application/octet-stream": _BINARY}
    return {
        "tags": ["open inference"],
        "operationId": "_".join(["infer", *names[1:]]),
        "summary": f"Run an operation on a tensor, with {'that' if names[1:] else 'the promoted'} version",
        "description": "One tensor, `inputs`. The parameter `operation` is `encode` unless it is given.",
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
        ],
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"description": "A tensor for each of the operation's reply fields."}},
    }


def _examples(operation: Operation, manifests: list[Manifest]) -> dict[str, Any]:
    rows = {
        manifest.name: manifest.data_schema.example()
        for manifest in manifests
        if operation.name in manifest.operations and manifest.data_schema.width <= _MAX_EXAMPLE_CELLS
    } or {"customers": {"age": 41, "plan": "pro", "spend": None}}
    if not operation.needs_inputs:
        return {name: {"value": {"model": name, "count": 3, "seed": 0}} for name in rows}
    return {name: {"value": {"model": name, "inputs": [row]}} for name, row in rows.items()}
