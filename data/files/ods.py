"""The range of each sheet of an ods workbook, in which one element may stand for a million rows."""

from collections.abc import Iterable
from xml.parsers import expat

_CELLS = ("table:table-cell", "table:covered-table-cell")


def sheet_ranges(content: Iterable[bytes]) -> list[tuple[int, int]]:
    """Each sheet's last row and last column that hold a value, from the parts of content.xml."""
    ranges: list[tuple[int, int]] = [(0, 0)]
    row = column = 0

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag in _CELLS:
            column += _repeats(attributes.get("table:number-columns-repeated", ""))
            if "office:value-type" in attributes:
                ranges[-1] = row, max(column, ranges[-1][1])
        elif tag == "table:table-row":
            row, column = row + _repeats(attributes.get("table:number-rows-repeated", "")), 0
        elif tag == "table:table":
            ranges.append((row := 0, 0))

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    for step in content:
        parser.Parse(step)
    return ranges


def _repeats(count: str) -> int:
    return int(count[:12]) if count.isdecimal() else 1
