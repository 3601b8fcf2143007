"""The operations' part of the OpenAPI document, with examples that work on the stored models."""

import re
from contextlib import suppress
from typing import Any

from ...api.errors import LatentryError
from ...api.layout import ARROW, RUN_OF_LINES, Layout, TextLayout
from ...api.operations import OPERATIONS, Operation
from ...models.manifest import Manifest
from ...models.replies import FORMATS
from ...models.store import Store

_MAX_EXAMPLES = 10
_MAX_EXAMPLE_CELLS = 4096
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_OTHER_BODIES = (
    "application/x-npy",
    "text/csv",
    ARROW,
    "image/png",
    "image/jpeg",
)
_MODEL = {"type": "string", "description": "NAME for the promoted version, or NAME@VERSION."}
_INPUTS = {
    "type": "array",
    "items": {},
    "description": "Rows. A table's is an object keyed by column, or an array in the model's column order, "
    "with null for a gap. An image is a nested or flat array of pixels, or a base64 file.",
}
_CODES = {
    "type": "array",
    "items": {"type": "array", "items": {"type": "number"}},
    "description": "Codes to decode.",
}
_ERROR = {
    "type": "object",
    "properties": {
        "error": {"type": "string", "description": "One sentence that names the place and the fix."},
        "code": {"type": "string", "description": "A stable name for the kind of error."},
    },
}
_LAYOUT = {
    "tags": ["layout"],
    "operationId": "layout",
    "summary": "Show the rows that a model takes, and how many fit in a request",
    "parameters": [
        {
            "name": "model",
            "in": "query",
            "required": True,
            "description": _MODEL["description"],
            "schema": _MODEL,
        }
    ],
    "responses": {
        "200": {
            "description": "The layout.",
            "content": {"application/json": {"schema": Layout.model_json_schema()}},
        }
    },
}
_TEXT_LAYOUT = _LAYOUT | {
    "operationId": "text_layout",
    "summary": "Settle how one long text file is read, from a sample of its lines",
    "description": f"Each run of its rows then goes to an operation as {RUN_OF_LINES}, below the `reading`.",
    "requestBody": {"required": True, "content": {"text/csv": {"schema": {"type": "string"}}}},
    "responses": {
        "200": {
            "description": "How to send it.",
            "content": {"application/json": {"schema": TextLayout.model_json_schema()}},
        }
    },
}
_INFER_PATHS = ("/v2/models/{name}/infer", "/v2/models/{name}/versions/{version}/infer")


def describe_api(document: dict[str, Any], store: Store | None) -> dict[str, Any]:
    """FastAPI's `document`, with the routes that do not pass through FastAPI."""
    manifests = []
    for name in store.names()[:_MAX_EXAMPLES] if store else ():
        with suppress(LatentryError):
            manifests.append(store.manifest(name))  # pyright: ignore[reportOptionalMemberAccess]
    paths = {f"/{name}": {"post": _route(operation, manifests)} for name, operation in OPERATIONS.items()}
    paths["/layout"] = {"get": _LAYOUT, "post": _TEXT_LAYOUT}
    inference = {path: {"post": _infer_route(path)} for path in _INFER_PATHS}
    keys = {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    return document | {
        "paths": paths | document["paths"] | inference,
        "components": document.get("components", {}) | keys,
        "security": [{}, {"key": []}],
    }


def _route(operation: Operation, manifests: list[Manifest]) -> dict[str, Any]:
    options = {"model": _MODEL, **operation.options.model_json_schema()["properties"]}
    rows = {"inputs": _INPUTS} if operation.needs_inputs else {"inputs": _INPUTS, "codes": _CODES}
    request = {"type": "object", "properties": rows | options, "additionalProperties": False}
    reply = {
        "model": {"type": "string"},
        "version": {"type": "integer"},
        "warnings": {"type": "array", "items": {"type": "string"}},
        **{name: {"type": "array", "items": {}, "description": about} for name, about, _ in operation.fields},
    }
    replies: dict[str, Any] = {format.media_type: _BINARY for format in FORMATS}
    replies["application/json"] = {"schema": {"type": "object", "properties": reply}}
    return {
        "tags": ["operations"],
        "operationId": operation.name,
        "summary": operation.summary,
        "description": "`model` and the options go in the query string, or beside `inputs` in a JSON body.",
        "parameters": [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in options.items()
        ],
        "requestBody": {
            "required": operation.needs_inputs,
            "content": {
                "application/json": {"schema": request, "examples": _examples(operation, manifests)},
                **dict.fromkeys(_OTHER_BODIES, _BINARY),
            },
        },
        "responses": {
            "200": {"description": "Each field has one entry for each row.", "content": replies},
            "4XX": {
                "description": "The request is at fault.",
                "content": {"application/json": {"schema": _ERROR}},
            },
        },
    }


def _infer_route(path: str) -> dict[str, Any]:
    names = re.findall(r"{(\w+)}", path)
    return {
        "tags": ["open inference"],
        "operationId": "_".join(["infer", *names[1:]]),
        "summary": f"Run an operation on a tensor, with {'that' if names[1:] else 'the promoted'} version",
        "description": "One tensor, `inputs`. The parameter `operation` is `encode` unless it is given.",
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"type": "object"}},
                "application/octet-stream": _BINARY,
            },
        },
        "responses": {"200": {"description": "A tensor for each of the operation's reply fields."}},
    }


def _examples(operation: Operation, manifests: list[Manifest]) -> dict[str, Any]:
    rows = {
        manifest.name: manifest.data_schema.example()
        for manifest in manifests
        if operation.name in manifest.operations and manifest.data_schema.width <= _MAX_EXAMPLE_CELLS
    } or {"customers": {"age": 41, "plan": "pro", "spend": None}}
    return {
        name: {
            "value": {
                "model": name,
                **({"inputs": [row]} if operation.needs_inputs else {"count": 3, "seed": 0}),
            }
        }
        for name, row in rows.items()
    }
