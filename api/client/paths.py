"""Files and folders as requests, a part in memory at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO, StringIO
from itertools import islice
from typing import Any, TextIO

from ..errors import InvalidInput
from ..files.arrays import channels_last, find_arrays, kept_columns
from ..files.folders import open_images
from ..files.source import Source
from ..files.text import HEAD_ROWS, open_text, with_cell_closed
from ..names import folded, tidy
from .pieces import Cutter, Piece

_CSV = "text/csv; charset=utf-8"  # the service tells JSON Lines by their content
_ARRAY_OF_ROWS = re.compile(r"\s*\[\s*[\[{]")
_JSON_ROW = re.compile(r'\s*\{\s*"')
_PUNCTUATION = re.compile(r"""[ ,;|"']+""")
_POSITIONAL = re.compile(r"column_\d+")  # the name of a column that had none
_FOOT_LINES = 20


def cut_path(cutter: Cutter, path: Any) -> Iterator[Piece]:
    source, takes_images = Source.from_path(path), cutter.layout.data == "image"
    if source.format in ("npy", "npz"):
        return _arrays(cutter, source)
    if takes_images != (source.format in ("folder", "image")):
        wanted = "images" if takes_images else "a table"
        raise InvalidInput(f"The model takes {wanted}, which {source.name} does not hold; give {wanted}.")
    if takes_images:
        return _image_files(cutter, source)
    if source.format in ("parquet", "arrow"):
        return _columnar(cutter, source)
    return _text(cutter, source) if source.format == "text" else _workbook(cutter, source)


def _image_files(cutter: Cutter, source: Source) -> Iterator[Piece]:
    with open_images(source) as files:
        kept = {name: cells.tolist() for name, cells in files.columns(cutter.keep).items()}
        yield from cutter.images(map(files.read, files.names), lambda at: f"The file {files.names[at]}", kept)


def _arrays(cutter: Cutter, source: Source) -> Iterator[Piece]:
    stored, columns = find_arrays(source)
    if not stored.shape or not stored.shape[0]:
        raise InvalidInput(f"There are no rows in {source.name}; give at least one.")
    takes_images = cutter.layout.data == "image"
    beside = kept_columns(columns, cutter.keep) if takes_images else {}
    kept = {name: column.read().ravel().tolist() for name, column in beside.items()}
    for index, part in enumerate(stored.slices(cutter.rows)):
        start = index * cutter.rows
        place = partial(_row_of, source, start)
        if takes_images:
            own = {name: cells[start : start + len(part)] for name, cells in kept.items()}
            yield from cutter.array(channels_last(part, cutter.layout.shape), place, own)
        elif part.dtype.names:
            import pyarrow as pa

            yield from cutter.table(pa.table({name: part[name] for name in part.dtype.names}), place)
        else:
            yield from cutter.array(part, place)


def _columnar(cutter: Cutter, source: Source) -> Iterator[Piece]:
    import pyarrow as pa

    from ..files.columnar import record_batches

    start, columns = 0, cutter.layout.columns
    batches = filter(len, record_batches(source, cutter.rows * (len(columns) or cutter.layout.shape[0])))
    if cutter.layout.data == "ratings" and (batches := list(batches)):  # a user's lines may be anywhere
        batches = [pa.Table.from_batches(batches)]
    for batch in batches:
        absent = {folded(name): name for name in set(columns).difference(batch.column_names)}
        names = [name if name in columns else absent.get(folded(name), name) for name in batch.column_names]
        yield from cutter.table(pa.table(batch.columns, names=names), partial(_row_of, source, start))
        start += len(batch)
    if not start:
        raise InvalidInput(f"There are no rows in {source.name}; give at least one.")


def _row_of(source: Source, start: int, row: int) -> str:
    return f"Row {start + row} of {source.name}"


def _workbook(cutter: Cutter, source: Source) -> Iterator[Piece]:
    """The service opens no workbook in a request, as a small one can hold a vast sheet."""
    import pyarrow as pa
    from pyarrow import csv

    from ..files.sheets import read_sheet

    remarks, file = [], BytesIO()
    columns, _ = read_sheet(source, None, cutter.layout.columns, remarks)
    table = pa.table(columns, names=[""] * len(columns))
    csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    yield from _lines(cutter, StringIO(file.getvalue().decode()), source.name, remarks)


def _text(cutter: Cutter, source: Source) -> Iterator[Piece]:
    remarks: list[str] = []
    with open_text(source, None, remarks) as text:
        lines, is_array = text, False
        if _ARRAY_OF_ROWS.match(text.read(1000)):
            text.seek(0)
            with suppress(json.JSONDecodeError, RecursionError):  # the service says what is wrong, and where
                lines, is_array = StringIO("\n".join(map(json.dumps, json.load(text)))), True
        text.seek(0)
        yield from _lines(cutter, lines, source.name, remarks, is_array)


def _lines(
    cutter: Cutter, text: TextIO, name: str, remarks: list[str], is_array: bool = False
) -> Iterator[Piece]:
    """A table's text in runs of whole rows, each of which the service reads as a file of its own."""
    header = _header(list(islice(text, HEAD_ROWS)), cutter.layout.columns)
    text.seek(0)
    size = min(cutter.max_bytes // 5, cutter.layout.max_cells // 2)  # a character may take four bytes
    before = 0
    # A user's ratings may be anywhere in a file, so that goes whole.
    for run in [text.read()] if cutter.layout.data == "ratings" else _runs(text, size, cutter.rows):
        head = header if before else ""
        retell = partial(_about_file, name, is_array, before - len(head.splitlines()))
        yield Piece(_CSV, [(head + run).encode()], retell, remarks=remarks)
        before += run.count("\n")


def _header(lines: list[str], columns: list[str]) -> str:
    """The line that names the model's columns, if any does. A title may too, but with fewer separators."""

    def words(text: str) -> str:
        return f" {_PUNCTUATION.sub(' ', folded(tidy(text))).strip()} "

    names = [words(name) for name in columns if not _POSITIONAL.fullmatch(name)]
    worded = ((line, words(line)) for line in lines if names and not _JSON_ROW.match(line))
    naming = (line for line, cells in worded if all(name in cells for name in names))
    return max(naming, key=lambda line: max(map(line.count, ",;|\t")), default="")


def _runs(lines: Iterator[str], size: int, most_lines: int) -> Iterator[str]:
    """Whole rows: about `size` characters of them, and about `most_lines` at most.

    A file's last few lines may be only blanks and footnotes, so they never make a run of their own.
    """
    step = max(min(_FOOT_LINES, most_lines // 4), 1)
    run: list[str] = []
    length = count = 0
    while batch := list(islice(lines, step)):
        rows = with_cell_closed("".join(batch), lines)
        is_full = length + len(rows) > size or count + len(batch) + step > most_lines
        if run and is_full and len(batch) == step and not rows.isspace():
            yield "".join(run)
            run, length, count = [], 0, 0
        run.append(rows)
        length, count = length + len(rows), count + len(batch)
    yield "".join(run)


def _about_file(name: str, is_array: bool, shift: int, message: str) -> str:
    """A line of the body is `shift` lines further down in the file."""

    def place(found: re.Match[str]) -> str:
        line = int(found[2]) + shift
        return f"Row {line - 1}" if is_array else f"{found[1]} {line}"

    lines = r"(line) (\d+)(?= \()" if message.startswith("Set aside") else r"^(Line) (\d+)"
    message = re.sub(lines, place, message)
    message = re.sub("^The body", lambda _: f"The file {name}", message)
    return re.sub("(?<= of | in )the body", lambda _: name, message, count=1)
