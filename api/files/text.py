"""Bytes as text."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import IO, TextIO

from ..errors import AmbiguousFile, InvalidOption, quoted
from .source import UNKNOWN_FORMAT, Source

HEAD_ROWS = 250
"""How many of its first lines decide a table's header and separator."""

# On a few accents, the detector mistakes one code page for another, so it gets only the likely ones.
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_WESTERN = ["cp1252"]
_OTHER_SCRIPTS = ["cp1251", "cp932", "gb18030", "cp949"]
_LONGEST_CELL_LINES = 1000


@contextmanager
def open_text(source: Source, encoding: str | None, remarks: list[str]) -> Iterator[TextIO]:
    """The source as text, with no byte-order mark and with every line ending in "\\n".

    A guess at its encoding is added to `remarks`.
    """
    with source.open() as file:
        encoding = encoding or _detect(source, file, remarks)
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


def with_cell_closed(lines: str, text: Iterator[str]) -> str:
    """Whole `lines`, and as many more from `text` as it takes not to end inside a quoted cell."""
    quotes, rest = lines.count('"') if '"' in lines else 0, []  # `in` is many times faster
    while quotes % 2 and len(rest) < _LONGEST_CELL_LINES and (line := next(text, "")):
        quotes += line.count('"')
        rest.append(line)
    return "".join([lines, *rest])


def _detect(source: Source, file: IO[bytes], remarks: list[str]) -> str:
    # The first accent may come late in a file, and the detector needs to be shown it.
    while sample := file.read(1 << 20) + file.readline(1 << 20):
        if b"\0" in sample[:4] or not (sample.isascii() or sample.decode(errors="ignore").encode() == sample):
            break
    else:
        return "utf-8"
    from charset_normalizer import from_bytes

    if b"\0" in sample:
        likely = _WIDE
    else:
        words = [word for word in re.split(rb'[\s,;"]+', sample) if not word.isascii()]
        sample = b" ".join(words[:500])
        likely = _WESTERN + (_OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{4}", sample) else [])
    best = from_bytes(sample[: 1 << 16], cp_isolation=likely, threshold=10, enable_fallback=False).best()
    if best is None and likely is _WIDE:
        raise source.unreadable(UNKNOWN_FORMAT)
    if best is None:
        raise source.unreadable("is not text in a known encoding; name it with --encoding", AmbiguousFile)
    if likely is not _WIDE:
        word = quoted(str(best).split()[0])
        remarks.append(f"Read as {best.encoding} text; if {word} looks wrong, pass --encoding.")
    return best.encoding
