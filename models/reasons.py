"""Explains anomaly scores: which cells of a row to blame, and what the model expected there."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
import orjson

from ..api.errors import BrokenBundle
from ..data.result import MAX_REASONS, NONE, REASON, Fields
from ..data.schema import ImageSchema
from ..data.schema.column import CHOICE_KINDS, UNKNOWN
from .manifest import BASELINE, Manifest

# A second or third cell is named if its surprise is over both of these.
_NOTABLE_NATS = 2.0
_NOTABLE_SHARE = 1 / 3  # of the first cell's
_MAX_PER_RULE = 2
_SMALL_ERROR = 0.25  # a cell's loss: for a number, a residual of half a standard deviation
_LAST_RESORT = -1e30  # the surprise of a missing value that the model does not mind


class Graphs(Protocol):
    """Runs a version's graphs, and reads its files. `Engine` is one."""

    def infer(self, graph: str, wanted: Sequence[str], values: np.ndarray) -> Fields:
        """Run a graph on encoded rows `(rows, width)`."""
        ...

    def broken_rules(self, values: np.ndarray) -> np.ndarray:
        """`(rows, rules)`: whether each encoded row breaks each of the manifest's rules."""
        ...

    def read(self, file: str) -> bytes:
        """One file of the bundle."""
        ...


def anomaly_maps(schema: ImageSchema, errors: np.ndarray) -> np.ndarray:
    """`(rows, height, width)`: the mean over each pixel's channels of `errors`, which are flat rows."""
    return errors.reshape(len(errors), schema.height, schema.image_width, -1).mean(axis=3)


class _Evidence(NamedTuple):
    """What tells against each cell of one row. Each is `(width,)`."""

    surprises: np.ndarray
    is_invalid: np.ndarray  # an unknown category, or a date or a counter beyond belief
    changes: np.ndarray  # 2 if `denoise` repairs the cell, 1 if it fills it, and otherwise 0


