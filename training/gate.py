"""Whether a new version takes over its name's callers, and why, in plain words."""

import io
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..api.errors import BrokenBundle, InvalidInput
from ..models.engine import Engine, Fields
from ..models.manifest import HELD_OUT, Manifest
from ..models.runtime import Runtime
from ..models.schema import Schema
from ..models.store import Store
from .corruption import sign_of_corruption, translated
from .planning import inputs_of
from .stability import cosine

_ALLOWED_RISE = 0.10  # of the loss, beyond two standard errors
_LEAST_KEPT = 0.90  # of the old held-out rows, in their clusters
_LEAST_COSINE = 0.75  # independent fits give about 0


class Verdict(NamedTuple):
    promoted: bool
    reason: str


class Version(NamedTuple):
    """What the gate needs of a model, stored or not."""

    title: str
    schema: Schema
    held_out: np.ndarray  # encoded rows, (rows, columns)
    run: Callable[[str, np.ndarray], Fields]  # a graph's outputs for encoded rows
    rebuilds: bool = True

    def answer(self, graph: str, field: str, holder: "Version") -> np.ndarray:
        """One field for each of `holder`'s held-out rows."""
        rows = translated(holder.held_out, holder.schema, self.schema)
        return self.run(graph, rows.astype(self.schema.dtype))[field]


def promote_if_fit(store: Store, new: Manifest) -> Verdict:
    """Judge `new` against the promoted version, and again whenever another writer changes that meanwhile."""
    while True:
        seen = store.promotion(new.name)
        if seen.version == new.version:
            return Verdict(True, "It is already the promoted version.")
        verdict = _judge(store, new, seen.version)
        if not verdict.promoted or store.promote_after(seen, new.name, new.version):
            return verdict


def held_out_rows(store: Store, manifest: Manifest) -> np.ndarray:
    return np.load(io.BytesIO(store.read(manifest, HELD_OUT)), allow_pickle=False)


def compare(old: Version, new: Version) -> Verdict:
    """Judge two versions that take the same columns, by their data and their answers."""
    if sign := sign_of_corruption(new.schema, translated(old.held_out, old.schema, new.schema), new.held_out):
        fix = "Mend the export, or pass --fresh if the change is meant."
        return Verdict(False, f"Its data does not look like {old.title}'s: {sign}. {fix}")

    losses = "Its data is like the old"
    if old.rebuilds and new.rebuilds:
        before, after = (
            model.answer("reconstruct", "errors", new).astype(np.float64) for model in (old, new)
        )
        noise = 2 * np.std(after - before) / math.sqrt(len(after))
        losses = f"Its loss on held-out rows is {after.mean():.4g} against {old.title}'s {before.mean():.4g}"
        if after.mean() > before.mean() * (1 + _ALLOWED_RISE) + noise + 1e-9:
            return Verdict(False, f"{losses}, which is clearly worse.")

    kept = np.equal(*(model.answer("cluster", "clusters", old) for model in (old, new))).mean()
    clusters = f"{kept:.1%} of {old.title}'s held-out rows keep their cluster"
    if kept < _LEAST_KEPT:
        return Verdict(False, f"Only {clusters}, and callers count on {_LEAST_KEPT:.0%}.")
    likeness = cosine(*(model.answer("encode", "codes", old) for model in (old, new)))
    if likeness < _LEAST_COSINE:
        return Verdict(False, f"Its codes have left {old.title}'s space (their cosine is {likeness:.2f}).")
    return Verdict(True, f"{losses}, {clusters}, and it keeps that version's columns and operations.")


def _judge(store: Store, new: Manifest, promoted: int | None) -> Verdict:
    if new.recipe.promote == "never":
        return Verdict(False, "It was trained with --promote never.")
    if promoted is None:
        return Verdict(True, "No version of this name was being served.")
    if new.recipe.promote == "always":
        return Verdict(True, "It was trained with --promote always.")
    try:
        old = store.manifest(f"{new.name}@{promoted}")
        if change := _breaking_change(old, new):
            verdict = Verdict(False, f"{change}, which would break the callers of version {promoted}.")
        else:
            verdict = compare(_opened(store, old), _opened(store, new))
    except (BrokenBundle, InvalidInput) as error:
        verdict = Verdict(False, f"It could not be compared with version {promoted}: {error}")
    if verdict.promoted:
        return verdict
    return Verdict(False, f"{verdict.reason} To serve it anyway, run `latentry promote {new.reference}`.")


def _breaking_change(old: Manifest, new: Manifest) -> str | None:
    if new.recipe.fresh:
        return "It was trained afresh, with new codes and cluster numbers"
    if new.method != old.method:
        return f"Its method is {new.method} and not {old.method}"
    if inputs_of(new.data_schema) != inputs_of(old.data_schema):
        return "It takes other columns, kinds of column or images"
    if lost := [operation for operation in old.operations if operation not in new.operations]:
        return f"It cannot {' or '.join(lost)}"
    if old.condition and not (new.condition and set(old.condition.values) <= set(new.condition.values)):
        return f"It cannot generate every class of '{old.condition.column}'"
    if new.options.get("grid") != old.options.get("grid"):
        return "Its map has another grid"
    (before,), (after,) = (manifest.graphs["encode"].outputs[0].shape for manifest in (old, new))
    return None if before == after else f"Its codes have {after} numbers and not {before}"


def _opened(store: Store, manifest: Manifest) -> Version:
    engine = Engine(store, manifest, Runtime("cpu"))

    def run(graph: str, rows: np.ndarray) -> Fields:
        return engine.infer(graph, [tensor.name for tensor in manifest.graphs[graph].outputs], rows)

    held_out, rebuilds = held_out_rows(store, manifest), "reconstruct" in manifest.graphs
    return Version(f"version {manifest.version}", manifest.data_schema, held_out, run, rebuilds)
