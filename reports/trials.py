"""Old names, until their importers move."""

import numpy as np

from ..metrics.tables import imputation_errors
from . import checks

HIDDEN_SHARE, scores, holed, filled = (
    checks.MASKED_SHARE,
    checks.anomaly_scores,
    checks.mask_cells,
    checks.denoise,
)
faults_named, filling_errors = checks.fault_accuracy, imputation_errors


def mismatched(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.permuted(rows, axis=0)
