"""A store's jobs: submitting and listing them, finding those that need a worker, and erasing them.

    submitted/TIME-ID          an empty entry for each job, in order of arrival
    unfinished/TIME-ID/MODEL   the same for each job that has not ended
    idempotency/DIGEST         create-only: the id of the job that an idempotency key stands for

Dispatchers list only the second folder, so finished jobs cost them nothing.
"""

import hashlib
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, Unavailable, quoted
from ..recipe import Recipe
from .job import Job, JobResult, JobSpec, JobStatus, now
from .objects import ObjectStore
from .repository import Repository

_SET_BY_SERVICE = {"created", "backbones", "key", "file_name"}  # a repeated request may differ in these
_ID_LENGTH = 20
_ABANDONED = timedelta(hours=1)  # an entry with no spec after this long is from a submission that died
_RIVAL_WAIT_SECONDS = 5.0  # how long an entry with no spec holds up a first training of its model

FileName = Annotated[
    str | None,
    Field(
        max_length=255,
        pattern=r"^[^\x00-\x1f\x7f]+$",
        description="What messages call the file. By default, the name of its latest upload.",
    ),
]


class JobRequest(Recipe):
    """What to train. A retrain inherits the method, its options and the columns that it does not give."""

    model: str = Field(description="The name to train a new version of.")
    dataset: str = Field(description="The id that POST /datasets gave.")
    file_name: FileName = None
    new: bool = Field(default=False, description="Refuse the job if the name has a version or another job.")
    planned_on: int | None = Field(
        default=None,
        ge=1,
        description="The version that a preview showed. The job fails if, at its turn, it would inherit "
        "other settings or columns.",
    )


class JobPage(BaseModel):
    """One page of a listing of jobs, newest first."""

    jobs: list[JobStatus]
    next: str | None = Field(default=None, description="Pass it as `before` for the older jobs, if any.")


