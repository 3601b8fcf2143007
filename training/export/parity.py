"""The parity check: each exported graph must give torch's numbers, before anything is stored."""

import numpy as np

from ...api.errors import TrainingFailed
from ...data.result import concat_fields
from ...data.schema.column import UNKNOWN
from ...models.runtime import Runtime
from ..network import Network
from .graphs import Graphs

ROWS = 48
_SMALL_BATCHES = (1, 7)
_TOLERANCE = 2e-3  # of an output's spread
_SHOWN_SHARES = {"score": 0.95, "confidence": 0.8, "given": 0.15}  # of the cells, for graphs that need gaps
_UNKNOWN_SHARE = 0.1  # of the cells that are scored
_NEAR_TIES = 0.1  # the share of rows in which a rounding or a nearest centre may fall the other way


def check_parity(network: Network, graphs: Graphs, inputs: np.ndarray) -> None:
    """Compare every graph with torch on `inputs`, `(rows, columns)`, as one batch and as smaller ones."""
    runtime, random = Runtime("cpu", threads=1), np.random.default_rng(0)
    kind = network.method.kind
    complete = inputs if kind.encodes_missing else np.nan_to_num(inputs, nan=float(np.nanmean(inputs)))
    for name, (layout, content) in graphs.items():
        feeds = {}
        for tensor in layout.inputs:
            match tensor.name:
                case "inputs" if name in _SHOWN_SHARES:
                    values = np.where(random.random(inputs.shape) < _SHOWN_SHARES[name], inputs, np.nan)
                    values[random.random(inputs.shape) < _UNKNOWN_SHARE * (name == "score")] = UNKNOWN
                case "inputs":
                    values = inputs if name in ("reconstruct", "denoise") else complete
                case "codes":
                    values = network.run("encode", {"inputs": complete})["codes"]
                case "condition":
                    values = random.integers(-1, network.method.classes, len(inputs))
                case _:
                    values = random.standard_normal((len(inputs), *tensor.shape))
            feeds[tensor.name] = np.ascontiguousarray(values, tensor.dtype)

        expected, session = network.run(name, feeds), runtime.open(content)
        wanted = list(expected)
        for cuts in ((), _SMALL_BATCHES):
            batches = [rows for rows in np.split(np.arange(len(inputs)), cuts) if len(rows)]
            results = [
                session(wanted, {key: values[rows] for key, values in feeds.items()}) for rows in batches
            ]
            actual = concat_fields([dict(zip(wanted, result, strict=True)) for result in results])
            for field in wanted:
                has_complete = not actual.keys().isdisjoint(("smoothed", "filled"))
                may_be_blank = field == "labels" or (field == "outputs" and has_complete)
                if not _agree(expected[field], actual[field]) or (
                    np.isnan(actual[field]).any() > may_be_blank
                ):
                    raise TrainingFailed(
                        f"The graph '{name}' gives other '{field}' than PyTorch, so nothing was stored; "
                        "install the tested versions of torch, onnx and onnxruntime."
                    )


def _agree(expected: np.ndarray, actual: np.ndarray) -> bool:
    if expected.shape != actual.shape or np.isinf(actual).any():
        return False
    differ, expected, actual = np.isnan(expected) != np.isnan(actual), *map(np.nan_to_num, (expected, actual))
    # Float64 outputs are a table's, each column in its own units. The others share one scale.
    spread = np.ptp(expected, axis=0) if expected.dtype == np.float64 else np.ptp(expected)
    rounding = 1e-4 if expected.dtype == np.float32 else 1e-12
    differ |= np.abs(actual - expected) > _TOLERANCE * spread + rounding * np.abs(expected) + 1e-5
    return bool(differ.sum(axis=0).max() <= max(1, _NEAR_TIES * len(expected)))
