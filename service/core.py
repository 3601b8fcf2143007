"""What every transport calls: a request's rows in, results out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import numpy as np

from ..api.errors import InvalidInput
from ..api.operations import GenerateOptions
from ..data.cores import usable_cores
from ..data.result import Result, concat_fields
from ..models.engine import split_rows
from ..models.runtime import Runtime
from ..models.store import Store
from .access import Access
from .batcher import Batcher
from .drift import DriftMonitor
from .executors import COPIED_CELLS, LIGHT_CELLS, Executors
from .health import Health
from .metrics import Metrics
from .pieces import Piece, PieceReader, as_it_is
from .registry import Registry, Served
from .request import Question
from .settings import Settings
from .steadiness import is_steady
from .traffic import Traffic, Visit

_TRIAL_ROWS = 8


class Core:
    def __init__(self, settings: Settings, shared_folder: Path | None = None) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = Store(settings.store)
        cores = max(1, usable_cores() // settings.workers)
        self.runtime = Runtime(settings.device, settings.threads or cores)
        self.health = Health(settings, shared_folder)
        self.registry = Registry(self.store, self.runtime, settings, self.health)
        self.drift = DriftMonitor(lambda: (snapshot["drift"] for snapshot in self.metrics.others()))
        self.metrics: Metrics = Metrics(self._state, shared_folder)
        self.traffic = Traffic(settings, self.metrics)
        self.turns = Executors()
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
            for chunk in split_rows(rows, engine.chunk_rows):
                fields = await lane.infer({"inputs": chunk.values}, first_row)
                results.append(engine.finish(fields, chunk, options))
                first_row += len(chunk.values)
        return results

    def answer_at_once(
        self, questions: Sequence[Question], pieces: Sequence[Any], *, as_arrays: bool
    ) -> Result | None:
        """One result for requests of one `likeness`, or None if that needs a load, a thread or a run each.

        It raises if any of them is wrong, or if one has a warning that the others must not see.
        """
        question, piece = questions[0], pieces[0]
        served = self.registry.served.get(question.model)
        if not served or not (lane := served.lanes.get(question.lane)):
            return None
        engine, options, schema = served.engine, question.options, served.engine.schema
        each = (options.count or 1) if type(options) is GenerateOptions else len(piece)
        if not lane.is_quick(each * len(pieces)):
            return None
        if each * engine.width > LIGHT_CELLS and not (as_arrays and as_it_is(schema, piece, question.keep)):
            return None
        self.traffic.check_rows(each, engine.width)
        served.used = perf_counter()

        if type(options) is GenerateOptions:
            if options.seed is not None and not served.steady:
                return None
            draws = [
                draw
                for one in questions
                for draw in engine.generation_chunks(cast(GenerateOptions, one.options))
            ]
            return engine.generation_result(draws[0], lane.run(concat_fields([draw.feeds for draw in draws])))
        if type(piece) is np.ndarray and schema.kind != "ratings":
            piece = np.concatenate(pieces) if len(pieces) > 1 else piece
        elif schema.kind == "table":
            piece = list(chain.from_iterable(pieces))
        else:  # image files are decoded in threads, and a user's ratings may span rows
            return None
        rows = as_it_is(schema, piece, question.keep) or schema.encode(piece, keep=question.keep)
        if rows.warnings and len(pieces) > 1:
            raise InvalidInput("One caller's warning is not for the others.")
        return engine.finish(lane.run({"inputs": rows.values}), rows, options)

    async def _generate(
        self, visit: Visit, served: Served, question: Question, pieces: Sequence[Piece], codes: Any
    ) -> list[Result]:
        engine, options = served.engine, question.options
        assert isinstance(options, GenerateOptions)
        graph = "decode" if codes is not None else "vary" if pieces else "generate"
        lane = self._lane(served, question, graph)
        like = []
        for piece in pieces:
            like.append(await self._reader.read(engine.schema, piece, (), visit.rows))
            visit.add_rows(*like[-1].values.shape)
        count = len(codes) if isinstance(codes, list | np.ndarray) else options.count or visit.rows
        visit.rows = 0
        visit.add_rows(count or 1, engine.schema.width)
        if graph == "generate" and visit.rows <= min(engine.chunk_rows, LIGHT_CELLS // engine.width):
            # Only a quick graph gains much by sharing, and only for one is the trial short.
            if options.seed is not None and served.steady is None and lane.is_quick(_TRIAL_ROWS):
                served.steady = False
                served.steady = await self.turns.off_loop(is_steady, engine)
            if options.seed is None or served.steady:
                draw = next(engine.generation_chunks(options))
                return [engine.generation_result(draw, await lane.infer(draw.feeds, 0))]
        chunks = engine.generate(options, like, codes)
        sizes = [
            min(engine.chunk_rows, visit.rows - done) for done in range(0, visit.rows, engine.chunk_rows)
        ]
        run = lane.paced if len(sizes) == 1 else lane.in_thread
        return [await run(size, next, chunks) for size in sizes]

    def _lane(self, served: Served, question: Question, graph: str) -> Batcher:
        key = question.lane if graph == question.operation.name else graph
        if key not in served.lanes:
            wanted = served.engine.reply_fields(question.operation, question.options)
            served.lanes[key] = Batcher(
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


def is_light(results: Sequence[Result], *, as_arrays: bool = False) -> bool:
    """Whether writing these is short enough for the event loop. Arrays are only copied."""
    cells, first = 0, results[0].rows
    for result in results:
        for values in result.fields.values():
            cells += values.size
    return cells <= (COPIED_CELLS if as_arrays and not first.kept else LIGHT_CELLS) and first.form != "files"
