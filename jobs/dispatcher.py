"""Finds the jobs that need a worker, from the store alone, and passes them on."""

import logging
import threading
from collections.abc import Callable

from ..api.errors import LatentryError
from ..models.store.job_index import JobIndex

log = logging.getLogger("latentry.jobs")

_POLL_SECONDS = 1.0


class Dispatcher:
    """A thread that polls the job index, and calls `send` with the ids of the jobs that are due.

    That one rule covers new jobs, dead workers' jobs, and jobs that Redis has lost.
    """

    def __init__(self, jobs: JobIndex, send: Callable[[list[str]], None]) -> None:
        self._jobs, self._send = jobs, send
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._poll, name="latentry-dispatcher", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Poll now."""
        self._woken.set()

    def stop(self) -> None:
        """End the thread, and wait a few seconds for it."""
        self._stopping.set()
        self.wake()
        self._thread.join(timeout=5)

    def _poll(self) -> None:
        last_error = None
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if due := self._jobs.due():
                    self._send(due)
                last_error = None
            except Exception as error:  # nothing may end this thread, or jobs would wait for ever
                if last_error != str(error):
                    last_error = str(error)
                    log.error("Jobs are waiting: %s", error, exc_info=not isinstance(error, LatentryError))
            self._woken.wait(_POLL_SECONDS)
