"""All of a store's jobs, and which of them are waiting for a worker.

    unfinished/TIME-ID/MODEL   an empty entry for each job that has not ended, in order of arrival

Dispatchers list only that folder, so finished jobs cost them nothing.
"""

import hashlib
import time
import uuid
from contextlib import suppress

from ...api.errors import BrokenBundle, Conflict, InvalidOption, NotFound, quoted
from ..store import Store
from .job import Job
from .records import JobRequest, JobStatus, Spec

_ID_LENGTH = 20
_SUBMISSION_NS = 3600 * 10**9  # an entry with no spec after this long is from a submission that died


class Ledger:
    def __init__(self, store: Store) -> None:
        self._objects = store.objects

    def job(self, id: str) -> Job:
        return Job(self._objects, id)

    def submit(self, request: JobRequest, idempotency_key: str | None = None) -> Job:
        """Record a job. A key that was used before gives the job that it made then."""
        seed = idempotency_key.encode(errors="replace") if idempotency_key else uuid.uuid4().bytes
        job = self.job(hashlib.sha256(seed).hexdigest()[:_ID_LENGTH])
        spec = Spec(model=request.model, dataset=request.dataset, settings=request.settings())
        # The entry comes first, so that no crash can leave a job that dispatchers do not see.
        entry = f"unfinished/{time.time_ns()}-{job.id}"
        self._objects.put(f"{entry}/{spec.model}", b"")
        if not job.create(spec):
            self._objects.erase(entry)
            if job.spec.model_dump(exclude={"created"}) != spec.model_dump(exclude={"created"}):
                raise Conflict(
                    f"The idempotency key {quoted(idempotency_key)} belongs to the job {job.id}, which was "
                    "asked for something else; use a new key."
                )
        return job

    def statuses(self) -> list[JobStatus]:
        """Every job, newest first. One that is damaged or half deleted hides no other."""
        statuses = []
        for id in self._objects.children("jobs"):
            with suppress(BrokenBundle, InvalidOption, NotFound):
                statuses.append(self.job(id).status())
        return sorted(statuses, key=lambda status: status.created, reverse=True)

    def is_training(self, model: str) -> bool:
        """Whether a job for that name is waiting or running, or has only just ended."""
        return any(key.endswith(f"/{model}") for key in self._objects.keys("unfinished"))

    def due(self) -> list[str]:
        """The jobs that need a worker now, oldest first. Clears away the entries of those that have ended.

        A name's jobs take turns, so that each starts from the version that the one before it left.
        """
        due, taken = [], set()
        for key in self._objects.keys("unfinished"):
            _, entry, model = key.split("/", 2)
            arrival, _, id = entry.partition("-")
            if model in taken:
                continue
            try:
                status = self.job(id).status()
            except NotFound:
                if time.time_ns() - int(arrival) > _SUBMISSION_NS:
                    self._objects.erase(f"unfinished/{entry}")
                continue
            except BrokenBundle:  # asking for that job gives the fix; the others must go on
                continue
            if status.finished:
                self._objects.erase(f"unfinished/{entry}")
                continue
            taken.add(model)
            if status.status == "queued":
                due.append(id)
        return due
