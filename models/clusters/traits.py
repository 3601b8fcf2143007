"""What sets each cluster apart, in the user's own columns, units and spellings."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...data.schema import Column, Schema
from ...data.schema.column import CHOICE_KINDS
from ...metrics.clustering import Contrast, cluster_profiles
from ..formatting import percent, quote, round_to_spread, rounded_text, truncate
from .columns import trait_columns
from .privacy import Privacy
from .records import Relation, Trait

_MAX_TRAITS, _MAX_CANDIDATES, _MAX_IN_NAME = 5, 16, 3
_MIN_GAIN = 0.04  # in F1, for one more trait to earn its place in a name
_COMPARED_ROWS, _MIN_COMPARED_ROWS = 200_000, 1000  # on each side, summed over the clusters; and for one
WORD_LENGTH = 32  # of a column or a value in a name
_AMOUNTS = {"higher": "high", "lower": "low", "middle": "medium"}
_TIMES = {"higher": "late", "lower": "early", "middle": "mid-range"}


class Profile(NamedTuple):
    """A cluster's traits, and a few words for each from which to name it."""

    traits: list[Trait]
    phrases: list[str]  # the most telling first
    needed: int  # how many of them it takes to pick out the cluster's rows


class _Candidate(NamedTuple):
    trait: Trait
    phrase: str
    matches: tuple[np.ndarray, np.ndarray]  # whether it holds, for the rows inside and for those outside


