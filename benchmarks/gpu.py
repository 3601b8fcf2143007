"""python -m benchmarks.gpu: the CUDA paths against the CPU's, for speed and for agreement.

It needs the gpu extra and a GPU. `--device cpu` runs the same steps with the CPU on both sides.
"""

import argparse
import sys
import timeit
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from latentry.api.errors import SetupError
from latentry.api.operations import GENERATE, OPERATIONS, Operation
from latentry.models import Store
from latentry.models.model import Model
from latentry.models.runtime import Runtime
from latentry.training import train

from .load import HttpRequest
from .processes import serve
from .results import Targets, describe_machine, print_header, print_row
from .synthetic import MODELS, images, numbers

TOLERANCE = 1e-3  # of a field's spread, in 99.9% of its cells; the rest may be ties that fell the other way
_BATCHES = (1, 256, 16_384)
_CASES = {
    "M": (*MODELS["M"], images),
    "conv": (MODELS["M"][0], {"backbone": "conv"}, images),
    "T": (*MODELS["T"], numbers),
}


def _run_operation(model: Model, operation: Operation, rows: np.ndarray) -> dict[str, np.ndarray]:
    options = operation.parse_options({"count": len(rows), "seed": 0} if operation is GENERATE else {})
    results = list(model.stream(operation, None if operation is GENERATE else rows, options))
    return {name: np.concatenate([result.fields[name] for result in results]) for name in results[0].fields}


def _difference(left: dict[str, np.ndarray], right: dict[str, np.ndarray]) -> float:
    """The largest 99.9th percentile of a field's absolute differences, over that field's range."""
    return max(
        np.quantile(np.abs(left[name] - right[name]), 0.999) / (np.ptp(right[name]) or 1) for name in right
    )


def _speed(models: list[Model], operation: Operation, rows: np.ndarray) -> str:
    """The first model's speed over the second's, and its rows a second."""
    calls = (partial(_run_operation, model, operation, rows) for model in models)
    on_device, on_cpu = (min(timeit.repeat(call, number=1, repeat=3)) for call in calls)
    return f"{on_cpu / on_device:.2f}x, {len(rows) / on_device:,.0f} rows/s"


def main() -> int:
    """Train on the device, and compare each operation's results and speed with the CPU's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device, targets = parser.parse_args().device, Targets()
    try:
        Runtime(device)
    except SetupError as error:
        sys.exit(str(error))
    with TemporaryDirectory() as folder:
        store = Store(folder)
        for name, (data, options, _) in _CASES.items():
            train(data(), name, method="ae", store=store, device=device, epochs=2, clusters=10, **options)
        print(f"{describe_machine()}; {device} beside cpu\n")
        print_header(
            "Model | Operation | Difference" + "".join(f" | Speed at {size:,} rows" for size in _BATCHES)
        )
        for name, (*_, make_rows) in _CASES.items():
            models = [store.load(name, device=each) for each in (device, "cpu")]
            for operation in map(OPERATIONS.__getitem__, models[0].manifest.operations):
                rows = make_rows(2000, seed=1)
                difference = _difference(*(_run_operation(model, operation, rows) for model in models))
                speeds = (_speed(models, operation, make_rows(size)) for size in _BATCHES)
                print_row(name, operation.name, targets.at_most(difference, TOLERANCE, ".1e"), *speeds)

        request = HttpRequest("/encode?model=conv", orjson.dumps({"inputs": images(1).tolist()}))
        for each in (device, "cpu"):
            with serve(store, f"--device={each}") as service:
                load = request.load(service.url.removeprefix("http://"), 64, 3)
            print(f"\nServing conv on {each}: {load.rate:,.0f} requests/s, p99 {load.p99 * 1000:.1f} ms")
    return targets.finish()


if __name__ == "__main__":
    sys.exit(main())
