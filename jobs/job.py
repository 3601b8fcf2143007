"""One job's records. Each is an object of its own, so no writer can erase another's.

jobs/ID/spec          create-only: what was asked for
jobs/ID/attempt-N     create-only: the claim, which exactly one worker wins
jobs/ID/start         create-only: the number of the name's promotion record when it was first claimed
jobs/ID/heartbeat-N   rewritten by that worker: its lease and its progress
jobs/ID/checkpoints/N rewritten by its training process, and erased when the job ends
jobs/ID/verdict       create-only: a cancel, or the commit of the stored version, whichever came first
jobs/ID/result        create-only: how the job ended
"""

from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..api.errors import BrokenBundle, Conflict, NotFound, Unavailable, quoted
from ..api.names import checked_name
from ..models.store.objects import Objects
from ..models.store.repository import Repository
from .records import Attempt, JobProgress, JobResult, JobStatus, Spec, now

if TYPE_CHECKING:
    from ..models.manifest import Manifest

LEASE = 20.0
"""Seconds of silence after which an attempt counts as dead."""

MAX_DEATHS = 5

_CANCEL = b""  # an empty file can be made on a full disk
_COMMIT = b"commit"

Record = TypeVar("Record", bound=BaseModel)


class Job:
    def __init__(self, objects: Objects, id: str) -> None:
        self.id = checked_name(id, "job id")
        self.checkpoints = self._key("checkpoints")
        self._objects = objects
        self._spec: Spec | None = None

    # Reading

    @property
    def spec(self) -> Spec:
        """Read once. In Python 3.11, a `cached_property` would make every job wait for one slow read."""
        self._spec = self._spec or self._read("spec", Spec)
        if self._spec is None:
            raise NotFound(f"There is no job {quoted(self.id)}; `GET /jobs` and `latentry jobs` list them.")
        return self._spec

    def exists(self) -> bool:
        return self._objects.get(self._key("spec")) is not None

    def result(self) -> JobResult | None:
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
            if heartbeat := self._read(f"heartbeat-{number}", Attempt):
                return heartbeat
        return self._read(f"attempt-{number}", Attempt)

    def status(self) -> JobStatus:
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

    def wants(self, number: int) -> bool:
        """Whether attempt `number` should go on: the job has not ended, and no other has taken it over."""
        is_taken_over = self._objects.get(self._key(f"attempt-{number + 1}")) is not None
        return not is_taken_over and self.result() is None and self.exists()

    def version(self) -> "Manifest | None":
        """The version that the job has stored, if it has and that still exists."""
        return self._shelf.made_by(self.id)

    # Writing

    def create(self, spec: Spec) -> bool:
        return self._create("spec", spec)

    def claim(self, worker: str, lease: float) -> Attempt | None:
        """Begin the next attempt. None if the job has ended, or is another worker's."""
        last = self.attempt()
        if self.result() or (last and last.alive) or not self.exists():
            return None
        if last and last.deaths >= MAX_DEATHS:
            fault = last.fault or f"Its worker, {last.worker}, vanished; check that machine's memory."
            self.fail(f"The job was given up after {last.number} attempts. {fault}")
            return None
        attempt = Attempt(
            number=last.number + 1 if last else 1,
            deaths=last.deaths + 1 if last else 1,
            worker=worker,
            expires=now() + timedelta(seconds=lease),
        )
        with suppress(BrokenBundle, Unavailable):  # the attempt meets it again, and reports it
            self.start()
        return attempt if self._create(f"attempt-{attempt.number}", attempt) else None

    def beat(self, attempt: Attempt, reached: JobProgress, lease: float, fault: str | None = None) -> None:
        """Hold the job for `lease` more seconds."""
        update = {"reached": reached, "expires": now() + timedelta(seconds=lease), "fault": fault}
        heartbeat = attempt.model_copy(update=update).model_dump_json().encode()
        self._objects.put(self._key(f"heartbeat-{attempt.number}"), heartbeat)

    def hand_back(self, attempt: Attempt) -> None:
        """Free the job at once, with no mark against it: its worker is shutting down."""
        self.beat(attempt.model_copy(update={"deaths": attempt.deaths - 1}), JobProgress(), lease=0)

    def start(self) -> int:
        """The number of the name's promotion record when the job was first claimed.

        Every attempt gives way to a deletion, a promotion or a rollback that comes after it.
        """
        self._objects.create(self._key("start"), b"%d" % self._shelf.promotions.latest().number)
        return int(self._objects.get(self._key("start")) or 0)

    def commit(self) -> bool:
        """Make the stored version final, unless the job has ended. After a yes, it cannot be cancelled."""
        return self.result() is None and self._decide(_COMMIT) == _COMMIT and self.exists()

    def finish(self, result: JobResult) -> None:
        """End the job. The first result stands, and so does a cancel."""
        self._create("result", self.result() or result)
        self.tidy()

    def fail(self, error: str) -> None:
        """End the job on a failure. One that came after its version was stored loses nothing of that."""
        if (stored := self.version()) and self.commit():
            promoted = self._shelf.promotions.latest().version == stored.version
            reason = f"The version was stored before the job stopped. {error}"
            self.finish(
                JobResult(status="succeeded", version=stored.version, promoted=promoted, reason=reason)
            )
        else:
            self.finish(JobResult(status="failed", error=error))

    def tidy(self) -> None:
        """Erase what an ended job has no use for, such as a version that was stored just after a cancel."""
        if not self.exists():  # it was erased while an attempt was still writing
            self._objects.erase(f"jobs/{self.id}")
        elif result := self.result():
            self._objects.erase(self.checkpoints)
            if result.status != "succeeded" and self._has_started():
                self._remove_versions()

    def _remove_versions(self) -> None:
        """Remove the job's version and its teacher's, unless an operator has promoted them."""
        for maker in (self.id, teacher_job(self.id)):
            while stored := self._shelf.made_by(maker):
                seen = self._shelf.promotions.latest()
                if stored.version in seen.history or self._shelf.remove_after(seen, [stored.version]):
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
            if stored and stored.version == self._shelf.promotions.latest().version:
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
        """Whether `tidy` would remove it: it is not promoted, nor of format 1, which has no `start`."""
        if stored is None:
            return True
        return self._has_started() and stored.version not in self._shelf.promotions.latest().history

    def stop(self) -> None:
        """Cancel the job, unless its version is committed."""
        if self._decide(_CANCEL) == _CANCEL:
            with suppress(Unavailable):  # the verdict is enough
                self.finish(JobResult(status="cancelled"))

    @property
    def _shelf(self) -> Repository:
        return Repository(self._objects, self.spec.model)

    def _has_started(self) -> bool:
        return self._objects.get(self._key("start")) is not None

    def _decide(self, verdict: bytes) -> bytes | None:
        """Propose a verdict, and return the one that stands."""
        self._objects.create(self._key("verdict"), verdict)
        if self._verdict() is None:
            self._objects.create(self._key("verdict-2"), verdict)
        return self._verdict()

    def _verdict(self) -> bytes | None:
        verdict = self._objects.get(self._key("verdict"))
        # Format 1 put an attempt's leave to publish there, which decides nothing.
        is_leave = verdict is not None and verdict.startswith(b"publish")
        return self._objects.get(self._key("verdict-2")) if is_leave else verdict

    def _create(self, name: str, record: BaseModel) -> bool:
        return self._objects.create(self._key(name), record.model_dump_json().encode())

    def _read(self, name: str, shape: type[Record]) -> Record | None:
        content = self._objects.get(self._key(name))
        try:
            return None if content is None else shape.model_validate_json(content)
        except ValidationError as error:
            raise BrokenBundle(
                f"The record {self._key(name)} is damaged; restore it or delete it."
            ) from error

    def _key(self, name: str) -> str:
        return f"jobs/{self.id}/{name}"


def teacher_job(id: str) -> str:
    """The `job` in the manifest of a teacher that the job `id` retrained for its student."""
    return f"{id}-teacher"
