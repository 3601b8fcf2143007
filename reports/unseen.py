"""Finds the rows that a model did not learn from, on which alone its fills and samples can be judged."""

from typing import NamedTuple

import numpy as np

from ..data.readers.dataset import Dataset
from ..data.schema.column_set import with_blanks
from ..metrics.samples import row_hashes
from ..models.held_out import held_out_rows
from ..models.manifest import Ancestor, Manifest
from ..models.store import Store

_MAX_OVERLAP = 0.01  # of the given rows: in many tables a few fresh rows equal a training row by chance
_HAS_IMPUTER = "denoising-ae"  # the method whose tables have one, which its students and int8 copies keep
_COPIES = ("distill", "int8")


class UnseenRows(NamedTuple):
    """The given rows or, if there are none or some were trained on, the held-out ones."""

    rows: np.ndarray  # encoded
    has_overlap: bool  # whether the given rows were set aside
    unfit_for_filling: str | None  # why even these rows cannot score filling


def unseen_rows(store: Store, manifest: Manifest, dataset: Dataset | None, rows: np.ndarray) -> UnseenRows:
    """`rows` are a random sample of `dataset`, or of the held-out rows if there is no data set."""
    if dataset is None:
        return UnseenRows(rows, False, _why_imputer_knows_held_out(manifest))
    held_out = held_out_rows(store, manifest).astype(rows.dtype)
    if _overlaps_training(manifest, held_out, dataset.fingerprint, rows):
        return UnseenRows(held_out, True, _why_imputer_knows_held_out(manifest))
    return UnseenRows(rows, False, None)


def _overlaps_training(manifest: Manifest, held_out: np.ndarray, fingerprint: str, rows: np.ndarray) -> bool:
    """The held-out rows are a random sample of the training file, so any part of it holds some of them."""
    if fingerprint in (manifest.fingerprint, _origin(manifest).fingerprint):
        return True
    schema, metrics = manifest.data_schema, manifest.metrics
    rows = with_blanks(rows, schema.withheld_at) if schema.kind == "table" else rows
    known, counts = np.unique(row_hashes(held_out), return_counts=True)
    matches = np.isin(row_hashes(rows), known).sum()
    # Where rows repeat, fresh ones equal a held-out row as often as the held-out ones equal each other.
    repeats = counts[counts > 1].sum()
    by_chance = len(rows) * (repeats + 3 * np.sqrt(repeats)) / len(held_out)
    held_share = len(held_out) / (len(held_out) + metrics["rows"])
    return bool(matches > by_chance + 3 * np.sqrt(by_chance) + _MAX_OVERLAP * held_share * len(rows))


def _why_imputer_knows_held_out(manifest: Manifest) -> str | None:
    origin = _origin(manifest)
    if manifest.data_schema.kind != "table" or origin.method != _HAS_IMPUTER:
        return None
    if manifest.format == 1:
        return "Its imputer is from Latentry 0.1.0, and learned the held-out rows too."
    if origin.fingerprint != manifest.fingerprint:
        return "Its imputer is its teacher's, whose other training file may have had the held-out rows."
    return None


def _origin(manifest: Manifest) -> Ancestor:
    """The model itself, or the one of which it is a student or an int8 copy."""
    lineage = manifest.child_lineage
    return next((model for model in lineage if model.method not in _COPIES), lineage[0])
