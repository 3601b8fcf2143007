"""One training run, from data to a stored version: plan, read, fit, export, check, publish, gate."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..api.errors import InvalidOption
from ..models.backbones import check_backbone
from ..models.manifest import Manifest
from ..models.readers import Dataset
from ..models.recipe import Recipe
from ..models.store import Store
from ..reports.held_out import held_out_rows
from . import planning
from .data.privileged import without_privileged
from .descent.checkpoints import Checkpoint, Checkpoints
from .descent.devices import pick_device
from .descent.ranks import ALONE, Ranks, Silence, join
from .export.bundling import bundle
from .export.weights import source_of
from .fitting import fit_network
from .gate.corruption import is_off_the_scale
from .gate.decision import promote_if_fit
from .methods import METHODS, Method
from .progress import Progress, TerminalProgress
from .retraining.anchor import Parent
from .stored import Source, Stored
from .teacher import Teacher

_TEACHERS_SHARE = 0.6  # of a time limit, when a teacher is retrained before its student
_COMPARED_ROWS = 1000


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


def run_training(
    data: Any,
    name: str,
    recipe: Recipe,
    store: Store,
    *,
    progress: Progress | None = None,
    job: str | None = None,
    checkpoint: Checkpoint | None = None,
    backbones: Collection[str] | None = None,
) -> Outcome:
    """Train the next version of `name`. Until it is whole and checked, the store is only read.

    A `job` publishes once: a second attempt finds the first one's version, and only gates it. With a
    `checkpoint`, a long fit saves its state there now and then, and goes on from what it finds. If
    `backbones` are listed, `pretrained` takes no other. Under `torchrun`, the first rank publishes, and
    every rank returns its outcome.
    """
    store.shelf(name).check_changeable()
    ranks = join()
    manifest = None if job is None else store.made_by(job, name)
    if manifest is None:
        progress = progress or (TerminalProgress() if ranks.leads else Silence())
        parent = store.promotion(name).version
        manifest = _Run(data, name, store, parent, progress, job, checkpoint, backbones, ranks).published(
            recipe
        )
    outcome = _gated(store, manifest).as_dict() if manifest and ranks.leads else None
    return Outcome(**json.loads(ranks.leaders_text(json.dumps(outcome))))


class _Draft(NamedTuple):
    manifest: Manifest
    files: dict[str, bytes]
    source: Source | None


@dataclass(frozen=True)
class _Run:
    data: Any
    name: str
    store: Store
    parent: int | None  # the version that is promoted
    progress: Progress
    job: str | None
    checkpoint: Checkpoint | None
    backbones: Collection[str] | None
    ranks: Ranks

    def published(self, recipe: Recipe) -> Manifest | None:
        """None on every rank but the first."""
        is_first = self.parent is None or recipe.fresh
        promoted = None if is_first else Stored.of(self.store, f"{self.name}@{self.parent}")
        if promoted and (teacher := promoted.teacher()):
            if recipe.method in (None, "distill") and recipe.source in (None, self.name):
                return self._retaught(recipe, promoted, teacher)
            if recipe.method == teacher.manifest.method != "distill":
                promoted = teacher  # back to the large model, as its drop-in
        draft = self._draft(recipe, promoted)
        if draft is None:
            return None
        self.progress.update("publish", 1.0, None)  # the last chance to cancel
        return self._publish(draft, self.job)

    def _retaught(self, recipe: Recipe, student: Stored, teacher: Stored) -> Manifest | None:
        """Retrain the teacher whose name `student` took, and distil it again. Options are the student's."""
        planning.completed(recipe, student.manifest)  # a bad option is refused before either fit
        self.progress.note(f"Retraining the teacher, {teacher.manifest.method}, to distil it again.")
        first, second = (
            recipe.time_limit and share * recipe.time_limit
            for share in (_TEACHERS_SHARE, 1 - _TEACHERS_SHARE)
        )
        plain = {"method": None, "options": {}, "source": None, "promote": "never", "time_limit": first}
        taught = self._draft(recipe.model_copy(update=plain), teacher)
        if taught is None:
            return None
        source = Source(Stored(taught.manifest, taught.files.__getitem__))
        alone = replace(self, checkpoint=None, ranks=ALONE)  # no other rank has the teacher's heads
        learned = alone._draft(recipe.model_copy(update={"time_limit": second}), student, source)
        assert learned is not None
        self.progress.update("publish", 1.0, None)
        stored = self._publish(taught, self.job and f"{self.job}-teacher")
        self.store.record_verdict(stored, False, "It was retrained to teach the next version.")
        source = Source(Stored(stored, taught.files.__getitem__))
        return self._publish(learned._replace(source=source), self.job)

    def _draft(self, asked: Recipe, promoted: Stored | None, source: Source | None = None) -> _Draft | None:
        before = promoted.manifest if promoted else None
        recipe = planning.completed(asked, before)
        recipe = recipe.model_copy(update={"device": pick_device(recipe.device).type})
        if self.backbones is not None:
            check_backbone(recipe.method, recipe.options, self.backbones)
        source = source or Source.find(self.store, recipe, promoted, is_inherited=asked.source is None)
        dataset = planning.read(self.data, recipe, before, source.stored.manifest if source else None)
        self.progress.note(dataset.describe())

        made_from = source and source.stored.manifest.reference
        run = f"{dataset.fingerprint} {self.parent} {made_from} {recipe.model_dump_json()}"
        if self.ranks.leaders_text(run) != run:
            raise InvalidOption(
                f"Rank {self.ranks.own} has other data, settings or stored versions than rank 0; "
                "give every machine the same file, flags and store."
            )
        learns_from = source.opened(METHODS[recipe.method or ""]) if source else None
        parent = None
        if promoted:  # a student's held-out rows stand in for those of the teacher inside it
            held_out = held_out_rows(self.store, self.store.manifest(f"{self.name}@{self.parent}"))
            parent = _parent(promoted, held_out, recipe, dataset, learns_from)
        takes_the_name = (
            isinstance(learns_from, Teacher) and source and source.stored.manifest.name == self.name
        )
        if self.parent is not None:
            self.progress.note(
                f"Starting from version {self.parent}, whose codes and cluster numbers will be kept."
                if parent or takes_the_name
                else f"Starting over: callers of version {self.parent} would see other codes and clusters."
            )
        checkpoints = None if self.checkpoint is None else Checkpoints(self.checkpoint, run)
        fit = fit_network(
            dataset,
            recipe,
            self.progress,
            learns_from,
            parent=parent,
            checkpoints=checkpoints,
            ranks=self.ranks,
        )
        if not self.ranks.leads:
            return None
        self.progress.update("export", 0.0, None)
        return _Draft(
            *bundle(self.name, recipe, without_privileged(dataset, recipe), fit, self.store), source
        )

    def _publish(self, draft: _Draft, job: str | None) -> Manifest:
        manifest, files, source = draft
        place: dict[str, Any] = {"parent": self.parent, "job": job}
        if source:
            place |= {"source": source.lineage[0].model, "lineage": source.lineage}
            if manifest.method == "distill" and source.stored.manifest.name == self.name:
                files = files | source.stored.as_teachers_files()
        return self.store.publish(manifest.model_copy(update=place), files)


def _parent(
    promoted: Stored, held_out: np.ndarray, recipe: Recipe, dataset: Dataset, source: Method | Teacher | None
) -> Parent | None:
    """The promoted version, if the new one can be a drop-in for it."""
    manifest = promoted.manifest
    if not planning.can_follow(manifest, recipe, dataset.schema):
        return None
    network = promoted.network()
    if isinstance(source, Method) and source.code_size != (source_of(network.method) or source).code_size:
        return None
    if isinstance(source, Teacher) and source.sizes()["latent"] != network.method.code_size:
        return None
    values = dataset.values
    if is_off_the_scale(dataset.schema, held_out, values[:: 1 + len(values) // _COMPARED_ROWS]):
        return None  # the gate will say why; meanwhile the version should be sound in its own units
    return Parent(network, held_out, manifest.condition.values if manifest.condition else ())


def _gated(store: Store, manifest: Manifest) -> Outcome:
    promoted, reason = promote_if_fit(store, manifest)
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
