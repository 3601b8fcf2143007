"""The state of one serving process, which its transports share."""

from pathlib import Path
from typing import Any

from ..data.cores import usable_cores
from ..models.runtime import Runtime
from ..models.store import Store
from .access import Access
from .drift import DriftMonitor
from .executors import Executors
from .health import Health
from .inputs import InputReader
from .metrics import Metrics
from .registry import Registry
from .request import RequestTracker
from .settings import Settings


class Core:
    """Builds and holds the service's components. Several processes pool their state in `shared_folder`."""

    def __init__(self, settings: Settings, shared_folder: Path | None = None) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.store = Store(settings.store)
        cores = max(1, usable_cores() // settings.workers)
        self.runtime = Runtime(settings.device, settings.threads or cores)
        self.health = Health(settings, shared_folder)
        self.registry = Registry(self.store, self.runtime, settings, self.health)
        self.drift = DriftMonitor(lambda: (snapshot["drift"] for snapshot in self.metrics.others()))
        self.metrics: Metrics = Metrics(self._snapshot, shared_folder)
        self.requests = RequestTracker(settings, self.metrics)
        self.executors = Executors()
        self.reader = InputReader(self.executors, settings.max_pixels)

    def _snapshot(self) -> dict[str, Any]:
        loaded = self.registry.versions()
        gauges = {
            "pending_requests": len(self.requests.pending),
            "pending_bytes": self.requests.held_bytes,
            "loaded_models": len(loaded),
            "loaded_model_bytes": sum(model.size for model in loaded),
            "broken_models": len(self.health.status().broken),
        }
        return {"gauges": gauges, "drift": self.drift.snapshot()}
