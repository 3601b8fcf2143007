"""An inference request from start to end. `handle` is the one function that every transport calls."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from ..api.errors import InvalidInput
from ..api.operations import GenerateOptions, SimilarOptions
from ..data.result import Result
from ..data.schema.rows import align_kept
from ..models.engine import Engine, split_rows
from ..models.generation import generation_graph
from .access import Permission
from .batcher import Batcher, Entry, is_batch_invariant
from .core import Core
from .executors import INLINE_CELLS
from .inputs import RawInput, view_as_rows
from .registry import LoadedModel
from .request import RequestContext, RequestSpec

Reply = TypeVar("Reply")

# Batch invariance is tested only if a graph is quick on this many rows. A slower one gains little by
# batching, and would take long to test.
_QUICK_GRAPH_ROWS = 8

# The spec, consecutive parts of the rows, and any codes for `generate` to decode.
ParsedRequest = tuple[RequestSpec, list[RawInput], Any]


class Call(ABC, Generic[Reply]):
    """A transport's side of one request: how to parse it, and how to write its reply."""

    operation: str  # its label in the metrics
    headers: Mapping[bytes, bytes]

    @abstractmethod
    async def parse(self, context: RequestContext) -> ParsedRequest:
        """Receive the request and parse it, within the limits of `context`."""

    @abstractmethod
    async def write(self, results: list[Result]) -> Reply:
        """Write the reply from the results of consecutive chunks of rows."""


async def handle(core: Core, call: Call[Reply]) -> Reply:
    """Answer one request, all from one version of its model."""
    # 1. Authorise.
    core.access.check(Permission.OPERATE, call.headers, post=True)

    with RequestContext(core.requests, call.operation) as context:
        # 2. Parse the transport's format.
        spec, inputs, codes = await call.parse(context)

        # 3. Find the model, and the batcher of the graph to run.
        model = core.registry.loaded.get(spec.model) or await core.registry.get(spec.model)
        model.last_used, context.model = context.started, model.engine.name
        batcher = _batcher(core, model, spec, _graph_name(model.engine, spec, inputs, codes))

        if type(spec.options) is GenerateOptions:
            return await call.write(await _generate(core, context, batcher, spec.options, inputs, codes))

        # A long body's parts are taken one at a time, so that an error names the earliest bad part.
        schema, keep, results = model.engine.schema_for(spec.options), spec.keep, []
        for part in inputs:
            # 4. Read the rows.
            first_row = context.rows
            rows = view_as_rows(schema, part, keep) or await core.reader.read(context, schema, part, keep)
            context.add_rows(len(rows.values), max(rows.values.shape[1], _reply_width(spec)))

            # 5. Batch and run.
            for chunk in split_rows(rows, model.engine.chunk_rows):
                results.append(await batcher.run(spec.options, chunk, len(chunk.values), first_row))
                first_row += len(chunk.values)

        # 6. Write the reply. A long JSON body's parts may have different keys.
        align_kept([result.rows for result in results])
        return await call.write(results)


def submit_short(core: Core, spec: RequestSpec, entry: Entry, as_arrays: bool) -> Batcher | None:
    """Take a parsed request that has no task straight to step 5, where its batch also encodes its rows.

    Returns its batcher, or None if the request needs `handle`, to load the model or to use a thread.
    """
    model = core.registry.loaded.get(spec.model)
    if not model or not (batcher := model.batchers.get(spec.batch_key)):
        return None
    if not batcher.join_group(entry):  # a group's first entry passes these checks for all of it
        if not _is_short(batcher, spec, entry, as_arrays):
            return None
        core.requests.check_rows(entry.size, max(model.engine.width, _reply_width(spec)))
        batcher.submit(entry)
        model.last_used = batcher.opened_at
    return batcher


