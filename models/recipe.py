"""What a training run is asked to do: the same settings from the CLI, Python and `POST /jobs`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError

from ..api.errors import InvalidOption
from .readers.options import ReadOptions

DeviceChoice = Literal["auto", "cpu", "cuda"]


class Recipe(ReadOptions):
    model_config = ConfigDict(extra="forbid", populate_by_name=True, serialize_by_alias=True)

    method: str | None = Field(
        default=None, description="The method. The default serves every operation; a retrain keeps its own."
    )
    options: dict[str, Any] = Field(default={}, description="The method's options, such as latent=16.")
    source: str | None = Field(default=None, alias="from", description="The stored model to learn from.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same seed gives the same model.")
    time_limit: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Seconds for the fit, whose schedule adapts."
    )
    device: DeviceChoice = Field(default="auto", description="Where to train.")
    promote: Literal["auto", "always", "never"] = Field(
        default="auto", description="Whether to serve the new version; auto does if it passes the gate."
    )
    fresh: bool = Field(default=False, description="Inherit nothing from the promoted version.")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            known = [field.alias or name for name, field in cls.model_fields.items()]
            raise InvalidOption.from_validation(error, known) from None