class Explainer:
    """Finds the `reasons` of a table's rows, or of users' ratings."""

    def __init__(self, manifest: Manifest) -> None:
        schema = manifest.data_schema
        assert schema.kind != "image"
        self._manifest, self._columns = manifest, schema.columns if schema.kind == "table" else []
        self._withheld = schema.withheld_at if schema.kind == "table" else []
        self._choices = [at for at, column in enumerate(self._columns) if column.kind in CHOICE_KINDS]
        position = {name: at for at, name in enumerate(schema.names)}
        self._plausible = {position[name]: ends for name, ends in manifest.plausible.items()}
        self._dependents = {
            position[name]: [position[other] for other in others]
            for name, others in manifest.dependents.items()
        }
        self._rule_columns = [
            [at for name in rule.columns if (at := position[name]) not in self._withheld]
            for rule in manifest.rules
        ]
        self._spreads: np.ndarray | None = None

    def reasons(
        self, graphs: Graphs, values: np.ndarray, scores: np.ndarray, surprises: np.ndarray
    ) -> np.ndarray:
        """`(rows, MAX_REASONS)` of `REASON`, worst first. `surprises` are `(rows, width)`."""
        surprises = np.nan_to_num(surprises)
        surprises = np.where(
            np.isnan(values[:, : surprises.shape[1]]) & (surprises <= 0), _LAST_RESORT, surprises
        )
        surprises[:, self._withheld] = -np.inf
        is_invalid, broken = self._invalid_cells(values), graphs.broken_rules(values)

        reasons = np.full((len(values), MAX_REASONS), np.array((NONE, np.nan, np.nan, NONE, False), REASON))
        columns = _most_surprising(surprises)
        reasons["column"][:, : columns.shape[1]] = columns
        is_faulty = is_invalid.any(axis=1) | broken.any(axis=1)
        if "score" not in self._manifest.graphs:
            fits_well = (scores > 1) & ~is_faulty & (surprises.max(axis=1) < _SMALL_ERROR)
            self._name_outliers(graphs, values, np.flatnonzero(fits_well), reasons)
        if len(faulty := np.flatnonzero(is_faulty)):
            for row, changes in zip(faulty, self._changes(graphs, values[faulty]), strict=True):
                evidence = _Evidence(surprises[row], is_invalid[row], changes)
                cells = self._rank_faulty_row(evidence, np.flatnonzero(broken[row]).tolist())
                reasons["column"][row], reasons["rule"][row] = zip(*cells, strict=True)

        self._add_cells(graphs, values, is_invalid, reasons)
        return reasons

    def _invalid_cells(self, values: np.ndarray) -> np.ndarray:
        is_invalid = np.zeros(values.shape, bool)
        is_invalid[:, self._choices] = values[:, self._choices] == UNKNOWN
        for at in self._choices if self._manifest.advancing else ():
            if self._columns[at].name in self._manifest.advancing:  # a month that is yet to be seen
                is_invalid[:, at] = False
        for at, ends in self._plausible.items():
            cells = values[:, at]
            is_invalid[:, at] = ((cells < ends.low) | (cells > ends.high)) & ~np.isin(
                cells, ends.placeholders
            )
        is_invalid[:, self._withheld] = False
        return is_invalid

    def _fill(self, graphs: Graphs, values: np.ndarray) -> np.ndarray:
        graph = "denoise" if "denoise" in self._manifest.graphs else "reconstruct"
        return graphs.infer(graph, ["outputs"], values)["outputs"]

    def _changes(self, graphs: Graphs, values: np.ndarray) -> np.ndarray:
        """`_Evidence.changes` for each row. They matter only within a rule."""
        if not self._rule_columns or "denoise" not in self._manifest.graphs:
            return np.zeros(values.shape, int)
        outputs, values = self._fill(graphs, values), values[:, : len(self._columns)]
        return np.where(np.isnan(values), ~np.isnan(outputs), 2 * (outputs != values))

    def _rank_faulty_row(self, evidence: _Evidence, broken: list[int]) -> list[tuple[int, int]]:
        """The column and the rule of each of `MAX_REASONS` places, with `NONE` for those not used."""
        surprises, is_invalid, changes = evidence

        def guilt(at: int) -> tuple[int, bool, float]:
            return changes[at], is_invalid[at], surprises[at]

        suspects = {
            rule: sorted(columns, key=guilt, reverse=True)
            for rule in broken
            if (columns := self._rule_columns[rule])
        }
        # Of the rules that blame one cell, the one with the fewest columns says most about it.
        rules = sorted(suspects, key=lambda rule: len(suspects[rule]))
        rules.sort(key=lambda rule: guilt(suspects[rule][0]), reverse=True)
        first_rules: dict[int, int] = {}
        for rule in rules:
            first_rules.setdefault(suspects[rule][0], rule)
        invalid = sorted(np.flatnonzero(is_invalid).tolist(), key=guilt, reverse=True)

        def rule_of(at: int) -> int:
            return first_rules.get(at, next((rule for rule in rules if at in suspects[rule]), NONE))

        # These are named however unsurprising they are, in this order of need.
        culprits = list(first_rules)
        cells = [(at, rule_of(at)) for at in dict.fromkeys([*culprits[:1], *invalid, *culprits[1:]])]
        cells += [(suspects[rule][0], rule) for rule in rules if rule not in dict(cells).values()]
        for at in _runners_up(evidence, suspects, surprises[cells[0][0]] if cells else 0):
            counts = Counter(rule for _, rule in cells if rule != NONE)
            if at not in dict(cells) and counts[rule_of(at)] < _MAX_PER_RULE:
                cells.append((at, rule_of(at)))
        cells = sorted(cells[:MAX_REASONS], key=lambda cell: cell[1] == NONE)
        return cells + [(NONE, NONE)] * (MAX_REASONS - len(cells))

    def _name_outliers(
        self, graphs: Graphs, values: np.ndarray, rows: np.ndarray, reasons: np.ndarray
    ) -> None:
        """These `rows` are anomalous though well reconstructed, so blame the number that is furthest out."""
        if not len(rows) or not self._columns:
            return
        if self._spreads is None:
            self._spreads = self._read_spreads(graphs)
        distances = np.nan_to_num(
            np.abs(values[rows, : len(self._columns)] - [each.typical for each in self._columns])
            / self._spreads
        )
        rows, distances = rows[distances.any(axis=1)], distances[distances.any(axis=1)]
        reasons["column"][rows, 0], reasons["outlier"][rows, 0] = distances.argmax(axis=1), True

    def _read_spreads(self, graphs: Graphs) -> np.ndarray:
        """The range of each column's training values. It is infinite for one that cannot be an outlier."""
        spreads = np.full(len(self._columns), np.inf)
        with suppress(BrokenBundle, KeyError):  # the file is damaged, or the engine has only graphs
            for at, edges in enumerate(orjson.loads(graphs.read(BASELINE))["edges"]):
                if len(edges) > 2 and self._columns[at].name not in self._manifest.advancing:
                    spreads[at] = edges[-1] - edges[0]
        spreads[self._choices + self._withheld] = np.inf
        return spreads

    def _add_cells(
        self, graphs: Graphs, values: np.ndarray, is_invalid: np.ndarray, reasons: np.ndarray
    ) -> None:
        """Set each reason's `value`, and its `expected`: the fill of a copy of its row without that cell."""
        named = np.nonzero(reasons["column"] != NONE)
        rows, columns = named[0], reasons["column"][named]
        if not len(rows):
            return
        blanked, copies = np.where(is_invalid[rows], np.nan, values[rows]), np.arange(len(rows))
        blanked[copies, columns] = np.nan
        # Cells that agree with the one at fault would give it away. They cannot agree with an invalid one.
        agrees = (reasons["rule"][named] == NONE) & ~is_invalid[rows, columns]
        for at in self._dependents.keys() & set(columns[agrees].tolist()):
            blanked[np.ix_(agrees & (columns == at), self._dependents[at])] = np.nan
        reasons["value"][named] = values[rows, columns]
        reasons["expected"][named] = self._fill(graphs, blanked)[copies, columns]


