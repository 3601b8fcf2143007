"""`JobService`: what REST and gRPC call for data sets and jobs."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from ..api.errors import Conflict
from ..api.extras import has_extra, require_extra
from ..models.datasets import Datasets
from ..models.recipe import DeviceChoice
from ..models.store import Store
from ..models.store.job import LEASE_SECONDS, JobStatus
from ..models.store.job_index import JobPage, JobRequest, name_taken
from .admission import admit
from .dispatcher import Dispatcher
from .processes import DEFAULT_LIMITS, ProcessLimits
from .runner import Runner
from .uploads import Uploads

PAGE_SIZE = 100  # jobs in a listing, by default

_POLL_SECONDS = 0.25  # between reads of a job that is being followed
_KEEPALIVE_POLLS = 60  # an unchanged status is sent again this often, as proxies drop a silent stream


class JobService:
    """Accepts, lists and cancels jobs, and has them run. Any number of services may share a store.

    Every method that is not async blocks, and is safe from any thread.
    """

    def __init__(
        self,
        store: Store,
        *,
        redis: str | None = None,
        device: DeviceChoice = "auto",
        lease: float = LEASE_SECONDS,
        backbones: Sequence[str] = (),
        limits: ProcessLimits = DEFAULT_LIMITS,
    ) -> None:
        self.store, self._redis, self.backbones = store, redis, backbones
        self._jobs, self._datasets = store.jobs, Datasets(store)
        self._runner = Runner(store, device, lease, limits)
        self.uploads = Uploads(store, limits)
        self._dispatcher: Dispatcher | None = None

    def dataset(self, id: str) -> dict[str, Any]:
        """A data set's record."""
        return self._datasets.describe(id)

    def delete_dataset(self, id: str) -> None:
        """Erase a data set that no unfinished job needs, and the job records that are then unneeded."""
        self._datasets.describe(id)
        if users := self._jobs.using_dataset(id):
            raise Conflict(f"The job {users[0].id} needs that data set; cancel it, or wait until it ends.")
        self._datasets.erase(id)
        self._jobs.erase_unneeded(lambda spec: spec.dataset == id)

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> JobStatus:
        """Accept a job. It is durable once this returns, whether or not Redis or a worker is there."""
        if not self._redis:
            otherwise = ", or pass --redis and run `latentry worker` where it is installed"
            require_extra("train", "Training", otherwise)
        parsed = JobRequest.parse(request)
        if repeated := self._jobs.find_repeat(parsed, idempotency_key):  # it may no longer pass admission
            return repeated.status()
        if parsed.new and self._jobs.is_taken(parsed.model):
            raise name_taken(parsed.model)  # checked first, or admission would judge it as a retrain
        admit(parsed, self.store, self.backbones)
        if not parsed.file_name:  # fixed now, as the same file may come again under another name
            parsed = parsed.model_copy(update={"file_name": self.dataset(parsed.dataset)["file_name"]})
        status = self._jobs.submit(parsed, idempotency_key, self.backbones).status()
        if self._dispatcher:
            self._dispatcher.wake()
        return status

    def status(self, id: str) -> JobStatus:
        """A job's current status."""
        return self._jobs.job(id).status()

    async def follow(self, status: JobStatus) -> AsyncIterator[JobStatus]:
        """Yield `status` and then each change to it, until the job ends or this service stops."""
        yield status
        unchanged = 0
        while not status.finished and not self._runner.stopping.is_set():
            await asyncio.sleep(_POLL_SECONDS)
            before, status = status, await asyncio.to_thread(self.status, status.id)
            unchanged = unchanged + 1 if status == before else 0
            if unchanged % _KEEPALIVE_POLLS == 0:
                yield status

    def page(self, limit: int = PAGE_SIZE, before: str | None = None) -> JobPage:
        """Up to `limit` jobs, newest first."""
        return self._jobs.page(limit, before)

    def cancel(self, id: str) -> JobStatus:
        """Cancel a job, or raise `Conflict` if it is too late."""
        return self._jobs.job(id).cancel()

    def start(self) -> None:
        """Begin to pass jobs to Redis or, without it, to run them here."""
        if self._redis:
            from .worker import JobQueue

            self._dispatcher = Dispatcher(self._jobs, JobQueue(self._redis).send)
        elif has_extra("train"):
            self._dispatcher = Dispatcher(self._jobs, lambda due: self._runner.run(due[0]))

    def stop(self) -> None:
        """Stop dispatching. A job that is running here is released, for the next service to take."""
        self._runner.stopping.set()
        if self._dispatcher:
            self._dispatcher.stop()
