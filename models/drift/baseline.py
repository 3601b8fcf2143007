"""Rows as counts: how many fell in each bin of each column, in each cluster, and among the anomalies."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from ...data.schema import Schema
from ..engine import Engine

BASELINE = "baseline.json"

BINS = 24  # for each column; the last is for gaps
_TRAINING_ROWS = 20_000
_TRAINING_CELLS = 4_000_000
_QUANTILES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)


class Tally(NamedTuple):
    """A view of a vector of counts, which can be added to others and scaled."""

    rows: float
    anomalies: float
    columns: np.ndarray  # (columns, BINS)
    clusters: np.ndarray


class Baseline(BaseModel):
    """The bins, and the training rows' counts in them. It is stored with the version, and never exported."""

    names: list[str]
    edges: list[list[float]]
    commonest: dict[str, list[int]]
    """For each category, the values that have bins of their own, beside those for unknown and the rest."""
    clusters: int
    has_scores: bool
    """Whether the model scores anomalies."""
    counts: list[float] = []

    @classmethod
    def of(cls, engine: Engine, values: np.ndarray) -> Self:
        """From the encoded training rows, `(rows, width)`."""
        most = min(_TRAINING_ROWS, max(1000, _TRAINING_CELLS // engine.width))
        chosen = np.random.default_rng(0).permutation(len(values))[:most]
        sample = values[chosen].astype(engine.schema.dtype)
        columns = _watched(engine.schema, sample)
        graph = engine.manifest.graphs.get("cluster")
        described = engine.schema.columns if engine.schema.kind == "table" else []
        categories = [column.name for column in described if column.kind == "category"]
        baseline = cls(
            names=list(columns),
            edges=[_edges(cells) for cells in columns.values()],
            commonest={name: _commonest(columns[name]) for name in categories},
            clusters=next((out.shape[0] for out in graph.outputs if out.name == "memberships"), 0)
            if graph
            else 0,
            has_scores="reconstruct" in engine.manifest.operations,
        )
        baseline.counts = baseline.count(engine, sample, scored=False).tolist()
        return baseline

    def count(self, engine: Engine, values: np.ndarray, scored: bool = True) -> np.ndarray:
        """Encoded rows as a vector of counts."""
        counts = np.zeros(2 + len(self.names) * BINS + self.clusters)
        counts[0] = len(values)
        if scored and self.has_scores:
            counts[1] = (engine.infer("reconstruct", ["anomaly_scores"], values)["anomaly_scores"] > 1).sum()
        tally = self.tally(counts)
        for at, (name, cells) in enumerate(_watched(engine.schema, values).items()):
            if (commonest := self.commonest.get(name)) is None:
                bins = np.searchsorted(self.edges[at], cells)
            else:
                own = cells[:, None] == [-1, *commonest]
                bins = np.where(own.any(axis=1), own.argmax(axis=1), BINS - 2)
            tally.columns[at] = np.bincount(np.where(np.isnan(cells), BINS - 1, bins), minlength=BINS)
        if self.clusters:
            clusters = engine.infer("cluster", ["clusters"], values)["clusters"]
            tally.clusters[:] = np.bincount(clusters, minlength=self.clusters)
        return counts

    def tally(self, counts: np.ndarray) -> Tally:
        end = 2 + len(self.names) * BINS
        return Tally(counts[0], counts[1], counts[2:end].reshape(-1, BINS), counts[end:])


def _watched(schema: Schema, values: np.ndarray) -> dict[str, np.ndarray]:
    """A table's columns. A single pixel says little, nor does an item, so those have two figures."""
    if schema.kind == "ratings":
        return schema.figures(values)
    if schema.kind == "table":
        return dict(zip(schema.names, values.T, strict=True))
    given = np.ma.masked_invalid(values, copy=False) if np.isnan(values.min()) else values
    return {
        "brightness": np.ma.filled(given.mean(axis=1), np.nan),
        "contrast": np.ma.filled(given.std(axis=1), np.nan),
    }


def _commonest(cells: np.ndarray) -> list[int]:
    counts = np.bincount(cells[cells >= 0].astype(np.intp))
    return np.argsort(-counts, kind="stable")[: BINS - 3].tolist()


def _edges(cells: np.ndarray) -> list[float]:
    """The upper end of each bin. A column with few values has a bin for each."""
    given = cells[~np.isnan(cells)].astype(np.float64)
    edges = np.unique(given)
    if len(edges) > BINS - 3:
        edges = np.unique(np.quantile(given, _QUANTILES))
    # The first bin is for what lies below all of training.
    return [float(np.nextafter(given.min(), -np.inf)), *edges.tolist()] if len(given) else []
