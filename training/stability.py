"""How alike two versions' codes are. A retrain, the gate and the benchmark all measure it this way."""

import numpy as np


def cosine(before: np.ndarray, after: np.ndarray) -> float:
    """The mean cosine between each row's two codes `(rows, code size)`, each set less its own mean."""
    before, after = (codes.astype(np.float64) - codes.mean(0) for codes in (before, after))
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    unmoved = np.isclose(before, after, atol=1e-6).all(1)  # a row at the very mean has no direction
    return float(np.where(unmoved, 1, (before * after).sum(1) / np.maximum(lengths, 1e-30)).mean())
