"""Imputing hidden cells. The peers read the categories too, as one-hots, and only numbers are scored."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from latentry.metrics.tables import imputation_errors, mask_cells
from latentry.reports import checks

from .metric import Metric, mean_of_runs
from .splits import Split, Splits

_ROWS = 1000  # a smaller test set is repeated, with other cells hidden


def filling(splits: Splits) -> Iterator[Metric]:
    """RMSE on hidden cells, against scikit-learn's imputers."""
    cases = [(name, gaps) for name in ("penguins", "wine", "satellite") for gaps in (False, True)]
    for name, gaps in (*cases, ("breast cancer", False), ("diabetes", False)):
        errors = mean_of_runs(map(_errors, splits.of(name, gaps=gaps)))
        ours, title = errors.pop("ours"), name + (", gaps in training" if gaps else "")
        yield Metric("Filling, RMSE", title, ours, errors, max=min(errors.values()))


def _errors(split: Split) -> dict[str, float]:
    space, rows = split.space, np.resize(split.test, (_ROWS, split.test.shape[1]))
    masked, numbers = mask_cells(rows, split.random()), space.is_number
    imputations = {"ours": checks.fill(split.engine, masked)}
    for peer in (KNNImputer(), IterativeImputer(random_state=split.seed)):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer.fit(split.peer_features(split.training, gaps=True))
        standardised = peer.transform(split.peer_features(masked, gaps=True))[:, : numbers.sum()]
        imputations[type(peer).__name__] = imputed = masked.copy()
        imputed[:, numbers] = standardised * space.spread[numbers] + space.centre[numbers]
    return {
        name: imputation_errors(space, rows, masked, imputed)["number_error"]
        for name, imputed in imputations.items()
    }
