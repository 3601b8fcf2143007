"""The settings for reading a file. The CLI's flags and a job's fields are generated from them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_NOT_GIVEN = (None, [], {})  # how a CLI flag or a job's field says that it was left out
_MAX_LINE = 10**12
_SYNONYMS = {"date": "datetime", "time": "datetime", "bool": "boolean", "int": "integer", "float": "number"}

KindOption = Annotated[
    Literal["number", "integer", "category", "boolean", "datetime", "duration", "text"],
    BeforeValidator(lambda kind: _SYNONYMS.get(kind, kind) if isinstance(kind, str) else kind),
]


class ReadOptions(BaseModel):
    """How to read a file. An ordinary one needs none of these; a message names the one that is needed."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    label: list[str] = Field(
        default=[], description="A column that scores the results but is never an input."
    )
    ignore: list[str] = Field(default=[], description="A column to leave out.")
    kind: dict[str, KindOption] = Field(
        default={},
        description="A column's kind: number, integer, category, boolean, datetime, duration or text.",
    )
    na: list[str] = Field(
        default=[], description="Text that stands for a missing value, beside the usual markers."
    )
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook to read, or the key of the list in a JSON file."
    )
    header_line: int | None = Field(
        default=None,
        ge=0,
        le=_MAX_LINE,
        description="The line that names the columns, counted from 1; 0 if there is none.",
    )
    last_line: int | None = Field(default=None, ge=1, le=_MAX_LINE, description="The last line of the table.")
    date_order: Literal["day-first", "month-first"] | None = Field(
        default=None, description="How to read 03/04/2024."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    encoding: str | None = Field(default=None, description="The text encoding, such as cp1250.")
    image_size: str | None = Field(
        default=None,
        pattern=r"^[1-9]\d{0,3}(x[1-9]\d{0,3})?$",
        description="The size that image files are fitted to, as 64 or HEIGHTxWIDTH.",
    )

    @property
    def rating_columns(self) -> dict[str, str] | None:
        """The columns given for the roles user, item and rating, or None if the data is not ratings."""
        return None

    def filter_unset(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of `settings` that have a value, and that these options do not give."""
        given = {name: value for name, value in settings.items() if value not in _NOT_GIVEN}
        return {name: value for name, value in given.items() if getattr(self, name) in _NOT_GIVEN}


DEFAULTS = ReadOptions()

MODEL_SETTINGS = ("label", "ignore", "kind", "na", "image_size")
"""The options that describe a model's columns. A retrain inherits them."""
FILE_SETTINGS = ("encoding", "sheet", "header_line", "last_line", "decimal", "date_order")
"""Those that describe one file. For the next file they only settle what it leaves open."""
