"""The graph that a peer serves, on one thread. The peers run as scripts in their own environments."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime


class Graph:
    """An ONNX Runtime session on the file in GRAPH, which computes the outputs listed in FIELDS."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(os.environ["GRAPH"], options)
        self.fields = os.environ["FIELDS"].split(",")
        self.input = self.session.get_inputs()[0]
        self.dtype = np.float64 if "double" in self.input.type else np.float32

    def run(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Compute each field for `rows`."""
        return dict(zip(self.fields, self.session.run(self.fields, {self.input.name: rows}), strict=True))
