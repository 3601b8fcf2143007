"""The gate's checks of how columns go together: swaps, shuffles, changed ratios and new mixes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...metrics.distributions import earth_movers_distance, ranks, total_variation_distance
from ...metrics.labels import top_indices, value_counts
from .columns import MIN_Z_SCORE, Feature, find_shift, is_offset, is_rescaled

_SWAP_SHARE = 0.7  # of the rows, which an exchange of two columns makes likelier
_MIN_ROWS = 10
_MAX_BASIS, _MAX_VALUES, _MIN_VALUE_ROWS = 1024, 100, 3  # in all; of one category; of one of its values
_MIN_DEPENDENCE = 0.12  # a squared correlation
_SHUFFLED_DEPENDENCE = 0.1  # the share of it that is left
_SUSPECT_FACTOR = 1.2  # by which a column must have moved, for its ratios to be tested
_NEW_MIX = 0.15  # a total variation distance


def find_swap(features: list[Feature], has_changed: bool) -> str | None:
    """Name two columns, if any, whose exchange makes most new rows likelier under the old rows' Gaussian.

    Each row has its own vote, so a new mix of the old groups does not sway the count. A column that is
    far off sways every pair's, so where one `has_changed`, only a pair that explains a change is named.
    """
    features = [feature for feature in features if np.isfinite(feature.old).sum() > 1]
    if len(features) < 2:
        return None
    old, new = np.stack([each.old for each in features], 1), np.stack([each.new for each in features], 1)
    mean, spread = np.nanmean(old, 0), np.nanstd(old, 0)
    spread = np.where(spread > 0, spread, 1)
    scaled = np.nan_to_num((old - mean) / spread)
    ridge = 0.01 + len(features) / len(old)  # few rows cannot show many columns' correlations
    precision = np.linalg.inv(scaled.T @ scaled / len(old) + ridge * np.eye(len(features)))
    precision /= np.outer(spread, spread)

    (before, _), (after, voters) = (_swap_votes(rows, mean, precision) for rows in (old, new))
    min_z = 1 + math.sqrt(2 * math.log(len(features) ** 2))  # corrected for testing every pair
    # In a true swap, the old rows are as much against the exchange as the new ones are for it.
    is_swap = (after - before > 2 * _SWAP_SHARE - 1) & ((2 * after - 1) * np.sqrt(voters) > min_z)
    suspects = np.argwhere(np.triu(is_swap & (after > _SWAP_SHARE)))
    for left, right in sorted(suspects, key=lambda pair: -after[pair[0], pair[1]]):
        one, other = features[left], features[right]
        if has_changed and not (find_shift(one) or find_shift(other)):
            continue
        if _holds_values_of(one, other) and _holds_values_of(other, one) and not _is_overtaken(one, other):
            return f"{one.title} and {other.title} seem to have been swapped"
    return None


def _holds_values_of(feature: Feature, other: Feature) -> bool:
    """Whether `feature` now holds what `other` did. A column in other units is also likelier elsewhere."""
    is_same_kind = (feature.kind == "category") == (other.kind == "category")
    old, new = feature.given()
    if feature.kind == "category" and np.isin(new, old, invert=True).mean() > 0.1:
        return False  # the index of a new value says nothing of another column's values
    return (
        is_same_kind and find_shift(other._replace(new=feature.new, tolerance=0, is_seasonal=False)) is None
    )


def _is_overtaken(one: Feature, other: Feature) -> bool:
    """Whether a small rise of one column explains their new difference better than an exchange does."""
    if one.is_choice or not one.tolerance:
        return False
    rises = 1 + np.linspace(0, one.tolerance, 26)[1:]
    undone = [one.new / rise - other.new for rise in rises] + [one.new - other.new / rise for rise in rises]
    before = one.old - other.old
    exchanged, *risen = (earth_movers_distance(before, each) for each in (other.new - one.new, *undone))
    return min(risen) < exchanged


def _swap_votes(rows: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of columns, the share of rows that an exchange makes likelier, and of how many."""
    gradients = np.nan_to_num(rows - mean) @ precision  # (rows, columns)
    better, voters = np.zeros_like(precision), np.zeros_like(precision)
    for at in range(len(precision)):
        steps = rows - rows[:, at, None]  # an exchange adds this to column `at`, and takes it from the other
        curvature = precision[at, at] + precision.diagonal() - 2 * precision[at]
        changes = 2 * steps * (gradients[:, at, None] - gradients) + steps**2 * curvature
        better[at], voters[at] = (changes < 0).sum(0), (np.abs(steps) > 0).sum(0)
    return better / np.maximum(voters, 1), voters


