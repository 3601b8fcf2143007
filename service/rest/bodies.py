"""A request's body as pieces of rows, and the options that came beside them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...api.errors import BadRequest, InvalidInput, UnsupportedMediaType, quoted
from ...api.layout import ARROW, FILE_CHUNK, MATRIX
from ...api.serialisation import read_npy
from ...data.readers.json_body import JSON_CHUNK_BYTES, UnparsedRows, read_request, read_request_in_chunks
from ..core import Core
from ..pieces import File, Matrix, Piece, Uploads
from ..traffic import Traffic, Visit
from .negotiation import options_from

Body = tuple[list[Piece], dict[str, Any]]

# `curl -d` calls everything a form, and some clients say nothing.
_JSON_TYPES = {"application/json", "", "application/x-www-form-urlencoded", "text/plain"}
_NPY_TYPES = {"application/x-npy", "application/npy"}
_TABLE_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    ARROW,
    "application/vnd.apache.arrow.file",
    "application/vnd.apache.parquet",
    "application/x-ndjson",
    FILE_CHUNK,
)
_MAX_FIELDS = 100


def short_reader(content_type: bytes) -> Callable[[bytes], Body] | None:
    """What reads a short body of this type at once, if anything does."""
    media_type = _media_type(content_type)
    return _short_json if media_type in _JSON_TYPES else npy_body if media_type in _NPY_TYPES else None


def _media_type(content_type: bytes) -> str:
    return content_type.partition(b";")[0].strip().lower().decode("latin-1")


def npy_body(body: bytes) -> Body:
    return [read_npy(body)], {}


def _short_json(body: bytes) -> Body:
    if body[:1] != b"{":
        _check_opening(body)
    fields = read_request(body) if body else {}
    inputs = fields.pop("inputs", None)
    if inputs is None:
        return [], fields
    if not isinstance(inputs, np.ndarray | list):
        raise _not_a_list(inputs)
    return [inputs], fields


async def any_body(core: Core, visit: Visit, body: bytes, content_type: bytes) -> Body:
    media_type = _media_type(content_type)
    if media_type in _JSON_TYPES:
        return _short_json(body) if len(body) <= JSON_CHUNK_BYTES else await _long_json(core, visit, body)
    unnamed = media_type == "application/octet-stream"
    if media_type in _NPY_TYPES or (unnamed and body.startswith(np.lib.format.MAGIC_PREFIX)):
        return npy_body(body)
    if media_type == MATRIX:
        return [Matrix(read_npy(body), content_type.decode("latin-1"))], {}
    if unnamed:
        return [Uploads([""], [body])], {}
    if media_type == "multipart/form-data":
        return await core.turns.off_loop(_multipart, core.traffic, body, content_type)
    if media_type.startswith(("image/", *_TABLE_TYPES)):
        return [File(body, content_type.decode("latin-1"))], {}
    raise UnsupportedMediaType(
        f"A body of type {quoted(media_type)} cannot be read; send application/json, application/x-npy, "
        "text/csv, application/vnd.apache.arrow.stream, an image or multipart/form-data."
    )


async def _long_json(core: Core, visit: Visit, body: bytes) -> Body:
    """Parse a piece at a time. Other requests go between the pieces, and a limit stops it early."""
    _check_opening(body)
    pieces: list[Piece] = []
    options: dict[str, Any] = {}
    rows, documents = 0, read_request_in_chunks(body)
    while (fields := await core.turns.in_turn(lambda: next(documents, None))) is not None:
        inputs = fields.pop("inputs", None)
        options |= fields
        if inputs is None:
            continue
        if not isinstance(inputs, np.ndarray | list | UnparsedRows):
            raise _not_a_list(inputs)
        pieces.append(inputs)
        rows += inputs.rows if isinstance(inputs, UnparsedRows) else len(inputs)
        core.traffic.check_rows(rows, inputs[0].size if isinstance(inputs, np.ndarray) else 1)
        visit.hold(inputs.nbytes if isinstance(inputs, np.ndarray) else JSON_CHUNK_BYTES)
    return pieces, options


def _check_opening(body: bytes) -> None:
    """A file sent with no Content-Type arrives as JSON, and its sender needs to hear that."""
    if body[:100].lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"{", b"[", b""):
        raise BadRequest(
            "The body is not a JSON object; send one, or name its Content-Type, such as text/csv."
        )


def _not_a_list(inputs: Any) -> InvalidInput:
    return InvalidInput(
        f"'inputs' must be a list of rows, not {quoted(inputs)}; put even a single row in [ ]."
    )


def _multipart(traffic: Traffic, body: bytes, content_type: bytes) -> Body:
    """Files are one table, or an image each. Plain fields are options."""
    uploads, fields = Uploads([], []), []
    for part, content in _parts(body, content_type):
        if part.filename is None:
            fields.append((_text(part.name), content.decode(errors="replace")))
            if len(fields) > _MAX_FIELDS:
                raise BadRequest(f"The form has over {_MAX_FIELDS} fields; give each file a filename.")
        else:
            uploads.names.append(_text(part.filename))
            uploads.contents.append(content)
            traffic.check_rows(len(uploads.names), 1)
    return [uploads] if uploads.names else [], options_from(fields)


def _parts(body: bytes, content_type: bytes) -> Iterator[tuple[Any, bytes]]:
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


def _text(header: str) -> str:
    """Names are UTF-8, but one that is not is no reason to refuse its file."""
    return header.encode("latin-1").decode(errors="replace")
