"""Whether samples lie nearer to the training rows than fresh real rows do. This is no formal privacy."""

import numpy as np

from ..data.schema import TableSchema
from .table_space import TableSpace, some

SAMPLES = 1000
_MOST_CELLS = 2**20  # of the training rows that distances are measured to
_CHUNK_ROWS = 8192


def copy_measures(
    schema: TableSchema, training: np.ndarray, samples: np.ndarray, fresh: np.ndarray
) -> dict[str, float | None]:
    """All three are encoded rows. `fresh` are real rows that the sampler did not learn from."""
    compared = some(training, max(500, _MOST_CELLS // schema.width))
    space, known = TableSpace.of(schema, compared), _hashes(training)
    made, real = (float(np.median(space.nearest(some(rows, SAMPLES), compared))) for rows in (samples, fresh))
    return {
        "distance": made,
        "held_out_distance": real,
        "distance_ratio": made / real if real else None,
        "exact": float(np.isin(_hashes(samples), known).mean()),
        "held_out_exact": float(np.isin(_hashes(fresh), known).mean()),
    }


def _hashes(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row, which only an equal row shares."""
    weights = np.random.default_rng(0).integers(2**64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
    hashes = []
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS].astype(np.float64)
        bits = np.where(np.isnan(chunk), np.inf, chunk + 0.0).view(np.uint64)  # one NaN, and one zero
        # A round number differs from another in its high bits only, and a product would carry those away.
        hashes.append((bits ^ (bits >> np.uint64(32))) @ weights)
    return np.concatenate(hashes)
