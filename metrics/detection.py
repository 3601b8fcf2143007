"""The classifier two-sample test (Lopez-Paz and Oquab 2017): can trees tell samples from real rows?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .boosting import cross_validate
from .calendar import Calendar
from .predictions import roc_auc
from .tables import subsample

_MIN_ROWS, _MAX_ROWS = 20, 3000
_SAMPLES_PER_ROW = 4
_CLEAR_AUC = 0.6
_STANDARD_ERRORS = 3.5  # the folds share training rows, so their AUC varies more than a single test set's


class Detection(NamedTuple):
    """How well a classifier tells samples from real rows."""

    auc: float  # cross-validated: 0.5 is chance
    limit: float  # the highest that luck, or too slight a difference to matter, explains
    rows: int  # how many real ones it had
    clue: str  # the feature that it gained most from

    @property
    def can_tell(self) -> bool:
        """Whether the two differ, clearly and beyond chance."""
        return self.auc > self.limit

    @property
    def cannot_tell(self) -> bool:
        """Whether they look alike. With few rows, neither this nor `can_tell` need hold."""
        return self.auc <= _CLEAR_AUC


def detect_samples(
    calendar: Calendar, real: np.ndarray, samples: np.ndarray, quote: Callable[[str], str]
) -> Detection | None:
    """Test encoded `samples` against `real` rows that the model did not learn. None if they are too few.

    The rows may be of any time: the classifier never sees their place in the calendar. `quote` writes a
    column's name.
    """
    real = subsample(real, _MAX_ROWS)
    samples = samples[: min(_MAX_ROWS, _SAMPLES_PER_ROW * len(real))]
    count, drawn = len(real), len(samples)
    if min(count, drawn) < _MIN_ROWS or not (features := list(calendar.features(real, samples))):
        return None
    is_sample = np.arange(count + drawn) >= count
    logits, gains = cross_validate(np.stack([cells for *_, cells in features], 1), is_sample)
    error = np.sqrt((count + drawn + 1) / (12 * count * drawn))  # of the Mann-Whitney statistic, by chance
    phrase, columns, _ = features[gains.argmax()]
    return Detection(
        auc=roc_auc(logits[:count], logits[count:]),
        limit=max(_CLEAR_AUC, 0.5 + _STANDARD_ERRORS * float(error)),
        rows=count,
        clue=phrase.format(*(quote(calendar.schema.names[at]) for at in columns)),
    )
