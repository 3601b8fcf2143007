"""Running a model on as many rows as there is time for. One takes a million a second, another ten."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..models.engine import Engine, Fields, joined

_FEWEST_ROWS = 32
_FIRST_ROWS = 8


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
    started, parts, done, size = (time.perf_counter(), time.process_time()), [], 0, _FIRST_ROWS
    while True:
        chunk = rows[order[done : done + size]].astype(engine.schema.dtype)
        parts.append({})
        for graph, fields in wanted.items():
            parts[-1] |= engine.infer(graph, fields, chunk)
        done += len(chunk)
        # The lesser, so that time spent waiting for a busy machine's processor costs the report no rows.
        spent = max(1e-9, min(time.perf_counter() - started[0], time.process_time() - started[1]))
        affordable = max(_FEWEST_ROWS, int(done * seconds / spent))
        size = min(2 * size, 4 * engine.chunk_rows, min(affordable, len(order)) - done)
        if size <= 0:
            return Answers(joined(parts), done, spent / done)
