"""Parses an HTTP body, by its content type, into raw inputs and the options beside them."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np

from ...api.errors import BadRequest, InvalidInput, InvalidOption, quoted, validate_options
from ...api.layout import FILE_CHUNK, MATRIX
from ...api.operations import Operation
from ...api.serialisation import read_npy
from ...data.readers.body import FILE_MEDIA, UNTYPED, unsupported_media_type
from ...data.readers.body_options import BodyOptions
from ...data.readers.json_body import (
    JSON_CHUNK_BYTES,
    UnparsedRows,
    read_request,
    read_request_in_chunks,
)
from ..executors import Executors
from ..inputs import File, Matrix, RawInput, UntypedFiles
from ..request import RequestContext
from .http_request import printable_name
from .negotiation import options_from_pairs

Body = tuple[list[RawInput], dict[str, Any]]  # consecutive parts of the rows, and the other fields

NDJSON = "application/x-ndjson"
# `curl -d` calls everything a form, and some clients say nothing.
_JSON_TYPES = {"application/json", "", "application/x-www-form-urlencoded", "text/plain"}
_NPY_TYPES = {"application/x-npy", "application/npy"}
_MAX_FIELDS = 100
_ARRAY_OF_ROWS = re.compile(rb"(\xef\xbb\xbf)?\s{0,100}\[\s{0,100}(\{|\[\s{0,100}\")")
_AS_FILE = f"to have the body read as a file, send it with the Content-Type {NDJSON} and options in the query"


def short_body_parser(content_type: bytes) -> Callable[[bytes], Body] | None:
    """The function that parses a short body of this type without waiting, if there is one."""
    media_type = _media_type(content_type)
    if media_type == "text/csv":
        return lambda body: ([File(body, content_type.decode("latin-1"))], {})
    return _parse_short_json if media_type in _JSON_TYPES else parse_npy if media_type in _NPY_TYPES else None


def _media_type(content_type: bytes) -> str:
    return content_type.partition(b";")[0].strip().lower().decode("latin-1")


def parse_npy(body: bytes) -> Body:
    """View an `.npy` file as an array."""
    return [read_npy(body)], {}


def _parse_short_json(body: bytes, as_array: bool = True) -> Body:
    if body[:1] != b"{":
        if _ARRAY_OF_ROWS.match(body):
            return json_file(body)
        _check_opening(body)
    fields = read_request(body, as_array) if body else {}
    inputs = fields.pop("inputs", None)
    if inputs is None:
        return [], fields
    if not isinstance(inputs, np.ndarray | list):
        raise _not_a_list(inputs, fields)
    return [inputs], fields


def json_file(body: bytes) -> Body:
    """A JSON body that is data alone, such as an API's reply, for the reader of files."""
    return [File(body, NDJSON)], {}


def is_document(fields: dict[str, Any], operation: Operation) -> bool:
    """Whether a JSON body with no `inputs` is data, and not options. One that has both is refused."""
    options = fields.keys() & {"model", "codes", *operation.options.model_fields}
    others = {key: value for key, value in fields.items() if key not in options}
    lists = list(islice((key for key, value in others.items() if type(value) is list), _MAX_FIELDS))
    is_misspelt = get_close_matches("inputs" if operation.needs_inputs else "codes", lists, cutoff=0.8)
    if is_misspelt or not _holds_table(others):
        return False
    if options and operation.needs_inputs:
        raise InvalidOption(
            f"The body has the option {quoted(min(options))} but no 'inputs'; add them, or {_AS_FILE}."
        )
    return not options


def _holds_table(fields: dict[str, Any]) -> bool:
    """Whether there is an object among these, a list of rows, or several lists that could be columns."""
    heads = [value[0] for value in fields.values() if type(value) is list and value]
    return len(heads) > 1 or list in map(type, heads) or dict in map(type, [*heads, *fields.values()])


def has_json_arrays(body: bytes, inputs: list[RawInput]) -> bool:
    """Whether any of these `inputs` is an array from JSON, which does not tell 7 from 7.0."""
    return np.ndarray in map(type, inputs) and not body.startswith(np.lib.format.MAGIC_PREFIX)


async def parse_body(
    executors: Executors,
    context: RequestContext,
    body: bytes,
    content_type: bytes,
    *,
    as_array: bool = True,
    as_file: bool = False,
) -> Body:
    """Parse a body of any supported type. Files are left for the readers.

    `as_array` is for JSON's numbers. With `as_file`, an `.npy` body is left for the readers too, and so is
    one that is JSON only by default and plainly is not.
    """
    media_type = _media_type(content_type)
    if media_type in _JSON_TYPES:
        if as_file and not _may_be_json(body):
            return [File(body, content_type.decode("latin-1") if media_type == "text/plain" else UNTYPED)], {}
        if len(body) <= JSON_CHUNK_BYTES:
            return _parse_short_json(body, as_array)
        return await _parse_long_json(executors, context, body, as_array)
    if media_type in _NPY_TYPES and not as_file:
        return parse_npy(body)
    if media_type == MATRIX:
        return [Matrix(read_npy(body), content_type.decode("latin-1"))], {}
    if media_type == "multipart/form-data":
        return await executors.bulk.run(_parse_multipart, context, body, content_type)
    if FILE_MEDIA.search(media_type):
        return [File(body, content_type.decode("latin-1"))], {}
    raise unsupported_media_type(media_type)


