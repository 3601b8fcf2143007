"""Training rows as a model's own graphs can take them."""

import numpy as np

from ...models.manifest import Manifest


def answerable(manifest: Manifest, rows: np.ndarray) -> np.ndarray:
    """`rows`, with the mean for missing pixels if the model has no way to fill them."""
    if manifest.data_schema.kind != "image" or "denoise" in manifest.operations or not np.isnan(rows.min()):
        return rows
    return np.nan_to_num(rows, nan=float(np.nanmean(rows)))
