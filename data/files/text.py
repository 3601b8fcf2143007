"""Bytes as text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from typing import IO, TextIO

from ...api.errors import AmbiguousFile, InvalidOption, TooLarge, quoted
from .limits import MAX_LINE_CHARS
from .source import UNKNOWN_FORMAT, Source

HEAD_ROWS = 250
"""How many of its first lines decide a table's header and separator."""

_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]
# A few accents fit several code pages: "très" is also "trčs". So the commoner ones have a head start.
_ODDS: dict[str | None, int] = {"Windows-1252": 4, "Windows-1254": 3, "Windows-1250": 2}
_LONGEST_CELL_LINES = 1000
_LOOK_BYTES = 2**20


@contextmanager
def open_text(source: Source, encoding: str | None, remarks: list[str]) -> Iterator[TextIO]:
    """The source as text, with no byte-order mark and with every line ending in "\\n".

    A guess at its code page is added to `remarks`.
    """
    with source.open() as file:
        if not encoding and (sample := _not_utf8(file)):
            encoding = _likeliest(source, sample, remarks)
        encoding = encoding or "utf-8"
        file.seek(0)
        try:
            text = TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
        except LookupError:
            raise InvalidOption(f"There is no encoding {quoted(encoding)}; use a name like cp1250.") from None
        try:
            with text:
                yield text
        except UnicodeError:
            problem = f"is not {encoding} text; name its encoding with --encoding"
            raise source.unreadable(problem, AmbiguousFile) from None


def bounded_lines(source: Source, text: TextIO) -> Iterator[str]:
    """The lines that are left in `text`. One past the limit is refused before the rest of it is read."""
    while line := text.readline(MAX_LINE_CHARS + 1):
        if len(line) > MAX_LINE_CHARS:
            raise TooLarge(
                f"{source.subject} has a line of over {MAX_LINE_CHARS:,} characters; "
                "put each row on a line of its own."
            )
        yield line


def complete_quoted_cell(lines: str, text: Iterator[str]) -> str:
    """Whole `lines`, and as many more from `text` as it takes not to end inside a quoted cell."""
    quotes, rest = lines.count('"') if '"' in lines else 0, []  # `in` is many times faster
    room = MAX_LINE_CHARS
    while quotes % 2 and len(rest) < _LONGEST_CELL_LINES and room > 0 and (line := next(text, "")):
        room -= len(line)
        quotes += line.count('"')
        rest.append(line)
    return "".join([lines, *rest])


def _not_utf8(file: IO[bytes]) -> bytes:
    """What shows the encoding, unless it is UTF-8: the start of UTF-16, or the first words with accents."""
    while lines := file.read(_LOOK_BYTES) + file.readline(_LOOK_BYTES):
        if _is_wide(lines):
            return lines[:4096]
        if not lines.isascii():
            with suppress(UnicodeError):  # A very long line is cut, perhaps inside a character.
                codecs.getincrementaldecoder("utf-8")().decode(lines, final=len(lines) < 2 * _LOOK_BYTES)
                break
            words = dict.fromkeys(word for word in re.split(rb'[\s,;"]+', lines) if not word.isascii())
            return b" %b " % b" ".join(list(words)[:500])
    return b""


def _is_wide(start: bytes) -> bool:
    return b"\0" in start[:2] or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _likeliest(source: Source, sample: bytes, remarks: list[str]) -> str:
    from chardet import detect_all

    guesses = detect_all(
        sample, ignore_threshold=True, include_encodings=_WIDE if _is_wide(sample) else _CODE_PAGES
    )
    odds = {guess["encoding"]: guess["confidence"] * _ODDS.get(guess["encoding"], 1) for guess in guesses}
    encoding = max(odds, key=odds.__getitem__)
    if encoding is None:
        raise source.unreadable(UNKNOWN_FORMAT)
    if not _is_wide(sample):
        words = quoted(sample.decode(encoding, "replace").strip(), 40)
        remarks.append(f"Read as {encoding} text; if {words} looks wrong, pass --encoding.")
    return encoding


with_cell_closed = complete_quoted_cell
