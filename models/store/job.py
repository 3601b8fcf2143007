"""One job's records in the store, and the rules for writing them. The package `jobs` runs the job.

Each record is an object of its own, so no writer can erase another's.

jobs/ID/spec          create-only: what was asked for
jobs/ID/attempt-N     create-only: the claim, which exactly one worker wins
jobs/ID/start         create-only: the number of the model's promotion record when the job was first claimed
jobs/ID/heartbeat-N   rewritten by that worker: its lease and its progress
jobs/ID/checkpoints/N rewritten by its training process, and erased when the job ends
jobs/ID/verdict       create-only: a cancel, or the commit of the stored version, whichever came first
jobs/ID/result        create-only: how the job ended
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from ...api.errors import BrokenBundle, Conflict, NotFound, Unavailable, quoted
from ...api.names import validate_name
from .objects import ObjectStore
from .repository import Repository

if TYPE_CHECKING:
    from ..manifest import Manifest  # it loads numpy, which `latentry jobs` does without

LEASE_SECONDS = 20.0
"""Seconds without a heartbeat after which an attempt counts as dead."""

MAX_FAILED_ATTEMPTS = 5

_CURVE_POINTS = 100
_CANCEL = b""  # an empty file can be made on a full disk
_COMMIT = b"commit"

Record = TypeVar("Record", bound=BaseModel)


def now() -> datetime:
    """The current time in UTC."""
    return datetime.now(UTC)


class JobSpec(BaseModel):
    """What a job was asked to do."""

    model: str
    dataset: str
    file_name: str | None = None
    settings: dict[str, Any]
    new: bool = False
    planned_on: int | None = None
    key: str | None = None  # a digest of its idempotency key
    backbones: list[str] = []  # the service's allow-list, for a backbone that the job inherits
    created: datetime = Field(default_factory=now)


class JobProgress(BaseModel):
    """How far an attempt has come."""

    progress: float = Field(default=0.0, description="How far the attempt has come, from 0 to 1.")
    stage: str | None = Field(default=None, description="What the attempt is doing.")
    loss: float | None = Field(default=None, description="The fit's latest loss.")
    curve: list[tuple[float, float]] = Field(
        default=[], description="The fit's losses so far, each as [progress, loss]. A listing has none."
    )
    notes: list[str] = Field(default=[], description="What training noticed, such as columns left out.")

    def extend_curve(self, earlier: "JobProgress") -> "JobProgress":
        """A copy whose curve is that of the `earlier` report, with this report's loss added."""
        curve = earlier.curve
        if self.loss is not None and self.loss != earlier.loss:
            curve = [*curve, (self.progress, self.loss)]
        if len(curve) > _CURVE_POINTS:  # drop the point in the narrowest gap, so the rest stay spread out
            crowded = min(range(1, len(curve) - 1), key=lambda at: curve[at + 1][0] - curve[at - 1][0])
            curve = curve[:crowded] + curve[crowded + 1 :]
        return self.model_copy(update={"curve": curve})


class Attempt(BaseModel):
    """One try at a job, as its claim and each heartbeat record it. The fields' names are stored."""

    number: int
    worker: str
    started: datetime = Field(default_factory=now)
    expires: datetime  # the end of its lease, after which another worker may take the job
    deaths: int = 0  # failed attempts so far; this one counts in advance, unless it releases the job
    fault: str | None = None  # why it ended, if its worker survived to record that
    reached: JobProgress = JobProgress()

    @property
    def alive(self) -> bool:
        """Whether its lease is still running."""
        return now() < self.expires


class JobRule(BaseModel, from_attributes=True):
    """A rule that a job found in its table."""

    text: str
    share: float = Field(description="The share of the rows that obey it.")


class JobResult(BaseModel):
    """How a job ended."""

    status: Literal["succeeded", "failed", "cancelled"]
    version: int | None = None
    promoted: bool | None = None
    refused: bool = False
    reason: str | None = None
    rules: list[JobRule] = []
    error: str | None = None
    finished: datetime = Field(default_factory=now)

    @classmethod
    def success(cls, stored: "Manifest", promoted: bool, reason: str, *, gated: bool = True) -> "JobResult":
        """The result of a job that stored this version. It is not `gated` if it stopped before the gate."""
        return cls(
            status="succeeded",
            version=stored.version,
            promoted=promoted,
            refused=gated and not promoted and stored.recipe.promote != "never",
            reason=reason,
            rules=list(map(JobRule.model_validate, stored.rules)),
        )


