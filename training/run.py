"""A training run: plan, read, fit, export, check, score, index, store and gate."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from ..api.errors import InvalidOption
from ..data.files.source import resolve_path
from ..data.readers.dataset import Dataset
from ..models.held_out import held_out_rows
from ..models.manifest import WEIGHTS, Manifest
from ..models.planning import Plan, find_base, inherited_index, plan_training
from ..models.recipe import Recipe
from ..models.runtime import Runtime
from ..models.store import Store
from ..models.store.job import teacher_job_id
from .export.bundling import check_graphs, draft_bundle, make_bundle
from .export.graphs import export, export_graph
from .export.weights import source_of
from .fitting import FitResult, fit_network
from .gate.corruption import is_out_of_scale
from .gate.decision import run_gate
from .indexing import check_added_rows, explaining_inherited_id, index_added_rows, open_rows, with_index
from .latent_model import LatentModel
from .methods import METHODS
from .progress import Progress, SilentProgress, TerminalProgress
from .retrain.reference import Parent
from .retrain.stability import NoDropIn
from .scoring import Scorer, report_rows_file, scoring_graphs
from .stored import SourceModel, StoredVersion
from .teacher import Teacher
from .trainer.checkpoints import Checkpointer, CheckpointStorage
from .trainer.devices import pick_device
from .trainer.distributed import SINGLE_PROCESS, Ranks, join_ranks

_TEACHER_SHARE = 0.6  # of a time limit, when a teacher is retrained before its student
_SCALE_CHECK_ROWS = 1000


@dataclass(frozen=True)
class Outcome:
    """The version that a run stored, and the gate's verdict on it."""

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
    rules: list[dict[str, Any]]  # each has its `text`, and the `share` of rows that obey it

    def as_dict(self) -> dict[str, Any]:
        """The fields that `latentry train --json` prints."""
        return asdict(self)


class _Run(NamedTuple):
    """What all the steps of a run share."""

    name: str
    store: Store
    base_version: int | None  # the version that it builds on: the promoted one, or else the newest
    progress: Progress
    job: str | None
    since: int  # the number of the promotion record when the run began
    backbones: Collection[str] | None
    indexed: Manifest | None  # the version whose index and added rows it keeps


class _Stage(NamedTuple):
    """One model for a run to train."""

    recipe: Recipe
    earlier: StoredVersion | None  # the model that it should be a drop-in for
    ranks: Ranks
    checkpoint: CheckpointStorage | None


class _Bundle(NamedTuple):
    """A version that is whole and checked, and ready to be stored."""

    manifest: Manifest
    files: dict[str, bytes]
    source: SourceModel | None = None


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
    checkpoint: CheckpointStorage | None = None,
    backbones: Collection[str] | None = None,
) -> Outcome:
    """Train the next version of `name`. Until it is whole and checked, the store is only read.

    A `job` publishes once: a second attempt finds the first one's version, and only gates it. `on_stored` is
    called just before the gate. A deletion, promotion or rollback stands if it comes after the promotion
    record `since`, by default the present one. With a `checkpoint`, a long fit saves its state there now and
    then, and resumes from what it finds. If `backbones` are listed, no other pretrained backbone is allowed.
    Under `torchrun`, the first rank publishes, and every rank returns its outcome.
    """
    store.repository(name).check_changeable()
    since = store.promotion(name).number if since is None else since
    store.repository(name).check_not_deleted(since)
    ranks = join_ranks()
    progress = progress or (TerminalProgress() if ranks.is_leader else SilentProgress())
    manifest = None if job is None else store.find_by_job(job, name)
    base_version, began = None if manifest else store.base_version(name), datetime.now(UTC)
    of_index, indexed = inherited_index(recipe, store, name, base_version)
    check_added_rows(store, indexed)
    recipe = recipe.model_copy(update=of_index)
    run = _Run(name, store, base_version, progress, job, since, backbones, indexed)
    Runtime("cpu")  # the export needs ONNX Runtime, and should not find it missing after the whole fit
    data = data if manifest else resolve_path(data)  # a pipe can be read only once

    while manifest is None:  # a second round is rare: see `_store`
        stages, bundles = _list_stages(run, recipe, ranks, checkpoint)
        for stage in stages:  # one, or else a teacher and then its student
            plan, source = _plan(run, stage, teacher=bundles[0] if bundles else None)
            with explaining_inherited_id(of_index.get("id"), indexed):
                dataset, full_recipe, reading = plan.read(data)  # it adds the file's settings to the recipe
                progress.note(dataset.describe())
                rows = open_rows(data, dataset.schema, reading, full_recipe.id) if full_recipe.index else None
            fit = _fit(run, stage, plan, source, dataset, full_recipe)
            if ranks.is_leader:
                progress.update("export", 0.0, None)
                draft, files = _export(run, full_recipe, dataset, fit)
                if rows:
                    draft, files = with_index(draft, files, rows, began, indexed and indexed.index, progress)
                bundles.append(_Bundle(draft, files, source))
            del dataset, fit, rows  # or their memory would add to the student's rows, and to the gate's
        if not ranks.is_leader:
            break
        manifest = _store(run, bundles)

    if on_stored:
        on_stored()
    if manifest and ranks.is_leader:
        index_added_rows(store, manifest, indexed, progress)
    outcome = _gate(run, manifest).as_dict() if manifest and ranks.is_leader else None
    return Outcome(**json.loads(ranks.broadcast_text(json.dumps(outcome))))


