"""`python -m latentry.training.job`: one attempt at a job, as the child of a service or a worker."""

import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..api.errors import LatentryError, TooLarge, Unavailable
from ..jobs.watchdog import ParentWatchdog
from ..models.datasets import Datasets, open_upload
from ..models.planning import check_plan_unchanged
from ..models.recipe import DeviceChoice, Recipe
from ..models.store import Store
from ..models.store.job import Job, JobProgress, JobResult
from ..models.store.job_index import name_taken
from ..models.store.objects import ObjectStore
from ..models.store.repository import ModelDeleted

_DATA = Path("dataset")  # in the attempt's own folder
# Where each stage begins and ends within the whole job.
_STAGES = {
    "encode": (0, 0.05),
    "fit": (0.05, 0.85),
    "heads": (0.85, 0.9),
    "export": (0.9, 0.99),
    "index": (0.95, 0.99),
    "publish": (0.99, 0.99),
}
_REPORT_SECONDS = 0.1  # between reports within a stage
_FIT_SHARE = 0.75  # of the time limit, at most, for a time_limit; reading and export need the rest
_PACE_SECONDS = 20.0  # of a fit, from which its length is estimated
_PACE_MARGIN = 3  # times the time limit that the estimate must reach before the job is failed for it

Send = Callable[..., None]


class _Reporter:
    """Passes training's progress to the parent, and stops a job that is cancelled or cannot end in time."""

    def __init__(self, send: Send, should_continue: Callable[[], bool], max_seconds: float) -> None:
        self._send, self._should_continue, self._max_seconds = send, should_continue, max_seconds
        self._progress, self._sent_at = JobProgress(stage="start"), 0.0
        self._fraction, self._pace_from = 1.0, (0.0, 0.0, 0.0)

    def note(self, text: str) -> None:
        """Add a note to the job's status."""
        self._progress.notes.append(text)
        self._send_progress()

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None:
        """Report that `fraction` of `stage` is done."""
        if stage == "publish" and not self._should_continue():
            raise _Stopped
        if stage == "fit":
            self._check_pace(fraction)
        reached = self._progress
        is_due = stage != reached.stage or time.monotonic() - self._sent_at > _REPORT_SECONDS
        begin, end = _STAGES.get(stage, (0, 0))
        reached.stage = stage
        reached.progress = max(reached.progress, round(begin + fraction * (end - begin), 4))
        reached.loss = reached.loss if loss is None else loss
        if is_due:
            self._send_progress()

    def _check_pace(self, fraction: float) -> None:
        """Fail now, and not hours later, a fit that is sure to pass the time limit."""
        if fraction < self._fraction or not self._fraction:  # a stage of the fit has taken its first step
            self._pace_from = fraction, time.monotonic(), time.process_time()
        self._fraction, (first, wall, cpu) = fraction, self._pace_from
        # CPU time leaves out the waits on a busy machine, and wall time the gain from several cores.
        spent = min(time.monotonic() - wall, time.process_time() - cpu)
        if spent > _PACE_SECONDS and fraction > first:
            needed = spent * (1 - fraction) / (fraction - first)
            if needed > _PACE_MARGIN * self._max_seconds:
                raise TooLarge(
                    f"The fit would take about {timedelta(seconds=round(needed))}, far past the time limit "
                    f"of {self._max_seconds:,g} seconds (--max-job-seconds); ask for fewer epochs, or give a "
                    "time_limit."
                )

    def _send_progress(self) -> None:
        self._send(reached=self._progress.model_dump())
        self._sent_at = time.monotonic()


