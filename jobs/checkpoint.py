"""Where an attempt at a job keeps its fit's state, so that the next one need not start over."""

from contextlib import suppress
from importlib.metadata import version

from ..api.errors import Unavailable
from ..models.store.objects import Objects
from .job import Job


class JobCheckpoint:
    """Each attempt writes only its own object, so one that was taken over cannot harm its successor's."""

    def __init__(self, objects: Objects, job: Job, attempt: int) -> None:
        self._objects, self._job, self._attempt = objects, job, attempt

    def load(self) -> bytes | None:
        """What the latest attempt to save anything saved."""
        contents = (self._objects.get(self._key(attempt)) for attempt in range(self._attempt, 0, -1))
        return next(filter(None, contents), None)

    def save(self, content: bytes) -> None:
        with suppress(Unavailable):  # no reason to drop the fit: the store may be back before it ends
            if not self._job.wants(self._attempt):
                return
            self._objects.put(self._key(self._attempt), content)
            self._objects.discard(*map(self._key, range(1, self._attempt)))

    def _key(self, attempt: int) -> str:
        """A fit's state follows the code that made it, so one release never reads another's."""
        return f"{self._job.checkpoints}/{attempt}-{version('latentry')}"
