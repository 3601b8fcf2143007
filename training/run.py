"""One training run, from data to a stored version: plan, read, fit, export, check, publish, gate."""

import io
import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from ..api.errors import InvalidOption
from ..api.names import checked_name
from ..models.drift import BASELINE, Baseline
from ..models.engine import Engine
from ..models.manifest import HELD_OUT, HELD_OUT_LABELS, WEIGHTS, Manifest
from ..models.readers import Dataset
from ..models.recipe import Recipe
from ..models.runtime import Runtime
from ..models.store import Store
from . import parity, planning, weights
from .checkpoints import Checkpoint, Checkpoints
from .corruption import is_off_the_scale
from .devices import pick_device
from .examples import split
from .export import export
from .fitting import Fit, fit_network
from .gate import held_out_rows, promote_if_fit
from .labels import as_json
from .methods import METHODS, Method
from .progress import Progress, TerminalProgress
from .ranks import Ranks, Silence, join
from .retraining.anchor import Parent
from .teacher import Teacher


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
) -> Outcome:
    """Train the next version of `name`. Until it is whole and checked, the store is only read.

    A `job` publishes once: a second attempt finds the first one's version, and only gates it. With a
    `checkpoint`, a long fit saves its state there now and then, and goes on from what it finds. Under
    `torchrun`, the first rank publishes, and every rank returns its outcome.
    """
    checked_name(name)
    ranks = join()
    manifest = None if job is None else store.made_by(job, name)
    if manifest is None:
        progress = progress or (TerminalProgress() if ranks.leads else Silence())
        plan = _plan(data, name, recipe, store, progress)
        fit = _fit(plan, store, progress, checkpoint, ranks)
        if ranks.leads:
            draft, files = _bundle(name, plan, fit, store, progress, job)
            progress.update("publish", 1.0, None)  # the last chance to cancel
            manifest = store.publish(draft, files)
    outcome = _gated(store, manifest).as_dict() if manifest and ranks.leads else None
    return Outcome(**json.loads(ranks.leaders_text(json.dumps(outcome))))


class _Plan(NamedTuple):
    recipe: Recipe  # completed
    dataset: Dataset
    parent: int | None  # the version that is promoted
    promoted: Manifest | None  # its manifest, unless the run is fresh
    source: Manifest | None


def _plan(data: Any, name: str, recipe: Recipe, store: Store, progress: Progress) -> _Plan:
    parent = store.promotion(name).version
    promoted = None if parent is None or recipe.fresh else store.manifest(f"{name}@{parent}")
    recipe = planning.completed(recipe, promoted)
    recipe = recipe.model_copy(update={"device": pick_device(recipe.device).type})
    source = None if recipe.source is None else store.manifest(recipe.source)
    dataset = planning.read(data, recipe, promoted, source)
    progress.note(dataset.describe())
    if dataset.schema.kind not in METHODS[recipe.method or ""].data:
        raise InvalidOption(
            f"The method '{recipe.method}' cannot learn from {dataset.schema.kind}s; use another."
        )
    return _Plan(recipe, dataset, parent, promoted, source)


def _fit(plan: _Plan, store: Store, progress: Progress, checkpoint: Checkpoint | None, ranks: Ranks) -> Fit:
    recipe, dataset, source = plan.recipe, plan.dataset, plan.source
    run = f"{dataset.fingerprint} {plan.parent} {source and source.reference} {recipe.model_dump_json()}"
    if ranks.leaders_text(run) != run:
        raise InvalidOption(
            f"Rank {ranks.own} has other data, settings or stored versions than rank 0; "
            "give every machine the same file, flags and store."
        )
    learns_from = source and _opened(store, source, METHODS[recipe.method or ""])
    parent = plan.promoted and _parent(store, plan.promoted, plan, learns_from)
    if plan.parent is not None:
        progress.note(
            f"Starting from version {plan.parent}, whose codes and cluster numbers will be kept."
            if parent
            else f"Starting over: callers of version {plan.parent} would see other codes and cluster numbers."
        )
    checkpoints = None if checkpoint is None else Checkpoints(checkpoint, run)
    return fit_network(
        dataset, recipe, progress, learns_from, parent=parent, checkpoints=checkpoints, ranks=ranks
    )


def _parent(store: Store, promoted: Manifest, plan: _Plan, source: Method | Teacher | None) -> Parent | None:
    """The promoted version, if the new one can be a drop-in for it."""
    if not planning.can_follow(promoted, plan.recipe, plan.dataset.schema):
        return None
    network = weights.load(store, promoted)
    earlier = network.method
    if isinstance(source, Method) and source.code_size != (
        earlier.source.code_size if earlier.source else earlier.kind.width
    ):
        return None
    if isinstance(source, Teacher) and source.sizes()["latent"] != earlier.code_size:
        return None
    held_out, values = held_out_rows(store, promoted), plan.dataset.values
    if is_off_the_scale(plan.dataset.schema, held_out, values[split(*values.shape)[1]]):
        return None  # the gate will say why; meanwhile the version should be sound in its own units
    return Parent(network, held_out, promoted.condition.values if promoted.condition else ())


def _bundle(
    name: str, plan: _Plan, fit: Fit, store: Store, progress: Progress, job: str | None
) -> tuple[Manifest, dict[str, bytes]]:
    recipe, dataset = plan.recipe, plan.dataset
    progress.update("export", 0.0, None)
    graphs = export(fit.network)
    probe = np.concatenate([fit.held_out[: parity.ROWS], dataset.values[: parity.ROWS]])[: parity.ROWS]
    parity.check_parity(fit.network, graphs, probe.astype(dataset.schema.dtype))

    held_out = io.BytesIO()
    np.save(held_out, fit.held_out, allow_pickle=False)
    files = {f"{graph}.onnx": content for graph, (_, content) in graphs.items()}
    draft = Manifest(
        name=name,
        method=recipe.method or "",
        options=fit.network.method.options.model_dump(),
        seed=recipe.seed,
        recipe=recipe.model_copy(update={"device": fit.device}),
        fingerprint=dataset.fingerprint,
        parent=plan.parent,
        source=plan.source.reference if plan.source else None,
        job=job,
        schema=dataset.schema,
        operations=fit.network.method.served,
        graphs={graph: layout for graph, (layout, _) in graphs.items()},
        condition=fit.condition,
        targets=fit.network.method.targets.columns,
        metrics={**fit.metrics, "fit_seconds": round(fit.seconds, 4)},
    )
    baseline = Baseline.of(Engine(store, draft, Runtime("cpu"), files), dataset.values)
    files[BASELINE] = baseline.model_dump_json().encode()
    if fit.held_out_labels:
        spelled = {column: as_json(cells) for column, cells in fit.held_out_labels.items()}
        files[HELD_OUT_LABELS] = json.dumps(spelled).encode()
    return draft, {**files, WEIGHTS: weights.save(fit.network), HELD_OUT: held_out.getvalue()}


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


def _opened(store: Store, source: Manifest, method: type[Method]) -> Method | Teacher:
    if method.uses_source == "as teacher":
        return Teacher(Engine(store, source, Runtime("cpu")))
    return weights.load(store, source).method
