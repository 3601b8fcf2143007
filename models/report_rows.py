"""The rows that a version stores for its report and its map: a sample of the file, and its oddest."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..data.schema import Column, Schema
from .engine import BundleReader
from .held_out import held_out_labels, held_out_rows
from .manifest import Manifest


@dataclass(frozen=True)
class ReportRows:
    """Some rows of a file, and where in it they are. Every array and list has an entry for each of them.

    The first `sampled` are a uniform sample in random order, so any prefix of those is a random sample too.
    The others are here only because they are among the oddest.
    """

    values: np.ndarray  # encoded, (rows, input_width). Withheld columns are blank
    sampled: int
    total: int  # the rows that these were taken from
    is_held_out: bool = False  # whether those are only the held-out rows, and not the training file
    cells: dict[str, list[str]] = field(default_factory=dict)  # a table's inputs as written; "" is blank
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # objects, with None where unlabelled
    positions: np.ndarray | None = None  # counted from 0, in the order read
    lines: np.ndarray | None = None  # in a text file or a sheet, counted from 1
    id_name: str | None = None  # a column, or "file" for image files
    ids: list[str] | None = None
    scores: np.ndarray | None = None  # NaN for a row that there was no time to score


def report_rows(store: BundleReader, manifest: Manifest) -> ReportRows:
    """Read a version's rows. One that stored none for its report has only its held-out rows."""
    values, labels = held_out_rows(store, manifest), held_out_labels(store, manifest)
    order = np.random.default_rng(0).permutation(len(values))
    return ReportRows(
        values[order],
        sampled=len(values),
        total=len(values),
        is_held_out=True,
        cells=_decoded_cells(manifest.data_schema, values[order]),
        labels={column: cells[order] for column, cells in labels.items()},
    )


def _decoded_cells(schema: Schema, values: np.ndarray) -> dict[str, list[str]]:
    """As much of a table's cells as their encoding tells. Withheld columns are left out."""
    if schema.kind != "table":
        return {}
    return {
        column.name: [_decoded_cell(column, value) for value in cells.tolist()]
        for column, cells in zip(schema.columns, values.T, strict=False)
        if column.name not in schema.withheld
    }


def _decoded_cell(column: Column, value: float) -> str:
    if math.isnan(value):
        return ""
    text = column.format_value(value)
    return text if text is not None else "some text" if column.kind == "text" else "unknown"