def find_unexplained_shifts(features: list[Feature]) -> Iterator[str]:
    """Describe each column's shift, unless a new mix of some category's values explains it."""
    choices = [each for each in features if each.is_choice]
    mixed = max(choices, key=_mix_change, default=None)
    rows = _rows_in_new_mix(mixed) if mixed and _mix_change(mixed) > _NEW_MIX else None
    for each in features:
        shift = find_shift(each)
        if shift and (rows is None or each.is_choice or find_shift(each._replace(old=each.old[rows]))):
            yield shift


def _mix_change(feature: Feature) -> float:
    """How far a category's shares have moved, or 0 if the old rows are too few to stand for its new ones."""
    old, new = feature.given()
    values, counts = np.unique(old, return_counts=True)
    is_known = np.isin(new, values[counts >= _MIN_ROWS])
    return total_variation_distance(old, new) if len(new) and is_known.mean() > 0.9 else 0.0


def _rows_in_new_mix(feature: Feature) -> np.ndarray:
    """The indices of old rows, with repeats, in which the category has its new shares."""
    pairs = zip(*np.unique(feature.given()[1], return_counts=True), strict=True)
    alike = ((np.flatnonzero(feature.old == value), count) for value, count in pairs)
    return np.concatenate([np.resize(rows, count) for rows, count in alike if len(rows)])


def find_other_units(features: list[Feature]) -> str | None:
    """Name a column, if any, whose ratio to a close companion has changed by a factor.

    Miles and kilometres overlap widely, but the fare for each does not.
    """
    features = [each for each in features if each.tolerance and not each.is_choice and not each.is_seasonal]
    if len(features) < 2:
        return None
    cells = np.stack([each.old for each in features]), np.stack([each.new for each in features])
    old, new = (np.ma.log(np.ma.masked_invalid(np.abs(part))) for part in cells)  # (columns, rows)
    moves = np.abs(new.mean(1) - old.mean(1)).filled(0)
    for at in np.flatnonzero(moves > math.log(_SUSPECT_FACTOR)):
        if is_offset(np.exp(old[at].compressed()), np.exp(new[at].compressed())):
            continue
        log_ratios = old[at] - old
        is_candidate = (log_ratios.count(1) >= max(_MIN_ROWS, old[at].count() / 2)) & (moves < moves[at])
        variances = np.where(is_candidate, log_ratios.var(1).filled(np.inf), np.inf)
        other = variances.argmin()
        before, after = (np.exp((part[at] - part[other]).compressed()) for part in (old, new))
        if variances[other] < old[at].var() / 2 and len(after) and is_rescaled(before, after):
            factor = np.median(after) / np.median(before)
            return (
                f"{features[at].title} is {factor:.3g} times what it was beside {features[other].title}, "
                "as if it were in other units"
            )
    return None


class _Dependence(NamedTuple):
    """How much each pair of columns tells about each other. All are `(columns, columns)`."""

    strength: np.ndarray  # the sum of their squared canonical correlations, less its mean by chance
    noise: np.ndarray  # its standard deviation by chance
    rows: np.ndarray  # that have both cells


