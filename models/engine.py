"""Runs one stored version's graphs: encoded rows in, reply fields out. Every interface ends up here."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from math import isfinite
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..api.answers import apart_from
from ..api.errors import BrokenBundle, InvalidInput, LatentryError, UnsupportedOperation
from ..api.operations import DENOISE, GENERATE, PREDICT, DenoiseOptions, GenerateOptions, Operation, Options
from ..data.result import Fields, Result
from ..data.schema import Form, Rows
from .backbones import affordable
from .catalogue import methods_serving
from .generation import plan_generation
from .manifest import Manifest
from .runtime import Runtime, Session

# A graph gets at most this much at once, so that its working memory is constant however long the input is.
_CHUNK_CELLS = 2**18
_CHUNK_ROWS = 1024
_CHUNK_SECONDS = 1  # a pretrained backbone makes megabytes of each small image

_IMAGE_GRAPHS_WITHOUT_NAN = ("encode", "cluster", "predict", "vary")


class BundleReader(Protocol):
    """Where an engine gets a version's files. `Store` is one."""

    def read(self, manifest: Manifest, file: str) -> bytes:
        """One file of the version's bundle."""
        ...


class Draw(NamedTuple):
    """A chunk of `generate`: a graph, its inputs, and how the new rows go into the reply."""

    graph: str
    feeds: Fields
    form: Form
    warnings: list[str]


