"""The service's reports. A child process draws each, since matplotlib holds the GIL for seconds."""

import asyncio

from ..api.errors import BrokenBundle, InvalidInput, NotFound, Overloaded, Unavailable
from ..jobs.processes import ProcessLimits, run_child_async
from ..models.store import Store

_REPORTING = "latentry.reports.child"
_MOST_WAITING = 8
_MOST_KEPT = 16  # of at most 10 MB each
_FAULTS = {fault.code: fault for fault in (BrokenBundle, InvalidInput, NotFound)}


class Reports:
    """Makes one report at a time, and keeps the latest few. Those who ask for the same one share it."""

    def __init__(self, store: Store, limits: ProcessLimits) -> None:
        self._store, self._limits = store, limits
        self._turn = asyncio.Lock()
        self._pages: dict[tuple[str, str, bool], asyncio.Task[bytes]] = {}  # the last asked for comes last

    async def page(self, model: str) -> bytes:
        manifest = await asyncio.to_thread(self._store.manifest, model)
        # A version never changes, but for the gate's verdict, which comes a moment after it.
        is_judged = await asyncio.to_thread(self._store.verdict, manifest) is not None
        key = manifest.name, manifest.bundle, is_judged
        task = self._pages.pop(key, None)
        if task is None or (task.done() and task.exception()):
            self._make_room()
            task = asyncio.create_task(self._made(manifest.reference))
        self._pages[key] = task
        return await asyncio.shield(task)

    def forget(self, name: str) -> None:
        self._pages = {key: task for key, task in self._pages.items() if key[0] != name}

    def _make_room(self) -> None:
        made = [key for key, task in self._pages.items() if task.done()]
        if len(self._pages) - len(made) >= _MOST_WAITING:
            raise Overloaded(f"{_MOST_WAITING} other reports are waiting to be made; ask again in a minute.")
        if len(self._pages) >= _MOST_KEPT:
            del self._pages[made[0]]

    async def _made(self, reference: str) -> bytes:
        order = {"store": self._store.objects.location, "model": reference}
        async with self._turn:
            answer = await run_child_async(_REPORTING, "made the report", self._limits, **order)
        if "error" in answer:
            raise _FAULTS.get(answer["code"], Unavailable)(answer["error"])
        return answer["page"].encode()