def with_reading_options(inputs: list[RawInput], given: dict[str, Any], name: str | None) -> list[RawInput]:
    """`inputs`, which are to be read with the options `given` and called `name`, if they are a file."""
    if len(inputs) != 1 or type(file := inputs[0]) is not File or file.media_type == FILE_CHUNK:
        if misplaced := given.keys() - {"lines"}:
            raise InvalidOption(f"The option '{min(misplaced)}' is only for a file; leave it out.")
        return inputs
    if isinstance(given.get("na"), str):
        given = given | {"na": [given["na"]]}
    options = validate_options(BodyOptions, given | {"file_name": file.options.file_name or name or ""})
    return [file._replace(options=options)]


async def _parse_long_json(
    executors: Executors, context: RequestContext, body: bytes, as_array: bool
) -> Body:
    """Parse a part at a time. Other requests go between the parts, and a limit stops it early."""
    if _ARRAY_OF_ROWS.match(body):
        return json_file(body)
    _check_opening(body)
    parts: list[RawInput] = []
    options: dict[str, Any] = {}
    rows, documents = 0, read_request_in_chunks(body, as_array)
    while (fields := await executors.interleave(lambda: next(documents, None))) is not None:
        inputs = fields.pop("inputs", None)
        options |= fields
        if inputs is None:
            continue
        if not isinstance(inputs, np.ndarray | list | UnparsedRows):
            raise _not_a_list(inputs, fields)
        parts.append(inputs)
        rows += inputs.rows if isinstance(inputs, UnparsedRows) else len(inputs)
        context.check_rows(rows, inputs[0].size if isinstance(inputs, np.ndarray) else 1)
        context.hold(inputs.nbytes if isinstance(inputs, np.ndarray) else JSON_CHUNK_BYTES)
    return parts, options


def _may_be_json(body: bytes) -> bool:
    return body[:100].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[", b"")


def _check_opening(body: bytes) -> None:
    """Refuse what is plainly not JSON, such as a file that was sent with no Content-Type."""
    if not _may_be_json(body):
        raise BadRequest(
            "The body is not a JSON object; send one, or name its Content-Type, such as text/csv."
        )


def _not_a_list(inputs: Any, others: dict[str, Any]) -> InvalidInput:
    advice = "put even a single row in [ ]" + (f", or {_AS_FILE}" if _holds_table(others) else "")
    return InvalidInput(f"'inputs' must be a list of rows, not {quoted(inputs)}; {advice}.")


def _parse_multipart(context: RequestContext, body: bytes, content_type: bytes) -> Body:
    """Parse a form. It has one file of any kind, or several images, and its plain fields are options."""
    files, fields = UntypedFiles([], []), []
    for part, content in _multipart_parts(body, content_type):
        if part.filename is None:
            fields.append((_header_text(part.name), content.decode(errors="replace")))
            if len(fields) > _MAX_FIELDS:
                raise BadRequest(f"The form has over {_MAX_FIELDS} fields; give each file a filename.")
        else:
            files.names.append(_header_text(part.filename))
            files.contents.append(content)
            context.check_rows(len(files.names), 1)
    options = options_from_pairs(fields)
    if len(files.names) != 1:
        return [files] if files.names else [], options
    return [File(files.contents[0], UNTYPED, BodyOptions(file_name=printable_name(files.names[0])))], options


def _multipart_parts(body: bytes, content_type: bytes) -> Iterator[tuple[Any, bytes]]:
    from multipart import MultipartError, PushMultipartParser, parse_options_header

    boundary = parse_options_header(content_type.decode("latin-1"))[1].get("boundary", "")
    try:
        with PushMultipartParser(boundary, header_charset="latin-1") as parser:
            part, content = None, b""
            for event in parser.parse(body):  # a part's headers, its content if it has any, and None
                if event is None:
                    yield part, content
                elif isinstance(event, bytes):
                    content += event
                else:
                    part, content = event, b""
    except MultipartError as error:
        raise BadRequest(
            f"The multipart body cannot be read ({error}); check its boundary, and send it whole."
        ) from None


def _header_text(header: str) -> str:
    """Decode a name as UTF-8. An invalid one is no reason to refuse its file."""
    return header.encode("latin-1").decode(errors="replace")
