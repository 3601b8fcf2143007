"""The operations as Python methods, the same wherever the model runs."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from .answers import Answer, OutputForm, changed_names, nested_lists
from .errors import InvalidInput, InvalidOption, quoted, suggest
from .inputs import as_rows, columns_to_dicts, is_frame, is_numeric_array, is_path
from .kept_columns import ALL_COLUMNS, in_place, rows_in_place
from .operations import (
    CLUSTER,
    DENOISE,
    ENCODE,
    GENERATE,
    OPERATIONS,
    PREDICT,
    RECONSTRUCT,
    SCORE,
    SIMILAR,
    GenerateOptions,
    Operation,
    Options,
)
from .output_files import CSV, CSV_WITH_BOM, StrPath, atomic_output, output_media_type
from .reply import Reply, RowsReply
from .targets import PREDICTION_FIELDS, class_probabilities, predicted_columns, python_rows

OutputType = Literal["rows", "array", "pandas", "polars", "arrow"]
_READING_OPTIONS = ("na", "sheet", "header_line", "last_line", "date_order", "decimal", "encoding", "lines")


class Operations(ABC):
    """The base of the local model and the client's remote one, with a method for each operation.

    `inputs` is a data frame, an array, rows or images, a dict of columns, or a file's or folder's path.
    `outputs` come back in the form that the inputs had. Other fields are numpy arrays, unless a method says
    otherwise.
    """

    @abstractmethod
    def _answer(
        self, operation: Operation, inputs: Any, options: Options, codes: Any, form: OutputForm
    ) -> Answer:
        """Run the operation, locally or in a service."""

    @abstractmethod
    def _write(
        self,
        path: Path,
        media_type: str,
        operation: Operation,
        inputs: Any,
        options: Options,
        codes: Any,
        reading: dict[str, Any],
    ) -> list[str]:
        """Run the operation, write its reply at a new `path`, and return the warnings."""

    @abstractmethod
    def clusters(self) -> Reply:
        """Describe the model's `clusters`: each one's share, name, traits and rates of the labels."""

    def call(
        self, operation: Operation, inputs: Any = None, form: OutputType | None = None, **settings: Any
    ) -> RowsReply:
        """Run any operation. `settings` are its options, and `codes` for `generate`."""
        codes, inputs = settings.pop("codes", None), as_rows(inputs)
        options = _checked_options(operation, settings, inputs, codes)
        like = inputs if form is None else _empty_of_type(form)
        kind = "frame" if is_frame(like) else "array" if is_numeric_array(like) else "rows"
        keeps_all = ALL_COLUMNS in options.echoed
        # A frame's own columns are used, so that they keep their types and never travel.
        keeps_frame = keeps_all and is_frame(inputs)
        sent = options.model_copy(update={"keep": ()}) if keeps_frame else options
        answer = self._answer(operation, inputs, sent, codes, kind)
        if operation is ENCODE and not options.echoed:  # the codes go back alone, so these would go unseen
            for warning in answer.warnings:
                warnings.warn(warning, stacklevel=3)

        fields = answer.fields | (
            _fields_as_frames(answer, like) if kind == "frame" else _fields_as_dicts(answer, kind)
        )
        if "changed" in fields:
            fields["changed"] = changed_names(answer.columns, fields["changed"])
        kept = answer.kept
        if keeps_frame and not kept and len(inputs) == len(answer):  # ratings keep their users instead
            from .frames import frame_columns

            kept = frame_columns(inputs)
        outputs = (
            _outputs_in_place(like, kept, fields["outputs"]) if keeps_all and operation is DENOISE else None
        )
        fields |= {} if outputs is None else {"outputs": outputs}
        return RowsReply.of(
            answer, kept, fields, like if kind == "frame" else None, is_in_place=outputs is not None
        )

    def write(
        self, path: StrPath, operation: str, inputs: Any = None, *, bom: bool = False, **options: Any
    ) -> None:
        """Run an operation, and save its whole reply in the format of the path's suffix.

        `options` are the operation's, and those for reading a file of inputs, such as `sheet`. With `bom` a
        CSV file starts with a byte-order mark, which Excel needs for accents.
        """
        if operation not in OPERATIONS:
            raise InvalidOption(
                f"There is no operation {quoted(operation)}; {suggest(str(operation), OPERATIONS)}"
            )
        codes, inputs = options.pop("codes", None), as_rows(inputs)
        reading = _pop_reading_options(options, inputs)
        checked = _checked_options(OPERATIONS[operation], options, inputs, codes)
        media_type = output_media_type(path)
        if bom and media_type != CSV:
            raise InvalidOption("Only CSV has a byte-order mark; end the path in .csv, or leave out 'bom'.")
        with atomic_output(path, *_paths_among(inputs)) as temporary:
            media_type = CSV_WITH_BOM if bom else media_type
            found = self._write(temporary, media_type, OPERATIONS[operation], inputs, checked, codes, reading)
        for warning in found:
            warnings.warn(warning, stacklevel=2)

    def encode(self, inputs: Any, *, keep: str | Sequence[str] = ()) -> Any:
        """Turn rows into codes (embeddings), `(rows, latent)`: an array, or a frame for a frame.

        With `keep` the result is a whole reply, whose field `codes` has them.
        """
        reply = self.call(ENCODE, inputs, keep=keep)
        return reply if keep else reply.codes

    def reconstruct(self, inputs: Any, *, explain: bool = False, keep: str | Sequence[str] = ()) -> RowsReply:
        """Rebuild and score rows: `outputs`, `errors`, `anomaly_scores`; with `explain`, `column_errors`."""
        return self.call(RECONSTRUCT, inputs, explain=explain, keep=keep)

    def score(self, inputs: Any, *, explain: bool = False, keep: str | Sequence[str] = ()) -> RowsReply:
        """Score rows as anomalies: `anomaly_scores`; with `explain`, `reasons` or for images `anomaly_maps`.

        `reasons` has a list for each row, of up to three dicts with `column`, `value`, `expected` and `rule`.
        """
        return self.call(SCORE, inputs, explain=explain, keep=keep)

    def cluster(self, inputs: Any, *, soft: bool = False, keep: str | Sequence[str] = ()) -> RowsReply:
        """Assign rows to `clusters`, with `distances`; with `soft`, `memberships`; for a SOM, `nodes`."""
        return self.call(CLUSTER, inputs, soft=soft, keep=keep)

    def similar(self, inputs: Any, *, k: int = 10, keep: str | Sequence[str] = ()) -> RowsReply:
        """Find each row's `k` nearest in the model's index: `ids` and `distances`, both `(rows, k)`."""
        return self.call(SIMILAR, inputs, k=k, keep=keep)

    def denoise(
        self,
        inputs: Any,
        *,
        only_missing: bool = False,
        smooth: bool = False,
        explain: bool = False,
        keep: str | Sequence[str] = (),
    ) -> RowsReply:
        """Clean rows and impute missing values, as `outputs`. A table's `changed` names the changes.

        A table's given cell changes only if it is plainly wrong. With `only_missing` none does, and with
        `smooth` all are rebuilt. With `explain`, `confidence` has a dict for each row, by changed column.
        """
        return self.call(
            DENOISE, inputs, only_missing=only_missing, smooth=smooth, explain=explain, keep=keep
        )

    def predict(self, inputs: Any, *, keep: str | Sequence[str] = ()) -> RowsReply:
        """Predict the label columns: `predictions`, and for classes, `probabilities` by column and class.

        Each has a dict for every row. A frame gives a frame of predictions, and for each label column a
        frame of probabilities.
        """
        return self.call(PREDICT, inputs, keep=keep)

    def generate(
        self,
        count: int | None = None,
        *,
        seed: int | None = None,
        skip: int = 0,
        condition: str | float | None = None,
        gaps: bool = True,
        given: Mapping[str, Any] | None = None,
        keep: str | Sequence[str] = (),
        inputs: Any = None,
        codes: Any = None,
        form: OutputType | None = None,
    ) -> RowsReply:
        """Generate `outputs`: new rows, which may hold `given` cells, be like `inputs`, or decode `codes`.

        A table's are in the `form` named, or else in that of the inputs, or else a list of dicts. They
        have blanks where real rows do, unless `gaps` is false. `keep` adds the training file's other columns.
        """
        options = {"count": count, "seed": seed, "skip": skip, "condition": condition, "gaps": gaps}
        return self.call(GENERATE, inputs, form, codes=codes, given=given, keep=keep, **options)


def _checked_options(operation: Operation, settings: dict[str, Any], inputs: Any, codes: Any) -> Options:
    options = operation.parse_options(settings)
    if isinstance(options, GenerateOptions):
        options.check_sources(inputs=inputs is not None, codes=codes is not None)
    elif inputs is None:
        raise InvalidInput(f"There are no rows to {operation.name}; pass them as 'inputs'.")
    return options


def _pop_reading_options(settings: dict[str, Any], inputs: Any) -> dict[str, Any]:
    """Take the options for reading a file out of `settings`, and return those that say anything."""
    given = {name: settings.pop(name, None) for name in _READING_OPTIONS}
    reading = {name: value for name, value in given.items() if value is not None and value is not False}
    if reading and not is_path(inputs):
        raise InvalidOption(f"{quoted(min(reading))} is for reading a file; give a path, or leave it out.")
    if "sheet" in reading:
        reading["sheet"] = str(reading["sheet"])
    if "na" in reading:
        reading["na"] = list(map(str, np.array(reading["na"], object, ndmin=1)))
    return reading


def _paths_among(inputs: Any) -> list[StrPath]:
    """The files that the inputs name. Base64 has no full stop, so an image's text that has one is a path."""
    if not isinstance(inputs, list | tuple):
        return [inputs] if is_path(inputs) else []
    return [each for each in inputs if is_path(each) and "." in str(each)[-8:]]


