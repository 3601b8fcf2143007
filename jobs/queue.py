"""The RQ queue. A ticket on it only names a job, so losing one or doubling one does no harm."""

import uuid
from contextlib import suppress
from urllib.parse import urlsplit

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from ..api.errors import InvalidOption, Unavailable

QUEUE = "latentry"

_TIMEOUT = 3.0  # seconds


def connect(url: str) -> Redis:
    """A client that fails fast, since the dispatcher's next sweep is the retry. It connects on first use."""
    with suppress(ValueError, TypeError):  # their messages can quote a part of the password
        # After a bare '/', '?' or '#', the start of a password would be taken for the host or the port.
        if url.count("@") == urlsplit(url).netloc.count("@"):
            client = Redis.from_url(
                url, socket_connect_timeout=_TIMEOUT, socket_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 1)
            )
            client.connection_pool.make_connection()  # which refuses an unknown option
            return client
    raise InvalidOption(
        "The Redis URL cannot be read; write redis://[:PASSWORD@]HOST[:PORT][/DB], with any punctuation in "
        "the password percent-encoded."
    )


def unreachable(error: RedisError) -> Unavailable:
    """Never built from the URL, which may hold a password."""
    return Unavailable(f"Redis cannot be used ({str(error).rstrip('.')}); check that it runs, and its URL.")


class JobQueue:
    def __init__(self, url: str) -> None:
        self._queue = Queue(QUEUE, connection=connect(url), serializer=JSONSerializer)

    def send(self, jobs: list[str]) -> None:
        """Queue a ticket for each of these jobs that has none waiting."""
        try:
            waiting = {ticket.partition("_")[0] for ticket in self._queue.get_job_ids()}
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
            raise unreachable(error) from None
