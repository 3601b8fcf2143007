"""Reads the held-out rows and labels that a version stores, and adapts rows to a version's graphs."""

import io

import numpy as np
import orjson

from ..data.schema import Schema
from ..data.schema.column import UNKNOWN
from ..data.schema.column_set import with_blanks
from .engine import BundleReader
from .manifest import HELD_OUT, HELD_OUT_LABELS, Manifest


def held_out_rows(store: BundleReader, manifest: Manifest) -> np.ndarray:
    """Read the encoded rows `(rows, width)` that training held out. Withheld columns are blank."""
    schema = manifest.data_schema
    rows = np.load(io.BytesIO(store.read(manifest, HELD_OUT)), allow_pickle=False)
    return with_blanks(rows, schema.withheld_at) if schema.kind == "table" else rows


def held_out_labels(store: BundleReader, manifest: Manifest) -> dict[str, np.ndarray]:
    """Read their labels: `(rows,)` for each label column, with None where a row is unlabelled."""
    if HELD_OUT_LABELS not in manifest.checksums:
        return {}
    columns = orjson.loads(store.read(manifest, HELD_OUT_LABELS))
    return {column: np.array(cells, object) for column, cells in columns.items()}


def reencode_rows(rows: np.ndarray, schema: Schema, other: Schema) -> np.ndarray:
    """Convert encoded rows to the schema `other`, which has the same inputs but its own vocabularies."""
    if schema.kind == "ratings" and other.kind == "ratings":
        indices = np.array([schema.item_index.get(item, -1) for item in other.items])
        return np.where(indices >= 0, rows[:, indices], np.nan)
    if schema.kind != "table" or other.kind != "table":
        return rows
    rows = rows.copy()
    for cells, column, target in zip(rows.T[: schema.width], schema.columns, other.columns, strict=True):
        if column.kind == "category" and column.values != target.values:
            indices = np.array([target.codes.get(value, UNKNOWN) for value in column.values])
            cells[cells >= 0] = indices[cells[cells >= 0].astype(np.intp)]
    return rows


def fill_missing_pixels(manifest: Manifest, rows: np.ndarray) -> np.ndarray:
    """Replace missing pixels by the mean, if the model cannot impute them itself."""
    if manifest.data_schema.kind != "image" or "denoise" in manifest.operations or not np.isnan(rows.min()):
        return rows
    return np.nan_to_num(rows, nan=float(np.nanmean(rows)))
