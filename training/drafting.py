"""A version that is whole and checked, but not yet stored: plan, read, fit, export."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..api.errors import InvalidOption
from ..data.readers import Dataset
from ..models.held_out import held_out_rows
from ..models.manifest import Manifest
from ..models.planning import Plan, plan_training
from ..models.recipe import Recipe
from ..models.runtime import Runtime
from ..models.store import Store
from .data.privileged import without_privileged
from .export.bundling import bundle
from .export.weights import source_of
from .fitting import fit_network
from .gate.corruption import is_off_the_scale
from .methods import METHODS, Method
from .progress import Progress
from .retrain.reference import Parent
from .stored import SourceModel, Stored
from .teacher import Teacher
from .trainer.checkpoints import Checkpoint, Checkpoints
from .trainer.devices import pick_device
from .trainer.distributed import Ranks

_COMPARED_ROWS = 1000


@dataclass(frozen=True)
class Run:
    """What holds for a whole run, which drafts one version, or a teacher and then its student."""

    data: Any
    name: str
    store: Store
    parent: int | None  # the version that it builds on: the promoted one, or else the newest
    progress: Progress
    checkpoint: Checkpoint | None
    backbones: Collection[str] | None
    ranks: Ranks


class Draft(NamedTuple):
    manifest: Manifest
    files: dict[str, bytes]
    source: SourceModel | None


def draft(
    run: Run, asked: Recipe, promoted: Stored | None, source: SourceModel | None = None
) -> Draft | None:
    """A drop-in for `promoted`, if it can be one. None on every rank but the first."""
    Runtime("cpu")  # the export needs it, and should not find it missing after the whole fit
    asked = asked.model_copy(update={"device": pick_device(asked.device).type})
    plan = plan_training(
        asked,
        promoted and promoted.manifest,
        run.store,
        source=source and source.stored.manifest,
        backbones=run.backbones,
    )
    made_from = plan.source
    if made_from and source is None:
        stored = promoted if promoted and plan.is_source_inside else Stored.of(run.store, made_from.reference)
        source = SourceModel(stored, plan.is_source_inside)

    dataset, recipe, *_ = plan.read(run.data)
    run.progress.note(dataset.describe())
    facts = dataset.fingerprint, run.parent, made_from and made_from.reference, recipe.model_dump_json()
    identity = " ".join(map(str, facts))
    if run.ranks.leaders_text(identity) != identity:
        raise InvalidOption(
            f"Rank {run.ranks.own} has other data, settings or stored versions than rank 0; "
            "give every machine the same file, flags and store."
        )

    learns_from = source.opened(METHODS[recipe.method or ""]) if source else None
    parent = promoted and _parent(run, promoted, plan, dataset, learns_from)
    takes_the_name = isinstance(learns_from, Teacher) and made_from and made_from.name == run.name
    if run.parent is not None:
        run.progress.note(
            f"Starting from version {run.parent}, whose codes and cluster numbers will be kept."
            if parent or takes_the_name
            else f"Starting over: callers of version {run.parent} would see other codes and clusters."
        )

    checkpoints = None if run.checkpoint is None else Checkpoints(run.checkpoint, identity)
    fit = fit_network(
        dataset, recipe, run.progress, learns_from, parent=parent, checkpoints=checkpoints, ranks=run.ranks
    )
    if not run.ranks.leads:
        return None
    run.progress.update("export", 0.0, None)
    return Draft(*bundle(run.name, recipe, without_privileged(dataset, recipe), fit, run.store), source)


def _parent(
    run: Run, promoted: Stored, plan: Plan, dataset: Dataset, source: Method | Teacher | None
) -> Parent | None:
    """The promoted version, if the new one can be a drop-in for it."""
    manifest = promoted.manifest
    if not plan.is_drop_in(dataset.schema):
        return None
    network = promoted.network()
    if isinstance(source, Method) and source.code_size != (source_of(network.method) or source).code_size:
        return None
    if isinstance(source, Teacher) and source.sizes()["latent"] != network.method.code_size:
        return None
    # By number, since a student's held-out rows stand in for those of the teacher inside it.
    held_out = held_out_rows(run.store, run.store.manifest(f"{run.name}@{run.parent}"))
    values = dataset.values
    if is_off_the_scale(dataset.schema, held_out, values[:: 1 + len(values) // _COMPARED_ROWS]):
        return None  # the gate will say why; meanwhile the version should be sound in its own units
    return Parent(network, held_out, manifest.condition.values if manifest.condition else ())
