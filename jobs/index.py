"""All of a store's jobs, and which of them are waiting for a worker.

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

from ..api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, Unavailable, quoted
from ..models.store import Store
from .job import Job
from .records import JobPage, JobRequest, JobResult, JobStatus, Spec, now

_NOT_ASKED = {"created", "backbones", "key"}  # by the caller
_ID_LENGTH = 20
_SUBMISSION = timedelta(hours=1)  # an entry with no spec after this long is from a submission that died
_SUBMITTING = 5.0  # seconds for which such an entry holds up a first training of its name


class JobIndex:
    def __init__(self, store: Store) -> None:
        self._store, self._objects = store, store.objects

    def job(self, id: str) -> Job:
        return Job(self._objects, id)

    def submit(
        self, request: JobRequest, idempotency_key: str | None = None, backbones: Sequence[str] = ()
    ) -> Job:
        """Record a job. A key that was used before gives the job that it made then, until that is erased."""
        if repeated := self.repeated(request, idempotency_key):
            return repeated
        digest = _hashed(idempotency_key) if idempotency_key else None
        job = self.job(self._id_for(digest, request.model))
        spec = _spec(request, digest, backbones)
        # The entries come first, so that no crash can leave a job that is not listed or not run.
        entry = _entry(job.id, spec.created)
        try:
            self._list(entry, job, spec)
        except Conflict:
            self._unlist(entry)
            if digest and not job.exists():
                self._objects.discard(f"idempotency/{digest}")
            raise
        if job.create(spec):
            return job
        if job.spec.created != spec.created:
            self._unlist(entry)
        return self.submit(request, idempotency_key, backbones)  # a repeat of it has got there first

    def repeated(self, request: JobRequest, idempotency_key: str | None) -> Job | None:
        """The job that this key has made, which must have been asked for the same."""
        if not idempotency_key:
            return None
        digest = _hashed(idempotency_key)
        # In format 1, the key's digest was the job's id.
        job = self.job((self._objects.get(f"idempotency/{digest}") or digest.encode()).decode())
        try:
            asked = job.spec.model_dump(exclude=_NOT_ASKED)
        except NotFound:
            return None
        if asked != _spec(request).model_dump(exclude=_NOT_ASKED):
            raise Conflict(
                f"The idempotency key {quoted(idempotency_key)} belongs to the job {job.id}, which was "
                "asked for something else; use a new key."
            )
        return job

    def page(self, limit: int | None = None, before: str | None = None) -> JobPage:
        """Up to `limit` jobs, newest first. One that is damaged or half deleted hides no other."""
        statuses: list[JobStatus] = []
        for entry in reversed(self._objects.children("submitted")):
            if before is not None and entry >= before:
                continue
            with suppress(BrokenBundle, InvalidOption, NotFound):
                status = self.job(entry.partition("-")[2]).status()
                if entry != _entry(status.id, status.created):  # left by a repeat of its submission
                    continue
                if len(statuses) == limit:
                    return JobPage(jobs=statuses, next=_entry(statuses[-1].id, statuses[-1].created))
                statuses.append(status.model_copy(update={"curve": []}))
        return JobPage(jobs=statuses)

    def unfinished(self) -> list[Job]:
        """The jobs that are waiting or running. One with a damaged record is an error, and not left out."""
        jobs = (self.job(id) for _, id, _ in self._unfinished())
        return [job for job in jobs if job.exists() and job.result() is None]

    def using(self, dataset: str) -> list[Job]:
        return [job for job in self.unfinished() if job.spec.dataset == dataset]

    def unfinished_for(self, model: str | None = None) -> list[Job]:
        """The waiting and running jobs of one name or of all, oldest first, less any that is damaged."""
        jobs = []
        for _, id, name in self._unfinished():
            with suppress(BrokenBundle, NotFound):
                if model in (None, name) and (job := self.job(id)).spec and job.result() is None:
                    jobs.append(job)
        return jobs

    def is_taken(self, model: str) -> bool:
        """Whether a name has an unfinished job or a version."""
        return bool(self.unfinished_for(model) or self._store.versions(model))

    def due(self) -> list[str]:
        """The jobs that need a worker now, oldest first. Clears away the entries of those that have ended.

        A name's jobs take turns, so that each starts from the version that the one before it left.
        """
        due, taken = [], set()
        for entry, id, model in self._unfinished():
            if model in taken:
                continue
            try:
                status = self.job(id).status()
            except NotFound:
                if entry < _entry(id, now() - _SUBMISSION):
                    self._unlist(entry)
                continue
            except BrokenBundle:  # asking for that job gives the fix; the others must go on
                continue
            if status.finished:
                self.job(id).tidy()  # whoever ended it may have died before it could
                self._objects.erase(f"unfinished/{entry}")
                continue
            taken.add(model)
            if status.status == "queued":
                due.append(id)
        return due

    @contextmanager
    def cancelling(self, model: str) -> Iterator[None]:
        """Cancel the jobs of a name that is deleted inside the block."""
        jobs = self.unfinished_for(model)
        for job in reversed(jobs):  # the last first, so that none gets its turn
            with suppress(Unavailable):  # the deletion may be what frees the space
                job.stop()
        yield
        for job in jobs:
            job.stop()
            with suppress(Unavailable):  # one that had committed finds the deletion by itself, too
                job.finish(JobResult(status="cancelled"))
        self.forget_unneeded(lambda spec: spec.model == model)

    def forget_unneeded(self, among: Callable[[Spec], bool]) -> None:
        """Erase the ended jobs that have neither a data set nor a version left, as they may quote cells."""
        for entry in self._objects.children("submitted"):
            with suppress(BrokenBundle, InvalidOption, NotFound):
                job = self.job(entry.partition("-")[2])
                if not among(job.spec) or (result := job.result()) is None:
                    continue
                has_data = self._objects.children(f"datasets/{job.spec.dataset}")
                if not has_data and result.version not in self._store.versions(job.spec.model):
                    self.forget(job.id)

    def forget(self, id: str) -> None:
        """Erase a job that has ended, which frees its idempotency key."""
        job, entry = self.job(id), None
        with suppress(BrokenBundle, NotFound):
            entry, key = _entry(id, job.spec.created), f"idempotency/{job.spec.key}"
            job.tidy()
            if self._objects.get(key) == id.encode():
                self._objects.discard(key)
        # With its spec and no result, what is left after an interruption would look like a waiting job.
        self._objects.discard(f"jobs/{id}/spec")
        self._objects.erase(f"jobs/{id}")
        if entry:
            self._unlist(entry)

    def _id_for(self, digest: str | None, model: str) -> str:
        """A new id, as versions keep their job's for good. All who send one key at once get the same."""
        id, key = uuid.uuid4().hex[:_ID_LENGTH], f"idempotency/{digest}"
        while digest and not self._objects.create(key, id.encode()):
            if (standing := self._objects.get(key)) is None:
                continue
            id = standing.decode() or digest  # a power cut can leave the record empty
            # The key has outlived its job, as when damaged records are erased.
            while self._store.made_by(id, model) and not self.job(id).exists():
                self._objects.put(key, (id := _hashed(id)).encode())
            break
        return id

    def _list(self, entry: str, job: Job, spec: Spec) -> None:
        """Write a job's entries. A first training looks for rivals after that, so two never both miss."""
        deadline = time.monotonic() + _SUBMITTING
        while True:
            self._objects.put(f"unfinished/{entry}/{spec.model}", b"")
            if not spec.new:
                break
            rivals = [self.job(id) for _, id, name in self._unfinished() if name == spec.model]
            rivals = [rival for rival in rivals if rival.id != job.id and rival.result() is None]
            is_taken = any(rival.exists() for rival in rivals) or self._store.versions(spec.model)
            if is_taken and not job.exists():
                raise name_taken(spec.model)
            if is_taken or not rivals or time.monotonic() > deadline:
                break
            self._unlist(entry)  # both step back, and one comes again sooner
            time.sleep(random.uniform(0, 0.1))
        self._objects.put(f"submitted/{entry}", b"")

    def _unfinished(self) -> Iterator[tuple[str, str, str]]:
        """Each entry, with its job's id and model."""
        for key in self._objects.keys("unfinished"):
            if found := re.fullmatch(r"unfinished/(\w+-(\w+))/(.+)", key):
                yield found[1], found[2], found[3]

    def _unlist(self, entry: str) -> None:
        self._objects.erase(f"unfinished/{entry}")
        self._objects.discard(f"submitted/{entry}")


def name_taken(model: str) -> Conflict:
    """The refusal of a first training under a name that is in use."""
    return Conflict(f"There is a model of that name, '{model}'; choose another name, or retrain that model.")


def _spec(request: JobRequest, digest: str | None = None, backbones: Sequence[str] = ()) -> Spec:
    asked = request.model_dump(include={"model", "dataset", "new", "planned_on"})
    return Spec(**asked, settings=request.settings(), key=digest, backbones=list(backbones))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_ID_LENGTH]


def _entry(id: str, arrival: datetime) -> str:
    return f"{arrival:%Y%m%dT%H%M%S%f}-{id}"