def _is_notable(surprises: np.ndarray, first: np.ndarray | float) -> np.ndarray:
    return (surprises > _NOTABLE_NATS) & (surprises > _NOTABLE_SHARE * first)


def _most_surprising(surprises: np.ndarray) -> np.ndarray:
    """`(rows, up to MAX_REASONS)`: each row's most surprising column, then the notable ones, then `NONE`."""
    columns = np.argsort(-surprises, axis=1, kind="stable")[:, :MAX_REASONS]
    ranked = np.take_along_axis(surprises, columns, axis=1)
    is_named = _is_notable(ranked, ranked[:, :1])
    is_named[:, 0] = ranked[:, 0] > -np.inf
    return np.where(is_named, columns, NONE)


def _runners_up(evidence: _Evidence, suspects: dict[int, list[int]], first: float) -> Iterator[int]:
    """The columns that deserve a spare place, best first. `first` is the surprise of the first reason.

    Once `denoise` has found the cell at fault in a rule, the cells that it leaves alone there are cleared.
    """
    surprises, _, changes = evidence
    is_notable, cleared = _is_notable(surprises, first), set[int]()
    for culprit, *others in suspects.values():
        if changes[culprit]:
            cleared.update(others)
            yield from (at for at in others if changes[at] == changes[culprit] == 2)
        else:  # either of two swapped times may be the wrong one
            yield from (at for at in others if is_notable[at] or len(others) == 1)
    notable = np.flatnonzero(is_notable)
    yield from (
        at for at in notable[np.argsort(-surprises[notable], kind="stable")].tolist() if at not in cleared
    )
