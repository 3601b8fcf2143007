"""The parts of dates, and what seems to hold only because a table covers a short time."""

import re
from calendar import month_abbr

import numpy as np
import torch

from ....data.schema import column_names as names
from ....data.schema.dates import DAY, YEAR
from ...features.calendar import WEEK, LocalTime, Part, date_parts, is_advancing
from .sample import Sample, allowed_breaks, given, quantiles

MAX_DATES = 12  # whose parts are tried
# How long the dates must last to show what follows from each part, and the words that name such columns.
_PARTS: dict[Part, tuple[float, str]] = {
    "year": (np.inf, "year|yr|jahr|annee|ano|anno|jaar"),
    "quarter": (2 * YEAR, "quarter|qtr|quartal|trimestre"),
    "month": (2 * YEAR, "month|mo|mon|mnth|monat|mois|mes|mese|maand|season"),
    "week": (2 * YEAR, "week|wk|woche|kw|semaine|semana"),
    "weekday": (3 * WEEK, "weekday|weekend|dow|day|wochentag|jour|dia"),
    "day": (YEAR / 3, "day|tag|jour|dia"),
    "hour": (3 * DAY, "hour|hr|stunde|heure|hora"),
    "date": (np.inf, "date|day|datum|fecha"),
}


def parts_of(sample: Sample, date: int, dates: np.ndarray) -> dict[Part, np.ndarray]:
    """The parts that the column `date` has, for some of its `dates`."""
    column = sample.columns[date]
    local = LocalTime([column])(torch.from_numpy(dates)[:, None])[:, 0]
    parts = date_parts(local)
    if column.is_time_of_day:
        return {"hour": parts["hour"].numpy()}
    has_clock = column.resolution < DAY
    return {part: parts[part].numpy() for part in _PARTS if has_clock or part not in ("hour", "date")}


def is_named_for(sample: Sample, at: int, part: Part) -> bool:
    """Whether a column's name, or its values, say that it is that part of a date."""
    column = sample.columns[at]
    if part == "month" and {str(value)[:3].title() for value in column.values or "?"} <= set(month_abbr):
        return True
    return names.says(names.plain_words(column.name), rf"\b(?:{_PARTS[part][1]})\b")


def will_recur(sample: Sample, date: int, part: Part, target: int) -> bool:
    """Whether a `target` that follows from a part of `date` will do so when that part next comes round."""
    if sample.columns[date].is_time_of_day or np.ptp(sample.levels[date]) >= _PARTS[part][0]:
        return True
    has_years = any(re.search(r"\d{4}|\d\d\D+\d", str(value)) for value in sample.columns[target].values)
    return (
        sample.is_choice(target) and is_named_for(sample, target, part) and (part == "year" or not has_years)
    )


def may_pass_midnight(sample: Sample, one: int, other: int) -> bool:
    """Whether two columns are times of day that may be of different days, so that their gap is not known."""
    if not sample.columns[one].is_time_of_day:
        return False
    gaps = given(abs(sample.known[one] - sample.known[other]))
    latest = min(sample.levels[one][-1], sample.levels[other][-1])
    return not len(gaps) or latest % DAY + quantiles(gaps, 0.9)[0] >= DAY


def is_year(sample: Sample, at: int) -> bool:
    """Whether a column of numbers seems to hold calendar years."""
    if not sample.columns[at].is_numeric:
        return False
    low, high = np.quantile(sample.levels[at], [0.1, 0.9], method="nearest")
    return bool(low >= 1800 and high <= 2100 and sample.step(at) == 1)


def is_period(sample: Sample, at: int) -> bool:
    """Whether each of a column's values has a time of its own, as a year or a tariff has."""
    if is_year(sample, at) and len(sample.levels[at]) < 4:
        return True
    for date in sample.dates[:MAX_DATES]:
        dates, values = sample.known[[date, at]][:, ~np.isnan(sample.known[date] + sample.known[at])]
        if date != at and is_advancing(sample.columns[date], dates):
            changes = np.count_nonzero(np.diff(values[np.lexsort((values, dates))]))
            by_chance = np.count_nonzero(np.diff(values))
            if changes < min(len(sample.levels[at]) + 2 * allowed_breaks(len(values)), by_chance / 4):
                return True
    return False
