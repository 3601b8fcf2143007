"""Runs one attempt at a job, for the service or for a worker."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterable
from typing import Any

from ..api.errors import LatentryError, SetupError
from ..models.recipe import DeviceChoice
from ..models.store import Store
from ..models.store.job import LEASE_SECONDS, Attempt, Job, JobProgress, JobResult
from .processes import DEFAULT_LIMITS, ProcessLimits, child_process, run_child

log = logging.getLogger("latentry.jobs")

_TRAINING = "latentry.training.job"
_HEARTBEAT_SECONDS = 0.5  # a cancel is noticed as often
_WATCH_SECONDS = 2.0  # how long an expired attempt is watched for a heartbeat
_HANG_SECONDS = 300.0  # a training process that sends nothing for this long counts as hung


class _ChildState:
    """What the training process has reported so far."""

    def __init__(self) -> None:
        self.reached = JobProgress(stage="start")
        self.result: JobResult | None = None
        self.transient_error: str | None = None  # a failure that may pass, such as an unreachable store
        self.hang: str | None = None
        self._last_message_at = time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_message_at

    def follow(self, messages: Iterable[dict[str, Any]]) -> None:
        """Take in the process's messages, until its last or until it ends."""
        for message in messages:
            self._last_message_at = time.monotonic()
            if "reached" in message:
                self.reached = JobProgress(**message["reached"]).extend_curve(self.reached)
            else:
                self.result = JobResult(**message["result"]) if "result" in message else None
                self.transient_error = message.get("transient_error")
                return


class Runner:
    """Claims a job, trains in a child process, and keeps the lease meanwhile.

    The heartbeat comes from this process and not the child, which a busy machine may starve.
    """

    def __init__(
        self,
        store: Store,
        device: DeviceChoice = "auto",
        lease: float = LEASE_SECONDS,
        limits: ProcessLimits = DEFAULT_LIMITS,
        hang_seconds: float = _HANG_SECONDS,
    ) -> None:
        self.stopping = threading.Event()
        """Set it to release the running job, and take no other."""
        self.store, self._device, self._lease, self._hang_seconds = store, device, lease, hang_seconds
        self._limits = limits

    def require_device(self) -> None:
        """Raise `SetupError` if cuda is asked for and unusable. A child checks, as only torch can tell."""
        if self._device == "cuda" and (
            error := run_child(_TRAINING, "looked for a GPU", DEFAULT_LIMITS, device="cuda")["error"]
        ):
            raise SetupError(error)

    def run(self, id: str) -> None:
        """Make one attempt, unless the job has ended or is another worker's. Safe to call twice."""
        try:
            job = self.store.jobs.job(id)
            model, worker = job.spec.model, f"{socket.gethostname()}:{os.getpid()}"
            if self._is_silent(job) and (attempt := job.claim(worker, self._lease)):
                log.info("Job %s: training '%s', attempt %d.", id, model, attempt.number)
                log.info("Job %s: %s", id, self._run_attempt(job, attempt))
        except (LatentryError, OSError) as error:  # the lease runs out, and the job comes due again
            log.error("Job %s: %s", id, error)

    def _is_silent(self, job: Job) -> bool:
        """Whether the last attempt sends no more heartbeats. An expired lease may only be clock skew."""
        last = job.attempt()
        is_doubtful = last and last.reached.stage and not (last.alive or last.fault)
        watch = min(_WATCH_SECONDS, self._lease / 2) if is_doubtful else 0
        return not self.stopping.wait(watch) and job.attempt() == last

    def _run_attempt(self, job: Job, attempt: Attempt) -> str:
        """Train in a child process, record the outcome, and return a line for the log."""
        state = _ChildState()
        arguments = {
            "store": self.store.objects.location,
            "device": self._device,
            "seconds": self._limits.seconds,
        }
        # A stage that is only very slow gets through in the end, as each attempt is given twice as long.
        hang_seconds = self._hang_seconds * 2 ** (attempt.deaths - 1)
        with child_process(_TRAINING, self._limits, job=job.id, attempt=attempt.number, **arguments) as child:
            listener = threading.Thread(target=state.follow, args=[child.messages()], daemon=True)
            listener.start()
            while listener.is_alive() and not self.stopping.is_set() and self._renew(job, attempt, state):
                if state.silent_seconds > hang_seconds:
                    state.hang = (
                        f"The training process hung, with no progress for {hang_seconds:g} seconds in the "
                        f"stage '{state.reached.stage}'; check that machine's GPU, memory and load."
                    )
                    break
                listener.join(min(_HEARTBEAT_SECONDS, self._lease / 4))
            has_ended = not listener.is_alive()  # and was not killed from here
            child.kill()
            listener.join()

        if not job.should_continue(attempt.number):
            job.clean_up()  # a checkpoint or a version may have been on its way
            return "stopped, as it was cancelled or taken over."
        result = state.result
        if has_ended and not (result or state.transient_error) and (exceeded := child.exceeded_limit()):
            advice = "ask for less data, a smaller network or fewer epochs, or allow it more"
            result = JobResult(status="failed", error=f"The training process {exceeded}; {advice}.")
        if result:
            self._renew(job, attempt, state)
            if result.error:
                job.fail(result.error)
            else:
                job.finish(result)
            return f"{result.status}. {result.error or result.reason or ''}".strip()
        if self.stopping.is_set():
            job.release(attempt)
            return "handed back, for the next worker."
        # A transient error gets one lease to pass. A crash is retried at once.
        fault = state.transient_error or state.hang or f"The training process {child.exit_reason()}"
        job.heartbeat(attempt, state.reached, self._lease if state.transient_error else 0, fault)
        return fault

    def _renew(self, job: Job, attempt: Attempt, state: _ChildState) -> bool:
        """Renew the lease. False if the attempt should stop."""
        try:
            if not job.should_continue(attempt.number):
                return False
            job.heartbeat(attempt, state.reached, self._lease)
        except LatentryError as error:  # no reason to drop the fit: the child asks again before it publishes
            log.warning("Job %s: %s", job.id, error)
        return True
