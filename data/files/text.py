"""Decoding a source as text, and reading its lines."""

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

_WIDE_ENCODINGS = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "gb18030", "cp949"]
# A few accents fit several code pages: "très" is also "trčs". So the commoner ones get more weight.
_PRIORS: dict[str | None, int] = {"Windows-1252": 4, "Windows-1254": 3, "Windows-1250": 2}
_SCAN_BYTES = 2**20
_MAX_CELL_LINES = 1000


@contextmanager
def open_text(source: Source, encoding: str | None, notes: list[str]) -> Iterator[TextIO]:
    """Open a source as text, with no byte-order mark and with every line ending in "\\n".

    With no `encoding`, it is detected. A guess at a code page is added to `notes`.
    """
    with source.open() as file:
        encoding = encoding or _detect_encoding(source, file, notes)
        file.seek(0)
        try:
            text = TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
        except (LookupError, ValueError):
            raise InvalidOption(f"There is no encoding {quoted(encoding)}; use a name like cp1250.") from None
        try:
            with text:
                yield text
        except UnicodeError:
            problem = f"is not {encoding} text; name its encoding with --encoding"
            raise source.unreadable(problem, AmbiguousFile) from None


def _detect_encoding(source: Source, file: IO[bytes], notes: list[str]) -> str:
    """UTF-8, or else chardet's choice for the first words that are not ASCII.

    A table is mostly digits, which drown its few accents. Of 57 small tables in 11 encodings, a plain
    `chardet.detect` misreads 24, or 14 with its best options, and charset-normalizer 22. This misreads none.
    """
    sample = b""
    while sample.isascii() and b"\0" not in sample[:2]:
        if not (sample := file.read(_SCAN_BYTES) + file.readline(_SCAN_BYTES)):
            return "utf-8"
    is_wide = b"\0" in sample[:2] or sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_wide:
        sample, candidates = sample[:4096], _WIDE_ENCODINGS
    else:
        with suppress(UnicodeError):  # A very long line is cut, perhaps inside a character.
            codecs.getincrementaldecoder("utf-8")().decode(sample, final=len(sample) < 2 * _SCAN_BYTES)
            return "utf-8"
        words = dict.fromkeys(word for word in re.split(rb'[\s,;"]+', sample) if not word.isascii())
        sample, candidates = b" %b " % b" ".join(list(words)[:500]), _CODE_PAGES

    from chardet import detect_all

    guesses = detect_all(sample, ignore_threshold=True, include_encodings=candidates)
    best = max(guesses, key=lambda guess: guess["confidence"] * _PRIORS.get(guess["encoding"], 1))
    if (encoding := best["encoding"]) is None:
        raise source.unreadable(UNKNOWN_FORMAT)
    if not is_wide:
        shown = quoted(sample.decode(encoding, "replace").strip(), 40)
        notes.append(f"Read as {encoding} text; if {shown} looks wrong, pass --encoding.")
    return encoding


def bounded_lines(source: Source, text: TextIO) -> Iterator[str]:
    """Yield the remaining lines of `text`. One past the limit is refused before the rest of it is read."""
    while line := text.readline(MAX_LINE_CHARS + 1):
        if len(line) > MAX_LINE_CHARS:
            raise TooLarge(
                f"{source.subject} has a line of over {MAX_LINE_CHARS:,} characters; "
                "put each row on a line of its own."
            )
        yield line


def complete_quoted_cell(lines: str, text: Iterator[str]) -> str:
    """Extend `lines` with lines from `text` until they do not end inside a quoted cell."""
    quotes, rest = lines.count('"') if '"' in lines else 0, []  # `in` is many times faster than `count`
    chars_left = MAX_LINE_CHARS
    while quotes % 2 and len(rest) < _MAX_CELL_LINES and chars_left > 0 and (line := next(text, "")):
        chars_left -= len(line)
        quotes += line.count('"')
        rest.append(line)
    return "".join([lines, *rest])
