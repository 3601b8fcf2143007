"""Tables that are split 70/30 anew for each seed, with a default model trained on the 70%."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes

from latentry.metrics.tables import TableScaler
from latentry.models import Store
from latentry.models.engine import Engine
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..datasets import read_table
from ..synthetic import mixed_table


def load_table(name: str, seed: int) -> pd.DataFrame:
    """A table from LATENTRY_DATA or scikit-learn, or a synthetic one drawn with `seed`."""
    match name:
        case "penguins" | "wine":
            return read_table(name)
        case "adult":
            return read_table(name, na_values="?")
        case "breast cancer":
            return load_breast_cancer(as_frame=True).data
        case "diabetes":
            return load_diabetes(as_frame=True, scaled=False).data
        case "mixed":
            return mixed_table(5000, seed)
    raise KeyError(name)


@dataclass(frozen=True)
class Split:
    """One seed's training and test rows, and the model of the training rows."""

    engine: Engine
    training: np.ndarray  # encoded rows
    test: np.ndarray  # encoded rows
    seed: int

    @cached_property
    def space(self) -> TableScaler:
        """The scaling of the training rows, in which distances and errors are measured."""
        return TableScaler.of(self.engine.schema, self.training)


@dataclass(frozen=True)
class Splits:
    """Makes the splits, and keeps their models in a store that the checks share."""

    store: Store
    seeds: range

    def of(self, name: str, rows: int | None = None, **options: str) -> Iterator[Split]:
        """A split for each seed, with that many training `rows`."""
        for seed in self.seeds:
            frame = load_table(name, seed).sample(frac=1, random_state=seed, ignore_index=True)
            cut = rows or round(0.7 * len(frame))
            training = frame[:cut]
            model = "-".join(map(str, [*name.split(), cut, *options.values(), seed])).lower()
            if not self.store.versions(model):
                train(training, model, store=self.store, seed=seed, progress=SilentProgress(), **options)
            engine = self.store.load(model, device="cpu").engine
            encoded = (
                engine.schema.encode(part[engine.schema.names]).values for part in (training, frame[cut:])
            )
            yield Split(engine, *encoded, seed)
