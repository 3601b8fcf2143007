"""Two sets of a table's rows, one against the other: by column and by pair of columns."""

import numpy as np

from ..page import charts, colours
from ..page.blocks import Chart, Key
from ..page.charts import Axis
from ..study import Study
from .rows import columns_of, spelled

_BINS = 24
_BARS = 4
_PAIRED_VALUES = 4
_PAIRED_ROWS = 1000


def keys(first: str, second: str) -> list[Key]:
    return [Key(first, colours.BLUE), Key(second, colours.ORANGE)]


def by_column(study: Study, at: int, first: np.ndarray, second: np.ndarray) -> Chart:
    column = columns_of(study)[at]
    one, other = (rows[~np.isnan(rows[:, at]), at] for rows in (first, second))
    both = np.concatenate([one, other, [column.typical] * (not len(one) + len(other))])
    if not study.space.is_number[at]:
        values = np.unique(both)
        shares = np.array([(cells[:, None] == values).sum(0) / max(1, len(cells)) for cells in (one, other)])
        shown = np.argsort(-shares.max(0), kind="stable")[:_BARS]
        image = charts.two_bars([spelled(study, at, value) for value in values[shown]], *shares[:, shown])
        return Chart(column.name, image, caption=f"and {len(values) - _BARS:,} more" * (len(values) > _BARS))
    axis = _number_axis(study, at, both)
    low, high = axis.limits
    bins = int(np.clip(np.sqrt(2 * min(len(one), len(other))), 6, _BINS))
    edges = np.linspace(low, high, bins + 1)
    if column.kind == "integer":  # as many whole numbers in each bin
        step = np.ceil((high - low) / bins)
        edges = np.arange(np.ceil(low) - 0.5, np.floor(high) + step, step)
    return Chart(column.name, charts.two_histograms(one, other, edges, axis))


def by_pair(study: Study, pair: list[int], first: np.ndarray, second: np.ndarray) -> Chart:
    count = min(_PAIRED_ROWS, len(first), len(second))  # as many of each, or the denser would look wider
    both = np.concatenate([first[:count], second[:count]])
    (across, xs), (up, ys) = (_placed(study, at, both[:, at]) for at in pair)
    points = np.stack([xs, ys], 1)
    return Chart(f"{up.name} by {across.name}", charts.two_clouds(points[:count], points[count:], across, up))


def _placed(study: Study, at: int, cells: np.ndarray) -> tuple[Axis, np.ndarray]:
    """Where each cell lies along an axis. Values that repeat are spread out, so that their numbers show."""
    column, given = columns_of(study)[at], cells[~np.isnan(cells)]
    shake = np.random.default_rng(at).uniform(-0.3, 0.3, len(cells))
    if study.space.is_number[at]:
        return _number_axis(study, at, given), cells + shake * (column.kind == "integer")
    values, sizes = np.unique(given, return_counts=True)
    values = values[np.argsort(-sizes, kind="stable")[:_PAIRED_VALUES]]
    matches = cells[:, None] == values
    ticks = {float(place): spelled(study, at, value) for place, value in enumerate(values)}
    places = np.where(matches.any(1), matches.argmax(1) + shake, np.nan)
    return Axis(column.name, (-0.5, len(values) - 0.5), ticks), places


def _number_axis(study: Study, at: int, cells: np.ndarray) -> Axis:
    column = columns_of(study)[at]
    low, high = np.quantile(cells, [0.002, 0.998])
    margin = max(0.03 * (high - low) or max(1, 1e-6 * abs(low)), 0.5 * (column.kind == "integer"))
    low, high = low - margin, high + margin
    places = charts.round_places(low, high, whole=column.kind == "integer")
    ticks = {place: spelled(study, at, place, exact=True) for place in places}
    if sum(map(len, ticks.values())) > 16:  # dates, and numbers of many digits
        step = 0.22 * (high - low)
        ticks = {place: spelled(study, at, place) for place in (low + step, high - step)}
    return Axis(column.name, (low, high), ticks)
