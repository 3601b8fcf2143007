"""Finding the table in a new file: its encoding, its sheet, and its first and last lines.

The earlier file's sheet and header line are kept where they still lead to the model's columns. Its other
settings are tried only where reading without them fails or guesses, so none cuts another file short.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ...api.errors import AmbiguousFile, BadRequest, InvalidOption, quoted
from ...api.names import folded
from ...data.files.source import Source
from ...data.files.text import open_text
from ...data.readers.options import ReadOptions
from ...data.readers.tables.non_data_lines import SecondTable
from ...data.readers.tables.opening import open_table
from ...data.schema import Schema

Loaded = TypeVar("Loaded")
Layout = dict[str, Any]
"""Some of `encoding`, `sheet`, `header_line` and `last_line`."""

_MOST_READS = 8
_LINES_UNDER_HEADER = 3  # that are read to check a header


def column_names(data: Any, options: ReadOptions, schema: Schema | None) -> list[str]:
    """A table's columns as the file spells them. Images, and a table that cannot be read, have none."""
    names: dict[str, None] = {}
    with suppress(BadRequest):
        stream = open_table(data, options, schema if schema and schema.kind == "table" else None)
        for block in stream.blocks:
            names |= dict.fromkeys(block.table.column_names)
            if stream.separator or not isinstance(data, Source) or data.format != "text":
                break  # only JSON can name more columns further on
    return list(names)


class LayoutSearch:
    """Reads a file with `options`, and with as few of the `earlier` file's settings as it needs.

    `earlier` has only settings that `options` lacks, and `schema` is that of the model which they trained.
    """

    def __init__(self, data: Any, options: ReadOptions, earlier: Layout, schema: Schema | None) -> None:
        self._data, self._options, self._earlier, self._schema = data, options, dict(earlier), schema
        self._tried: list[Layout] = []
        self.used: Layout = {}
        """The layout of the read that succeeded, or else of the one whose error was raised."""

    def read(self, load: Callable[[Layout], Loaded]) -> Loaded:
        """What `load` makes of the file under the first layout that fits it."""
        if not isinstance(self._data, Source) or self._data.format not in ("text", "workbook"):
            return load({})
        if "encoding" in self._earlier and self._is_encoding_guessed():
            with suppress(BadRequest):
                return self._read(load, self._still_fitting({"encoding": self._earlier.pop("encoding")}))
        return self._read(load, self._still_fitting({}))

    def notes(self, model: str) -> list[str]:
        """What the user should know of the earlier settings, with which `model` was trained."""
        used, notes = self.used, []
        is_workbook = isinstance(self._data, Source) and self._data.format == "workbook"
        if "encoding" in used:
            notes.append(f"Read as {used['encoding']} text, the --encoding of {model}.")
        if "sheet" in used:
            notes.append(f"The sheet {quoted(used['sheet'])} is read, as for {model}.")
        elif "sheet" in self._earlier and is_workbook:
            notes.append(
                f"No sheet {quoted(self._earlier['sheet'])} holds the table, as one did for {model}."
            )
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
        elif "last_line" in self._earlier:
            notes.append(f"The --last-line of {model} was for its own file, and is not applied to this one.")
        return notes

    def _still_fitting(self, layout: Layout) -> Layout:
        """`layout`, with the earlier sheet and header line if the model's table is still there."""
        sheet, header = self._earlier.get("sheet"), self._earlier.get("header_line") or 0
        in_sheet = layout | {"sheet": sheet} if sheet and self._data.format == "workbook" else layout
        if header > 1 and self._has_header(in_sheet, header):
            return in_sheet | {"header_line": header}
        return in_sheet if in_sheet != layout and self._has_known_columns(in_sheet) else layout

    def _has_header(self, layout: Layout, line: int) -> bool:
        return self._has_known_columns(
            layout | {"header_line": line, "last_line": line + _LINES_UNDER_HEADER}
        )

    def _read(self, load: Callable[[Layout], Loaded], layout: Layout) -> Loaded:
        self._tried.append(layout)
        self.used = layout
        try:
            return load(layout)
        except BadRequest as error:
            failure, blamed = error.with_traceback(None), layout  # a traceback would keep the cells in memory
        changes = self._changes(failure, layout)
        is_table_open = bool(changes) and isinstance(failure, AmbiguousFile) and not self._names(layout)
        for change in changes:
            if layout | change in self._tried or len(self._tried) >= _MOST_READS:
                continue
            try:
                return self._read(load, layout | change)
            except BadRequest as error:
                # Once a setting has found the table, a fault inside it is the one to report.
                if is_table_open and (self._names(self.used) or not isinstance(error, InvalidOption)):
                    failure, blamed, is_table_open = error.with_traceback(None), self.used, False
        self.used = blamed
        raise failure

    def _changes(self, error: BadRequest, layout: Layout) -> list[Layout]:
        """The earlier settings that might get past `error`, with the new file's line numbers."""
        earlier, header = self._earlier, self._earlier.get("header_line")
        if isinstance(error, SecondTable):
            line = error.line
            first: Layout = {"last_line": line - 1}
            if header != line and self._has_known_columns(layout | first):
                return [first] if "last_line" in earlier and self._only_others_follow(error, layout) else []
            if header:
                return [{"header_line": line}]
        field = "sheet" if self._data.format == "workbook" else "encoding"
        changes = [{field: earlier[field]}] if field in earlier and field not in layout else []
        if header is not None and "header_line" not in layout and self._has_header(layout, header):
            changes.append({"header_line": header})
        return changes

    def _only_others_follow(self, second: SecondTable, layout: Layout) -> bool:
        """Whether all that stands from `second` on is plainly other tables, and none of the model's rows."""
        for _ in range(_MOST_READS):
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

    def _names(self, layout: Layout) -> list[str]:
        return column_names(self._data, self._options.model_copy(update=layout), self._schema)

    def _has_known_columns(self, layout: Layout) -> bool:
        """Whether the table that `layout` leads to has most of the earlier model's columns."""
        schema = self._schema
        if schema is None or schema.kind == "image":
            return False
        known = schema.names if schema.kind == "table" else [schema.user, schema.item, schema.rating]
        return 2 * len({*map(folded, known)}.intersection(map(folded, self._names(layout)))) > len(known)

    def _is_encoding_guessed(self) -> bool:
        remarks: list[str] = []
        if self._data.format == "text":
            with suppress(BadRequest), open_text(self._data, None, remarks):
                pass
        return bool(remarks)