class JobCheckpoint:
    """Keeps a fit's state in the store, so that the job's next attempt need not start over.

    Each attempt writes only its own object, so one that was taken over cannot harm its successor's.
    """

    def __init__(self, objects: ObjectStore, job: Job, attempt: int) -> None:
        self._objects, self._job, self._attempt = objects, job, attempt

    def load(self) -> bytes | None:
        """The newest checkpoint of this attempt or an earlier one, if any."""
        contents = (self._objects.get(self._key(attempt)) for attempt in range(self._attempt, 0, -1))
        return next(filter(None, contents), None)

    def save(self, content: bytes) -> None:
        """Store this attempt's checkpoint and erase earlier ones, unless the attempt should stop."""
        with suppress(Unavailable):  # no reason to drop the fit: the store may be back before it ends
            if not self._job.should_continue(self._attempt):
                return
            self._objects.put(self._key(self._attempt), content)
            self._objects.discard(*map(self._key, range(1, self._attempt)))

    def _key(self, attempt: int) -> str:
        """The key includes the release, as only the code that saved a fit's state can read it."""
        return f"{self._job.checkpoints}/{attempt}-{version('latentry')}"


class _Stopped(Exception):
    """The job was cancelled, or another attempt has taken it over."""


def _train(store: Store, job: Job, arguments: dict[str, Any], send: Send) -> JobResult:
    from .run import run_training  # torch loads for seconds, so the parent must be watched by now

    def commit() -> None:
        if not job.commit():
            job.clean_up()
            raise _Stopped

    spec, since = job.spec, job.record_start()
    recipe, data = Recipe.parse(spec.settings), None  # an attempt that finds its version needs no data
    if not job.version():
        if spec.new and store.versions(spec.model):  # it was trained by other means while the job waited
            raise name_taken(spec.model)
        if spec.planned_on:
            check_plan_unchanged(store, spec.model, spec.planned_on, recipe)
        Datasets(store).download(spec.dataset, _DATA)
        data = open_upload(_DATA, spec.file_name)
    reporter = _Reporter(send, lambda: job.should_continue(arguments["attempt"]), arguments["seconds"])
    if (recipe.time_limit or 0) > (most := _FIT_SHARE * arguments["seconds"]):
        reporter.note(f"The time_limit is cut to {most:,g} seconds, to end within --max-job-seconds.")
        recipe = recipe.model_copy(update={"time_limit": most})
    if recipe.device == "auto":
        recipe = recipe.model_copy(update={"device": arguments["device"]})
    outcome = run_training(
        data,
        spec.model,
        recipe,
        store,
        progress=reporter,
        job=job.id,
        since=since,
        on_stored=commit,
        checkpoint=JobCheckpoint(store.objects, job, arguments["attempt"]),
        backbones=spec.backbones,
    )
    return JobResult.success(
        store.manifest(f"{spec.model}@{outcome.version}"), outcome.promoted, outcome.reason
    )


def run_attempt(arguments: dict[str, Any], send: Send) -> None:
    """Make one attempt at a job, and send the runner its progress and then its result."""
    try:
        store = Store(arguments["store"])
        result = _train(store, store.jobs.job(arguments["job"]), arguments, send)
    except _Stopped:
        return
    except Unavailable as error:
        send(transient_error=str(error))
        return
    except ModelDeleted:
        result = JobResult(status="cancelled")
    except LatentryError as error:
        result = JobResult(status="failed", error=str(error))
    except Exception as error:  # the same data and seed would meet it again, so it is not retried
        traceback.print_exc()
        result = JobResult(status="failed", error=_describe_unexpected(error))
    send(result=result.model_dump())


def _describe_unexpected(error: Exception) -> str:
    # torch has no class of its own for a failed allocation on the CPU.
    if isinstance(error, MemoryError) or any(
        words in str(error) for words in ("allocate memory", "out of memory")
    ):
        return "Training ran out of memory; use less data or a smaller network, or allow it more."
    cause = traceback.format_exception_only(error)[0].partition("\n")[0][:300]
    return f"Training stopped on {cause}; the worker's log has more."


def _device_error(device: DeviceChoice) -> str | None:
    from .trainer.devices import pick_device

    try:
        pick_device(device)
    except LatentryError as error:
        return str(error)
    return None


def main() -> None:
    """Run an attempt or, for a starting worker that names no job, check that its device can be used."""
    parent = ParentWatchdog()
    if "job" in parent.arguments:
        run_attempt(parent.arguments, parent.send)
    else:
        parent.send(error=_device_error(parent.arguments["device"]))


if __name__ == "__main__":
    main()
