"""Naming the columns from the rows of a header, which may also hold groups, units and metadata."""

from collections import Counter
from collections.abc import Collection
from itertools import accumulate, takewhile

from ....api.names import column_key
from .blocks import distinct_names
from .line_types import (
    ANSWER_LABELS,
    METADATA_LABEL,
    TIME_NAME,
    count_filled,
    header_style,
    is_annotation,
    is_value,
)

Row = list[str]

MAX_LEVELS = 4
"""The most rows whose names are joined."""


def name_columns(rows: list[Row], wanted: Collection[str], is_top_chosen: bool) -> tuple[Row, list[Row]]:
    """A name or a blank for each column, and the `rows` that gave them. All rows have the same width.

    The names that a model has `wanted` win, whichever of the rows gave them when it was trained.
    """
    if len(rows) == 1:
        return rows[0], rows
    plain = [rows[0], *(_without_answer_labels(rows[0], row) for row in rows[1:])]
    names, used = _choose_names(plain, is_top_chosen)
    best = names, [rows[plain.index(row)] for row in used]
    if not wanted:
        return best
    choices = [best, *((row, [row]) for row in rows[: 1 if is_top_chosen else None])]
    choices.append((_merge_names(*rows[:2]), rows[:2]))
    return next((choice for choice in choices if has_columns(choice[0], wanted)), best)


def has_columns(names: Row, wanted: Collection[str]) -> bool:
    """Whether these names give all the `wanted` columns, whatever their case and word breaks."""
    return set(map(column_key, wanted)) <= set(map(column_key, distinct_names(names)))


def _without_answer_labels(questions: Row, row: Row) -> Row:
    """The row, but for each "Response" under a question that can name its column alone."""
    repeats = Counter(filter(None, questions))
    pairs = zip(questions, row, strict=True)
    return ["" if cell in ANSWER_LABELS and repeats[question] == 1 else cell for question, cell in pairs]


def _choose_names(rows: list[Row], is_top_chosen: bool) -> tuple[Row, list[Row]]:
    top, last = rows[0], rows[-1]
    if index := _index_names(rows):
        names, used = _choose_names(rows[:-1], is_top_chosen)
        return index + names[len(index) :], [*used, last]

    width = sum(map(any, zip(*rows, strict=True)))
    levels = [row for row in rows if not is_annotation(row)]
    # Names such as "N" and "K" look like units, but stay above a row such as "Unit, kg, kg" or one of values.
    keeps_top = is_top_chosen or any(
        is_annotation(row) and METADATA_LABEL.fullmatch(row[0]) for row in rows[1:2]
    )
    if not levels or (levels[0] is not top and (keeps_top or not _can_replace_names(levels[0], width))):
        levels.insert(0, top)
    # Under details such as "Station, Zurich", the names are those that start with "Date".
    is_time_named = TIME_NAME.fullmatch(levels[-1][0]) and not TIME_NAME.search(levels[0][0])
    if is_time_named and not is_top_chosen and _can_replace_names(levels[-1], width):
        return levels[-1], levels[-1:]
    # Above rows of metadata, the first column has their labels, and so no name.
    if len(levels) > 2 and not levels[0][0] and _count_names(levels[0]) == width - 1:
        return levels[0], levels[:1]
    # Where the first row is not enough, the last row of metadata is often an id.
    for row in levels if levels[0][0] else [levels[0], *levels[::-1]]:
        if _can_replace_names(row, width) or (row is levels[0] and _count_names(row) == width):
            return row, [row]

    names, used = levels[0], levels[:1]
    for row in levels[1:MAX_LEVELS]:
        if _count_names(names) < width - (len(used) > 1):
            names, used = _merge_names(names, row), [*used, row]
    if names in used:
        used = [names]
    units = next((row for row in rows if row not in levels and header_style(row[0]) != "object"), None)
    return (names if units is None else _add_units(names, units)), used


def _count_names(row: Row) -> int:
    return len(set(row) - {""})


def _can_replace_names(row: Row, width: int) -> bool:
    """Whether a lower row names every column, and holds no values, as one of metadata would."""
    return _count_names(row) == width and not any(map(is_value, row))


def _index_names(rows: list[Row]) -> Row:
    """The names of the first columns, if they have the last row to themselves, as in a pandas MultiIndex."""
    top, names = rows[0], list(takewhile(bool, rows[-1]))
    if len(rows) < 3 or not 0 < len(names) == count_filled(rows[-1]) < len(top):
        return []
    is_time_named = TIME_NAME.fullmatch(names[0]) and not TIME_NAME.search(top[0])
    groups, over_index = top[len(names) :], (cell for row in rows[:-1] for cell in row[1 : len(names)])
    has_groups = _count_names(groups) < len(groups) and not any(map(is_annotation, rows[:-1]))
    return names if (is_time_named or has_groups) and not any(over_index) else []


def _add_units(names: Row, units: Row) -> Row:
    """The names, with its unit after each that repeats, if the units tell those apart."""
    repeats, pairs = Counter(names), Counter(zip(names, units, strict=True))
    return [
        f"{name} {unit}".strip() if name and repeats[name] > 1 == pairs[name, unit] else name
        for name, unit in zip(names, units, strict=True)
    ]


def _merge_names(upper: Row, lower: Row) -> Row:
    """Names from two rows: either one if it is enough, or else the lower, with its group where it repeats."""
    used = sum(bool(above or below) for above, below in zip(upper, lower, strict=True))
    for row in (upper, lower):
        if len(set(row) - {""}) == used:
            return row
    repeats = Counter(lower)
    groups = accumulate(upper, lambda group, cell: cell or group)
    return [
        f"{group} {below}".strip() if below and repeats[below] > 1 else below or above
        for group, above, below in zip(groups, upper, lower, strict=True)
    ]
