"""Finding and walking the XML inside an xlsx or ods workbook, for what its loader does not tell."""

import re
from array import array
from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np

from ...api.errors import TooLarge
from .limits import SHEET_CELLS
from .source import Source

STEP_BYTES = 2**22
_MAX_SHEETS = 2000
_TAGS_PER_CELL = 4


@lru_cache(maxsize=2**14)
def column_number(letters: str) -> int:
    """The number of a column such as "BZ", counted from 1."""
    number = 0
    for letter in letters[:7].upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def xml_chunks(source: Source, file: IO[bytes], before: bytes = b"<") -> Iterator[bytes]:
    """Read XML in chunks that end before `before`, or else before any tag, so that no match is cut in two."""
    rest, tags = b"", 0
    while step := file.read(STEP_BYTES):
        tags += step.count(b"<")
        source.check(SHEET_CELLS, tags // _TAGS_PER_CELL)
        text = rest + step
        end = max(text.rfind(before), 0) or max(text.rfind(b"<"), 0)
        yield text[:end]
        if len(rest := text[end:]) > 4 * STEP_BYTES:
            raise TooLarge(f"{source.subject} has a cell of over {4 * STEP_BYTES:,} bytes; shorten it.")
    yield rest


def sheet_members(source: Source, archive: ZipFile, wanted: str | None) -> list[tuple[str, str]]:
    """The title and the part of each sheet, or of the one `wanted`. Paths match loosely, as in the loader."""
    members: dict[str, list[str]] = {}
    for name in archive.namelist():
        members.setdefault(file_name(name), []).append(name)

    def elements(part: str, tag: str) -> Iterator[dict[str, str]]:
        for name in members.get(part, []):
            root = ElementTree.fromstring(source.open_member(archive, name).read(STEP_BYTES))
            for element in root.iterfind(f".//{{*}}{tag}"):
                yield {key.rpartition("}")[2]: value for key, value in element.items()}

    links = elements("workbook.xml.rels", "Relationship")
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    sheets = [sheet for sheet in elements("workbook.xml", "sheet") if wanted in (None, sheet.get("name"))]
    if len(sheets) > _MAX_SHEETS:
        raise TooLarge(f"{source.subject} has over {_MAX_SHEETS:,} sheets; pick one with --sheet.")
    return [
        (sheet.get("name", ""), name)
        for sheet in sheets
        for name in members.get(file_name(targets.get(sheet.get("id"), "")), [])
    ]


def file_name(path: str) -> str:
    """The last part of a path in the archive, in lower case."""
    return re.split(r"[/\\]", path)[-1].lower()


def filled_cells(file: IO[bytes]) -> np.ndarray:
    """(cells, 5): each one's row, column and style, and the bytes from its first child to its end tag."""
    parser, cells = expat.ParserCreate(), array("q")
    row = column = cell_row = style = start = 0
    in_cell = False

    def on_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, cell_row, style, start, in_cell
        name = tag.rpartition(":")[2]
        if in_cell:
            start = start or parser.CurrentByteIndex
        elif name == "c":
            letters = (reference := attributes.get("r", "")).rstrip("0123456789")
            column = column_number(letters) if letters.isalpha() else column + 1
            cell_row, start, in_cell = int(reference[len(letters) :][-10:] or row), 0, True
            style = int(number[-10:]) if (number := attributes.get("s", "")).isdecimal() else 0
        elif name == "row":
            row, column = int(number[-10:]) if (number := attributes.get("r", "")).isdecimal() else row + 1, 0

    def on_end(tag: str) -> None:
        nonlocal in_cell
        if in_cell and tag.rpartition(":")[2] == "c":
            in_cell = False
            if start:
                cells.extend((max(cell_row, 1), max(column, 1), style, start, parser.CurrentByteIndex))

    parser.StartElementHandler, parser.EndElementHandler = on_start, on_end
    while step := file.read(STEP_BYTES):
        parser.Parse(step)
    return np.frombuffer(cells, np.int64).reshape(-1, 5)


def repeats(count: str) -> int:
    """How many rows or cells an element of an ods sheet stands for."""
    return int(count[:12]) if count.isdecimal() else 1
