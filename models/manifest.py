"""`manifest.json`: all that is known about one stored version."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ..api.operations import ENCODE, SIMILAR, with_score
from ..api.targets import Target
from ..data.schema import Schema
from .format import FORMAT, manifest_fields
from .recipe import Recipe

WEIGHTS = "weights.safetensors"
BASELINE = "baseline.json"  # the training rows' histograms: see `drift.Baseline`
HELD_OUT = "held-out.npy"  # encoded rows of the user's: never exported, never served
HELD_OUT_LABELS = "held-out-labels.json"  # {column: a label or null for each of those rows}, if any
REPORT_ROWS = "report-rows.safetensors"  # more rows of the user's, with ids: see `report_rows.ReportRows`
# A student stored under its teacher's name holds a copy of that teacher, to retrain it. It is never served.
TEACHER, TEACHER_WEIGHTS = "teacher.json", "teacher.safetensors"
INDEX = "index.safetensors"  # the training rows' ids and codes, if it was trained with --index


class _Record(BaseModel):
    """The frozen base of a manifest and its parts. Their fields' names are stored."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True)


class TensorSpec(_Record):
    """An input or output of a graph. `shape` is one row's, so the tensor is `(rows, *shape)`."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class GraphSpec(_Record):
    """The layout of one ONNX file. Most are named after their operation.

    encode       inputs -> codes
    reconstruct  inputs -> outputs, errors, anomaly_scores, column_errors
    cluster      inputs -> clusters, distances, memberships, [nodes]
    denoise      inputs -> outputs, [smoothed], [surprises]
    predict      inputs -> predictions, [probabilities]
    generate     noise, [condition] -> outputs, [filled]
    vary         inputs, noise -> outputs, [filled]
    decode       codes -> outputs, [filled]
    rules        inputs -> broken
    score        inputs -> anomaly_scores
    confidence   inputs -> lows, highs, probabilities
    given        inputs, noise, [condition] -> outputs, [filled]
    labels       inputs, noise, [condition] -> labels
    similar      inputs -> codes

    `inputs` and `outputs` are the schema's encoded rows, `(rows, width)`, with NaN for a missing value. For
    speed, an image model takes NaN in `reconstruct` and `denoise` only. `noise` is standard normal, and
    `condition` is an index into the manifest's `condition.values`, or -1 for any class. `predictions` has
    a column for each of the manifest's `targets`: a number in the user's units, or an index into its
    `classes`. `probabilities` has a column for each class of each target in turn.

    A table's `denoise` keeps sound cells in `outputs`, and rebuilds every cell in `smoothed`. One of format 1
    has only the latter, under the name `outputs`. A table's `outputs` have NaN where a cell is rightly blank,
    and a model that can generate blanks gives the same rows without them as `filled`. `broken` is 1 or 0 for
    each of the manifest's `rules`; with no rules there is no such graph.

    Only the default model of a table has `score`, `confidence` and `given`, and `surprises`: for each cell,
    how much less likely it is, in nats, once the row's others are known. For a missing cell, `lows` and
    `highs` are a number's 90% interval, and `probabilities` has the chance that a category is right. `given`
    keeps the `inputs` that are not NaN.

    A table's `inputs` have the n-grams of any text after its columns, up to the schema's `input_width`.
    `labels` draws an encoded cell for each of the schema's `label_columns`.

    Only an int8 version with an index has `similar`. It is the original's `encode`, which made the index.
    """

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


class Condition(_Record):
    """The label column that a conditional generator draws from, and its classes."""

    column: str
    values: tuple[str | bool | int | float, ...]


class RuleSummary(_Record):
    """A rule that a table's rows obey."""

    text: str
    share: float  # of the training file's rows, that obey it
    columns: tuple[str, ...]

    @property
    def percentage(self) -> str:
        """The share, rounded down so that 100.0% means every row."""
        return f"{int(self.share * 1000 + 1e-6) / 1000:.1%}"


class PlausibleRange(_Record):
    """The encoded values that a date or a counter may have. Any other makes its row score over 1."""

    low: float
    high: float
    placeholders: tuple[float, ...] = ()  # that are allowed outside the range, as 9999-12-31 may be


class Ancestor(_Record):
    """A model that another was made from, as it was then. It may no longer be stored."""

    model: str  # NAME@VERSION, or a pretrained backbone's name or folder
    method: str | None = None  # none for a backbone, and "int8" for what `quantize` made
    created: datetime | None = None
    fingerprint: str | None = None  # a digest of its training data, or a backbone's commit on the hub


