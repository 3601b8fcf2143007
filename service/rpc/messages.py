"""Converts `latentry.v1` messages to raw inputs, and results to serialised messages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from ...api.answers import changed_names
from ...api.errors import InvalidInput, NotAcceptable, TooLarge, quoted
from ...api.kept_columns import in_place, rows_in_place
from ...api.layout import ARROW
from ...api.serialisation import dtype_named, read_tensor
from ...api.stubs import latentry_pb2 as pb
from ...api.targets import class_probabilities, predicted_columns
from ...data.result import Result
from ...data.schema import Column
from ...data.schema.exact_cells import EXACT_INTEGERS
from ...data.schema.given import GivenColumn
from ...data.schema.rows import kept_list, no_rows_error
from ...data.schema.to_python import by_column, decode_column, is_text_in_json
from ...data.writers import collect_warnings
from ...data.writers.arrays import field_array, png_files
from ...data.writers.arrow import write_tables
from ...data.writers.columns import field_table
from ...data.writers.explanations import confidence_entries, reason_entries
from ..inputs import File, RawInput
from .framing import field

if TYPE_CHECKING:
    import pyarrow as pa

DATA_FIELDS = {"outputs", "predictions"}

_NOT_OPTIONS = {"inputs", "id", "form", "codes"}
_MAX_NESTED = 500_000
_MAX_COLUMNS = 20_000  # each takes a few bytes to send, and pyarrow holds the GIL to gather and free them
_STEP_ROWS = 1000  # that are read between checks, so that an abandoned call stops soon
_FORMS = {number: name.removeprefix("FORM_").lower() for name, number in pb.Form.items() if number}
_VALUE_KINDS = {float: "number_value", int: "number_value", str: "string_value", bool: "bool_value"}
_REPLY_FIELD_NUMBERS = {each.name: each.number for each in pb.Reply.DESCRIPTOR.fields}
_Cells = np.ndarray | list[Any]


def read_options(request: pb.Request) -> dict[str, Any]:
    """The model and the options that a request sets."""
    return {
        name: list(value) if name == "keep" else _read_given(value) if name == "given" else value
        for descriptor, value in request.ListFields()
        if (name := descriptor.name) not in _NOT_OPTIONS
    }


def _read_given(cells: Struct) -> dict[str, Any]:
    """The option `given`. It is read on the event loop, so a list or an object in it is never walked."""
    fields = cells.fields
    if len(fields) > _MAX_COLUMNS:
        raise TooLarge(f"'given' has over {_MAX_COLUMNS:,} cells; send only those of the model's columns.")
    for name in fields:
        if fields[name].WhichOneof("kind") in ("list_value", "struct_value"):
            raise InvalidInput(f"In 'given', column {quoted(name)} has a list or an object; give one value.")
    return struct_to_dict(cells)


def read_array(tensor: pb.Tensor) -> np.ndarray:
    """View a `Tensor` as an array."""
    return read_tensor(tensor.data, dtype_named(tensor.dtype), tuple(tensor.shape))


def read_inputs(inputs: pb.Data, form: str, check_rows: Callable[[int, int], None]) -> RawInput:
    """Take the rows out of a `Data` message. `form` names its field that is set."""
    if form == "tensor":
        return read_array(inputs.tensor)
    if form == "arrow":
        return File(inputs.arrow, ARROW)
    if form == "files":
        check_rows(len(inputs.files.files), 1)
        return list(inputs.files.files)
    if form == "columns":
        return _read_columns(inputs.columns, check_rows)
    rows, dicts, nested = inputs.rows.rows, [], count()
    for start in range(0, len(rows), _STEP_ROWS):
        check_rows(len(rows), 1)
        dicts += [struct_to_dict(row, nested) for row in rows[start : start + _STEP_ROWS]]
    return dicts


def _read_columns(message: pb.Columns, check_rows: Callable[[int, int], None]) -> "pa.Table":
    """Read a whole column at a time. `check_rows` is called before any cell is taken out."""
    import pyarrow as pa

    if len(message.columns) > _MAX_COLUMNS:
        raise TooLarge(f"The request has over {_MAX_COLUMNS:,} columns; send fewer, or a tensor.")
    if not (columns := message.columns[:]):
        raise no_rows_error()
    first = columns[0]
    rows = len(first.numbers or first.texts or first.booleans)
    check_rows(rows, len(columns))
    arrays = []
    for column in columns:
        numbers, texts, booleans = column.numbers, column.texts, column.booleans
        count = len(numbers or texts or booleans)
        if count != len(numbers) + len(texts) + len(booleans):
            raise InvalidInput(
                f"Column {quoted(column.name)} sets more than one of numbers, texts and booleans; set one."
            )
        if count != rows:
            raise InvalidInput(
                f"Column {quoted(column.name)} has {count:,} cells but {quoted(first.name)} has {rows:,}; "
                "give each a cell for every row, with NaN or a blank for a gap."
            )
        arrays.append(pa.array(texts[:], pa.string()) if texts else pa.array(np.asarray(numbers or booleans)))
    return pa.Table.from_arrays(arrays, [column.name for column in columns])


def struct_to_dict(struct: Struct, nested: Iterator[int] | None = None) -> dict[str, Any]:
    """A `Struct` as a dict. `nested` counts the lists and objects of a whole request."""
    fields, nested = struct.fields, nested or count()
    return {name: _python_value(fields[name], nested) for name in fields}


def _python_value(value: Value, nested: Iterator[int]) -> Any:
    """A `Value` as JSON would have given it. It has only doubles, so a whole one becomes an integer."""
    # Reading a field is quicker than asking which is set, and one that is not set reads as 0 or "".
    if number := value.number_value:
        return int(number) if number.is_integer() and abs(number) <= EXACT_INTEGERS else number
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
            return [_python_value(item, nested) for item in value.list_value.values]
        case "struct_value":
            return struct_to_dict(value.struct_value, nested)
    return None


def output_form(requested: int, input_form: str | None, result: Result) -> str:
    """The field of `Data` to reply in: the `requested` value of the enum `Form`, or else the input's form."""
    if requested in _FORMS:
        return _FORMS[requested]
    if requested:
        raise InvalidInput(f"There is no form {quoted(requested)}; use a value of the enum Form.")
    if "predictions" in result.fields:
        has_text = any(each.is_text for each in result.manifest.targets)
        fits = input_form in ("arrow", "columns") or (input_form == "tensor" and not has_text)
        return input_form if input_form and fits else "rows"
    return input_form or ("tensor" if result.manifest.data_schema.kind == "image" else "rows")


