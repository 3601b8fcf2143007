"""What a report's sections share: the model, a sample of rows, its outputs for them, and a time budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from ..api.operations import GenerateOptions
from ..data.readers.dataset import Dataset
from ..data.result import Fields, concat_fields
from ..metrics.clustering import euclidean_distances, null_silhouette, silhouette_score
from ..metrics.embeddings import MAX_POINTS, nearest_neighbours
from ..metrics.tables import TableScaler, raw_features
from ..models.clusters import ClusterSummary, stored_summary, summarise_clusters
from ..models.engine import Engine
from ..models.formatting import round_to_spread, rounded_text, truncate
from ..models.held_out import held_out_labels, held_out_rows
from ..models.runtime import affordable_rows
from ..models.store import Store
from .unseen import UnseenRows, unseen_rows

DEFAULT_SECONDS = 5.0  # how long a report may run the model

_OVERRUN = 1.6  # the whole report's time limit, as a multiple of those seconds
_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 20, 20_000, 2**23
_FIRST_CHUNK_ROWS = 3
_SAMPLE_IMAGES, _SAMPLE_ROWS = 500, 3000
_MAX_DRAWN_LABELS = 5
_NEIGHBOURS = 10
_SILHOUETTE_ROWS = 1000
_MAX_EXACT_LENGTH = 10  # characters, up to which a number is shown unrounded
_SHARED_FIELDS = {"encode": ("codes",), "cluster": ("clusters", "nodes"), "predict": ("predictions",)}


class TimeBudget:
    """Runs a model on as many rows as there is time for. Models do from ten rows a second to a million.

    Each pass over rows gets its own seconds. Where those are too few for 20 rows, as with a pretrained
    backbone, the pass may go on for as long as the report as a whole has time to spare.
    """

    def __init__(self, seconds: float) -> None:
        self._limit, self._elapsed = _OVERRUN * max(seconds, DEFAULT_SECONDS), _stopwatch()

    @property
    def spare_seconds(self) -> float:
        """The time that is left for the whole report."""
        return max(0, self._limit - self._elapsed())

    def affords(self, engine: Engine, graphs: int, seconds: float) -> bool:
        """Estimate, without loading a graph, whether a pass through `graphs` would reach enough rows."""
        core_seconds = max(seconds, self.spare_seconds) * engine.runtime.threads
        return affordable_rows(graphs * engine.manifest.cost, core_seconds) >= _MIN_ROWS

    def infer(
        self,
        engine: Engine,
        wanted: Mapping[str, Sequence[str]],
        rows: np.ndarray,
        seconds: float,
        order: np.ndarray | None = None,
    ) -> tuple[Fields, int, float]:
        """Run each graph on `rows[order]` for about `seconds`.

        Returns the `wanted` fields, the number of rows reached, and the seconds that a row took.
        """
        order = np.arange(len(rows)) if order is None else order
        for graph in wanted:
            engine.warm(graph)
        elapsed, parts, done, size = _stopwatch(), [], 0, _FIRST_CHUNK_ROWS
        while size > 0:
            chunk = rows[order[done : done + size]].astype(engine.schema.dtype)
            parts.append({})
            for graph, fields in wanted.items():
                parts[-1] |= engine.infer(graph, fields, chunk)
            done += len(chunk)
            row_seconds = elapsed() / done
            reach = int(max(seconds / row_seconds, min(_MIN_ROWS, done + self.spare_seconds / row_seconds)))
            size = min(2 * size, 4 * engine.chunk_rows, min(reach, len(order)) - done)
        return concat_fields(parts), done, elapsed() / done

    def generate(self, engine: Engine, count: int, seconds: float) -> np.ndarray:
        """Return `count` encoded samples, or as many chunks of them as are drawn in about `seconds`."""
        engine.warm("generate")
        elapsed, parts = _stopwatch(), []
        for chunk in engine.generate(GenerateOptions(count=count, seed=0)):
            parts.append(chunk.fields)
            has_enough = len(parts) * engine.chunk_rows >= _MIN_ROWS
            if elapsed() > seconds and (has_enough or not self.spare_seconds):
                break
        return concat_fields(parts)["outputs"]


def _stopwatch() -> Callable[[], float]:
    """The lesser of wall and processor time, so that waiting on a busy machine costs the report no rows."""
    wall, processor = time.perf_counter(), time.process_time()
    return lambda: max(1e-9, min(time.perf_counter() - wall, time.process_time() - processor))


class ReportContext:
    """A model and the rows that its report is on: those of `dataset`, or else its held-out ones.

    `rows` is a random sample of `all_rows` in random order, so any prefix of it is a random sample too.
    """

    def __init__(self, store: Store, engine: Engine, dataset: Dataset | None, seconds: float) -> None:
        self.store, self.engine, self.dataset, self.budget = store, engine, dataset, TimeBudget(seconds)
        self.manifest, self.schema = manifest, schema = engine.manifest, engine.schema
        self.columns = schema.columns if schema.kind == "table" else []
        self.seconds = seconds / (1 + self.serves("reconstruct"))  # per pass; anomalies need their own
        self.noun = {"image": "image", "ratings": "user"}.get(schema.kind, "row")
        self.all_rows = dataset.values if dataset else held_out_rows(store, manifest)
        self.order = np.random.default_rng(0).permutation(len(self.all_rows))

        shapes = manifest.output_shapes
        self.code_size: int = shapes["codes"][0]
        self.cluster_count: int = shapes.get("memberships", [0])[0]
        wanted = {
            graph: [field for field in fields if field in shapes]
            for graph, fields in _SHARED_FIELDS.items()
            if self.serves(graph)
        }
        order = self.order[: int(np.clip(_MAX_CELLS // max(schema.width, self.code_size), 128, _MAX_ROWS))]
        outputs = self.budget.infer(engine, wanted, self.all_rows, self.seconds, order)
        self.fields, count, self.row_seconds = outputs
        self.rows, self.codes = self.all_rows[order[:count]].astype(schema.dtype), self.fields["codes"]
        labels = dataset.labels if dataset else held_out_labels(store, manifest)
        self.labels = {column: cells[order[:count]] for column, cells in labels.items()}
        self.drawn_labels = dict(list(self.labels.items())[:_MAX_DRAWN_LABELS])
        self.point_count = min(count, MAX_POINTS)  # maps and neighbours use this many of `rows`
        self.has_grid = "nodes" in self.fields and "grid" in manifest.options  # a SOM, but not its student

    def serves(self, graph: str) -> bool:
        """Whether the model has this graph."""
        return graph in self.manifest.graphs

    def rows_for_check(self, limit: int, *, unseen: bool = False) -> np.ndarray:
        """Return as many rows, or `unseen` rows, as there is time to run the model on a few times."""
        minimum = 10 if self.budget.spare_seconds else 3
        rows = self.unseen.rows if unseen else self.rows
        return rows[: int(np.clip(self.seconds / 8 / self.row_seconds, minimum, limit))]

    @cached_property
    def unseen(self) -> UnseenRows:
        """Rows that the model did not learn from."""
        return unseen_rows(self.store, self.manifest, self.dataset, self.rows)

    @cached_property
    def samples(self) -> np.ndarray:
        """Generated images or rows of a table, encoded."""
        count, share = (_SAMPLE_ROWS, 1 / 2) if self.columns else (_SAMPLE_IMAGES, 1 / 4)
        return self.budget.generate(self.engine, count, share * self.seconds)

    @cached_property
    def scaler(self) -> TableScaler:
        """A table's scaler, fitted on the sample."""
        assert self.schema.kind == "table"
        return TableScaler.of(self.schema, self.rows)

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Return the `raw_features` of any encoded rows."""
        return raw_features(self.schema, rows, self.rows[: self.point_count])

    def cluster_points(self, indices: np.ndarray) -> np.ndarray:
        """Return some rows' codes or, since any region of a SOM's grid looks compact, their features."""
        return self.features(self.rows[indices]) if "nodes" in self.fields else self.codes[indices]

    @cached_property
    def silhouettes(self) -> tuple[float, float] | None:
        """The clusters' silhouette and its null value. None with too few rows for so many clusters."""
        clusters = self.fields["clusters"][:_SILHOUETTE_ROWS]
        if not 2 <= (count := len(np.unique(clusters))) <= len(clusters) / 4:
            return None
        points = self.cluster_points(np.arange(len(clusters)))
        return silhouette_score(euclidean_distances(points), clusters), null_silhouette(points, count)

    @cached_property
    def cluster_summary(self) -> ClusterSummary:
        """The version's own summary or, with a `dataset`, one of those rows under the version's names."""
        holders = self.dataset and self.dataset.holders
        holders = None if holders is None else holders[self.order[: len(self.rows)]]
        on_sample = partial(
            summarise_clusters, self.manifest, self.rows, self.fields["clusters"], self.labels, holders
        )
        stored = stored_summary(self.store, self.manifest)
        if stored is None:
            return on_sample()
        return on_sample().named_as(stored) if self.dataset else stored

    @cached_property
    def raw_points(self) -> np.ndarray:
        """The raw features of the first `point_count` rows: the baseline for their codes."""
        return self.features(self.rows[: self.point_count])

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each point's nearest others by code, `(points, up to 10)`."""
        count = int(np.clip(self.point_count // 5, 1, _NEIGHBOURS))
        return nearest_neighbours(self.codes[: self.point_count], count)

    def cell_text(self, at: int, value: float, *, exact: bool = False) -> str:
        """Write a value of column `at`. A number keeps the digits that vary, so 1.7e9 ± 100 keeps ten."""
        column, value = self.columns[at], float(value)
        if self.schema.kind == "table" and column.name in self.schema.withheld:
            return "withheld"
        if column.kind == "text" and not math.isnan(value):
            return "some text"
        text = column.format_value(value)
        if column.is_numeric and text and not (exact and len(text) <= _MAX_EXACT_LENGTH):
            text = rounded_text(column, round_to_spread(value, self.scaler.spread[at]))
        return truncate(text, 60) if text else "blank" if text == "" or math.isnan(value) else "unknown"
