"""What every transport calls: a request's rows in, results out."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted
from ..api.json_body import Unparsed
from ..api.operations import GenerateOptions, Operation, Options
from ..models import readers
from ..models.engine import Engine, Result, in_chunks
from ..models.runtime import Runtime, usable_cores
from ..models.schema import Rows, Schema
from ..models.store import Store
from .access import Access
from .drift import DriftMonitor
from .lanes import Lane, next_turn
from .metrics import Metrics
from .registry import Registry, Served
from .settings import Settings
from .traffic import Traffic, Visit

T = TypeVar("T")

# Reading or writing up to this many cells takes about a millisecond, which the event loop can spare.
LIGHT_CELLS = 10_000
_TURN_CELLS = 50_000
_TURNS_BETWEEN_STEPS = 4  # of the event loop: enough for a small request to be read, run and answered
_FLOATS = {np.dtype(np.float64), np.dtype(np.float32)}


class Question:
    """An operation, a model and checked options. It holds no rows, so a transport may keep and reuse it."""

    def __init__(self, operation: Operation, given: Mapping[str, Any]) -> None:
        options = dict(given)
        model = options.pop("model", None)
        if not model or not isinstance(model, str):
            problem = f"The model {quoted(model)} is not a name" if model else "No model is named"
            raise InvalidOption(f"{problem}; add model=NAME to the query, or beside the inputs.")
        self.operation, self.model = operation, model
        self.options: Options = operation.parse_options(options)
        self.keep: tuple[str, ...] = getattr(self.options, "keep", ())
        self.lane = " ".join([operation.name, *operation.field_names(self.options)])


class File(NamedTuple):
    """Rows in a format that the readers know: CSV, Arrow, Parquet or an image."""

    content: bytes
    media_type: str


Piece = np.ndarray | list[Any] | Unparsed | File
"""Some of a request's rows, as the transport found them."""


