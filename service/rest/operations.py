"""`POST /encode` and the other operations."""

import json

from ...api.json_body import PIECE_BYTES
from ...api.operations import Operation
from ...models.engine import Result
from ...models.replies import JSON, NPY, Format, warnings_of
from ..core import Core, is_light
from ..traffic import Visit
from .bodies import JSON_TYPES, any_body, short_json
from .exchange import JSON_TYPE, Exchange, Headers
from .negotiation import question_in, question_with, reply_format

_MAX_HEADER_BYTES = 4000


async def serve_operation(core: Core, exchange: Exchange, operation: Operation) -> None:
    with Visit(core.traffic, operation.name) as visit:
        format = reply_format(exchange.headers.get(b"accept"))
        body = await exchange.body(visit)
        content_type = exchange.headers.get(b"content-type", b"")
        if content_type in JSON_TYPES and len(body) <= PIECE_BYTES:
            pieces, beside = short_json(body)
        else:
            pieces, beside = await any_body(core, visit, body, content_type)
        del body

        query, codes = exchange.scope["query_string"], beside.pop("codes", None)
        question = question_with(operation, query, beside) if beside else question_in(operation, query)
        results = await core.answer(visit, question, pieces, codes)

        headers = [JSON_TYPE] if format is JSON else _headers_about(results, format)
        if (format is JSON or format is NPY) and is_light(results):
            await exchange.reply(200, headers, b"".join(format.write(results)))
        else:
            await exchange.reply_in_pieces(headers, format.write(results), core.turns.off_loop)


def _headers_about(results: list[Result], format: Format) -> Headers:
    """What a JSON reply says in its body."""
    manifest = results[0].manifest
    charset = "; charset=utf-8" if format.media_type.startswith("text/") else ""
    headers = [
        (b"content-type", f"{format.media_type}{charset}".encode()),
        (b"latentry-model", manifest.name.encode()),
        (b"latentry-version", b"%d" % manifest.version),
    ]
    if warnings := warnings_of(results):
        # Escaped to ASCII, so that no cell can break out of the header; cut to what proxies let through.
        while len(text := json.dumps(warnings).replace("\x7f", "\\u007f")) > _MAX_HEADER_BYTES:
            warnings.pop()
        headers.append((b"latentry-warnings", text.encode()))
    return headers
