"""Managing models, for REST and gRPC alike. A change is in force in this process when its call returns."""

import asyncio
from typing import Any

from ..api.names import checked_name
from ..models.drift import Drift
from .core import Core
from .logs import event
from .reports import Reports


class Management:
    def __init__(self, core: Core) -> None:
        self._registry, self._store, self._drift = core.registry, core.store, core.drift
        self._reports = Reports(core.store, core.settings.job_limits)

    async def models(self) -> list[dict[str, Any]]:
        return [self._with_fault(entry) for entry in await asyncio.to_thread(self._store.overview)]

    async def model(self, model: str) -> dict[str, Any]:
        return self._with_fault(await asyncio.to_thread(self._store.describe, model))

    async def drift(self, model: str) -> Drift:
        return await self._drift.report((await self._registry.get(model)).engine)

    async def report(self, model: str) -> bytes:
        return await self._reports.page(model)

    async def promote(self, name: str, version: int) -> dict[str, Any]:
        return await self._switched(name, await asyncio.to_thread(self._store.promote, name, version))

    async def rollback(self, name: str) -> dict[str, Any]:
        return await self._switched(name, await asyncio.to_thread(self._store.rollback, name))

    async def delete(self, name: str) -> None:
        await asyncio.to_thread(self._store.delete, checked_name(name))
        self._reports.forget(name)
        await self._registry.refresh(name)
        event("model_deleted", f"Deleted {name}.", model=name)

    async def _switched(self, name: str, version: int) -> dict[str, Any]:
        await self._registry.refresh(name)
        event("model_promoted", f"{name} now serves version {version}.", model=name, version=version)
        return await self.model(f"{name}@{version}")

    def _with_fault(self, entry: dict[str, Any]) -> dict[str, Any]:
        fault = self._registry.broken.get(entry["name"])
        return entry | {"error": fault} if fault and entry.get("promoted") else entry
