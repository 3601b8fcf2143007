"""Reading a whole file, array or data frame for training."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...api.errors import AmbiguousFile, InvalidInput, LatentryError
from ..files.arrays import find_arrays
from ..files.limits import OutOfMemoryGuard
from ..files.source import SeveralSheets, Source, data_name, resolve_path
from ..schema import ImageSchema, RatingsSchema, Schema, TableSchema
from ..schema.column import CellError
from .dataset import Dataset
from .images import add_array_labels, load_image_array, load_image_files
from .options import DEFAULTS, ReadOptions
from .ratings import load_ratings
from .tables.infer_table import load_table
from .tables.inherited_formats import RetrainOptions
from .tables.non_data_lines import SecondTable
from .tables.opening import open_table
from .tables.questions import format_flag

_MAX_TRIED_TABLES, _MAX_TRIED_BYTES = 5, 2**23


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
            dataset = _load_table(data, options.model_copy(update={"label": label_columns}), schema, grow)
        add_array_labels(dataset, label_arrays, options)
        return dataset


def _load_table(data: Any, options: ReadOptions, schema: TableSchema | None, grow: bool) -> Dataset:
    """Read a table. Where a short file holds several, the refusal also has the questions on each of them."""
    try:
        return load_table(open_table(data, options, schema), schema, grow)
    except (SecondTable, SeveralSheets) as error:
        # A retrain looks for its table by itself.
        if schema or isinstance(options, RetrainOptions) or data.size > _MAX_TRIED_BYTES:
            raise
        if isinstance(error, SecondTable):
            choices = [("last_line", error.last_line), ("header_line", error.line)]
        else:
            choices = [("sheet", sheet) for sheet in error.sheets[:_MAX_TRIED_TABLES]]
        further = [line for field, value in choices for line in _questions_with(data, options, field, value)]
        error.args = ("\n".join([str(error), *further]),)
        raise


def _questions_with(data: Source, options: ReadOptions, field: str, value: int | str) -> Iterator[str]:
    """The questions that remain once an option has this value."""
    try:
        load_table(open_table(data, options.model_copy(update={field: value})), None, grow=False)
    except LatentryError as error:
        if isinstance(error, AmbiguousFile) or isinstance(error.__cause__, CellError):
            yield from (f"With {format_flag(field, str(value))}: {line}" for line in str(error).splitlines())
