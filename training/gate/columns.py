"""The gate's checks of one column at a time: blanks, unknown values, other units and flipped signs."""

import math
from typing import NamedTuple

import numpy as np

from ...data.schema.column import CHOICE_KINDS
from ...metrics.distributions import ks_distance, ks_noise

MIN_Z_SCORE = 3.5
ORDINARY_CHANGE = 0.25  # of a value, as under a new tariff
# What counts as corruption:
_BLANK_RISE = 0.4  # of a column's cells
_UNSEEN_SHARE = 0.7  # of a category's cells
_FAR_DISTANCE = 0.6  # a KS distance; a shift of one standard deviation gives 0.38
_RESCALED_DISTANCE = 0.2  # the same, where one factor explains the change
_UNIT_FACTOR = 1.4  # between a new tariff and the smallest unit, a mile's 1.61 km
_FEWEST_ROWS, _SURE_FACTOR = 3, 10  # so few are proof, if every sign has changed or all are this far apart
_SEASONAL_SHIFT, _SEASONAL_SPREAD = 8, 3  # in standard deviations; as a factor
_ROUNDING = 0.01  # of a converted value


class Feature(NamedTuple):
    """A column, or a summary statistic of each image or user, in the old rows and the new."""

    title: str
    kind: str
    old: np.ndarray
    new: np.ndarray
    tolerance: float = 0.0  # the share by which every value may move
    is_seasonal: bool = False  # it wanders with time, and time has moved on

    @property
    def is_choice(self) -> bool:
        return self.kind in CHOICE_KINDS

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the old and the new values that are not missing."""
        return self.old[~np.isnan(self.old)], self.new[~np.isnan(self.new)]


def find_blanks(feature: Feature) -> str | None:
    """Describe a large rise in the share of missing values, if there is one."""
    old, new = np.isnan(feature.old), np.isnan(feature.new)
    if has_risen(old, new, _BLANK_RISE):
        return f"{feature.title} is {new.mean():.0%} blank, and was {old.mean():.0%}"
    return None


def has_risen(old: np.ndarray, new: np.ndarray, least: float) -> bool:
    """Whether the share of true flags has risen by over `least`, and by more than chance explains."""
    if not len(old) or len(new) < 5:
        return False
    noise = math.sqrt(old.var() / len(old) + new.var() / len(new))
    return bool(new.mean() - old.mean() > max(least, MIN_Z_SCORE * noise))


def find_shift(feature: Feature) -> str | None:
    """Describe how most of the new values are unlike the old, if they are."""
    old, new = feature.given()
    if not len(old) or not len(new):
        return None
    if feature.kind == "category":
        unseen = np.isin(new, old, invert=True).mean()
        # Good and Turing: about as many cells are new by chance as there were values seen only once.
        by_chance = (np.unique(old, return_counts=True)[1] == 1).sum() / len(old)
        if unseen - by_chance > max(_UNSEEN_SHARE, _critical_distance(old, new)):
            return f"{unseen:.0%} of {feature.title} holds values that it did not before"
        return None
    is_next_season = feature.is_seasonal and _is_within_seasons(old, new)
    # Zeros and signs are the same in any unit and can mask a change of it, so magnitudes are tested too.
    signed = old[old != 0], new[new != 0]
    magnitudes = np.abs(signed[0]), np.abs(signed[1])
    has_magnitudes = all(map(len, magnitudes))
    if has_magnitudes and _is_flipped(*signed) and not (is_next_season and old.min() < 0 < old.max()):
        return f"the signs of {feature.title} seem to have been flipped"
    is_scaled = has_magnitudes and is_rescaled(*magnitudes) and not is_offset(*magnitudes)
    if is_scaled and not (is_next_season and _keeps_spread(*magnitudes)):
        return _describe_move(feature, *magnitudes)
    for before, after in () if is_next_season else ((old, new), magnitudes):
        if len(before) and len(after) and _is_far(before, after, feature.tolerance):
            return _describe_move(feature, before, after)
    return None


def is_rescaled(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether one factor explains the change in positive values, however much the two overlap."""
    factor = _mean_factor(old, new)
    if max(factor, 1 / factor) <= _UNIT_FACTOR:
        return False
    gap = max(new.min() / old.max(), old.min() / new.max())
    if min(len(old), len(new)) >= _FEWEST_ROWS and gap > _SURE_FACTOR:
        return True
    # A spike lines up only under the exact factor, which the commonest values give.
    factors = factor, _mode(new) / _mode(old)
    left = min(ks_distance(old, new / each, _ROUNDING) for each in factors)
    distance = ks_distance(old, new, ORDINARY_CHANGE / 2 if left > _RESCALED_DISTANCE else _ROUNDING)
    return distance > max(_RESCALED_DISTANCE, _critical_distance(old, new), 2.5 * left)


def is_offset(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether positive values have moved a little, and an added amount explains it better than a factor."""
    factor, amount = _mean_factor(old, new), np.median(new) - np.median(old)
    is_small = max(factor, 1 / factor) < 2 and abs(amount) < old.std()
    return bool(is_small and ks_distance(old, new - amount) < ks_distance(old, new / factor))


def _describe_move(feature: Feature, old: np.ndarray, new: np.ndarray) -> str:
    return (
        f"{feature.title} has moved from about {np.median(old):.4g} to about {np.median(new):.4g}, "
        "as if it were in other units"
    )


def _is_far(old: np.ndarray, new: np.ndarray, tolerance: float) -> bool:
    """Whether the two hardly overlap. A slight shift of a nearly constant column does not count."""
    narrow, wide = sorted([old.std(), new.std()])
    is_slight = abs(new.mean() - old.mean()) <= wide and wide <= _UNIT_FACTOR * narrow
    needed = max(_FAR_DISTANCE, _critical_distance(old, new))
    return not is_slight and ks_distance(old, new, tolerance) > needed


def _is_flipped(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether many values have changed sign, and the change is undone by changing all back."""
    changed = abs((new < 0).mean() - (old < 0).mean())
    if changed == 1 and min(len(old), len(new)) >= _FEWEST_ROWS:
        return True
    needed = max(2 * _RESCALED_DISTANCE, _critical_distance(old, new))
    return bool(changed > needed and changed > 2.5 * ks_distance(old, -new, ORDINARY_CHANGE))


def _is_within_seasons(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether a season can explain the move, and better than a change between Celsius and Fahrenheit."""
    narrow, wide = sorted([old, new], key=np.std)
    shift = abs(wide.mean() - narrow.mean())
    is_converted = (
        wide.std() > _UNIT_FACTOR * narrow.std() and abs(wide.mean() - 1.8 * narrow.mean() - 32) < shift / 2
    )
    is_near = shift <= _SEASONAL_SHIFT * wide.std() and wide.std() <= _SEASONAL_SPREAD * narrow.std()
    return is_near and not is_converted


def _keeps_spread(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether the spread has changed much less than the values. In other units, both change alike."""
    factor = math.log(_mean_factor(old, new))
    return old.std() * new.std() > 0 and math.log(new.std() / old.std()) / factor < 0.7


def _mean_factor(old: np.ndarray, new: np.ndarray) -> float:
    return math.exp(np.log(new).mean() - np.log(old).mean())


def _mode(values: np.ndarray) -> float:
    """The commonest value, or the median if none repeats."""
    distinct, counts = np.unique(values, return_counts=True)
    return float(np.median(distinct[counts == counts.max()]))


def _critical_distance(old: np.ndarray, new: np.ndarray) -> float:
    """The KS distance that two samples of one source exceed about once in two hundred times."""
    return MIN_Z_SCORE / 2 * ks_noise(old, new)
