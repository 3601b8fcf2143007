"""The score step of a run: rank the whole training file, and store the rows that its report will show."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from ..api.errors import InvalidInput
from ..api.operations import SCORE
from ..data.cores import usable_cores
from ..data.readers.dataset import Dataset
from ..data.readers.origin import MAX_CELL_LENGTH
from ..models.engine import Engine
from ..models.manifest import REPORT_ROWS, Manifest
from ..models.report_rows import ODDEST, ReportRows
from ..models.runtime import Runtime
from .data.splits import without_privileged
from .progress import Progress

_TIME_SHARE, _MIN_SECONDS = 0.1, 2.0  # of the time limit or, with none, of the run so far
_MAX_THREADS = 8
_MAX_SAMPLE, _MIN_ROWS = 3000, 20
_MAX_BYTES = 2**23  # of the stored rows, about
_CELL_BYTES = 16  # of a table's cell as text, about


def with_report_rows(
    draft: Manifest, files: dict[str, bytes], dataset: Dataset, began: datetime, progress: Progress
) -> dict[str, bytes]:
    """The version's files, with a random sample of `dataset` and, if the model scores rows, its oddest."""
    total, affordable = len(dataset.values), max(_MIN_ROWS, _MAX_BYTES // _row_bytes(dataset))
    order, scores, oddest = np.random.default_rng(0).permutation(total), None, 0
    if SCORE.name in draft.operations:
        oddest, run_seconds = min(ODDEST, affordable // 2), (datetime.now(UTC) - began).total_seconds()
        seconds = max(_MIN_SECONDS, _TIME_SHARE * (draft.recipe.time_limit or run_seconds))
        scores = _score(Engine(None, draft, Runtime("cpu", threads=1), files), dataset.values, order, seconds)
        if (scored := np.count_nonzero(~np.isnan(scores))) < total:
            progress.note(
                f"Scored a random {scored:,} of the {total:,} rows for the report; `latentry score --top` "
                "ranks them all."
            )
    sample = order[: min(_MAX_SAMPLE, affordable - oddest)]
    rows = ReportRows.of(without_privileged(dataset, draft.recipe), draft, sample, scores, oddest)
    return files | {REPORT_ROWS: rows.serialise()}


def _row_bytes(dataset: Dataset) -> int:
    schema, encoded = dataset.schema, dataset.values[0].nbytes
    if schema.kind != "table":
        return encoded
    return encoded + _CELL_BYTES * schema.width + MAX_CELL_LENGTH * len(schema.text_at)


def _score(engine: Engine, values: np.ndarray, order: np.ndarray, seconds: float) -> np.ndarray:
    """`(rows,)`: the scores of as many rows, in this `order`, as `seconds` allow, and NaN for the rest.

    Each core takes whole chunks, which is quicker than sharing a small graph's nodes between them.
    """
    scores, step = np.full(len(values), np.nan, np.float32), engine.chunk_rows
    engine.open(engine.graph_of(SCORE))
    end = time.perf_counter() + seconds

    def score_chunk(start: int) -> None:
        if not start or time.perf_counter() < end:
            at = order[start : start + step]
            with suppress(InvalidInput):  # a row that overflows the graph should not cost the user the model
                scores[at] = engine.anomaly_scores(values[at].astype(engine.schema.dtype, copy=False))

    with ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS)) as pool:
        list(pool.map(score_chunk, range(0, len(order), step)))
    return scores
