"""Between `latentry.v1` messages and the core's pieces and results."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf.struct_pb2 import Value

from ...api.errors import InvalidInput, NotAcceptable, quoted
from ...api.stubs import latentry_pb2 as pb
from ...api.tensors import dtype_named, read_tensor
from ...models.engine import Result
from ...models.replies import warnings_of
from ...models.replies.as_array import field_array, image_schema
from ...models.replies.as_table import write_tables
from ..core import File, Piece

_ARROW = "application/vnd.apache.arrow.stream"
_FORMS = {pb.FORM_TENSOR: "tensor", pb.FORM_ARROW: "arrow", pb.FORM_ROWS: "rows", pb.FORM_FILES: "files"}
_DTYPE_NAMES = {np.dtype(name): name for name in ("float32", "float64", "int64", "int32")}  # `.name` is slow


def read_array(tensor: pb.Tensor) -> np.ndarray:
    return read_tensor(tensor.data, dtype_named(tensor.dtype), tuple(tensor.shape))


def read_piece(inputs: pb.Data, form: str) -> Piece:
    """`form` names the field of `inputs` that is set."""
    if form == "tensor":
        return read_array(inputs.tensor)
    if form == "arrow":
        return File(inputs.arrow, _ARROW)
    if form == "files":
        return list(inputs.files.files)
    return [{name: plain(cell) for name, cell in row.fields.items()} for row in inputs.rows.rows]


def plain(value: Value) -> Any:
    """A `Value` as JSON would have given it. It has only doubles, so a whole one becomes an integer."""
    match value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= 2**53 else number
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case "list_value":
            return [plain(item) for item in value.list_value.values]
        case "struct_value":
            return {name: plain(item) for name, item in value.struct_value.fields.items()}
    return None


def output_form(request: pb.Request, given: str | None, results: Sequence[Result]) -> str:
    if request.form and request.form not in _FORMS:
        raise InvalidInput(f"There is no form {quoted(request.form)}; use a value of the enum Form.")
    default = "rows" if results[0].manifest.data_schema.kind == "table" else "tensor"
    return _FORMS.get(request.form) or given or default


def write_reply(results: Sequence[Result], id: str, form: str) -> pb.Reply:
    """`form` names the field of `outputs` to set."""
    first = results[0]
    reply = pb.Reply(model=first.manifest.name, version=first.manifest.version, id=id)
    if first.rows.warnings or len(results) > 1:
        reply.warnings.extend(warnings_of(results))
    for column in first.rows.kept:
        reply.kept[column].extend(_scalars(cell for result in results for cell in result.rows.kept[column]))
    for name in first.fields:
        if name == "outputs":
            _write_outputs(reply.outputs, results, form)
        else:
            _write_tensor(getattr(reply, name), results, name)
    return reply


def _write_tensor(tensor: pb.Tensor, results: Sequence[Result], name: str) -> None:
    arrays = [field_array(result, name) for result in results]
    values = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    tensor.dtype, tensor.data = _DTYPE_NAMES[values.dtype], values.tobytes()
    tensor.shape.extend(values.shape)


def _write_outputs(outputs: pb.Data, results: Sequence[Result], form: str) -> None:
    schema = results[0].manifest.data_schema
    if form == "tensor":
        _write_tensor(outputs.tensor, results, "outputs")
    elif form == "arrow":
        import pyarrow as pa

        tables = (schema.to_arrow(result.fields["outputs"], result.rows.unknown) for result in results)
        outputs.arrow = b"".join(write_tables(tables, pa.ipc.new_stream))
    elif form == "files":
        to_png = image_schema(results[0]).to_png
        outputs.files.files.extend(to_png(row) for result in results for row in result.fields["outputs"])
    elif schema.kind == "image":
        raise NotAcceptable("Images are not rows of named cells; ask for a tensor or for files.")
    else:
        for result in results:
            for row in schema.to_json(result.fields["outputs"], "objects", result.rows.unknown):
                outputs.rows.rows.add().update(row)


def _scalars(cells: Iterable[Any]) -> Iterator[Any]:
    """Kept cells that a `Value` holds exactly. Any other, such as a date or a 64-bit id, goes as text."""
    for cell in cells:
        exact = (
            cell is None or isinstance(cell, str | float) or (isinstance(cell, int) and abs(cell) <= 2**53)
        )
        yield cell if exact else str(cell)
