"""The versions in memory, kept in step with the store's promotions."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from time import perf_counter

from ..api.errors import BrokenBundle, LatentryError, NotFound, Unavailable
from ..api.names import Reference
from ..models.engine import Engine
from ..models.manifest import HELD_OUT, HELD_OUT_LABELS, TEACHER, TEACHER_WEIGHTS, WEIGHTS, Manifest
from ..models.runtime import Runtime
from ..models.store import Store
from ..models.store.promotions import Promotion
from .lanes import Lane
from .logs import event
from .settings import Settings

# ONNX Runtime keeps a graph's weights, a packed copy of them, and its own structures.
_BYTES_PER_FILE_BYTE, _BYTES_PER_GRAPH = 2, 2**20


@dataclass(eq=False)
class Served:
    """A version in memory. A request holds on to it, so a swap or an unloading fails none."""

    engine: Engine
    fetched: int = 0  # bytes of files that the engine holds
    lanes: dict[str, Lane] = field(default_factory=dict)
    used: float = field(default_factory=perf_counter)
    steady: bool | None = None  # whether seeded `generate` requests may share a run, once that is known

    @property
    def size(self) -> int:
        return self.fetched + sum(
            _BYTES_PER_FILE_BYTE * size + _BYTES_PER_GRAPH for size in list(self.engine.sizes.values())
        )


class Registry:
    def __init__(self, store: Store, runtime: Runtime, settings: Settings) -> None:
        self.store, self.runtime, self._settings = store, runtime, settings
        self.served: dict[str, Served] = {}  # by NAME or NAME@VERSION
        self.broken: dict[str, str] = {}  # why a name's promoted version cannot be loaded
        self.ready = False
        self._seen: dict[str, Promotion] = {}  # the record that each entry of `served` follows
        self._loading: dict[str, asyncio.Task[Served]] = {}
        self._store_is_away = False

    async def get(self, model: str) -> Served:
        return self.served.get(model) or await self._load_once(model)

    def distinct(self) -> set[Served]:
        return set(self.served.values())

    def require_ready(self) -> None:
        if not self.ready:
            raise Unavailable("The service is still loading its models; ask again shortly.")

    async def preload(self) -> None:
        """Run each promoted model once, or find it broken. A store that is away is waited for."""
        while not self.ready:
            await self._guarded(self._preload())
            await asyncio.sleep(0 if self.ready else self._settings.poll_seconds)

    async def follow(self) -> None:
        """Follow the store's promotions for as long as the service runs."""
        while True:
            await asyncio.sleep(self._settings.poll_seconds)
            await self._guarded(self._poll())

    async def refresh(self, name: str) -> None:
        """Follow a change to `name` now. When this returns, requests get the new version."""
        if pending := [task for model, task in self._loading.items() if Reference.parse(model).name == name]:
            await asyncio.wait(pending)  # they may have read the store before the change
        self.broken.pop(name, None)
        for model in [model for model in self.served if Reference.parse(model).name == name]:
            await self._try(model)

    async def _preload(self) -> None:
        for name in await asyncio.to_thread(self.store.names):
            await self._try(name)
        self.ready = True

    async def _poll(self) -> None:
        models = [*self.served, *self.broken]
        for name in await asyncio.to_thread(
            self._changed, {model: self._seen.get(model) for model in models}
        ):
            await self.refresh(name)
        self._unload(idle_before=perf_counter() - self._settings.idle_seconds)

    def _changed(self, seen: dict[str, Promotion | None]) -> set[str]:
        """A name is asked about once, however many of its versions are loaded."""
        names = set()
        for name, record in {(Reference.parse(model).name, record) for model, record in seen.items()}:
            try:
                latest = self.store.promotion(name, record)
            except BrokenBundle:
                continue
            # Deleting a model leaves a record. No record at all means that the folder is not mounted.
            if latest != record and latest.number:
                names.add(name)
        return names

    async def _guarded(self, step: Awaitable[None]) -> None:
        try:
            await step
            self._store_is_away = False
        except Unavailable as error:
            if not self._store_is_away:
                event("store_away", f"{error} Loaded models go on serving.", logging.WARNING)
            self._store_is_away = True
        except Exception:
            logging.getLogger("latentry").exception("Following the store failed; it is tried again.")

    async def _try(self, model: str) -> None:
        """Load `model`. If its version is broken, the one in memory goes on serving."""
        try:
            await self._load_once(model)
        except NotFound:
            self.served.pop(model, None)
            self._seen.pop(model, None)
        except Unavailable:
            raise
        except LatentryError as error:
            self.broken[model] = str(error)
            event("model_broken", str(error), logging.ERROR, model=model)

    async def _load_once(self, model: str) -> Served:
        """Callers that ask at the same time share one load."""
        if (task := self._loading.get(model)) is None:
            task = self._loading[model] = asyncio.create_task(self._load(model))
            task.add_done_callback(
                lambda done: (self._loading.pop(model), done.cancelled() or done.exception())
            )
        return await asyncio.shield(task)

    async def _load(self, model: str) -> Served:
        record = await asyncio.to_thread(self.store.promotion, Reference.parse(model).name)
        try:
            served = await self._open(model)
        except BrokenBundle:
            self._seen[model] = record  # tried again at the next promotion, not at every poll
            raise
        self.served[model], self._seen[model] = served, record
        self.broken.pop(model, None)
        self._unload(spare=served)
        return served

    async def _open(self, model: str) -> Served:
        manifest = await asyncio.to_thread(self.store.manifest, model)
        for served in self.served.values():
            if served.engine.manifest.bundle == manifest.bundle:
                return served
        files = await asyncio.to_thread(self._fetch, manifest)
        engine = Engine(self.store, manifest, self.runtime, files)
        # The graphs that callers were using are ready before the first of them reaches the new version.
        previous = self.served.get(model)
        in_use = (
            [graph for graph in list(previous.engine.sessions) if graph in manifest.graphs]
            if previous
            else []
        )
        await asyncio.to_thread(_warm, engine, in_use or manifest.operations[:1])
        event("model_loaded", f"Loaded {manifest.reference}.", model=manifest.name, version=manifest.version)
        return Served(engine, sum(map(len, files.values())))

    def _fetch(self, manifest: Manifest) -> dict[str, bytes]:
        """All that serving needs of a version on S3, so that no first call depends on the network."""
        unserved = {WEIGHTS, HELD_OUT, HELD_OUT_LABELS, TEACHER, TEACHER_WEIGHTS}
        files = manifest.checksums.keys() - unserved if self.store.objects.remote else ()
        return {file: self.store.read(manifest, file) for file in files}

    def _unload(self, *, idle_before: float = 0, spare: Served | None = None) -> None:
        """Drop idle versions, and the least recently used for as long as memory is past its limit."""
        by_age = sorted(self.distinct(), key=lambda served: (served is spare, served.used))
        excess = sum(served.size for served in by_age) - self._settings.max_model_bytes
        for served in by_age:
            if served.used >= idle_before and (excess <= 0 or served is by_age[-1]):
                return
            excess -= served.size
            for model in [model for model, held in self.served.items() if held is served]:
                del self.served[model], self._seen[model]


def _warm(engine: Engine, graphs: Iterable[str]) -> None:
    for graph in graphs:
        engine.warm(graph)
