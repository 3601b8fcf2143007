"""One training run, from data to a stored version: plan, read, fit, export, check, publish, gate."""

import io
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..api.errors import InvalidOption
from ..api.names import checked_name
from ..models.engine import Engine
from ..models.manifest import HELD_OUT, WEIGHTS, Manifest
from ..models.recipe import Recipe
from ..models.runtime import Runtime
from ..models.store import Store
from . import parity, planning, weights
from .devices import pick_device
from .export import export
from .fitting import fit_network
from .gate import promote_if_fit
from .methods import METHODS, Method
from .progress import Progress, TerminalProgress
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
) -> Outcome:
    """Train the next version of `name`. Until it is whole and checked, the store is only read.

    A `job` publishes once: a second attempt finds the first one's version, and only gates it.
    """
    checked_name(name)
    manifest = None if job is None else store.made_by(job, name)
    if manifest is None:
        progress = progress or TerminalProgress()
        draft, files = _make_version(data, name, recipe, store, progress, job)
        progress.update("publish", 1.0, None)  # the last chance to cancel
        manifest = store.publish(draft, files)
    promoted, reason = promote_if_fit(store, manifest)
    return Outcome(
        name=name,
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


def _make_version(
    data: Any, name: str, recipe: Recipe, store: Store, progress: Progress, job: str | None
) -> tuple[Manifest, dict[str, bytes]]:
    parent = store.promotion(name).version
    promoted = None if parent is None or recipe.fresh else store.manifest(f"{name}@{parent}")
    recipe = planning.completed(recipe, promoted)
    recipe = recipe.model_copy(update={"device": pick_device(recipe.device).type})
    source = None if recipe.source is None else store.manifest(recipe.source)
    method = METHODS[recipe.method or ""]

    dataset = planning.read(data, recipe, promoted, source)
    progress.note(dataset.describe())
    if dataset.schema.kind not in method.data:
        raise InvalidOption(
            f"The method '{recipe.method}' cannot learn from {dataset.schema.kind}s; use another."
        )
    fit = fit_network(dataset, recipe, progress, source and _opened(store, source, method))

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
        recipe=recipe,
        fingerprint=dataset.fingerprint,
        parent=parent,
        source=source.reference if source else None,
        job=job,
        schema=dataset.schema,
        operations=method.operations,
        graphs={graph: layout for graph, (layout, _) in graphs.items()},
        condition=fit.condition,
        metrics={**fit.metrics, "fit_seconds": round(fit.seconds, 4)},
    )
    return draft, {**files, WEIGHTS: weights.save(fit.network), HELD_OUT: held_out.getvalue()}


def _opened(store: Store, source: Manifest, method: type[Method]) -> Method | Teacher:
    if method.uses_source == "as teacher":
        return Teacher(Engine(store, source, Runtime("cpu")))
    return weights.load(store, source).method
