"""How far some rows are from a version's training data: by column, by cluster and by anomaly rate."""

from .baseline import BASELINE, Baseline
from .verdict import Drift, judge

__all__ = ["BASELINE", "Baseline", "Drift", "judge"]
