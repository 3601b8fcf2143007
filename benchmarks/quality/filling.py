"""Filling hidden cells. The peers read the categories too, as one-hots, and only numbers are scored."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from latentry.reports import trials

from .figure import Figure, means
from .splits import Split, Splits

_ROWS = 1000  # a few fresh rows are repeated, with other cells hidden


def filling(splits: Splits) -> Iterator[Figure]:
    cases = [(name, gaps) for name in ("penguins", "wine", "satellite") for gaps in (False, True)]
    for name, gaps in (*cases, ("breast cancer", False), ("diabetes", False)):
        errors = means(map(_errors, splits.of(name, gaps=gaps)))
        ours, title = errors.pop("ours"), name + (", gaps in training" if gaps else "")
        yield Figure("Filling, RMSE", title, ours, errors, most=min(errors.values()))


def _errors(split: Split) -> dict[str, float]:
    space, rows = split.space, np.resize(split.fresh, (_ROWS, split.fresh.shape[1]))
    given, numbers = trials.holed(rows, split.random()), space.is_number
    guesses = {"ours": trials.filled(split.engine, given)}
    for peer in (KNNImputer(), IterativeImputer(random_state=split.seed)):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer.fit(split.for_peers(split.training, gaps=True))
        standardised = peer.transform(split.for_peers(given, gaps=True))[:, : numbers.sum()]
        guesses[type(peer).__name__] = own = given.copy()
        own[:, numbers] = standardised * space.spread[numbers] + space.centre[numbers]
    return {
        name: trials.filling_errors(space, rows, given, own)["number_error"] for name, own in guesses.items()
    }