class Engine:
    """Runs a version's graphs, each opened on its first use. Safe to call from several threads."""

    def __init__(
        self,
        store: BundleReader | None,
        manifest: Manifest,
        runtime: Runtime,
        files: Mapping[str, bytes] | None = None,
    ) -> None:
        """`files` are bundle files that are already in memory. If none is missing, `store` may be None."""
        self.manifest = manifest
        self.schema = manifest.data_schema
        self.name, self.width = manifest.name, self.schema.width
        self.runtime = runtime
        rows = min(_CHUNK_ROWS, _CHUNK_CELLS // self.schema.width, affordable(manifest.cost, _CHUNK_SECONDS))
        self.chunk_rows = max(1, rows)
        self.sessions: dict[str, Session] = {}
        self.sizes: dict[str, int] = {}  # bytes of each open graph
        self._store, self._files = store, files or {}
        self._opening = threading.Lock()

    def read(self, file: str) -> bytes:
        """One file of the bundle."""
        if self._store is None:
            return self._files[file]
        return self._files.get(file) or self._store.read(self.manifest, file)

    def require(self, operation: Operation) -> None:
        """Raise `UnsupportedOperation` unless this model serves `operation`."""
        if operation.name not in self.manifest.operations:
            others = methods_serving(operation.name, self.schema.kind)
            example = f", such as --method {others[0]}" if others else ""
            labels = ", and name what to predict with --label" if operation is PREDICT else ""
            raise UnsupportedOperation(
                f"The model {self.manifest.reference} ({self.manifest.method}) cannot {operation.name}; "
                f"train one with a method that can{example}{labels}."
            )

    def wanted(self, operation: Operation, options: Options) -> list[str]:
        """The names of the reply's fields: those that `options` ask for and this model has."""
        self.require(operation)
        served = {tensor.name for tensor in self.manifest.graphs[operation.name].outputs}
        return [name for name in operation.field_names(options) if name in served]

    def answer(self, operation: Operation, rows: Rows, options: Options) -> Result:
        """Run any operation but `generate`, on rows that have passed the schema's checks."""
        fields = self.infer(operation.name, self.wanted(operation, options), rows.values)
        return self.finish(fields, rows, options)

    def finish(self, fields: Fields, rows: Rows, options: Options) -> Result:
        """Make one caller's result from the graph's outputs for its rows, by applying its `options`."""
        if type(options) is DenoiseOptions and options.only_missing:
            given = rows.values.astype(self.schema.dtype, copy=False)
            fields["outputs"] = np.where(np.isnan(given), fields["outputs"], given)
            if self.schema.kind == "table":
                rows.unknown |= self.schema.finer_dates(given)
        elif rows.unknown:
            rows.unknown = {}
        if rows.kept:
            rows.kept = apart_from(fields, rows.kept)
        return Result(self.manifest, fields, rows)

    def generate(
        self, options: GenerateOptions, like: Sequence[Rows] | None = None, codes: Any = None
    ) -> Iterator[Result]:
        """Yield new rows in chunks. The chunks are the same over every interface, and so are the rows."""
        for draw in self.draws(options, like, codes):
            yield self.drawn(draw, self.run(draw.graph, ["outputs"], draw.feeds))

    def draws(
        self, options: GenerateOptions, like: Sequence[Rows] | None = None, codes: Any = None
    ) -> Iterator[Draw]:
        """The chunks of `generate` before they are run, for a caller that runs several as one."""
        self.require(GENERATE)
        form = like[0].form if like else "nested" if self.schema.kind == "image" else "objects"
        if form == "lines":  # made-up users have no ids
            form = "objects"
        warnings = [warning for rows in like or () for warning in rows.warnings]
        values = self._impute_pixels("vary", _first_rows(like, options.count)) if like else None
        for graph, feeds in plan_generation(self.manifest, options, values, codes, self.chunk_rows):
            yield Draw(graph, feeds, form, warnings)
            warnings = []

    def drawn(self, draw: Draw, fields: Fields) -> Result:
        """The result of one chunk of `generate`, from its graph's outputs."""
        return Result(self.manifest, fields, Rows(fields["outputs"], draw.form, draw.warnings))

    def infer(self, graph: str, wanted: Sequence[str], values: np.ndarray, gaps: bool = True) -> Fields:
        """Run a graph on encoded rows `(rows, width)`. `gaps=False` promises that there is no NaN."""
        if gaps:
            values = self._impute_pixels(graph, values)
        step = self.chunk_rows
        if len(values) <= step:
            return self.run(graph, wanted, {"inputs": values})
        fields: Fields = {}
        for start in range(0, len(values), step):  # each chunk is copied out while it is in cache, and freed
            for name, part in self.run(graph, wanted, {"inputs": values[start : start + step]}).items():
                if not start:
                    fields[name] = np.empty((len(values), *part.shape[1:]), part.dtype)
                fields[name][start : start + step] = part
        return fields

    def warm(self, graph: str) -> None:
        """Open a graph and run it on a row of zeros, so that the first caller waits for neither."""
        layout, session = self.manifest.graphs[graph], self.sessions.get(graph) or self.open(graph)
        with self._as_broken_bundle(graph, "run"):
            feeds = {tensor.name: np.zeros((1, *tensor.shape), tensor.dtype) for tensor in layout.inputs}
            session([tensor.name for tensor in layout.outputs], feeds)

    def _impute_pixels(self, graph: str, values: np.ndarray) -> np.ndarray:
        """`values` with missing pixels imputed, if the graph is one that takes no NaN."""
        if (
            self.schema.kind != "image"
            or graph not in _IMAGE_GRAPHS_WITHOUT_NAN
            or not np.isnan(values.min())
        ):
            return values
        gaps = np.isnan(values)
        incomplete = np.flatnonzero(gaps.any(axis=1))
        if DENOISE.name not in self.manifest.operations:
            raise InvalidInput(
                f"Row {incomplete[0]} has missing pixels, which this model cannot fill; give them all."
            )
        filled = self.infer(DENOISE.name, ["outputs"], values[incomplete])["outputs"]
        values = values.copy()
        values[incomplete] = np.where(gaps[incomplete], filled, values[incomplete])
        return values

    def run(self, graph: str, wanted: Sequence[str], feeds: Mapping[str, np.ndarray]) -> Fields:
        """Run a graph once, and check that its results are finite."""
        session = self.sessions.get(graph) or self.open(graph)
        try:
            fields = dict(zip(wanted, session(wanted, feeds), strict=True))
        except Exception:
            self.warm(graph)  # raises `BrokenBundle` if the graph is at fault, and not these rows
            raise
        for values in fields.values():
            # On a few cells, Python's own sum is quicker than starting one of numpy's loops.
            if not (
                isfinite(sum(values.ravel().tolist())) if values.size <= 64 else np.isfinite(values).all()
            ):
                raise InvalidInput("The input is too far outside the training data to give finite results; "
                                   "check its units.")  # fmt: skip
        return fields

    def open(self, graph: str) -> Session:
        """The session that runs a graph, which is read and opened the first time."""
        with self._opening:
            if session := self.sessions.get(graph):
                return session
            content = self.read(f"{graph}.onnx")
            with self._as_broken_bundle(graph, "open"):
                session = self.runtime.open(content)
            self.sessions[graph], self.sizes[graph] = session, len(content)
            return session

    @contextmanager
    def _as_broken_bundle(self, graph: str, verb: str) -> Iterator[None]:
        try:
            yield
        except LatentryError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise BrokenBundle(
                f"ONNX Runtime cannot {verb} {graph}.onnx of {self.manifest.reference} ({error}); "
                "upgrade it, or promote another version."
            ) from error


def _first_rows(parts: Sequence[Rows], count: int | None) -> np.ndarray:
    """The first `count` rows only, so that the work matches `count`, by which a service limits it."""
    *starts, total = accumulate((len(rows.values) for rows in parts), initial=0)
    count, placed = count or total, zip(parts, starts, strict=True)
    return np.concatenate([rows.values[: count - start] for rows, start in placed if start < count])


def joined(parts: Sequence[Fields]) -> Fields:
    """The fields of consecutive chunks, as one."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def in_chunks(rows: Rows, size: int) -> list[Rows]:
    """`rows` as consecutive views of at most `size` rows. The first carries the warnings."""
    if len(rows.values) <= size:
        return [rows]
    chunks = [
        Rows(
            rows.values[start : start + size],
            rows.form,
            kept={column: cells[start : start + size] for column, cells in rows.kept.items()},
        )
        for start in range(0, len(rows.values), size)
    ]
    chunks[0].warnings = rows.warnings
    for (row, column), cell in rows.unknown.items():
        chunks[row // size].unknown[row % size, column] = cell
    return chunks
