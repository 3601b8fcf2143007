"""Whether a new version takes over its name's callers, and why, in plain words."""

import io
import math
from typing import NamedTuple

import numpy as np

from ..api.errors import BrokenBundle, InvalidInput
from ..models.engine import Engine
from ..models.manifest import HELD_OUT, Manifest
from ..models.runtime import Runtime
from ..models.store import Store

_ALLOWED_RISE = 0.10  # of the loss, beyond two standard errors


class Verdict(NamedTuple):
    promoted: bool
    reason: str


def promote_if_fit(store: Store, new: Manifest) -> Verdict:
    """Judge `new` against the promoted version, and again whenever another writer changes that meanwhile."""
    while True:
        seen = store.promotion(new.name)
        if seen.version == new.version:
            return Verdict(True, "It is already the promoted version.")
        verdict = _judge(store, new, seen.version)
        if not verdict.promoted or store.promote_after(seen, new.name, new.version):
            return verdict


def _judge(store: Store, new: Manifest, promoted: int | None) -> Verdict:
    if new.recipe.promote == "never":
        return Verdict(False, "It was trained with --promote never.")
    if promoted is None:
        return Verdict(True, "No version of this name was being served.")
    if new.recipe.promote == "always":
        return Verdict(True, "It was trained with --promote always.")
    by_hand = f"to serve it anyway, run `latentry promote {new.reference}`."
    try:
        old = store.manifest(f"{new.name}@{promoted}")
        if change := _breaking_change(old, new):
            return Verdict(False, f"{change}, which would break the callers of version {promoted}; {by_hand}")
        rows = np.load(io.BytesIO(store.read(new, HELD_OUT)), allow_pickle=False)
        before, after = (_errors(store, manifest, rows) for manifest in (old, new))
    except (BrokenBundle, InvalidInput) as error:
        return Verdict(False, f"It could not be compared with version {promoted} ({error}); {by_hand}")

    noise = 2 * np.std(after - before) / math.sqrt(len(rows))
    losses = (
        f"Its loss on held-out rows is {after.mean():.4g} against version {promoted}'s {before.mean():.4g}"
    )
    if after.mean() > before.mean() * (1 + _ALLOWED_RISE) + noise + 1e-9:
        return Verdict(False, f"{losses}, which is clearly worse; {by_hand}")
    return Verdict(True, f"{losses}, and it keeps that version's columns and operations.")


def _breaking_change(old: Manifest, new: Manifest) -> str | None:
    if new.recipe.fresh:
        return "It was trained afresh, with new codes and cluster numbers"
    if new.method != old.method:
        return f"Its method is {new.method} and not {old.method}"
    if _columns(new) != _columns(old):
        return "It takes other columns, kinds of column or images"
    if lost := [operation for operation in old.operations if operation not in new.operations]:
        return f"It cannot {' or '.join(lost)}"
    if old.condition and not (new.condition and set(old.condition.values) <= set(new.condition.values)):
        return f"It cannot generate every class of '{old.condition.column}'"
    (before,), (after,) = (manifest.graphs["encode"].outputs[0].shape for manifest in (old, new))
    return None if before == after else f"Its codes have {after} numbers and not {before}"


def _columns(manifest: Manifest) -> object:
    schema = manifest.data_schema
    if schema.kind == "table":
        return [(column.name, column.kind) for column in schema.columns]
    return schema.shape, schema.pixel_range


def _errors(store: Store, manifest: Manifest, rows: np.ndarray) -> np.ndarray:
    engine = Engine(store, manifest, Runtime("cpu"))
    return engine.infer("reconstruct", ["errors"], rows.astype(engine.schema.dtype))["errors"].astype(
        np.float64
    )
