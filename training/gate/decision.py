"""The gate's decision: whether a new version is a safe replacement for the promoted one, and why."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...api.errors import BrokenBundle, InvalidInput, NotFound, quoted
from ...data.schema import input_signature
from ...metrics.embeddings import mean_cosine_similarity
from ...metrics.predictions import accuracy_score
from ...models.held_out import reencode_rows
from ...models.manifest import Manifest
from ...models.runtime import affordable_rows
from ...models.store import Store
from ..data.labels import encode_target
from ..stored import StoredVersion
from .broken_rules import find_broken_rule
from .contender import Contender
from .corruption import detect_corruption
from .predictions import PairedPredictions, compare_predictions
from .quality import find_worse_answers

_MAX_LOSS_RISE = 0.10  # of the loss, beyond two standard errors
_STUDENT_LOSS_RISE = 0.10  # a student's further allowance, as a share of the baseline loss
_MIN_SAME_CLUSTER = 0.90  # of the old held-out rows
_MIN_COSINE = 0.75  # independent fits give about 0
_SECONDS_PER_PASS = 10  # limits the rows that a slow model is run on
_OVERRIDE_HINT = "To serve it anyway, run `latentry promote {}`."


class Decision(NamedTuple):
    """Whether a version is promoted, and the reason that the user is shown."""

    promoted: bool
    reason: str


def run_gate(store: Store, new: Manifest, since: int | None = None) -> Decision:
    """Promote `new` if it passes. It is compared again whenever another writer changes what is promoted.

    `since` is the number of the promotion record when training began. An operator's change after it stands.
    """
    repository, hint = store.repository(new.name), _OVERRIDE_HINT.format(new.reference)
    while True:
        seen = repository.promotions.latest() if since is None else repository.check_not_deleted(since)
        earlier = store.verdict(new)  # left by an attempt that died before it could report it
        if seen.version == new.version:
            return Decision(True, "It is already the promoted version.")
        if earlier and not earlier["promoted"]:
            return Decision(**earlier)
        if new.recipe.promote != "never" and seen.version is not None:
            if earlier or (since is not None and seen.chosen_at > since):
                chosen = f"Version {seen.version} was chosen after this training began, and that stands."
                return Decision(False, f"{chosen} {hint}")
            if seen.version > new.version:
                return Decision(False, f"The newer version {seen.version} is being served. {hint}")
        try:
            decision = _decide(store, new, seen.version)
            if not decision.promoted or store.promote_after(seen, new.name, new.version):
                return decision
        except (BrokenBundle, NotFound):  # a removal that came meanwhile explains a missing file
            if repository.promotions.latest().number == seen.number:
                raise


def compare_versions(
    old: Contender, new: Contender, *, slack: float | None = None, mimics: bool = False
) -> Decision:
    """Compare two versions that take the same columns: their data, and each kind of answer.

    A student's loss may rise by a further `slack`. One that `mimics` the old version must predict as it does.
    """
    old_rows = reencode_rows(old.held_out, old.schema, new.schema)
    advancing = {*old.advancing, *new.advancing}  # a version of 0.1.0 lists none
    old, new = (model._replace(advancing=advancing) for model in (old, new))
    if fault := detect_corruption(new.schema, old_rows, new.held_out, advancing) or find_broken_rule(
        old, new
    ):
        fix = "Mend the export, or pass --fresh if the change is meant."
        return Decision(False, f"Its data does not look like {old.title}'s: {fault}. {fix}")

    findings = []
    if old.reconstructs and new.reconstructs:
        owner = new
        if new.schema.kind == "ratings":  # the old version's loss ignores new items, so both must
            rows = reencode_rows(new.held_out, new.schema, old.schema)
            owner = new._replace(schema=old.schema, held_out=rows)
        before, after = (model.infer("reconstruct", "errors", owner).astype(float) for model in (old, new))
        noise = 2 * np.std(after - before) / math.sqrt(len(after))
        losses = f"Its loss on held-out rows is {after.mean():.4g} against {old.title}'s {before.mean():.4g}"
        if after.mean() > before.mean() * (1 + _MAX_LOSS_RISE) + noise + (slack or 1e-9):
            return Decision(False, f"{losses}, which is clearly worse.")
        findings.append(losses)
    if old.targets:
        on_old, on_new = (_pair_predictions(old, new, owner) for owner in (old, new))
        for before, after in zip(on_old, on_new, strict=True):
            passes, finding = compare_predictions(old.title, before, after, slack is not None, mimics)
            if not passes:
                return Decision(False, f"{finding}.")
            findings.append(finding)

    kept = accuracy_score(*(model.infer("cluster", "clusters", old) for model in (old, new)))
    clusters = f"{kept:.1%} of {old.title}'s held-out rows keep their cluster"
    if kept < _MIN_SAME_CLUSTER:
        return Decision(False, f"Only {clusters}, and callers count on {_MIN_SAME_CLUSTER:.0%}.")
    cosine = mean_cosine_similarity(*(model.infer("encode", "codes", old) for model in (old, new)))
    if cosine < _MIN_COSINE:
        return Decision(False, f"Its codes have left {old.title}'s space (their cosine is {cosine:.2f}).")
    if fault := find_worse_answers(old, new, is_student=slack is not None):
        return Decision(False, f"{fault}, which is clearly worse.")
    stable = f"{clusters}, their codes have a cosine of {cosine:.3f} with the old ones"
    findings.append(f"{stable}, and it keeps that version's columns and operations.")
    return Decision(True, ". ".join(findings))


def _pair_predictions(old: Contender, new: Contender, owner: Contender) -> Iterator[PairedPredictions]:
    """Yield both versions' predictions of each of the old one's targets, on `owner`'s held-out rows."""
    old_columns, new_columns = (model.infer("predict", "predictions", owner).T for model in (old, new))
    by_name = {target.column: (target, cells) for target, cells in zip(new.targets, new_columns, strict=True)}
    for earlier, before in zip(old.targets, old_columns, strict=True):
        target, after = by_name[earlier.column]
        if target.classes:
            before = encode_target(target, np.array(earlier.classes, object))[before.astype(np.intp)]
        labels = owner.labels.get(target.column, np.full(len(after), None))[: len(after)]
        yield PairedPredictions(target, before, after, encode_target(target, labels))


