"""Reads a JSON request: `{"inputs": [row, ...], "option": value, ...}`.

Rows of plain numbers go from the text straight into an array, with no Python object for any cell.
Every other body, and every error, is left to orjson.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
import orjson
from simdjson import Array, Object, Parser

from ...api.errors import BadRequest, InvalidInput, TooLarge, quoted
from ..files.limits import MAX_ROW_VALUES, has_too_many_values

# A parser holds the GIL from the first byte to the last, so a long body is parsed in chunks of about this
# size, and other requests are served between them.
JSON_CHUNK_BYTES = 2**19
_LONG_ROW = 20  # cells, from which looking at each row is quicker than looking at each byte

_OPENING = re.compile(rb'"inputs"\s*:\s*\[([\s\[{"]{0,400})')
_CLOSERS = {ord("["): rb"\]", ord("{"): rb"\}", ord('"'): rb'"'}
_ALL_BUT_STRUCTURE = bytes(set(range(256)).difference(b"[],"))
_REOPENED = b'{"inputs":['
_MATRIX_OPENING, _SPACES = b'"inputs":[[', b" \n\r\t"
_INTEGER = re.compile(rb"[\[,]\s{0,200}-?\d{1,20}\s{0,200}[,\]]")
_NOT_FINITE = re.compile(r"-?(NaN|Infinity|\d[\d.]*[eE]\+?\d{3})")


class _ThreadState(threading.local):
    """A simdjson parser for each thread, reused so that its buffers stay allocated."""

    def __init__(self) -> None:
        self.parser = Parser()


_thread = _ThreadState()


class _Truncated(BadRequest):
    """A syntax error at the very end of the text, as when the text was cut short."""


class UnparsedRows(NamedTuple):
    """A valid chunk whose rows stay text until they are needed, since objects take far more memory."""

    text: bytes
    rows: int

    def parse(self) -> list[Any]:
        """The rows as Python objects."""
        return parse_json(self.text)["inputs"]


class NumberRows(NamedTuple):
    """Rows of plain numbers with each row's own text, so that a reply in JSON hands back 7 as 7."""

    values: np.ndarray
    lines: list[str]

    def unparsed(self) -> UnparsedRows:
        """The same rows, for a model that does not take them as an array."""
        return UnparsedRows(b"%b[%b]]}" % (_REOPENED, "],[".join(self.lines).encode()), len(self.lines))


def with_own_text(body: bytes, parts: list[Any]) -> list[NumberRows] | None:
    """A body's parsed `parts` with their rows' text, if all are matrices."""
    if not all(type(part) is np.ndarray and part.ndim == 2 for part in parts):
        return None
    compact = body.translate(None, _SPACES) if any(map(body.__contains__, _SPACES)) else body
    if (start := compact.find(_MATRIX_OPENING)) < 0:
        return None
    # Each row but the first starts with ",[". One character is found far faster than "],[".
    text = str(memoryview(compact)[start + len(_MATRIX_OPENING) - 2 :], errors="replace")
    stops = list(accumulate(map(len, parts)))
    lines = [line[2:] for line in text.split("]", stops[-1])[:-1]]
    if len(lines) != stops[-1] or "" in lines:
        return None
    return [NumberRows(part, lines[stop - len(part) : stop]) for part, stop in zip(parts, stops, strict=True)]


def read_request(body: bytes, as_array: bool = True) -> dict[str, Any]:
    """The body's fields. `inputs` is a float64 array if it is a regular block of numbers.

    Without `as_array`, each number keeps its own type.
    """
    fields = None if not as_array or _first_row_has_text(body) else _parse_fast(body)  # or it is parsed twice
    if fields is None or isinstance(fields.get("inputs"), UnparsedRows):
        return _as_object(parse_json(body))
    return fields


def has_integers(body: bytes, rows: list[Any]) -> bool:
    """Whether any of the arrays among a body's parsed `rows` has made a float of a number such as 7."""
    arrays = [part for part in rows if type(part) is np.ndarray and part.ndim == 2]
    return any((part == part.round()).any() for part in arrays) and _INTEGER.search(body) is not None


def _first_row_has_text(text: bytes) -> bool:
    """Whether the first row has a key or a string, and so is not plain numbers."""
    start = text.find(b'"inputs"') + 8
    return ord('"') in text[start : start + 1024].partition(b"]")[0]


def read_request_in_chunks(body: bytes, as_array: bool = True) -> Iterator[dict[str, Any]]:
    """Parse a long body as several short ones, each with consecutive rows as its `inputs`.

    A cut is guessed at text that looks like the separator of two rows, such as `],[`. If the chunk up to it
    parses once it is closed, the guess was right. If not, a chunk twice as long is tried.
    """
    opening = _OPENING.search(body, 0, JSON_CHUNK_BYTES)
    separator = opening and _row_separator(opening[1])
    view, start, head, length = memoryview(body), 0, b"", JSON_CHUNK_BYTES
    while (
        separator
        and length <= 8 * JSON_CHUNK_BYTES
        and (cut := separator.search(body, start + length, start + 16 * length))
    ):
        chunk = b"".join((head, view[start : cut.start(1)], b"]}"))
        if len(chunk) > length + 2 * MAX_ROW_VALUES:  # its last row alone may be too long
            check_value_count(chunk, start - len(head))
        fields = _parse_fast(chunk, as_array)
        if fields and list(fields)[-1] == "inputs":  # or else the list that was closed is a later field's
            yield fields
            start, head, length = cut.end(1), _REOPENED, JSON_CHUNK_BYTES
        else:
            length *= 2
    rest, offset = b"".join((head, view[start:])), start - len(head)
    check_value_count(rest, offset)
    yield _parse_fast(rest, as_array) or _as_object(parse_json(rest, offset))


