"""A model and the rows that its report is about, with the answers that several sections share."""

from functools import cached_property

import numpy as np

from ..api.operations import GenerateOptions
from ..data.readers import Dataset
from ..metrics.clustering import silhouette, silhouette_of_one_cloud
from ..metrics.neighbours import MOST_POINTS, nearest
from ..metrics.table_space import TableSpace, plain_points
from ..models.engine import Engine
from ..models.held_out import held_out_labels, held_out_rows
from ..models.store import Store
from .pacing import Pacer

_MOST_ROWS = 20_000
_MOST_CELLS = 2**23
_MOST_LABELS = 5
_NEIGHBOURS = 10
_SILHOUETTE_ROWS = 1000
_SHARED = {"encode": ("codes",), "cluster": ("clusters", "nodes"), "predict": ("predictions",)}


class Study:
    """`rows` is a random sample of `every_row`, in random order, so that its first few are one too."""

    def __init__(self, store: Store, engine: Engine, dataset: Dataset | None, seconds: float) -> None:
        """With no `dataset`, it is on the version's held-out rows. The model may run for `seconds`."""
        self.store, self.engine, self.dataset, self.pacer = store, engine, dataset, Pacer(seconds)
        self.manifest, self.schema = manifest, schema = engine.manifest, engine.schema
        self.seconds = seconds / (1 + self.serves("reconstruct"))  # for a pass: anomalies take a second one
        self.noun = {"image": "image", "ratings": "user"}.get(schema.kind, "row")
        self.every_row = dataset.values if dataset else held_out_rows(store, manifest)
        self.order = np.random.default_rng(0).permutation(len(self.every_row))

        shapes = {out.name: out.shape for graph in manifest.graphs.values() for out in graph.outputs}
        self.code_size: int = shapes["codes"][0]
        self.cluster_count: int = shapes.get("memberships", [0])[0]
        wanted = {
            graph: [field for field in fields if field in shapes]
            for graph, fields in _SHARED.items()
            if graph in manifest.graphs
        }
        most = int(np.clip(_MOST_CELLS // max(schema.width, self.code_size), 128, _MOST_ROWS))
        self.fields, count, self.pace = self.pacer.answers(
            engine, wanted, self.every_row, self.order[:most], self.seconds
        )
        self.rows = self.every_row[self.order[:count]].astype(schema.dtype)
        labels = dataset.labels if dataset else held_out_labels(store, manifest)
        self.labels = {column: cells[self.order[:count]] for column, cells in labels.items()}
        self.few_labels = dict(list(self.labels.items())[:_MOST_LABELS])  # those that get pictures
        self.codes = self.fields["codes"]
        self.points = min(count, MOST_POINTS)  # the rows among which neighbours are sought

    def serves(self, graph: str) -> bool:
        return graph in self.manifest.graphs

    def affordable(self, most: int) -> np.ndarray:
        """The first rows, for a trial that runs the model on them a few times."""
        fewest = 10 if self.pacer.spare else 3
        return self.rows[: int(np.clip(self.seconds / 8 / self.pace, fewest, most))]

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        """Encoded rows for `codes`, `(rows, code size)`."""
        chunks = self.engine.generate(GenerateOptions(), codes=codes)
        return np.concatenate([chunk.fields["outputs"] for chunk in chunks])

    @cached_property
    def space(self) -> TableSpace:
        assert self.schema.kind == "table"
        return TableSpace.of(self.schema, self.rows)

    def features(self, rows: np.ndarray) -> np.ndarray:
        return plain_points(self.schema, rows, self.rows[: self.points])

    def places(self, indices: np.ndarray) -> np.ndarray:
        """Some rows' codes. On a map's grid any region looks compact, so there it is their features."""
        return self.features(self.rows[indices]) if "nodes" in self.fields else self.codes[indices]

    @cached_property
    def separation(self) -> tuple[float, float] | None:
        """The clusters' silhouette, and that of one cloud. None with too few rows for so many clusters."""
        own = self.fields["clusters"][:_SILHOUETTE_ROWS]
        if not 2 <= (count := len(np.unique(own))) <= len(own) / 4:
            return None
        points = self.places(np.arange(len(own)))
        return silhouette(points, own), silhouette_of_one_cloud(points, count)

    @cached_property
    def plain_points(self) -> np.ndarray:
        return self.features(self.rows[: self.points])

    @cached_property
    def neighbours(self) -> np.ndarray:
        """Each point's nearest by its code, `(points, up to 10)`."""
        return nearest(self.codes[: self.points], int(np.clip(self.points // 5, 1, _NEIGHBOURS)))
