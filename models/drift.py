"""Drift detection: how far recent rows are from the training data, by column, cluster and anomaly rate."""

from functools import cached_property
from math import sqrt
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from ..data.schema import Column, Schema
from ..data.schema.column_set import with_blanks
from ..data.schema.dates import YEAR
from ..metrics.distributions import population_stability_index
from ..metrics.labels import top_indices, value_counts
from .calendar_position import TrainingRange, in_training_period
from .engine import Engine

_BINS = 24  # for each column; the last is for missing cells
_QUANTILES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)
_MAX_TRAINING_ROWS, _MAX_TRAINING_CELLS = 20_000, 4_000_000
_MIN_ROWS = 100
_MAX_PSI = 0.1  # the usual line between a small shift and a moderate one
_MAX_ANOMALY_RATE = 0.05
_MIN_DATE_BIN = 5 * YEAR  # so that a few months move few rows from one bin of births to the next


class _Histograms(NamedTuple):
    """The parts of a vector of counts. The counts are one vector so that they can be summed and decayed."""

    rows: float
    anomalies: float
    columns: np.ndarray  # (columns, bins)
    clusters: np.ndarray


class Baseline(BaseModel):
    """The bins, and the training rows' counts in them. It is stored with the version, and never exported."""

    names: list[str]
    edges: list[list[float]]
    commonest: dict[str, list[int]]  # each category's values that get a bin; two more hold unknown and rare
    clusters: int
    has_scores: bool  # whether the model scores anomalies
    advancing: list[str] | None = None  # format 1 has no list, and every date counts as advancing
    counts: list[float] = []

    @classmethod
    def of(cls, engine: Engine, values: np.ndarray) -> Self:
        """Fit the bins to a sample of the encoded training rows `(rows, width)`, and count it."""
        limit = min(_MAX_TRAINING_ROWS, max(1000, _MAX_TRAINING_CELLS // engine.width))
        sample = values[np.random.default_rng(0).permutation(len(values))[:limit]].astype(engine.schema.dtype)
        features = monitored_features(engine.schema, sample)
        columns = engine.schema.columns if engine.schema.kind == "table" else []
        counts = {each.name: value_counts(features[each.name]) for each in columns if each.kind == "category"}
        baseline = cls(
            names=list(features),
            edges=[_bin_edges(cells) for cells in features.values()],
            commonest={name: top_indices(own, _BINS - 3).tolist() for name, own in counts.items()},
            clusters=engine.manifest.output_shapes.get("memberships", [0])[0],
            has_scores="reconstruct" in engine.manifest.operations,
            advancing=list(engine.manifest.advancing),
        )
        baseline.counts = baseline._count_cells(engine.schema, sample).tolist()  # which `count` draws on
        baseline.counts = baseline.count(engine, sample, scored=False).tolist()
        return baseline

    def count(self, engine: Engine, values: np.ndarray, scored: bool = True) -> np.ndarray:
        """Count encoded rows into one vector. Anomalies are counted only if they are to be `scored`.

        No count depends on how far the calendar has advanced.
        """
        counts, ranges = self._count_cells(engine.schema, values), []
        histograms, training = self.histograms(counts), self.histograms(np.array(self.counts))
        for at, column in enumerate(engine.schema.columns if engine.schema.kind == "table" else ()):
            own, before = histograms.columns[at, :-1], training.columns[at, :-1]
            if self.advances(column):
                _pool(own, before, np.zeros(len(own), int))
                ranges.append(self._training_range(at, column.kind, before))
            elif _is_date(column):
                _pool(own, before, _date_pools(self.edges[at], len(own)))
        # Format 1 scores a later date as an anomaly, and counted its training rows at their real dates.
        is_format_1 = self.advancing is None
        timeless = in_training_period(values, ranges, only_outside=is_format_1)
        if scored and self.has_scores:
            is_anomaly = engine.anomaly_scores(timeless if is_format_1 else values) > 1
            if is_format_1 and ranges and is_anomaly.any():  # the random moment may not suit the other cells
                undated = np.where(timeless == values, values, np.nan)
                is_anomaly = engine.anomaly_scores(undated[is_anomaly]) > 1
            counts[1] = is_anomaly.sum()
        if self.clusters:
            clusters = engine.infer("cluster", ["clusters"], timeless)["clusters"]
            histograms.clusters[:] = np.bincount(clusters, minlength=self.clusters)
        return counts

    def histograms(self, counts: np.ndarray) -> _Histograms:
        """Split a vector of counts into views of its parts."""
        end = 2 + len(self.names) * _BINS
        return _Histograms(counts[0], counts[1], counts[2:end].reshape(-1, _BINS), counts[end:])

    def advances(self, column: Column) -> bool:
        """Whether the column moves with the calendar, so that only its blanks are compared."""
        return _is_date(column) if self.advancing is None else column.name in self.advancing

    def quantiles(self, at: int, levels: np.ndarray) -> np.ndarray:
        """A column's training quantiles, at levels that its edges are at. Empty if it was blank."""
        edges = np.array(self.edges[at])
        totals = self._training.columns[at, :-1].cumsum()
        if not len(edges) or not totals[-1]:
            return edges[:0]
        # An edge between two cells has up to one row fewer below it than its level says.
        return edges[totals.searchsorted(levels * totals[-1] - 1).clip(1, len(edges) - 1)]

    def category_bins(self, at: int) -> dict[int, int]:
        """The bin of each encoded category or boolean that has one. Bin 0 is for unknown values."""
        codes = self.commonest.get(self.names[at], self.edges[at][1:])
        return {int(code): own for own, code in enumerate(codes, 1) if code >= 0}

    def real_values(self, at: int) -> list[float]:
        """A column's least training cell, and its greatest too if the bins end there."""
        if not (edges := self.edges[at]):
            return []
        counts = self._training.columns[at]
        least = float(np.nextafter(edges[0], np.inf))
        return [least] if counts[len(edges) : -1].any() else [least, edges[-1]]

    @cached_property
    def _training(self) -> _Histograms:
        return self.histograms(np.array(self.counts))

    def _count_cells(self, schema: Schema, values: np.ndarray) -> np.ndarray:
        """A vector of counts that has only the rows and each column's histogram."""
        counts = np.zeros(2 + len(self.names) * _BINS + self.clusters)
        counts[0], columns = len(values), self.histograms(counts).columns
        for at, (name, cells) in enumerate(monitored_features(schema, values).items()):
            if (commonest := self.commonest.get(name)) is None:
                bins = np.searchsorted(self.edges[at], cells)
            else:
                matches = cells[:, None] == [-1, *commonest]
                bins = np.where(matches.any(axis=1), matches.argmax(axis=1), _BINS - 2)
            columns[at] = np.bincount(np.where(np.isnan(cells), _BINS - 1, bins), minlength=_BINS)
        return counts

    def _training_range(self, at: int, kind: str, counts: np.ndarray) -> TrainingRange:
        commonest = self.commonest.get(self.names[at])
        values = np.array(self.edges[at] if commonest is None else [-1, *commonest], float)
        return TrainingRange(at, kind, values, counts[: len(values)])


def _is_date(column: Column) -> bool:
    return column.kind == "datetime" and not column.is_time_of_day


def _pool(counts: np.ndarray, training: np.ndarray, pools: np.ndarray) -> None:
    """Share out each pool of bins' `counts` as the `training` rows are, so that only its total tells."""
    totals, before = np.bincount(pools, counts)[pools], np.bincount(pools, training)[pools]
    np.divide(totals * training, before, out=counts, where=before > 0)


def _date_pools(edges: list[float], bins: int) -> np.ndarray:
    """The pool of each bin. Every pool spans `_MIN_DATE_BIN` of the training dates, or all of them."""
    cuts = [0]
    for at, edge in enumerate(edges):
        if min(edge - edges[cuts[-1]], edges[-1] - edge) >= _MIN_DATE_BIN:
            cuts.append(at)
    return np.searchsorted(cuts[1:], np.arange(bins))


def monitored_features(schema: Schema, values: np.ndarray) -> dict[str, np.ndarray]:
    """A table's columns, or two summary statistics of each image or user, as one cell there says little."""
    if schema.kind == "ratings":
        return schema.summary_stats(values)
    if schema.kind == "table":
        return dict(zip(schema.names, with_blanks(values, schema.unlearned_at).T, strict=False))
    given = np.ma.masked_invalid(values, copy=False) if np.isnan(values.min()) else values
    return {
        "brightness": np.ma.filled(given.mean(axis=1), np.nan),
        "contrast": np.ma.filled(given.std(axis=1), np.nan),
    }


def _bin_edges(cells: np.ndarray) -> list[float]:
    """The upper end of each bin. A column with few values has a bin for each."""
    given = cells[~np.isnan(cells)].astype(np.float64)
    edges = np.unique(given)
    if len(edges) > _BINS - 3:
        edges = np.unique(np.quantile(given, _QUANTILES))
    # The first bin is for values below the training minimum.
    return [float(np.nextafter(given.min(), -np.inf)), *edges.tolist()] if len(given) else []


class Shift(BaseModel):
    """How far a distribution has moved since training."""

    drifted: bool
    psi: float = Field(description="The population stability index, less what chance alone would give.")


class Quantiles(BaseModel):
    """A column's median, and the cells that the middle 80% of it lie between."""

    p10: int | float | str
    median: int | float | str
    p90: int | float | str


class CategoryShare(BaseModel):
    """A category's share of the recent rows, and of the training rows."""

    value: str | bool | int | float | None
    share: float
    training_share: float


class ColumnShift(Shift):
    """The drift of one column: its missing values, and its quantiles or its categories."""

    name: str
    missing: float
    training_missing: float
    change: str | None = Field(default=None, description="How it drifted, and any new categories, in words.")
    direction: Literal["higher", "lower", "wider", "narrower"] | None = Field(
        default=None, description="Which way a drifted number, date or duration went."
    )
    quantiles: Quantiles | None = Field(default=None, description="Of recent rows, estimated.")
    training_quantiles: Quantiles | None = None
    categories: list[CategoryShare] = Field(
        default=[], description="The commonest in training, the one that changed most first."
    )
    new_categories: list[CategoryShare] = Field(
        default=[], description="Values that training never saw, once five rows have had them."
    )
    unknown: float | None = Field(
        default=None, description="The share of rows with a value that training never saw, named or not."
    )


class ClusterShift(Shift):
    """The drift in the clusters' shares of the rows."""

    shares: list[float]
    training_shares: list[float]


class AnomalyShift(BaseModel):
    """Whether too many rows are anomalies."""

    drifted: bool
    rate: float | None = Field(
        description="The share of rows that score over 1, if the model scores them. About 0.01 is ordinary."
    )


class Drift(BaseModel):
    """A version's recent traffic, compared with its training data."""

    model: str
    version: int
    status: Literal["too few rows", "stable", "drifted"]
    drifted: bool
    rows: int = Field(description="How many sampled rows the figures rest on.")
    drifted_columns: list[str] = Field(description="The furthest first.")
    columns: list[ColumnShift]
    clusters: ClusterShift
    anomalies: AnomalyShift


def detect_drift(model: str, version: int, baseline: Baseline, counts: np.ndarray) -> Drift:
    """Compare recent rows' `Baseline.count` with the baseline. A drift is both significant and large."""
    then, now = baseline.histograms(np.array(baseline.counts)), baseline.histograms(counts)
    rows, enough = max(now.rows, 1), now.rows >= _MIN_ROWS

    def shift(before: np.ndarray, after: np.ndarray) -> dict:
        psi, is_significant = population_stability_index(before, after) if enough else (0.0, False)
        return {"psi": round(psi, 4), "drifted": is_significant and psi > _MAX_PSI}

    columns = [
        ColumnShift(
            name=name, missing=new[-1] / rows, training_missing=old[-1] / then.rows, **shift(old, new)
        )
        for name, old, new in zip(baseline.names, then.columns, now.columns, strict=True)
    ]
    clusters = ClusterShift(
        shares=(now.clusters / rows).tolist(),
        training_shares=(then.clusters / then.rows).tolist(),
        **shift(then.clusters, now.clusters),
    )
    rate, limit = now.anomalies / rows, _MAX_ANOMALY_RATE
    anomalies = AnomalyShift(
        rate=rate if baseline.has_scores else None,
        drifted=bool(enough and rate > limit + 2 * sqrt(limit * (1 - limit) / rows)),
    )
    shifted = [column.name for column in sorted(columns, key=lambda column: -column.psi) if column.drifted]
    drifted = bool(shifted) or clusters.drifted or anomalies.drifted
    return Drift(
        model=model,
        version=version,
        status="drifted" if drifted else "stable" if enough else "too few rows",
        drifted=drifted,
        rows=round(now.rows),
        drifted_columns=shifted,
        columns=columns,
        clusters=clusters,
        anomalies=anomalies,
    )
