"""The columns that set each cluster apart from the other rows."""

from typing import Literal, NamedTuple

import numpy as np

from .space import Space

_LEAST_STRENGTH = 0.2
_SURE = 3.0  # standard errors


class Trait(NamedTuple):
    """`strength` is from -1 to 1: how much likelier a row of the cluster is than another to be the higher,
    or to hold the value. So numbers and categories are on one scale."""

    strength: float
    column: int
    sort: Literal["number", "value", "blank"]
    value: int  # the category's index
    inside: float  # a typical number, or a share of the rows
    outside: float


def traits(space: Space, rows: np.ndarray, clusters: np.ndarray, wanted: np.ndarray) -> list[list[Trait]]:
    """For each `wanted` cluster, each column's best trait that is beyond chance, the strongest first."""
    members = clusters == wanted[:, None]  # (wanted, rows)
    found: list[dict[int, Trait]] = [{} for _ in wanted]
    for at, cells in enumerate(rows.T):
        given = ~np.isnan(cells)
        own, values = members[:, given], cells[given]
        candidates = [_shares(at, "blank", (~given).astype(np.intp) - 1, members)]
        if space.is_number[at]:
            candidates.append(_numbers(at, values, own))
        else:
            candidates.append(_shares(at, "value", values.astype(np.intp), own))
        for best, *choices in zip(found, *candidates, strict=True):
            if choices := list(filter(None, choices)):
                best[at] = max(choices, key=_rank)
    return [sorted(best.values(), key=_rank, reverse=True) for best in found]


def _rank(trait: Trait) -> float:
    """What a cluster is says more than what it is not."""
    return abs(trait.strength) * (0.8 if trait.sort != "number" and trait.strength < 0 else 1)


def _is_clear(strength: float, deviation: float, own: np.ndarray) -> bool:
    """`deviation` is one row's, of the quantity whose difference in means `strength` is."""
    error = deviation * np.sqrt(1 / own.sum() + 1 / (~own).sum())
    return abs(strength) > max(_LEAST_STRENGTH, _SURE * error)


def _numbers(at: int, values: np.ndarray, members: np.ndarray) -> list[Trait | None]:
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / max(
        1, len(values)
    )

    def trait(own: np.ndarray) -> Trait | None:
        if own.all() or not own.any():
            return None
        strength = ranks[own].mean() - ranks[~own].mean()  # twice the ROC AUC, less 1
        if not _is_clear(strength, ranks.std(), own):
            return None
        inside, outside = np.median(values[own]), np.median(values[~own])
        if (inside - outside) * strength <= 0:  # as in a column that is mostly zero
            inside, outside = values[own].mean(), values[~own].mean()
        return (
            Trait(strength, at, "number", 0, inside, outside) if (inside - outside) * strength > 0 else None
        )

    return [trait(own) for own in members]


def _shares(
    at: int, sort: Literal["value", "blank"], values: np.ndarray, members: np.ndarray
) -> list[Trait | None]:
    """`values` are indices, or -1 for none that could be named."""
    totals = np.bincount(values + 1, minlength=2)[1:]

    def trait(own: np.ndarray) -> Trait | None:
        if own.all() or not own.any() or not totals.any():
            return None
        counts = np.bincount(values[own] + 1, minlength=len(totals) + 1)[1:]
        inside, outside = counts / own.sum(), (totals - counts) / (~own).sum()
        ends = int((inside - outside).argmax()), int((inside - outside).argmin())
        best = max(
            (Trait(inside[v] - outside[v], at, sort, v, inside[v], outside[v]) for v in ends), key=_rank
        )
        share = totals[best.value] / len(values)
        return best if _is_clear(best.strength, np.sqrt(share * (1 - share)), own) else None

    return [trait(own) for own in members]