def find_shuffle(features: list[Feature]) -> str | None:
    """Name a column, if any, that went with others, still varies as it did, and now goes with none."""
    features = [each for each in features if _keeps_variety(each)]
    if len(features) < 2:
        return None
    old = _dependence(features, [each.old for each in features])
    new = _dependence(features, [each.new for each in features])
    min_z = MIN_Z_SCORE + math.log10(len(features))  # corrected for testing every column
    # Two columns that wander over time go together by chance, for a while.
    wanders = np.array([each.is_seasonal for each in features])
    is_tied = old.strength > np.maximum(_MIN_DEPENDENCE, 2 * min_z * old.noise)
    is_tied &= (new.rows >= _MIN_ROWS) & ~np.outer(wanders, wanders)

    # On Fisher's scale, a correlation's error depends on the number of rows alone.
    before, after = (np.arctanh(np.sqrt(each.strength.clip(0, 0.9))) for each in (old, new))
    z_scores = is_tied * (before - after) / np.sqrt(1 / old.rows + 1 / new.rows)
    was, left, noise = ((is_tied * each).sum(1) for each in (old.strength, new.strength, new.noise))
    is_loose = (left < _SHUFFLED_DEPENDENCE * was + 2 * noise) & (left < was / 3)
    excess = new.strength / new.noise  # a shuffled column goes with no other, in part or in all
    is_chance = (excess.max(1) < 2 * min_z) & (excess.sum(1) < MIN_Z_SCORE * math.sqrt(len(features)))
    is_loose &= is_chance | (new.strength.sum(1) < _SHUFFLED_DEPENDENCE * was / 2)
    suspects = np.flatnonzero(is_loose & (z_scores.max(1) > min_z))
    if not len(suspects):
        return None
    at = suspects[was[suspects].argmax()]
    one, other = features[at], features[z_scores[at].argmax()]
    return f"{one.title} no longer goes with {other.title}, as if its rows had been shuffled"


def _keeps_variety(feature: Feature) -> bool:
    """Whether it varies about as it did. A column that is now constant goes with no other."""
    old, new = feature.given()
    if min(len(old), len(new)) < _MIN_ROWS:
        return False
    counts = [np.unique(cells, return_counts=True)[1] for cells in (old, new)]
    before, after = (1 - np.square(each / each.sum()).sum() for each in counts)
    # A category's value tells nothing unless it repeats.
    repeated, repeats = (each[each >= _MIN_VALUE_ROWS].sum() / each.sum() for each in counts)
    return bool(after > before / 2 > 0 and (not feature.is_choice or repeats > 0.8 * repeated))


def _dependence(features: list[Feature], columns: list[np.ndarray]) -> _Dependence:
    """Pillai's trace for each pair of `columns`. For two categories, it is chi-squared over the rows."""
    most = min(_MAX_VALUES, _MAX_BASIS // len(features))
    bases = [_basis(cells, each.is_choice, most) for each, cells in zip(features, columns, strict=True)]
    widths = np.array([basis.shape[1] for basis in bases])
    starts, stacked = widths.cumsum() - widths, np.hstack(bases)
    squares = np.add.reduceat(np.add.reduceat(np.square(stacked.T @ stacked), starts, 0), starts, 1)
    is_given = np.isfinite(columns).astype(float)
    rows, freedom = (is_given @ is_given.T).clip(min=2), np.outer(widths, widths)
    # Each row's product with itself is left out, so that one row with two rare values is no dependence.
    leverages = np.add.reduceat(np.square(stacked), starts, 1)
    strength = (squares - leverages.T @ leverages) * np.outer(rows.diagonal(), rows.diagonal()) / rows**2
    np.fill_diagonal(strength, 0)
    return _Dependence(strength, np.sqrt(2 * freedom) / rows, rows)


def _basis(cells: np.ndarray, is_choice: bool, most: int) -> np.ndarray:
    """Orthonormal, centred scores `(rows, scores)`: a number's rank, or a category's `most` commonest values.

    Ranks are the same under any tariff. A missing cell scores 0.
    """
    is_given = ~np.isnan(cells)
    given = cells[is_given]
    if is_choice:
        counts = value_counts(given, 1)
        values = top_indices(counts, most)
        scores = (given[:, None] == values[(counts[values] >= _MIN_VALUE_ROWS) | (values == values[0])]) * 1.0
    else:
        scores = ranks(given)[:, None]
    scores = scores - scores.mean(0)
    variances, axes = np.linalg.eigh(scores.T @ scores)
    is_used = variances > 1e-9
    basis = np.zeros((len(cells), max(1, is_used.sum())))
    basis[is_given, : is_used.sum()] = scores @ axes[:, is_used] / np.sqrt(variances[is_used])
    return basis
