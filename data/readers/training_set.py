"""Reading a whole file, array or data frame for training."""

from typing import Any

import numpy as np

from ...api.errors import InvalidInput
from ..files.arrays import find_arrays
from ..files.limits import OutOfMemoryGuard
from ..files.source import Source, data_name, resolve_path
from ..schema import ImageSchema, RatingsSchema, Schema, TableSchema
from .dataset import Dataset
from .images import add_array_labels, load_image_array, load_image_files
from .options import DEFAULTS, ReadOptions
from .ratings import load_ratings
from .tables.infer_table import load_table
from .tables.opening import open_table


def load_dataset(
    source: Any, options: ReadOptions = DEFAULTS, schema: Schema | None = None, *, grow: bool = False
) -> Dataset:
    """Read a path, an array or a data frame, and infer its schema.

    Given a `schema`, the rows are encoded as that model takes them. With `grow`, new categories or items are
    appended to its vocabularies; without, they count as unknown.
    """
    data = resolve_path(source)
    name = data_name(data)
    with OutOfMemoryGuard(name):
        if isinstance(schema, RatingsSchema) or (schema is None and options.rating_columns is not None):
            return load_ratings(open_table(data, options), schema, grow)
        file_format = data.format if isinstance(data, Source) else None
        if file_format in ("folder", "image") and not isinstance(schema, TableSchema):
            return load_image_files(data, options, schema)

        if file_format in ("npy", "npz"):
            array, label_arrays = find_arrays(data)
        else:
            array, label_arrays = data if isinstance(data, np.ndarray) else None, {}
        if array is not None and not isinstance(schema, TableSchema) and (schema or len(array.shape) > 2):
            dataset = load_image_array(array, name, options, schema)
        elif isinstance(schema, ImageSchema):
            raise InvalidInput(
                f"The model takes images, but {name} is a table; give an image folder or an .npz file."
            )
        else:
            label_columns = [label for label in options.label if label not in label_arrays]
            stream = open_table(data, options.model_copy(update={"label": label_columns}), schema)
            dataset = load_table(stream, schema, grow)
        add_array_labels(dataset, label_arrays, options)
        return dataset
