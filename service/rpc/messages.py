"""Between `latentry.v1` messages and the core's pieces and results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from google.protobuf.struct_pb2 import Struct, Value

from ...api.errors import InvalidInput, NotAcceptable, TooLarge, quoted
from ...api.layout import ARROW
from ...api.serialisation import dtype_named, read_tensor
from ...api.stubs import latentry_pb2 as pb
from ...api.targets import class_probabilities, predicted_columns
from ...data.result import Result
from ...data.writers import collect_warnings
from ...data.writers.arrays import field_array, png_files
from ...data.writers.arrow import write_tables
from ...data.writers.columns import field_table
from ..pieces import File, Piece
from .columns import read_columns, write_columns
from .framing import field

DATA_FIELDS = {"outputs", "predictions"}

_MAX_NESTED = 500_000
_STEP_ROWS = 1000  # that are read between checks, so that an abandoned call stops soon
_FORMS = {number: name.removeprefix("FORM_").lower() for name, number in pb.Form.items() if number}
_KINDS = {float: "number_value", int: "number_value", str: "string_value", bool: "bool_value"}
_NUMBERS = {each.name: each.number for each in pb.Reply.DESCRIPTOR.fields}


def read_array(tensor: pb.Tensor) -> np.ndarray:
    return read_tensor(tensor.data, dtype_named(tensor.dtype), tuple(tensor.shape))


def read_piece(inputs: pb.Data, form: str, check_rows: Callable[[int, int], None]) -> Piece:
    """`form` names the field of `inputs` that is set."""
    if form == "tensor":
        return read_array(inputs.tensor)
    if form == "arrow":
        return File(inputs.arrow, ARROW)
    if form == "files":
        check_rows(len(inputs.files.files), 1)
        return list(inputs.files.files)
    if form == "columns":
        return read_columns(inputs.columns, check_rows)
    rows, plain, nested = inputs.rows.rows, [], count()
    for start in range(0, len(rows), _STEP_ROWS):
        check_rows(len(rows), 1)
        plain += [plain_fields(row, nested) for row in rows[start : start + _STEP_ROWS]]
    return plain


def plain_fields(struct: Struct, nested: Iterator[int] | None = None) -> dict[str, Any]:
    """A `Struct` as a dict. `nested` counts the lists and objects of a whole request."""
    fields, nested = struct.fields, nested or count()
    return {name: _plain(fields[name], nested) for name in fields}


def _plain(value: Value, nested: Iterator[int]) -> Any:
    """A `Value` as JSON would have given it. It has only doubles, so a whole one becomes an integer."""
    # Reading a field is quicker than asking which is set, and one that is not set reads as 0 or "".
    if number := value.number_value:
        return int(number) if number.is_integer() and abs(number) <= 2**53 else number
    if text := value.string_value:
        return text
    match value.WhichOneof("kind"):
        case "number_value":
            return 0
        case "string_value":
            return ""
        case "bool_value":
            return value.bool_value
        case "list_value" | "struct_value" if next(nested) > _MAX_NESTED:
            raise TooLarge(f"The rows hold over {_MAX_NESTED:,} lists and objects; send fewer at a time.")
        case "list_value":
            return [_plain(item, nested) for item in value.list_value.values]
        case "struct_value":
            return plain_fields(value.struct_value, nested)
    return None


def output_form(request: pb.Request, given: str | None, results: Sequence[Result]) -> str:
    if request.form and request.form not in _FORMS:
        raise InvalidInput(f"There is no form {quoted(request.form)}; use a value of the enum Form.")
    manifest = results[0].manifest
    if request.form:
        return _FORMS[request.form]
    if "predictions" in results[0].fields:
        has_text = any(each.is_text for each in manifest.targets)
        fits = given in ("arrow", "columns") or (given == "tensor" and not has_text)
        return given if given and fits else "rows"
    return given or ("tensor" if manifest.data_schema.kind == "image" else "rows")


def write_reply(results: Sequence[Result], id: str, form: str) -> bytes:
    """A serialised `Reply`. `form` names the field of `outputs` or `predictions` to set."""
    first = results[0]
    reply = pb.Reply(model=first.manifest.name, version=first.manifest.version, id=id)
    if first.rows.warnings or len(results) > 1:
        reply.warnings.extend(collect_warnings(results))
    for column in first.rows.kept:
        reply.kept[column].extend(_scalars(cell for result in results for cell in result.rows.kept[column]))
    for target in first.manifest.targets if "predictions" in first.fields else ():
        reply.targets.add(column=target.column).classes.extend(_scalars(target.classes))
    fields = []
    for name in first.fields:
        if name == "probabilities":
            _set_probabilities(reply, results)
        elif name in DATA_FIELDS:
            fields += field(_NUMBERS[name], _data(results, name, form))
        else:
            fields += field(_NUMBERS[name], _tensor(results, name))
    return b"".join([reply.SerializeToString(), *fields])


def _tensor(results: Sequence[Result], name: str) -> list[bytes]:
    arrays = [field_array(result, name) for result in results]
    layout = _layout(arrays[0].dtype, (sum(map(len, arrays)), *arrays[0].shape[1:]))
    return [layout, *field(pb.Tensor.DATA_FIELD_NUMBER, [array.tobytes() for array in arrays])]


@lru_cache(maxsize=256)
def _layout(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return pb.Tensor(dtype=dtype.name, shape=shape).SerializeToString()


def _set_probabilities(reply: pb.Reply, results: Sequence[Result]) -> None:
    probabilities = np.concatenate([result.fields["probabilities"] for result in results])
    for target, shares in class_probabilities(results[0].manifest.targets, probabilities).items():
        tensor = pb.Tensor(dtype=shares.dtype.name, shape=shares.shape, data=shares.tobytes())
        reply.probabilities[target.column].CopyFrom(tensor)


def _data(results: Sequence[Result], name: str, form: str) -> list[bytes]:
    """The pieces of a `Data` message."""
    if form == "tensor":
        return field(pb.Data.TENSOR_FIELD_NUMBER, _tensor(results, name))
    if form == "arrow":
        import pyarrow as pa

        tables = (field_table(result, name) for result in results)
        return field(pb.Data.ARROW_FIELD_NUMBER, list(write_tables(tables, pa.ipc.new_stream)))
    if form == "files":
        lists = (pb.Files(files=png_files(result)) for result in results)
        return field(pb.Data.FILES_FIELD_NUMBER, [each.SerializeToString() for each in lists])
    if name == "outputs" and results[0].manifest.data_schema.kind == "image":
        raise NotAcceptable("Images are not rows of named cells; ask for a tensor or for files.")
    if form == "columns":
        return field(pb.Data.COLUMNS_FIELD_NUMBER, write_columns(results, name))
    return field(pb.Data.ROWS_FIELD_NUMBER, [_rows_message(_named_rows(result, name)) for result in results])


def _rows_message(rows: list[dict[str, Any]]) -> bytes:
    """Twice as quick as `pb.Rows(rows=rows)`, which tries each kind in turn on every cell."""
    message = pb.Rows()
    for row in rows:
        fields = (struct := message.rows.add()).fields
        for name, cell in row.items():
            if kind := _KINDS.get(type(cell)):
                setattr(fields[name], kind, cell)
            else:
                struct[name] = cell
    return message.SerializeToString()


def _named_rows(result: Result, name: str) -> list[dict[str, Any]]:
    manifest, values = result.manifest, result.fields[name]
    if name == "outputs":
        return manifest.data_schema.to_json(values, "objects", result.rows.unknown)
    columns = predicted_columns(manifest.targets, values)
    cells = (_scalars(column.tolist()) for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _scalars(cells: Iterable[Any]) -> Iterator[Any]:
    """Kept cells that a `Value` holds exactly. Any other, such as a date or a 64-bit id, goes as text."""
    for cell in cells:
        exact = (
            cell is None or isinstance(cell, str | float) or (isinstance(cell, int) and abs(cell) <= 2**53)
        )
        yield cell if exact else str(cell)
