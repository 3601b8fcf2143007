"""The body and the reply of `POST /jobs/preview`. The service imports these, and not `preview`."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..data.schema import Column
from ..models.recipe import Recipe
from ..models.store.job_index import FileName


class PlanRequest(Recipe):
    """The body of POST /jobs, whose `model` may be left out for a first training."""

    model: str | None = Field(default=None, description="The name to train a new version of.")
    dataset: str = Field(description="The id that POST /datasets gave.")
    file_name: FileName = None
    new: bool = Field(default=False, description="Refuse the job if the name has a version or another job.")


class BaseVersion(BaseModel):
    """The version that a retrain inherits from: the promoted one, or else the newest."""

    version: int
    created: datetime
    promoted: bool
    method: str
    promote: str = Field(description="The setting that it was trained with, which no job inherits.")


class PlannedColumn(BaseModel):
    """A column of the new version or of the file, as the job will read and match it."""

    name: str
    use: Literal["input", "label", "ignore"]
    in_file: str | None = Field(description="Its name in the file, or null if the file lacks it.")
    reason: str | None = Field(default=None, description="Why it is left out.")
    file: Column | None = Field(default=None, description="What an input holds in this file.")
    earlier: Column | None = Field(default=None, description="What it holds in the version `columns_of`.")


class JobPlan(BaseModel):
    """What a job would do if it started now."""

    base: BaseVersion | None = Field(default=None, description="The version that it inherits from.")
    settings: dict[str, Any] = Field(
        default={}, description="Its effective settings, by a job's field names."
    )
    inherited: dict[str, Any] = Field(
        default={}, description="The part of `settings` that comes from `base`."
    )
    inherited_by_method: dict[str, dict[str, Any]] = Field(
        default={}, description="The `options` and `from` that each method would inherit, if it would any."
    )
    rows: int | None = Field(default=None, description="The rows, images or users that it reads.")
    data_schema: dict[str, Any] | None = Field(
        default=None, alias="schema", description="The new version's columns, images or ratings."
    )
    labels: list[str] = Field(default=[], description="The labels that it finds.")
    columns: list[PlannedColumn] = Field(default=[], description="A table's columns.")
    columns_of: str | None = Field(default=None, description="The version whose columns it keeps.")
    drop_in: bool | None = Field(
        default=None, description="Whether it keeps the method, code size and inputs of `base`."
    )
    notes: list[str] = Field(
        default=[], description="What reading showed, and each setting that was assumed."
    )
    problem: str | None = Field(default=None, description="Why the job would be refused, or fail.")