class IndexSpec(_Record):
    """The training rows in a version's index."""

    rows: int
    id: str | None  # the column of their ids, or None if they are numbered from 0
    read: datetime  # when training began. A row that was added earlier gives way to the file's of the same id
    first_added: int = 0  # where rows are numbered, the number of the first one that was added


class Manifest(_Record):
    """One version: its files, how it was trained, its schema, its graphs and its metrics."""

    format: int = FORMAT
    name: str
    version: int = 0  # `Store.publish` fills in this, `bundle` and `checksums`
    bundle: str = ""
    checksums: dict[str, str] = {}
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))

    method: str
    options: dict[str, Any]  # every option's value, defaults included
    seed: int
    recipe: Recipe  # what was asked for, which a retrain inherits
    fingerprint: str  # a digest of the training data
    parent: int | None = None  # the version that was promoted when this one was trained
    source: str | None = None  # the model it was made from, as NAME@VERSION
    lineage: tuple[Ancestor, ...] = ()  # that model, then the one that it was made from, and so on
    job: str | None = None

    data_schema: Schema = Field(alias="schema")
    operations: Annotated[tuple[str, ...], AfterValidator(with_score)]
    graphs: dict[str, GraphSpec]
    condition: Condition | None = None
    targets: tuple[Target, ...] = ()
    rules: tuple[RuleSummary, ...] = ()
    advancing: tuple[str, ...] = ()  # the columns that advance with the calendar: dates, years and counters
    dependents: dict[str, tuple[str, ...]] = {}  # for a column, those that follow from it by the rules
    plausible: dict[str, PlausibleRange] = {}  # for each date and counter
    cost: int = 0  # multiply-adds in dense layers and convolutions, to encode a row
    index: IndexSpec | None = None
    added_to: str | None = None  # the log of added rows that it shares with earlier versions
    metrics: dict[str, Any]

    @property
    def reference(self) -> str:
        """NAME@VERSION."""
        return f"{self.name}@{self.version}"

    @property
    def added_log(self) -> str:
        """The id of its log of added rows. A log is named after the bundle of the version that began it."""
        return self.added_to or self.bundle

    @property
    def index_graph(self) -> str:
        """The graph whose codes are indexed."""
        return SIMILAR.name if SIMILAR.name in self.graphs else ENCODE.name

    @property
    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """One row's shape for each output of any graph, by the output's name."""
        return {output.name: output.shape for graph in self.graphs.values() for output in graph.outputs}

    @property
    def child_lineage(self) -> tuple[Ancestor, ...]:
        """The lineage of a model that is made from this one."""
        method = "int8" if "int8" in self.metrics else self.method
        own = Ancestor(
            model=self.reference,
            method=method,
            created=self.created,
            fingerprint=self.fingerprint,
        )
        return own, *self.lineage

    @classmethod
    def parse(cls, content: bytes, reference: str) -> "Manifest":
        """Read `manifest.json`. `reference` names the model in an error."""
        with manifest_fields(content, reference) as fields:
            return cls.model_validate(fields)

    def parse_teacher(self, content: bytes) -> "Manifest":
        """Read the manifest of the teacher inside this student, which has the same columns."""
        teacher = self.parse(content, f"the teacher of {self.reference}")
        return teacher.withholding(self.data_schema.withheld) if self.data_schema.kind == "table" else teacher

    def withholding(self, reasons: dict[str, str]) -> "Manifest":
        """This version with these columns withheld."""
        schema = self.data_schema.model_copy(update={"withheld": reasons})
        return self.model_copy(update={"data_schema": schema}) if reasons else self

    def without_index(self) -> "Manifest":
        """This version as it is exported: its index is the user's data, and stays in the store."""
        operations = tuple(name for name in self.operations if name != SIMILAR.name)
        graphs = {name: layout for name, layout in self.graphs.items() if name != SIMILAR.name}
        return self.model_copy(update={"index": None, "operations": operations, "graphs": graphs})

    def summary(self) -> dict[str, Any]:
        """What `show` and `GET /models/{name}` say about this version."""
        schema = self.data_schema
        columns = schema.columns if schema.kind == "table" else ()
        fields = self.model_dump(
            mode="json", exclude={"added_to", "bundle", "checksums", "format", "plausible", "recipe"}
        )
        for at in schema.withheld_at if schema.kind == "table" else ():
            fields["schema"]["columns"][at] |= {"values": [], "typical": None}
        return fields | {"columns": [{"name": column.name, "kind": column.kind} for column in columns]}
