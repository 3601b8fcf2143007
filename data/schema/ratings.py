"""The schema of ratings, for collaborative filtering."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ...api.errors import InvalidInput, quoted
from ...api.inputs import is_frame, is_numeric_array
from ...api.kept_columns import kept_names
from .column import CellError, Column
from .given import GivenCells
from .literals import as_id
from .rows import (
    FrozenModel,
    Place,
    RowForm,
    Rows,
    check_magnitudes,
    missing_kept_error,
    no_rows_error,
    place_by_row,
    validate_kept,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from .rating_triples import ColumnLookup, RatingTriples

_NAMED_ITEMS = 5  # in a warning, and in the example


class RatingsSchema(FrozenModel):
    """Encodes one user's ratings as a row with a cell for each item. Most cells are missing: NaN."""

    kind: Literal["ratings"] = "ratings"
    user: str
    item: str
    rating: str
    """What the training file called its three columns."""
    items: list[str]
    """The most rated first. A retrain appends to this and to `levels`."""
    levels: list[float]
    """The ratings that were given or, if they were many, even steps over their range."""

    dtype: ClassVar[np.dtype] = np.dtype(np.float64)

    @cached_property
    def width(self) -> int:
        return len(self.items)

    @property
    def input_width(self) -> int:
        return self.width

    @property
    def names(self) -> list[str]:
        return self.items

    @cached_property
    def item_index(self) -> dict[str, int]:
        """Each item's column in an encoded row."""
        return {item: at for at, item in enumerate(self.items)}

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        return min(self.levels), max(self.levels)

    def encode(
        self, inputs: Any, *, keep: Sequence[str] = (), first_row: int = 0, max_pixels: int | None = None
    ) -> Rows:
        """Encode a list of `{item: rating}`, `(rows, width)` numbers, or a frame of lines."""
        place = place_by_row(first_row)
        if is_frame(inputs):
            from ...api.frames import frame_to_arrow

            return self.encode_triples(self.read_table(frame_to_arrow(inputs), place), keep)
        if is_numeric_array(inputs):
            if inputs.ndim != 2 or inputs.shape[1] != self.width or kept_names(keep, ()):
                raise InvalidInput(
                    f"An array needs a column for each of the {self.width:,} items, and has none to keep; "
                    "send each user as an object of {item: rating}."
                )
            return self._check_and_warn(Rows(np.ascontiguousarray(inputs, self.dtype), "arrays"), [], place)
        if not isinstance(inputs, list | tuple):
            raise InvalidInput(f"The inputs must be a list of users, not {quoted(inputs)}; put them in [ ].")
        return self._encode_objects(inputs, keep, place)

    def read_table(
        self, table: "pa.Table", place: Place, column_for: "ColumnLookup | None" = None
    ) -> "RatingTriples":
        """Parse a long table or, if its columns are this model's items, one with a row for each user."""
        from .rating_triples import ROLES, find_roles, read_triples, read_wide

        if not table.num_rows:
            raise no_rows_error()
        if self.rating in table.column_names or self.item_index.keys().isdisjoint(table.column_names):
            roles = find_roles(table, {}, {role: getattr(self, role) for role in ROLES})
            return read_triples(table, roles, place, column_for)
        return read_wide(table, self.item_index, place, column_for)

    def encode_triples(
        self, triples: "RatingTriples", keep: Sequence[str], users: slice = slice(None)
    ) -> Rows:
        """A row for each of these `users`. Warnings about the whole table go with its first user."""
        kept, start, unknown = triples.kept_columns(keep, users), users.start or 0, []
        values = triples.to_matrix(self.item_index, users, self.dtype)
        rows = Rows(values, "lines" if triples.roles else "objects", kept=kept)
        if not start:
            rows.warnings += triples.notes
            ignored = {self.user, *keep}
            unknown = [item for item in triples.items if item not in self.item_index and item not in ignored]

        def place(row: int) -> str:
            user = triples.roles.get("user")
            return f"User {quoted(kept[user][row])}" if user else f"Row {start + row}"

        return self._check_and_warn(rows, unknown, place)

    def _encode_objects(self, inputs: Sequence[Any], keep: Sequence[str], place: Place) -> Rows:
        if not inputs:
            raise no_rows_error()
        keep = kept_names(
            keep, [self.user] if isinstance(inputs[0], Mapping) and self.user in inputs[0] else []
        )
        values, unknown = np.full((len(inputs), self.width), np.nan), []
        item_index, read = self.item_index, Column(name=self.rating, kind="number").read
        for index, (row, cells) in enumerate(zip(inputs, values, strict=True)):
            if not isinstance(row, Mapping) or (self.item in row and self.rating in row):
                raise InvalidInput(
                    f"{place(index)} is {quoted(row)}; make it one user's ratings by item, such as "
                    f"{quoted(self.example())}."
                )
            for name in set(keep).difference(row):
                raise missing_kept_error(place(index), name, row)
            for key, cell in row.items():
                if (at := item_index.get(key)) is None and (at := item_index.get(as_id(key))) is None:
                    if key != self.user and key not in keep:
                        unknown.append(as_id(key))
                    continue
                try:
                    cells[at] = read(cell)
                except CellError:
                    raise InvalidInput(
                        f"{place(index)}, item {quoted(key)}: {quoted(cell)} is not a rating; give a number "
                        f"from {self.scale[0]:g} to {self.scale[1]:g}, or leave the item out."
                    ) from None
        kept = validate_kept({name: [row[name] for row in inputs] for name in keep}, place)
        return self._check_and_warn(Rows(values, "objects", kept=kept), unknown, place)

    def _check_and_warn(self, rows: Rows, unknown: Sequence[str], place: Place) -> Rows:
        """Check `rows` and add their warnings. `unknown` are the given items that the model lacks."""
        values, (low, high) = rows.values, self.scale
        self.check(values, place=place)
        if unknown := list(dict.fromkeys(unknown)):
            more = f" and {len(unknown) - _NAMED_ITEMS:,} more" if len(unknown) > _NAMED_ITEMS else ""
            named = ", ".join(map(quoted, unknown[:_NAMED_ITEMS]))
            rows.warnings.append(f"Unknown items are left out: {named}{more}; retrain to learn them.")
        for row, at in np.argwhere((values < low) | (values > high))[:1].tolist():
            rows.warnings.append(
                f"{place(row)}, item {quoted(self.items[at])}: {values[row, at]:g} is off the scale of "
                f"{low:g} to {high:g}, and counts as its nearer end."
            )
        for row in np.flatnonzero(np.isnan(values).all(axis=1))[:1].tolist():
            rows.warnings.append(f"{place(row)} rates no known item, so it gets the answer for anyone.")
        return rows

    def check(self, values: np.ndarray, first_row: int = 0, *, place: Place | None = None) -> bool:
        """Refuse infinite and overlarge ratings, and return whether any is missing."""
        place = place or place_by_row(first_row)
        return check_magnitudes(values, place, lambda at: f"item {quoted(self.items[at])}")

    def to_json(self, values: np.ndarray, form: RowForm, given: GivenCells | None = None) -> Any:
        """(rows, width) ratings as arrays, or as `{item: rating}` for each user."""
        if form == "arrays":
            return np.ascontiguousarray(values)
        return [dict(zip(self.items, row, strict=True)) for row in values.tolist()]

    def to_array(self, values: np.ndarray, given: GivenCells | None = None) -> np.ndarray:
        """(rows, width) ratings, which need no decoding."""
        return values

    def to_arrow(
        self, values: np.ndarray, given: GivenCells | None = None, *, formatted: bool = False
    ) -> "pa.Table":
        """(rows, width) ratings as a table with a column for each item."""
        import pyarrow as pa

        return pa.table(list(np.ascontiguousarray(values.T)), names=self.items)

    def example(self) -> dict[str, float]:
        """A made-up user, for documentation."""
        return {item: self.scale[at % 3 < 2] for at, item in enumerate(self.items[:_NAMED_ITEMS])}

    def summary_stats(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Each user's count and mean of ratings, `(rows,)`.

        Sets of users are compared by these, since one item has too few ratings.
        """
        counts = (~np.isnan(values)).sum(axis=1)
        totals = np.nansum(values, axis=1, dtype=np.float64)
        return {
            "items rated": counts.astype(np.float64),
            "mean rating": totals / np.where(counts, counts, np.nan),
        }
