"""Options from the query string, the reply's format from `Accept`, and the reply's headers."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, urlencode

from ...api.errors import InvalidOption, NotAcceptable, quoted
from ...api.operations import Operation
from ...api.output_files import CSV, CSV_WITH_BOM
from ...data.readers.body_options import QUERY_OPTIONS
from ...data.result import Result
from ...data.writers import ANSWERS, FORMATS, FORMATS_BY_MEDIA_TYPE, JSON, NPY, ReplyFormat, collect_warnings
from ..request import RequestSpec, parse_spec
from .http_request import JSON_TYPE, Headers

ARRAY_FORMATS = (NPY, ANSWERS["array"])
INLINE_FORMATS = (JSON, ANSWERS["rows"], *ARRAY_FORMATS)  # the others may have to import pyarrow
_MAX_HEADER_BYTES = 4000
_BY_MEDIA_TYPE = FORMATS_BY_MEDIA_TYPE | {format.media_type: format for format in ANSWERS.values()}
_BY_MEDIA_TYPE |= {
    "*/*": JSON,
    "application/*": JSON,
    "application/octet-stream": NPY,
    "text/*": _BY_MEDIA_TYPE[CSV],
    "image/*": _BY_MEDIA_TYPE["image/png"],
}


def request_spec(operation: Operation, query: bytes, fields: Mapping[str, Any] | None = None) -> RequestSpec:
    """The model and options that the query string and the body's other `fields` give together."""
    if not fields:
        return _query_spec(operation, query)
    options = _query_options(query)
    for key in options.keys() & fields.keys():
        if str(options[key]).lower() != str(fields[key]).lower():
            raise InvalidOption(
                f"{quoted(key)} has one value in the query and another in the body; give it once."
            )
    return parse_spec(operation, {**options, **fields})


@lru_cache(maxsize=256)
def split_reading_options(query: bytes) -> tuple[dict[str, Any], bytes]:
    """The options for reading a file that a query string gives, and the rest of it."""
    reading = {key: value for key, value in _query_options(query).items() if key in QUERY_OPTIONS}
    if not reading:
        return reading, query
    return reading, urlencode([pair for pair in _query_pairs(query) if pair[0] not in reading]).encode()


# Clients repeat their query strings and headers, so each is parsed once.
@lru_cache(maxsize=256)
def _query_spec(operation: Operation, query: bytes) -> RequestSpec:
    return parse_spec(operation, _query_options(query))


@lru_cache(maxsize=256)
def reply_format(accept: bytes | None) -> ReplyFormat:
    """The format that the `Accept` header prefers."""
    if not accept:
        return JSON
    offers = []
    for offer in accept.decode("latin-1").lower().replace(" ", "").split(","):
        media_type, *parameters = offer.split(";")
        if media_type == CSV and {"charset=utf-8-sig", 'charset="utf-8-sig"'}.intersection(parameters):
            media_type = CSV_WITH_BOM
        weight = next((parameter[2:] for parameter in parameters if parameter.startswith("q=")), "1")
        # A weight is 0 to 1 with up to three decimals, so its text sorts as its value does.
        if media_type in _BY_MEDIA_TYPE and (weight := weight.rstrip("0").rstrip(".")) not in ("", "0"):
            offers.append((weight, "*" not in media_type, _BY_MEDIA_TYPE[media_type]))
    if not offers:
        known = ", ".join(format.media_type for format in FORMATS)
        raise NotAcceptable(
            f"No reply can be written as {quoted(accept.decode('latin-1'))}; accept one of {known}."
        )
    return max(offers, key=lambda offer: offer[:2])[2]


@lru_cache(maxsize=256)
def _query_options(query: bytes) -> Mapping[str, Any]:
    return options_from_pairs(_query_pairs(query))


def _query_pairs(query: bytes) -> list[tuple[str, str]]:
    return parse_qsl(query.decode(errors="replace"), keep_blank_values=True)


def options_from_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Options from a query or a form. A bare flag, as in `?soft`, is true, and a repeated key is a list."""
    options: dict[str, Any] = {}
    for key, text in pairs:
        value = True if text == "" and key not in ("model", "keep", "condition", "na", "sheet") else text
        earlier = options.get(key)
        options[key] = (
            value if earlier is None else [*(earlier if isinstance(earlier, list) else [earlier]), value]
        )
    return options


def reply_headers(results: list[Result], format: ReplyFormat) -> Headers:
    """The content type and, unless the body is JSON and holds them, the model, version and warnings."""
    if format is JSON:
        return [JSON_TYPE]
    manifest = results[0].manifest
    charset = "; charset=utf-8" if format.media_type.startswith("text/") else ""
    headers = [
        (b"content-type", f"{format.media_type}{charset}".encode()),
        (b"latentry-model", manifest.name.encode()),
        (b"latentry-version", b"%d" % manifest.version),
    ]
    if warnings := collect_warnings(results):
        # Escaped to ASCII, so that no cell can break out of the header; cut to what proxies let through.
        while len(text := json.dumps(warnings).replace("\x7f", "\\u007f")) > _MAX_HEADER_BYTES:
            warnings.pop()
        headers.append((b"latentry-warnings", text.encode()))
    return headers
