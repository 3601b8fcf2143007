"""The score step of a run: rank the whole training file, and store the rows that its report will show."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import numpy as np

from ..api.errors import InvalidInput
from ..api.operations import RECONSTRUCT, SCORE
from ..data.cores import usable_cores
from ..data.readers.dataset import Dataset
from ..data.readers.origin import MAX_CELL_LENGTH
from ..models.engine import Engine
from ..models.manifest import REPORT_ROWS, Manifest
from ..models.report_rows import ODDEST, ReportRows
from ..models.runtime import Runtime, affordable_rows
from .data.splits import without_privileged
from .network import Network
from .progress import Progress

_TIME_SHARE, _MIN_SECONDS = 0.1, 2.0  # of a time limit
_CORE_SECONDS = 20  # with no time limit
# What a cell takes to score beside the network's layers, as so many multiply-adds.
_CELL_COST, _DETECTOR_CELL_COST = 2e3, 3e4
_MAX_THREADS = 8
_MAX_SAMPLE, _MIN_ROWS = 3000, 20
_MAX_BYTES = 2**23  # of the stored rows, about
_CELL_BYTES = 16  # of a table's cell as text, about


def scoring_graphs(network: Network) -> list[str]:
    """The graph that gives the network's anomaly scores, if it has one."""
    return [name for name in (SCORE.name, RECONSTRUCT.name) if name in network.layouts()][:1]


class Scorer:
    """Scores rows in a random order, on the spare cores for as long as its `with` block does other work.

    Each core takes whole chunks, which is quicker than sharing a small graph's nodes between them.
    """

    def __init__(self, draft: Manifest, files: dict[str, bytes], values: np.ndarray) -> None:
        """The version need have only its `scoring_graphs`. `values` are encoded rows."""
        self.order = np.random.default_rng(0).permutation(len(values))
        self._engine, self._values = Engine(None, draft, Runtime("cpu", threads=1), files), values
        self._scores = np.full(len(values), np.nan, np.float32)
        wanted, step = self.order[: _row_limit(draft, len(values))], self._engine.chunk_rows
        self._chunks = iter([wanted[start : start + step] for start in range(0, len(wanted), step)])
        self._deadline, self._pool = math.inf, ThreadPoolExecutor()
        self._workers: list[Future[None]] = []

    def __enter__(self) -> Self:
        spare = min(usable_cores(), _MAX_THREADS) - 1
        self._workers = [self._pool.submit(self._work) for _ in range(spare)]
        return self

    def __exit__(self, *_: object) -> None:
        self._deadline = -math.inf
        self._pool.shutdown()

    def finish(self) -> np.ndarray:
        """Score the rest on this thread too. Returns `(rows,)`, with NaN where the budget ran out."""
        if limit := self._engine.manifest.recipe.time_limit:
            self._deadline = time.perf_counter() + max(_MIN_SECONDS, _TIME_SHARE * limit)
        self._work()
        for worker in self._workers:
            worker.result()
        return self._scores

    def _work(self) -> None:
        engine = self._engine
        for at in self._chunks:  # which the threads share
            rows = self._values[at].astype(engine.schema.dtype, copy=False)
            with suppress(InvalidInput):  # a row overflows the graph
                self._scores[at] = engine.anomaly_scores(rows)
            if time.perf_counter() > self._deadline:
                return


def _row_limit(draft: Manifest, total: int) -> int:
    """How many rows to score. With no time limit, the clock has no say, so that a seed repeats a version."""
    if SCORE.name not in draft.operations:
        return 0
    if draft.recipe.time_limit:
        return total
    cell_cost = _DETECTOR_CELL_COST if SCORE.name in draft.graphs else _CELL_COST
    return affordable_rows(2 * draft.cost + cell_cost * draft.data_schema.width, _CORE_SECONDS)


def report_rows_file(
    draft: Manifest, dataset: Dataset, scorer: Scorer, progress: Progress
) -> dict[str, bytes]:
    """The bundle's file of rows for the report, by its name, or no file if they cannot be had."""
    try:
        rows = _choose_rows(draft, without_privileged(dataset, draft.recipe), scorer)
        content = rows.serialise()
    except Exception as error:  # nothing here is worth a finished fit
        # The error's own text could quote a row, and notes are logged.
        progress.note(
            f"Warning: the file's rows could not be stored for the report ({type(error).__name__}), so the "
            "report and the map will show only the held-out rows."
        )
        return {}
    if rows.histogram and rows.histogram.rows < rows.total:
        progress.note(
            f"Scored a random {rows.histogram.rows:,} of the {rows.total:,} rows for the report; "
            "`latentry score --top` ranks them all."
        )
    return {REPORT_ROWS: content}


def _choose_rows(draft: Manifest, dataset: Dataset, scorer: Scorer) -> ReportRows:
    """A random sample of the rows and, if the model scores rows, the oddest."""
    affordable, scores, oddest = max(_MIN_ROWS, _MAX_BYTES // _row_bytes(dataset)), None, 0
    if SCORE.name in draft.operations:
        scores, oddest = scorer.finish(), min(ODDEST, affordable // 2)
    sample = scorer.order[: min(_MAX_SAMPLE, affordable - oddest)]
    return ReportRows.of(dataset, draft, sample, scores, oddest)


def _row_bytes(dataset: Dataset) -> int:
    schema, encoded = dataset.schema, dataset.values[0].nbytes
    if schema.kind != "table":
        return encoded
    return encoded + _CELL_BYTES * schema.width + MAX_CELL_LENGTH * len(schema.text_at)