def _empty_of_type(form: OutputType) -> Any:
    if form not in get_args(OutputType):
        raise InvalidOption(f"There is no form {quoted(form)}; {suggest(str(form), get_args(OutputType))}")
    if form in ("rows", "array"):
        return [] if form == "rows" else np.empty(0)
    return import_module("pyarrow").table({}) if form == "arrow" else import_module(form).DataFrame()


def _outputs_in_place(given: Any, kept: dict[str, Any], outputs: Any) -> Any:
    """A table's `outputs` as whole rows of the input, or None if they are not its named rows."""
    if not kept or len(outputs) != len(next(iter(kept.values()))):  # ratings have a line for each item
        return None
    if not is_frame(outputs):
        return rows_in_place(kept, outputs) if isinstance(outputs[0], dict) else None
    from .frames import frame_columns, frame_of_columns

    return frame_of_columns(given, in_place(kept, frame_columns(outputs)))


def _fields_as_dicts(answer: Answer, form: OutputForm) -> dict[str, Any]:
    """The fields that have a dict for each row, as in a JSON reply."""
    names = answer.fields.keys() & PREDICTION_FIELDS
    rows = {name: python_rows(answer.targets, name, answer.fields[name]) for name in names}
    if form == "rows" and answer.columns and isinstance(outputs := answer.fields.get("outputs"), np.ndarray):
        rows["outputs"] = columns_to_dicts(answer.columns, nested_lists(outputs.T))
    return rows


def _fields_as_frames(answer: Answer, given: Any) -> dict[str, Any]:
    """The fields that have named columns, as frames like `given`."""
    from .frames import frame_like, matrix_like

    frames = {}
    for name, values in answer.fields.items():
        if name == "codes":
            frames[name] = matrix_like(given, values, code_names(values.shape[1]))
        elif name == "outputs" and is_frame(values):
            frames[name] = frame_like(given, values)
        elif name in ("outputs", "column_errors") and answer.columns:
            frames[name] = matrix_like(given, values, answer.columns)
        elif name == "predictions":
            frames[name] = frame_like(given, predicted_columns(answer.targets, values))
        elif name == "probabilities":
            by_target = class_probabilities(answer.targets, values).items()
            frames[name] = {
                each.column: matrix_like(given, part, each.class_names) for each, part in by_target
            }
    return frames


def code_names(size: int) -> list[str]:
    """The column names of a frame of codes."""
    return [f"codes_{at}" for at in range(size)]
