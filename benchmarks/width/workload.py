"""A workload: its rows in each form, its bare graph, and its correct answer."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pyarrow as pa
from PIL import Image

from latentry.api import Client
from latentry.api.operations import GENERATE, Operation
from latentry.cli.background import BackgroundService
from latentry.models import Store
from latentry.models.generation import plan_generation

from .profiler import Call
from .samples import LABEL, SAMPLES

SEED = 7
Alternatives = Sequence[Call]
"""Several ways to do one step, of which the fastest counts."""


@dataclass
class Clients:
    """The store, the running service and the connections to it. Each kind of data names its own model."""

    folder: Path
    store: Store
    service: BackgroundService
    client: Client
    http: HTTPConnection
    channel: grpc.Channel


@dataclass
class Case:
    """A workload through one interface, with its request ready to send."""

    run: Call
    read: Callable[[Any], Any]  # takes `run`'s reply to its first field, or to a table that holds it
    # Takes that reply to the steps in which libraries alone would parse the request and write the reply.
    codec_steps: Callable[[Any], list[Alternatives]] = lambda _: []
    is_text: bool = False  # whether those steps are part of the floor, as for JSON and CSV
    start_up: Call | None = None  # for a command, the same run on one row


class Workload:
    """One operation on a number of rows of one kind of data."""

    def __init__(self, clients: Clients, data: str, operation: Operation, rows: int) -> None:
        self.clients, self.data, self.operation, self.rows = clients, data, operation, rows
        self.model = clients.store.load(data, device="cpu")
        self.generates = operation is GENERATE
        self.options = {"count": rows, "seed": SEED} if self.generates else {}
        self.sample = SAMPLES[data](rows, SEED)[0]
        self.field = operation.fields[0].name

    @cached_property
    def array(self) -> np.ndarray:
        """The rows as an array."""
        return np.ascontiguousarray(self.sample)

    @cached_property
    def table(self) -> pa.Table:
        """The rows as an Arrow table."""
        if self.data == "images":
            pixels = pa.FixedSizeListArray.from_arrays(self.sample.ravel(), self.sample[0].size)
            return pa.table({"image": pixels})
        return pa.Table.from_pandas(self.sample, preserve_index=False).replace_schema_metadata()

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The rows as dicts."""
        return self.table.to_pylist()

    @cached_property
    def files(self) -> list[bytes]:
        """The images as PNG files."""
        return [to_bytes(partial(Image.fromarray(pixels).save, format="PNG")) for pixels in self.sample]

    @cached_property
    def bare_graph(self) -> Alternatives:
        """Plain ONNX Runtime on encoded rows: all at once, or in chunks that stay in cache."""
        import onnxruntime

        engine, options = self.model.engine, self.operation.parse_options(self.options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = engine.runtime.threads
        graph = engine.read(f"{engine.graph_of(self.operation)}.onnx")
        session = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
        run = partial(session.run, engine.graph_outputs(self.operation, options))
        step = engine.chunk_rows
        if self.generates:
            chunks = list(plan_generation(engine.manifest, GENERATE.name, options, None, None, step))
        else:
            values = engine.schema.encode(self.sample).values
            chunks = [{"inputs": values[at : at + step].copy()} for at in range(0, self.rows, step)]
        whole = {name: np.concatenate([feeds[name] for feeds in chunks]) for name in chunks[0]}
        return [partial(run, whole), lambda: [run(feeds) for feeds in chunks]]

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.bare_graph[0]()[0].reshape(self.rows, -1)

    def is_correct(self, answer: Any) -> bool:
        """Whether a reply's first field is the bare graph's. A near tie may fall the other way in a batch."""
        got, expected = self._encoded(answer), self._expected
        if got.size != expected.size:
            return False
        tolerance = 1e-3
        if self.field == "outputs" and self.data == "images":
            tolerance = 0.51  # a PNG holds whole numbers
        elif self.field == "outputs":  # and a date whole days
            tolerance = [86_400 if column == "joined" else 1e-3 for column in self.sample]
        return np.isclose(got.reshape(expected.shape), expected, 0, tolerance, equal_nan=True).mean() >= 0.999

    def _encoded(self, answer: Any) -> np.ndarray:
        """Any interface's first field, converted to the graph's output."""
        if hasattr(answer, "__arrow_c_stream__"):
            answer = pa.table(answer)
        if self.field == "outputs":
            if isinstance(answer, pa.Table) and self.data == "images":
                return answer["image"].combine_chunks().flatten().to_numpy()
            return self.model.schema.encode(answer).values
        if isinstance(answer, pa.Table):
            prefix = LABEL if self.field == "predictions" else self.field
            answer = np.column_stack(
                [answer[name].to_pylist() for name in answer.column_names if name.startswith(prefix)]
            )
        if self.field == "predictions":
            cells = [row[LABEL] if isinstance(row, dict) else row[0] for row in answer]
            return np.array(list(map(self.model.manifest.targets[0].classes.index, cells)))
        return np.asarray(answer)


def to_bytes(write: Callable[[io.BytesIO], object]) -> bytes:
    """What `write` writes to a file."""
    write(file := io.BytesIO())
    return file.getvalue()
