"""The Open Inference Protocol, apart from its wire formats: one tensor in, a tensor for each field out."""

import io
import struct
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
import orjson

from ..api.answers import prefix_clashing_names
from ..api.errors import BadRequest, InvalidInput, InvalidOption, TooLarge, quoted, suggest
from ..api.operations import ENCODE, OPERATIONS
from ..api.serialisation import check_shape, dtype_named, dumps, read_tensor
from ..data.readers.json_body import MAX_ROW_VALUES, parse_json
from ..data.result import ModelInfo, Result
from ..data.schema import Schema
from ..data.schema.rows import kept_list
from ..data.writers.arrays import field_array, png_files
from ..data.writers.explanations import EXPLANATIONS
from ..data.writers.json import field_entries
from ..models.manifest import Manifest
from .core import Core
from .executors import can_write_inline
from .inputs import RawInput
from .pipeline import Call, ParsedRequest, Reply
from .request import RequestContext, parse_spec

T = TypeVar("T")

DTYPES = {
    datatype: dtype_named(datatype.lower().replace("fp", "float"))
    for datatype in "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64".split()  # noqa: SIM905
}
_DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}
_MAX_PARSED_VALUES = 6_000_000
_INLINE_ELEMENTS = 1000  # a longer list is read in a thread
_LENGTH = struct.Struct("<I")  # before each element of a BYTES tensor
# Parameters that clients of the protocol add by themselves.
_PROTOCOL_PARAMETERS = {"binary_data_output", "priority", "timeout", "content_type"}
# Parameters of an output with which a client would misread the reply, if they were ignored.
_UNSUPPORTED_EXTENSIONS = ("classification", "shared_memory_region")


class InputTensor(NamedTuple):
    """A request's tensor. `data` is its raw bytes, or else its elements."""

    name: str
    datatype: str
    shape: Sequence[int]
    data: bytes | memoryview | np.ndarray | Sequence[Any]


class OutputTensor(NamedTuple):
    """A reply's tensor."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    parts: list[np.ndarray] | list[bytes]  # chunks of rows, or for BYTES, the elements

    def raw(self) -> list[bytes]:
        """The binary form, in parts."""
        return [
            _LENGTH.pack(len(part)) + part if isinstance(part, bytes) else part.tobytes()
            for part in self.parts
        ]


def model_reference(name: str, version: str | None) -> str:
    """The protocol's name and version as NAME or NAME@VERSION."""
    return f"{name}@{version}" if version else name


def server_metadata() -> dict[str, Any]:
    """The reply to the server metadata call."""
    return {"name": "latentry", "version": version("latentry"), "extensions": ["binary_tensor_data"]}


def model_metadata(manifest: Manifest) -> dict[str, Any]:
    """The reply to the model metadata call, which describes the tensors of the default operation."""
    schema = manifest.data_schema
    if _holds_text(schema):
        given = {"datatype": "BYTES", "shape": [-1]}
    else:
        given = {"datatype": _DATATYPES[schema.dtype], "shape": [-1, schema.width]}
    outputs = [
        {"name": tensor.name, "datatype": _DATATYPES[np.dtype(tensor.dtype)], "shape": [-1, *tensor.shape]}
        for tensor in manifest.graphs[ENCODE.name].outputs
    ]
    about = {"name": manifest.name, "versions": [str(manifest.version)], "platform": "onnxruntime_onnx"}
    return about | {"inputs": [{"name": "inputs", **given}], "outputs": outputs}


