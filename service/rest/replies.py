"""An operation's results as an HTTP reply's headers and body."""

import json

from ...data.result import Result
from ...data.writers import ANSWERS, JSON, NPY, ReplyFormat, collect_warnings
from ...data.writers.json import write_json_per_request
from ...models.engine import split_rows
from .exchange import JSON_TYPE, Headers

ARRAY_FORMATS = (NPY, ANSWERS["array"])
QUICK_FORMATS = (JSON, ANSWERS["rows"], *ARRAY_FORMATS)  # the others may have to import pyarrow
_MAX_HEADER_BYTES = 4000


def headers_about(results: list[Result], format: ReplyFormat) -> Headers:
    """The type, and what a JSON reply says in its body."""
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


def write_shares(result: Result, requests: int, format: ReplyFormat) -> list[bytes]:
    """A body for each of so many requests, of equal length, whose rows made up `result`."""
    size = len(result) // requests
    if format is JSON:
        return write_json_per_request(result, size)
    shares = (
        Result(result.manifest, {name: field[at : at + size] for name, field in result.fields.items()}, rows)
        for at, rows in zip(range(0, len(result), size), split_rows(result.rows, size), strict=True)
    )
    return [b"".join(format.write([share])) for share in shares]
