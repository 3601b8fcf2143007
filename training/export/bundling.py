"""The check and bundle steps of a run: from a fitted network's graphs to a manifest and its files."""

import io
import json
from collections.abc import Sequence
from math import isfinite

import numpy as np

from ...data.readers.dataset import Dataset
from ...data.result import Fields
from ...metrics.labels import label_objects
from ...metrics.tables import subsample
from ...models.clusters import CLUSTERS, summarise_clusters, summary_row_limit
from ...models.drift import Baseline
from ...models.engine import Engine
from ...models.held_out import fill_missing_pixels
from ...models.manifest import (
    BASELINE,
    HELD_OUT,
    HELD_OUT_LABELS,
    WEIGHTS,
    Ancestor,
    Manifest,
    PlausibleRange,
)
from ...models.recipe import Recipe
from ...models.runtime import Runtime, affordable_rows
from ...models.store import Store
from ..data.splits import without_privileged
from ..fitting import FitResult
from ..hub.encoder import HubEncoder, backbone_in
from ..network import Network
from ..structure.structure import Structure
from . import parity, weights
from .graphs import Graphs

_PARITY_SECONDS = 0.5  # for each graph
_MIN_PARITY_ROWS = 4
_BASELINE_SECONDS = 10  # to encode the drift baseline's rows with a fine-tuned backbone


def check_graphs(fit: FitResult, graphs: Graphs, dataset: Dataset) -> None:
    """Check that each graph gives torch's numbers on some held-out and training rows."""
    count = parity.ROWS
    if backbone_in(fit.network):
        count = min(count, max(_MIN_PARITY_ROWS, affordable_rows(fit.cost, _PARITY_SECONDS)))
    rows = np.concatenate([fit.held_out[:count], dataset.values[fit.train_indices[:count]]])[:count]
    parity.check_parity(fit.network, graphs, rows.astype(dataset.schema.dtype))


def draft_bundle(
    name: str, recipe: Recipe, dataset: Dataset, fit: FitResult, graphs: Graphs
) -> tuple[Manifest, dict[str, bytes]]:
    """A manifest and the files of `graphs`, which are all that an engine needs to run those."""
    network, method, dataset = fit.network, fit.network.method, without_privileged(dataset, recipe)
    files = {f"{graph}.onnx": content for graph, (_, content) in graphs.items()}
    manifest = Manifest(
        name=name,
        method=recipe.method or "",
        options=method.options.model_dump(),
        seed=recipe.seed,
        recipe=recipe.model_copy(update={"device": fit.device}),
        fingerprint=dataset.fingerprint,
        schema=dataset.schema,
        operations=method.served,
        graphs={graph: layout for graph, (layout, _) in graphs.items()},
        condition=fit.condition,
        targets=method.targets.columns,
        rules=fit.rules,
        advancing=network.structure.advancing if network.structure else (),
        dependents=network.structure.dependents if network.structure else {},
        plausible=_plausible_ranges(network.structure) if network.structure else {},
        cost=fit.cost,
        metrics={**fit.metrics, "fit_seconds": round(fit.seconds, 4)},
    )
    if isinstance(hub := method.source, HubEncoder):
        origin = Ancestor(model=hub.description["name"], fingerprint=hub.description["revision"])
        manifest = manifest.model_copy(update={"lineage": (origin,)})
    return manifest, files


def make_bundle(
    name: str, recipe: Recipe, dataset: Dataset, fit: FitResult, graphs: Graphs, store: Store
) -> tuple[Manifest, dict[str, bytes]]:
    """The version's files, and its manifest, which still lacks its number, parent and source."""
    manifest, files = draft_bundle(name, recipe, dataset, fit, graphs)
    network, method, dataset = fit.network, fit.network.method, without_privileged(dataset, recipe)
    if backbone_in(method):
        rows = np.random.default_rng(0).permutation(fit.train_indices)
        rows = rows if method.is_frozen else rows[: affordable_rows(fit.cost, _BASELINE_SECONDS)]
        engine, values = _TorchEngine(store, manifest, network), dataset.values[rows]
        described = rows[: summary_row_limit(manifest, is_cached=method.is_frozen)]
    else:
        described = subsample(np.arange(len(dataset.values)), summary_row_limit(manifest))
        engine, values = Engine(store, manifest, Runtime("cpu"), files), dataset.values
    files[BASELINE] = Baseline.of(engine, fill_missing_pixels(manifest, values)).model_dump_json().encode()
    files[CLUSTERS] = _cluster_summary(engine, dataset, described)
    if fit.held_out_labels:
        labels = {column: label_objects(cells).tolist() for column, cells in fit.held_out_labels.items()}
        files[HELD_OUT_LABELS] = json.dumps(labels).encode()
    np.save(held_out := io.BytesIO(), fit.held_out, allow_pickle=False)
    return manifest, {**files, WEIGHTS: weights.save(network), HELD_OUT: held_out.getvalue()}


def _cluster_summary(engine: Engine, dataset: Dataset, at: np.ndarray) -> bytes:
    """The stored description of the clusters, from the rows `at` those indices."""
    rows = fill_missing_pixels(engine.manifest, dataset.values[at].astype(dataset.schema.dtype, copy=False))
    clusters = engine.infer("cluster", ["clusters"], rows)["clusters"]
    labels = {column: cells[at] for column, cells in dataset.labels.items()}
    holders = None if dataset.holders is None else dataset.holders[at]
    return summarise_clusters(engine.manifest, rows, clusters, labels, holders).model_dump_json().encode()


def _plausible_ranges(structure: Structure) -> dict[str, PlausibleRange]:
    """By name, what the graphs believe of each date and counter, so that a reason can name one beyond it."""
    ends, placeholders = (
        structure.horizon.plausible.T.tolist(),
        structure.solver.placeholders[..., 0].T.tolist(),
    )
    return {
        name: PlausibleRange(low=low, high=high, placeholders=tuple(filter(isfinite, own)))
        for name, (low, high), own in zip(structure.schema.names, ends, placeholders, strict=True)
        if isfinite(low) and isfinite(high)
    }


class _TorchEngine(Engine):
    """An engine that runs the torch network, whose backbone has the training rows' codes cached."""

    def __init__(self, store: Store, manifest: Manifest, network: Network) -> None:
        super().__init__(store, manifest, Runtime("cpu"))
        self._network = network

    def infer(self, graph: str, wanted: Sequence[str], values: np.ndarray, has_nan: bool = True) -> Fields:
        return self._network.run(graph, {"inputs": np.nan_to_num(values, nan=float(np.nanmean(values)))})
