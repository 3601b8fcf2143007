"""All of a store's jobs, and which of them are waiting for a worker.

    submitted/TIME-ID          an empty entry for each job, in order of arrival
    unfinished/TIME-ID/MODEL   the same for each job that has not ended

Dispatchers list only the second folder, so finished jobs cost them nothing.
"""

import hashlib
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, quoted
from ..store import Store
from .job import Job
from .records import JobPage, JobRequest, JobStatus, Spec, now

_NOT_ASKED = {"created", "backbones"}  # by the caller
_ID_LENGTH = 20
_SUBMISSION = timedelta(hours=1)  # an entry with no spec after this long is from a submission that died


class Ledger:
    def __init__(self, store: Store) -> None:
        self._objects = store.objects

    def job(self, id: str) -> Job:
        return Job(self._objects, id)

    def submit(
        self, request: JobRequest, idempotency_key: str | None = None, backbones: Sequence[str] = ()
    ) -> Job:
        """Record a job. A key that was used before gives the job that it made then."""
        seed = idempotency_key.encode(errors="replace") if idempotency_key else uuid.uuid4().bytes
        job = self.job(hashlib.sha256(seed).hexdigest()[:_ID_LENGTH])
        spec = Spec(
            model=request.model,
            dataset=request.dataset,
            settings=request.settings(),
            backbones=list(backbones),
        )
        # The entries come first, so that no crash can leave a job that is not listed or not run.
        entry = _entry(job.id, spec.created)
        self._objects.put(f"submitted/{entry}", b"")
        self._objects.put(f"unfinished/{entry}/{spec.model}", b"")
        if not job.create(spec):
            if job.spec.created != spec.created:
                self._unlist(entry)
            if job.spec.model_dump(exclude=_NOT_ASKED) != spec.model_dump(exclude=_NOT_ASKED):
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

    def is_training(self, model: str) -> bool:
        """Whether a job for that name is waiting or running, or has only just ended."""
        return any(name == model for _, _, name in self._unfinished())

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

    def forget(self, id: str) -> None:
        """Erase a job that has ended, which frees its idempotency key."""
        job = self.job(id)
        with suppress(BrokenBundle, NotFound):
            self._unlist(_entry(id, job.spec.created))
        # With its spec and no result, what is left after an interruption would look like a waiting job.
        self._objects.discard(f"jobs/{id}/spec")
        self._objects.erase(f"jobs/{id}")

    def _unfinished(self) -> Iterator[tuple[str, str, str]]:
        """Each entry, with its job's id and model."""
        for key in self._objects.keys("unfinished"):
            if found := re.fullmatch(r"unfinished/(\w+-(\w+))/(.+)", key):
                yield found[1], found[2], found[3]

    def _unlist(self, entry: str) -> None:
        self._objects.erase(f"unfinished/{entry}")
        self._objects.discard(f"submitted/{entry}")


def _entry(id: str, arrival: datetime) -> str:
    return f"{arrival:%Y%m%dT%H%M%S%f}-{id}"
