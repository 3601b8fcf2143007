"""Running a model on as many rows as there is time for. One takes a million a second, another ten."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..api.operations import GenerateOptions
from ..models.engine import Engine, Fields, joined

SECONDS = 5.0  # that a report's model may spend on rows, by default

_FEWEST_ROWS = 20
_FIRST_ROWS = 4


class Answers(NamedTuple):
    fields: Fields  # for the first `rows` rows
    rows: int
    pace: float  # seconds a row


def answers(
    engine: Engine, wanted: Mapping[str, Sequence[str]], rows: np.ndarray, order: np.ndarray, seconds: float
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
        affordable = max(_FEWEST_ROWS, int(done * seconds / spent()))
        size = min(2 * size, 4 * engine.chunk_rows, min(affordable, len(order)) - done)
    return Answers(joined(parts), done, spent() / done)


def generated(engine: Engine, most: int, seconds: float) -> np.ndarray:
    """Encoded samples: `most`, or the chunks of them that are drawn in about `seconds`."""
    engine.warm("generate")
    spent, parts = _stopwatch(), []
    for chunk in engine.generate(GenerateOptions(count=most, seed=0)):
        parts.append(chunk.fields)
        if spent() > seconds and len(parts) * engine.chunk_rows >= _FEWEST_ROWS:
            break
    return joined(parts)["outputs"]


def _stopwatch() -> Callable[[], float]:
    """The lesser of wall and processor time, so that waiting on a busy machine costs the report no rows."""
    wall, processor = time.perf_counter(), time.process_time()
    return lambda: max(1e-9, min(time.perf_counter() - wall, time.process_time() - processor))
