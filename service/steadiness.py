"""Whether a seed's rows may share a run with other callers' rows."""

import numpy as np

from ..api.operations import GenerateOptions
from ..models.engine import Engine

# Odd sizes leave a kernel a remainder, and the larger ones are split among threads. An unsteady graph may
# change as few as one row in a hundred, so each size is tried on many.
_SIZES = (1, 2, 3, 5, 9, 17, 23, 37, 65)
_ROWS = 256


def is_steady(engine: Engine) -> bool:
    """Whether `generate` gives a row the same last bit in a run of any size, and at any place in it.

    That depends on the graph, the device and the kernels that ONNX Runtime picks, so it is tried.
    """
    graph, feeds, *_ = next(engine.generation_chunks(GenerateOptions(count=engine.chunk_rows, seed=0)))

    def outputs(start: int, stop: int) -> np.ndarray:
        part = {name: values[start:stop] for name, values in feeds.items()}
        return engine.run(graph, ["outputs"], part)["outputs"]

    whole = outputs(0, engine.chunk_rows)
    spans = ((at, at + size) for size in reversed(_SIZES) for at in range(0, min(_ROWS, len(whole)), size))
    return all(np.array_equal(outputs(start, stop), whole[start:stop]) for start, stop in spans)
