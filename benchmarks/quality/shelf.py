"""The models that the methods' works train, kept by name so that works and runs can share them."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from latentry.models import Store
from latentry.models.model import Model
from latentry.training import train
from latentry.training.progress import Silence

from ..pictures import Pictures


@dataclass(frozen=True)
class Shelf:
    store: Store

    def model(self, name: str, data: Any, method: str, **settings: Any) -> Model:
        """The stored model `name`, trained first if need be. `Pictures` bring their labels."""
        if not self.store.versions(name):
            with TemporaryDirectory() as folder:
                if isinstance(data, Pictures):
                    np.savez(file := Path(folder, "pictures.npz"), **data._asdict())
                    data = file
                begun = time.process_time()
                train(data, name, method=method, store=self.store, progress=Silence(), **settings)
            print(f"{name}: trained in {time.process_time() - begun:.1f} CPU seconds", file=sys.stderr)
        return self.store.load(name)


def probe(codes: np.ndarray, labels: np.ndarray, test_codes: np.ndarray, test_labels: np.ndarray) -> float:
    """The test accuracy of logistic regression on standardised codes."""
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=300, tol=1e-3))
    return float(classifier.fit(codes, labels).score(test_codes, test_labels))
