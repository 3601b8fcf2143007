"""`POST /encode` and the other operations, and the layout of their inputs."""

import json
from functools import partial

from ...api.json_body import PIECE_BYTES
from ...api.layout import Layout
from ...api.operations import ENCODE, Operation
from ...models.backbones import affordable
from ...models.engine import Result
from ...models.readers.body import lay_out_text
from ...models.replies import ANSWERS, JSON, NPY, Format, warnings_of
from ...models.replies.as_answer import write_answer
from ..core import Core, is_light
from ..pieces import File
from ..traffic import Visit
from .bodies import JSON_TYPES, any_body, short_json
from .exchange import JSON_TYPE, Exchange, Headers
from .negotiation import question_in, question_with, reply_format

_MAX_HEADER_BYTES = 4000
_PIECE_CELLS = 2**21  # enough to outweigh a request's own cost
_ARROW_STREAM = b"\xff\xff\xff\xff"
_QUICK_FORMATS = (JSON, NPY, ANSWERS["rows"], ANSWERS["array"])  # the others may have to import pyarrow


async def serve_operation(core: Core, exchange: Exchange, operation: Operation) -> None:
    with Visit(core.traffic, operation.name) as visit:
        format = reply_format(exchange.headers.get(b"accept"))
        body = await exchange.body(visit)
        content_type = exchange.headers.get(b"content-type", b"")
        if content_type in JSON_TYPES and len(body) <= PIECE_BYTES:
            pieces, beside = short_json(body)
        else:
            pieces, beside = await any_body(core, visit, body, content_type)
        if (
            format is ANSWERS["frame"]
            and body.startswith(_ARROW_STREAM)
            and list(map(type, pieces)) == [File]
        ):
            format = format._replace(write=partial(write_answer, "frame", arrow=body))
        del body

        query, codes = exchange.scope["query_string"], beside.pop("codes", None)
        question = question_with(operation, query, beside) if beside else question_in(operation, query)
        results = await core.answer(visit, question, pieces, codes)

        headers = [JSON_TYPE] if format is JSON else _headers_about(results, format)
        if format in _QUICK_FORMATS and is_light(results):
            await exchange.reply(200, headers, b"".join(format.write(results)))
        else:
            await exchange.reply_in_pieces(headers, format.write(results), core.turns.off_loop)


async def serve_layout(core: Core, exchange: Exchange) -> None:
    model = question_in(ENCODE, exchange.scope["query_string"]).model
    engine, limits = (await core.registry.get(model)).engine, core.settings
    schema, max_rows = engine.schema, min(limits.max_rows, limits.max_cells // engine.width)
    in_time = affordable(engine.manifest.cost, limits.request_timeout / 10)
    layout = Layout(
        model=engine.name,
        version=engine.manifest.version,
        operations=list(engine.manifest.operations),
        data=schema.kind,
        columns=schema.names if schema.kind == "table" else [],
        user=schema.user if schema.kind == "ratings" else None,
        shape=schema.shape if schema.kind == "image" else (engine.width,),
        chunk_rows=engine.chunk_rows,
        piece_rows=max(min(max_rows, in_time, _PIECE_CELLS // engine.width), 1),
        max_rows=max_rows,
        max_cells=limits.max_cells,
        max_body_bytes=limits.max_body_bytes,
    )
    await exchange.reply(200, [JSON_TYPE], layout.model_dump_json().encode())


async def serve_text_layout(core: Core, exchange: Exchange) -> None:
    with Visit(core.traffic, "layout") as visit:
        sample = await exchange.body(visit)
        engine = (await core.registry.get(question_in(ENCODE, exchange.scope["query_string"]).model)).engine
        visit.model = engine.name
        layout = await core.turns.off_loop(
            lay_out_text, sample, engine.schema, engine.manifest.version, core.settings.max_cells
        )
        await exchange.reply(200, [JSON_TYPE], layout.model_dump_json().encode())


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