def _decide(store: Store, new: Manifest, promoted: int | None) -> Decision:
    """Decide on `new`, given the number of the version that is promoted."""
    if new.recipe.promote == "never":
        return Decision(False, "It was trained with --promote never.")
    if promoted is None:
        return Decision(True, "No version of this name was being served.")
    if new.recipe.promote == "always":
        return Decision(True, "It was trained with --promote always.")
    try:
        stored = StoredVersion.of(store, f"{new.name}@{promoted}")
        old, teacher = stored.manifest, stored.teacher()
        is_student = new.method == "distill" and new.source is not None
        may_differ = is_student or (teacher is not None and teacher.manifest.method == new.method)
        if change := _breaking_change(old, new, may_differ):
            decision = Decision(False, f"{change}, which would break the callers of version {promoted}.")
        else:
            max_rows = affordable_rows(max(old.cost, new.cost), _SECONDS_PER_PASS)
            decision = compare_versions(
                *(Contender.load(store, manifest, max_rows) for manifest in (old, new)),
                slack=_STUDENT_LOSS_RISE * (new.metrics.get("baseline_loss") or 0) if is_student else None,
                mimics=is_student and new.source == old.reference,
            )
    except (BrokenBundle, InvalidInput) as error:
        decision = Decision(False, f"It could not be compared with version {promoted}: {error}")
    if decision.promoted:
        return decision
    return Decision(False, f"{decision.reason} {_OVERRIDE_HINT.format(new.reference)}")


def _breaking_change(old: Manifest, new: Manifest, may_differ: bool) -> str | None:
    """Say what would break callers, if anything. A student and its teacher `may_differ` in method."""
    if new.recipe.fresh:
        return "It was trained afresh, with new codes and cluster numbers"
    if new.method != old.method and not may_differ:
        return f"Its method is {new.method} and not {old.method}"
    if input_signature(new.data_schema) != input_signature(old.data_schema):
        return "It takes other columns, kinds of column or images"
    if lost := [operation for operation in old.operations if operation not in new.operations]:
        return "It has no index" if lost == ["similar"] else f"It cannot {' or '.join(lost)}"
    if old.condition and not (new.condition and set(old.condition.values) <= set(new.condition.values)):
        return f"It cannot generate every class of '{old.condition.column}'"
    if new.options.get("grid") != old.options.get("grid") and not may_differ:
        return "Its map has another grid"
    targets = {target.column: target for target in new.targets}
    for target in old.targets:
        own = targets.get(target.column)
        if own is None or bool(own.classes) != bool(target.classes):
            return f"It does not predict '{target.column}' as {'a class' if target.classes else 'a number'}"
        if lost := [value for value in target.classes if value not in own.classes]:
            return f"It has no class {quoted(lost[0])} of '{target.column}'"
    (before,), (after,) = (manifest.graphs["encode"].outputs[0].shape for manifest in (old, new))
    return None if before == after else f"Its codes have {after} numbers and not {before}"