def _list_stages(
    run: _Run, recipe: Recipe, ranks: Ranks, checkpoint: CheckpointStorage | None
) -> tuple[list[_Stage], list[_Bundle]]:
    """The models that this rank must train, and the teacher's bundle if an earlier attempt has stored it.

    A run trains one model, unless a student has taken its teacher's name. Then it retrains the teacher and
    distils it again, and the options are the student's.
    """
    base, retrains_teacher = find_base(run.store, run.name, run.base_version, recipe)
    earlier = base and StoredVersion.of(run.store, f"{run.name}@{run.base_version}")
    teacher = earlier and earlier.teacher()
    if not (earlier and teacher and retrains_teacher):
        replaces_teacher = teacher and base == teacher.manifest
        return [_Stage(recipe, teacher if replaces_teacher else earlier, ranks, checkpoint)], []

    plan_training(recipe, earlier.manifest, run.store, source=teacher.manifest)  # refuses bad options early
    run.progress.note(f"Retraining the teacher, {teacher.manifest.method}, to distil it again.")
    limit = recipe.time_limit
    student_recipe = recipe.model_copy(update={"time_limit": limit and limit * (1 - _TEACHER_SHARE)})
    # The first rank distils alone, since no other has the teacher's heads.
    student_stages = [_Stage(student_recipe, earlier, SINGLE_PROCESS, None)] if ranks.is_leader else []
    if stored := run.job and run.store.find_by_job(teacher_job_id(run.job), run.name):
        return student_stages, [_Bundle(stored, run.store.files(stored))]
    inherited = {"method": None, "options": {}, "source": None, "promote": "never"}
    teacher_recipe = recipe.model_copy(update=inherited | {"time_limit": limit and limit * _TEACHER_SHARE})
    return [_Stage(teacher_recipe, teacher, ranks, checkpoint), *student_stages], []


def _plan(run: _Run, stage: _Stage, teacher: _Bundle | None) -> tuple[Plan, SourceModel | None]:
    """Complete the recipe from the earlier version, and find the source: `teacher`, or what --from names."""
    recipe, earlier = stage.recipe, stage.earlier
    plan = plan_training(
        recipe.model_copy(update={"device": pick_device(recipe.device).type}),
        earlier and earlier.manifest,
        run.store,
        source=teacher and teacher.manifest,
        backbones=run.backbones,
    )
    if teacher:
        return plan, SourceModel(StoredVersion(teacher.manifest, teacher.files.__getitem__))
    if earlier and plan.is_source_inside:
        return plan, SourceModel(earlier, is_inside=True)
    return plan, plan.source and SourceModel(StoredVersion.of(run.store, plan.source.reference))


def _fit(
    run: _Run, stage: _Stage, plan: Plan, source: SourceModel | None, dataset: Dataset, recipe: Recipe
) -> FitResult:
    """Fit the network, as a drop-in for the earlier model if it can be one."""
    facts = dataset.fingerprint, run.base_version, plan.source and plan.source.reference
    identity = " ".join(map(str, (*facts, recipe.model_dump_json())))
    ranks = stage.ranks
    if ranks.broadcast_text(identity) != identity:
        raise InvalidOption(
            f"Rank {ranks.rank} has other data, settings or stored versions than rank 0; "
            "give every machine the same file, flags and store."
        )

    model = source.load(METHODS[recipe.method or ""]) if source else None
    parent = stage.earlier and _compatible_parent(run, stage.earlier, plan, dataset, model)
    takes_teachers_name = isinstance(model, Teacher) and plan.source and plan.source.name == run.name
    if run.base_version is not None:
        run.progress.note(
            f"Starting from version {run.base_version}, whose codes and cluster numbers will be kept."
            if parent or takes_teachers_name
            else f"Starting over: callers of version {run.base_version} would see other codes and clusters."
        )
    saved = None if stage.checkpoint is None else Checkpointer(stage.checkpoint, identity)
    fit = partial(fit_network, dataset, recipe, run.progress, model)
    try:
        return fit(parent=parent, checkpoints=saved, ranks=ranks)
    except NoDropIn as reason:
        run.progress.note(f"Starting over, since version {run.base_version} cannot be kept: {reason}.")
        return fit()


