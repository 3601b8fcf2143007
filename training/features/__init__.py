"""One module for each kind of data: the only code that knows how rows become features and back."""

from ...data.schema import Schema
from .base import Cells, DataKind
from .codes import Codes
from .image import Image
from .ratings import Ratings
from .table import Table

__all__ = ["Cells", "Codes", "DataKind", "kind_of"]


def kind_of(schema: Schema) -> DataKind:
    """An unfitted `DataKind` for the rows of `schema`."""
    if schema.kind == "ratings":
        return Ratings(schema)
    return Table(schema) if schema.kind == "table" else Image(schema)
