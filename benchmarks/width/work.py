"""One operation on one set of rows: the rows in each form, the bare graph, and the right answer."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from latentry.api import Client
from latentry.api.operations import GENERATE, Operation
from latentry.cli.background import Background
from latentry.models import Store
from latentry.models.generation import plan_generation

from .meter import Call
from .samples import LABEL, SAMPLES

SEED = 7
Step = Sequence[Call]
"""Several libraries' ways to do one thing, of which the fastest counts."""


@dataclass
class Site:
    """Where the works run. Each kind of data has a model of its own name."""

    folder: Path
    store: Store
    service: Background
    client: Client
    http: Any
    channel: Any


@dataclass
class Trial:
    """A work through one interface, with its request ready."""

    run: Call
    read: Callable[[Any], Any]
    """From what `run` returns to the reply's first field, or to a table that holds it."""
    coding: Callable[[Any], list[Step]] = lambda _: []
    """From the same to the parsing and writing of these bodies, by the libraries alone."""
    is_text: bool = False
    """Whether that is part of the floor, as for JSON and CSV."""
    start_up: Call | None = None
    """A command's same run on one row."""


class Work:
    def __init__(self, site: Site, data: str, operation: Operation, rows: int) -> None:
        self.site, self.data, self.operation, self.rows = site, data, operation, rows
        self.model = site.store.load(data, device="cpu")
        self.generates = operation is GENERATE
        self.options = {"count": rows, "seed": SEED} if self.generates else {}
        self.given = SAMPLES[data](rows, SEED)[0]
        self.field = operation.fields[0].name

    @cached_property
    def array(self) -> np.ndarray:
        return np.ascontiguousarray(self.given)

    @cached_property
    def table(self) -> pa.Table:
        if self.data == "images":
            pixels = pa.FixedSizeListArray.from_arrays(self.given.ravel(), self.given[0].size)
            return pa.table({"image": pixels})
        return pa.Table.from_pandas(self.given, preserve_index=False).replace_schema_metadata()

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        return self.table.to_pylist()

    @cached_property
    def files(self) -> list[bytes]:
        return [written(partial(Image.fromarray(pixels).save, format="PNG")) for pixels in self.given]

    @cached_property
    def bare(self) -> Step:
        """ONNX Runtime as it comes, on rows that are ready: all at once, and in chunks that stay in cache."""
        import onnxruntime

        engine, options = self.model.engine, self.operation.parse_options(self.options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = engine.runtime.threads
        graph = engine.read(f"{self.operation.name}.onnx")
        session = onnxruntime.InferenceSession(graph, settings, ["CPUExecutionProvider"])
        run = partial(session.run, engine.wanted(self.operation, options))
        step = engine.chunk_rows
        if self.generates:
            chunks = [feeds for _, feeds in plan_generation(engine.manifest, options, None, None, step)]
        else:
            values = engine.schema.encode(self.given).values
            chunks = [{"inputs": values[at : at + step].copy()} for at in range(0, self.rows, step)]
        whole = {name: np.concatenate([feeds[name] for feeds in chunks]) for name in chunks[0]}
        return [partial(run, whole), lambda: [run(feeds) for feeds in chunks]]

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.bare[0]()[0].reshape(self.rows, -1)

    def is_right(self, answer: Any) -> bool:
        """Whether a reply's first field is the bare graph's. A near tie may fall the other way in a batch."""
        got, expected = self._encoded(answer), self._expected
        if got.size != expected.size:
            return False
        tolerance = 1e-3
        if self.field == "outputs" and self.data == "images":
            tolerance = 0.51  # a PNG holds whole numbers
        elif self.field == "outputs":  # and a date whole days
            tolerance = [86_400 if column == "joined" else 1e-3 for column in self.given]
        return (np.abs(got.reshape(expected.shape) - expected) <= tolerance).mean() >= 0.999

    def _encoded(self, answer: Any) -> np.ndarray:
        """Any interface's first field in the graph's terms."""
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


def written(write: Callable[[io.BytesIO], object]) -> bytes:
    write(file := io.BytesIO())
    return file.getvalue()
