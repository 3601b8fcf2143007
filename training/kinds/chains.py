"""Rows on their way through a chain of models, each of which reads the codes of the one before."""

from .base import Cells, DataKind
from .codes import Codes


def root_kind(kind: DataKind) -> DataKind:
    """The kind of the rows themselves."""
    return root_kind(kind.source.kind) if isinstance(kind, Codes) else kind


def seen_by(kind: DataKind, cells: Cells) -> Cells:
    """The `cells` of the root kind as cells of `kind`."""
    if not isinstance(kind, Codes):
        return cells
    return kind.centred(kind.source.encode(seen_by(kind.source.kind, cells)))