class InferCall(Call[Reply]):
    """The part of an `infer` request that HTTP and gRPC share. Each adds its own wire format."""

    operation = "infer"  # until the request names one

    def __init__(self, core: Core, headers: Mapping[bytes, bytes]) -> None:
        self.core, self.headers = core, headers

    async def parse_tensors(
        self,
        context: RequestContext,
        model: str,
        parameters: Mapping[str, Any],
        inputs: Sequence[InputTensor],
        outputs: Mapping[str, Container[str]],
    ) -> ParsedRequest:
        """Interpret a decoded request. `outputs` has those to return, with their parameters, if any."""
        for output, extensions in outputs.items():
            if unsupported := [name for name in _UNSUPPORTED_EXTENSIONS if name in extensions]:
                raise InvalidOption(
                    f"The output {quoted(output)} asks for '{unsupported[0]}'; leave that out."
                )
        options = {key: value for key, value in parameters.items() if key not in _PROTOCOL_PARAMETERS}
        name = options.pop("operation", ENCODE.name)
        if not isinstance(name, str) or name not in OPERATIONS:
            raise InvalidOption(f"There is no operation {quoted(name)}; {suggest(str(name), OPERATIONS)}")
        self.operation = context.operation = name
        for field in OPERATIONS[name].fields:
            if field.only_with and field.name in outputs:  # asking for a field sets the option that adds it
                options[field.only_with] = True
        spec = parse_spec(OPERATIONS[name], options | {"model": model})
        self._requested, self._as_text = list(outputs), any(tensor.datatype == "BYTES" for tensor in inputs)

        if not inputs:
            return spec, [], None
        tensor = inputs[0]
        if len(inputs) > 1 or tensor.name not in ("inputs", "codes"):
            names = quoted([tensor.name for tensor in inputs])
            raise InvalidInput(f"The request has the tensors {names}; send one, called 'inputs'.")
        check_shape(tensor.shape)
        context.check_rows(tensor.shape[0], 1)
        is_view = not self._as_text and isinstance(tensor.data, bytes | memoryview | np.ndarray)
        if is_view or len(tensor.data) <= _INLINE_ELEMENTS:
            given = _read_tensor(tensor)
        else:
            given = await self.core.executors.bulk.run(_read_tensor, tensor)
        return (spec, [given], None) if tensor.name == "inputs" else (spec, [], given)

    async def write_tensors(
        self,
        results: list[Result],
        serialise: Callable[[list[Result], list[OutputTensor]], T],
        *,
        binary: bool,
    ) -> T:
        """Serialise the outputs that were asked for. `binary` says that none is written as JSON numbers."""
        first = results[0]
        available = [*prefix_clashing_names(first.fields, first.rows.kept), *first.fields]
        names = self._requested or available
        for name in names:
            if name not in available:
                raise InvalidOption(
                    f"{self.operation} has no output {quoted(name)}; {suggest(name, available)}"
                )

        def write() -> T:
            return serialise(results, [_output_tensor(results, name, self._as_text) for name in names])

        as_arrays = binary and not any(_is_json_field(first.manifest, name, self._as_text) for name in names)
        inline = can_write_inline(results, as_arrays=as_arrays)
        return write() if inline else await self.core.executors.bulk.run(write)


def _read_tensor(tensor: InputTensor) -> RawInput:
    if tensor.datatype == "BYTES":
        return _read_bytes_tensor(tensor)
    if tensor.datatype not in DTYPES:
        raise InvalidInput(
            f"There is no datatype {quoted(tensor.datatype)}; {suggest(tensor.datatype, DTYPES)}"
        )
    if isinstance(tensor.data, bytes | memoryview):
        return read_tensor(tensor.data, DTYPES[tensor.datatype], tensor.shape)
    # A ragged list stays a list here, and is caught below.
    cells = tensor.data if isinstance(tensor.data, np.ndarray) else np.array(tensor.data, object)
    if cells.shape not in (tuple(tensor.shape), (prod(tensor.shape),)):
        raise InvalidInput(
            f"The tensor's shape is {list(tensor.shape)}, but its data has the shape {list(cells.shape)}; "
            "make them agree."
        )
    if cells.dtype != object:
        return cells.reshape(tensor.shape)
    allowed = {bool} if tensor.datatype == "BOOL" else {int, float, type(None)}
    if not set(map(type, cells.flat)) <= allowed:
        at = next(at for at, cell in enumerate(cells.flat) if type(cell) not in allowed)
        raise InvalidInput(
            f"Element {at} of the tensor is {quoted(cells.flat[at])}; send {tensor.datatype} values."
        )
    return cells.astype(np.float64).reshape(tensor.shape)


