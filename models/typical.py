"""What is ordinary in a stored version's table, in real cells: a typical row, and each column's range."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..api.errors import LatentryError
from ..api.operations import SCORE
from ..data.schema import Column, TableSchema
from ..data.schema.column import UNKNOWN
from ..data.schema.column_set import with_blanks
from .drift import Baseline
from .engine import BundleReader, Engine
from .held_out import held_out_rows
from .manifest import BASELINE, Manifest

_MAX_ROWS = 2000  # of the held-out rows, which are in random order
_CANDIDATES = 16  # the most central rows, which are scored
_UNUSUAL_GAP = 10.0  # the cost of a blank in a column that is mostly filled. Any other cell costs at most 1


def example_row(store: BundleReader, engine: Engine) -> dict[str, Any] | None:
    """A held-out row that is central, obeys the rules and scores low. Its text and identifiers are blank.

    It is a real row, since typical cells that are picked one by one need not go together. None if the
    version is no table.
    """
    if (schema := engine.schema).kind != "table":
        return None
    cells = with_blanks(held_out_rows(store, engine.manifest)[:_MAX_ROWS, : schema.width], schema.private_at)
    costs = np.sum(list(map(_distance_from_centre, schema.columns, cells.T)), axis=0)
    rows = [_as_row(schema, own) for own in cells[np.argsort(costs, kind="stable")[:_CANDIDATES]]]
    return rows[_first_sound(engine, rows)] if rows else None


def sampled_summaries(store: BundleReader, manifest: Manifest) -> dict[int, dict[str, Any]]:
    """Each column's `summary` by its position, for a version of format 1, which stored none.

    The median is the held-out rows'. The range also takes in the ends that the drift baseline has.
    """
    summaries = {}
    if (schema := manifest.data_schema).kind == "table":
        with suppress(LatentryError):
            rows = held_out_rows(store, manifest)
            baseline = Baseline.model_validate_json(store.read(manifest, BASELINE))
            for at, (column, cells) in enumerate(zip(schema.columns, rows.T, strict=True)):
                if column.is_ordered and len(given := np.sort(cells[~np.isnan(cells)])):
                    known = [given[0], given[-1], *baseline.real_values(at)]
                    summary = column.summarise(min(known), given[(len(given) - 1) // 2], max(known))
                    summaries[at] = summary.model_dump() | {"sampled": True}
    return summaries


def _distance_from_centre(column: Column, cells: np.ndarray) -> np.ndarray:
    """`(rows,)`: 0 for the median or the commonest value, and up to 1 for an extreme or a rare one."""
    is_blank = np.isnan(cells) | (cells == UNKNOWN if column.values else False)
    costs = np.full(len(cells), _UNUSUAL_GAP if column.missing < 0.5 else 0.0)
    if not is_blank.all():
        _, indices, counts = np.unique(cells[~is_blank], return_inverse=True, return_counts=True)
        ranks = (counts.cumsum() - counts / 2) / counts.sum()
        costs[~is_blank] = (1 - counts / counts.max() if column.values else np.abs(2 * ranks - 1))[indices]
    return costs


def _as_row(schema: TableSchema, values: np.ndarray) -> dict[str, Any]:
    pairs = zip(schema.columns, values.tolist(), strict=True)
    return {column.name: column.to_cells([value])[0] for column, value in pairs}


def _first_sound(engine: Engine, rows: list[dict[str, Any]]) -> int:
    """The index of the first row that breaks no rule and is in the lower half by its anomaly score."""
    values = engine.schema.encode(rows).values
    is_odd = np.zeros(len(rows), bool)
    if SCORE.name in engine.manifest.operations:
        scores = engine.anomaly_scores(values)
        is_odd = scores > min(np.median(scores), 1)
    return int(np.argmin(2 * engine.broken_rules(values).any(axis=1) + is_odd))
