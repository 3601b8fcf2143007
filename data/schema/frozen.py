"""The base of every stored part of a schema."""

from typing import Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable model that may cache what it derives from its fields."""

    model_config = ConfigDict(frozen=True)

    # `model_copy(update=...)` goes through here, and must not carry stale cached properties along.
    def __copy__(self) -> Self:
        return self.model_construct(**{name: getattr(self, name) for name in type(self).model_fields})