def find_profiles(
    schema: Schema, rows: np.ndarray, clusters: np.ndarray, count: int, privacy: Privacy
) -> list[Profile]:
    """Compare each of `count` clusters with the other encoded `rows`."""
    columns, cells = trait_columns(schema, rows)
    cells = np.asfortranarray(cells)
    is_number = {at: column.kind not in CHOICE_KINDS for at, column in columns.items()}
    spread = cache(lambda at: float(np.nanstd(cells[:, at])))
    order = np.random.default_rng(0).permutation(len(rows))
    shuffled, limit = clusters[order], max(_MIN_COMPARED_ROWS, _COMPARED_ROWS // count)
    profiles = []
    for cluster, contrasts in enumerate(cluster_profiles(cells, is_number, clusters, count, _MAX_CANDIDATES)):
        inside, outside = order[shuffled == cluster], order[shuffled != cluster]
        sides, candidates = (inside[:limit], outside[:limit]), []
        for contrast in contrasts:
            column, own = columns[contrast.column], cells[:, contrast.column]
            if contrast.kind in ("number", "middle"):
                candidates.append(_of_number(contrast, column, own, sides, privacy, spread(contrast.column)))
            else:
                candidates.append(_of_share(contrast, column, own, sides, privacy))
        profiles.append(_choose(list(filter(None, candidates)), len(outside) / max(1, len(inside))))
    return profiles


def _choose(candidates: list[_Candidate], size_ratio: float) -> Profile:
    """Name a cluster as a rule would, so that columns that repeat each other do not fill its name.

    The clearest trait leads, unless another picks out its rows better. Then comes the one that does so best
    together with those before it. `size_ratio` is the number of other rows for each of its own.
    """
    if not candidates:
        return Profile([], [], 0)

    def f1(chosen: list[int]) -> float:
        sides = zip(*(candidates[at].matches for at in chosen), strict=True)
        recall, false_rate = (np.logical_and.reduce(side).mean() for side in sides)
        return 2 * recall / (1 + recall + size_ratio * false_rate)

    rest = list(range(len(candidates)))
    named = [rest.pop(max(rest, key=lambda at: f1([at]) + _MIN_GAIN * (at == 0)))]
    while rest and len(named) < _MAX_IN_NAME:
        best = max(rest, key=lambda at: f1([*named, at]))
        if f1([*named, best]) < f1(named) + _MIN_GAIN:
            break
        named.append(best)
        rest.remove(best)
    held = [np.concatenate(candidate.matches) for candidate in candidates]
    rest.sort(key=lambda at: any(np.array_equal(held[at], earlier) for earlier in held[:at]))  # repeats last
    kept = [*named, *rest][:_MAX_TRAITS]
    traits = [candidates[at].trait for at in sorted(kept)]
    return Profile(traits, [candidates[at].phrase for at in kept], len(named))


def _of_number(
    contrast: Contrast,
    column: Column,
    cells: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
    privacy: Privacy,
    spread: float,
) -> _Candidate | None:
    """The trait of a number, a date or a duration. None if it would rest on too few rows."""
    given = [side[~np.isnan(cells[side])] for side in sides]
    if not all(map(privacy.allows_group, given)):
        return None
    inside, outside = (privacy.typical(cells, side) for side in given)
    relation = "middle" if contrast.kind == "middle" else "higher" if contrast.effect > 0 else "lower"
    usually = "typically"
    if relation != "middle" and (inside - outside) * contrast.effect <= 0:  # as in a column of many zeros
        (inside, outside), usually = (float(cells[side].mean()) for side in given), "on average"

    # The rows that have the trait: those that lie as far out as nine tenths of the cluster's do.
    low, high = np.quantile(cells[given[0]], [0.05, 0.95] if relation == "middle" else [0.1, 0.9])
    low, high = -np.inf if relation == "lower" else low, np.inf if relation == "higher" else high
    first, second = ((cells[side] >= low) & (cells[side] <= high) for side in sides)

    (inside, own), (outside, others) = (_cell_and_text(column, value, spread) for value in (inside, outside))
    is_date = column.kind == "datetime"
    if relation == "middle":
        text = f"is in the middle: typically {own}, with other rows on both sides"
    else:
        word = {"higher": "later", "lower": "earlier"}[relation] if is_date else relation
        text = f"is {word}: {usually} {own}, against {others} elsewhere"
    phrase = f"{(_TIMES if is_date else _AMOUNTS)[relation]} {truncate(column.name, WORD_LENGTH)} (~{own})"
    trait = _trait(contrast, column, relation, None, (inside, outside), text)
    return _Candidate(trait, phrase, (first, second))


def _cell_and_text(column: Column, value: float, spread: float) -> tuple[str | int | float, str]:
    """A typical value, rounded: as JSON has the column's cells, and as its file wrote them."""
    if column.kind != "datetime":
        value = round_to_spread(value, spread)
    text = rounded_text(column, value) if column.is_numeric else column.format_value(value) or ""
    return column.to_cells([value])[0], text


def _of_share(
    contrast: Contrast,
    column: Column,
    cells: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
    privacy: Privacy,
) -> _Candidate | None:
    """The trait of a category's value, or of a blank. None if too few rows hold it."""
    is_blank, is_more = contrast.kind == "blank", contrast.effect > 0
    holds = [np.isnan(cells[side]) if is_blank else cells[side] == contrast.value for side in sides]
    at = 0 if is_more else 1  # the side on which the value is the commoner
    if not (all(map(privacy.allows_group, sides)) and privacy.allows_value(sides[at][holds[at]])):
        return None
    inside, outside = (float(own.mean()) for own in holds)

    written = None if is_blank else column.formatted_values[contrast.value]  # None for an empty tick box too
    name, value = truncate(column.name, WORD_LENGTH), truncate(written or "blank", WORD_LENGTH)
    if is_more:
        how = "" if inside >= 0.9 else "mostly " if inside > 0.5 else "more often "
        phrase = f"{name} {how.removeprefix('more ') or '= '}{value}"
    else:
        how = "seldom " if inside <= 0.1 else "less often "
        briefly = "not " if not inside else "mostly not " if 0.1 < inside < 0.5 else how
        phrase = f"{name} {briefly}{value}"
    evidence = f"in {percent(inside)}, against {percent(outside)} elsewhere"
    text = f"is {how}{quote(written) if written else 'blank'}: {evidence}"
    relation = ("blank" if is_more else "not blank") if is_blank else "is" if is_more else "is not"
    cell = None if is_blank else column.choices[contrast.value]
    trait = _trait(contrast, column, relation, cell, (round(inside, 4), round(outside, 4)), text)
    return _Candidate(trait, phrase, (holds[0] == is_more, holds[1] == is_more))


def _trait(
    contrast: Contrast,
    column: Column,
    relation: Relation,
    value: str | int | float | None,
    figures: tuple[str | int | float, str | int | float],
    predicate: str,
) -> Trait:
    return Trait(
        column=column.name,
        relation=relation,
        value=value,
        inside=figures[0],
        outside=figures[1],
        effect=round(abs(contrast.effect), 3),
        text=f"{quote(column.name)} {predicate}",
    )