def write_reply(results: Sequence[Result], id: str, form: str) -> bytes:
    """A serialised `Reply`. `form` names the field of `outputs` or `predictions` to set."""
    first = results[0]
    reply = pb.Reply(model=first.manifest.name, version=first.manifest.version, id=id)
    if first.rows.warnings or len(results) > 1:
        reply.warnings.extend(collect_warnings(results))
    for column in first.rows.kept:
        reply.kept_order.append(column)
        for result in results:
            reply.kept[column].extend(_exact_cells(kept_list(result.rows.kept[column])))
    for target in first.manifest.targets if "predictions" in first.fields else ():
        reply.targets.add(column=target.column).classes.extend(_exact_cells(target.classes))
    fields = []
    for name in first.fields:
        if name == "probabilities":
            _set_probabilities(reply, results)
        elif name == "reasons":
            _set_reasons(reply, results)
        elif name == "confidence":
            for cells in chain.from_iterable(map(confidence_entries, results)):
                reply.confidence.add().update(cells)
        elif name == "ids":
            _set_ids(reply, results)
        elif name == "changed":
            fields += map(_changed_messages, results)
        elif name in DATA_FIELDS:
            fields += field(_REPLY_FIELD_NUMBERS[name], _data_message(results, name, form))
        else:
            fields += field(_REPLY_FIELD_NUMBERS[name], _tensor_message(results, name))
    return b"".join([reply.SerializeToString(), *fields])


