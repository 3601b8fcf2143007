"""Mosec at its fastest: one worker, orjson both ways, and batching on or off as BATCH says."""

import os
from typing import Any

import numpy as np
import orjson
from graph import Graph
from mosec import Server, Worker

BATCH = int(os.environ["BATCH"])


class Inference(Worker):
    """A worker that takes and returns JSON."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = Graph()

    def deserialize(self, data: bytes) -> np.ndarray:
        """The request's rows, or for `generate` the noise to decode."""
        request = orjson.loads(data)
        if "count" in request:
            random = np.random.default_rng(request["seed"])
            return random.standard_normal((request["count"], self.graph.input.shape[1]), dtype=np.float32)
        return np.asarray(request["inputs"], self.graph.dtype)

    def serialize(self, data: Any) -> bytes:
        """The fields as JSON."""
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)

    def forward(self, data: Any) -> Any:
        """Run one request, or with batching a list of them."""
        if BATCH == 1:
            return self.graph.run(data)
        fields, replies, start = self.graph.run(np.concatenate(data)), [], 0
        for rows in data:
            replies.append({name: values[start : start + len(rows)] for name, values in fields.items()})
            start += len(rows)
        return replies


class BinaryInference(Inference):
    """A worker that takes and returns bare float32, which is less work than a `.npy` header."""

    def deserialize(self, data: bytes) -> np.ndarray:
        return np.frombuffer(data, np.float32).reshape(-1, self.graph.input.shape[1])

    def serialize(self, data: Any) -> bytes:
        return data["codes"].tobytes()


if __name__ == "__main__":
    server = Server()
    worker = BinaryInference if os.environ["BODY"] == "binary" else Inference
    server.append_worker(worker, num=1, max_batch_size=BATCH, max_wait_time=1 if BATCH > 1 else 0)
    server.run()
