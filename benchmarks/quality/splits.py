"""Tables that are split 70/30 anew for each seed, with a default model trained on the 70%."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, make_blobs

from latentry.metrics.tables import TableScaler
from latentry.models import Store
from latentry.models.engine import Engine
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..datasets import read_table
from ..synthetic import mixed_table
from .tables import one_hot_features

TRUTH = "truth"  # the column of cluster labels, which is hidden from every model


def load_table(name: str, seed: int) -> pd.DataFrame:
    """A table from LATENTRY_DATA or scikit-learn, or a synthetic one drawn with `seed`."""
    match name:
        case "penguins" | "wine":
            return read_table(name)
        case "unlabelled penguins":
            return read_table("penguins").dropna().rename(columns={"species": TRUTH})
        case "adult":
            return read_table(name, na_values="?")
        case "breast cancer":
            return load_breast_cancer(as_frame=True).data
        case "diabetes":
            return load_diabetes(as_frame=True, scaled=False).data
        case "mixed":
            return mixed_table(5000, seed)
        case "blobs":
            values, groups = make_blobs(900, 6, centers=3 + 2 * (seed % 3), random_state=seed)
            return pd.DataFrame(values).add_prefix("x").assign(**{TRUTH: groups})
    raise KeyError(name)


@dataclass(frozen=True)
class Split:
    """One seed's training and test rows, and the model of the training rows."""

    engine: Engine
    training: np.ndarray  # encoded rows
    test: np.ndarray  # encoded rows
    truth: np.ndarray  # the test rows' labels, or 0
    seed: int

    @cached_property
    def space(self) -> TableScaler:
        """The scaling of the training rows, in which distances and errors are measured."""
        return TableScaler.of(self.engine.schema, self.training)

    def peer_features(self, rows: np.ndarray) -> np.ndarray:
        """Standardised numbers and then one-hots, with 0 for a missing value."""
        return np.nan_to_num(one_hot_features(self.space, self.training, rows))


@dataclass(frozen=True)
class Splits:
    """Makes the splits, and keeps their models in a store that the checks share."""

    store: Store
    seeds: range

    def of(self, name: str, rows: int | None = None, **options: str) -> Iterator[Split]:
        """A split for each seed, with that many training `rows`."""
        for seed in self.seeds:
            frame = load_table(name, seed).sample(frac=1, random_state=seed, ignore_index=True)
            truth = frame.pop(TRUTH) if TRUTH in frame else pd.Series(0, frame.index)
            cut = rows or round(0.7 * len(frame))
            training = frame[:cut]
            model = "-".join(map(str, [*name.split(), cut, *options.values(), seed])).lower()
            if not self.store.versions(model):
                train(training, model, store=self.store, seed=seed, progress=SilentProgress(), **options)
            engine = self.store.load(model, device="cpu").engine
            encoded = (
                engine.schema.encode(part[engine.schema.names]).values for part in (training, frame[cut:])
            )
            yield Split(engine, *encoded, truth[cut:].to_numpy(), seed)