def _tensor_message(results: Sequence[Result], name: str) -> list[bytes]:
    arrays = [field_array(result, name) for result in results]
    layout = _tensor_header(arrays[0].dtype, (sum(map(len, arrays)), *arrays[0].shape[1:]))
    return [layout, *field(pb.Tensor.DATA_FIELD_NUMBER, [array.tobytes() for array in arrays])]


@lru_cache(maxsize=256)
def _tensor_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return pb.Tensor(dtype=dtype.name, shape=shape).SerializeToString()


def _changed_messages(result: Result) -> bytes:
    """The field `changed` of a serialised `Reply`. Most rows have none, and get the same few bytes."""
    schema, changed = result.manifest.data_schema, result.fields["changed"]
    assert schema.kind == "table"
    messages, rows = [_names_message([])] * len(changed), np.flatnonzero(changed.any(axis=1))
    if len(rows):
        for row, names in zip(
            rows.tolist(), changed_names(_name_fields(*schema.names), changed[rows]), strict=True
        ):
            messages[row] = _names_message(names)
    return b"".join(messages)


def _names_message(names: list[bytes]) -> bytes:
    return b"".join(field(pb.Reply.CHANGED_FIELD_NUMBER, names))


@lru_cache(maxsize=32)
def _name_fields(*names: str) -> list[bytes]:
    return [pb.Names(names=[name]).SerializeToString() for name in names]


def _set_reasons(reply: pb.Reply, results: Sequence[Result]) -> None:
    for reasons in chain.from_iterable(map(reason_entries, results)):
        messages = reply.reasons.add().reasons
        for reason in reasons:
            value, expected = map(_value_message, _exact_cells([reason["value"], reason["expected"]]))
            messages.add(column=reason["column"], value=value, expected=expected, rule=reason["rule"])


def _set_ids(reply: pb.Reply, results: Sequence[Result]) -> None:
    for ids in (result.fields["ids"] for result in results):
        for row in ids.tolist():
            reply.ids.add(**{"texts": map(str, row)} if ids.dtype == object else {"numbers": row})


def _value_message(cell: Any) -> Value:
    kind = _VALUE_KINDS.get(type(cell))
    return Value(**{kind: cell}) if kind else Value(null_value=NULL_VALUE)


def _set_probabilities(reply: pb.Reply, results: Sequence[Result]) -> None:
    probabilities = np.concatenate([result.fields["probabilities"] for result in results])
    for target, columns in class_probabilities(results[0].manifest.targets, probabilities).items():
        tensor = pb.Tensor(dtype=columns.dtype.name, shape=columns.shape, data=columns.tobytes())
        reply.probabilities[target.column].CopyFrom(tensor)


def _data_message(results: Sequence[Result], name: str, form: str) -> list[bytes]:
    """A serialised `Data` message, in parts."""
    if form == "tensor":
        return field(pb.Data.TENSOR_FIELD_NUMBER, _tensor_message(results, name))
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
        return field(pb.Data.COLUMNS_FIELD_NUMBER, _columns_message(results, name))
    return field(pb.Data.ROWS_FIELD_NUMBER, [_rows_message(_named_rows(result, name)) for result in results])


def _rows_message(rows: list[dict[str, Any]]) -> bytes:
    """Serialise rows, twice as quickly as `pb.Rows(rows=rows)`, which tries each kind on every cell."""
    message = pb.Rows()
    for row in rows:
        fields = (struct := message.rows.add()).fields
        for name, cell in row.items():
            if type(cell) is int and abs(cell) > EXACT_INTEGERS and float(cell) != cell:
                fields[name].string_value = str(cell)
            elif kind := _VALUE_KINDS.get(type(cell)):
                setattr(fields[name], kind, cell)
            else:
                struct[name] = cell
    return message.SerializeToString()


