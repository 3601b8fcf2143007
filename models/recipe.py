"""What a training run is asked to do: the same settings from the CLI, Python and `POST /jobs`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ..api.errors import InvalidOption, quoted, validate_options
from ..data.readers.options import ReadOptions
from .catalogue import catalogue

DeviceChoice = Literal["auto", "cpu", "cuda"]
RuleText = Annotated[str, Field(min_length=1, max_length=2000)]


class Inherited(str):
    """The text of a rule that a retrain takes from the version before. It may no longer apply."""


class Recipe(ReadOptions):
    """A training run's settings, with those for reading its file."""

    model_config = ConfigDict(extra="forbid", populate_by_name=True, serialize_by_alias=True)

    method: str | None = Field(
        default=None,
        description="One that `latentry methods` lists. The default encodes, reconstructs, clusters, "
        "denoises and generates; a retrain keeps its own.",
    )
    options: dict[str, Any] = Field(
        default={}, description="The method's options, such as latent=16; see `latentry methods METHOD`."
    )
    source: str | None = Field(
        default=None,
        alias="from",
        description="The stored model to learn from; for pretrained, the backbone.",
    )
    rule: list[RuleText] = Field(
        default=[],
        description="A rule that a table's rows obey, beside those that are found, such as 'end >= start'.",
    )
    no_rule: list[RuleText] = Field(
        default=[], description="A rule that is found but should not be applied, as it is printed; or all."
    )
    index: bool = Field(default=False, description="Store the code of every row, for `similar` to search.")
    id: str | None = Field(
        default=None,
        min_length=1,
        description="The column of the indexed rows' ids, which is then not an input. It implies --index. "
        "Without it, rows go by their numbers from 0, files by their names, and users by their ids.",
    )
    no_index: bool = Field(default=False, description="Keep neither the earlier index nor its added rows.")
    seed: int = Field(default=0, ge=0, lt=2**32, description="The same seed gives the same model.")
    time_limit: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Seconds for the fit, whose schedule adapts."
    )
    device: DeviceChoice = Field(default="auto", description="Where to train.")
    promote: Literal["auto", "always", "never"] = Field(
        default="auto", description="Whether to serve the new version; auto does if it passes the gate."
    )
    fresh: bool = Field(default=False, description="Inherit nothing but its index from an earlier version.")

    @model_validator(mode="before")
    @classmethod
    def _normalise(cls, given: Any) -> Any:
        """Join a list of privileged columns. Make a backbone an option, so `source` is a stored model."""
        if not isinstance(given, Mapping) or not isinstance(options := given.get("options", {}), Mapping):
            return given
        if isinstance(columns := options.get("privileged"), list | tuple):
            given = {**given, "options": {**options, "privileged": ",".join(map(str, columns))}}
        if given.get("method") != "pretrained":
            return given
        keys = ("from", "source")
        named = [name for name in (*map(given.get, keys), options.get("backbone")) if name is not None]
        names = set(map(str, named))
        if len(names) > 1:
            raise ValueError("--from and the option backbone name different backbones; give only one")
        rest = {key: value for key, value in given.items() if key not in keys}
        return rest | {"options": {**options, "backbone": names.pop()}} if names else given

    @model_validator(mode="after")
    def _check_index(self) -> Self:
        if self.no_index and (self.index or self.id):
            raise ValueError("--no-index goes with neither --index nor --id; give one or the other")
        if self.id in self.kind:
            raise ValueError(
                f"The column of --id, {quoted(self.id)}, is not an input, so it has no --kind; to learn from "
                "it, leave --id out or take the ids from another column"
            )
        return self

    @property
    def rating_columns(self) -> dict[str, str] | None:
        """For a ratings method, the columns that the options name by role. Otherwise None."""
        if catalogue()["methods"].get(self.method, {}).get("data") != ["ratings"]:
            return None
        return {role: name for role in ("user", "item", "rating") if (name := self.options.get(role))}

    def refuse_rules(self, subject: str) -> None:
        """Raise `InvalidOption` if rules were asked for, since `subject` has none."""
        if any(not isinstance(text, Inherited) for text in (*self.rule, *self.no_rule)):
            raise InvalidOption(
                f"--rule and --no-rule are for tables, and not for {subject}; leave them out."
            )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate settings, or raise `InvalidOption`."""
        return validate_options(cls, given)


def privileged_columns(options: Mapping[str, Any]) -> list[str]:
    """The columns that a method's options name as known only in training."""
    named = (name.strip() for name in (options.get("privileged") or "").split(","))
    return list(dict.fromkeys(filter(None, named)))