def _read_bytes_tensor(tensor: InputTensor) -> list[Any]:
    """A BYTES tensor's elements: a JSON row, an image file, or an image file in base64."""
    count, data = tensor.shape[0], tensor.data
    elements = _split_elements(data, count + 1) if isinstance(data, bytes | memoryview) else list(data)
    if len(elements) != count or any(length != 1 for length in tensor.shape[1:]):
        raise InvalidInput(
            f"The BYTES tensor does not match its shape {list(tensor.shape)}; send one element a row."
        )
    _refuse_too_many_values(elements)
    with suppress(orjson.JSONDecodeError):  # the usual case: every element is valid JSON
        if set(map(type, rows := [orjson.loads(element) for element in elements])) <= {dict, list}:
            return rows
    rows = []
    for index, element in enumerate(elements):
        content = element.encode() if isinstance(element, str) else element
        if not isinstance(content, bytes):
            raise InvalidInput(
                f"Row {index} is {quoted(element)}; send each row as a string that holds JSON."
            )
        try:
            rows.append(parse_json(content) if content[:100].lstrip()[:1] in (b"{", b"[") else element)
        except BadRequest as error:
            raise type(error)(f"Row {index}: {error}") from None
    return rows


def _refuse_too_many_values(elements: list[Any]) -> None:
    """Count the rows' JSON values first, since all rows are parsed before any is encoded."""
    texts = [each.encode() if type(each) is str else each for each in elements if type(each) in (str, bytes)]
    if sum(map(len, texts)) > MAX_ROW_VALUES:
        content = b"".join(text for text in texts if text[:100].lstrip()[:1] in (b"{", b"[", b""))
        containers = content.count(b"[") + content.count(b"{")
        if content.count(b",") + 4 * containers > _MAX_PARSED_VALUES:
            raise TooLarge(
                f"The rows hold over {_MAX_PARSED_VALUES:,} JSON values; send fewer at a time, or a tensor."
            )


def _split_elements(raw: bytes | memoryview, limit: int) -> list[bytes]:
    read, elements = io.BytesIO(raw).read, []
    while len(elements) < limit and (head := read(_LENGTH.size)):
        elements.append(element := read(length := int.from_bytes(head, "little")))
        if len(head) < _LENGTH.size or len(element) < length:
            raise BadRequest("An element of the BYTES tensor is longer than the data; send it whole.")
    return elements


def _output_tensor(results: Sequence[Result], name: str, as_text: bool) -> OutputTensor:
    first = results[0]
    schema, form = first.manifest.data_schema, first.rows.form
    if name == "outputs" and schema.kind == "image" and form == "files":
        elements = [image for result in results for image in png_files(result)]
    elif name not in first.fields:
        own = dict(zip(prefix_clashing_names(first.fields, first.rows.kept), first.rows.kept, strict=True))[
            name
        ]
        elements = [dumps(cell) for result in results for cell in kept_list(result.rows.kept[own])]
    elif first.fields[name].dtype == object or _is_json_field(first.manifest, name, as_text):
        elements = [dumps(entry) for result in results for entry in field_entries(result, name)]
    else:
        arrays = [field_array(result, name) for result in results]
        shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
        return OutputTensor(name, _DATATYPES[arrays[0].dtype], shape, arrays)
    return OutputTensor(name, "BYTES", (len(elements),), elements)


def _is_json_field(manifest: ModelInfo, field: str, as_text: bool) -> bool:
    if field in ("outputs", "changed"):
        return as_text or _holds_text(manifest.data_schema)
    if field == "predictions":
        return as_text or any(target.is_text for target in manifest.targets)
    return field in EXPLANATIONS or (as_text and field == "probabilities")


def _holds_text(schema: Schema) -> bool:
    """Whether rows cannot be a numeric tensor, and so travel as JSON."""
    if schema.kind == "ratings":  # a tensor would need a cell for every item
        return True
    return schema.kind == "table" and any(column.is_text for column in schema.columns)
