"""Runs one attempt at a job. Both dispatchers end here."""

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
from . import LEASE, Attempt, Job, JobIndex, JobProgress, JobResult
from .processes import DEFAULT_LIMITS, ProcessLimits, ask, child_process

log = logging.getLogger("latentry.jobs")

_TRAINING = "latentry.training.job"
_HEARTBEAT = 0.5  # seconds; a cancel is noticed as often
_WATCH = 2.0  # seconds
_PATIENCE = 300.0  # seconds with no news from a training process, after which it counts as hung


def require_device(device: DeviceChoice) -> None:
    """Only torch can tell whether it has CUDA, and it is loaded in no process that stays."""
    if device == "cuda" and (
        obstacle := ask(_TRAINING, "looked for a GPU", DEFAULT_LIMITS, device=device)["obstacle"]
    ):
        raise SetupError(obstacle)


class _Report:
    """What the training process has told so far."""

    def __init__(self) -> None:
        self.reached = JobProgress(stage="start")
        self.result: JobResult | None = None
        self.setback: str | None = None  # a failure that may pass, such as a store that is away
        self.hang: str | None = None
        self._told_at = time.monotonic()

    @property
    def silence(self) -> float:
        return time.monotonic() - self._told_at

    def follow(self, told: Iterable[dict[str, Any]]) -> None:
        for message in told:
            self._told_at = time.monotonic()
            if "reached" in message:
                self.reached = JobProgress(**message["reached"]).after(self.reached)
            else:
                self.result = JobResult(**message["result"]) if "result" in message else None
                self.setback = message.get("setback")
                return


class Runner:
    """Claims a job, trains in a child process, and keeps the lease meanwhile.

    The heartbeat comes from this process and not the child, which a busy machine may starve.
    """

    def __init__(
        self,
        store: Store,
        device: DeviceChoice = "auto",
        lease: float = LEASE,
        limits: ProcessLimits = DEFAULT_LIMITS,
        patience: float = _PATIENCE,
    ) -> None:
        self.stopping = threading.Event()
        """Set it to hand the job in progress back, and take no other."""
        self._store, self._device, self._lease, self._patience = store, device, lease, patience
        self._limits = limits

    def run(self, id: str) -> None:
        """Make one attempt, unless the job has ended or is another worker's. Safe to call twice."""
        try:
            job = JobIndex(self._store).job(id)
            model, worker = job.spec.model, f"{socket.gethostname()}:{os.getpid()}"
            if self._is_silent(job) and (attempt := job.claim(worker, self._lease)):
                log.info("Job %s: training '%s', attempt %d.", id, model, attempt.number)
                log.info("Job %s: %s", id, self._attempt(job, attempt))
        except (LatentryError, OSError) as error:  # the lease runs out, and the job comes due again
            log.error("Job %s: %s", id, error)

    def _is_silent(self, job: Job) -> bool:
        """A lease that has run out may only show that two clocks differ, so its heartbeat is watched."""
        last = job.attempt()
        is_doubtful = last and last.reached.stage and not (last.alive or last.fault)
        watch = min(_WATCH, self._lease / 2) if is_doubtful else 0
        return not self.stopping.wait(watch) and job.attempt() == last

    def _attempt(self, job: Job, attempt: Attempt) -> str:
        """Train, record how it went, and say so."""
        report = _Report()
        order = {
            "store": self._store.objects.location,
            "device": self._device,
            "seconds": self._limits.seconds,
        }
        # A stage that is only very slow gets through in the end, as each attempt is given twice as long.
        patience = self._patience * 2 ** (attempt.deaths - 1)
        with child_process(_TRAINING, self._limits, job=job.id, attempt=attempt.number, **order) as child:
            listener = threading.Thread(target=report.follow, args=[child.messages()], daemon=True)
            listener.start()
            while listener.is_alive() and not self.stopping.is_set() and self._renew(job, attempt, report):
                if report.silence > patience:
                    report.hang = (
                        f"The training process hung, with no progress for {patience:g} seconds in the stage "
                        f"'{report.reached.stage}'; check that machine's GPU, memory and load."
                    )
                    break
                listener.join(min(_HEARTBEAT, self._lease / 4))
            has_ended = not listener.is_alive()  # and was not killed from here
            child.kill()
            listener.join()

        if not job.wants(attempt.number):
            job.tidy()  # a checkpoint or a version may have been on its way
            return "stopped, as it was cancelled or taken over."
        result = report.result
        if has_ended and not (result or report.setback) and (overrun := child.overrun()):
            advice = "ask for less data, a smaller network or fewer epochs, or allow it more"
            result = JobResult(status="failed", error=f"The training process {overrun}; {advice}.")
        if result:
            self._renew(job, attempt, report)
            if result.error:
                job.fail(result.error)
            else:
                job.finish(result)
            return f"{result.status}. {result.error or result.reason or ''}".strip()
        if self.stopping.is_set():
            job.hand_back(attempt)
            return "handed back, for the next worker."
        # A setback gets one lease to pass. A death is retried at once.
        fault = report.setback or report.hang or f"The training process {child.cause_of_death()}"
        job.beat(attempt, report.reached, self._lease if report.setback else 0, fault)
        return fault

    def _renew(self, job: Job, attempt: Attempt, report: _Report) -> bool:
        """Renew the lease. False if the attempt should stop."""
        try:
            if not job.wants(attempt.number):
                return False
            job.beat(attempt, report.reached, self._lease)
        except LatentryError as error:  # no reason to drop the fit: the child asks again before it publishes
            log.warning("Job %s: %s", job.id, error)
        return True
