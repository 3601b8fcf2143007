"""Where REST and gRPC hand in data sets and jobs."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from ..api.errors import Conflict
from ..models.datasets import Datasets
from ..models.extras import has_extra, require_extra
from ..models.recipe import DeviceChoice
from ..models.store import Store
from . import LEASE, JobIndex, JobPage, JobRequest, JobStatus, name_taken
from .admission import admit
from .dispatcher import Dispatcher
from .processes import DEFAULT_LIMITS, ProcessLimits
from .runner import Runner
from .uploads import Uploads

__all__ = ["JobService", "JobStatus"]

PAGE = 100  # jobs

_POLL = 0.25  # seconds between looks at a job that is being followed
_REPEAT = 60  # looks after which an unchanged status is told again, as proxies drop a silent stream


class JobService:
    """Every plain call blocks, and is safe from any thread. Any number of desks may share a store."""

    def __init__(
        self,
        store: Store,
        *,
        redis: str | None = None,
        device: DeviceChoice = "auto",
        lease: float = LEASE,
        backbones: Sequence[str] = (),
        limits: ProcessLimits = DEFAULT_LIMITS,
    ) -> None:
        self.store, self._redis, self.backbones = store, redis, backbones
        self._ledger, self._datasets = JobIndex(store), Datasets(store)
        self._runner = Runner(store, device, lease, limits)
        self.uploads = Uploads(store, limits)
        self._dispatcher: Dispatcher | None = None

    def dataset(self, id: str) -> dict[str, Any]:
        return self._datasets.describe(id)

    def delete_dataset(self, id: str) -> None:
        self._datasets.describe(id)
        if users := self._ledger.using(id):
            raise Conflict(f"The job {users[0].id} needs that data set; cancel it, or wait until it ends.")
        self._datasets.erase(id)
        self._ledger.forget_unneeded(lambda spec: spec.dataset == id)

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> JobStatus:
        """Accept a job. It is safe once this returns, whether or not Redis or a worker is there."""
        if not self._redis:
            otherwise = ", or pass --redis and run `latentry worker` where it is installed"
            require_extra("train", "Training", otherwise)
        wanted = JobRequest.parse(request)
        if repeated := self._ledger.repeated(wanted, idempotency_key):  # the store may not admit it now
            return repeated.status()
        if wanted.new and self._ledger.is_taken(wanted.model):
            raise name_taken(wanted.model)  # before it is found at fault as a retrain
        admit(wanted, self.store, self.backbones)
        status = self._ledger.submit(wanted, idempotency_key, self.backbones).status()
        if self._dispatcher:
            self._dispatcher.wake()
        return status

    def status(self, id: str) -> JobStatus:
        return self._ledger.job(id).status()

    async def follow(self, status: JobStatus) -> AsyncIterator[JobStatus]:
        """`status`, then each change to it, until the job ends or this desk stops."""
        yield status
        unchanged = 0
        while not status.finished and not self._runner.stopping.is_set():
            await asyncio.sleep(_POLL)
            before, status = status, await asyncio.to_thread(self.status, status.id)
            unchanged = unchanged + 1 if status == before else 0
            if unchanged % _REPEAT == 0:
                yield status

    def page(self, limit: int = PAGE, before: str | None = None) -> JobPage:
        return self._ledger.page(limit, before)

    def cancel(self, id: str) -> JobStatus:
        return self._ledger.job(id).cancel()

    def start(self) -> None:
        """Begin to pass jobs to Redis or, without it, to run them here."""
        if self._redis:
            from .queue import JobQueue

            self._dispatcher = Dispatcher(self._ledger, JobQueue(self._redis).send)
        elif has_extra("train"):
            self._dispatcher = Dispatcher(self._ledger, lambda due: self._runner.run(due[0]))

    def stop(self) -> None:
        """A job that is running here is handed back, to start again with the next service."""
        self._runner.stopping.set()
        if self._dispatcher:
            self._dispatcher.stop()
