"""Runs one stored version's graphs: encoded rows in, reply fields out. Every interface ends up here."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from math import isfinite
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..api.answers import prefix_clashing_names
from ..api.errors import BrokenBundle, InvalidInput, LatentryError, UnsupportedOperation
from ..api.kept_columns import ALL_COLUMNS
from ..api.operations import (
    DENOISE,
    GENERATE,
    PREDICT,
    RECONSTRUCT,
    SCORE,
    SIMILAR,
    DenoiseOptions,
    GenerateOptions,
    Operation,
    Options,
    ReconstructOptions,
    ScoreOptions,
    SimilarOptions,
)
from ..data.result import Fields, Result
from ..data.schema import Rows, Schema
from ..data.schema.column_set import as_inputs, with_blanks
from ..data.schema.holding import hand_back, match_formats
from .catalogue import catalogue, methods_serving
from .confidence import confidence_of
from .file_shape import FileShape
from .generation import GenerationChunk, first_rows, generation_graph, label_feeds, plan_generation
from .given_row import GivenRow
from .index import Index
from .manifest import Manifest
from .reasons import Explainer, anomaly_maps
from .runtime import Runtime, Session, affordable_rows
from .screening import Screen

if TYPE_CHECKING:
    from .index.contents import IndexFiles

# A graph gets at most this much at once, so that its working memory is constant however long the input is.
_CHUNK_CELLS = 2**18
_CHUNK_ROWS = 1024
# The default table model works out hundreds of values for each missing cell.
_IMPUTING_GRAPHS, _IMPUTED_CELLS, _MIN_IMPUTED_ROWS = ("denoise", "confidence"), 2**14, 64
_CHUNK_SECONDS = 1  # a pretrained backbone makes megabytes of each small image

_IMAGE_GRAPHS_WITHOUT_NAN = ("encode", "cluster", "predict", "vary")
# The output in which a table's graph gives its rows with no blanks. With none, `outputs` have no blanks.
_COMPLETE_OUTPUTS = {"denoise": "smoothed"} | dict.fromkeys(("generate", "given", "vary", "decode"), "filled")
# The outputs that need not be finite: surprises are only ranked, most cells' intervals are not used, and a
# label may be blank.
_UNBOUNDED_OUTPUTS = {"surprises", "lows", "highs", "labels"}
_TRIAL = GenerateOptions(count=32, seed=0)  # the rows that show whether any can hold some given cells
# The graphs that only the default model of a table has, and what each is needed for.
_TABLE_GRAPHS = {"given": "generate rows with 'given' cells", "confidence": "'explain' what denoise changes"}


class BundleReader(Protocol):
    """Where an engine gets a version's files. `Store` is one."""

    def read(self, manifest: Manifest, file: str) -> bytes:
        """One file of the version's bundle."""
        ...

    def index_files(self, manifest: Manifest) -> "IndexFiles":
        """The files of the version's index."""
        ...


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
        self.name, self.width = manifest.name, self.schema.input_width
        self.runtime = runtime
        table = self.schema if self.schema.kind == "table" else None
        self._private, self._unlearned = (table.private_at, table.unlearned_at) if table else ([], [])
        self._texts = table.text_at if table else []
        self._complete = {
            graph: tensor.name
            for graph, layout in manifest.graphs.items()
            for tensor in layout.outputs
            if tensor.name == _COMPLETE_OUTPUTS.get(graph)
        }
        rows = min(_CHUNK_ROWS, _CHUNK_CELLS // self.width, affordable_rows(manifest.cost, _CHUNK_SECONDS))
        self.chunk_rows = self._imputed_rows = max(1, rows)
        if "confidence" in manifest.graphs:
            self._imputed_rows = min(
                self.chunk_rows, max(_MIN_IMPUTED_ROWS, _IMPUTED_CELLS // self.schema.width)
            )
        self.sessions: dict[str, Session] = {}
        self.sizes: dict[str, int] = {}  # bytes of each open graph
        self._store, self._files = store, files or {}
        self._opening = threading.Lock()

    @property
    def store(self) -> BundleReader:
        """The store of its version, or `UnsupportedOperation` if it has only some files in memory."""
        if self._store is None:
            raise UnsupportedOperation(
                "This model keeps only its graphs; for an index or its clusters' description, use `train`."
            )
        return self._store

    def read(self, file: str) -> bytes:
        """One file of the bundle."""
        if self._store is None:
            return self._files[file]
        return self._files.get(file) or self._store.read(self.manifest, file)

    def require(self, operation: Operation) -> None:
        """Raise `UnsupportedOperation` unless this model serves `operation`. `index` judges `similar`."""
        if operation.name not in self.manifest.operations and operation is not SIMILAR:
            others = methods_serving(operation.name, self.schema.kind)
            example = f", such as --method {others[0]}" if others else ""
            labels = ", and name what to predict with --label" if operation is PREDICT else ""
            raise UnsupportedOperation(
                f"The model {self.manifest.reference} ({self.manifest.method}) cannot {operation.name}; "
                f"train one with a method that can{example}{labels}."
            )

    def _require_table_graph(self, graph: str) -> None:
        manifest, default = self.manifest, catalogue()["default"]
        if graph in manifest.graphs:
            return
        if self.schema.kind != "table":
            fix = "only a model of a table can"
        elif manifest.method == default and manifest.format == 1:
            fix = "release 0.1.0 trained it, so retrain it"
        else:
            fix = f"train one with the default method, {default}"
        raise UnsupportedOperation(
            f"The model {manifest.reference} ({manifest.method}) cannot {_TABLE_GRAPHS[graph]}; {fix}."
        )

    def graph_of(self, operation: Operation) -> str:
        """The graph that serves an operation. Without a graph of its own, `score` uses `reconstruct`."""
        if operation is SIMILAR:
            return self.manifest.index_graph
        is_borrowed = operation is SCORE and SCORE.name not in self.manifest.graphs
        return RECONSTRUCT.name if is_borrowed else operation.name

    def graph_outputs(self, operation: Operation, options: Options) -> list[str]:
        """The outputs of the operation's graph from which the reply to these `options` is made."""
        self.require(operation)
        if operation is SIMILAR:
            return ["codes"]
        if type(options) is ScoreOptions:
            needs_errors = options.explain and SCORE.name not in self.manifest.graphs
            return ["anomaly_scores", "column_errors"] if needs_errors else ["anomaly_scores"]
        if type(options) is DenoiseOptions and options.explain:
            self._require_table_graph("confidence")
        if options.wants_complete_rows:
            return [self._complete.get(operation.name, "outputs")]
        served = {tensor.name for tensor in self.manifest.graphs[operation.name].outputs}
        return [name for name in operation.field_names(options) if name in served]

    def schema_for(self, options: Options) -> Schema:
        """The schema to read a request with. It holds those given cells that the reply hands back."""
        if options.hands_back or (type(options) is ScoreOptions and options.explain):
            return self._holding_all
        if self._private and type(options) in (DenoiseOptions, ReconstructOptions):
            return self._holding_private
        return self.schema

    @cached_property
    def _holding_all(self) -> Schema:
        return self.schema.holding(range(self.schema.width)) if self.schema.kind == "table" else self.schema

    @cached_property
    def _holding_private(self) -> Schema:
        return self.schema.holding(self._private) if self.schema.kind == "table" else self.schema

    @cached_property
    def index(self) -> Index:
        """The stored codes that `similar` searches."""
        return Index(lambda: self.store.index_files(self.manifest), self.manifest, self.infer)

    def answer(self, operation: Operation, rows: Rows, options: Options) -> Result:
        """Run any operation but `generate`, on rows that have passed the schema's checks."""
        fields = self.infer(self.graph_of(operation), self.graph_outputs(operation, options), rows.values)
        return self.finish(fields, rows, options)

    def anomaly_scores(self, values: np.ndarray) -> np.ndarray:
        """The score of each encoded row, `(rows, width)`."""
        return self.infer(self.graph_of(SCORE), ["anomaly_scores"], values)["anomaly_scores"]

    def broken_rules(self, values: np.ndarray) -> np.ndarray:
        """`(rows, rules)`: whether each encoded row breaks each of the manifest's rules."""
        if not self.manifest.rules:
            return np.zeros((len(values), 0), bool)
        return self.infer("rules", ["broken"], values)["broken"] > 0

    def finish(self, fields: Fields, rows: Rows, options: Options) -> Result:
        """Make one caller's result from the graph's outputs for its rows, by applying its `options`.

        It runs other graphs too, if `options.runs_more_graphs`.
        """
        if "smoothed" in fields:
            fields = {"outputs": fields["smoothed"]}
        elif type(options) is SimilarOptions:
            ids, distances = self.index.search(fields["codes"], options.k)
            fields = {"ids": ids, "distances": distances}
            rows.warnings += self.index.warnings
        if self._private and "outputs" in fields:
            fields["outputs"][:, self._private] = rows.values[:, self._private]
        result = Result(self.manifest, fields, rows, keeps_all=ALL_COLUMNS in options.echoed)
        if type(options) is DenoiseOptions and options.hands_back:
            rebuilt = fields["outputs"]
            self._keep_given_cells(result, options.only_missing)
            if options.explain:
                self._add_confidence(result, rebuilt)
        elif type(options) is ScoreOptions and options.explain:
            self._explain_scores(result)
        elif rows.given:  # only the withheld and the text columns are held
            rows.given.untouched = ~np.isnan(self._cells(rows))
        if self._texts and rows.given and rows.given.untouched is not None:
            rows.given.untouched[:, self._texts] = True  # even "None", since no text is ever filled in
        if rows.is_whole:
            result.is_in_place = type(options) is DenoiseOptions
        elif rows.kept:
            rows.kept = prefix_clashing_names(result.fields, rows.kept)
        return result

    def _keep_given_cells(self, result: Result, only_missing: bool) -> None:
        """Put back the given cells that `denoise` may not change, and note which of a table's it did."""
        fields, rows = result.fields, result.rows
        if self.schema.kind != "table" and not only_missing:
            return
        given = self._cells(rows).astype(self.schema.dtype, copy=False)
        if only_missing or DENOISE.name not in self._complete:  # a graph of format 1 rebuilds every cell
            fields["outputs"] = np.where(np.isnan(given), fields["outputs"], given)
        if self.schema.kind == "table":
            outputs = fields["outputs"]
            untouched = outputs == given
            fields["changed"] = ~(untouched | np.isnan(np.fmax(outputs, given)))  # NaN only where both are
            result.only_missing = only_missing
            if rows.given:
                hand_back(self.schema, rows.given, given, untouched)

    def _add_confidence(self, result: Result, rebuilt: np.ndarray) -> None:
        """The fills were made without any cell that the graph has `rebuilt`, even if that is put back."""
        assert self.schema.kind == "table"
        sound = self._encoded(result.rows).copy()
        sound[:, : self.schema.width][rebuilt != self._cells(result.rows)] = np.nan
        cells = self.infer("confidence", ["lows", "highs", "probabilities"], sound)
        result.fields["confidence"] = confidence_of(self.schema, result.fields, **cells)

    def _explain_scores(self, result: Result) -> None:
        """Add `reasons`, or an image's map, in place of any errors of the cells."""
        scores, surprises = result.fields["anomaly_scores"], result.fields.get("column_errors")
        if surprises is None:
            surprises = self.infer(DENOISE.name, ["surprises"], self._encoded(result.rows))["surprises"]
        if self.schema.kind == "image":
            result.fields = {"anomaly_scores": scores, "anomaly_maps": anomaly_maps(self.schema, surprises)}
            return
        values, given = self._encoded(result.rows), result.rows.given
        reasons = self._explainer.reasons(self, values, scores, surprises)
        result.fields = {"anomaly_scores": scores, "reasons": reasons}
        if given and self.schema.kind == "table":
            missing = np.isnan(self._cells(result.rows))
            is_named = np.isin(np.arange(self.schema.width), reasons["column"])
            given.untouched = ~missing
            match_formats(self.schema, given, missing, to_write=is_named[None])

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.manifest)

    def _cells(self, rows: Rows) -> np.ndarray:
        """The rows' values without the n-grams of any text."""
        return rows.values[:, : self.schema.width]

    def _encoded(self, rows: Rows) -> np.ndarray:
        """The rows' values as a graph takes them. A service leaves an array of floats as it came."""
        return np.ascontiguousarray(rows.values, self.schema.dtype)

    def generate(
        self, options: GenerateOptions, like: Sequence[Rows] | None = None, codes: Any = None
    ) -> Iterator[Result]:
        """Yield new rows in chunks: samples, variations of the rows in `like`, or the decoded `codes`.

        The chunks are the same over every interface, and so are the rows.
        """
        self.require(GENERATE)
        is_wider = options.keep and self.schema.kind == "table"
        file_shape, first = FileShape(self.manifest, options.keep) if is_wider else None, options.skip
        for chunk in self.generation_chunks(options, like, codes):
            wanted = "outputs" if options.gaps else self._complete.get(chunk.graph, "outputs")
            result = self.generation_result(chunk, self.run(chunk.graph, [wanted], chunk.feeds))
            if file_shape:
                labels = self._draw_labels(chunk, result, options, first) if file_shape.has_labels else None
                result, first = file_shape.widen(result, labels, first), first + len(result)
            yield result

    def _draw_labels(
        self, chunk: GenerationChunk, result: Result, options: GenerateOptions, first: int
    ) -> np.ndarray:
        rows = as_inputs(result.fields["outputs"], self.width)
        if self._texts and chunk.graph == "given":
            places = [*self._texts, *range(self.schema.width, self.width)]
            rows[:, places] = chunk.feeds["inputs"][:, places]
        feeds = label_feeds(self.manifest, options, rows, first, self.chunk_rows)
        return self.run("labels", ["labels"], feeds)["labels"]

    def generation_chunks(
        self, options: GenerateOptions, like: Sequence[Rows] | None = None, codes: Any = None
    ) -> Iterator[GenerationChunk]:
        """The chunks of `generate` before they are run, for a caller that runs several as one."""
        self.require(GENERATE)
        graph = generation_graph(options, inputs=bool(like), codes=codes is not None)
        if options.given:
            yield from self._chunks_with_given_cells(options)
            return
        form = like[0].form if like else "nested" if self.schema.kind == "image" else "objects"
        if form == "lines":  # made-up users have no ids
            form = "objects"
        warnings = [warning for rows in like or () for warning in rows.warnings]
        values = (
            self._impute_pixels("vary", first_rows(like, options.count, self.schema.dtype)) if like else None
        )
        for feeds in plan_generation(self.manifest, graph, options, values, codes, self.chunk_rows):
            yield GenerationChunk(graph, feeds, form, warnings)
            warnings = []

    def _chunks_with_given_cells(self, options: GenerateOptions) -> Iterator[GenerationChunk]:
        self._require_table_graph("given")
        row = GivenRow.read(self.manifest, options.given)
        plan = partial(
            plan_generation, self.manifest, "given", like=row.values, codes=None, chunk_rows=self.chunk_rows
        )

        def draw(feeds: Fields) -> np.ndarray:
            return self.run("given", ["outputs"], feeds)["outputs"]

        trial = draw(next(plan(_TRIAL)))
        warnings, screen = row.check_rules(self, trial), Screen(draw, self.anomaly_scores, trial)
        for feeds in plan(options):
            yield GenerationChunk(
                "given", screen(feeds), "objects", warnings, row.repeated(len(feeds["inputs"]))
            )
            warnings = []

    def generation_result(self, chunk: GenerationChunk, fields: Fields) -> Result:
        """The result of one chunk of `generate`, from the one output of its graph that was asked for."""
        (outputs,) = fields.values()
        if self._private:
            outputs[:, self._private] = np.nan
        rows = Rows(outputs, chunk.form, chunk.warnings, chunk.given)
        return Result(self.manifest, {"outputs": outputs}, rows)

    def infer(self, graph: str, wanted: Sequence[str], values: np.ndarray, has_nan: bool = True) -> Fields:
        """Run a graph on encoded rows `(rows, width)`. Saying that there is no NaN saves a scan."""
        values = as_inputs(values, self.width)
        if has_nan:
            values = self._impute_pixels(graph, values)
        step = self._imputed_rows if graph in _IMPUTING_GRAPHS else self.chunk_rows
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
        takes_nan = self.schema.kind != "image" or graph not in _IMAGE_GRAPHS_WITHOUT_NAN
        if takes_nan or not np.isnan(values.min()):
            return values
        missing = np.isnan(values)
        incomplete = np.flatnonzero(missing.any(axis=1))
        if DENOISE.name not in self.manifest.operations:
            raise InvalidInput(
                f"Row {incomplete[0]} has missing pixels, which this model cannot fill; give them all."
            )
        filled = self.infer(DENOISE.name, ["outputs"], values[incomplete])["outputs"]
        values = values.copy()
        values[incomplete] = np.where(missing[incomplete], filled, values[incomplete])
        return values

    def run(self, graph: str, wanted: Sequence[str], feeds: Mapping[str, np.ndarray]) -> Fields:
        """Run a graph once, and check that its results are finite, apart from a table's rightful blanks."""
        session = self.sessions.get(graph) or self.open(graph)
        if self._unlearned and "inputs" in feeds:
            feeds = {**feeds, "inputs": with_blanks(feeds["inputs"], self._unlearned)}
        complete = self._complete.get(graph) if "outputs" in wanted else None
        names = [*wanted, complete] if complete and complete not in wanted else wanted
        try:
            fields = dict(zip(names, session(names, feeds), strict=True))
        except Exception:
            self.warm(graph)  # raises `BrokenBundle` if the graph is at fault, and not these rows
            raise
        for name in wanted:
            if name in _UNBOUNDED_OUTPUTS or _is_finite(values := fields[name]):
                continue
            # An overflow gives NaN too, but then the same cell of the rows with no blanks is not finite.
            if not complete or not _is_finite(np.where(np.isnan(values), fields[complete], values)):
                raise InvalidInput(
                    "The input is too far outside the training data to give finite results; check its units."
                )
        return fields if names is wanted else {name: fields[name] for name in wanted}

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


def _is_finite(values: np.ndarray) -> bool:
    # On a few cells, Python's own sum is quicker than starting one of numpy's loops.
    return isfinite(sum(values.ravel().tolist())) if values.size <= 64 else bool(np.isfinite(values).all())


def split_rows(rows: Rows, size: int) -> list[Rows]:
    """`rows` as consecutive views of at most `size` rows. The first has the warnings and `unknown`."""
    if len(rows.values) <= size:
        return [rows]
    return [
        replace(
            rows,
            values=rows.values[start : start + size],
            warnings=[] if start else rows.warnings,
            unknown=() if start else rows.unknown,
            given=rows.given and rows.given[start : start + size],
            kept={column: cells[start : start + size] for column, cells in rows.kept.items()},
        )
        for start in range(0, len(rows.values), size)
    ]
