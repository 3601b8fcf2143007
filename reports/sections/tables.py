"""Shows a table's encoded rows in the user's units: as an HTML table, and as charts of two samples."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...data.schema.dates import DAY, to_datetime
from ...metrics.labels import top_indices
from ...models.formatting import truncate
from ..context import ReportContext
from ..page import charts, colours
from ..page.blocks import Cell, Chart, LegendKey, Table
from ..page.charts import Axis

_MAX_COLUMNS = 16
_MAX_UNWRAPPED, _MAX_WRITTEN = 40, 300  # characters of a cell
_MAX_BINS = 24
_MAX_VALUES = 4  # of a category, in a chart
_MAX_SCATTER_ROWS = 1000
_DATES = (-69 * 365 * DAY, 230 * 365 * DAY)  # about 1901 to 2200, outside which a date is left off an axis


class ShownRow(NamedTuple):
    """An encoded row, as one line of a `row_table`."""

    lead: Sequence[Cell]  # before the row's own cells
    row: np.ndarray  # (columns,)
    marks: Collection[int] = ()  # the columns to highlight
    written: Sequence[str] = ()  # its cells as its file has them, if they are known


def named_row(name: str, row: np.ndarray, marks: Collection[int] = ()) -> ShownRow:
    """Show a row after a name in faint print."""
    return ShownRow([Cell(name, style="faint")], row, marks)


def written_text(cell: str) -> str:
    """Show a cell as its file has it. Only a long text is cut."""
    return truncate(cell, _MAX_WRITTEN) or "blank"


def row_table(
    context: ReportContext,
    leads: Sequence[str],
    groups: Sequence[Sequence[ShownRow]],
    title: str,
    caption: str = "",
    preferred: Collection[int] = (),
) -> Table:
    """Tabulate groups of rows. `leads` head their leading cells. A wide table keeps `preferred` columns."""
    columns, lines = context.columns, [line for group in groups for line in group]
    marked = [at for line in lines for at in line.marks]
    shown = sorted(list(dict.fromkeys([*preferred, *marked, *range(len(columns))]))[:_MAX_COLUMNS])
    if len(shown) < len(columns):
        caption = f"{caption} {len(shown)} of the {len(columns):,} columns are shown.".strip()

    def cell(line: ShownRow, at: int) -> Cell:
        style = "number" if columns[at].is_numeric else "faint" if np.isnan(line.row[at]) else ""
        text = (
            written_text(line.written[at])
            if line.written
            else context.cell_text(at, line.row[at], exact=True)
        )
        is_long = line.written and len(text) > _MAX_UNWRAPPED
        return Cell(text, style="passage" if is_long else style, marked=at in line.marks)

    rows = [[*line.lead, *(cell(line, at) for at in shown)] for line in lines]
    joined = np.flatnonzero([place > 0 for group in groups for place in range(len(group))]).tolist()
    return Table([*leads, *(columns[at].name for at in shown)], rows, joined, title=title, caption=caption)


def two_keys(first: str, second: str) -> list[LegendKey]:
    """Make the legend of `column_chart` and `pair_chart`."""
    return [LegendKey(first, colours.BLUE), LegendKey(second, colours.ORANGE)]


def column_chart(context: ReportContext, at: int, first: np.ndarray, second: np.ndarray) -> Chart:
    """Compare column `at` in two sets of rows, with histograms for a number and bars for a category."""
    column = context.columns[at]
    one, other = (rows[~np.isnan(rows[:, at]), at] for rows in (first, second))
    both = np.concatenate([one, other]) if len(one) + len(other) else np.array([column.typical])
    if not context.scaler.is_number[at]:
        values = np.unique(both)
        shares = np.array([(cells[:, None] == values).sum(0) / max(1, len(cells)) for cells in (one, other)])
        shown = top_indices(shares.max(0), _MAX_VALUES)
        image = charts.two_bars([context.cell_text(at, value) for value in values[shown]], *shares[:, shown])
        omitted = len(values) - len(shown)
        return Chart(column.name, image, caption=f"and {omitted:,} more" if omitted else "")
    axis = _number_axis(context, at, both)
    low, high = axis.limits
    bins = int(np.clip(np.sqrt(2 * min(len(one), len(other))), 6, _MAX_BINS))
    edges = np.linspace(low, high, bins + 1)
    if column.kind == "integer":  # as many whole numbers in each bin
        step = np.ceil((high - low) / bins)
        edges = np.arange(np.ceil(low) - 0.5, np.floor(high) + step, step)
    return Chart(column.name, charts.two_histograms(one, other, edges, axis))


def pair_chart(context: ReportContext, pair: list[int], first: np.ndarray, second: np.ndarray) -> Chart:
    """Compare a pair of columns in two sets of rows, with a scatter plot of each set."""
    count = min(_MAX_SCATTER_ROWS, len(first), len(second))  # as many of each, or the denser would look wider
    both = np.concatenate([first[:count], second[:count]])
    (x_axis, xs), (y_axis, ys) = (_coordinates(context, at, both[:, at]) for at in pair)
    points = np.stack([xs, ys], 1)
    image = charts.two_scatters(points[:count], points[count:], x_axis, y_axis)
    return Chart(f"{y_axis.name} by {x_axis.name}", image)


def _coordinates(context: ReportContext, at: int, cells: np.ndarray) -> tuple[Axis, np.ndarray]:
    """An axis, and each cell's place on it. Discrete values are jittered, so that their frequency shows."""
    column, given = context.columns[at], cells[~np.isnan(cells)]
    jitter = np.random.default_rng(at).uniform(-0.3, 0.3, len(cells))
    if context.scaler.is_number[at]:
        return _number_axis(context, at, given), cells + jitter * (column.kind == "integer")
    values, sizes = np.unique(given, return_counts=True)
    values = values[top_indices(sizes, _MAX_VALUES)]
    matches = cells[:, None] == values
    ticks = {float(place): context.cell_text(at, value) for place, value in enumerate(values)}
    places = np.where(matches.any(1), matches.argmax(1) + jitter, np.nan)
    return Axis(column.name, (-0.5, len(values) - 0.5), ticks), places


def _number_axis(context: ReportContext, at: int, cells: np.ndarray) -> Axis:
    column = context.columns[at]
    is_integer, is_date = column.kind == "integer", column.kind == "datetime" and not column.is_time_of_day
    if is_date and (is_plausible := (cells > _DATES[0]) & (cells < _DATES[1])).any():
        cells = cells[is_plausible]  # or 9999-12-31 would leave one bar for all the others
    low, high = np.quantile(cells, [0.002, 0.998])
    margin = max(0.03 * (high - low) or max(1, 1e-6 * abs(low)), 0.5 * is_integer)
    low, high = low - margin, high + margin
    places = charts.round_ticks(low, high, whole=is_integer)
    ticks = {tick: context.cell_text(at, tick, exact=True) for tick in places}
    if sum(map(len, ticks.values())) > 16:  # dates and long numbers have room for only two labels
        step = 0.22 * (high - low)
        ticks = {tick: context.cell_text(at, tick) for tick in (low + step, high - step)}
        if is_date and column.resolution < DAY:  # and for only a day or a time in each
            pattern = "%Y-%m-%d" if high - low > 3 * DAY else "%m-%d %H:%M"
            ticks = {tick: f"{to_datetime(tick, 1, column.zone):{pattern}}" for tick in ticks}
    return Axis(column.name, (low, high), ticks)
