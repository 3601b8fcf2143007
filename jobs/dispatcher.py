"""Finds the jobs that need a worker, from the store alone, and passes them on."""

import logging
import threading
from collections.abc import Callable

from ..api.errors import LatentryError
from . import JobIndex

log = logging.getLogger("latentry.jobs")

_SWEEP = 1.0  # seconds


class Dispatcher:
    """A thread that sweeps the ledger. New jobs, dead workers' jobs and jobs that Redis lost are one case."""

    def __init__(self, job_index: JobIndex, send: Callable[[list[str]], None]) -> None:
        self._ledger, self._send = job_index, send
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._sweep, name="latentry-dispatcher", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        self._thread.join(timeout=5)

    def _sweep(self) -> None:
        complaint = None
        while not self._stopping.is_set():
            self._woken.clear()
            try:
                if due := self._ledger.due():
                    self._send(due)
                complaint = None
            except Exception as error:  # nothing may end this thread, or jobs would wait for ever
                if complaint != str(error):
                    complaint = str(error)
                    log.error("Jobs are waiting: %s", error, exc_info=not isinstance(error, LatentryError))
            self._woken.wait(_SWEEP)
