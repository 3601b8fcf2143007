"""What a model's rows look like, and the only code that turns them into numbers and back.

`table`, `image` and `ratings` each define one kind of schema; the other modules are their converters.
Importing this package loads numpy and pydantic. pyarrow and Pillow load on first use.
"""

from typing import Annotated

from pydantic import Field

from .column import Column
from .image import ImageSchema
from .ratings import RatingsSchema
from .rows import RowForm, Rows
from .table import LeftOut, TableSchema

Schema = Annotated[TableSchema | ImageSchema | RatingsSchema, Field(discriminator="kind")]

__all__ = ["Column", "ImageSchema", "LeftOut", "RatingsSchema", "RowForm", "Rows", "Schema", "TableSchema"]


def input_signature(schema: Schema) -> object:
    """The part of a schema that callers depend on. Two models take the same inputs if it is equal."""
    if schema.kind == "table":
        # A column of 0 and 1 becomes a category once it has a 2, and takes all that it took.
        kinds = ("category" if column.values == [0, 1] else column.kind for column in schema.columns)
        return list(zip(schema.names, kinds, strict=True))
    return (schema.shape, schema.pixel_range) if schema.kind == "image" else "ratings of any items"
