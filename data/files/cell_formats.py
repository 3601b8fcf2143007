"""The number formats that make a workbook's cell mean something other than the number that it stores.

The loader gives no formats, so they are read from the XML of an xlsx or ods sheet.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np

from .source import Source
from .workbook_xml import column_number, file_name, filled_cells, repeats, sheet_members, xml_chunks

PERCENT, ELAPSED, LAP, CLOCK = "0%", "[h]:mm:ss", "mm:ss", "hh:mm:ss"
"""Only `ELAPSED` rules out a date. `LAP` is elapsed time too, but like `CLOCK` it may show part of a date."""
FORMAT_RULES = {
    r".*%.*": PERCENT,
    r"[^y]*\[(h+|m+|s+)\][^y]*": ELAPSED,
    r".*(mmm|ddd).*": None,  # the name of a month or a weekday
    r"[^ydh]*s[^ydh]*": LAP,  # minutes and seconds, as in mm:ss.0
    r"dd?[^ymd]*h[^yd]*": LAP,  # days and hours with no month, as in d:hh:mm
    r"[^yd]*h[^yd]*": CLOCK,
}
"""The first pattern that matches a format, without its literal text, gives the format that stands for it."""
_BUILT_IN = {"9": PERCENT, "10": PERCENT, "45": LAP, "46": ELAPSED, "47": LAP}
_BUILT_IN |= dict.fromkeys(["18", "19", "20", "21", "32", "33"], CLOCK)
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\[\]]*\]')
_DIGIT_MASK = re.compile(r"0{2,20}([- ]0{1,10}){0,4}")  # 00000, 00000-0000
_MAX_STYLES, _MAX_FORMATS, _MAX_FORMAT_CHARS = 2**16, 2**12, 255  # none under what Excel allows
_MAX_LISTED_STYLES = 100
_PREFIXED_CELL = re.compile(rb":c\s")
# LibreOffice writes some whole hours as PT5H0-1M59.999999S.
_ISO_DURATION = re.compile(
    r"(-?)P(?:(\d{1,9})D)?T?(?:(\d{1,9})H)?(?:0?(-1|\d{1,9})M)?(?:(\d{1,9}(?:\.\d*)?)S)?"
)


class Formatted(NamedTuple):
    """The cells of one column that have one format."""

    rows: np.ndarray  # counted from 0
    seconds: np.ndarray | None = None  # for times that the loader cannot read


SheetFormats = dict[int, dict[str, Formatted]]
"""By column, counted from 0, and then by a format of `FORMAT_RULES` or a mask of digits such as 00000."""


def simplify_format(code: str) -> str | None:
    """The format that stands for a spreadsheet's format `code`, or None if that only styles a number."""
    code = code.lower().partition(";")[0]
    if _DIGIT_MASK.fullmatch(mask := re.sub(r'["\\]', "", code)):
        return mask
    bare = _LITERALS.sub("", code)
    return next((simple for pattern, simple in FORMAT_RULES.items() if re.fullmatch(pattern, bare)), None)


