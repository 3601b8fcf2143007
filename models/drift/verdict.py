"""Whether two tallies differ by more than chance does, and by enough to matter."""

from math import sqrt
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from .baseline import Baseline

FEWEST_ROWS = 100
_NOTABLE_PSI = 0.1  # the usual line between a small shift and a moderate one
_NOTABLE_ANOMALY_RATE = 0.05
_SIGMAS = 4.3  # one false alarm in 100,000 looks at a column


class Shift(BaseModel):
    drifted: bool
    psi: float = Field(description="The population stability index, less what chance alone would give.")


class ColumnShift(Shift):
    name: str
    missing: float
    training_missing: float


class ClusterShift(Shift):
    shares: list[float]
    training_shares: list[float]


class AnomalyShift(BaseModel):
    drifted: bool
    rate: float | None = Field(
        description="The share of rows that score over 1, if the model scores them. About 0.01 is ordinary."
    )


class Drift(BaseModel):
    model: str
    version: int
    status: Literal["too few rows", "stable", "drifted"]
    drifted: bool
    rows: int = Field(description="How many sampled rows the figures rest on.")
    drifted_columns: list[str] = Field(description="The furthest first.")
    columns: list[ColumnShift]
    clusters: ClusterShift
    anomalies: AnomalyShift


def judge(model: str, version: int, baseline: Baseline, counts: np.ndarray) -> Drift:
    """`counts` is what `Baseline.count` gave for recent rows."""
    then, now = baseline.tally(np.array(baseline.counts)), baseline.tally(counts)
    rows, enough = max(now.rows, 1), now.rows >= FEWEST_ROWS

    def shift(before: np.ndarray, after: np.ndarray) -> dict:
        psi, beyond_chance = _stability(before, after) if enough else (0.0, False)
        return {"psi": round(psi, 4), "drifted": beyond_chance and psi > _NOTABLE_PSI}

    columns = [
        ColumnShift(
            name=name,
            missing=after[-1] / rows,
            training_missing=before[-1] / then.rows,
            **shift(before, after),
        )
        for name, before, after in zip(baseline.names, then.columns, now.columns, strict=True)
    ]
    clusters = ClusterShift(
        shares=(now.clusters / rows).tolist(),
        training_shares=(then.clusters / then.rows).tolist(),
        **shift(then.clusters, now.clusters),
    )
    rate, limit = now.anomalies / rows, _NOTABLE_ANOMALY_RATE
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


def _stability(before: np.ndarray, after: np.ndarray) -> tuple[float, bool]:
    """The index between two histograms, and whether chance could not have made it."""
    used = before + after > 0
    freedom = int(used.sum()) - 1
    if freedom < 1:
        return 0.0, False
    before, after = before[used], after[used]
    # Each bin gets half a row of the smaller sample more, so that an empty one has a logarithm.
    floor = 0.5 / min(before.sum(), after.sum())
    old, new = (counts / counts.sum() + floor for counts in (before, after))
    psi = float(((new - old) * np.log(new / old)).sum())
    # Between samples of one source, the index is chi-squared times this. Wilson and Hilferty give its tail.
    unit, variance = 1 / before.sum() + 1 / after.sum(), 2 / (9 * freedom)
    rare = unit * freedom * (1 - variance + _SIGMAS * sqrt(variance)) ** 3
    return max(0.0, psi - unit * freedom), bool(psi > rare)
