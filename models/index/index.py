"""`Index`: finds the stored rows whose codes are nearest to a query's."""

from typing import Any

import numpy as np

from ...api.errors import UnsupportedOperation
from ..manifest import Manifest


class Index:
    """The indexed rows of one version. Safe to call from several threads."""

    def __init__(self, store: Any, manifest: Manifest, infer: Any = None) -> None:
        self._store, self._manifest = store, manifest

    def search(self, codes: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids and the distances of the `k` rows nearest to each of `codes`, nearest first."""
        raise UnsupportedOperation(
            f"The model {self._manifest.reference} has no index; train it with --index, or add rows with "
            "`latentry index`."
        )