class JobIndex:
    """All the jobs of a store. `Store.jobs` gives it."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    def job(self, id: str) -> Job:
        """The job of that id, which need not exist."""
        return Job(self._objects, id)

    def submit(
        self, request: JobRequest, idempotency_key: str | None = None, backbones: Sequence[str] = ()
    ) -> Job:
        """Record a job. A repeated idempotency key gives the earlier job, until that job is erased."""
        if repeated := self.find_repeat(request, idempotency_key):
            return repeated
        digest = _digest(idempotency_key) if idempotency_key else None
        job = self.job(self._new_id(digest, request.model))
        spec = _make_spec(request, digest, backbones)
        # The entries come first, so that no crash can leave a job that is not listed or not run.
        entry = _entry_name(job.id, spec.created)
        try:
            self._add_entries(entry, job, spec)
        except Conflict:
            self._remove_entries(entry)
            if digest and not job.exists():
                self._objects.discard(f"idempotency/{digest}")
            raise
        if job.create(spec):
            return job
        if job.spec.created != spec.created:
            self._remove_entries(entry)
        return self.submit(request, idempotency_key, backbones)  # a repeat of this request won the race

    def find_repeat(self, request: JobRequest, idempotency_key: str | None) -> Job | None:
        """The job that this key has already made, if any. `Conflict` if its request was different."""
        if not idempotency_key:
            return None
        digest = _digest(idempotency_key)
        # In format 1, the key's digest was the job's id.
        job = self.job((self._objects.get(f"idempotency/{digest}") or digest.encode()).decode())
        try:
            asked = job.spec.model_dump(exclude=_SET_BY_SERVICE)
        except NotFound:
            return None
        if asked != _make_spec(request).model_dump(exclude=_SET_BY_SERVICE):
            raise Conflict(
                f"The idempotency key {quoted(idempotency_key)} belongs to the job {job.id}, which was "
                "asked for something else; use a new key."
            )
        return job

    def page(self, limit: int | None = None, before: str | None = None) -> JobPage:
        """Up to `limit` jobs, newest first. Damaged and half-erased jobs are skipped."""
        statuses: list[JobStatus] = []
        for entry in reversed(self._objects.children("submitted")):
            if before is not None and entry >= before:
                continue
            with suppress(BrokenBundle, InvalidOption, NotFound):
                status = self.job(entry.partition("-")[2]).status()
                if entry != _entry_name(status.id, status.created):  # left by a repeat of its submission
                    continue
                if len(statuses) == limit:
                    return JobPage(jobs=statuses, next=_entry_name(statuses[-1].id, statuses[-1].created))
                statuses.append(status.model_copy(update={"curve": []}))
        return JobPage(jobs=statuses)

    def unfinished(self) -> list[Job]:
        """The jobs that are waiting or running. A damaged record raises `BrokenBundle`."""
        jobs = (self.job(id) for _, id, _ in self._unfinished_entries())
        return [job for job in jobs if job.exists() and job.result() is None]

    def using_dataset(self, dataset: str) -> list[Job]:
        """The unfinished jobs that train on a data set."""
        return [job for job in self.unfinished() if job.spec.dataset == dataset]

    def unfinished_for(self, model: str | None = None) -> list[Job]:
        """The waiting and running jobs of one model or of all, oldest first. Damaged ones are skipped."""
        jobs = []
        for _, id, name in self._unfinished_entries():
            with suppress(BrokenBundle, NotFound):
                if model in (None, name) and (job := self.job(id)).spec and job.result() is None:
                    jobs.append(job)
        return jobs

    def is_taken(self, model: str) -> bool:
        """Whether a name has an unfinished job or a version."""
        return bool(self.unfinished_for(model) or self._versions(model))

    def due(self) -> list[str]:
        """The ids of the jobs that need a worker now, oldest first. It also cleans up after ended jobs.

        A model's jobs run one at a time, so that each starts from the version that the one before it left.
        """
        due, taken = [], set()
        for entry, id, model in self._unfinished_entries():
            if model in taken:
                continue
            try:
                status = self.job(id).status()
            except NotFound:
                if entry < _entry_name(id, now() - _ABANDONED):
                    self._remove_entries(entry)
                continue
            except BrokenBundle:  # that job's own status reports it; the others must go on
                continue
            if status.finished:
                self.job(id).clean_up()  # whoever ended it may have died before it could
                self._objects.erase(f"unfinished/{entry}")
                continue
            taken.add(model)
            if status.status == "queued":
                due.append(id)
        return due

    @contextmanager
    def cancelling(self, model: str) -> Iterator[None]:
        """Cancel the jobs of a model that the block deletes, and then erase the unneeded ones."""
        jobs = self.unfinished_for(model)
        for job in reversed(jobs):  # newest first, so that none becomes due meanwhile
            with suppress(Unavailable):  # the deletion may be what frees the space
                job.stop()
        yield
        for job in jobs:
            job.stop()
            with suppress(Unavailable):  # a job that has committed also notices the deletion itself
                job.finish(JobResult(status="cancelled"))
        self.erase_unneeded(lambda spec: spec.model == model)

    def erase_unneeded(self, among: Callable[[JobSpec], bool]) -> None:
        """Erase the ended jobs that have neither a data set nor a version left, as they may quote cells."""
        for entry in self._objects.children("submitted"):
            with suppress(BrokenBundle, InvalidOption, NotFound):
                job = self.job(entry.partition("-")[2])
                if not among(job.spec) or (result := job.result()) is None:
                    continue
                has_data = self._objects.children(f"datasets/{job.spec.dataset}")
                if not has_data and result.version not in self._versions(job.spec.model):
                    self.erase(job.id)

    def erase(self, id: str) -> None:
        """Erase a job that has ended, which frees its idempotency key."""
        job, entry = self.job(id), None
        with suppress(BrokenBundle, NotFound):
            entry, key = _entry_name(id, job.spec.created), f"idempotency/{job.spec.key}"
            job.clean_up()
            if self._objects.get(key) == id.encode():
                self._objects.discard(key)
        # With its spec and no result, what is left after an interruption would look like a waiting job.
        self._objects.discard(f"jobs/{id}/spec")
        self._objects.erase(f"jobs/{id}")
        if entry:
            self._remove_entries(entry)

    def _new_id(self, digest: str | None, model: str) -> str:
        """An id that no version's manifest names. Concurrent requests with one key get the same id."""
        id, key = uuid.uuid4().hex[:_ID_LENGTH], f"idempotency/{digest}"
        while digest and not self._objects.create(key, id.encode()):
            if (stored := self._objects.get(key)) is None:
                continue
            id = stored.decode() or digest  # a power cut can leave the record empty
            # The key has outlived its job, as when damaged records are erased.
            while Repository(self._objects, model).find_by_job(id) and not self.job(id).exists():
                self._objects.put(key, (id := _digest(id)).encode())
            break
        return id

    def _add_entries(self, entry: str, job: Job, spec: JobSpec) -> None:
        """Write a job's entries. A first training then checks that no other job has taken its name.

        It writes before it checks, so of two that are submitted at once, at least one sees the other.
        """
        deadline = time.monotonic() + _RIVAL_WAIT_SECONDS
        while True:
            self._objects.put(f"unfinished/{entry}/{spec.model}", b"")
            if not spec.new:
                break
            rivals = [self.job(id) for _, id, name in self._unfinished_entries() if name == spec.model]
            rivals = [rival for rival in rivals if rival.id != job.id and rival.result() is None]
            is_taken = any(rival.exists() for rival in rivals) or self._versions(spec.model)
            if is_taken and not job.exists():
                raise name_taken(spec.model)
            if is_taken or not rivals or time.monotonic() > deadline:
                break
            self._remove_entries(entry)  # both back off for a random time, and one retries first
            time.sleep(random.uniform(0, 0.1))
        self._objects.put(f"submitted/{entry}", b"")

    def _unfinished_entries(self) -> Iterator[tuple[str, str, str]]:
        """Each unfinished job's entry name, id and model."""
        for key in self._objects.keys("unfinished"):
            if found := re.fullmatch(r"unfinished/(\w+-(\w+))/(.+)", key):
                yield found[1], found[2], found[3]

    def _versions(self, model: str) -> list[int]:
        return Repository(self._objects, model).numbers()

    def _remove_entries(self, entry: str) -> None:
        self._objects.erase(f"unfinished/{entry}")
        self._objects.discard(f"submitted/{entry}")


def name_taken(model: str) -> Conflict:
    """The error for a first training under a name that is in use."""
    return Conflict(f"There is a model of that name, '{model}'; choose another name, or retrain that model.")


def _make_spec(request: JobRequest, digest: str | None = None, backbones: Sequence[str] = ()) -> JobSpec:
    asked = request.model_dump(include={"model", "dataset", "file_name", "new", "planned_on"})
    # Only the fields that the caller set, since a retrain may inherit the others.
    settings = request.model_dump(mode="json", exclude_unset=True, include={*Recipe.model_fields})
    return JobSpec(**asked, settings=settings, key=digest, backbones=list(backbones))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_ID_LENGTH]


def _entry_name(id: str, arrival: datetime) -> str:
    return f"{arrival:%Y%m%dT%H%M%S%f}-{id}"
