"""What can happen between one export of a table and the next. Each gives the old sample and the new."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from .sources import Source


class Draw:
    """Two disjoint samples of a source, and the random choices that a change makes."""

    def __init__(self, data: Source, most: int, seed: int) -> None:
        self.data, self.random = data, np.random.default_rng([seed, 1])
        self.before, self.after = data.parts(2, most, seed)

    def new_rows(self, index: np.ndarray | None = None) -> pd.DataFrame:
        frame = self.data.take(self.after if index is None else index)
        assert isinstance(frame, pd.DataFrame)
        return frame

    def numbers(self, count: int) -> list[str]:
        """Any `count` of the columns of quantities, however little a change to them would show."""
        frame = self.new_rows().select_dtypes("number")
        return self.random.choice(frame.columns[frame.nunique() > 10], count, replace=False).tolist()


def _in_other_units(gain: float, offset: float, draw: Draw) -> pd.DataFrame:
    frame, (column,) = draw.new_rows(), draw.numbers(1)
    return frame.assign(**{column: frame[column] * gain + offset})


def _swapped(draw: Draw) -> pd.DataFrame:
    left, right = draw.numbers(2)
    return draw.new_rows().rename(columns={left: right, right: left})


def _blank_column(draw: Draw) -> pd.DataFrame:
    frame = draw.new_rows()
    column = draw.random.choice(frame.columns)
    return frame.assign(**{column: frame[column].mask(draw.random.random(len(frame)) < 0.8)})


def _blank_cells(draw: Draw) -> pd.DataFrame:
    frame = draw.new_rows()
    return frame.mask(draw.random.random(frame.shape) < 0.6)


def _shifted(count: int, deviations: float, draw: Draw) -> pd.DataFrame:
    frame = draw.new_rows()
    return frame.assign(
        **{name: frame[name] + deviations * frame[name].std() for name in draw.numbers(count)}
    )


def _remixed(draw: Draw) -> pd.DataFrame:
    """Rows on one side of a column's median become a third as common as those on the other."""
    cells = draw.new_rows()[draw.numbers(1)[0]]
    return draw.new_rows(draw.after[(cells > cells.median()) | (draw.random.random(len(cells)) < 1 / 3)])


COMES = "a group comes"  # the only change whose old sample lacks the group

CHANGES: dict[str, dict[str, Callable[[Draw], pd.DataFrame]]] = {
    "corrupted": {
        "a column times 1,000": partial(_in_other_units, 1000, 0),
        "a column over 100": partial(_in_other_units, 0.01, 0),
        "a column from kg to lb": partial(_in_other_units, 2.2046, 0),
        "a column from °C to °F": partial(_in_other_units, 1.8, 32),
        "two columns swapped": _swapped,
        "a column 80% blank": _blank_column,
        "60% of all cells blank": _blank_cells,
    },
    "good": {
        "as many rows": Draw.new_rows,
        "half as many rows": lambda draw: draw.new_rows(draw.after[::2]),
    },
    "drifted": {
        "a column up 0.5 deviations": partial(_shifted, 1, 0.5),
        "three columns up 0.3 deviations": partial(_shifted, 3, 0.3),
        "a new mix": _remixed,
        "a group goes": lambda draw: draw.new_rows(draw.data.without_group(draw.after)),
        COMES: Draw.new_rows,
    },
}
