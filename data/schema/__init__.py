"""What a model's rows look like, and the only code that turns them into numbers and back.

Importing this package loads numpy and pydantic. pyarrow and Pillow load on first use.

The part of a schema that a model's callers depend on.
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
    """What callers must send."""
    if schema.kind == "table":
        return [(column.name, column.kind) for column in schema.columns]
    return (schema.shape, schema.pixel_range) if schema.kind == "image" else "ratings of any items"
