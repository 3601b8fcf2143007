"""Formats a whole column of durations, with the results that `DurationFormat.write` gives for each."""

from functools import cache

import numpy as np

from .dates import DAY
from .durations import DurationFormat

_MAX_STEPS = 2**52


def format_durations(style: DurationFormat, seconds: np.ndarray) -> list[str | None]:
    """(rows,) seconds as text, with None for NaN. Each field's few distinct counts are written once."""
    last = style.fields[-1]
    step = last.unit / 10**last.decimals
    steps = np.rint(seconds / step)
    is_usual = (steps >= 0) & (steps < _MAX_STEPS) & (not style.one_unit)
    left = np.where(is_usual, steps, 0).astype(np.int64)
    texts, has_text = np.full(len(seconds), "P" * style.is_iso, object), np.zeros(len(seconds), bool)
    lacks_joint = np.full(len(seconds), style.is_iso)
    for field in style.fields:
        counts, left = (left, left) if field is last else np.divmod(left, round(field.unit / step))
        is_needed = (has_text & (field.label == ":")) | (~has_text & (field is last))
        is_written = (counts != 0) | is_needed | (not field.optional)
        if style.is_iso and field.unit < DAY:
            texts[is_written & lacks_joint] += "T"
            lacks_joint &= ~is_written
        scale = 10**last.decimals if field is last else 1
        for rows, digits in (
            (is_written & has_text, field.digits),
            (is_written & ~has_text, style.first_digits),
        ):
            distinct, indices = np.unique(counts[rows], return_inverse=True)
            written = [field.write(count / scale, digits, style.decimal) for count in distinct.tolist()]
            texts[rows] += np.array(written, object)[indices]
        has_text |= is_written
    cells: list[str | None] = [text.removesuffix("and ").rstrip(":, ") for text in texts.tolist()]
    write = cache(style.write)
    for row, each in zip(np.flatnonzero(~is_usual).tolist(), seconds[~is_usual].tolist(), strict=True):
        cells[row] = write(each) if each == each else None
    return cells
