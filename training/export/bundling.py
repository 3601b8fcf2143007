"""A fitted network as the files of a bundle, checked."""

import io
import json
from collections.abc import Sequence

import numpy as np

from ...data.readers import Dataset
from ...data.result import Fields
from ...models.backbones import affordable
from ...models.drift import BASELINE, Baseline
from ...models.engine import Engine
from ...models.held_out import answerable
from ...models.manifest import HELD_OUT, HELD_OUT_LABELS, WEIGHTS, Ancestor, Manifest
from ...models.recipe import Recipe
from ...models.runtime import Runtime
from ...models.store import Store
from ..data.labels import as_json
from ..fitting import Fit
from ..hub.encoder import HubEncoder, backbone_in
from ..network import Network
from . import parity, weights
from .graphs import export

_PARITY_SECONDS = 0.5  # for each graph
_FEWEST_PARITY_ROWS = 4
_TUNED_SECONDS = 10


def bundle(
    name: str, recipe: Recipe, dataset: Dataset, fit: Fit, store: Store
) -> tuple[Manifest, dict[str, bytes]]:
    """The draft of a manifest, but for its place among the versions, and the files."""
    network, method = fit.network, fit.network.method
    graphs, rows = export(network), parity.ROWS
    if backbone := backbone_in(method):
        rows = min(rows, max(_FEWEST_PARITY_ROWS, affordable(fit.cost, _PARITY_SECONDS)))
    probe = np.concatenate([fit.held_out[:rows], dataset.values[fit.kept[:rows]]])[:rows]
    parity.check_parity(network, graphs, probe.astype(dataset.schema.dtype))

    held_out = io.BytesIO()
    np.save(held_out, fit.held_out, allow_pickle=False)
    files = {f"{graph}.onnx": content for graph, (_, content) in graphs.items()}
    draft = Manifest(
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
        cost=fit.cost,
        metrics={**fit.metrics, "fit_seconds": round(fit.seconds, 4)},
    )
    if isinstance(hub := method.source, HubEncoder):
        origin = Ancestor(model=hub.description["name"], fingerprint=hub.description["revision"])
        draft = draft.model_copy(update={"lineage": (origin,)})

    if backbone:
        kept = np.random.default_rng(0).permutation(fit.kept)
        kept = kept if getattr(method, "is_frozen", True) else kept[: affordable(fit.cost, _TUNED_SECONDS)]
        engine, values = _Recalling(store, draft, network), dataset.values[kept]
    else:
        engine, values = Engine(store, draft, Runtime("cpu"), files), dataset.values
    files[BASELINE] = Baseline.of(engine, answerable(draft, values)).model_dump_json().encode()
    if fit.held_out_labels:
        spelled = {column: as_json(cells) for column, cells in fit.held_out_labels.items()}
        files[HELD_OUT_LABELS] = json.dumps(spelled).encode()
    return draft, {**files, WEIGHTS: weights.save(network), HELD_OUT: held_out.getvalue()}


class _Recalling(Engine):
    """Answers by torch, where a backbone still knows the training rows' codes."""

    def __init__(self, store: Store, manifest: Manifest, network: Network) -> None:
        super().__init__(store, manifest, Runtime("cpu"))
        self._network = network

    def infer(self, graph: str, wanted: Sequence[str], values: np.ndarray, gaps: bool = True) -> Fields:
        return self._network.run(graph, {"inputs": np.nan_to_num(values, nan=float(np.nanmean(values)))})
