"""`POST /encode` and the other operations, and the layout of their inputs."""

from functools import partial

from ...api.layout import ARROW_MAGIC, Layout
from ...api.operations import ENCODE, Operation
from ...data.readers.body import infer_text_layout
from ...data.writers import ANSWERS
from ...data.writers.answer import write_answer
from ...models.runtime import affordable_rows
from ..core import Core, is_light
from ..pieces import File, matrix_type
from ..traffic import Visit
from .bodies import any_body
from .exchange import JSON_TYPE, Exchange
from .negotiation import question_in, reply_format
from .replies import ARRAY_FORMATS, QUICK_FORMATS, headers_about

_PIECE_CELLS = 2**21  # enough to outweigh a request's own cost


async def serve_operation(core: Core, exchange: Exchange, operation: Operation) -> None:
    with Visit(core.traffic, operation.name) as visit:
        format = reply_format(exchange.headers.get(b"accept"))
        body = await exchange.body(visit)
        pieces, beside = await any_body(core, visit, body, exchange.headers.get(b"content-type", b""))
        if format is ANSWERS["frame"] and body.startswith(ARROW_MAGIC) and list(map(type, pieces)) == [File]:
            format = format._replace(write=partial(write_answer, "frame", arrow=body))
        del body

        codes = beside.pop("codes", None)
        question = question_in(operation, exchange.scope["query_string"], beside)
        results = await core.answer(visit, question, pieces, codes)

        headers = headers_about(results, format)
        if format in QUICK_FORMATS and is_light(results, as_arrays=format in ARRAY_FORMATS):
            await exchange.reply(headers, b"".join(format.write(results)))
        else:
            await exchange.reply_in_pieces(headers, format.write(results), core.turns.off_loop)


async def serve_layout(core: Core, exchange: Exchange) -> None:
    model = question_in(ENCODE, exchange.scope["query_string"]).model
    engine, limits = (await core.registry.get(model)).engine, core.settings
    schema, max_rows = engine.schema, min(limits.max_rows, limits.max_cells // engine.width)
    in_time = affordable_rows(engine.manifest.cost, limits.request_timeout / 10)
    layout = Layout(
        model=engine.name,
        version=engine.manifest.version,
        operations=list(engine.manifest.operations),
        data=schema.kind,
        columns=schema.names if schema.kind == "table" else [],
        user=schema.user if schema.kind == "ratings" else None,
        shape=schema.shape if schema.kind == "image" else (engine.width,),
        matrix_type=matrix_type(schema),
        chunk_rows=engine.chunk_rows,
        piece_rows=max(min(max_rows, in_time, _PIECE_CELLS // engine.width), 1),
        max_rows=max_rows,
        max_cells=limits.max_cells,
        max_body_bytes=limits.max_body_bytes,
    )
    await exchange.reply([JSON_TYPE], layout.model_dump_json().encode())


async def serve_text_layout(core: Core, exchange: Exchange) -> None:
    with Visit(core.traffic, "layout") as visit:
        sample = await exchange.body(visit)
        engine = (await core.registry.get(question_in(ENCODE, exchange.scope["query_string"]).model)).engine
        visit.model = engine.name
        layout = await core.turns.off_loop(
            infer_text_layout, sample, engine.schema, engine.manifest.version, core.settings.max_cells
        )
        await exchange.reply([JSON_TYPE], layout.model_dump_json().encode())
