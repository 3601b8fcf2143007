"""`Answer`, the result of a whole Python call, and its binary format between the service and the client.

The format is four bytes that give the length of a JSON header, that header, and then each field: an array as
its bytes, a table as Arrow IPC, and rows as JSON. So every field keeps its type and its precision.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Literal, TypeVar

import numpy as np
import orjson

from .inputs import columns_to_dicts
from .serialisation import dtype_named, dumps, read_tensor
from .targets import Target

Name = TypeVar("Name", str, bytes)
OutputForm = Literal["rows", "array", "frame"]
"""Whether a table's `outputs` are Python rows, an array of numbers or an Arrow table."""

MEDIA_TYPES: dict[OutputForm, str] = {
    "rows": "application/vnd.latentry.rows",
    "array": "application/vnd.latentry.array",
    "frame": "application/vnd.latentry.frame",
}
MAX_WARNINGS = 20


@dataclass
class Answer:
    """An operation's result for all rows, before it is converted to the caller's kind of frame."""

    model: str
    version: int
    warnings: list[str]
    kept: dict[str, list[Any]]
    fields: dict[str, Any]
    """The graph's outputs. Only those with cells are decoded; rows of named floats stay an array."""
    columns: Sequence[str]
    """A table's column names, for `column_errors`, `changed` and `outputs` that are an array."""
    targets: Sequence[Target]

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, rows: slice) -> "Answer":
        kept, fields = (
            {name: cells[rows] for name, cells in part.items()} for part in (self.kept, self.fields)
        )
        return replace(self, kept=kept, fields=fields)

    def pack(self) -> Iterator[bytes]:
        """Serialise the answer, as the parts of a reply's body."""
        packed = {name: _pack_field(values) for name, values in self.fields.items()}
        fields = {name: [layout, len(content)] for name, (layout, content) in packed.items()}
        head = dumps(vars(self) | {"fields": fields, "targets": [each.model_dump() for each in self.targets]})
        yield len(head).to_bytes(4, "little") + head
        yield from (content for _, content in packed.values())

    @classmethod
    def unpack(cls, body: bytes) -> "Answer":
        """Parse what `pack` wrote. The arrays are read-only views of `body`."""
        start = 4 + int.from_bytes(body[:4], "little")
        head, fields = orjson.loads(body[4:start]), {}
        for name, (layout, size) in head["fields"].items():
            fields[name] = _unpack_field(layout, memoryview(body)[start : start + size])
            start += size
        targets = list(map(Target.model_validate, head["targets"]))
        return cls(**head | {"fields": fields, "targets": targets})

    @classmethod
    def concat(cls, parts: Sequence["Answer"]) -> "Answer":
        """Concatenate the answers for consecutive rows. Arrays are copied, so they are writable."""
        if len({type(part.fields.get("outputs")) for part in parts}) > 1:
            parts = [part._with_named_rows() for part in parts]
        first = parts[0]
        return replace(
            first,
            warnings=distinct_warnings(chain.from_iterable(part.warnings for part in parts)),
            kept={
                name: _concat_field([part.kept.get(name) or [None] * len(part) for part in parts])
                for name in dict.fromkeys(chain.from_iterable(part.kept for part in parts))
            },
            fields={name: _concat_field([part.fields[name] for part in parts]) for name in first.fields},
        )

    def _with_named_rows(self) -> "Answer":
        """With dicts for `outputs` that stayed an array, because this part held only floats."""
        if not isinstance(outputs := self.fields["outputs"], np.ndarray):
            return self
        return replace(
            self, fields=self.fields | {"outputs": columns_to_dicts(self.columns, nested_lists(outputs.T))}
        )


def distinct_warnings(warnings: Iterable[str]) -> list[str]:
    """The first `MAX_WARNINGS`. One that differs only in the row that it starts with counts as a repeat."""
    distinct: dict[str, str] = {}
    for warning in warnings:
        distinct.setdefault(warning.partition(", column ")[2] or warning, warning)
    return list(distinct.values())[:MAX_WARNINGS]


def nested_lists(numbers: np.ndarray) -> list[Any]:
    """An array of floats as Python lists, with None for NaN."""
    missing = np.isnan(numbers)
    return np.where(missing, np.array(None), numbers).tolist() if missing.any() else numbers.tolist()


def changed_names(columns: Sequence[Name], changed: np.ndarray) -> list[list[Name]]:
    """The field `changed`, which is (rows, columns) booleans, as a list of names for each row."""
    if not len(cells := changed.ravel().nonzero()[0]):
        return [[] for _ in range(len(changed))]
    names = list(map(columns.__getitem__, (cells % len(columns)).tolist()))
    starts = cells.searchsorted(np.arange(0, changed.size + 1, len(columns))).tolist()
    return [names[start:stop] for start, stop in pairwise(starts)]


def prefix_clashing_names(fields: Collection[str], kept: dict[str, Any]) -> dict[str, Any]:
    """Put `kept_` before the name of each kept column that a field of the reply also has."""
    taken = {*fields, "model", "version", "warnings"}
    return {
        free_name(name, "kept", {*taken, *kept}) if name in taken else name: cells
        for name, cells in kept.items()
    }


def free_name(name: str, prefix: str, taken: Container[str]) -> str:
    """`name`, with `prefix` before it as often as it takes to be none of those `taken`."""
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def _pack_field(values: Any) -> tuple[Any, Any]:
    if isinstance(values, np.ndarray) and values.dtype == object:
        return "objects", dumps(values.tolist())
    if isinstance(values, np.ndarray):
        return [values.dtype.name, values.shape], np.ascontiguousarray(values).data.cast("B")
    if isinstance(values, list):
        return "json", dumps(values)
    from .frames import write_stream

    return "arrow", write_stream(values)


def _unpack_field(layout: Any, content: memoryview) -> Any:
    if layout == "json":
        return orjson.loads(content)
    if layout == "objects":
        return np.array(orjson.loads(content), object)
    if layout == "arrow":
        import pyarrow as pa

        return pa.ipc.open_stream(content).read_all()
    return read_tensor(content, dtype_named(layout[0]), layout[1])


def _concat_field(parts: list[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    from .frames import concat_tables

    return concat_tables(parts)
