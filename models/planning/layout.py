"""Finding the table in a retrain's file: its encoding, its sheet, and its first and last lines.

The base version's sheet and header line are kept where they still lead to the model's columns. Its other
settings are tried only where reading without them fails or guesses, so none cuts another file short.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...api.errors import AmbiguousFile, BadRequest, InvalidOption, quoted
from ...api.names import column_key
from ...data.files.source import Source
from ...data.files.text import HEAD_ROWS, open_text
from ...data.readers.options import ReadOptions
from ...data.readers.tables.non_data_lines import SecondTable
from ...data.readers.tables.opening import expected_names, open_table
from ...data.schema import Schema

Loaded = TypeVar("Loaded")
FileLayout = dict[str, Any]
"""Some of `encoding`, `sheet`, `header_line` and `last_line`."""

_MAX_READS = 8


def column_names(data: Any, options: ReadOptions, schema: Schema | None) -> list[str]:
    """A table's columns as the file names them. Images, and a table that cannot be read, have none."""
    names: dict[str, None] = {}
    with suppress(BadRequest):
        stream = open_table(data, options, schema)
        for block in stream.blocks:
            names |= dict.fromkeys(block.table.column_names)
            if stream.separator or not isinstance(data, Source) or data.format != "text":
                break  # only JSON can name more columns further on
    return list(names)


class LayoutSearch:
    """Reads a file with `options`, and with as few `inherited` settings as it needs.

    `inherited` has the base version's settings that `options` lacks, and `schema` is that version's.
    """

    def __init__(self, data: Any, options: ReadOptions, inherited: FileLayout, schema: Schema) -> None:
        self._data, self._options, self._inherited, self._schema = data, options, dict(inherited), schema
        self._format: str | None = None
        self._tried: list[FileLayout] = []
        self.used: FileLayout = {}
        """The layout of the read that succeeded, or else of the one whose error was raised."""

    def read(self, load: Callable[[FileLayout], Loaded]) -> Loaded:
        """Call `load` with one layout after another, and return its result for the first that fits."""
        self._format = self._data.format if isinstance(self._data, Source) else None
        if self._format not in ("text", "workbook"):
            return load({})
        if "encoding" in self._inherited and self._is_encoding_guessed():
            with suppress(BadRequest):
                return self._read(load, self._with_inherited({"encoding": self._inherited.pop("encoding")}))
        return self._read(load, self._with_inherited({}))

    def notes(self, model: str) -> list[str]:
        """What the user should know of the inherited settings, with which `model` was trained."""
        used, notes = self.used, []
        if "encoding" in used:
            notes.append(f"Read as {used['encoding']} text, the --encoding of {model}.")
        if "sheet" in used:
            notes.append(f"The sheet {quoted(used['sheet'])} is read, as for {model}.")
        elif self._format == "workbook" and (sheet := self._inherited.get("sheet")) is not None:
            notes.append(f"No sheet {quoted(sheet)} holds the table, as one did for {model}.")
        if used.get("header_line") == 0:
            notes.append(f"Read with no header, as {model} was with --header-line 0.")
        elif "header_line" in used:
            notes.append(
                f"Read the table of {model} from its header on line {used['header_line']}, and no line "
                "above it; --header-line picks another."
            )
        if "last_line" in used:
            notes.append(
                f"Read up to line {used['last_line']} and left out the second table that follows, as for "
                f"{model}; --last-line sets another end."
            )
        elif "last_line" in self._inherited:
            notes.append(f"The --last-line of {model} was for its own file, and is not applied to this one.")
        return notes

    def _with_inherited(self, layout: FileLayout) -> FileLayout:
        """`layout`, with the inherited sheet and header line if the model's table is still there."""
        sheet, header = self._inherited.get("sheet"), self._inherited.get("header_line") or 0
        in_sheet = layout | {"sheet": sheet} if sheet and self._format == "workbook" else layout
        if header > 1 and self._has_header(in_sheet, header):
            return in_sheet | {"header_line": header}
        return in_sheet if in_sheet != layout and self._has_known_columns(in_sheet) else layout

    def _has_header(self, layout: FileLayout, line: int) -> bool:
        """Whether `line` is a header with most of the base version's columns."""
        options = self._options.model_copy(
            update=layout | {"header_line": line, "last_line": line + HEAD_ROWS}
        )
        stream = open_table(self._data, options, self._schema)
        with suppress(BadRequest):  # Whatever is wrong with the rows, the header has been found by then.
            next(iter(stream.blocks))
        return self._are_known(stream.header.names if stream.header else [])

    def _read(self, load: Callable[[FileLayout], Loaded], layout: FileLayout) -> Loaded:
        """Try `layout`, and after an error each layout that might remedy it, depth first."""
        self._tried.append(layout)
        self.used = layout
        try:
            return load(layout)
        except BadRequest as error:
            failure = error.with_traceback(None)  # a traceback would keep the cells in memory
        changes, failed_layout = self._remedies(failure, layout), layout
        is_table_unfound = bool(changes) and isinstance(failure, AmbiguousFile) and not self._names(layout)
        for change in changes:
            if layout | change in self._tried or len(self._tried) >= _MAX_READS:
                continue
            try:
                return self._read(load, layout | change)
            except BadRequest as error:
                # Once a setting has found the table, a fault inside it is the one to report.
                if is_table_unfound and (self._names(self.used) or not isinstance(error, InvalidOption)):
                    failure, failed_layout, is_table_unfound = error.with_traceback(None), self.used, False
        self.used = failed_layout
        raise failure

    def _remedies(self, error: BadRequest, layout: FileLayout) -> list[FileLayout]:
        """The inherited settings that might get past `error`, with the new file's line numbers."""
        inherited, header = self._inherited, self._inherited.get("header_line")
        if isinstance(error, SecondTable):
            line = error.line
            first: FileLayout = {"last_line": error.last_line}
            if header != line and self._has_known_columns(layout | first):
                return [first] if "last_line" in inherited and self._only_others_follow(error, layout) else []
            if header:
                return [{"header_line": line}]
        fields = ["sheet"] if self._format == "workbook" else ["encoding", "sheet"]  # or a list in JSON
        changes = [
            {field: inherited[field]} for field in fields if field in inherited and field not in layout
        ]
        if header is not None and "header_line" not in layout and self._has_header(layout, header):
            changes.append({"header_line": header})
        return changes

    def _only_others_follow(self, second: SecondTable, layout: FileLayout) -> bool:
        """Whether the file from `second` on clearly holds only other tables, and none of the model's rows."""
        for _ in range(_MAX_READS):
            below = layout | {"header_line": second.line}
            if not second.is_set_apart or self._has_header(layout, second.line):
                return False
            try:
                deque(open_table(self._data, self._options.model_copy(update=below)).blocks, 0)
            except SecondTable as third:
                second = third
            except BadRequest:
                return False
            else:
                return True
        return False

    def _names(self, layout: FileLayout) -> list[str]:
        return column_names(self._data, self._options.model_copy(update=layout), self._schema)

    def _has_known_columns(self, layout: FileLayout) -> bool:
        """Whether the table that `layout` leads to has most of the base version's columns."""
        return self._are_known(self._names(layout))

    def _are_known(self, names: list[str]) -> bool:
        schema = self._schema
        if schema.kind == "image":
            return False
        known = expected_names(schema)
        found = set(map(column_key, known)).intersection(map(column_key, names))
        return 2 * len(found) > len(known)

    def _is_encoding_guessed(self) -> bool:
        notes: list[str] = []
        if self._format == "text":
            with suppress(BadRequest), open_text(self._data, None, notes):
                pass
        return bool(notes)
