"""`python -m latentry.training.job`: one attempt at a job, as the child of a service or a worker."""

import time
import traceback
from pathlib import Path

from ..api.errors import LatentryError, Unavailable
from ..models.datasets import Datasets
from ..models.jobs import Job, Ledger, Progress, Result
from ..models.jobs.checkpoint import JobCheckpoint
from ..models.jobs.lifeline import Lifeline
from ..models.recipe import DeviceChoice, Recipe
from ..models.store import Store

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


class _Reporter:
    """Passes training's progress to the parent, and holds training back from publishing a cancelled job."""

    def __init__(self, parent: Lifeline, job: Job) -> None:
        self._parent, self._job = parent, job
        self._reached, self._told_at = Progress(stage="start"), 0.0

    def note(self, text: str) -> None:
        self._reached.notes.append(text)
        self._tell()

    def update(self, stage: str, fraction: float, loss: float | None = None) -> None:
        if stage == "publish" and not self._job.may_publish(self._parent.order["attempt"]):
            raise _Unwanted
        reached = self._reached
        is_news = stage != reached.stage or time.monotonic() - self._told_at > _INTERVAL
        begin, end = _STAGES.get(stage, (0, 0))
        reached.stage = stage
        reached.progress = max(reached.progress, round(begin + fraction * (end - begin), 4))
        reached.loss = reached.loss if loss is None else loss
        if is_news:
            self._tell()

    def _tell(self) -> None:
        self._parent.tell(reached=self._reached.model_dump())
        self._told_at = time.monotonic()


class _Unwanted(Exception):
    """The job was cancelled, or another attempt has taken it over."""


def _train(parent: Lifeline) -> Result:
    from .run import run_training  # torch loads for seconds, so the parent must be watched by now

    store = Store(parent.order["store"])
    job = Ledger(store).job(parent.order["job"])
    Datasets(store).download(job.spec.dataset, _DATA)
    recipe = Recipe.parse(job.spec.settings)
    if recipe.device == "auto":
        recipe = recipe.model_copy(update={"device": parent.order["device"]})
    outcome = run_training(
        _DATA,
        job.spec.model,
        recipe,
        store,
        progress=_Reporter(parent, job),
        job=job.id,
        checkpoint=JobCheckpoint(store.objects, job, parent.order["attempt"]),
        backbones=job.spec.backbones,
    )
    return Result(
        status="succeeded", version=outcome.version, promoted=outcome.promoted, reason=outcome.reason
    )


def _attempt(parent: Lifeline) -> None:
    try:
        result = _train(parent)
    except _Unwanted:
        return
    except Unavailable as error:
        parent.tell(setback=str(error))
        return
    except LatentryError as error:
        result = Result(status="failed", error=str(error))
    except Exception as error:  # the same data and seed would meet it again, so it is not retried
        traceback.print_exc()
        cause = traceback.format_exception_only(error)[0].partition("\n")[0][:300]
        result = Result(status="failed", error=f"Training stopped on {cause}; the worker's log has more.")
    parent.tell(result=result.model_dump())


def _obstacle(device: DeviceChoice) -> str | None:
    from .descent.devices import pick_device

    try:
        pick_device(device)
    except LatentryError as error:
        return str(error)
    return None


def main() -> None:
    """An order with no job comes from a worker that is starting, and asks whether its device can be used."""
    parent = Lifeline()
    if "job" in parent.order:
        _attempt(parent)
    else:
        parent.tell(obstacle=_obstacle(parent.order["device"]))


if __name__ == "__main__":
    main()
