"""One training run, from data to a stored version: draft it, publish it, and ask the gate."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from ..jobs import teacher_job
from ..models.manifest import WEIGHTS, Manifest
from ..models.planning import base_of, plan_training
from ..models.recipe import Recipe
from ..models.store import Store
from .drafting import Draft, Run, draft
from .gate.decision import promote_if_fit
from .progress import Progress, Silence, TerminalProgress
from .stored import SourceModel, Stored
from .trainer.checkpoints import Checkpoint
from .trainer.distributed import ALONE, join

_TEACHERS_SHARE = 0.6  # of a time limit, when a teacher is retrained before its student


@dataclass(frozen=True)
class Outcome:
    name: str
    version: int
    promoted: bool
    reason: str
    method: str
    device: str
    fit_seconds: float  # the method's own fit: not reading, shared heads or export
    operations: list[str]
    metrics: dict[str, Any]
    columns: list[dict[str, str]]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Origin(NamedTuple):
    """The job that a run belongs to, if any, and the number of the promotion record when it began."""

    job: str | None
    since: int


def run_training(
    data: Any,
    name: str,
    recipe: Recipe,
    store: Store,
    *,
    progress: Progress | None = None,
    job: str | None = None,
    since: int | None = None,
    on_stored: Callable[[], None] | None = None,
    checkpoint: Checkpoint | None = None,
    backbones: Collection[str] | None = None,
) -> Outcome:
    """Train the next version of `name`. Until it is whole and checked, the store is only read.

    A `job` publishes once: a second attempt finds the first one's version, and only gates it. `on_stored` is
    called just before the gate. A deletion, promotion or rollback stands if it comes after the promotion
    record `since`, by default the present one. With a `checkpoint`, a long fit saves its state there now and
    then, and goes on from what it finds. If `backbones` are listed, `pretrained` takes no other. Under
    `torchrun`, the first rank publishes, and every rank returns its outcome.
    """
    store.repository(name).check_changeable()
    since = store.promotion(name).number if since is None else since
    store.repository(name).check_not_deleted(since)
    ranks = join()
    manifest = None if job is None else store.made_by(job, name)
    if manifest is None:
        progress = progress or (TerminalProgress() if ranks.leads else Silence())
        run = Run(data, name, store, store.base_version(name), progress, checkpoint, backbones, ranks)
        manifest = _next_version(run, recipe, _Origin(job, since))
    if on_stored:
        on_stored()
    outcome = _gated(store, manifest, since).as_dict() if manifest and ranks.leads else None
    return Outcome(**json.loads(ranks.leaders_text(json.dumps(outcome))))


def _next_version(run: Run, recipe: Recipe, origin: _Origin) -> Manifest | None:
    """None on every rank but the first."""
    base, teacher = base_of(run.store, run.name, run.parent, recipe)
    promoted = base and Stored.of(run.store, f"{run.name}@{run.parent}")
    if promoted and (inside := promoted.teacher()):
        if teacher:
            return _retaught(run, recipe, promoted, inside, origin)
        if base == inside.manifest:
            promoted = inside
    if (drafted := draft(run, recipe, promoted)) is None:
        return None
    return _published(run, drafted, origin)


def _retaught(run: Run, recipe: Recipe, student: Stored, teacher: Stored, origin: _Origin) -> Manifest | None:
    """Retrain the teacher whose name `student` took, and distil it again. Options are the student's."""
    # A bad option is refused before either fit.
    plan_training(recipe, student.manifest, run.store, source=teacher.manifest)
    run.progress.note(f"Retraining the teacher, {teacher.manifest.method}, to distil it again.")
    first, second = (
        recipe.time_limit and share * recipe.time_limit for share in (_TEACHERS_SHARE, 1 - _TEACHERS_SHARE)
    )
    plain = {"method": None, "options": {}, "source": None, "promote": "never", "time_limit": first}
    teachers_origin = origin._replace(job=origin.job and teacher_job(origin.job))
    if earlier := teachers_origin.job and run.store.made_by(teachers_origin.job, run.name):
        taught = Draft(earlier, run.store.files(earlier), None)  # an earlier attempt got this far
    else:
        taught = draft(run, recipe.model_copy(update=plain), teacher)
    if taught is None or not run.ranks.leads:
        return None
    source = SourceModel(Stored(taught.manifest, taught.files.__getitem__))
    alone = replace(run, checkpoint=None, ranks=ALONE)  # no other rank has the teacher's heads
    learned = draft(alone, recipe.model_copy(update={"time_limit": second}), student, source)
    assert learned is not None
    stored = _published(run, taught, teachers_origin)
    if run.store.read(stored, WEIGHTS) != taught.files[WEIGHTS]:  # a stalled attempt has stored its own
        return _retaught(run, recipe, student, teacher, origin)
    run.store.record_verdict(stored, False, "It was retrained to teach the next version.")
    return _published(
        run, learned._replace(source=SourceModel(Stored(stored, taught.files.__getitem__))), origin
    )


def _published(run: Run, drafted: Draft, origin: _Origin) -> Manifest:
    manifest, files, source = drafted
    place: dict[str, Any] = {"parent": run.parent, "job": origin.job}
    if source:
        place |= {"source": source.lineage[0].model, "lineage": source.lineage}
        if manifest.method == "distill" and source.stored.manifest.name == run.name:
            files = files | source.stored.as_teachers_files()
    report = partial(run.progress.update, "publish", 1.0, None)  # which raises if its job has ended
    report()
    return run.store.publish(manifest.model_copy(update=place), files, since=origin.since, check=report)


def _gated(store: Store, manifest: Manifest, since: int) -> Outcome:
    promoted, reason = promote_if_fit(store, manifest, since)
    store.record_verdict(manifest, promoted, reason)
    return Outcome(
        name=manifest.name,
        version=manifest.version,
        promoted=promoted,
        reason=reason,
        method=manifest.method,
        device=manifest.recipe.device,
        fit_seconds=manifest.metrics["fit_seconds"],
        operations=list(manifest.operations),
        metrics=manifest.metrics,
        columns=manifest.summary()["columns"],
    )
