"""One module for each kind of data: the only code that knows how rows become features and back."""

from ...data.schema import Schema
from .base import Cells, DataKind
from .codes import CodesKind
from .image import ImageKind
from .ratings import RatingsKind
from .table import TableKind

__all__ = ["Cells", "CodesKind", "DataKind", "kind_of"]


def kind_of(schema: Schema) -> DataKind:
    """An unfitted `DataKind` for the rows of `schema`."""
    if schema.kind == "ratings":
        return RatingsKind(schema)
    return TableKind(schema) if schema.kind == "table" else ImageKind(schema)
