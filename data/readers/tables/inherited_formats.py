"""The number and date formats that a retrain inherits from its base version."""

from collections.abc import Sequence

from pydantic import Field

from ....api.errors import quoted
from ....api.names import column_key
from ...schema import Column, Schema
from ..options import ReadOptions
from .questions import format_flag

DATE_ORDERS = {True: "day-first", False: "month-first"}


class InheritedFormats:
    """The base version's formats, which settle ambiguous cells, and a record of what the new file showed.

    A `field` is "decimal" or "date_order". The base run's `settings` for those come before the formats of
    the schema's columns, which stay those of the first version for the sake of its callers.
    """

    def __init__(self, schema: Schema, labels: Sequence[Column], settings: dict[str, str | None]) -> None:
        self.settings = settings
        columns = schema.columns if schema.kind == "table" else []
        self._columns = {column_key(column.name): column for column in columns}
        self._labels = {column_key(label.name): label for label in labels}
        self._shown: dict[str, set[str]] = {field: set() for field in settings}
        self._changed: set[str] = set()
        self._assumed: dict[tuple[str, str], tuple[str, str]] = {}

    def column(self, name: str) -> Column | None:
        """The base version's column of that name."""
        return self._columns.get(column_key(name))

    def column_or_label(self, name: str) -> Column | None:
        """The base version's column or numeric label of that name."""
        return self.column(name) or self._labels.get(column_key(name))

    def value(self, field: str, name: str) -> str | None:
        """The inherited value of `field` for the column `name`."""
        if (column := self.column(name)) is None or self.settings[field]:
            return self.settings[field]
        if field == "decimal":
            return column.decimal
        return None if column.day_first is None else DATE_ORDERS[column.day_first]

    def record_shown(self, field: str, name: str, value: str) -> None:
        """Record that the cells of the column `name` show this format."""
        self._shown[field].add(value)
        inherited = self.value(field, name)
        if value != inherited and (inherited or self.column(name)):
            self._changed.add(field)

    def record_assumed(self, field: str, name: str, value: str, cell: str) -> None:
        """Record that `cell` is ambiguous, and was read with the inherited `value`."""
        self._assumed.setdefault((field, value), (name, cell))

    def changes(self) -> dict[str, str]:
        """The settings in which the whole file differs from the inherited ones, for the next retrain."""
        used = {field: set(self._shown[field]) for field in sorted(self._changed)}
        for field, value in self._assumed:
            used.get(field, set()).add(value)
        return {field: min(values) for field, values in used.items() if len(values) == 1}

    def notes(self, model: str) -> list[str]:
        """A note on each format that was assumed or has changed. `model` names the base version."""
        assumed = [
            f"Column {quoted(name)} has {quoted(cell)}, which can be read in two ways; it is read with "
            f"{format_flag(field, value)} as for {model}."
            for (field, value), (name, cell) in self._assumed.items()
        ]
        return assumed + [
            f"The file's own cells show {format_flag(field, value)} and are read so, unlike those of "
            f"{model}. Callers' cells are read and written as before."
            for field, value in self.changes().items()
        ]


class RetrainOptions(ReadOptions, arbitrary_types_allowed=True):
    """The options for one read of a retrain's file. They are never stored."""

    inherited: InheritedFormats = Field(exclude=True)
    roles: dict[str, str] | None = None

    @property
    def rating_columns(self) -> dict[str, str] | None:
        return self.roles
