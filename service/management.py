"""Managing models, for REST and gRPC alike. A change is in force in this process when its call returns."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..api.errors import BrokenBundle, NotFound
from ..api.names import validate_name
from ..models.drift import Drift
from .core import Core
from .logs import event
from .reports import Reports


class Management:
    def __init__(self, core: Core) -> None:
        self._registry, self._store, self._drift = core.registry, core.store, core.drift
        self._reports = Reports(core.store, core.settings.job_limits)

    async def models(self) -> dict[str, list[dict[str, Any]]]:
        """The stored `models`, and the names whose first version is in `training`."""
        # The jobs come first, so that a name whose job ends meanwhile is in one of the lists.
        training = await asyncio.to_thread(self._training)
        entries, broken = await asyncio.to_thread(self._store.overview), self._registry.broken
        models = [_with_fault(entry, broken) for entry in entries]
        stored = {entry["name"] for entry in models}
        return {"models": models, "training": [entry for entry in training if entry["name"] not in stored]}

    async def model(self, model: str) -> dict[str, Any]:
        return _with_fault(await asyncio.to_thread(self._store.describe, model), self._registry.broken)

    async def drift(self, model: str) -> Drift:
        return await self._drift.report((await self._registry.get(model)).engine)

    async def report(self, model: str) -> bytes:
        return await self._reports.page(model)

    async def promote(self, name: str, version: int) -> dict[str, Any]:
        return await self._switched(name, await asyncio.to_thread(self._store.promote, name, version))

    async def rollback(self, name: str, from_version: int | None) -> dict[str, Any]:
        return await self._switched(name, await asyncio.to_thread(self._store.rollback, name, from_version))

    async def delete(self, name: str) -> None:
        await asyncio.to_thread(self._store.delete, validate_name(name))
        self._reports.forget(name)
        await self._registry.refresh(name)
        event("model_deleted", f"Deleted {name}.", model=name)

    async def _switched(self, name: str, version: int) -> dict[str, Any]:
        await self._registry.refresh(name)
        event("model_promoted", f"{name} now serves version {version}.", model=name, version=version)
        return await self.model(f"{name}@{version}")

    def _training(self) -> list[dict[str, Any]]:
        """Each name's oldest unfinished job."""
        entries: dict[str, dict[str, Any]] = {}
        for job in self._store.jobs.unfinished_for():
            with suppress(BrokenBundle, NotFound):
                if (name := job.spec.model) not in entries:
                    entries[name] = {"name": name, "job": job.id, "status": job.status().status}
        return list(entries.values())


def _with_fault(entry: dict[str, Any], broken: Mapping[str, str]) -> dict[str, Any]:
    fault = broken.get(entry["name"])
    return entry | {"error": fault} if fault and entry.get("promoted") else entry
