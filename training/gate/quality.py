"""The gate's checks of a version's anomaly scores, fills and samples, against the old version's.

Each version is measured on its own held-out rows, which it never trained on and which have its own tariffs
and dates. Every limit allows for the noise of few rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...api.errors import quoted
from ...data.schema.column import UNKNOWN
from ...metrics.distributions import earth_movers_distance
from ...metrics.predictions import roc_auc
from ...metrics.samples import column_distances, correlations
from ...metrics.tables import TableScaler, mask_cells, means_and_modes, shuffle_columns
from ...models.held_out import reencode_rows
from .contender import Contender

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 10, 500, 2**17
_Z_SCORE = 3
# The share of the old version's gain over a baseline that the new one may lose.
_MAX_LOSS, _MAX_STUDENT_LOSS = 0.5, 0.75
_MAX_FALSE_ALARMS = 0.1  # of sound rows; the aim is 0.01
_FAULT_SHIFT = 10  # standard deviations, beyond a column's range
_MAX_CELL_ERROR = 3  # standard deviations, so that one outlier does not decide
_MIN_GAIN = 0.1  # of the baseline's error; a smaller loss is no clear one
_MEAN_DISTANCE_RISE, _COLUMN_DISTANCE_RISE = 0.15, 0.5
_STRONG_CORRELATION = 0.3
_IMAGE_COMPONENTS = 8


class _Estimate(NamedTuple):
    """A measure, and its standard error."""

    value: float
    error: float

    @classmethod
    def of_share(cls, flags: np.ndarray) -> "_Estimate":
        smoothed = (flags.sum() + 1) / (len(flags) + 2)
        return cls(float(flags.mean()), math.sqrt(smoothed * (1 - smoothed) / len(flags)))

    def is_under(self, other: "_Estimate", share: float, amount: float = 0.0) -> bool:
        """Whether it is clearly under `other` less that `share` of it, and less `amount`."""
        noise = _Z_SCORE * math.hypot(self.error, (1 - share) * other.error)
        return self.value < other.value - max(share * abs(other.value), amount) - noise


def find_worse_answers(old: Contender, new: Contender, is_student: bool) -> str | None:
    """Say which of the new version's answers are clearly worse than the old one's, if any."""
    most = min(_MAX_ROWS, max(64, _MAX_CELLS // new.schema.width), new.max_rows or _MAX_ROWS)
    old, new = (model._replace(held_out=model.held_out[:most], max_rows=most) for model in (old, new))
    if min(len(old.held_out), len(new.held_out)) < _MIN_ROWS:
        return None
    checks = {"reconstruct": _check_scores, "denoise": _check_fills, "generate": _check_samples}
    loss = _MAX_STUDENT_LOSS if is_student else _MAX_LOSS
    shared = (check for name, check in checks.items() if name in old.operations and name in new.operations)
    return next((fault for check in shared for fault in check(old, new, loss)), None)


def _check_scores(old: Contender, new: Contender, loss: float) -> Iterator[str]:
    """Sound rows should score under 1, rows with a gross fault over 1, and jumbled rows above sound ones."""

    def scores(model: Contender, owner: Contender, rows: np.ndarray) -> np.ndarray:
        return model.infer("reconstruct", "anomaly_scores", owner.holding(rows))

    def alarms(model: Contender, rows: np.ndarray) -> _Estimate:
        return _Estimate.of_share(scores(model, model, rows) > 1)

    def separation(model: Contender, owner: Contender) -> _Estimate:
        """The AUC on jumbled rows, less the half that chance gives."""
        sound, jumbled = (scores(model, owner, rows) for rows in (owner.held_out, _jumbled(owner)))
        return _Estimate(roc_auc(sound, jumbled) - 0.5, math.sqrt(1 / 12 / len(sound)))

    before, after = (alarms(model, model.held_out) for model in (old, new))
    if after.value - _Z_SCORE * after.error > max(_MAX_FALSE_ALARMS, 2 * before.value):
        yield (
            f"Its anomaly scores are over 1 for {after.value:.0%} of its held-out rows, "
            f"against {old.title}'s {before.value:.0%}"
        )
    if new.schema.kind == "ratings":
        return
    before, after = (alarms(model, _with_faults(model)) for model in (old, new))
    if after.is_under(before, _MAX_STUDENT_LOSS):
        yield (
            f"Its anomaly scores are over 1 for only {after.value:.0%} of rows with a planted fault, "
            f"against {old.title}'s {before.value:.0%}"
        )
    # The new rows may have less to find, so the old version must do better on them too.
    after = separation(new, new)
    if after.is_under(before := separation(old, old), loss) and after.is_under(separation(old, new), loss):
        yield (
            "Its anomaly scores tell jumbled rows from sound ones with an AUC of "
            f"{after.value + 0.5:.2f}, against {old.title}'s {before.value + 0.5:.2f}"
        )


def _jumbled(model: Contender) -> np.ndarray:
    return shuffle_columns(model.schema, model.held_out, np.random.default_rng(0))


def _with_faults(model: Contender) -> np.ndarray:
    """Jumbled rows. In a table, a quarter of each row's cells are also far out of range, or unknown."""
    inputs = _jumbled(model)
    if model.schema.kind != "table":
        return inputs
    scaler, rows = _scaler(model), inputs[:, : model.schema.width]
    highest = np.fmax.reduce(rows, 0) + _FAULT_SHIFT * scaler.spread
    is_faulty = (np.arange(len(rows))[:, None] + np.arange(rows.shape[1])) % 4 == 0
    np.copyto(rows, np.where(scaler.is_number, highest, UNKNOWN), where=is_faulty & _is_judged(model))
    return inputs


