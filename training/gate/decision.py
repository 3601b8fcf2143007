"""Whether a new version takes over its name's callers, and why, in plain words."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ...api.errors import BrokenBundle, InvalidInput, NotFound, quoted
from ...data.result import Fields
from ...data.schema import Schema, inputs_of
from ...metrics.agreement import cosine
from ...models.backbones import affordable
from ...models.engine import Engine
from ...models.held_out import answerable, held_out_labels, held_out_rows, translated
from ...models.manifest import Manifest, Target
from ...models.runtime import Runtime
from ...models.store import Store
from ..stored import Stored
from .accuracy import Predicted, compare_predictions
from .corruption import sign_of_corruption

_ALLOWED_RISE = 0.10  # of the loss, beyond two standard errors
_LEAST_KEPT = 0.90  # of the old held-out rows, in their clusters
_LEAST_COSINE = 0.75  # independent fits give about 0
_STUDENTS_RISE = 0.10  # of the mean row's loss: what a student may lose besides
_SECONDS = 10  # for each question to a slow model
_ANYWAY = "To serve it anyway, run `latentry promote {}`."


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
    targets: tuple[Target, ...] = ()
    labels: Mapping[str, np.ndarray] = {}  # of the held-out rows; None for one that it lacks or has learned
    most_rows: int | None = None  # that it can be asked about at once

    def answer(self, graph: str, field: str, holder: "Version") -> np.ndarray:
        """One field for each of `holder`'s held-out rows."""
        rows = translated(holder.held_out[: holder.most_rows], holder.schema, self.schema)
        return self.run(graph, rows.astype(self.schema.dtype))[field]


def promote_if_fit(store: Store, new: Manifest, since: int | None = None) -> Verdict:
    """Judge `new` against the promoted version, and again whenever another writer changes that meanwhile.

    `since` is the number of the promotion record when training began. An operator's change after it stands.
    """
    repository, anyway = store.repository(new.name), _ANYWAY.format(new.reference)
    while True:
        seen = repository.promotions.latest() if since is None else repository.check_not_deleted(since)
        earlier = store.verdict(new)  # of an attempt that died before it could say so
        if seen.version == new.version:
            return Verdict(True, "It is already the promoted version.")
        if earlier and not earlier["promoted"]:
            return Verdict(**earlier)
        if new.recipe.promote != "never" and seen.version is not None:
            if earlier or (since is not None and seen.chosen_at > since):
                chosen = f"Version {seen.version} was chosen after this training began, and that stands."
                return Verdict(False, f"{chosen} {anyway}")
            if seen.version > new.version:
                return Verdict(False, f"The newer version {seen.version} is being served. {anyway}")
        try:
            verdict = _judge(store, new, seen.version)
            if not verdict.promoted or store.promote_after(seen, new.name, new.version):
                return verdict
        except (BrokenBundle, NotFound):  # a removal that came meanwhile explains a missing file
            if repository.promotions.latest().number == seen.number:
                raise


def compare(old: Version, new: Version, *, slack: float | None = None, mimics: bool = False) -> Verdict:
    """Judge two versions that take the same columns, by their data and their answers.

    A student's loss may rise by a further `slack`. One that `mimics` the old version must predict as it does.
    """
    if sign := sign_of_corruption(new.schema, translated(old.held_out, old.schema, new.schema), new.held_out):
        fix = "Mend the export, or pass --fresh if the change is meant."
        return Verdict(False, f"Its data does not look like {old.title}'s: {sign}. {fix}")

    findings = []
    if old.rebuilds and new.rebuilds:
        holder = new
        if new.schema.kind == "ratings":  # the old version's loss passes over new items, so both must
            holder = new._replace(
                schema=old.schema, held_out=translated(new.held_out, new.schema, old.schema)
            )
        before, after = (
            model.answer("reconstruct", "errors", holder).astype(np.float64) for model in (old, new)
        )
        noise = 2 * np.std(after - before) / math.sqrt(len(after))
        losses = f"Its loss on held-out rows is {after.mean():.4g} against {old.title}'s {before.mean():.4g}"
        if after.mean() > before.mean() * (1 + _ALLOWED_RISE) + noise + (slack or 1e-9):
            return Verdict(False, f"{losses}, which is clearly worse.")
        findings.append(losses)
    if old.targets:
        on_old, on_new = (_predicted(old, new, holder) for holder in (old, new))
        for before, after in zip(on_old, on_new, strict=True):
            is_fit, finding = compare_predictions(old.title, before, after, slack is not None, mimics)
            if not is_fit:
                return Verdict(False, f"{finding}.")
            findings.append(finding)

    kept = np.equal(*(model.answer("cluster", "clusters", old) for model in (old, new))).mean()
    clusters = f"{kept:.1%} of {old.title}'s held-out rows keep their cluster"
    if kept < _LEAST_KEPT:
        return Verdict(False, f"Only {clusters}, and callers count on {_LEAST_KEPT:.0%}.")
    likeness = cosine(*(model.answer("encode", "codes", old) for model in (old, new)))
    if likeness < _LEAST_COSINE:
        return Verdict(False, f"Its codes have left {old.title}'s space (their cosine is {likeness:.2f}).")
    kept = f"{clusters}, their codes have a cosine of {likeness:.3f} with the old ones"
    return Verdict(
        True, ". ".join([*findings, f"{kept}, and it keeps that version's columns and operations."])
    )