def _compatible_parent(
    run: _Run, earlier: StoredVersion, plan: Plan, dataset: Dataset, source: LatentModel | Teacher | None
) -> Parent | None:
    """`earlier` as a parent, unless the new model's inputs, code size or scale rule out a drop-in."""
    if not plan.is_drop_in(dataset.schema):
        return None
    network, condition = earlier.network(), earlier.manifest.condition
    if isinstance(source, Teacher):
        if source.network.method.code_size != network.method.code_size:
            return None
    elif source and source.code_size != (source_of(network.method) or source).code_size:
        return None
    # Read by number, since a student's held-out rows stand in for those of the teacher inside it.
    held_out = held_out_rows(run.store, run.store.manifest(f"{run.name}@{run.base_version}"))
    sample = dataset.values[:: 1 + len(dataset.values) // _SCALE_CHECK_ROWS]
    if is_out_of_scale(dataset.schema, held_out, sample, earlier.manifest.advancing):
        return None  # the gate will say why; meanwhile the version should be sound in its own units
    return Parent(network, held_out, condition.values if condition else ())


def _export(run: _Run, recipe: Recipe, dataset: Dataset, fit: FitResult) -> tuple[Manifest, dict[str, bytes]]:
    """Export, check and bundle the network. The exporter uses one core, so the others score the rows."""
    graphs = {name: export_graph(fit.network, name) for name in scoring_graphs(fit.network)}
    with Scorer(*draft_bundle(run.name, recipe, dataset, fit, graphs), dataset.values) as scorer:
        graphs = export(fit.network, done=graphs)
        check_graphs(fit, graphs, dataset)
        draft, files = make_bundle(run.name, recipe, dataset, fit, graphs, run.store)
        return draft, files | report_rows_file(draft, dataset, scorer, run.progress)


def _store(run: _Run, bundles: list[_Bundle]) -> Manifest | None:
    """Publish the new version, after its teacher if the run retrained one.

    Returns None if a stalled attempt at the same job stored another teacher first: that must be distilled.
    """
    if len(bundles) == 1:
        return _publish(run, bundles[0], run.job)
    teacher, student = bundles
    stored = _publish(run, teacher, run.job and teacher_job_id(run.job))
    if run.store.read(stored, WEIGHTS) != teacher.files[WEIGHTS]:
        return None
    run.store.record_verdict(stored, False, "It was retrained to teach the next version.")
    source = SourceModel(StoredVersion(stored, teacher.files.__getitem__))  # it now has its version number
    return _publish(run, student._replace(source=source), run.job)


def _publish(run: _Run, bundle: _Bundle, job: str | None) -> Manifest:
    manifest, files, source = bundle
    origin: dict[str, Any] = {"parent": run.base_version, "job": job}
    origin["added_to"] = run.indexed and run.indexed.added_log
    if source:
        origin |= {"source": source.lineage[0].model, "lineage": source.lineage}
        if METHODS[manifest.method].uses_source == "as teacher" and source.stored.manifest.name == run.name:
            files = files | source.stored.as_teacher_files()
    report = partial(run.progress.update, "publish", 1.0, None)  # raises if the job has ended
    report()
    return run.store.publish(manifest.model_copy(update=origin), files, since=run.since, check=report)


def _gate(run: _Run, manifest: Manifest) -> Outcome:
    """Promote the stored version if the gate passes it, and record the verdict."""
    promoted, reason = run_gate(run.store, manifest, run.since)
    run.store.record_verdict(manifest, promoted, reason)
    return Outcome(
        name=manifest.name,
        version=manifest.version,
        promoted=promoted,
        reason=reason,
        method=manifest.method,
        device=manifest.recipe.device,
        fit_seconds=manifest.metrics["fit_seconds"],
        operations=run.store.operations(manifest),
        metrics=manifest.metrics,
        columns=manifest.summary()["columns"],
        rules=[{"text": rule.text, "share": rule.share} for rule in manifest.rules],
    )
