"""Added rows as they are stored, and as any version of their model encodes them.

Codes belong to one version, so an addition holds the rows themselves: a table's input cells, an image's
pixels, or a user's ratings. They are in no version's vocabulary, so a later one reads a value that was
unknown when the row was added.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from ...api.errors import InvalidInput
from ...api.names import column_key
from ...data.files.limits import BLOCK_CELLS
from ...data.schema import Column, ImageSchema, RatingsSchema, Rows, Schema, TableSchema
from ...data.schema.arrow_arrays import pc
from ...data.schema.column import UNKNOWN, CellError
from ...data.schema.from_arrow import encode_arrow_column, encode_table
from ...data.schema.image import MAX_PIXELS
from ...data.schema.literals import category_text
from ...data.schema.rows import place_by_row
from .rows import Chunk

_TIMES = ("datetime", "duration")  # these are stored in seconds, as they are encoded
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd")


class AdditionWriter:
    """Builds the file of one addition, a chunk at a time."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._rows = schema, pa.BufferOutputStream()
        self._writer: Any = None
        columns = schema.columns if schema.kind == "table" else ()
        self.keep = [column.name for column in columns if not _is_quantity(column)]
        """The columns whose cells it needs as they were given."""

    def write(self, chunk: Chunk) -> None:
        """Append rows that were read with `keep`."""
        schema = self._schema
        if schema.kind == "table":
            batch = _table_cells(schema, chunk.rows)
        else:
            batch = _pixels(chunk.rows.values) if schema.kind == "image" else _ratings(schema, chunk)
        self._writer = self._writer or pa.ipc.new_stream(self._rows, batch.schema, options=_COMPRESSED)
        self._writer.write(batch)

    def finish(self, id: str | None, ids: pa.Array) -> bytes:
        """The file: an Arrow stream of the ids, with the header in its metadata, and then one of the rows."""
        schema, sink = self._schema, pa.BufferOutputStream()
        header = {
            "token": uuid.uuid4().hex,  # a create-only write knows its own file by its content
            "created": datetime.now(UTC),
            "id": id,
            "kind": schema.kind,
            "image": schema.model_dump() if schema.kind == "image" else None,
        }
        batch = pa.record_batch({"id": ids}, metadata={"header": orjson.dumps(header)})
        with pa.ipc.new_stream(sink, batch.schema, options=_COMPRESSED) as writer:
            writer.write(batch)
        self._writer.close()
        return b"".join([sink.getvalue(), self._rows.getvalue()])


class Encoded(NamedTuple):
    """Some of an addition's rows, as a version's graphs take them."""

    values: np.ndarray  # (rows, width)
    is_inexact: bool  # they were stored without some columns or pixels that it takes


