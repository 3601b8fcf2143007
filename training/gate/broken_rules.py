"""The gate's check of the new rows against the old version's rules.

A new tariff breaks a price's look-up, a constant factor, a remainder and, by a little, a sum or an ordering
of amounts. Only the other breaks are evidence of corruption.
"""

import numpy as np

from ...api.errors import quoted
from ...data.schema import TableSchema
from ...models.held_out import reencode_rows
from ..structure.rules import DatePart, Formula, Implication, Lookup, Ordering, Rule
from .columns import ORDINARY_CHANGE, has_risen
from .contender import Contender

_MAX_ROWS = 1000
_BROKEN_RISE, _LOOKUP_RISE = 0.15, 1 / 3  # of the rows; a look-up's key may be reassigned


def find_broken_rule(old: Contender, new: Contender) -> str | None:
    """Name the columns of an old rule, if any, that many new rows break and that no tariff explains."""
    if not old.rules or old.schema.kind != "table":
        return None
    rows = old.held_out[:_MAX_ROWS], reencode_rows(new.held_out[:_MAX_ROWS], new.schema, old.schema)
    before, after = (old.infer("rules", "broken", old.holding(each)).T > 0 for each in rows)
    for rule, was_broken, is_broken in zip(old.rules, before, after, strict=True):
        least = _LOOKUP_RISE if isinstance(rule, Lookup) else _BROKEN_RISE
        if not has_risen(was_broken, is_broken, least):
            continue
        is_fault = is_broken & _is_unexplained(rule, old, old.schema, rows[1][: len(is_broken)])
        if has_risen(was_broken, is_fault, least):
            *others, last = (quoted(old.schema.names[at]) for at in rule.columns)
            columns = f"{', '.join(others)} and {last}"
            return f"{is_broken.mean():.0%} of its rows break a rule that held between {columns}"
    return None


def _is_unexplained(rule: Rule, old: Contender, schema: TableSchema, rows: np.ndarray) -> np.ndarray | bool:
    """For each row, whether ordinary change could not have broken `rule` in it."""
    columns = [schema.columns[at] for at in rule.columns]
    has_counter = any(each.name in old.advancing and each.kind != "datetime" for each in columns)
    match rule:
        case DatePart():
            return True
        case Lookup():
            return not columns[1].is_numeric and columns[1].kind != "datetime" and not has_counter
        case Implication(value=None):  # a new policy on blanks would change their share
            before, after = (np.isnan(each[:, rule.column]).mean() for each in (old.held_out, rows))
            return bool(abs(after - before) < _BROKEN_RISE) and not has_counter
        # The order of two dates is checked with their gap, which a version with no rules has too.
        case Ordering() if columns[0].kind != "datetime" and not has_counter:
            return _differ(rows[:, rule.low], rows[:, rule.high])
        case Formula() if rule.is_exact and len(columns) > 2 and columns[0].kind != "datetime":
            unsolved = np.where(np.arange(schema.width) == rule.target, np.nan, rows)
            solved = old.infer("denoise", "outputs", old.holding(unsolved))
            return _differ(rows[:, rule.target], solved[:, rule.target])
    return False


def _differ(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one - other) > ORDINARY_CHANGE * np.maximum(np.abs(one), np.abs(other))
