"""The models that the methods' checks train."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from latentry.models import Store
from latentry.models.model import Model
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..datasets import ImageSet


@dataclass(frozen=True)
class ModelCache:
    """Trains models into a store, where later checks and runs find them by name."""

    store: Store

    def train(self, name: str, data: Any, method: str, **settings: Any) -> Model:
        """Return the model `name`, training it unless it is stored. An `ImageSet` brings its labels."""
        if not self.store.versions(name):
            with TemporaryDirectory() as folder:
                if isinstance(data, ImageSet):
                    np.savez(file := Path(folder, "pictures.npz"), **data._asdict())
                    data = file
                started = time.process_time()
                train(data, name, method=method, store=self.store, progress=SilentProgress(), **settings)
            print(f"{name}: trained in {time.process_time() - started:.1f} CPU seconds", file=sys.stderr)
        return self.store.load(name)