def check_value_count(text: bytes, offset: int = 0) -> None:
    """Refuse a text with so many values that parsing it in one go would stall every other request."""
    if has_too_many_values(text):
        with suppress(_Truncated):
            parse_json(text[:MAX_ROW_VALUES], offset)  # a syntax error may be why it could not be split
        raise TooLarge(
            f"Apart from its list of rows, a JSON body may hold {MAX_ROW_VALUES:,} values in one place; "
            "send several requests, or a binary body."
        )


def parse_json(text: bytes, offset: int = 0) -> Any:
    """Any JSON value. `offset` is where `text` starts in the body."""
    try:
        return orjson.loads(text.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        if not text.strip():
            raise BadRequest('The body is empty; send a JSON object such as {"inputs": [...]}.') from None
        if not error.doc:
            raise BadRequest("The body is not UTF-8, which JSON must be; encode it so.") from None
        at = f"character {offset + error.pos + 1}"
        start = max(error.pos - (error.doc[error.pos - 1 :][:1] == "-"), 0)  # with any minus sign
        if number := _NOT_FINITE.match(error.doc, start):
            place = (not offset and len(text) <= JSON_CHUNK_BYTES and _first_not_finite(text)) or f"At {at}"
            raise InvalidInput(
                f"{place}: {number[0][:30]} is not a finite number; send one that is, or null for a gap."
            ) from None
        near = quoted(error.doc[max(error.pos - 10, 0) : error.pos + 10])
        kind = _Truncated if error.pos > len(error.doc) - 1000 else BadRequest
        raise kind(f"The body is not valid JSON at {at}, near {near} ({error.msg}); mend it there.") from None


def _as_object(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InvalidInput('The body must be a JSON object; wrap the rows as {"inputs": [...]}.')
    return document


def _row_separator(opening: bytes) -> re.Pattern[bytes] | None:
    """For rows that open with `[[`, the pattern of `]],[[`, with its comma as group 1."""
    nesting = re.match(rb'\[+|\{|"', b"".join(opening.split()))
    if not nesting:
        return None
    closers = rb"\s{0,200}".join(_CLOSERS[opener] for opener in nesting[0])
    return re.compile(closers + rb"\s{0,200}(,)")


def _parse_fast(text: bytes, as_array: bool = True) -> dict[str, Any] | None:
    """The fields of a JSON object with a list of `inputs`, by simdjson, or None to leave it to orjson."""
    parser = Parser() if len(text) > 4 * JSON_CHUNK_BYTES else _thread.parser  # its buffers never shrink
    try:
        document = parser.parse(text)
        if type(document) is not Object or type(rows := document["inputs"]) is not Array:
            return None
        if not as_array or (inputs := _as_array(rows, text)) is None:
            inputs = UnparsedRows(text, len(rows))
        if len(document) == 1:
            return {"inputs": inputs}
        fields = {key: inputs if key == "inputs" else _to_python(document[key]) for key in document}
        # The two parsers settle a repeated key differently.
        return fields if len(fields) == len(document) else None
    except (KeyError, ValueError, RuntimeError):
        return None


def _to_python(value: Any) -> Any:
    return value.as_list() if type(value) is Array else value.as_dict() if type(value) is Object else value


def _as_array(rows: Array, text: bytes) -> np.ndarray | None:
    """`rows` as a float64 array, if they are numbers nested alike.

    `as_buffer` silently flattens any nesting, so the shape is checked first.
    """
    if len(rows) == 1 and text.rfind(b"[") == text.find(b"[") + 1 and type(row := rows[0]) is Array:
        # One flat row, the commonest case: the text's only `[` are two side by side.
        shape = (1, len(row))
    else:
        shape = () if _first_row_has_text(text) else _regular_shape(rows, text)
    if not shape or not shape[-1]:
        return None
    try:
        buffer: Any = rows.as_buffer(of_type="d")
    except TypeError:  # a null, a text or a boolean among the numbers
        return None
    return np.ndarray(shape, np.float64, buffer) if buffer.size == 8 * prod(shape) else None


def _regular_shape(rows: Array, text: bytes) -> tuple[int, ...]:
    """The first row's nesting, if every list agrees with it and the text holds no other `[`."""
    shape, first = [], rows
    while type(first) is Array and len(first) and len(shape) < 4:
        shape.append(len(first))
        first = first[0]
    if len(shape) < 2 or type(first) not in (int, float):
        return ()
    if len(shape) == 2 and shape[1] > _LONG_ROW:
        at = text.find(b"[")
        for row in rows:
            if type(row) is not Array or len(row) != shape[1]:
                return ()
            at = text.find(b"[", at + 1)  # one memchr each, many times faster than bytes.count
        return tuple(shape) if text.find(b"[", at + 1) < 0 else ()
    # Short lists are too many to visit, so the text's commas and brackets are compared with the shape's.
    structure, expected = text.translate(None, _ALL_BUT_STRUCTURE).strip(b","), b""
    for length in reversed(shape):
        if length * (len(expected) + 1) > len(structure):
            return ()
        expected = b"[%b]" % b",".join([expected] * length)
    return tuple(shape) if structure == expected else ()


def _first_not_finite(text: bytes) -> str | None:
    """Name the cell that holds NaN or an infinity, which the standard library's lenient parser can reach."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        for index, row in enumerate(json.loads(text)["inputs"]):
            cells = row.items() if isinstance(row, dict) else enumerate(np.ravel(np.array(row, object)))
            for column, cell in cells:
                if isinstance(cell, float) and not np.isfinite(cell):
                    return f"Row {index}, column {quoted(column)}"
    return None
