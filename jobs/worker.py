"""`latentry worker`: takes tickets from Redis and runs their jobs, one at a time."""

import logging
import signal
import threading
from contextlib import suppress
from typing import Any

from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from ..models.extras import require_extra
from ..models.recipe import DeviceChoice
from ..models.store import Store
from . import LEASE, JobIndex
from .dispatcher import Dispatcher
from .processes import DEFAULT_LIMITS, ProcessLimits, erase_abandoned
from .queue import QUEUE, JobQueue, connect, unreachable
from .runner import Runner, require_device

log = logging.getLogger("latentry.jobs")


def run_worker(
    store: Store,
    redis_url: str,
    device: DeviceChoice = "auto",
    *,
    lease: float = LEASE,
    limits: ProcessLimits = DEFAULT_LIMITS,
) -> None:
    """Work until SIGTERM or SIGINT, which hands a job in progress back. Call it on the main thread."""
    store.objects.refuse_newer()
    require_extra("train", "A worker")
    require_device(device)
    connection = connect(redis_url)
    try:
        connect(redis_url).ping()  # on a client of its own: RQ lengthens the timeout of new connections only
    except RedisError as error:
        raise unreachable(error) from None

    erase_abandoned()
    runner = Runner(store, device, lease, limits)
    # Workers sweep too, so that they recover each other's jobs while no service is up.
    dispatcher = Dispatcher(JobIndex(store), JobQueue(redis_url).send)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log.info("Waiting for jobs on the store %s.", store.objects.url)
    with suppress(KeyboardInterrupt, StopRequested):
        while not runner.stopping.is_set():
            with suppress(RedisError):  # RQ gives up when Redis goes away at the wrong moment
                _Worker(runner, connection).work(logging_level="WARNING")
            connection.connection_pool.disconnect()  # the next may reach another server, after a failover
            runner.stopping.wait(1)
    dispatcher.stop()


class _Worker(SimpleWorker):
    """It does not fork, as the runner's child is the process that can be lost; and it has no lease of RQ's
    to tune, as the job's is in the store."""

    max_connection_wait_time = 5.0

    def __init__(self, runner: Runner, connection: Redis) -> None:
        class Ticket(Job):
            def perform(self) -> None:
                """RQ would import and call whichever function the ticket names."""
                runner.run(self.args[0])

            def restore(self, raw_data: dict[bytes, bytes]) -> Any:
                """So it would any callback, and it would send requests to any webhook."""
                kept = (name for name in raw_data if b"callback" not in name and b"webhook" not in name)
                return super().restore({name: raw_data[name] for name in kept})

        self._runner = runner
        # With this TTL an idle worker asks again every 15 s, which is how it notices a silent Redis.
        super().__init__(
            [QUEUE], connection=connection, serializer=JSONSerializer, job_class=Ticket, worker_ttl=30
        )

    def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
        """With heartbeats, which only RQ's forking worker sends. Without, a long job counts as abandoned."""
        done = threading.Event()

        def beat() -> None:
            while not done.wait(self.job_monitoring_interval):
                with suppress(RedisError):
                    self.maintain_heartbeats(job, execution)

        threading.Thread(target=beat, daemon=True).start()
        try:
            return super().perform_job(job, queue, execution)
        finally:
            done.set()

    def handle_warm_shutdown_request(self) -> None:
        """RQ would wait for the job, for longer than any container is given to stop."""
        self._runner.stopping.set()

    def subscribe(self) -> None:
        """A cancel comes through the store, so RQ's channel of commands is not listened to."""
