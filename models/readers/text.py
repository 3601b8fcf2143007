"""Bytes as text."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from typing import IO, TextIO

from ...api.errors import InvalidOption, quoted
from .blocks import Notes
from .source import Source

# Given more to choose from, the detector mistakes one Latin code page for another.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251"]


@contextmanager
def open_text(source: Source, encoding: str | None, notes: Notes) -> Iterator[TextIO]:
    """The source as text, with no byte-order mark and with every line ending in "\\n"."""
    with source.open() as file:
        encoding = encoding or _detect(source, file, notes)
        file.seek(0)
        try:
            text = TextIOWrapper(file, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
        except LookupError:
            raise InvalidOption(f"There is no encoding {quoted(encoding)}; use a name like cp1250.") from None
        try:
            with text:
                yield text
        except UnicodeError:
            raise source.unreadable(f"is not {encoding} text; name its encoding with --encoding") from None


def _detect(source: Source, file: IO[bytes], notes: Notes) -> str:
    # The first accent may come late in a file, and the detector needs to be shown it.
    while sample := file.read(1 << 20) + file.readline(1 << 20):
        if b"\0" in sample[:4] or not (sample.isascii() or sample.decode(errors="ignore").encode() == sample):
            break
    else:
        return "utf-8"
    from charset_normalizer import from_bytes

    if b"\0" not in sample:
        sample = b" ".join([word for word in sample.replace(b";", b" ").split() if not word.isascii()][:500])
    matches = from_bytes(sample[: 1 << 16], cp_isolation=_ENCODINGS, threshold=10, enable_fallback=False)
    if (best := matches.best()) is None:
        raise source.unreadable("is not text in a known encoding; name its encoding with --encoding")
    if best.encoding.startswith("cp"):
        notes.remarks.append(f"Read as {best.encoding} text; if letters look wrong, pass --encoding.")
    return best.encoding
