"""Training, from a file to a stored version. Each run is forked from a process that has imported torch."""

import io
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from latentry.models import Store
from latentry.models.catalogue import catalogue
from latentry.training import train

from ..memory import peak_megabytes
from .samples import LABEL, SAMPLES

METHODS = catalogue()["methods"]
ROWS = {"mixed": 1000, "images": 200, "ratings": 300}
_KINDS = {"table": "mixed", "image": "images", "ratings": "ratings"}
# By default the length of a fit is set in steps, which would hide how the time grows with the rows.
_EPOCHS = 2
_SOURCES = {"distill": "ae", "transfer": "ae", "tangent-classifier": "contractive-ae"}
_PRIVILEGED = "hint"

_FORKSERVER = multiprocessing.get_context("forkserver")
_FORKSERVER.set_forkserver_preload([__name__, "latentry.training.run", "latentry.training.methods"])


class Fit(NamedTuple):
    """The cost of one training run."""

    seconds: float
    fit_seconds: float  # the method's fit alone, in wall time
    megabytes: float


def kinds_of_data(method: str) -> list[str]:
    """The names of the samples that `method` can train on."""
    return [_KINDS[kind] for kind in METHODS[method]["data"]]


def ensure_served(folder: Path, data: str) -> None:
    """Train the model named `data`. It serves all six operations with light graphs, so overheads show."""
    if not Store(folder / "store").versions(data):
        options = {"epochs": 5, "clusters": 7, "latent": 12, "backbone": "mlp"}
        _run_forked(_train, folder, data, "supervised-ae", data, 2000, options, False)


def fit(folder: Path, method: str, data: str, rows: int, cpu: bool) -> Fit:
    """Train `method` on that many rows, after whatever source model it needs."""
    entry = METHODS[method]
    options: dict[str, Any] = {"epochs": _EPOCHS} if "epochs" in entry["options"]["properties"] else {}
    if entry["needs_source"] or method in _SOURCES:
        source = _SOURCES.get(method, "ae")
        options["source"] = f"{source}-{data}-{ROWS[data]}"
        if not Store(folder / "store").versions(options["source"]):
            fit(folder, source, data, ROWS[data], cpu)
    if method == "pretrained":
        options["source"] = str(backbone := folder / "backbone")
        if not backbone.exists():
            _run_forked(_save_backbone, backbone)
    if method == "lupi":
        options["privileged"] = _PRIVILEGED
    if method == "distill":
        options["generated"] = rows
    return _run_forked(_train, folder, f"{method}-{data}-{rows}", method, data, rows, options, cpu)


def _run_forked(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, _FORKSERVER) as pool:
        return pool.submit(function, *arguments).result()


def _save_backbone(folder: Path) -> None:
    from tests.support.backbones import tiny_backbone

    with redirect_stderr(io.StringIO()):
        tiny_backbone(folder)


def _train(
    folder: Path, name: str, method: str, data: str, rows: int, options: dict[str, Any], cpu: bool
) -> Fit:
    sample, classes = SAMPLES[data](rows, 0)
    columns = {}
    if METHODS[method]["uses_labels"] == "always":
        columns[LABEL], options["label"] = classes, LABEL
    if "privileged" in options:
        columns[_PRIVILEGED] = np.unique(classes, return_inverse=True)[1] // 2
    if data == "images":
        np.savez(file := folder / "training.npz", images=sample, **columns)
    else:
        sample.assign(**columns).to_csv(file := folder / "training.csv", index=False)
    clock = time.process_time if cpu else time.perf_counter
    started = clock()
    with redirect_stderr(io.StringIO()):  # its notes on the data
        outcome = train(file, name, method=method, store=folder / "store", device="cpu", **options)
    return Fit(clock() - started, outcome.fit_seconds, peak_megabytes(os.getpid()))
