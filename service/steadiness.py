"""Whether a seed's rows may share a run with other callers' rows."""

from itertools import pairwise

import numpy as np

from ..api.operations import GenerateOptions
from ..models.engine import Engine

_CUTS = (0, 1, 2, 3, 4, 5, 7, 10, 15, 23, 40, 105)  # runs of odd sizes, which leave a kernel a remainder


def is_steady(engine: Engine) -> bool:
    """Whether `generate` gives a row the same last bit in a run of any size, and at any place in it.

    That depends on the graph, the device and the kernels that ONNX Runtime picks, so it is tried.
    """
    graph, feeds, *_ = next(engine.draws(GenerateOptions(count=engine.chunk_rows, seed=0)))

    def outputs(start: int, stop: int) -> np.ndarray:
        part = {name: values[start:stop] for name, values in feeds.items()}
        return engine.run(graph, ["outputs"], part)["outputs"]

    whole = outputs(0, engine.chunk_rows)
    spans = [(start, stop) for start, stop in pairwise(_CUTS) if start < len(whole)]
    return all(np.array_equal(outputs(start, stop), whole[start:stop]) for start, stop in spans)
