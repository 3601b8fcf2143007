"""The RQ queue. A ticket on it only names a job, so losing one or doubling one does no harm."""

import uuid

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from ...api.errors import InvalidOption, Unavailable

QUEUE = "latentry"

_TIMEOUT = 3.0  # seconds


def connect(url: str) -> Redis:
    """A client that fails fast, since the dispatcher's next sweep is the retry. It connects on first use."""
    try:
        return Redis.from_url(
            url, socket_connect_timeout=_TIMEOUT, socket_timeout=_TIMEOUT, retry=Retry(NoBackoff(), 1)
        )
    except ValueError:  # its message can quote a part of the password
        raise InvalidOption(
            "The Redis URL cannot be read; write redis://[:PASSWORD@]HOST[:PORT][/DB], with any punctuation "
            "in the password percent-encoded."
        ) from None


def unreachable(error: RedisError) -> Unavailable:
    """Never built from the URL, which may hold a password."""
    return Unavailable(f"Redis cannot be used ({str(error).rstrip('.')}); check that it runs, and its URL.")


class Tickets:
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
            raise unreachable(error) from None
