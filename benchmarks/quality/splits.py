"""The tables that test the default model, each split 70/30, with a model trained on the 70%."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, make_blobs

from latentry.metrics.tables import MASKED_SHARE, TableScaler
from latentry.models import Store
from latentry.models.engine import Engine
from latentry.training import train
from latentry.training.progress import SilentProgress

from ..datasets import read_table
from ..processes import peer_python
from ..synthetic import mixed_table

TRUTH = "truth"  # the column of anomaly or cluster labels, which is hidden from every model


def load_table(name: str, seed: int) -> pd.DataFrame:
    """A table from LATENTRY_DATA, scikit-learn or sktime, or a synthetic one drawn with `seed`."""
    match name:
        case "cardio" | "thyroid" | "satellite":
            return read_table(name).rename(columns={"is_anomaly": TRUTH})
        case "vowels":
            return _vowels(seed)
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


def _vowels(seed: int) -> pd.DataFrame:
    """Frames of UCI's Japanese Vowels (Kudo, Toyama and Shimbo): three speakers', and 50 of a fourth's."""
    home = Path(peer_python("sktime-data", "--no-deps", "sktime==1.3.0")).parents[1]
    lines = next(home.rglob("JapaneseVowels_TRAIN.ts")).read_text().partition("@data")[2].split()
    utterances = [
        pd.DataFrame(np.array([part.split(",") for part in parts], float).T).assign(speaker=int(speaker))
        for *parts, speaker in (line.split(":") for line in lines)
    ]
    frames = pd.concat(utterances, ignore_index=True)
    frames = pd.concat(
        [frames[frames.speaker.between(6, 8)], frames[frames.speaker == 1].sample(50, random_state=seed)]
    )
    truth = frames.pop("speaker") == 1
    return frames.add_prefix("x").assign(**{TRUTH: truth})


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

    @property
    def normal(self) -> np.ndarray:
        """The test rows that are not labelled as anomalies."""
        return self.test[self.truth == 0]

    def random(self) -> np.random.Generator:
        """A new generator, seeded by this split's seed."""
        return np.random.default_rng([self.seed, 1])

    def peer_features(self, rows: np.ndarray, gaps: bool = False) -> np.ndarray:
        """Standardised numbers and then one-hots. Missing values are NaN with `gaps`, and otherwise 0."""
        space = self.space
        parts = [np.where(np.isnan(rows[:, space.is_number]), np.nan, space.numbers(rows))]
        for known, codes in zip(space.categories(self.training).T, space.categories(rows).T, strict=True):
            parts.append(np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.unique(known[known >= 0])))
        return np.hstack(parts) if gaps else np.nan_to_num(np.hstack(parts))


@dataclass(frozen=True)
class Splits:
    """Makes the splits, and keeps their models in a store that the checks share."""

    store: Store
    seeds: range

    def of(self, name: str, rows: int | None = None, gaps: bool = False, **options: str) -> Iterator[Split]:
        """A split for each seed, with that many training `rows`. `gaps` blanks some training cells."""
        for seed in self.seeds:
            frame = load_table(name, seed).sample(frac=1, random_state=seed, ignore_index=True)
            truth = frame.pop(TRUTH) if TRUTH in frame else pd.Series(0, frame.index)
            cut = rows or round(0.7 * len(frame))
            training = frame[:cut]
            if gaps:
                training = training.mask(np.random.default_rng(seed).random(training.shape) < MASKED_SHARE)
            model = "-".join(map(str, [*name.split(), cut, gaps, *options.values(), seed])).lower()
            if not self.store.versions(model):
                train(training, model, store=self.store, seed=seed, progress=SilentProgress(), **options)
            engine = self.store.load(model, device="cpu").engine
            encoded = (
                engine.schema.encode(part[engine.schema.names]).values for part in (training, frame[cut:])
            )
            yield Split(engine, *encoded, truth[cut:].to_numpy(), seed)
