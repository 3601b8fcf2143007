"""Model management for REST and gRPC: listing, promotion, deletion, clusters, drift, reports and maps."""

import asyncio
from contextlib import suppress
from typing import Any, Literal

from ..api.errors import BrokenBundle, InvalidInput, NotFound, Overloaded, Unavailable
from ..api.names import validate_name
from ..data.result import Result
from ..jobs.processes import ProcessLimits, run_child_async
from ..models.clusters import describe_clusters
from ..models.code_map import CodeMap, selected_rows
from ..models.drift import Drift
from ..models.store import Store
from ..models.typical import example_row
from .core import Core
from .logs import event

_REPORT_MODULE = "latentry.reports.child"
_MAX_WAITING = 8
_MAX_CACHED = 16  # of each kind, and of at most about 10 MB each
_REPORT_ERRORS = {error.code: error for error in (BrokenBundle, InvalidInput, NotFound)}


class Management:
    """The management calls on models. A change is in force in this process when its call returns."""

    def __init__(self, core: Core) -> None:
        self._registry, self._store, self._drift = core.registry, core.store, core.drift
        self._health = core.health
        self._reports = _PageCache("report", core.store, core.settings.job_limits)
        self._maps = _PageCache("map", core.store, core.settings.job_limits)

    async def models(self) -> dict[str, list[dict[str, Any]]]:
        """The stored `models`, and the names whose first version is in `training`."""
        # The jobs come first, so that a name whose job ends meanwhile is in one of the lists.
        training = await asyncio.to_thread(self._first_jobs)
        models = self._with_faults(await asyncio.to_thread(self._store.overview))
        stored = {entry["name"] for entry in models}
        return {"models": models, "training": [entry for entry in training if entry["name"] not in stored]}

    async def model(self, model: str) -> dict[str, Any]:
        """Describe NAME or NAME@VERSION."""
        return self._with_faults([await asyncio.to_thread(self._store.describe, model)])[0]

    async def clusters(self, model: str) -> dict[str, Any]:
        """Describe a version's clusters."""
        manifest = await asyncio.to_thread(self._store.manifest, model)
        return await asyncio.to_thread(describe_clusters, self._store, manifest)

    async def example(self, model: str) -> dict[str, Any] | None:
        """An ordinary held-out row of a table's version."""
        return await asyncio.to_thread(example_row, self._store, (await self._registry.get(model)).engine)

    async def drift(self, model: str) -> Drift:
        """Compare a version's recent requests with its training data."""
        return await self._drift.report((await self._registry.get(model)).engine)

    async def report(self, model: str) -> bytes:
        """A version's report, as HTML."""
        return await self._reports.page(model)

    async def map(self, model: str) -> bytes:
        """A version's `CodeMap`, as JSON."""
        return await self._maps.page(model)

    async def map_rows(self, model: str, rows: list[int], *, with_images: bool) -> Result:
        """Some of the rows on a version's map, for a writer."""
        manifest = await asyncio.to_thread(self._store.manifest, model)
        code_map = await asyncio.to_thread(CodeMap.model_validate_json, await self.map(manifest.reference))
        return await asyncio.to_thread(selected_rows, self._store, manifest, code_map, rows, with_images)

    async def promote(self, name: str, version: int) -> dict[str, Any]:
        """Serve `version`, and describe it."""
        return await self._switch_to(name, await asyncio.to_thread(self._store.promote, name, version))

    async def rollback(self, name: str, from_version: int | None) -> dict[str, Any]:
        """Serve the version that was served before, and describe it."""
        return await self._switch_to(name, await asyncio.to_thread(self._store.rollback, name, from_version))

    async def delete(self, name: str) -> None:
        """Erase every version of a model."""
        await asyncio.to_thread(self._store.delete, validate_name(name))
        self._reports.forget(name)
        self._maps.forget(name)
        await self._registry.refresh(name)
        event("model_deleted", f"Deleted {name}.", model=name)

    async def _switch_to(self, name: str, version: int) -> dict[str, Any]:
        await self._registry.refresh(name)
        event("model_promoted", f"{name} now serves version {version}.", model=name, version=version)
        return await self.model(f"{name}@{version}")

    def _first_jobs(self) -> list[dict[str, Any]]:
        """Each name's oldest unfinished job."""
        entries: dict[str, dict[str, Any]] = {}
        for job in self._store.jobs.unfinished_for():
            with suppress(BrokenBundle, NotFound):
                if (name := job.spec.model) not in entries:
                    entries[name] = {"name": name, "job": job.id, "status": job.status().status}
        return list(entries.values())

    def _with_faults(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """`entries`, with an `error` on each promoted one that has a fault."""
        broken = self._health.status().broken
        for entry in entries:
            if entry["name"] in broken and entry.get("promoted"):
                entry["error"] = broken[entry["name"]]
        return entries


class _PageCache:
    """Makes one report or map at a time, in a child process since that holds the GIL, and keeps a few."""

    def __init__(self, kind: Literal["report", "map"], store: Store, limits: ProcessLimits) -> None:
        self._kind, self._store, self._limits = kind, store, limits
        self._rendering = asyncio.Lock()
        self._pages: dict[tuple[str, str, bool], asyncio.Task[bytes]] = {}  # least recently used first

    async def page(self, model: str) -> bytes:
        """A version's page. Requests for the same one share its rendering."""
        manifest = await asyncio.to_thread(self._store.manifest, model)
        # A version never changes, but for the gate's verdict, which comes a moment after it.
        has_verdict = await asyncio.to_thread(self._store.verdict, manifest) is not None
        key = manifest.name, manifest.bundle, has_verdict
        task = self._pages.pop(key, None)
        if task is None or (task.done() and task.exception()):
            self._make_room()
            task = asyncio.create_task(self._render(manifest.reference))
        self._pages[key] = task
        return await asyncio.shield(task)

    def forget(self, name: str) -> None:
        """Drop the pages of a deleted model."""
        self._pages = {key: task for key, task in self._pages.items() if key[0] != name}

    def _make_room(self) -> None:
        made = [key for key, task in self._pages.items() if task.done()]
        if len(self._pages) - len(made) >= _MAX_WAITING:
            raise Overloaded(
                f"{_MAX_WAITING} other {self._kind}s are waiting to be made; ask again in a minute."
            )
        if len(self._pages) >= _MAX_CACHED:
            del self._pages[made[0]]

    async def _render(self, reference: str) -> bytes:
        arguments = {"store": self._store.objects.location, "model": reference, "kind": self._kind}
        async with self._rendering:
            answer = await run_child_async(
                _REPORT_MODULE, f"made the {self._kind}", self._limits, **arguments
            )
        if "error" in answer:
            raise _REPORT_ERRORS.get(answer["code"], Unavailable)(answer["error"])
        return answer["page"].encode()
