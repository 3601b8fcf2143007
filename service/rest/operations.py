"""`POST /encode` and the other operations, and `/layout`, which describes their inputs."""

from functools import partial

from ...api.errors import TooLarge
from ...api.layout import ARROW_MAGIC, FILE_CHUNK, Layout
from ...api.operations import ENCODE, OPERATIONS, Operation
from ...data.readers.body import infer_text_layout
from ...data.readers.body_options import QUERY_OPTIONS
from ...data.readers.json_body import has_integers, with_own_text
from ...data.result import Result
from ...data.schema.sheet_cells import sheet_cells
from ...data.writers import ANSWERS, JSON, XLSX
from ...data.writers.answer import write_answer
from ...models.runtime import affordable_rows
from ..core import Core
from ..executors import can_write_inline
from ..inputs import File
from ..pipeline import Call, ParsedRequest
from ..request import RequestContext
from .bodies import has_json_arrays, is_document, json_file, parse_body, with_reading_options
from .http_request import JSON_TYPE, HttpRequest, file_name
from .negotiation import (
    ARRAY_FORMATS,
    INLINE_FORMATS,
    reply_format,
    reply_headers,
    request_spec,
    split_reading_options,
)

OPERATION_PATHS = {f"/{name}": operation for name, operation in OPERATIONS.items()}
_SUGGESTED_CELLS = 2**21  # in one request of a long input: enough to outweigh the request's own cost
_MAX_XLSX_CELLS = 2_000_000  # each takes microseconds of Python, which nothing can interrupt


class HttpOperationCall(Call[None]):
    """One request for an operation. A long reply is sent as a thread writes it."""

    def __init__(self, core: Core, request: HttpRequest, operation: Operation) -> None:
        self.operation, self.headers = operation.name, request.headers
        self._executors, self._request, self._operation = core.executors, request, operation
        self._registry = core.registry

    async def parse(self, context: RequestContext) -> ParsedRequest:
        self._format = reply_format(self.headers.get(b"accept"))
        body, content_type = await self._request.body(context), self.headers.get(b"content-type", b"")
        reading, query = split_reading_options(self._request.scope["query_string"])
        name = file_name(self.headers)
        as_file = bool(name or reading)
        inputs, fields = await parse_body(self._executors, context, body, content_type, as_file=as_file)
        if not inputs and is_document(fields, self._operation):
            inputs, fields = json_file(body)
        if in_form := fields.keys() & QUERY_OPTIONS:
            reading = reading | {key: fields.pop(key) for key in in_form}
        if name or reading:
            inputs = with_reading_options(inputs, reading, name)
        if self._format is ANSWERS["frame"] and list(map(type, inputs)) == [File]:
            table = body.partition(b"\n")[2] if content_type == FILE_CHUNK.encode() else body
            if table.startswith(ARROW_MAGIC):
                self._format = self._format._replace(write=partial(write_answer, "frame", arrow=table))
        codes = fields.pop("codes", None)
        spec = request_spec(self._operation, query, fields)
        if spec.hands_back and has_json_arrays(body, inputs):
            if (await self._registry.get(spec.model)).engine.schema.kind != "table":
                return spec, inputs, codes
            if self._format is JSON and (own := await self._executors.bulk.run(with_own_text, body, inputs)):
                context.hold(len(body))
                inputs = [*own]
            elif await self._executors.bulk.run(has_integers, body, inputs):
                inputs, _ = await parse_body(self._executors, context, body, content_type, as_array=False)
        return spec, inputs, codes

    async def write(self, results: list[Result]) -> None:
        format, headers = self._format, reply_headers(results, self._format)
        if format is XLSX and sum(map(_cell_count, results)) > _MAX_XLSX_CELLS:
            raise TooLarge(
                f"The result has over {_MAX_XLSX_CELLS:,} cells, too many for the service to write as xlsx; "
                "download it as CSV, which Excel opens too."
            )
        if format in INLINE_FORMATS and can_write_inline(results, as_arrays=format in ARRAY_FORMATS):
            await self._request.reply(headers, b"".join(format.write(results)))
        else:
            threads = self._executors.archives if format is XLSX else self._executors.bulk
            await self._request.stream_reply(headers, format.write(results), threads)


def _cell_count(result: Result) -> int:
    return len(result) * len(result.rows.kept) + sum(values.size for values in result.fields.values())


async def serve_layout(core: Core, request: HttpRequest) -> None:
    """`GET /layout`: the rows that a model takes, and how many fit in a request."""
    model = request_spec(ENCODE, request.scope["query_string"]).model
    engine, limits = (await core.registry.get(model)).engine, core.settings
    schema, max_rows = engine.schema, min(limits.max_rows, limits.max_cells // engine.width)
    in_time = affordable_rows(engine.manifest.cost, limits.request_timeout / 10)
    readings = sheet_cells(schema.columns) if schema.kind == "table" else {}
    layout = Layout(
        model=engine.name,
        version=engine.manifest.version,
        operations=list(engine.manifest.operations),
        data=schema.kind,
        columns=schema.names if schema.kind == "table" else [],
        user=schema.user if schema.kind == "ratings" else None,
        shape=schema.shape if schema.kind == "image" else (engine.width,),
        matrix_type=schema.matrix_type if schema.kind == "table" else None,
        sheet_cells={name: reading for name, reading in readings.items() if reading != "times"},
        chunk_rows=engine.chunk_rows,
        piece_rows=max(min(max_rows, in_time, _SUGGESTED_CELLS // engine.width), 1),
        max_rows=max_rows,
        max_cells=limits.max_cells,
        max_body_bytes=limits.max_body_bytes,
    )
    await request.reply([JSON_TYPE], layout.model_dump_json().encode())


async def serve_text_layout(core: Core, request: HttpRequest) -> None:
    """`POST /layout`: how to read one long text file, from a sample of its lines."""
    with RequestContext(core.requests, "layout") as context:
        sample = await request.body(context)
        engine = (await core.registry.get(request_spec(ENCODE, request.scope["query_string"]).model)).engine
        context.model = engine.name
        layout = await core.executors.bulk.run(
            infer_text_layout, sample, engine.schema, engine.manifest.version, core.settings.max_cells
        )
        await request.reply([JSON_TYPE], layout.model_dump_json().encode())