def _named_rows(result: Result, name: str) -> list[dict[str, Any]]:
    manifest, values = result.manifest, result.fields[name]
    if name == "outputs":
        rows = manifest.data_schema.to_json(values, "objects", result.rows.given)
        return rows_in_place(_exact_kept(result), rows) if result.is_in_place else rows
    columns = predicted_columns(manifest.targets, values)
    cells = (_exact_cells(column.tolist()) for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _exact_kept(result: Result) -> dict[str, Any]:
    return {name: list(_exact_cells(kept_list(cells))) for name, cells in result.rows.kept.items()}


def _exact_cells(cells: Iterable[Any]) -> Iterator[Any]:
    """Kept cells that a `Value` holds exactly. Any other, such as a date or a 64-bit id, goes as text."""
    for cell in cells:
        exact = isinstance(cell, str | float | None) or (
            isinstance(cell, int) and abs(cell) <= EXACT_INTEGERS
        )
        yield None if cell != cell else cell if exact else str(cell)


def _columns_message(results: Sequence[Result], name: str) -> list[bytes]:
    """The field `outputs` or `predictions` as a serialised `Columns` message, in parts."""
    chunks = [dict(_named_columns(result, name)) for result in results]
    columns = (_cells_message(column, [chunk[column] for chunk in chunks]) for column in chunks[0])
    return [part for column in columns for part in field(pb.Columns.COLUMNS_FIELD_NUMBER, column)]


def _named_columns(result: Result, name: str) -> Iterator[tuple[str, _Cells]]:
    schema, values = result.manifest.data_schema, result.fields[name]
    if name == "predictions":
        return iter(predicted_columns(result.manifest.targets, values).items())
    if schema.kind != "table":
        return iter(field_table(result, name).to_pydict().items())
    columns = by_column(schema, values, result.rows.given)
    parses_texts = "changed" in result.fields and not result.only_missing
    outputs = dict(zip(schema.names, (_column_cells(*each, parses_texts) for each in columns), strict=True))
    return iter((in_place(_exact_kept(result), outputs) if result.is_in_place else outputs).items())


def _column_cells(
    column: Column, values: np.ndarray, given: GivenColumn | None, parses_texts: bool
) -> _Cells:
    """A column of `outputs`. One that came as texts, numbers or booleans goes back as the same.

    With `parses_texts`, texts go back in the list that suits their column's kind, as in other operations.
    """
    kept_types = ("double", "bool") if parses_texts else ("string", "double", "bool")
    if given and given.origin == "arrow" and str(given.cells.type) in kept_types:
        from ...data.schema.to_arrow import decode_to_type

        cells = decode_to_type(given.cells.type, column, values, given)
        if cells.type == given.cells.type:
            return values if column.is_numeric and not given.is_text else cells.to_pylist()
    is_exact = column.is_numeric and not (given and (np.abs(values) >= EXACT_INTEGERS).any())
    cells = values if is_exact else decode_column(column, values, given)
    return (
        ["" if cell is None else cell for cell in cells]
        if is_text_in_json(column) and None in cells
        else cells
    )


def _cells_message(name: str, parts: list[_Cells]) -> list[bytes]:
    """A serialised `Cells` message, in parts. Cells of mixed types go as text."""
    if all(isinstance(part, np.ndarray) and part.dtype.kind == "f" for part in parts):
        # Packed doubles are an array's own bytes.
        numbers = [np.asarray(part, "<f8").tobytes() for part in parts]
        return [pb.Cells(name=name).SerializeToString(), *field(pb.Cells.NUMBERS_FIELD_NUMBER, numbers)]
    cells = list(chain.from_iterable(part if isinstance(part, list) else part.tolist() for part in parts))
    kinds = set(map(type, cells))
    if kinds == {bool}:
        message = pb.Cells(name=name, booleans=cells)
    elif kinds == {str}:
        message = pb.Cells(name=name, texts=cells)
    elif kinds <= {int, float, type(None)} and not any(
        type(c) is int and abs(c) > EXACT_INTEGERS for c in cells
    ):
        return _cells_message(name, [np.array(cells, np.float64)])
    else:
        message = pb.Cells(name=name, texts=["" if cell is None else str(cell) for cell in cells])
    return [message.SerializeToString()]
