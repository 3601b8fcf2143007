"""The rows that a version stores for its report and its map: a sample of the file, and its oddest."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy

from ..api.names import column_key
from ..data.readers.dataset import Dataset
from ..data.readers.origin import Cells, as_cell_text
from ..data.schema import Column, LeftOut, Schema, column_names
from ..data.schema.column_set import with_blanks
from ..data.schema.identifiers import holds_identifier
from ..metrics.labels import label_objects, top_indices
from .engine import BundleReader
from .held_out import held_out_labels, held_out_rows
from .manifest import REPORT_ROWS, Manifest

ODDEST = 100  # the rows that are kept for their scores
BINS_PER_UNIT, TOP_SCORE = 100, 4  # of a `ScoreHistogram`

_ARRAYS = ("values", "positions", "lines", "scores")
_HEADER = ("sampled", "total", "oddest", "cells", "id_name", "ids")
_ROW_NUMBERS = "it numbers the rows"
_KEYS = (
    "nearly every row has its own value",
    "by its name and its distinct values",
    "a person's id",
    "an account number, by its name",
    "a UUID or a hash",
    "serial numbers",
    _ROW_NUMBERS,
)
"""The reasons for leaving out an identifier that is only a key: no name, address, phone or card number."""


class ScoreHistogram(NamedTuple):
    """How many rows have each anomaly score, to a hundredth."""

    counts: np.ndarray  # of scores up to 0, then of those over 0 and up to 0.01, ..., and last over 4

    @classmethod
    def of(cls, scores: np.ndarray) -> Self:
        """Count `(rows,)` scores. NaN is a row that was not scored."""
        edges = np.arange(TOP_SCORE * BINS_PER_UNIT + 1) / BINS_PER_UNIT
        return cls(np.bincount(np.searchsorted(edges, scores[~np.isnan(scores)]), minlength=len(edges) + 1))

    @property
    def rows(self) -> int:
        """How many were scored."""
        return int(self.counts.sum())

    def over(self, threshold: float) -> int:
        """How many score over `threshold`."""
        return int(self.counts[round(threshold * BINS_PER_UNIT) + 1 :].sum())


@dataclass(frozen=True)
class ReportRows:
    """Some rows of a file, and where in it they are. Every array and list has an entry for each of them.

    The first `sampled` are a uniform sample in random order, so any prefix of those is a random sample too.
    The others are here only because they are among the oddest.
    """

    values: np.ndarray  # encoded, (rows, input_width). Withheld columns are blank
    sampled: int
    total: int  # the rows that these were taken from
    oddest: int = ODDEST  # so many of those with the highest scores are sure to be here
    is_held_out: bool = False  # whether those are only the held-out rows, and not the training file
    cells: Cells = field(default_factory=dict)  # a table's inputs as written, but for withheld ones
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # objects, with None where unlabelled
    positions: np.ndarray | None = None  # counted from 0, in the order read
    lines: np.ndarray | None = None  # in a text file or a sheet, counted from 1
    id_name: str | None = None  # a column, or "file" for image files
    ids: list[str] | None = None
    scores: np.ndarray | None = None  # NaN for a row that there was no time to score
    histogram: ScoreHistogram | None = None  # of all the `total` rows that were scored

    @classmethod
    def of(
        cls, dataset: Dataset, manifest: Manifest, sample: np.ndarray, scores: np.ndarray | None, oddest: int
    ) -> Self:
        """The rows at the indices `sample`, and the `oddest` by `scores`, which are all the data set's."""
        schema, origin = manifest.data_schema, dataset.origin
        highest = sample[:0] if scores is None else _highest_scoring(scores, oddest)
        at = np.concatenate([sample, highest[~np.isin(highest, sample)]])
        values, positions = dataset.values[at], at if origin.positions is None else origin.positions[at]
        cells, id_columns = {}, _id_columns(manifest)
        if schema.kind == "table":
            values = with_blanks(values, schema.withheld_at)
            shown = [name for name in schema.names if name not in schema.withheld]
            cells = origin.read_cells(positions, [*shown, *id_columns])
        ids = {name: cells[name] for name in id_columns if name in cells}
        if origin.id_name and origin.ids is not None:
            ids = {origin.id_name: list(map(as_cell_text, origin.ids[at].tolist()))}
        elif not ids and (name := manifest.recipe.id) and name in dataset.labels:  # an array of an .npz
            ids = {name: list(map(as_cell_text, dataset.labels[name][at].tolist()))}
        id_name = _best_id(ids, manifest)
        return cls(
            values,
            sampled=len(sample),
            total=len(dataset.values),
            oddest=oddest,
            cells=_input_cells(schema, values, cells),
            labels={column: label_objects(own[at]) for column, own in dataset.labels.items()},
            positions=positions,
            lines=None if origin.lines is None else origin.lines[at],
            id_name=id_name,
            ids=ids[id_name] if id_name else None,
            scores=None if scores is None else scores[at],
            histogram=None if scores is None else ScoreHistogram.of(scores),
        )

    @classmethod
    def held_out(cls, store: BundleReader, manifest: Manifest, scores: np.ndarray | None = None) -> Self:
        """A version's held-out rows. `scores` are in the order of `held_out_rows`."""
        values, labels = held_out_rows(store, manifest), held_out_labels(store, manifest)
        order = np.random.default_rng(0).permutation(len(values))
        return cls(
            values[order],
            sampled=len(values),
            total=len(values),
            is_held_out=True,
            cells=_input_cells(manifest.data_schema, values[order], {}),
            labels={column: cells[order] for column, cells in labels.items()},
            scores=None if scores is None else scores[order],
            histogram=None if scores is None else ScoreHistogram.of(scores),
        )

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read what `serialise` wrote."""
        arrays: dict[str, Any] = safetensors.numpy.load(content)
        header, counts = json.loads(arrays.pop("header").tobytes()), arrays.pop("histogram", None)
        header["labels"] = {column: np.array(cells, object) for column, cells in header["labels"].items()}
        return cls(**arrays, **header, histogram=None if counts is None else ScoreHistogram(counts))

    def serialise(self) -> bytes:
        """The bundle's file."""
        header = {name: getattr(self, name) for name in _HEADER}
        header["labels"] = {column: cells.tolist() for column, cells in self.labels.items()}
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["header"] = np.frombuffer(json.dumps(header, ensure_ascii=False).encode(), np.uint8)
        arrays["histogram"] = self.histogram and self.histogram.counts
        return safetensors.numpy.save(
            {name: np.ascontiguousarray(own) for name, own in arrays.items() if own is not None}
        )

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Each one's "line" or else its "row", from 0. An image file or a user has only its id."""
        if self.lines is not None:
            return {"line": self.lines}
        return {"row": self.positions} if self.positions is not None and (self.cells or not self.ids) else {}

    def oddest_first(self, count: int) -> np.ndarray:
        """The indices of up to `count` of the file's oddest rows. Ties are in the file's order."""
        assert self.scores is not None
        in_file = np.arange(len(self.values)) if self.positions is None else np.argsort(self.positions)
        return in_file[_highest_scoring(self.scores[in_file], min(count, self.oddest))]