class Core:
    def __init__(self, settings: Settings, shared_folder: Path | None = None) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = Store(settings.store)
        cores = max(1, usable_cores() // settings.workers)
        self.runtime = Runtime(settings.device, settings.threads or cores)
        self.registry = Registry(self.store, self.runtime, settings)
        self.drift = DriftMonitor(lambda: (snapshot["drift"] for snapshot in self.metrics.others()))
        self.metrics: Metrics = Metrics(self._state, shared_folder)
        self.traffic = Traffic(settings, self.metrics)
        # Two pools, so that a graph never waits for a thread behind someone's upload.
        self._graph_threads = ThreadPoolExecutor(4, "graph")
        self._bulk_threads = ThreadPoolExecutor(2, "bulk")
        self._turn = asyncio.Lock()

    async def answer(
        self, visit: Visit, question: Question, pieces: Sequence[Piece], codes: Any = None
    ) -> list[Result]:
        """The results for consecutive chunks of the request's rows, all from one version."""
        served = self.registry.served.get(question.model) or await self.registry.get(question.model)
        served.used = visit.started
        engine, options = served.engine, question.options
        visit.model = engine.name
        if type(options) is GenerateOptions:
            return await self._generate(visit, served, question, pieces, codes)
        if codes is not None or not pieces:
            raise InvalidInput(
                f"The request has {'no inputs' if codes is None else 'codes'}; send rows as 'inputs'."
            )

        lane = served.lanes.get(question.lane) or self._lane(served, question, question.operation.name)
        results = []
        for piece in pieces:
            first_row = visit.rows
            rows = as_it_is(engine.schema, piece, question) or await self._read(
                visit, engine, piece, question
            )
            visit.add_rows(*rows.values.shape)
            for chunk in in_chunks(rows, engine.chunk_rows):
                results.append(engine.finish(await lane.infer(chunk.values, first_row), chunk, options))
                first_row += len(chunk.values)
        return results

    async def in_turn(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do a few milliseconds of work that holds the GIL anyway, so that a thread would only add cost.

        Such steps run one at a time, however many requests have some, and small requests go between them.
        """
        async with self._turn:
            for _ in range(_TURNS_BETWEEN_STEPS):
                await next_turn()
            return work(*arguments)

    async def off_loop(self, work: Callable[..., T], *arguments: Any) -> T:
        """Read or write something long. If the request ends while this is queued, it is dropped."""
        return await asyncio.get_running_loop().run_in_executor(self._bulk_threads, work, *arguments)

    async def _generate(
        self, visit: Visit, served: Served, question: Question, pieces: Sequence[Piece], codes: Any
    ) -> list[Result]:
        engine, options = served.engine, question.options
        assert isinstance(options, GenerateOptions)
        lane = self._lane(
            served, question, "decode" if codes is not None else "vary" if pieces else "generate"
        )
        like = []
        for piece in pieces:
            like.append(await self._read(visit, engine, piece, question))
            visit.add_rows(*like[-1].values.shape)
        count = len(codes) if isinstance(codes, list | np.ndarray) else options.count or visit.rows
        visit.rows = 0
        visit.add_rows(count or 1, engine.schema.width)
        chunks = engine.generate(options, like, codes)
        sizes = [
            min(engine.chunk_rows, visit.rows - done) for done in range(0, visit.rows, engine.chunk_rows)
        ]
        run = lane.paced if len(sizes) == 1 else lane.in_thread
        return [await run(size, next, chunks) for size in sizes]

    def _lane(self, served: Served, question: Question, graph: str) -> Lane:
        key = question.lane if graph == question.operation.name else graph
        if key not in served.lanes:
            wanted = served.engine.wanted(question.operation, question.options)
            served.lanes[key] = Lane(
                served.engine, graph, wanted, self._graph_threads, self.drift.observer(served.engine)
            )
        return served.lanes[key]

    async def _read(self, visit: Visit, engine: Engine, piece: Piece, question: Question) -> Rows:
        schema, limits, keep = engine.schema, self.settings, question.keep
        if isinstance(piece, File):
            return await self.off_loop(
                lambda: readers.read_body(
                    *piece, schema, keep=keep, max_pixels=limits.max_pixels, max_cells=limits.max_cells
                )
            )
        count = piece.rows if isinstance(piece, Unparsed) else len(piece)
        self.traffic.check_rows(visit.rows + count, schema.width)

        def encode() -> Rows:
            rows = piece.parse() if isinstance(piece, Unparsed) else piece
            return schema.encode(rows, keep=keep, first_row=visit.rows, max_pixels=limits.max_pixels)

        may_hold_files = schema.kind == "image" and not isinstance(piece, np.ndarray)
        if may_hold_files or count * schema.width > _TURN_CELLS:
            return await self.off_loop(encode)
        return encode() if count * schema.width <= LIGHT_CELLS else await self.in_turn(encode)

    def _state(self) -> dict[str, Any]:
        loaded = self.registry.distinct()
        gauges = {
            "pending_requests": len(self.traffic.visits),
            "pending_bytes": self.traffic.held_bytes,
            "loaded_models": len(loaded),
            "loaded_model_bytes": sum(served.size for served in loaded),
            "broken_models": len(self.registry.broken),
        }
        return {"gauges": gauges, "drift": self.drift.shared()}


def is_light(results: Sequence[Result]) -> bool:
    """Whether writing these is short enough for the event loop."""
    cells = 0
    for result in results:
        for values in result.fields.values():
            cells += values.size
    return cells <= LIGHT_CELLS and results[0].rows.form != "files"


def as_it_is(schema: Schema, piece: Piece, question: Question) -> Rows | None:
    """Floats in the model's own layout need no encoding. The lane checks their values with its batch."""
    if type(piece) is not np.ndarray or question.keep or piece.dtype not in _FLOATS:
        return None
    shape = piece.shape[1:]
    if schema.kind == "table":
        return Rows(piece, "arrays") if schema.plain and shape == (schema.width,) else None
    if shape == (schema.width,):
        return Rows(piece, "flat")
    return Rows(piece.reshape(len(piece), -1), "nested") if shape == schema.shape else None
