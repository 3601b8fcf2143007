"""Parsing JSON text of any length a part at a time. The standard library and orjson parse each part."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TextIO

import orjson

from ...api.errors import TooLarge, UnreadableFile
from .limits import CELLS, MAX_LINE_CHARS, MAX_ROW_VALUES, has_too_many_values
from .source import Source

PIECE_CHARS = 1 << 17
LENIENT = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))
"""Slower than orjson, but it takes the NaN that Python writes, and says where a value ends."""
HEAD_ITEMS = 100
_MAX_DEPTH = 12  # of the objects around a long list
_MAX_GUESSES = 200
_CLOSERS = {"{": "}", "[": "]"}
_SPACE = re.compile(r"[ \t\n]*")
_CUT_SHORT: Any = object()

Piece = tuple[list[Any], str]
"""Parsed values, and the text that they came from."""


class Position(NamedTuple):
    """A place in a text: the characters before it, and its line."""

    offset: int = 0
    line: int = 1


@dataclass
class LongList:
    """A list of objects or of lists that is too long to hold."""

    head: list[Any]  # its first items
    length: int
    start: Position

    def __len__(self) -> int:
        return self.length


class JsonScanner:
    """Reads `text` from `start` on, and holds little more of it than the value at hand."""

    def __init__(self, source: Source, text: TextIO, start: Position) -> None:
        self._source, self._text, self._start = source, text, start  # where the buffer starts
        self._buffer, self._at, self._has_more = "", 0, True
        self._held_chars = self._held_values = self._skipped_values = 0
        seek_to(text, start)

    @property
    def position(self) -> Position:
        """Where the next character is."""
        return Position(
            self._start.offset + self._at, self._start.line + self._buffer.count("\n", 0, self._at)
        )

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        skipped = 0
        while True:
            if self._has_more and len(self._buffer) - self._at < PIECE_CHARS:
                self._read_more()
            self._at, before = _skip_space(self._buffer, self._at), self._at
            if self._at < len(self._buffer) or not self._has_more:
                return self._buffer[self._at : self._at + 1]
            if (skipped := skipped + self._at - before) > MAX_LINE_CHARS:
                raise too_long_error(self._place())

    def preview(self, length: int) -> str:
        """The text that comes next, up to `length` characters of it."""
        self.peek()
        return self._buffer[self._at : self._at + length]

    def take(self, mark: str) -> bool:
        """Pass `mark` if it comes next, and return whether it did."""
        found = self.peek() == mark
        self._at += found
        return found

    def expect(self, mark: str) -> None:
        """Pass `mark`, or refuse the text. An empty `mark` is the end of the text."""
        if not self.take(mark):
            problem = f"Expecting {mark!r}" if mark else "Extra data"
            raise UnreadableFile(f"{self._place()} is not valid JSON ({problem}); fix it.")

    def value(self, row: int | None = None) -> Piece:
        """The next value, whole. A message about its size calls it `row`, if it is one."""
        self.peek()
        while (value := self._parse_buffered()) is _CUT_SHORT:
            self._read_more()
            if len(self._buffer) > MAX_LINE_CHARS or has_too_many_values(self._buffer):
                raise too_long_error(self._place() if row is None else f"Row {row} of {self._source.name}")
        return value

    def items(self) -> Iterator[Piece]:
        """The items of the list that comes next, many at a time."""
        self.expect("[")
        count, has_more = 0, not self.take("]")
        while has_more:
            self.peek()
            rows, length = _parse_complete_items(text := self._buffer[self._at :])
            if rows:
                self._at, text = self._at + length, text[:length]
            else:  # the last item, a long one, or a fault
                rows, text = self.value(count)
                has_more = self._has_next("]")
            count += len(rows)
            yield rows, text

    def outline(self, whole: Collection[str], depth: int = 0) -> Any:
        """The next value, with a `LongList` for each long list of rows whose key is not in `whole`."""
        opener = self.peek()
        piece = self._parse_buffered() if opener in _CLOSERS and depth < _MAX_DEPTH else self.value()
        if piece is not _CUT_SHORT:
            return self._hold(piece)[0]
        if opener == "[":
            return self._outline_list()
        members, has_more = {}, self.take("{") and not self.take("}")
        while has_more:
            if self.peek() != '"':
                self.expect('"')
            (key,) = self._hold(self.value())
            self.expect(":")
            members[key] = self.outline(
                whole, _MAX_DEPTH if key in whole and self.peek() == "[" else depth + 1
            )
            has_more = self._has_next("}")
        return members

    def _outline_list(self) -> list[Any] | LongList:
        start, pieces = self.position, self.items()
        first = self._hold(next(pieces, ([], "")))
        if not first or not isinstance(first[0], dict | list):
            return [*first, *chain.from_iterable(map(self._hold, pieces))]
        found = LongList(first[:HEAD_ITEMS], len(first), start)
        for rows, text in pieces:
            found.head += rows[: len(found) == 1]  # A first row alone cannot be told from a header.
            found.length += len(rows)
            self._skipped_values += text.count(",")
            self._source.check(CELLS, self._skipped_values)
        return first if len(found) == len(first) else found

    def _hold(self, piece: Piece) -> list[Any]:
        """Count values that stay in memory. Together they have the limits of one row."""
        values, text = piece
        self._held_chars += len(text)
        self._held_values += max(text.count(","), text.count("[") + text.count("{"), 1)
        if self._held_chars > MAX_LINE_CHARS or self._held_values > MAX_ROW_VALUES:
            raise too_long_error(f"Apart from its lists of rows, the JSON of {self._source.name}")
        return values

    def _has_next(self, closer: str) -> bool:
        """Pass the comma before another item, or else the `closer`."""
        if has_next := not self.take(closer):
            self.expect(",")
        return has_next

    def _parse_buffered(self) -> Piece:
        """The next value, or `_CUT_SHORT` if it may go on past the buffer."""
        buffer, start = self._buffer, self._at
        near_end = len(buffer) - 10  # A cut inside a number or a word shows a little before it.
        try:
            value, end = LENIENT.raw_decode(buffer, start)
        except (ValueError, RecursionError) as error:
            if self._has_more and (
                getattr(error, "pos", 0) > near_end or "Unterminated string" in str(error)
            ):
                return _CUT_SHORT
            line = self._start.line if isinstance(error, json.JSONDecodeError) else self.position.line
            raise parse_error(error, line, self._source.name) from None
        if self._has_more and end > near_end:
            return _CUT_SHORT
        self._at = end
        return [value], buffer[start:end]

    def _read_more(self) -> None:
        rest = self._buffer[self._at :]
        # Reading in proportion to the buffer bounds how often one long value is parsed in vain.
        more = self._text.read(max(PIECE_CHARS, len(rest) // 2))
        self._start, self._buffer, self._at, self._has_more = self.position, rest + more, 0, bool(more)

    def _place(self) -> str:
        return f"Line {self.position.line} of {self._source.name}"


def seek_to(text: TextIO, position: Position) -> None:
    """Move to `position`. Decoded text has no way to it but from the start."""
    text.seek(0)
    for left in range(position.offset, 0, -PIECE_CHARS):
        text.read(min(left, PIECE_CHARS))


def _skip_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


def _parse_complete_items(text: str) -> tuple[list[Any], int]:
    """The items that `text` starts with and that a comma follows, and where the last of those commas ends."""
    if cut := _guess_last_comma(text):  # If the text before it parses, the guess was right.
        with suppress(ValueError):
            return orjson.loads(f"[{text[:cut]}]"), cut + 1
    items, end = [], 0
    with suppress(ValueError, RecursionError):
        while True:
            item, after = LENIENT.raw_decode(text, _skip_space(text, end))
            if not text.startswith(",", after := _skip_space(text, after)):
                break
            items.append(item)
            end = after + 1
    return items, end


def _guess_last_comma(text: str) -> int:
    """Where the last comma is that seems to part two items like the first, as in `},{`. Otherwise 0."""
    opener, closer = (text[0], _CLOSERS[text[0]]) if text[:1] in _CLOSERS else ("", "")
    at = len(text)
    for _ in range(_MAX_GUESSES):
        if (at := text.rfind(f"{closer},", 0, at)) < 0:
            break
        if text.startswith(opener, _skip_space(text, at + len(closer) + 1)):
            return at + len(closer)
    return 0


def parse_error(error: Exception, line: int, name: str) -> UnreadableFile:
    """The error for text from `line` on that `LENIENT` refused."""
    if isinstance(error, json.JSONDecodeError):
        return UnreadableFile(
            f"Line {line + error.lineno - 1} of {name} is not valid JSON ({error.msg}); fix it."
        )
    if isinstance(error, RecursionError):
        return UnreadableFile(f"Line {line} of {name} is nested too deeply; flatten it.")
    return UnreadableFile(f"Line {line} of {name} has a number with too many digits; write it as text.")


def too_long_error(place: str) -> TooLarge:
    """The error for a value that is past the limits of a row."""
    return TooLarge(
        f"{place} has over {MAX_ROW_VALUES:,} values or {MAX_LINE_CHARS:,} characters; "
        "give an array of short rows, or put each row on a line of its own."
    )
