"""Any data, whole and encoded, for training."""

from os import PathLike
from typing import Any

import numpy as np

from ...api.errors import InvalidInput
from ..files.arrays import find_arrays
from ..files.limits import OutOfMemoryGuard
from ..files.source import Source
from ..schema import ImageSchema, RatingsSchema, Schema, TableSchema
from .dataset import Dataset
from .images import add_labels, load_image_array, load_image_files
from .options import DEFAULTS, ReadOptions
from .ratings import load_ratings
from .tables.infer_table import load_table
from .tables.opening import open_table


def load_dataset(
    source: Any,
    options: ReadOptions = DEFAULTS,
    schema: Schema | None = None,
    *,
    grow: bool = False,
) -> Dataset:
    """Read a path, an array or a data frame, and infer its schema.

    Given a `schema`, the rows are encoded as that model takes them. With `grow`, new categories or items are
    appended to its vocabularies; without, they count as unknown.
    """
    data = Source.from_path(source) if isinstance(source, str | PathLike) else source
    with OutOfMemoryGuard(data.name if isinstance(data, Source) else "the data"):
        return _load(data, options, schema, grow)


def _load(data: Any, options: ReadOptions, schema: Schema | None, grow: bool) -> Dataset:
    if isinstance(schema, RatingsSchema) or (schema is None and options.rating_columns is not None):
        return load_ratings(open_table(data, options), options, schema, grow)
    if (
        isinstance(data, Source)
        and data.format in ("folder", "image")
        and not isinstance(schema, TableSchema)
    ):
        return load_image_files(data, options, schema)

    array, columns = data if isinstance(data, np.ndarray) else None, {}
    if isinstance(data, Source) and data.format in ("npy", "npz"):
        array, columns = find_arrays(data)
    name = data.name if isinstance(data, Source) else "the data"
    if isinstance(schema, ImageSchema) and array is None:
        raise InvalidInput(
            f"The model takes images, but {name} is a table; give an image folder or an .npz file."
        )

    if array is not None and not isinstance(schema, TableSchema) and (schema or len(array.shape) > 2):
        dataset = load_image_array(array, name, options, schema)
    else:
        assert not isinstance(schema, ImageSchema)
        inside = options.model_copy(update={"label": [name for name in options.label if name not in columns]})
        dataset = load_table(open_table(data, inside, schema), inside, schema, grow)
    add_labels(dataset, columns, options)
    return dataset
