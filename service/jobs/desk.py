"""Where REST and gRPC hand in data sets and jobs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...api.names import checked_name
from ...models.catalogue import check_method
from ...models.datasets import Datasets
from ...models.jobs import LEASE, JobRequest, JobStatus, Ledger
from ...models.recipe import DeviceChoice
from ...models.store import Store
from .dispatcher import Dispatcher
from .inspection import inspect
from .runner import Runner, can_train, require_training

__all__ = ["JobDesk", "JobStatus"]


class JobDesk:
    """Every call blocks, and is safe from any thread. Any number of desks may share a store."""

    def __init__(
        self, store: Store, *, redis: str | None = None, device: DeviceChoice = "auto", lease: float = LEASE
    ) -> None:
        self._store, self._redis = store, redis
        self._ledger, self._datasets = Ledger(store), Datasets(store)
        self._runner = Runner(store, device, lease)
        self._dispatcher: Dispatcher | None = None

    def add_dataset(self, path: Path) -> str:
        return self._datasets.add(path, inspect(path))

    def dataset(self, id: str) -> dict[str, Any]:
        return self._datasets.describe(id)

    def submit(self, request: Mapping[str, Any], idempotency_key: str | None = None) -> JobStatus:
        """Accept a job. It is safe once this returns, whether or not Redis or a worker is there."""
        if not self._redis:
            require_training(", or pass --redis and run `latentry worker` where it is installed")
        wanted = JobRequest.parse(request)
        self._check(wanted)
        status = self._ledger.submit(wanted, idempotency_key).status()
        if self._dispatcher:
            self._dispatcher.wake()
        return status

    def status(self, id: str) -> JobStatus:
        return self._ledger.job(id).status()

    def jobs(self) -> list[JobStatus]:
        return self._ledger.statuses()

    def cancel(self, id: str) -> JobStatus:
        return self._ledger.job(id).cancel()

    def start(self) -> None:
        """Begin to pass jobs to Redis or, without it, to run them here."""
        if self._redis:
            from .tickets import Tickets

            self._dispatcher = Dispatcher(self._ledger, Tickets(self._redis).send)
        elif can_train():
            self._dispatcher = Dispatcher(self._ledger, lambda due: self._runner.run(due[0]))

    def stop(self) -> None:
        """A job that is running here is handed back, to start again with the next service."""
        self._runner.stopping.set()
        if self._dispatcher:
            self._dispatcher.stop()

    def _check(self, request: JobRequest) -> None:
        """Refuse now what is sure to fail later."""
        checked_name(request.model)
        self.dataset(request.dataset)
        if request.source:
            self._store.manifest(request.source)
        if request.method:
            check_method(request.method, request.options)
