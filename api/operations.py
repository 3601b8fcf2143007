"""Each operation, described once. REST, gRPC, the CLI and the OpenAPI page follow from this file."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, WrapValidator, model_validator

from .errors import InvalidOption, quoted, validate_options


def _wrap_string(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    return value


_Columns = Annotated[tuple[str, ...], BeforeValidator(_wrap_string), Field(max_length=100)]


class TextCells(dict[str, Any]):
    """Cells that came as COL=VALUE. Like a CSV file's, they are text whatever their column's kind."""


def _parse_cells(value: Any, validate: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
    """Cells from an object, or where there is only text, from its JSON or from COL=VALUE for each."""
    if isinstance(value, str) and value.startswith("{"):
        return validate(orjson.loads(value))
    if value is None or isinstance(value, Mapping):
        return validate(value or {})
    cells, pairs = TextCells(), _wrap_string(value)
    for pair in pairs if isinstance(pairs, list | tuple) else [pairs]:
        if not isinstance(pair, str) or "=" not in pair:
            raise ValueError("give an object of cells, or COL=VALUE for each")
        column, _, cell = pair.partition("=")
        if column in cells:
            raise ValueError(f"it has two values for {quoted(column)}, and a row holds one")
        cells[column] = cell
    return cells


class Options(BaseModel):
    """The base of the options that a caller may send with an operation's rows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def echoed(self) -> tuple[str, ...]:
        """The columns of the input that the reply repeats."""
        return ()

    @property
    def wants_complete_rows(self) -> bool:
        """Whether `outputs` are to be the model's own value for every cell, with none blank or as given."""
        return False

    @property
    def hands_back(self) -> bool:
        """Whether `outputs` may have the request's cells as they were given."""
        return False

    @property
    def runs_more_graphs(self) -> bool:
        """Whether the reply may need other graphs than the operation's own."""
        return False


class RowOptions(Options):
    """The options of every operation that answers each input row."""

    keep: _Columns = Field(
        default=(), description="An input column to echo in the reply, such as an id; or * for them all."
    )

    @property
    def echoed(self) -> tuple[str, ...]:
        return self.keep


class ReconstructOptions(RowOptions):
    """The options of `reconstruct`."""

    explain: bool = Field(default=False, description="Add each cell's error.")


class ScoreOptions(RowOptions):
    """The options of `score`."""

    explain: bool = Field(default=False, description="Add the reasons for each score, or an image's map.")

    @property
    def runs_more_graphs(self) -> bool:
        return self.explain


class ClusterOptions(RowOptions):
    """The options of `cluster`."""

    soft: bool = Field(default=False, description="Add each row's membership of every cluster.")


class SimilarOptions(RowOptions):
    """The options of `similar`."""

    k: Annotated[int, BeforeValidator(_refuse_boolean)] = Field(
        default=10, ge=1, le=1000, description="How many of the nearest rows to give."
    )


class DenoiseOptions(RowOptions):
    """The options of `denoise`."""

    only_missing: bool = Field(
        default=False, description="Impute missing values, and never change a given cell."
    )
    smooth: bool = Field(default=False, description="Rebuild every cell of a table, the sound ones too.")
    explain: bool = Field(default=False, description="Add the confidence in each filled or repaired cell.")

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if self.only_missing and self.smooth:
            raise ValueError(
                "'only_missing' keeps given cells and 'smooth' rebuilds them; give one of the two"
            )
        if self.explain and self.smooth:
            raise ValueError(
                "'explain' is for filled and repaired cells and 'smooth' rebuilds all; give one of the two"
            )
        return self

    @property
    def wants_complete_rows(self) -> bool:
        return self.smooth

    @property
    def hands_back(self) -> bool:
        return not self.smooth

    @property
    def runs_more_graphs(self) -> bool:
        return self.explain


class GenerateOptions(Options):
    """The options of `generate`."""

    count: Annotated[int | None, BeforeValidator(_refuse_boolean)] = Field(
        default=None, ge=1, description="How many rows to make. The default is one, or one for each input."
    )
    seed: Annotated[int | None, BeforeValidator(_refuse_boolean)] = Field(
        default=None, ge=0, lt=2**63, description="The same seed gives the same rows."
    )
    condition: str | StrictBool | int | float | None = Field(
        default=None, description="The class to draw from, for a model trained with the option `condition`."
    )
    skip: Annotated[int, BeforeValidator(_refuse_boolean)] = Field(
        default=0,
        ge=0,
        lt=2**62,
        description="Skip this many of the seed's rows, to continue an earlier request.",
    )
    gaps: bool = Field(
        default=True, description="Leave blanks where a table's real rows have them. On by default."
    )
    given: Annotated[dict[str, Any], WrapValidator(_parse_cells)] = Field(
        default={}, description="Cells that every new row holds, by column. The others are drawn to fit them."
    )
    keep: _Columns = Field(
        default=(),
        description="Another column of the training file, such as a label or an id; or * for them all.",
    )

    @property
    def wants_complete_rows(self) -> bool:
        return not self.gaps

    @property
    def runs_more_graphs(self) -> bool:
        return bool(self.given or self.keep)

    def check_sources(self, *, inputs: bool, codes: bool) -> None:
        """Refuse a conflicting mix of `inputs`, `codes` and options. A flag says that one was sent."""
        if self.given and (inputs or codes):
            other = "inputs" if inputs else "codes"
            raise InvalidOption(
                f"Rows with 'given' cells are drawn afresh, and not made from '{other}'; give one of the two."
            )
        if codes and (inputs or self.condition is not None):
            raise InvalidOption(
                "Codes are decoded as they are; give 'codes' without 'inputs' or 'condition'."
            )
        if inputs and self.condition is not None:
            raise InvalidOption(
                "Rows like the inputs keep the inputs' classes; give 'inputs' without 'condition'."
            )


