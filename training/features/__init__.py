"""One module for each kind of data: the only code that knows how rows become features and back."""

from ...data.schema import Schema
from .base import Cells, DataKind
from .codes import CodesKind, root_kind
from .image import ImageKind
from .ratings import RatingsKind
from .table import DateLayout, TableKind

__all__ = ["Cells", "CodesKind", "DataKind", "DateLayout", "TableKind", "date_layout", "kind_of", "root_kind"]


def kind_of(schema: Schema, dates: DateLayout = "features") -> DataKind:
    """An unfitted `DataKind` for the rows of `schema`."""
    if schema.kind == "ratings":
        return RatingsKind(schema)
    return TableKind(schema, dates) if schema.kind == "table" else ImageKind(schema)


def date_layout(kind: DataKind) -> DateLayout:
    """How `kind`, or the start of its chain, reads dates."""
    root = root_kind(kind)
    return root.date_layout if isinstance(root, TableKind) else "features"
