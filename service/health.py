"""Which models can answer, and whether the service is ready. Every probe, metric and listing asks here."""

import logging
import os
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from .logs import event
from .settings import Settings


class Severity(IntEnum):
    """How badly a fault affects a model's requests."""

    DEGRADED = 1  # every operation still answers, as when an earlier version serves from memory
    BROKEN = 2  # at least one operation fails
    ABSENT = 3  # a required model is not in the store


class Fault(NamedTuple):
    """What is wrong with a model."""

    severity: Severity
    reason: str


class Status(NamedTuple):
    """The health of the whole service at one moment."""

    unready: str | None  # why it is not ready, in words that name no model
    broken: dict[str, str]  # the reason for each promoted model that has a fault
    failing: dict[str, str]  # the reason for each NAME or NAME@VERSION that cannot answer
    unmet: dict[str, str]  # those of `failing` that are required


class Health:
    """This process's findings about each model. With a `folder`, the serving processes pool theirs there."""

    def __init__(self, settings: Settings, folder: Path | None = None) -> None:
        self.faults: dict[str, Fault] = {}
        self.preloaded = False
        self._models: set[str] = set()  # those that are in the store, with or without a fault
        self._required, self._workers, self._folder = settings.require, settings.workers, folder
        self._all_preloaded, self._shared = False, b""

    def exists(self, model: str) -> bool:
        """Whether `model` was in the store when it was last loaded."""
        return model in self._models

    def record(self, model: str, fault: Fault | None) -> None:
        """Note the latest finding about `model`, and log it if it has changed."""
        before = self.faults.pop(model, None)
        if fault and fault.severity is Severity.ABSENT:
            self._models.discard(model)
        else:
            self._models.add(model)
        if fault:
            self.faults[model] = fault
            if not before or before.reason != fault.reason:
                name = "model_broken" if self.exists(model) else "model_absent"
                event(name, fault.reason, logging.ERROR, model=model)
        elif before:
            event("model_recovered", f"{model} has no fault now.", model=model)
        self.share()

    def forget(self, model: str) -> None:
        """Stop counting `model`, as when it has been deleted."""
        self._models.discard(model)
        self.faults.pop(model, None)
        self.share()

    def share(self) -> None:
        """Leave the findings for the other processes, if they have changed since that last succeeded."""
        if not self._folder:
            return
        content = orjson.dumps({"preloaded": self.preloaded, "faults": self.faults}, default=list)
        if content != self._shared:
            with suppress(OSError):  # a full disk must not fail a load
                file = health_file(self._folder, os.getpid())
                (draft := file.with_suffix(".health-draft")).write_bytes(content)
                draft.replace(file)
                self._shared = content

    def status(self) -> Status:
        """The service's health. A model has the worst fault of any process, as a request may reach any."""
        faults, others = dict(self.faults), self._others()
        for model, (severity, reason) in (entry for other in others for entry in other["faults"].items()):
            if model not in faults or faults[model].severity < severity:
                faults[model] = Fault(Severity(severity), reason)
        # This stays true, so that the replacement of one process does not make the others unready.
        self._all_preloaded |= self.preloaded + sum(other["preloaded"] for other in others) >= self._workers

        broken = {
            model: fault.reason
            for model, fault in faults.items()
            if "@" not in model and fault.severity is not Severity.ABSENT
        }
        failing = {
            model: fault.reason for model, fault in faults.items() if fault.severity >= Severity.BROKEN
        }
        unmet = {model: failing[model] for model in self._required if model in failing}
        unready = None
        if not self._all_preloaded:
            unready = "The service is still loading its models; ask again shortly."
        elif unmet:
            unready = "A required model cannot answer; the log says why."
        elif broken and all(model in failing for model in self._advertised(broken)):
            unready = "Every model is broken; the log says why."
        return Status(unready, broken, failing, unmet)

    def _advertised(self, broken: dict[str, str]) -> list[str]:
        """The promoted and the required models. A version that some request once named does not count."""
        return [*broken, *self._required, *(model for model in self._models if "@" not in model)]

    def _others(self) -> list[dict[str, Any]]:
        others = []
        if self._folder:
            for file in set(self._folder.glob("*.health")) - {health_file(self._folder, os.getpid())}:
                with suppress(FileNotFoundError):  # its process has just ended
                    others.append(orjson.loads(file.read_bytes()))
        return others


def health_file(folder: Path, pid: int) -> Path:
    """Where a serving process leaves its findings. The supervisor removes it when the process ends."""
    return folder / f"{pid}.health"
