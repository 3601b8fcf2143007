"""Running a model on as many rows as there is time for. One takes a million a second, another ten."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..api.operations import GenerateOptions
from ..data.result import Fields
from ..models.backbones import affordable
from ..models.engine import Engine, joined

SECONDS = 5.0  # that a report's model may spend on rows, by default

_PATIENCE = 1.6  # times those seconds
_FEWEST_ROWS = 20
_FIRST_ROWS = 3


class Answers(NamedTuple):
    fields: Fields  # for the first `rows` rows
    rows: int
    pace: float  # seconds a row


class Pacer:
    """A pass over rows gets its own seconds. Where those are too few for 20 rows, as with a pretrained
    backbone, it may go on for as long as the report as a whole has time to spare."""

    def __init__(self, seconds: float) -> None:
        self._patience, self._spent = _PATIENCE * max(seconds, SECONDS), _stopwatch()

    @property
    def spare(self) -> float:
        return max(0, self._patience - self._spent())

    def affords(self, engine: Engine, graphs: int, seconds: float) -> bool:
        """Whether a pass would reach enough rows to judge by. It is reckoned, so no graph is opened."""
        core_seconds = max(seconds, self.spare) * engine.runtime.threads
        return affordable(graphs * engine.manifest.cost, core_seconds) >= _FEWEST_ROWS

    def answers(
        self,
        engine: Engine,
        wanted: Mapping[str, Sequence[str]],
        rows: np.ndarray,
        order: np.ndarray,
        seconds: float,
    ) -> Answers:
        """The `wanted` fields of each graph, for as many of `rows[order]` as take about `seconds`."""
        for graph in wanted:
            engine.warm(graph)
        spent, parts, done, size = _stopwatch(), [], 0, _FIRST_ROWS
        while size > 0:
            chunk = rows[order[done : done + size]].astype(engine.schema.dtype)
            parts.append({})
            for graph, fields in wanted.items():
                parts[-1] |= engine.infer(graph, fields, chunk)
            done += len(chunk)
            pace = spent() / done
            reach = int(max(seconds / pace, min(_FEWEST_ROWS, done + self.spare / pace)))
            size = min(2 * size, 4 * engine.chunk_rows, min(reach, len(order)) - done)
        return Answers(joined(parts), done, spent() / done)

    def generated(self, engine: Engine, most: int, seconds: float) -> np.ndarray:
        """Encoded samples: `most`, or the chunks of them that are drawn in about `seconds`."""
        engine.warm("generate")
        spent, parts = _stopwatch(), []
        for chunk in engine.generate(GenerateOptions(count=most, seed=0)):
            parts.append(chunk.fields)
            if spent() > seconds and (len(parts) * engine.chunk_rows >= _FEWEST_ROWS or not self.spare):
                break
        return joined(parts)["outputs"]


def _stopwatch() -> Callable[[], float]:
    """The lesser of wall and processor time, so that waiting on a busy machine costs the report no rows."""
    wall, processor = time.perf_counter(), time.process_time()
    return lambda: max(1e-9, min(time.perf_counter() - wall, time.process_time() - processor))
