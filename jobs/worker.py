"""Jobs over Redis: the RQ queue that services fill, and `latentry worker`, which runs one job at a time.

A message on the queue only names a job, so losing or duplicating one does no harm.
"""

import logging
import signal
import threading
import uuid
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue, SimpleWorker
from rq.exceptions import StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer

from ..api.errors import InvalidOption, Unavailable
from ..api.extras import require_extra
from .dispatcher import Dispatcher
from .processes import erase_abandoned
from .runner import Runner

log = logging.getLogger("latentry.jobs")

QUEUE = "latentry"

_TIMEOUT_SECONDS = 3.0


class JobQueue:
    """The sending end of the queue."""

    def __init__(self, url: str) -> None:
        self._queue = Queue(QUEUE, connection=_connect(url), serializer=JSONSerializer)

    def send(self, jobs: list[str]) -> None:
        """Queue a message for each of these jobs that has none waiting."""
        try:
            waiting = {message.partition("_")[0] for message in self._queue.get_job_ids()}
            for job in jobs:
                if job not in waiting:
                    self._queue.enqueue_call(
                        "train",
                        args=[job],
                        job_id=f"{job}_{uuid.uuid4().hex[:8]}",
                        timeout=-1,
                        result_ttl=0,
                        failure_ttl=7 * 24 * 3600,
                    )
        except RedisError as error:
            # After a failover, an open connection would go on reaching the server that is now read-only.
            self._queue.connection.connection_pool.disconnect()
            raise _unavailable(error) from None


def run_worker(runner: Runner, redis_url: str) -> None:
    """Work until SIGTERM or SIGINT, which releases a running job. Call it on the main thread."""
    store = runner.store
    store.objects.refuse_newer()
    require_extra("train", "A worker")
    runner.require_device()
    connection = _connect(redis_url)
    try:
        _connect(redis_url).ping()  # on a client of its own: RQ lengthens the timeout of new connections only
    except RedisError as error:
        raise _unavailable(error) from None

    erase_abandoned()
    # Workers dispatch too, so that they recover each other's jobs while no service is up.
    dispatcher = Dispatcher(store.jobs, JobQueue(redis_url).send)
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
    """An RQ worker that passes each message to a `Runner`.

    It does not fork, as the runner trains in a child process. It needs no lease of RQ's, as the job's lease
    is in the store.
    """

    max_connection_wait_time = 5.0

    def __init__(self, runner: Runner, connection: Redis) -> None:
        class Message(Job):
            """An RQ job that can do nothing but run the Latentry job that it names."""

            def perform(self) -> None:
                """Run the job. RQ's own would import and call whichever function the message names."""
                runner.run(self.args[0])

            def restore(self, raw_data: dict[bytes, bytes]) -> Any:
                """Load the message without its callbacks and webhooks, which RQ would call."""
                kept = (name for name in raw_data if b"callback" not in name and b"webhook" not in name)
                return super().restore({name: raw_data[name] for name in kept})

        self._runner = runner
        # With this TTL an idle worker asks again every 15 s, which is how it notices a silent Redis.
        super().__init__(
            [QUEUE], connection=connection, serializer=JSONSerializer, job_class=Message, worker_ttl=30
        )

    def perform_job(self, job: Job, queue: Queue, execution: Execution) -> bool:
        """Add the heartbeats that only RQ's forking worker sends, or RQ takes a long job for abandoned."""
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
        """Release the job. RQ's own would wait for it, longer than any container is given to stop."""
        self._runner.stopping.set()

    def subscribe(self) -> None:
        """A cancel comes through the store, so RQ's channel of commands is not listened to."""


def _connect(url: str) -> Redis:
    """A client that fails fast, since the dispatcher's next poll is the retry. It connects on first use."""
    with suppress(ValueError, TypeError):  # their messages can quote a part of the password
        # After a bare '/', '?' or '#', the start of a password would be taken for the host or the port.
        if url.count("@") == urlsplit(url).netloc.count("@"):
            client = Redis.from_url(
                url,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                socket_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 1),
            )
            client.connection_pool.make_connection()  # which refuses an unknown option
            return client
    raise InvalidOption(
        "The Redis URL cannot be read; write redis://[:PASSWORD@]HOST[:PORT][/DB], with any punctuation in "
        "the password percent-encoded."
    )


def _unavailable(error: RedisError) -> Unavailable:
    """The error for a failed call to Redis. It never quotes the URL, which may hold a password."""
    return Unavailable(f"Redis cannot be used ({str(error).rstrip('.')}); check that it runs, and its URL.")