def report_rows(store: BundleReader, manifest: Manifest) -> ReportRows:
    """Read a version's rows. One that stored none for its report has only its held-out rows."""
    if REPORT_ROWS in manifest.checksums:
        return ReportRows.parse(store.read(manifest, REPORT_ROWS))
    return ReportRows.held_out(store, manifest)


def _highest_scoring(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of up to `count` rows, oddest first, of those that were scored."""
    scored = np.flatnonzero(~np.isnan(scores))
    return scored[top_indices(scores[scored], count)]


def _id_columns(manifest: Manifest) -> list[str]:
    """The column that --id names, or else the keys that training left out by itself, the likeliest first."""
    schema, recipe = manifest.data_schema, manifest.recipe
    if recipe.id or schema.kind != "table":
        return [recipe.id] if recipe.id else []
    ignored = set(map(column_key, recipe.ignore))
    keys = [each for each in schema.left_out if _is_key(each) and column_key(each.name) not in ignored]
    keys.sort(key=lambda each: (_ROW_NUMBERS in each.reason, not _is_called(each, column_names.ID)))
    return [each.name for each in keys]


def _is_key(column: LeftOut) -> bool:
    return any(reason in column.reason for reason in _KEYS) and not _is_called(column, column_names.SECRET)


def _is_called(column: LeftOut, pattern: str) -> bool:
    return column_names.says(column_names.plain_words(column.name), pattern)


def _best_id(candidates: Cells, manifest: Manifest) -> str | None:
    """The first of those that tell most rows apart. Personal details are ids only if --id says so."""

    def is_personal(ids: Iterable[str]) -> bool:
        return manifest.data_schema.kind != "image" and any(map(holds_identifier, ids))

    allowed = [name for name, ids in candidates.items() if name == manifest.recipe.id or not is_personal(ids)]
    return max(allowed, key=lambda name: len(set(candidates[name])), default=None)


def _input_cells(schema: Schema, values: np.ndarray, written: Cells) -> Cells:
    """A table's cells as `written`, or else as much of them as their encoding tells."""
    if schema.kind != "table":
        return {}
    return {
        column.name: written.get(column.name) or [_decoded_cell(column, value) for value in cells.tolist()]
        for column, cells in zip(schema.columns, values.T, strict=False)
        if column.name not in schema.withheld
    }


def _decoded_cell(column: Column, value: float) -> str:
    if math.isnan(value):
        return ""
    text = column.format_value(value)
    return text if text is not None else "some text" if column.kind == "text" else "unknown"
