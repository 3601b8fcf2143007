"""`python -m latentry.training.job`: one attempt at a job, as the child of a service or a worker."""

import time
import traceback
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from ..api.errors import LatentryError, TooLarge, Unavailable
from ..jobs import Job, JobIndex, JobProgress, JobResult, name_taken
from ..jobs.checkpoint import JobCheckpoint
from ..jobs.watchdog import ParentWatchdog
from ..models.datasets import Datasets
from ..models.planning import check_plan_unchanged
from ..models.recipe import DeviceChoice, Recipe
from ..models.store import Store
from ..models.store.repository import ModelDeleted

_DATA = Path("dataset")  # what messages call the file, in place of a path on the worker
# Where each stage begins and ends within the whole job.
_STAGES = {
    "encode": (0, 0.05),
    "fit": (0.05, 0.85),
    "heads": (0.85, 0.9),
    "export": (0.9, 0.99),
    "publish": (0.99, 0.99),
}
_INTERVAL = 0.1  # seconds between reports within a stage
_FIT_SHARE = 0.75  # of the time limit, at most, for a time_limit; reading and export need the rest
_PACE_SECONDS = 20.0  # of a fit, from which its length is estimated
_PACE_MARGIN = 3  # times the time limit that the estimate must reach before the job is failed for it

Tell = Callable[..., None]


class _Reporter:
    """Passes training's progress to the parent, and stops a job that is unwanted or cannot end in time."""

    def __init__(self, tell: Tell, is_wanted: Callable[[], bool], max_seconds: float) -> None:
        self._tell_parent, self._is_wanted, self._max_seconds = tell, is_wanted, max_seconds
        self._reached, self._told_at = JobProgress(stage="start"), 0.0
        self._fraction, self._pace_from = 1.0, (0.0, 0.0, 0.0)

    def note(self, text: str) -> None:
        self._reached.notes.append(text)
        self._tell()

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None:
        if stage == "publish" and not self._is_wanted():
            raise _Unwanted
        if stage == "fit":
            self._check_pace(fraction)
        reached = self._reached
        is_news = stage != reached.stage or time.monotonic() - self._told_at > _INTERVAL
        begin, end = _STAGES.get(stage, (0, 0))
        reached.stage = stage
        reached.progress = max(reached.progress, round(begin + fraction * (end - begin), 4))
        reached.loss = reached.loss if loss is None else loss
        if is_news:
            self._tell()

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

    def _tell(self) -> None:
        self._tell_parent(reached=self._reached.model_dump())
        self._told_at = time.monotonic()


class _Unwanted(Exception):
    """The job was cancelled, or another attempt has taken it over."""


def _train(store: Store, job: Job, order: dict[str, Any], tell: Tell) -> JobResult:
    from .run import run_training  # torch loads for seconds, so the parent must be watched by now

    def commit() -> None:
        if not job.commit():
            job.tidy()
            raise _Unwanted

    spec, since = job.spec, job.start()
    recipe = Recipe.parse(spec.settings)
    if not job.version():
        if spec.new and store.versions(spec.model):  # it was trained by other means while the job waited
            raise name_taken(spec.model)
        if spec.planned_on:
            check_plan_unchanged(store, spec.model, spec.planned_on, recipe)
        Datasets(store).download(spec.dataset, _DATA)
    reporter = _Reporter(tell, lambda: job.wants(order["attempt"]), order["seconds"])
    if (recipe.time_limit or 0) > (most := _FIT_SHARE * order["seconds"]):
        reporter.note(f"The time_limit is cut to {most:,g} seconds, to end within --max-job-seconds.")
        recipe = recipe.model_copy(update={"time_limit": most})
    if recipe.device == "auto":
        recipe = recipe.model_copy(update={"device": order["device"]})
    outcome = run_training(
        _DATA,
        spec.model,
        recipe,
        store,
        progress=reporter,
        job=job.id,
        since=since,
        on_stored=commit,
        checkpoint=JobCheckpoint(store.objects, job, order["attempt"]),
        backbones=spec.backbones,
    )
    return JobResult(
        status="succeeded", version=outcome.version, promoted=outcome.promoted, reason=outcome.reason
    )


def attempt(order: dict[str, Any], tell: Tell) -> None:
    """Make the attempt that a runner has ordered, and `tell` it the progress and then the result."""
    try:
        store = Store(order["store"])
        result = _train(store, JobIndex(store).job(order["job"]), order, tell)
    except _Unwanted:
        return
    except Unavailable as error:
        tell(setback=str(error))
        return
    except ModelDeleted:
        result = JobResult(status="cancelled")
    except LatentryError as error:
        result = JobResult(status="failed", error=str(error))
    except Exception as error:  # the same data and seed would meet it again, so it is not retried
        traceback.print_exc()
        result = JobResult(status="failed", error=_unexpected(error))
    tell(result=result.model_dump())


def _unexpected(error: Exception) -> str:
    # torch has no class of its own for a failed allocation on the CPU.
    if isinstance(error, MemoryError) or any(
        words in str(error) for words in ("allocate memory", "out of memory")
    ):
        return "Training ran out of memory; use less data or a smaller network, or allow it more."
    cause = traceback.format_exception_only(error)[0].partition("\n")[0][:300]
    return f"Training stopped on {cause}; the worker's log has more."


def _obstacle(device: DeviceChoice) -> str | None:
    from .trainer.devices import pick_device

    try:
        pick_device(device)
    except LatentryError as error:
        return str(error)
    return None


def main() -> None:
    """An order with no job comes from a worker that is starting, and asks whether its device can be used."""
    parent = ParentWatchdog()
    if "job" in parent.order:
        attempt(parent.order, parent.tell)
    else:
        parent.tell(obstacle=_obstacle(parent.order["device"]))


if __name__ == "__main__":
    main()
