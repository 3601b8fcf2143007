"""A table split 70/30, with the stored default model of its first part. Works share the models."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from latentry.metrics.table_space import TableSpace
from latentry.models import Store
from latentry.models.engine import Engine
from latentry.reports.trials import HIDDEN_SHARE
from latentry.training import train
from latentry.training.progress import Silence

from .tables import TRUTH, table


@dataclass(frozen=True)
class Split:
    engine: Engine
    training: np.ndarray  # encoded rows, as are the next
    fresh: np.ndarray
    truth: np.ndarray  # of the fresh rows
    seed: int

    @cached_property
    def space(self) -> TableSpace:
        return TableSpace.of(self.engine.schema, self.training)

    @property
    def ordinary(self) -> np.ndarray:
        return self.fresh[self.truth == 0]

    def random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    def for_peers(self, rows: np.ndarray, gaps: bool = False) -> np.ndarray:
        """Standardised numbers and then one-hots. Gaps are NaN with `gaps`, and otherwise 0."""
        space = self.space
        parts = [np.where(np.isnan(rows[:, space.is_number]), np.nan, space.numbers(rows))]
        for seen, own in zip(space.categories(self.training).T, space.categories(rows).T, strict=True):
            parts.append(np.where(own[:, None] < 0, np.nan, own[:, None] == np.unique(seen[seen >= 0])))
        return np.hstack(parts) if gaps else np.nan_to_num(np.hstack(parts))


@dataclass(frozen=True)
class Splits:
    store: Store
    seeds: range

    def of(self, name: str, rows: int | None = None, gaps: bool = False, **options: str) -> Iterator[Split]:
        """One for each seed, with that many training `rows`, of whose cells `gaps` hides some."""
        for seed in self.seeds:
            frame = table(name, seed).sample(frac=1, random_state=seed, ignore_index=True)
            truth = frame.pop(TRUTH) if TRUTH in frame else pd.Series(0, frame.index)
            cut = rows or round(0.7 * len(frame))
            training = frame[:cut]
            if gaps:
                training = training.mask(np.random.default_rng(seed).random(training.shape) < HIDDEN_SHARE)
            model = "-".join(map(str, [*name.split(), cut, gaps, *options.values(), seed])).lower()
            if not self.store.versions(model):
                train(training, model, store=self.store, seed=seed, progress=Silence(), **options)
            engine = self.store.load(model, device="cpu").engine
            encoded = (
                engine.schema.encode(part[engine.schema.names]).values for part in (training, frame[cut:])
            )
            yield Split(engine, *encoded, truth[cut:].to_numpy(), seed)
