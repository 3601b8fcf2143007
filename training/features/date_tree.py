"""Which of a table's dates are read as the gap from another, such as a ride's end from its start."""

import heapq
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...data.schema.dates import DAY
from .calendar import modulo
from .common_values import MIN_ROWS

_SAMPLE_ROWS = 2000
_WINDOW = 12  # a date is compared with so many of the next ones, so that time grows with their number
_MAX_DEPTH, _MAX_RELATIVES = 3, 6  # each adds steps to the graphs
_TIGHT = 0.5  # a gap's spread, as a share of its dates'
_MIN_SLOPE, _MIN_EVIDENCE = 0.75, 4  # of the later date on the earlier one; in standard errors
_ORDERED_SHARE = 0.97


class _Pair(NamedTuple):
    """How two date columns go together."""

    spread: float  # of their gap
    is_tight: bool  # whether one follows the other, so that their gap stays the same as time passes
    is_ordered: bool


class DateTree(nn.Module):
    """A minimum spanning forest over the date columns, by the spread of their gaps.

    Unless it says otherwise, a buffer has a value for each column.
    """

    parents: Tensor  # a root is its own
    roots: Tensor
    depths: Tensor
    advances: Tensor  # whether the root advances with the calendar
    is_loose: Tensor  # whether the gap may grow as time passes, as from a sign-up to an order
    spreads: Tensor  # of the gap, or of a root's dates, in seconds
    relatives: Tensor  # (count, columns): others of the same tree, nearest first, padded with itself
    relative_spreads: Tensor  # (count, columns): of the gaps to those

    def __init__(self, is_time_of_day: list[bool]) -> None:
        super().__init__()
        self.is_time_of_day = nn.Buffer(torch.tensor(is_time_of_day), persistent=False)
        for name in DateTree.__annotations__:
            self.register_buffer(name, torch.zeros(len(is_time_of_day)))

    @property
    def keeps_position(self) -> Tensor:
        """Whether each column is read by its place in the calendar, as a birth is."""
        return (self.depths == 0) & ~self.advances & ~self.is_time_of_day

    def offsets(self, dates: Tensor) -> Tensor:
        """`(rows, columns)`: the seconds from each date's parent. A root has its own date, or else 0."""
        gaps = dates - dates.index_select(1, self.parents)
        gaps = torch.where(self.is_time_of_day, _across_midnight(gaps), gaps)
        return torch.where(self.keeps_position, dates, gaps)

    def fit(self, dates: Tensor, advances: list[bool]) -> None:
        """Grow a tree from each root in turn, by Prim's algorithm. `dates` has NaN for a placeholder."""
        dates = dates[:: len(dates) // _SAMPLE_ROWS + 1]
        count, columns = len(advances), dates.T.numpy()
        pairs = self._compare(dates, advances)
        spreads = [_spread(column) for column in columns]
        parents, roots, depths, is_loose = [*range(count)], [*range(count)], [0] * count, [False] * count
        free = set(range(count))
        while free:
            group = [first := min(free), *free.intersection(pairs[first])]
            root = _choose_root([at for at in group if at == first or _links(pairs[first][at])], columns)
            edges = [(spreads[root], root, root)]
            while edges:
                spread, at, parent = heapq.heappop(edges)
                if at not in free:
                    continue
                free.remove(at)
                parents[at], roots[at], spreads[at] = parent, root, spread
                if at != root:
                    depths[at], is_loose[at] = depths[parent] + 1, not pairs[at][parent].is_tight
                for other, pair in pairs[at].items():
                    if _links(pair) and depths[at] < _MAX_DEPTH:
                        heapq.heappush(edges, (pair.spread, other, at))
        self.parents, self.roots, self.depths = map(torch.tensor, (parents, roots, depths))
        self.advances, self.is_loose = torch.tensor(advances)[self.roots], torch.tensor(is_loose)
        self.spreads = torch.tensor(spreads)
        self._fit_relatives(pairs, roots)

    def _compare(self, dates: Tensor, advances: list[bool]) -> list[dict[int, _Pair]]:
        """For each column, how it goes with each nearby one that shares enough rows with it."""
        pairs: list[dict[int, _Pair]] = [{} for _ in advances]
        for one, other in combinations(range(len(advances)), 2):
            if other - one > _WINDOW or self.is_time_of_day[one] != self.is_time_of_day[other]:
                continue
            both = dates[:, [one, other]]
            first, second = both[~both.isnan().any(1)].T
            if len(first) >= MIN_ROWS:
                if self.is_time_of_day[one]:
                    second = first + _across_midnight(second - first)
                pair = _compare_pair(first.numpy(), second.numpy())
                # A birth comes before every order, but is read by its own place in the calendar.
                is_ordered = pair.is_ordered and advances[one] == advances[other]
                pairs[one][other] = pairs[other][one] = pair._replace(is_ordered=is_ordered)
        return pairs

    def _fit_relatives(self, pairs: list[dict[int, _Pair]], roots: list[int]) -> None:
        found = [
            sorted((pair.spread, other) for other, pair in own.items() if roots[other] == roots[at])
            for at, own in enumerate(pairs)
        ]
        count = min(_MAX_RELATIVES, max(map(len, found)))
        padded = [[*own, *[(0.0, at)] * count][:count] for at, own in enumerate(found)]
        spreads, relatives = torch.tensor(padded).view(len(found), count, 2).permute(2, 1, 0)
        self.relatives, self.relative_spreads = relatives.long().contiguous(), spreads.contiguous()


def _across_midnight(gaps: Tensor) -> Tensor:
    """Gaps between times of day, the short way round the clock."""
    return modulo(gaps + DAY / 2, DAY) - DAY / 2


def _spread(values: np.ndarray) -> float:
    """A standard deviation that a few far values do not change."""
    given = values[~np.isnan(values)]
    return float(_winsorise(given).std()) if len(given) else 0.0


def _winsorise(values: np.ndarray) -> np.ndarray:
    ordered, outer = np.sort(values), len(values) // 20
    return values.clip(ordered[outer], ordered[-1 - outer])


def _compare_pair(first: np.ndarray, second: np.ndarray) -> _Pair:
    earlier, later = (first, second) if np.median(second - first) >= 0 else (second, first)
    gaps, starts = _winsorise(later - earlier), _winsorise(earlier)
    spread, start_spread = gaps.std(), starts.std()
    is_tight = spread < _TIGHT * min(start_spread, _spread(later))
    if start_spread and not is_tight:
        # The deliveries of a week's orders vary more than the orders do, yet move a day with each day.
        slope = 1 + np.mean((gaps - gaps.mean()) * (starts - starts.mean())) / start_spread**2
        is_tight = slope > max(_MIN_SLOPE, _MIN_EVIDENCE * spread / start_spread / np.sqrt(len(gaps)))
    # The gap from a constant date is the other's place in the calendar.
    is_ordered = (later >= earlier).mean() >= _ORDERED_SHARE and start_spread and _spread(later)
    return _Pair(float(spread), bool(is_tight), bool(is_ordered))


def _links(pair: _Pair) -> bool:
    return pair.is_tight or pair.is_ordered


def _choose_root(group: list[int], columns: np.ndarray) -> int:
    """The earliest of the columns that are about the fullest, and then about the least spread."""
    counts = {at: np.count_nonzero(~np.isnan(columns[at])) for at in group}
    spreads = {at: _spread(columns[at]) for at in group if counts[at] >= 0.9 * max(counts.values())}
    narrow = [at for at, spread in spreads.items() if spread <= 1.5 * min(spreads.values())]
    return narrow[0] if len(narrow) == 1 else min(narrow, key=lambda at: np.nanmean(columns[at]))
