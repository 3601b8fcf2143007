"""`generate` with `keep`: new rows get the training file's other columns, in its order.

Labels are drawn to fit each row, identifiers are made up from a counter, and anything else is blank.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..api.errors import InvalidOption, UnsupportedOperation, quoted, suggest
from ..api.kept_columns import ALL_COLUMNS, kept_names
from ..api.names import name_words
from ..data.result import Result
from ..data.schema import Column, TableSchema
from ..data.schema.given import GivenCells
from .manifest import Manifest

_RESERVED_DOMAIN = "example.com"  # RFC 2606: no mail reaches anyone there


class FileShape:
    """Widens a table model's new rows by the columns that `keep` names."""

    def __init__(self, manifest: Manifest, keep: Sequence[str]) -> None:
        schema = manifest.data_schema
        assert schema.kind == "table"
        if not schema.file_order and (schema.labels or schema.left_out):
            raise UnsupportedOperation(
                f"The model {manifest.reference} cannot generate the other columns of its training file; "
                "release 0.1.0 trained it, so retrain it."
            )
        order = schema.file_order or schema.names
        if unknown := [name for name in keep if name not in (*order, ALL_COLUMNS)]:
            hint = suggest(unknown[0], order)
            raise InvalidOption(f"The training file had no column {quoted(unknown[0])} to keep; {hint}")
        wanted = {*kept_names(keep, order), *schema.names}
        self._schema, self._names = schema, [name for name in order if name in wanted]
        self._contents = {each.name: each.content for each in schema.left_out if each.name in wanted}
        if self._contents.get(manifest.recipe.id or "") == "other":
            self._contents[manifest.recipe.id or ""] = "ids"
        known = {column.name: column for column in (*schema.columns, *schema.label_columns)}
        known |= {
            name: Column(name=name, kind="integer")
            for name, own in self._contents.items()
            if own == "id numbers"
        }
        columns = [known.get(name) or Column(name=name, kind="text") for name in self._names]
        self._manifest = manifest.model_copy(update={"data_schema": TableSchema(columns=columns)})
        self.has_labels = any(column.name in wanted for column in schema.label_columns)

    def widen(self, result: Result, labels: np.ndarray | None, first: int) -> Result:
        """`result` in the whole shape. `labels` are drawn for its rows, which follow `first` earlier ones."""
        schema, outputs, given = self._schema, result.fields["outputs"], result.rows.given
        numbers = np.arange(first + 1, first + 1 + len(outputs))
        values = dict(zip(schema.names, outputs.T, strict=True))
        if labels is not None:
            values |= zip((column.name for column in schema.label_columns), labels.T, strict=True)
        cells = {schema.names[at]: own for at, own in given.cells.items()} if given else {}
        for name, content in self._contents.items():
            if content == "id numbers":
                values[name] = numbers
            elif content == "e-mail addresses":
                cells[name] = [f"person{number}@{_RESERVED_DOMAIN}" for number in numbers.tolist()]
            elif content == "ids":
                prefix = "-".join(name_words(name)) or "id"
                cells[name] = [f"{prefix}-{number}" for number in numbers.tolist()]

        blank = np.full(len(outputs), np.nan)
        whole = np.stack([values.get(name, blank) for name in self._names], axis=1)
        held = {at: cells[name] for at, name in enumerate(self._names) if name in cells}
        untouched = np.broadcast_to([name in cells for name in self._names], whole.shape)
        given = GivenCells(given.origin if given else "json", held, untouched=untouched) if held else None
        return Result(self._manifest, {"outputs": whole}, replace(result.rows, values=whole, given=given))
