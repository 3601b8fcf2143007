"""Text files and workbooks as requests: runs of whole rows, which the service reads all in one way."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from heapq import heappop, heappush
from io import BytesIO, StringIO
from itertools import islice
from random import Random
from typing import TextIO

from ...data.files.source import Source
from ...data.files.text import HEAD_ROWS, complete_quoted_cell, open_text
from ..layout import FILE_CHUNK, TextLayout
from .pieces import Cutter, Piece

LayOut = Callable[[Piece], TextLayout]
"""Asks the service about a sample of a file."""

_CSV = "text/csv; charset=utf-8"  # the service tells JSON Lines by their content
_ARRAY_OF_ROWS = re.compile(r"\s*\[\s*[\[{]")
_FOOT_LINES = 20
_SAMPLE_BATCHES = 400  # many, since the lines of one may all be of one day


def cut_workbook(cutter: Cutter, source: Source, lay_out: LayOut) -> Iterator[Piece]:
    """The service opens no workbook in a request, as a small one can hold a vast sheet."""
    import pyarrow as pa
    from pyarrow import csv

    from ...data.files.sheets import read_sheet

    remarks, file = [], BytesIO()
    columns, _ = read_sheet(source, None, cutter.layout.columns, remarks)
    table = pa.table(columns, names=[""] * len(columns))
    csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    yield from _pieces(cutter, StringIO(file.getvalue().decode()), lay_out, source.name, remarks)


def cut_text(cutter: Cutter, source: Source, lay_out: LayOut) -> Iterator[Piece]:
    remarks: list[str] = []
    with open_text(source, None, remarks) as text:
        lines, is_array = text, False
        if _ARRAY_OF_ROWS.match(text.read(1000)):
            text.seek(0)
            with suppress(json.JSONDecodeError, RecursionError):  # the service says what is wrong, and where
                lines, is_array = StringIO("\n".join(map(json.dumps, json.load(text)))), True
        text.seek(0)
        yield from _pieces(cutter, lines, lay_out, source.name, remarks, is_array)


def _pieces(
    cutter: Cutter, text: TextIO, lay_out: LayOut, name: str, remarks: list[str], is_array: bool = False
) -> Iterator[Piece]:
    about = partial(_about_file, name, is_array)
    size = min(cutter.max_bytes // 5, cutter.layout.max_cells // 2)  # a character may take four bytes
    step = max(min(_FOOT_LINES, cutter.rows // 4), 1)
    runs = partial(_runs, text, size, cutter.rows, step)
    # A user's ratings may be anywhere in a file, so that goes whole.
    first, *others = [text.read()] if cutter.layout.data == "ratings" else islice(runs(), 2)
    if not others:
        yield Piece(_CSV, [first.encode()], partial(about, _below(0)), remarks=remarks)
        return

    text.seek(0)
    fitting_lines = size * first.count("\n") // len(first)
    sample, numbers = _sample(text, size, max(fitting_lines // _SAMPLE_BATCHES, 1))
    layout = lay_out(Piece(_CSV, [sample.encode()], partial(about, lambda line: numbers[line - 1])))
    remarks = [*remarks, *(about(_below(0), note) for note in layout.notes)]
    text.seek(0)
    before = sum(1 for _ in islice(text, layout.header_lines))
    for run in runs():
        body = f"{layout.reading}\n{run}".encode()
        yield Piece(FILE_CHUNK, [body], partial(about, _below(before)), remarks=remarks)
        before += run.count("\n")


def _batches(lines: Iterator[str], step: int) -> Iterator[str]:
    """`step` lines at a time, and more to close a quoted cell."""
    while batch := "".join(islice(lines, step)):
        yield complete_quoted_cell(batch, lines)


def _runs(lines: Iterator[str], size: int, most_lines: int, step: int) -> Iterator[str]:
    """Whole rows: about `size` characters of them, and about `most_lines` at most.

    A file's last few lines may be only blanks and footnotes, so they never make a run of their own.
    """
    run: list[str] = []
    length = count = 0
    for rows in _batches(lines, step):
        is_full = length + len(rows) > size or count + 2 * step > most_lines
        if run and is_full and rows.count("\n") >= step and not rows.isspace():
            yield "".join(run)
            run, length, count = [], 0, 0
        run.append(rows)
        length, count = length + len(rows), count + step
    yield "".join(run)


def _sample(lines: Iterator[str], size: int, step: int) -> tuple[str, list[int]]:
    """The first lines and random others, up to about `size` characters, and their numbers in the file."""
    head: list[tuple[int, str]] = []
    others: list[tuple[float, int, str]] = []  # a heap, by the luck of the draw
    random, line, head_length, length = Random(0), 1, 0, 0
    for rows in _batches(lines, step):
        if line <= HEAD_ROWS and head_length < size // 2:
            head.append((line, rows))
            head_length += len(rows)
        else:
            heappush(others, (random.random(), line, rows))
            length += len(rows)
            while length > size // 2 and len(others) > 1:
                length -= len(heappop(others)[2])
        line += rows.count("\n")
    kept = head + sorted(batch[1:] for batch in others)
    numbers = [start + at for start, rows in kept for at in range(rows.count("\n"))]
    return "".join(rows for _, rows in kept), [*numbers, line]  # the last may have no line break


def _below(before: int) -> Callable[[int], int]:
    return lambda line: before + line


def _about_file(name: str, is_array: bool, in_file: Callable[[int], int], message: str) -> str:
    """`in_file` gives the file's line for one of the body's."""

    def place(found: re.Match[str]) -> str:
        line = in_file(int(found[2]))
        return f"Row {line - 1}" if is_array else f"{found[1]} {line}"

    lines = r"(line) (\d+)(?= \()" if message.startswith("Set aside") else r"^(Line) (\d+)"
    message = re.sub(lines, place, message)
    message = re.sub("^The body", lambda _: f"The file {name}", message)
    return re.sub("(?<= of | in )the body", lambda _: name, message, count=1)