def xlsx_formats(source: Source, archive: ZipFile, sheet: str, ignored: Collection[str]) -> SheetFormats:
    """The formatted cells of a sheet. It is not searched if its workbook has only `ignored` formats."""
    styles = {
        at: code for at, code in enumerate(_style_formats(source, archive)) if code and code not in ignored
    }
    formats: SheetFormats = defaultdict(dict)
    for _, member in sheet_members(source, archive, sheet)[:1] if styles else ():
        rows, columns, used = _styled_cells(source, archive, member, styles).T
        codes = sorted(set(styles.values()))
        code_at = np.full(max(styles) + 2, -1)
        code_at[list(styles)] = np.searchsorted(codes, list(styles.values()))
        kinds = code_at.take(used, mode="clip")
        groups = np.where(kinds < 0, -1, (columns - 1) * len(codes) + kinds)
        order = np.argsort(groups, kind="stable")
        distinct, starts = np.unique(groups[order], return_index=True)
        for group, members in zip(distinct.tolist(), np.split(rows[order] - 1, starts)[1:], strict=True):
            if group >= 0:
                formats[group // len(codes)][codes[group % len(codes)]] = Formatted(members)
    return formats


def _style_formats(source: Source, archive: ZipFile) -> list[str | None]:
    """The simplified format of each cell style."""
    codes, ids, section = dict(_BUILT_IN), [], ""

    def on_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal section
        name = tag.rpartition(":")[2]
        if name in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = name
        elif (section, name) == ("numFmts", "numFmt") and len(codes) < _MAX_FORMATS:
            codes[attributes.get("numFmtId", "")] = attributes.get("formatCode", "")[:_MAX_FORMAT_CHARS]
        elif (section, name) == ("cellXfs", "xf") and len(ids) < _MAX_STYLES:
            ids.append(attributes.get("numFmtId", "0"))

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_start
    for member in [name for name in archive.namelist() if file_name(name) == "styles.xml"][:1]:
        for chunk in xml_chunks(source, source.open_member(archive, member)):
            parser.Parse(chunk)
    formats = {number: simplify_format(code) for number, code in codes.items()}
    return list(map(formats.get, ids))


def _styled_cells(source: Source, archive: ZipFile, member: str, styles: Collection[int]) -> np.ndarray:
    """(cells, 3): the row, column and style of each cell that has one of `styles`, and maybe of others.

    Cells that are written in the usual way are found by pattern matching, which is several times as fast.
    """
    wanted = "|".join(map(str, styles)) if len(styles) <= _MAX_LISTED_STYLES else r"\d{1,9}"
    pattern = re.compile(rf'<c r="([A-Z]{{1,3}})(\d{{1,7}})"(?: t="\w+")? s="({wanted})"'.encode())
    parts = [np.empty((0, 3), np.int64)]
    for text in xml_chunks(source, source.open_member(archive, member)):
        if text.count(b"<c ") != text.count(b'<c r="') or _PREFIXED_CELL.search(text):
            return filled_cells(source.open_member(archive, member))[:, :3]
        if found := pattern.findall(text):
            letters, rows, used = zip(*found, strict=True)
            numbers = {each: column_number(each.decode()) for each in set(letters)}
            parts.append(np.array([[*map(int, rows)], [*map(numbers.get, letters)], [*map(int, used)]]).T)
    return np.concatenate(parts)


def ods_formats(source: Source, archive: ZipFile, sheet: str) -> SheetFormats:
    """The formatted cells of a sheet. Each cell of an ods file says what it is, and how it is shown."""
    found: dict[tuple[int, str], list[tuple[int, int, float]]] = defaultdict(list)
    is_wanted, row, height, column = False, 0, 0, 0
    number: range | None = None  # the columns of a plain number whose text comes next

    def record(columns: range, code: str, seconds: float = 0.0) -> None:
        for at in columns:
            found[at, code].append((row, height, seconds))

    def on_start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_wanted, row, height, column, number
        if tag == "table:table":
            is_wanted, row, height = attributes.get("table:name") == sheet, 0, 0
        elif tag == "table:table-row":
            row, height, column = row + height, repeats(attributes.get("table:number-rows-repeated", "")), 0
        elif is_wanted and tag in ("table:table-cell", "table:covered-table-cell"):
            columns = range(
                column, column := column + repeats(attributes.get("table:number-columns-repeated", ""))
            )
            kind = attributes.get("office:value-type")
            number = columns if kind == "float" else None
            if kind == "percentage":
                record(columns, PERCENT)
            elif kind == "time" and (
                time := _ISO_DURATION.fullmatch(attributes.get("office:time-value", ""))
            ):
                days, hours, minutes, seconds = (float(part or 0) for part in time.groups()[1:])
                total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
                record(columns, CLOCK, -total if time[1] else total)

    def on_text(text: str) -> None:
        nonlocal number
        if number and not text.isspace():
            if text[0] == "0" and _DIGIT_MASK.fullmatch(mask := re.sub(r"\d", "0", text)):
                record(number, mask)
            number = None

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler, parser.buffer_text = on_start, on_text, True
    for chunk in xml_chunks(source, source.open_member(archive, "content.xml")):
        parser.Parse(chunk)
    formats: SheetFormats = defaultdict(dict)
    for (at, code), runs in found.items():
        firsts, heights, seconds = map(np.array, zip(*runs, strict=True))
        rows = np.repeat(firsts - heights.cumsum() + heights, heights) + np.arange(heights.sum())
        formats[at][code] = Formatted(rows, np.repeat(seconds, heights) if code == CLOCK else None)
    return formats
