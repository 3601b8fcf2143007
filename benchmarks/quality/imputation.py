"""Imputing hidden cells of unseen rows, and the intervals that come with the numbers."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from latentry.metrics.tables import imputation_errors, mask_cells

from .imputers import IMPUTERS
from .metric import OURS, Metric, split_ours
from .models import ModelCache
from .tables import Table, fixed_table

_ROWS = 2000
_HIDDEN_SHARE = 0.3


def hide_cells(table: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A sample of the test rows, and the same rows with a random 30% of their cells hidden."""
    rows = table.test_sample(_ROWS)
    masked = mask_cells(table.encode(rows), np.random.default_rng(0), _HIDDEN_SHARE)
    return rows, rows.mask(np.isnan(masked))


def filling(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """The numbers' RMSE in standard deviations and the share of categories right, beside two imputers."""
    measure, ratios = "Filling, RMSE over the better peer's", []
    for name in names:
        table = fixed_table(name)
        rows, gapped = hide_cells(table)
        truth, masked = table.encode(rows), table.encode(gapped)
        reply = models.default(table).denoise(gapped, only_missing=True, explain=True)
        filled = {OURS: table.encode(reply.outputs)}
        filled |= {peer: impute(table, masked) for peer, impute in IMPUTERS.items()}
        errors = {key: imputation_errors(table.scaler, truth, masked, each) for key, each in filled.items()}
        ours, peers = split_ours({key: each["number_error"] for key, each in errors.items()})
        ratios.append(ours / min(peers.values()))
        yield Metric("Filling, RMSE", name, ours, peers)
        yield Metric(measure, name, ratios[-1], max=1.2)
        right = {key: 1 - each["wrong_categories"] for key, each in errors.items()}
        yield Metric("Filling, categories right", name, *split_ours(right), spec=".1%")
        is_scored = np.isnan(masked) & ~np.isnan(truth) & table.scaler.is_number
        share = _coverage(rows, is_scored, reply.confidence)
        yield Metric("90% intervals that hold the true value", name, share, min=0.85, max=0.95, spec=".1%")
    yield Metric(measure, f"mean of {len(ratios)}", float(np.mean(ratios)), max=1)


def _coverage(rows: pd.DataFrame, is_scored: np.ndarray, confidence: Sequence[dict]) -> float:
    """The share of the scored cells that lie in their intervals, ends included. One with none is a miss."""
    is_inside = []
    for row, at in np.argwhere(is_scored):
        interval = confidence[row].get(rows.columns[at])
        is_inside.append(isinstance(interval, list) and interval[0] <= rows.iat[row, at] <= interval[1])
    return float(np.mean(is_inside))
