"""A request's body as pieces of rows, and the options that came beside them."""

import mimetypes
from typing import Any

import numpy as np

from ...api.errors import BadRequest, InvalidInput, UnsupportedMediaType, quoted
from ...api.json_body import PIECE_BYTES, Unparsed, read_request, read_request_in_pieces
from ...api.tensors import read_npy
from ..core import Core, File, Piece
from ..traffic import Traffic, Visit

Body = tuple[list[Piece], dict[str, Any]]

# `curl -d` calls everything a form, and some clients say nothing.
JSON_TYPES = {b"application/json", b"", b"application/x-www-form-urlencoded", b"text/plain"}
_NPY_TYPES = {"application/x-npy", "application/npy", "application/octet-stream"}
_TABLE_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "application/vnd.apache.arrow.stream",
    "application/vnd.apache.arrow.file",
    "application/vnd.apache.parquet",
    "application/x-ndjson",
)


def short_json(body: bytes) -> Body:
    fields = read_request(body) if body else {}
    inputs = fields.pop("inputs", None)
    if inputs is None:
        return [], fields
    if not isinstance(inputs, np.ndarray | list):
        raise _not_a_list(inputs)
    return [inputs], fields


async def any_body(core: Core, visit: Visit, body: bytes, content_type: bytes) -> Body:
    bare = content_type.partition(b";")[0].strip().lower()
    media_type = bare.decode("latin-1")
    if bare in JSON_TYPES:
        return short_json(body) if len(body) <= PIECE_BYTES else await _long_json(core, visit, body)
    if media_type in _NPY_TYPES:
        return [read_npy(body)], {}
    if media_type == "multipart/form-data":
        return await core.off_loop(_multipart, core.traffic, body, content_type)
    if media_type.startswith(("image/", *_TABLE_TYPES)):
        return [File(body, content_type.decode("latin-1"))], {}
    raise UnsupportedMediaType(
        f"A body of type {quoted(media_type)} cannot be read; send application/json, application/x-npy, "
        "text/csv, application/vnd.apache.arrow.stream, an image or multipart/form-data."
    )


async def _long_json(core: Core, visit: Visit, body: bytes) -> Body:
    """Parse a piece at a time. Other requests go between the pieces, and a limit stops it early."""
    pieces: list[Piece] = []
    options: dict[str, Any] = {}
    rows, documents = 0, read_request_in_pieces(body)
    while (fields := await core.in_turn(lambda: next(documents, None))) is not None:
        inputs = fields.pop("inputs", None)
        options |= fields
        if inputs is None:
            continue
        if not isinstance(inputs, np.ndarray | list | Unparsed):
            raise _not_a_list(inputs)
        pieces.append(inputs)
        rows += inputs.rows if isinstance(inputs, Unparsed) else len(inputs)
        core.traffic.check_rows(rows, inputs[0].size if isinstance(inputs, np.ndarray) else 1)
        visit.hold(inputs.nbytes if isinstance(inputs, np.ndarray) else PIECE_BYTES)
    return pieces, options


def _not_a_list(inputs: Any) -> InvalidInput:
    return InvalidInput(
        f"'inputs' must be a list of rows, not {quoted(inputs)}; put even a single row in [ ]."
    )


def _multipart(traffic: Traffic, body: bytes, content_type: bytes) -> Body:
    """Each file is a table, or else one image. Plain fields are options."""
    from python_multipart import FormParser
    from python_multipart.exceptions import FormParserError
    from python_multipart.multipart import parse_options_header

    files: list[File] = []
    options: dict[str, Any] = {}
    ended: list[bool] = []

    def on_field(field: Any) -> None:
        options[field.field_name.decode(errors="replace")] = (field.value or b"").decode(errors="replace")

    def on_file(file: Any) -> None:
        # `curl -F` knows few types, and calls a CSV file application/octet-stream.
        by_name = mimetypes.guess_type((file.file_name or b"").decode(errors="replace"))[0]
        table_type = next(
            (kind for kind in (file.content_type, by_name) if kind and kind.startswith(_TABLE_TYPES)), ""
        )
        files.append(File(file.file_object.getvalue(), table_type))
        traffic.check_rows(len(files), 1)

    boundary = parse_options_header(content_type)[1].get(b"boundary")
    limits = {"MAX_MEMORY_FILE_SIZE": len(body), "MAX_FIELDS": 100}
    try:
        parser = FormParser(
            "multipart/form-data", on_field, on_file, lambda: ended.append(True), boundary, config=limits
        )
        parser.write(body)
    except FormParserError as error:
        raise BadRequest(f"The multipart body cannot be read ({error}); check its boundary.") from None
    if not ended:
        raise BadRequest("The multipart body stops before its closing boundary; send it whole.")
    if not any(file.media_type for file in files):
        return [[file.content for file in files]], options
    if not all(file.media_type for file in files):
        raise InvalidInput("The multipart body mixes tables with other files; send tables or images.")
    return list(files), options
