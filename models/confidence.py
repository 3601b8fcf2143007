"""The field `confidence` of `denoise`: how sure the model is of each cell that it filled or repaired."""

import numpy as np

from ..data.result import Fields
from ..data.schema import TableSchema
from ..data.schema.column import CHOICE_KINDS

_PROBABILITY_DECIMALS = 6  # beyond which a float32 shows only its noise


def confidence_of(
    schema: TableSchema, denoised: Fields, lows: np.ndarray, highs: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """`(rows, width, 2)`, as `Result` describes it, from the `denoised` fields and the graph's outputs."""
    kinds = np.array([column.kind for column in schema.columns])
    is_choice, is_whole = np.isin(kinds, CHOICE_KINDS), kinds == "integer"
    cells = np.stack([lows, highs], axis=2)
    cells[:, is_whole] = cells[:, is_whole].round()
    cells[:, is_choice] = probabilities[:, is_choice, None].astype(np.float64).round(_PROBABILITY_DECIMALS)
    has_value = denoised["changed"] & ~np.isnan(denoised["outputs"])  # a repair may leave a blank
    cells[~(has_value & np.isfinite(cells).all(axis=2))] = np.nan
    return cells
