"""How a model's earlier training files spelled numbers and dates, for the file of its retrain."""

from collections.abc import Sequence

from pydantic import ConfigDict, Field

from ....api.errors import quoted
from ....api.names import folded
from ...schema import Column, Schema
from ..options import ReadOptions

DATE_ORDERS = {True: "day-first", False: "month-first"}


class EarlierSpelling:
    """What settles a cell that a new file leaves ambiguous, and a record of what reading that file found.

    `decimal` and `date_order` are the earlier run's settings. They come before the spellings of the
    schema's columns, which stay those of the first version for the sake of its callers.
    """

    def __init__(
        self, schema: Schema, labels: Sequence[Column], decimal: str | None, date_order: str | None
    ) -> None:
        self._settings = {"decimal": decimal, "date_order": date_order}
        self._columns = (
            {folded(column.name): column for column in schema.columns} if schema.kind == "table" else {}
        )
        self._labels = {folded(label.name): label for label in labels}
        self._shown: dict[str, set[str]] = {"decimal": set(), "date_order": set()}
        self._changed: set[str] = set()
        self._assumed: dict[tuple[str, str], tuple[str, str]] = {}

    def column(self, name: str) -> Column | None:
        """The earlier model's column of that name."""
        return self._columns.get(folded(name))

    def sized(self, name: str) -> Column | None:
        """The earlier column or numeric label of that name, for the size of its values."""
        return self.column(name) or self._labels.get(folded(name))

    def is_given(self, field: str) -> bool:
        """Whether the earlier run had a setting for `field`, "decimal" or "date_order"."""
        return self._settings[field] is not None

    def value(self, field: str, name: str) -> str | None:
        """The earlier value of `field` for the column `name`."""
        if (column := self.column(name)) is None or self.is_given(field):
            return self._settings[field]
        if field == "decimal":
            return column.decimal
        return None if column.day_first is None else DATE_ORDERS[column.day_first]

    def record_shown(self, field: str, name: str, value: str) -> None:
        """The file itself shows that the column `name` has this spelling."""
        self._shown[field].add(value)
        earlier = self.value(field, name)
        if value != earlier and (earlier or self.column(name)):
            self._changed.add(field)

    def record_assumed(self, field: str, name: str, value: str, cell: str) -> None:
        """`cell` has two readings, and the earlier `value` chose."""
        self._assumed.setdefault((field, value), (name, cell))

    def changes(self) -> dict[str, str]:
        """The settings in which the whole file differs from the earlier ones, for the next retrain."""
        return {
            field: min(self._shown[field]) for field in sorted(self._changed) if len(self._shown[field]) == 1
        }

    def notes(self, model: str) -> list[str]:
        """Each spelling that was assumed or has changed. `model` is the earlier version."""
        assumed = [
            f"Column {quoted(name)} has {quoted(cell)}, which can be read in two ways; it is read with "
            f"{_flag(field, value)} as for {model}."
            for (field, value), (name, cell) in self._assumed.items()
        ]
        return assumed + [
            f"The file's own cells show {_flag(field, value)} and are read so, unlike those of {model}. "
            "Callers' cells are read and written as before."
            for field, value in self.changes().items()
        ]


class RetrainOptions(ReadOptions):
    """The options for one read of a retrain's file. They are never stored."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    spelling: EarlierSpelling = Field(exclude=True)
    roles: dict[str, str] | None = None

    @property
    def rating_columns(self) -> dict[str, str] | None:
        return self.roles


def _flag(field: str, value: str) -> str:
    return f"--decimal '{value}'" if field == "decimal" else f"--date-order {value}"