class JobStatus(JobProgress):
    """A job's request, its progress and, once it has ended, its result."""

    id: str
    model: str
    dataset: str
    file_name: str | None = Field(default=None, description="What its notes and its error call the data set.")
    settings: dict[str, Any] = Field(default={}, description="The training settings that were submitted.")
    new: bool = Field(default=False, description="Whether it was submitted as a name's first training.")
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    version: int | None = Field(default=None, description="The version that the job stored.")
    promoted: bool | None = Field(default=None, description="Whether that version was promoted.")
    refused: bool = Field(default=False, description="Whether it was meant to be, and the gate refused it.")
    reason: str | None = Field(default=None, description="Why it was promoted, or why not.")
    rules: list[JobRule] = Field(default=[], description="The rules that the table's rows obey.")
    error: str | None = Field(default=None, description="Why the job failed.")
    attempts: int = Field(default=0, description="How many times a worker has taken the job.")
    created: datetime
    started: datetime | None = Field(default=None, description="When the latest attempt began.")
    finished: datetime | None = None


class Job:
    """Reads and writes one job's records. Any number of processes may do so at once."""

    def __init__(self, objects: ObjectStore, id: str) -> None:
        self.id = validate_name(id, "job id")
        self.checkpoints = self._key("checkpoints")  # a key prefix
        self._objects = objects
        self._spec: JobSpec | None = None

    # Reading

    @property
    def spec(self) -> JobSpec:
        """What was asked for. It is read once."""
        # Not a `cached_property`: in Python 3.11 all jobs would share its lock, and wait for one slow read.
        self._spec = self._spec or self._read("spec", JobSpec)
        if self._spec is None:
            raise NotFound(f"There is no job {quoted(self.id)}; `GET /jobs` and `latentry jobs` list them.")
        return self._spec

    def exists(self) -> bool:
        """Whether the job has been submitted, and not erased."""
        return self._objects.get(self._key("spec")) is not None

    def result(self) -> JobResult | None:
        """How the job ended, or None while it waits or runs."""
        result = self._read("result", JobResult)
        if result is None and self._verdict() == _CANCEL:  # the canceller has not written it, or cannot
            return JobResult(status="cancelled")
        return result

    def attempt(self) -> Attempt | None:
        """The latest attempt, as of its latest heartbeat."""
        names = (name.partition("-") for name in self._objects.children(f"jobs/{self.id}"))
        number = max((int(number) for kind, _, number in names if kind == "attempt"), default=0)
        if not number:
            return None
        with suppress(BrokenBundle):  # a power cut can leave the last heartbeat empty
            if latest := self._read(f"heartbeat-{number}", Attempt):
                return latest
        return self._read(f"attempt-{number}", Attempt)

    def status(self) -> JobStatus:
        """The spec, the latest attempt and the result, combined for a caller."""
        spec, attempt, result = self.spec, self.attempt(), self.result()
        fields: dict[str, Any] = {"id": self.id, "status": "queued", **spec.model_dump()}
        if attempt:
            fields |= {"attempts": attempt.number, "started": attempt.started}
            if attempt.fault and not result:
                fields |= {"notes": [f"Attempt {attempt.number} ended early. {attempt.fault}"]}
            elif attempt.alive or result:
                fields |= {"status": "running", **attempt.reached.model_dump()}
        if result:
            fields |= result.model_dump()
        if result and result.status == "succeeded":
            fields |= {"progress": 1.0, "stage": None}
        return JobStatus(**fields)

    def should_continue(self, number: int) -> bool:
        """Whether attempt `number` should go on: the job has not ended, and no later attempt has begun."""
        is_taken_over = self._objects.get(self._key(f"attempt-{number + 1}")) is not None
        return not is_taken_over and self.result() is None and self.exists()

    def version(self) -> "Manifest | None":
        """The version that the job has stored, if any and unless it has been removed."""
        return self._repository.find_by_job(self.id)

    # Writing

    def create(self, spec: JobSpec) -> bool:
        """Write the spec, which makes the job exist. False if it already existed."""
        return self._create("spec", spec)

    def claim(self, worker: str, lease: float) -> Attempt | None:
        """Begin the next attempt. None if the job has ended, or is another worker's."""
        last = self.attempt()
        if self.result() or (last and last.alive) or not self.exists():
            return None
        if last and last.deaths >= MAX_FAILED_ATTEMPTS:
            fault = last.fault or f"Its worker, {last.worker}, vanished; check that machine's memory."
            self.fail(f"The job was given up after {last.number} attempts. {fault}")
            return None
        attempt = Attempt(
            number=last.number + 1 if last else 1,
            deaths=last.deaths + 1 if last else 1,
            worker=worker,
            expires=now() + timedelta(seconds=lease),
        )
        with suppress(BrokenBundle, Unavailable):  # the attempt will meet the same error, and report it
            self.record_start()
        return attempt if self._create(f"attempt-{attempt.number}", attempt) else None

    def heartbeat(
        self, attempt: Attempt, reached: JobProgress, lease: float, fault: str | None = None
    ) -> None:
        """Record the attempt's progress, and extend its lease to `lease` seconds from now."""
        update = {"reached": reached, "expires": now() + timedelta(seconds=lease), "fault": fault}
        content = attempt.model_copy(update=update).model_dump_json().encode()
        self._objects.put(self._key(f"heartbeat-{attempt.number}"), content)

    def release(self, attempt: Attempt) -> None:
        """End the lease at once, for a worker that is shutting down. It counts as no failed attempt."""
        self.heartbeat(attempt.model_copy(update={"deaths": attempt.deaths - 1}), JobProgress(), lease=0)

    def record_start(self) -> int:
        """Record, once, the number of the model's latest promotion record, and return that number.

        No attempt overrides a deletion, a promotion or a rollback that comes after that record.
        """
        self._objects.create(self._key("start"), b"%d" % self._repository.promotions.latest().number)
        return int(self._objects.get(self._key("start")) or 0)

    def commit(self) -> bool:
        """Make the stored version final, unless the job has ended. After that, no cancel can succeed."""
        return self.result() is None and self._decide(_COMMIT) == _COMMIT and self.exists()

    def finish(self, result: JobResult) -> None:
        """End the job. The first result stands, and so does a cancel."""
        self._create("result", self.result() or result)
        self.clean_up()

    def fail(self, error: str) -> None:
        """End the job as failed or, if its version was stored before the failure, as succeeded."""
        if (stored := self.version()) and self.commit():
            promoted = self._repository.promotions.latest().version == stored.version
            reason = f"The version was stored before the job stopped. {error}"
            self.finish(JobResult.success(stored, promoted, reason, gated=False))
        else:
            self.finish(JobResult(status="failed", error=error))

    def clean_up(self) -> None:
        """Erase an ended job's checkpoints and, unless it succeeded, any version that it stored."""
        if not self.exists():  # it was erased while an attempt was still writing
            self._objects.erase(f"jobs/{self.id}")
        elif result := self.result():
            self._objects.erase(self.checkpoints)
            if result.status != "succeeded" and self._has_started():
                self._remove_versions()

    def _remove_versions(self) -> None:
        """Remove the job's version and its teacher's, unless an operator has promoted them."""
        for job_id in (self.id, teacher_job_id(self.id)):
            while stored := self._repository.find_by_job(job_id):
                seen = self._repository.promotions.latest()
                if stored.version in seen.history or self._repository.remove_after(seen, [stored.version]):
                    break

    def cancel(self) -> JobStatus:
        """End the job with no version stored. Its worker notices within a heartbeat."""
        if self.status().finished is None and self._can_withdraw(self.version()):
            self.stop()
        status = self.status()
        if status.status == "failed":
            raise Conflict(f"The job {self.id} has already failed, so there is nothing to cancel.")
        if status.status != "cancelled":
            stored = self.version()
            if stored and stored.version == self._repository.promotions.latest().version:
                advice = f"roll '{status.model}' back if you do not want it served"
            elif status.finished:
                advice = "that is not being served"
            else:
                advice = (
                    "to keep that from being served, promote the version that you want, or delete the model"
                )
            raise Conflict(
                f"It is too late to cancel the job {self.id}, which has trained its version; {advice}."
            )
        return status

    def _can_withdraw(self, stored: "Manifest | None") -> bool:
        """Whether `clean_up` could remove `stored`: it is not promoted, and the job is not of format 1."""
        if stored is None:
            return True
        # A job of format 1 has no start record.
        return self._has_started() and stored.version not in self._repository.promotions.latest().history

    def stop(self) -> None:
        """Cancel the job, unless its version is committed. Unlike `cancel`, it reports nothing."""
        if self._decide(_CANCEL) == _CANCEL:
            with suppress(Unavailable):  # the verdict is enough
                self.finish(JobResult(status="cancelled"))

    @property
    def _repository(self) -> Repository:
        return Repository(self._objects, self.spec.model)

    def _has_started(self) -> bool:
        return self._objects.get(self._key("start")) is not None

    def _decide(self, verdict: bytes) -> bytes | None:
        """Write a verdict unless there is one, and return the one that is stored."""
        self._objects.create(self._key("verdict"), verdict)
        if self._verdict() is None:
            self._objects.create(self._key("verdict-2"), verdict)
        return self._verdict()

    def _verdict(self) -> bytes | None:
        verdict = self._objects.get(self._key("verdict"))
        # Format 1 stored an attempt's permit to publish under that key. It is no verdict.
        is_permit = verdict is not None and verdict.startswith(b"publish")
        return self._objects.get(self._key("verdict-2")) if is_permit else verdict

    def _create(self, name: str, record: BaseModel) -> bool:
        return self._objects.create(self._key(name), record.model_dump_json().encode())

    def _read(self, name: str, kind: type[Record]) -> Record | None:
        content = self._objects.get(self._key(name))
        try:
            return None if content is None else kind.model_validate_json(content)
        except ValidationError as error:
            raise BrokenBundle(
                f"The record {self._key(name)} is damaged; restore it or delete it."
            ) from error

    def _key(self, name: str) -> str:
        return f"jobs/{self.id}/{name}"


def teacher_job_id(id: str) -> str:
    """The `job` in the manifest of a teacher that the job `id` retrained for its student."""
    return f"{id}-teacher"
