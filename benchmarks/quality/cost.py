"""What the default table model costs: its speed on one core, and training on small, wide and long tables."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.ensemble import IsolationForest

from latentry.metrics.tables import imputation_errors, means_and_modes
from latentry.models.engine import Engine
from latentry.models.model import Model
from latentry.models.runtime import Runtime

from ..processes import require_module
from ..synthetic import fifty_columns, mixed_table, wide_table
from ..width.profiler import Profiler
from .imputation import hide_cells
from .metric import Metric
from .models import ModelCache
from .sampling import MAX_SMALL_TRAINING_SECONDS, MAX_TRAINING_SECONDS
from .tables import Table, fixed_table

# Each table's generator and training rows, and limits in seconds and in megabytes (0.1.0's, rounded up).
SIZES = {
    "100-rows": (mixed_table, 100, MAX_SMALL_TRAINING_SECONDS, 500),
    "2000-columns": (partial(wide_table, columns=2000), 5000, MAX_TRAINING_SECONDS, 1600),
    "million-rows": (partial(fifty_columns, seed=0), 1_000_000, MAX_TRAINING_SECONDS, 2100),
}
_TEST_ROWS = 1000
_MIN_SPEED_UPS = {1: 4, 1000: 1}  # by the number of rows in a call
_SAMPLES = 50_000


def speed(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """The bare `score` graph beside an exported Isolation Forest, and `generate`. All run on one thread.

    A time is the processor time of the quickest of several calls.
    """
    runtime, profiler = Runtime("cpu", threads=1), Profiler(cpu=True, min_seconds=1)
    for name in names:
        table = fixed_table(name)
        model = Model(Engine(models.store, models.default(table).manifest, runtime))
        ours, inputs = model.engine.open("score"), model.schema.encode(table.test).values
        inputs = inputs.astype(model.manifest.graphs["score"].inputs[0].dtype)
        training, test = (
            np.nan_to_num(table.encode(rows), nan=-1).astype(np.float32)
            for rows in (table.training, table.test)
        )
        forest = runtime.open(_forest_graph(training))
        for count, minimum in _MIN_SPEED_UPS.items():
            calls = {
                "our µs": partial(ours, ["anomaly_scores"], {"inputs": inputs[:count]}),
                "the forest's µs": partial(forest, ["scores"], {"X": test[:count]}),
            }
            times = {key: 1e6 * profiler.seconds(call) for key, call in calls.items()}
            ratio, title = times["the forest's µs"] / times["our µs"], f"{name}, {count:,} at a time"
            yield Metric(
                "`score` graph, speed over Isolation Forest's", title, ratio, times, minimum, spec=".2f"
            )
        rate = _SAMPLES / profiler.seconds(partial(model.generate, _SAMPLES, seed=0, form="arrow"))
        yield Metric("Samples a second", name, rate, min=25_000, spec=",.0f")


def sizes(models: ModelCache, names: Sequence[str]) -> Iterator[Metric]:
    """The whole training command on generated tables, and two signs that its model works."""
    for name in names:
        generate, count, max_seconds, max_megabytes = SIZES[name]
        rows = generate(count + _TEST_ROWS)
        table, title = Table(name, rows[:count], rows[count:]), f"{count:,} x {rows.shape[1]:,}"
        run, model = models.training_run(table), models.default(table)
        yield Metric("Seconds to train", title, run.seconds, max=max_seconds, spec=".1f")
        yield Metric("Peak megabytes to train", title, run.megabytes, max=max_megabytes, spec=".0f")
        share = float(np.mean(model.score(table.test).anomaly_scores > 1))
        yield Metric("Fresh rows over 1.0", title, share, spec=".1%")
        complete, gapped = hide_cells(table)
        truth, masked = table.encode(complete), table.encode(gapped)
        filled = table.encode(model.denoise(gapped, only_missing=True).outputs)
        ours, means = (
            imputation_errors(table.scaler, truth, masked, each)["number_error"]
            for each in (filled, means_and_modes(table.scaler, table.encoded))
        )
        yield Metric("Filling, RMSE", title, ours, {"the mean": means}, max=means)


def _forest_graph(rows: np.ndarray) -> bytes:
    """scikit-learn's IsolationForest at its defaults, fitted on `rows` and exported by skl2onnx."""
    forest = IsolationForest(random_state=0).fit(rows)
    graph = require_module("skl2onnx").to_onnx(forest, rows[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    return graph.SerializeToString()