class ReplyField(NamedTuple):
    """A field of a reply, with one entry for each row."""

    name: str
    description: str
    only_with: str | None = None  # the option that asks for it


@dataclass(frozen=True, eq=False)
class Operation:
    """Something that a model can do with rows: its name, its options and the fields of its reply."""

    name: str
    summary: str
    options: type[Options]
    fields: tuple[ReplyField, ...]
    needs_inputs: bool = True

    def parse_options(self, given: Mapping[str, Any]) -> Options:
        """Validate a caller's options, or raise `InvalidOption`."""
        rows = ["inputs"] if self.needs_inputs else ["inputs", "codes"]
        if misplaced := given.keys() & rows:
            raise InvalidOption(f"'{misplaced.pop()}' is not an option; send it in a JSON body.")
        return validate_options(self.options, given, also_known=["model", *rows])

    def field_names(self, options: Options) -> list[str]:
        """The fields that `options` ask for."""
        return [name for name, _, flag in self.fields if flag is None or getattr(options, flag)]


_ANOMALY_SCORES = ReplyField(
    "anomaly_scores", "Higher is more anomalous. About 1% of ordinary rows score over 1."
)

ENCODE = Operation(
    "encode",
    "Turn rows into codes",
    RowOptions,
    (ReplyField("codes", "The row's place in the model's code space."),),
)
RECONSTRUCT = Operation(
    "reconstruct",
    "Rebuild rows from their codes, and score them as anomalies",
    ReconstructOptions,
    (
        ReplyField("outputs", "The rebuilt row, in your units."),
        ReplyField("errors", "The mean loss over the row's given cells."),
        _ANOMALY_SCORES,
        ReplyField("column_errors", "The loss of each cell; 0 for a missing value.", only_with="explain"),
    ),
)
SCORE = Operation(
    "score",
    "Score rows as anomalies, and say why",
    ScoreOptions,
    (
        _ANOMALY_SCORES,
        ReplyField(
            "reasons",
            "Up to three cells, worst first, each with its `column`, `value`, `expected` and `rule`.",
            only_with="explain",
        ),
        ReplyField(
            "anomaly_maps", "For images, in place of `reasons`: each pixel's error.", only_with="explain"
        ),
    ),
)
CLUSTER = Operation(
    "cluster",
    "Assign rows to clusters",
    ClusterOptions,
    (
        ReplyField("clusters", "The number of the row's cluster, from 0."),
        ReplyField("distances", "The distance to that cluster's centre; for a SOM, to the winning node."),
        ReplyField("memberships", "A share for each cluster, summing to 1.", only_with="soft"),
        ReplyField("nodes", "The winning node's row and column. Only a SOM has it."),
    ),
)
SIMILAR = Operation(
    "similar",
    "Find the indexed rows that are nearest to each row",
    SimilarOptions,
    (
        ReplyField("ids", "The ids of the `k` nearest rows in the model's index, nearest first."),
        ReplyField("distances", "The Euclidean distance from the row's code to each of theirs."),
    ),
)
GENERATE = Operation(
    "generate",
    "Make new rows: from nothing, around `given` cells, like some `inputs`, or from `codes`",
    GenerateOptions,
    (ReplyField("outputs", "A new row, in your units."),),
    needs_inputs=False,
)
DENOISE = Operation(
    "denoise",
    "Clean rows and impute their missing values",
    DenoiseOptions,
    (
        ReplyField("outputs", "The cleaned row, in your units. A blank that a rule explains stays blank."),
        ReplyField(
            "changed", "The names of a table's cells that were filled or repaired. Not with `smooth`."
        ),
        ReplyField(
            "confidence",
            "For each cell in `changed`: a category's probability, or a number's 90% interval.",
            only_with="explain",
        ),
    ),
)
PREDICT = Operation(
    "predict",
    "Predict the label columns that the model learned from",
    RowOptions,
    (
        ReplyField("predictions", "A class or a number for each label column."),
        ReplyField("probabilities", "Each class's probability, by label column. Absent if none has classes."),
    ),
)

OPERATIONS = {
    operation.name: operation
    for operation in (ENCODE, RECONSTRUCT, SCORE, CLUSTER, SIMILAR, GENERATE, DENOISE, PREDICT)
}


def with_score(operations: Iterable[str]) -> tuple[str, ...]:
    """These names, with `score` after any `reconstruct`, whose graph is enough to serve it."""
    names = list(operations)
    if RECONSTRUCT.name in names and SCORE.name not in names:
        names.insert(names.index(RECONSTRUCT.name) + 1, SCORE.name)
    return tuple(names)