def _is_short(batcher: Batcher, spec: RequestSpec, entry: Entry, as_arrays: bool) -> bool:
    """Whether a request can be encoded and written on the event loop, and may share its batch."""
    engine, inputs = batcher.engine, entry.inputs
    if spec.options.runs_more_graphs:
        return False
    if type(spec.options) is GenerateOptions:
        may_share = (spec.options.seed is None or batcher.is_invariant is True) and not spec.keep
        return inputs is None and may_share and entry.size <= _max_batched_rows(batcher)
    if entry.size * _reply_width(spec) > INLINE_CELLS:
        return False
    if entry.size * engine.width > INLINE_CELLS:  # only if the numbers are just copied in and out
        return as_arrays and view_as_rows(engine.schema, inputs, spec.keep) is not None
    if engine.schema.kind == "table":
        return inputs is not None
    # Image files are decoded in threads, and one user's ratings may span rows.
    return engine.schema.kind == "image" and type(inputs) is np.ndarray


def _reply_width(spec: RequestSpec) -> int:
    """The cells in a row of the reply, where the caller chooses how many: `similar`'s ids and distances."""
    return 2 * spec.options.k if type(spec.options) is SimilarOptions else 0


def _max_batched_rows(batcher: Batcher) -> int:
    """The most rows that a `generate` request may ask for and still join a batch."""
    return min(batcher.engine.chunk_rows, INLINE_CELLS // batcher.engine.width)


def _graph_name(engine: Engine, spec: RequestSpec, inputs: list[RawInput], codes: Any) -> str:
    if type(spec.options) is GenerateOptions:
        return generation_graph(spec.options, inputs=bool(inputs), codes=codes is not None)
    if codes is not None or not inputs:
        found = "no inputs" if codes is None else "codes"
        raise InvalidInput(f"The request has {found}; send rows as 'inputs'.")
    return engine.graph_of(spec.operation)


def _batcher(core: Core, model: LoadedModel, spec: RequestSpec, graph: str) -> Batcher:
    """The model's batcher for `graph` and the fields that `spec` asks for, made on first use."""
    engine = model.engine
    key = spec.batch_key if graph == engine.graph_of(spec.operation) else graph
    if key not in model.batchers:
        fields = engine.graph_outputs(spec.operation, spec.options)
        observe = core.drift.observer(engine)
        threads, in_thread = core.executors.graphs, spec.options.runs_more_graphs
        model.batchers[key] = Batcher(engine, graph, fields, threads, observe, in_thread=in_thread)
    return model.batchers[key]


async def _generate(
    core: Core,
    context: RequestContext,
    batcher: Batcher,
    options: GenerateOptions,
    inputs: list[RawInput],
    codes: Any,
) -> list[Result]:
    """Steps 4 and 5 for `generate`. Only a few rows from noise, with no examples or codes, join a batch."""
    engine, examples = batcher.engine, []
    for part in inputs:  # never `view_as_rows`, which leaves the checks to a batch
        examples.append(await core.reader.read(context, engine.schema, part, ()))
        context.add_rows(*examples[-1].values.shape)
    count = (len(codes) if isinstance(codes, list | np.ndarray) else options.count or context.rows) or 1
    context.rows = 0  # from here on it counts the rows that are made
    context.add_rows(count, engine.width)
    if batcher.graph == "generate" and count <= _max_batched_rows(batcher) and not options.keep:
        if options.seed is not None and batcher.is_invariant is None and batcher.is_quick(_QUICK_GRAPH_ROWS):
            batcher.is_invariant = False  # for the requests that come during the test
            batcher.is_invariant = await core.executors.bulk.run(is_batch_invariant, engine, batcher.fields)
        if options.seed is None or batcher.is_invariant:
            return [await batcher.run(options, None, count)]
    chunks = engine.generate(options, examples, codes)
    sizes = [min(engine.chunk_rows, count - done) for done in range(0, count, engine.chunk_rows)]
    return [await batcher.run_alone(size, next, chunks, in_thread=len(sizes) > 1) for size in sizes]
