"""One job's records. Each is an object of its own, so no writer can erase another's.

jobs/ID/spec          create-only: what was asked for
jobs/ID/attempt-N     create-only: the claim, which exactly one worker wins
jobs/ID/heartbeat-N   rewritten by that worker: its lease and its progress
jobs/ID/checkpoints/N rewritten by its training process, and erased when the job ends
jobs/ID/verdict       create-only: a cancel or an attempt's leave to publish, whichever was asked for first
jobs/ID/result        create-only: how the job ended
"""

from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ...api.errors import BrokenBundle, Conflict, NotFound, Unavailable, quoted
from ...api.names import checked_name
from ..store.objects import Objects
from .records import Attempt, JobStatus, Progress, Result, Spec, now

LEASE = 20.0
"""Seconds of silence after which an attempt counts as dead."""

MAX_DEATHS = 5

_CANCEL = b""  # an empty file can be made on a full disk

Record = TypeVar("Record", bound=BaseModel)


class Job:
    def __init__(self, objects: Objects, id: str) -> None:
        self.id = checked_name(id, "job id")
        self.checkpoints = self._key("checkpoints")
        self._objects = objects

    # Reading

    @cached_property
    def spec(self) -> Spec:
        spec = self._read("spec", Spec)
        if spec is None:
            raise NotFound(f"There is no job {quoted(self.id)}; `GET /jobs` and `latentry jobs` list them.")
        return spec

    def exists(self) -> bool:
        return self._objects.get(self._key("spec")) is not None

    def result(self) -> Result | None:
        result = self._read("result", Result)
        if result is None and self._verdict() == _CANCEL:  # the canceller has not written it, or cannot
            return Result(status="cancelled")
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
        fields: dict[str, Any] = {"id": self.id, "status": "queued", **spec.model_dump(exclude={"settings"})}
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
        return self.result() is None and self._objects.get(self._key(f"attempt-{number + 1}")) is None

    # Writing

    def create(self, spec: Spec) -> bool:
        return self._create("spec", spec)

    def claim(self, worker: str, lease: float) -> Attempt | None:
        """Begin the next attempt. None if the job has ended, or is another worker's."""
        last = self.attempt()
        if self.result() or (last and last.alive):
            return None
        if last and last.deaths >= MAX_DEATHS:
            fault = last.fault or f"Its worker, {last.worker}, vanished; check that machine's memory."
            error = f"The job was given up after {last.number} attempts. {fault}"
            self.finish(Result(status="failed", error=error))
            return None
        attempt = Attempt(
            number=last.number + 1 if last else 1,
            deaths=last.deaths + 1 if last else 1,
            worker=worker,
            expires=now() + timedelta(seconds=lease),
        )
        return attempt if self._create(f"attempt-{attempt.number}", attempt) else None

    def beat(self, attempt: Attempt, reached: Progress, lease: float, fault: str | None = None) -> None:
        """Hold the job for `lease` more seconds."""
        update = {"reached": reached, "expires": now() + timedelta(seconds=lease), "fault": fault}
        heartbeat = attempt.model_copy(update=update).model_dump_json().encode()
        self._objects.put(self._key(f"heartbeat-{attempt.number}"), heartbeat)

    def hand_back(self, attempt: Attempt) -> None:
        """Free the job at once, with no mark against it: its worker is shutting down."""
        self.beat(attempt.model_copy(update={"deaths": attempt.deaths - 1}), Progress(), lease=0)

    def may_publish(self, number: int) -> bool:
        """Ask for attempt `number` to store its version. After a yes, the job cannot be cancelled."""
        return self.wants(number) and self._decide(_publication(number)) != _CANCEL

    def withdraw(self, number: int) -> None:
        """Attempt `number` has ended and stored no version, so the job can be cancelled again."""
        if self._verdict() == _publication(number) and self.wants(number):
            self._objects.discard(self._key("verdict"))

    def finish(self, result: Result) -> None:
        """End the job. The first result stands."""
        self._create("result", result)
        self.tidy()

    def tidy(self) -> None:
        """Erase the checkpoints, if the job has ended."""
        if self.result():
            self._objects.erase(self.checkpoints)

    def cancel(self) -> JobStatus:
        """End the job with nothing published. Its worker notices within a heartbeat."""
        if self.status().finished is None and self._decide(_CANCEL) == _CANCEL:
            with suppress(Unavailable):  # the verdict is enough
                self.finish(Result(status="cancelled"))
        status = self.status()
        if status.status == "failed":
            raise Conflict(f"The job {self.id} has already failed, so there is nothing to cancel.")
        if status.status != "cancelled":
            raise Conflict(
                f"It is too late to cancel the job {self.id}, which has trained its version; "
                f"roll '{status.model}' back if you do not want it served."
            )
        return status

    def _decide(self, verdict: bytes) -> bytes:
        """Propose a verdict, and return the one that stands."""
        while not self._objects.create(self._key("verdict"), verdict):
            if (standing := self._verdict()) is not None:  # or else it has just been withdrawn
                return standing
        return verdict

    def _verdict(self) -> bytes | None:
        return self._objects.get(self._key("verdict"))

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


def _publication(attempt: int) -> bytes:
    return f"publish {attempt}".encode()