def _predicted(old: Version, new: Version, holder: Version) -> list[Predicted]:
    """Both versions' answers for each of the old one's targets, on `holder`'s rows."""
    before, after = (model.answer("predict", "predictions", holder) for model in (old, new))
    places = {target.column: at for at, target in enumerate(new.targets)}
    return [
        Predicted.of(
            (target, before[:, at]),
            (new.targets[places[target.column]], after[:, places[target.column]]),
            holder.labels.get(target.column),
        )
        for at, target in enumerate(old.targets)
    ]


def _judge(store: Store, new: Manifest, promoted: int | None) -> Verdict:
    if new.recipe.promote == "never":
        return Verdict(False, "It was trained with --promote never.")
    if promoted is None:
        return Verdict(True, "No version of this name was being served.")
    if new.recipe.promote == "always":
        return Verdict(True, "It was trained with --promote always.")
    try:
        stored = Stored.of(store, f"{new.name}@{promoted}")
        old, teacher = stored.manifest, stored.teacher()
        is_student = new.method == "distill" and new.source is not None
        may_differ = is_student or (teacher is not None and teacher.manifest.method == new.method)
        if change := _breaking_change(old, new, may_differ):
            verdict = Verdict(False, f"{change}, which would break the callers of version {promoted}.")
        else:
            most = affordable(max(old.cost, new.cost), _SECONDS)
            verdict = compare(
                *(_opened(store, manifest, most) for manifest in (old, new)),
                slack=_STUDENTS_RISE * (new.metrics.get("baseline_loss") or 0) if is_student else None,
                mimics=is_student and new.source == old.reference,
            )
    except (BrokenBundle, InvalidInput) as error:
        verdict = Verdict(False, f"It could not be compared with version {promoted}: {error}")
    if verdict.promoted:
        return verdict
    return Verdict(False, f"{verdict.reason} {_ANYWAY.format(new.reference)}")


def _breaking_change(old: Manifest, new: Manifest, may_differ: bool) -> str | None:
    """A student and its teacher `may_differ` in their method, since they are judged by their answers."""
    if new.recipe.fresh:
        return "It was trained afresh, with new codes and cluster numbers"
    if new.method != old.method and not may_differ:
        return f"Its method is {new.method} and not {old.method}"
    if inputs_of(new.data_schema) != inputs_of(old.data_schema):
        return "It takes other columns, kinds of column or images"
    if lost := [operation for operation in old.operations if operation not in new.operations]:
        return f"It cannot {' or '.join(lost)}"
    if old.condition and not (new.condition and set(old.condition.values) <= set(new.condition.values)):
        return f"It cannot generate every class of '{old.condition.column}'"
    if new.options.get("grid") != old.options.get("grid") and not may_differ:
        return "Its map has another grid"
    if lost := next(filter(None, map(partial(_lost_from, new), old.targets)), None):
        return lost
    (before,), (after,) = (manifest.graphs["encode"].outputs[0].shape for manifest in (old, new))
    return None if before == after else f"Its codes have {after} numbers and not {before}"


def _lost_from(new: Manifest, target: Target) -> str | None:
    own = next((other for other in new.targets if other.column == target.column), None)
    if own is None or bool(own.classes) != bool(target.classes):
        return f"It does not predict '{target.column}' as {'a class' if target.classes else 'a number'}"
    lost = [value for value in target.classes if value not in own.classes]
    return f"It has no class {quoted(lost[0])} of '{target.column}'" if lost else None


def _opened(store: Store, manifest: Manifest, most_rows: int) -> Version:
    engine = Engine(store, manifest, Runtime("cpu"))

    def run(graph: str, rows: np.ndarray) -> Fields:
        outputs = [tensor.name for tensor in manifest.graphs[graph].outputs]
        return engine.infer(graph, outputs, answerable(manifest, rows))

    return Version(
        f"version {manifest.version}",
        manifest.data_schema,
        held_out_rows(store, manifest),
        run,
        "reconstruct" in manifest.graphs,
        manifest.targets,
        held_out_labels(store, manifest),
        most_rows,
    )