class Addition:
    """The rows that one `latentry index` added."""

    def __init__(self, content: bytes) -> None:
        self._stream = pa.BufferReader(content)
        ids = pa.ipc.open_stream(self._stream).read_all()
        self._header = header = orjson.loads(ids.schema.metadata[b"header"])
        self.ids: pa.Array = ids["id"].chunk(0)
        self.id: str | None = header["id"]
        self.created = datetime.fromisoformat(header["created"])

    def encode(self, schema: Schema) -> Iterator[Encoded]:
        """Read the rows, once, for a version. `InvalidInput` if it cannot take them."""
        if schema.kind != self._header["kind"]:
            raise InvalidInput("The rows are of another kind.")
        step = max(BLOCK_CELLS // schema.input_width, 1)
        for whole in pa.ipc.open_stream(self._stream):
            for batch in (whole.slice(start, step) for start in range(0, len(whole), step)):
                if schema.kind == "table":
                    yield _encode_cells(schema, batch)
                elif schema.kind == "image":
                    yield _encode_pixels(schema, ImageSchema(**self._header["image"]), batch)
                else:
                    yield _encode_ratings(schema, batch)


def _is_quantity(column: Column) -> bool:
    return column.is_numeric or column.kind in _TIMES


def _table_cells(schema: TableSchema, rows: Rows) -> pa.RecordBatch:
    """Numbers, dates and durations as they are encoded, which settles the file's formats; others as text."""
    fields, arrays = [], []
    for column, values in zip(schema.columns, rows.values.T, strict=False):
        if _is_quantity(column):
            cells = pa.array(values, pa.float64(), from_pandas=True)
        else:  # a known value as the model spells it, and any other as it was given
            texts = np.full(len(values), None, object)
            is_given = ~np.isnan(values) if column.kind == "text" else values == UNKNOWN
            is_known = (values >= 0) & ~is_given
            texts[is_known] = np.array([*map(category_text, column.values)], object)[
                values[is_known].astype(int)
            ]
            texts[is_given] = [category_text(rows.kept[column.name][row]) for row in np.flatnonzero(is_given)]
            cells = pa.array(texts, pa.string())
        fields.append(pa.field(column.name, cells.type, metadata={"kind": column.kind}))
        arrays.append(cells)
    return pa.record_batch(arrays, schema=pa.schema(fields))


def _encode_cells(schema: TableSchema, batch: pa.RecordBatch) -> Encoded:
    """A column that was not stored is missing, as long as most were."""
    stored = {column_key(field.name): field for field in batch.schema}
    blank, cells, seconds, lacking = pa.nulls(len(batch), pa.float64()), {}, {}, 0
    columns = _with_decimal_points(schema.columns)
    for at, column in enumerate(columns):
        name = column.name
        field = batch.schema.field(name) if name in batch.schema.names else stored.get(column_key(name))
        kinds = {column.kind, field.metadata[b"kind"].decode()} if field else set()
        cells[name] = blank
        if field is None or (len(kinds) > 1 and not kinds.isdisjoint(_TIMES)):
            lacking += 1
        elif column.kind in _TIMES:
            seconds[at] = batch[field.name].to_numpy(zero_copy_only=False)
        else:
            cells[name] = _readable(column, batch[field.name])
    if 2 * lacking >= len(schema.columns):
        raise InvalidInput("The rows have other columns.")
    values = encode_table(schema, pa.table(cells), (), place_by_row(0), columns).values
    for at, own in seconds.items():
        values[:, at] = own
    return Encoded(values, lacking > 0)


def _readable(column: Column, cells: pa.Array) -> pa.Array:
    """`cells`, with gaps for those that the column cannot take, as when a category has become a number."""

    def can_read(some: pa.Array) -> bool:
        with suppress(CellError):
            encode_arrow_column(column, some)
            return True
        return False

    if column.kind in ("category", "text") or can_read(cells):
        return cells
    distinct = cells.unique()
    good = distinct.filter([can_read(distinct.slice(at, 1)) for at in range(len(distinct))])
    return pc.if_else(pc.is_in(cells, good), cells, None)


def _with_decimal_points(columns: Sequence[Column]) -> list[Column]:
    return [each if each.decimal == "." else each.model_copy(update={"decimal": "."}) for each in columns]


def _pixels(values: np.ndarray) -> pa.RecordBatch:
    """Each image as bytes: one for a pixel where that loses nothing, or else four."""
    with np.errstate(invalid="ignore"):
        small = values.astype(np.uint8)
    images = small if np.array_equal(small, values) else values.astype("<f4")
    return pa.record_batch({"pixels": pa.array([image.tobytes() for image in images], pa.large_binary())})


def _encode_pixels(schema: ImageSchema, stored: ImageSchema, batch: pa.RecordBatch) -> Encoded:
    """Images of another size, range or number of channels are fitted as their files would be."""
    images = batch["pixels"].to_pylist()
    dtype = np.uint8 if len(images[0]) == stored.width else "<f4"
    values = np.frombuffer(b"".join(images), dtype).reshape(len(images), -1).astype(np.float32)
    sides, stored_sides = ((each.height, each.image_width, each.channels) for each in (schema, stored))
    if (sides, schema.pixel_range) == (stored_sides, stored.pixel_range):
        return Encoded(values, False)
    fitted = [schema.codec.decode(png, "An image", MAX_PIXELS) for png in stored.codec.to_pngs(values)]
    return Encoded(np.array(fitted, np.float32), bool(np.greater(sides, stored_sides).any()))


def _ratings(schema: RatingsSchema, chunk: Chunk) -> pa.RecordBatch:
    """Each user's list of items, and list of their ratings."""
    values = chunk.rows.values
    if chunk.ratings:
        triples, users = chunk.ratings
        ends = np.searchsorted(triples.user_indices, users.start + np.arange(len(values) + 1))
        own = slice(ends[0], ends[-1])
        names, items, ratings = triples.items, triples.item_indices[own], triples.ratings[own]
    else:
        rows, items = np.nonzero(~np.isnan(values))
        names, ratings, ends = (
            schema.items,
            values[rows, items],
            np.searchsorted(rows, range(len(values) + 1)),
        )
    lists = {"items": pa.array(names, pa.string()).take(items), "ratings": pa.array(ratings, pa.float64())}
    return pa.record_batch({key: pa.ListArray.from_arrays(ends - ends[0], own) for key, own in lists.items()})


def _encode_ratings(schema: RatingsSchema, batch: pa.RecordBatch) -> Encoded:
    users = pc.list_parent_indices(batch["items"]).to_numpy()
    items = pc.index_in(batch["items"].flatten(), pa.array(schema.items)).fill_null(-1).to_numpy()
    values, known = np.full((len(batch), schema.width), np.nan), items >= 0
    values[users[known], items[known]] = batch["ratings"].flatten().to_numpy()[known]
    return Encoded(values, False)