def _check_fills(old: Contender, new: Contender, loss: float) -> Iterator[str]:
    """The old version may have trained on the new rows, and they may be harder, so both measures count."""
    after = _fill_gain(new, new)
    if after.is_under(_fill_gain(old, old), loss, _MIN_GAIN):
        before = _fill_gain(old, new)
        if after.is_under(before, loss, _MIN_GAIN):
            yield (
                f"Its fills of hidden cells have {1 - after.value:.2f} times the error of each column's "
                f"average, against {old.title}'s {1 - before.value:.2f}"
            )


def _fill_gain(model: Contender, owner: Contender) -> _Estimate:
    """The share of the baseline's absolute error that `model` saves, on hidden cells of `owner`'s rows."""
    count, scaler = len(owner.held_out), _scaler(owner)
    inputs = np.tile(owner.held_out.astype(float), ((owner.max_rows or count) // count, 1))  # for other masks
    rows = inputs[:, : owner.schema.width].copy()
    is_hidden = np.isnan(mask_cells(rows, np.random.default_rng(0))) & ~np.isnan(rows) & _is_judged(owner)
    inputs[:, : owner.schema.width][is_hidden] = np.nan
    filled = model.infer("denoise", "outputs", owner.holding(inputs))

    def errors(fills: np.ndarray) -> np.ndarray:
        """Each row's sum. A cell that is left blank counts as a wrong category does."""
        misses = np.nan_to_num(np.abs(fills - rows) / scaler.spread, nan=1).clip(max=_MAX_CELL_ERROR)
        return (
            (np.where(scaler.is_number, misses, fills != rows) * is_hidden).sum(1).reshape(-1, count).sum(0)
        )

    own, baseline = (
        errors(reencode_rows(filled, model.schema, owner.schema)),
        errors(means_and_modes(scaler, rows)),
    )
    if not baseline.any():
        return _Estimate(0.0, math.inf)
    ratio = own.sum() / baseline.sum()
    return _Estimate(1 - ratio, np.std(own - ratio * baseline) / baseline.mean() / math.sqrt(count))


class _Fidelity(NamedTuple):
    """How like its held-out rows a version's samples are."""

    distances: np.ndarray  # (columns,), beyond those between two sets of samples
    correlation: _Estimate  # the share of the strong correlations that they keep


def _check_samples(old: Contender, new: Contender, loss: float) -> Iterator[str]:
    if new.schema.kind == "ratings":
        return
    before, after = _fidelity(old), _fidelity(new)
    rises, is_judged = after.distances - before.distances, np.ones(len(after.distances), bool)
    noise = math.sqrt(1 / len(old.held_out) + 1 / len(new.held_out))
    if new.schema.kind == "table":
        is_judged = _is_judged(old) & _is_judged(new)
        worst = np.where(is_judged, rises, 0).argmax()
        if is_judged[worst] and rises[worst] > _COLUMN_DISTANCE_RISE + 1.5 * noise:
            yield (
                f"Its samples of {quoted(new.schema.names[worst])} are at a distance of "
                f"{after.distances[worst]:.2f} from the real values, "
                f"against {old.title}'s {before.distances[worst]:.2f}"
            )
    if is_judged.any() and rises[is_judged].mean() > loss / _MAX_LOSS * _MEAN_DISTANCE_RISE + noise:
        was, now = (each.distances[is_judged].mean() for each in (before, after))
        yield f"Its samples are at a distance of {now:.2f} from real rows, against {old.title}'s {was:.2f}"
    if after.correlation.is_under(before.correlation, loss):
        yield (
            f"Its samples keep {after.correlation.value:.0%} of how the columns go together, "
            f"against {old.title}'s {before.correlation.value:.0%}"
        )


def _fidelity(model: Contender) -> _Fidelity:
    assert model.generate
    real, scaler = model.held_out[:, : model.schema.width].astype(float), _scaler(model)
    like_real, samples = np.split(
        model.generate(len(real) + (model.max_rows or _MAX_ROWS)).astype(float), [len(real)]
    )
    if model.schema.kind == "image":
        real, like_real, samples = _project(real, like_real, samples)
        scaler = _numbers_scaler(real)
    distances = column_distances(scaler, real, samples) - column_distances(scaler, like_real, samples)
    # Samples that just miss a spike are far in KS distance, and yet good.
    for at in np.flatnonzero(scaler.is_number & (distances > 0)):
        distances[at] = min(
            distances[at], earth_movers_distance(real[:, at], samples[:, at]) / scaler.spread[at]
        )
    too_blank = np.isnan(samples).mean(0) - np.isnan(real).mean(0)
    if model.schema.kind == "table":
        real, samples = (np.where(_is_judged(model), rows, np.nan) for rows in (real, samples))
    pairs, noise = correlations(scaler, real, samples), 1 / math.sqrt(len(real))
    is_strong = np.abs(pairs.real) > max(_STRONG_CORRELATION, 4 * noise)
    is_strong &= pairs.columns[:, 0] != pairs.columns[:, 1]
    truth, kept = pairs.real[is_strong], pairs.samples[is_strong]
    correlation = _Estimate(0.0, math.inf)
    if len(truth):
        correlation = _Estimate(float(truth @ kept / (truth @ truth)), noise / 2 / np.abs(truth).max())
    return _Fidelity(np.maximum(distances, too_blank).clip(min=0), correlation)


def _project(real: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Images on the main axes of half the `real` ones, and the other half on them too."""
    fitted, tested = np.array_split(np.nan_to_num(real), 2)
    axes = np.linalg.svd(fitted - fitted.mean(0), full_matrices=False)[2][:_IMAGE_COMPONENTS]
    return [tested @ axes.T, others[0][: len(tested)] @ axes.T, others[1] @ axes.T]


def _scaler(model: Contender) -> TableScaler:
    """The scaler of its held-out rows. Pixels and ratings share one scale."""
    if model.schema.kind == "table":
        return TableScaler.of(model.schema, model.held_out)
    return _numbers_scaler(model.held_out)


def _numbers_scaler(rows: np.ndarray) -> TableScaler:
    given, width = np.ma.masked_invalid(rows.astype(float)), rows.shape[1]
    centre = np.ma.filled(given.mean(0), given.mean())
    return TableScaler(np.ones(width, bool), centre, np.full(width, given.std() or 1.0))


def _is_judged(model: Contender) -> np.ndarray:
    """`(columns,)`: all but text, and the dates and what advances with them, which a model need not know."""
    if model.schema.kind != "table":
        return np.ones(model.schema.width, bool)
    columns = model.schema.columns
    return np.array(
        [each.kind not in ("datetime", "text") and each.name not in model.advancing for each in columns]
    )
