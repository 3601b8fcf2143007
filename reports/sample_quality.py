"""Old names, until their importers move."""

import numpy as np

from ..metrics import samples
from ..models.engine import Engine
from . import checks

learned_auc, column_gaps = samples.downstream_auc, samples.column_distances
correlation_gap = samples.correlation_distance


def drawn(engine: Engine, count: int, seed: int) -> np.ndarray:
    return checks.generate(engine, count=count, seed=seed)
