"""What the methods share that are built on their own copy of another model's encoder."""

from typing import Any

from torch import Tensor

from ...api.errors import InvalidOption
from ...data.schema import Schema
from ..features import Cells
from ..features.codes import root_kind, seen_by
from .base import Method, ModelContext


class OnEncoder(Method):
    """Its codes are its source's. It reads rows, even if that source is a chain and reads codes."""

    uses_source = "as encoder"

    @classmethod
    def setting(cls, schema: Schema, source: Method | None) -> ModelContext:
        setting = super().setting(schema, source)
        return setting._replace(kind=root_kind(setting.kind))

    @property
    def code_size(self) -> int:
        return self.options.latent if self.source is None else self.source.code_size

    @property
    def is_frozen(self) -> bool:
        """Whether the fit leaves the encoder as it was."""
        return True

    def encode(self, cells: Cells) -> Tensor:
        assert self.source is not None
        return self.source.encode(seen_by(self.source.kind, cells))


def with_sizes(options: Any, whose: str, **sizes: int) -> Any:
    """`options` with the `sizes` that another model dictates, of those that it has."""
    sizes = {name: size for name, size in sizes.items() if hasattr(options, name)}
    for name, size in sizes.items():
        if getattr(options, name) not in ("auto", size):
            raise InvalidOption(f"This model keeps its {whose}'s {name}={size}; set {name}=auto.")
    return options.changed(**sizes)
