"""What every transport calls: a request's rows in, results out."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ..api.errors import InvalidInput, InvalidOption, quoted
from ..api.operations import GenerateOptions, Operation, Options
from ..models.engine import Result, in_chunks
from ..models.runtime import Runtime, usable_cores
from ..models.store import Store
from .access import Access
from .drift import DriftMonitor
from .lanes import Lane
from .metrics import Metrics
from .pieces import Piece, PieceReader, as_it_is
from .registry import Registry, Served
from .settings import Settings
from .traffic import Traffic, Visit
from .turns import LIGHT_CELLS, Turns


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
        self.turns = Turns()
        self._reader = PieceReader(self.traffic, self.turns)
        self._graph_threads = ThreadPoolExecutor(4, "graph")  # so that no graph waits behind an upload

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
            schema, keep = engine.schema, question.keep
            rows = as_it_is(schema, piece, keep) or await self._reader.read(schema, piece, keep, first_row)
            visit.add_rows(*rows.values.shape)
            for chunk in in_chunks(rows, engine.chunk_rows):
                results.append(engine.finish(await lane.infer(chunk.values, first_row), chunk, options))
                first_row += len(chunk.values)
        return results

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
            like.append(await self._reader.read(engine.schema, piece, (), visit.rows))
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
