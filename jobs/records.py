"""What is written about a job, and what a caller is told."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..models.recipe import Recipe

_CURVE_POINTS = 100


def now() -> datetime:
    return datetime.now(UTC)


class JobRequest(Recipe):
    """What to train. A retrain inherits the method, its options and the columns that it does not give."""

    model: str = Field(description="The name to train a new version of.")
    dataset: str = Field(description="The id that POST /datasets gave.")
    new: bool = Field(default=False, description="Refuse the job if the name has a version or another job.")
    planned_on: int | None = Field(
        default=None,
        ge=1,
        description="The version that a preview showed. The job fails if, at its turn, it would inherit "
        "other settings or columns.",
    )

    def settings(self) -> dict[str, Any]:
        """Only the recipe fields that the caller set, since a retrain may inherit the others."""
        return self.model_dump(mode="json", exclude_unset=True, include={*Recipe.model_fields})


class Spec(BaseModel):
    model: str
    dataset: str
    settings: dict[str, Any]
    new: bool = False
    planned_on: int | None = None
    key: str | None = None  # a digest of its idempotency key
    backbones: list[str] = []  # that the service allowed, for an option that the job turns out to inherit
    created: datetime = Field(default_factory=now)


class JobProgress(BaseModel):
    progress: float = Field(default=0.0, description="How far the attempt has come, from 0 to 1.")
    stage: str | None = Field(default=None, description="What the attempt is doing.")
    loss: float | None = Field(default=None, description="The fit's latest loss.")
    curve: list[tuple[float, float]] = Field(
        default=[], description="The fit's losses so far, each as [progress, loss]. A listing has none."
    )
    notes: list[str] = Field(default=[], description="What training noticed, such as columns left out.")

    def after(self, earlier: "JobProgress") -> "JobProgress":
        """With the curve of the report before, and this one's loss at its end."""
        curve = earlier.curve
        if self.loss is not None and self.loss != earlier.loss:
            curve = [*curve, (self.progress, self.loss)]
        if len(curve) > _CURVE_POINTS:  # the point in the narrowest gap goes, so the rest stay spread out
            crowded = min(range(1, len(curve) - 1), key=lambda at: curve[at + 1][0] - curve[at - 1][0])
            curve = curve[:crowded] + curve[crowded + 1 :]
        return self.model_copy(update={"curve": curve})


class Attempt(BaseModel):
    """One try at a job. Its claim and its heartbeats all have this shape."""

    number: int
    worker: str
    started: datetime = Field(default_factory=now)
    expires: datetime  # the end of its lease, after which another worker may take the job
    deaths: int = 0  # attempts so far that ended badly, this one included unless it hands the job back
    fault: str | None = None  # why it ended, where its worker lived to tell
    reached: JobProgress = JobProgress()

    @property
    def alive(self) -> bool:
        return now() < self.expires


class JobResult(BaseModel):
    status: Literal["succeeded", "failed", "cancelled"]
    version: int | None = None
    promoted: bool | None = None
    reason: str | None = None
    error: str | None = None
    finished: datetime = Field(default_factory=now)


class JobStatus(JobProgress):
    id: str
    model: str
    dataset: str
    settings: dict[str, Any] = Field(default={}, description="The training settings that were submitted.")
    new: bool = Field(default=False, description="Whether it was submitted as a name's first training.")
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    version: int | None = Field(default=None, description="The version that the job stored.")
    promoted: bool | None = Field(default=None, description="Whether that version was promoted.")
    reason: str | None = Field(default=None, description="Why it was promoted, or why not.")
    error: str | None = Field(default=None, description="Why the job failed.")
    attempts: int = Field(default=0, description="How many times a worker has taken the job.")
    created: datetime
    started: datetime | None = Field(default=None, description="When the latest attempt began.")
    finished: datetime | None = None


class JobPage(BaseModel):
    jobs: list[JobStatus]
    next: str | None = Field(default=None, description="Pass it as `before` for the older jobs, if any.")
