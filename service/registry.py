"""The model versions in memory, kept in step with the store. Each load's outcome goes to `Health`."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from math import inf
from time import perf_counter

from ..api.errors import BrokenBundle, LatentryError, NotFound, Unavailable
from ..api.names import Reference
from ..models.manifest import Manifest
from ..models.runtime import Runtime
from ..models.store import Store
from ..models.store.index_files import SEGMENTS
from ..models.store.promotions import Promotion
from .batcher import Batcher
from .health import Fault, Health, Severity
from .logs import event
from .monitored_engine import MonitoredEngine, require_store
from .settings import Settings

# ONNX Runtime keeps a graph's weights, a packed copy of them, and its own structures.
_BYTES_PER_FILE_BYTE, _BYTES_PER_GRAPH = 2, 2**20

# A scan of the store, or the reload of a faulty model, is repeated after so many polls. A slow one waits
# longer, so that it takes only this share of the time, but never longer than a minute.
_REPEAT_POLLS, _REPEAT_SHARE, _MAX_REPEAT_SECONDS = 5, 0.02, 60


@dataclass(eq=False)
class LoadedModel:
    """A version in memory. A request holds on to it, so a swap or an unloading fails none."""

    engine: MonitoredEngine
    stamp: object = None  # its files' sizes and times when they were last verified
    batchers: dict[str, Batcher] = field(default_factory=dict)
    last_used: float = field(default_factory=perf_counter)
    refreshing: asyncio.Task[None] | None = None  # the latest look for rows that were added to its index

    @property
    def size(self) -> int:
        """The estimated memory, in bytes."""
        return (
            self.engine.cached_bytes
            + self.engine.index.nbytes
            + sum(_BYTES_PER_FILE_BYTE * size + _BYTES_PER_GRAPH for size in list(self.engine.sizes.values()))
        )

    @property
    def is_ready(self) -> bool:
        """Whether every operation works, as far as is known."""
        return not (fault := self.engine.fault) or fault.severity is Severity.DEGRADED

    def holds(self, manifest: Manifest) -> bool:
        """Whether this is that version. A damaged manifest may name the same bundle, so all is compared."""
        own = self.engine.manifest
        return own.bundle == manifest.bundle and own.model_dump_json() == manifest.model_dump_json()


@dataclass
class _LoadAttempt:
    """What the latest load of a model saw. It is repeated when that changes, or at `retry_at`."""

    record: Promotion | None = None  # None if it could not be read
    folders: tuple[str, ...] = ()  # those of the version, if the store is a folder
    stamp: object = None
    fault: Fault | None = None  # why the version is not in memory
    began: float = field(default_factory=perf_counter)
    pause: float = 0  # seconds from its end to `retry_at`
    retry_at: float = inf


class Registry:
    """Loads, swaps and unloads versions. A `model` is NAME or NAME@VERSION throughout."""

    def __init__(self, store: Store, runtime: Runtime, settings: Settings, health: Health) -> None:
        self.store, self.runtime, self._settings, self._health = store, runtime, settings, health
        self.loaded: dict[str, LoadedModel] = {}
        self._loads: dict[str, _LoadAttempt] = {}  # each stored name, and each version in use or required
        self._loading: dict[str, asyncio.Task[LoadedModel]] = {}
        self._blocked_tasks: set[str] = set()  # the background tasks that last found the store unavailable

    async def get(self, model: str) -> LoadedModel:
        """The version that `model` names, loaded if need be."""
        return self.loaded.get(model) or await self._load_once(model, in_demand=True)

    def versions(self) -> set[LoadedModel]:
        """The versions in memory, each once, however many names it has."""
        return set(self.loaded.values())

    async def require_ready(self, model: str) -> None:
        """Load `model` if need be, and raise unless all of its operations can answer."""
        loaded, failing = await self.get(model), self._health.status().failing
        name = Reference.parse(model).name
        if reason := failing.get(model) or (self.loaded.get(name) is loaded and failing.get(name)):
            raise BrokenBundle(reason)

    async def poll(self) -> None:
        """Follow the promotions and indexes of the models in use, retry faulty ones, and unload idle ones."""
        self._health.share()
        now = perf_counter()
        loads = {
            model: load for model, load in self._loads.items() if model in self.loaded or load.retry_at < inf
        }
        with self._store_guard("poll"):
            changed = await asyncio.to_thread(self._changed_promotions, loads)
            due = [model for model in loads.keys() - changed if loads[model].retry_at <= now]
            for model in [*changed, *due]:
                await self._reload(model)
            self._unload(idle_before=perf_counter() - self._settings.idle_seconds)
            for loaded in self.versions():
                # A large addition takes seconds to load, for which no promotion should wait.
                if loaded.engine.index.is_open and (not loaded.refreshing or loaded.refreshing.done()):
                    loaded.refreshing = asyncio.create_task(self._refresh_index(loaded))

    async def scan_forever(self) -> None:
        """Load each promoted or required model, and then look for the changes that `poll` does not see."""
        pause = 0.0
        while True:
            with self._store_guard("scan"):
                began = perf_counter()
                changed = await self._scan()
                pause = self._pause_after(began, pause)
                for model in changed:
                    await self._reload(model)
                self._health.preloaded = True
                self._health.share()
            await asyncio.sleep(pause if self._health.preloaded else self._settings.poll_seconds)

    async def refresh(self, name: str) -> None:
        """Follow a change to `name` now. When this returns, requests get the new version."""
        if pending := [task for model, task in self._loading.items() if Reference.parse(model).name == name]:
            await asyncio.wait(pending)  # they may have read the store before the change
        for model in [name, *(model for model in self._loads if model.startswith(f"{name}@"))]:
            await self._reload(model)

    # Finding what has changed

    async def _scan(self) -> list[str]:
        """The models that are new, were promoted while not in memory, or whose files have changed."""
        names = await asyncio.to_thread(lambda: {repository.name for repository in self.store.repositories()})
        required = set(self._settings.require)
        unseen = names - required - self._loads.keys()
        new = await asyncio.to_thread(lambda: {name: self._promotion(name, None) for name in unseen})
        for name, record in new.items():
            if record and record.version is None:  # deleted or never promoted, so there is nothing to load
                self._loads.setdefault(name, _LoadAttempt(record))

        loads = dict(self._loads)
        unloaded = {model: load for model, load in loads.items() if model not in self.loaded}
        changed = await asyncio.to_thread(
            lambda: self._changed_promotions(unloaded) | self._changed_files(loads)
        )
        return sorted(changed | ((new.keys() | required) - loads.keys()))

    async def _refresh_index(self, loaded: LoadedModel) -> None:
        with suppress(Unavailable):  # the poll reports an outage
            await asyncio.to_thread(loaded.engine.refresh_index)

    def _promotion(self, name: str, seen: Promotion | None) -> Promotion | None:
        """The latest promotion record, or None if this name's cannot be read."""
        try:
            return self.store.promotion(name, seen)
        except Unavailable:
            require_store(self.store)
        except Exception:  # a load meets the same error, and reports it
            pass
        return None

    def _changed_promotions(self, loads: dict[str, _LoadAttempt]) -> set[str]:
        latest = cache(self._promotion)  # a name is asked about once, however many of its versions are loaded
        return {
            model
            for model, load in loads.items()
            if latest(Reference.parse(model).name, load.record) != load.record
        }

    def _changed_files(self, loads: dict[str, _LoadAttempt]) -> set[str]:
        return {
            model for model, load in loads.items() if load.folders and self._stamp(load.folders) != load.stamp
        }

    def _stamp(self, folders: Iterable[str]) -> object:
        with suppress(Unavailable):  # reading the files tells which is at fault
            footprints = [self.store.objects.footprints(folder) for folder in folders]
            # Adding rows to an index is no reason to verify the version's files again.
            return [{name: own for name, own in each.items() if name != SEGMENTS} for each in footprints]
        return None

    def _pause_after(self, began: float, last_pause: float) -> float:
        """Seconds until work is repeated. Any one run may have been held up, so a pause at most doubles."""
        slow = min((perf_counter() - began) / _REPEAT_SHARE, 2 * last_pause, _MAX_REPEAT_SECONDS)
        return max(_REPEAT_POLLS * self._settings.poll_seconds, slow)

    @contextmanager
    def _store_guard(self, task: str) -> Iterator[None]:
        """Log an outage of the store once, however many background tasks meet it, and however often."""
        try:
            yield
            self._blocked_tasks.discard(task)
        except Unavailable as error:
            if not self._blocked_tasks:
                event("store_away", f"{error} Loaded models go on serving.", logging.WARNING)
            self._blocked_tasks.add(task)

    # Loading

    async def _reload(self, model: str) -> None:
        """Load `model` in the background. This raises only if the store is unavailable."""
        try:
            await self._load_once(model, in_demand=False)
        except Unavailable as error:
            await asyncio.to_thread(require_store, self.store)
            fault = Fault(Severity.BROKEN, f"{model} cannot be loaded: {error}")
            self._record_attempt(model, _LoadAttempt(fault=fault))
        except LatentryError:
            pass

    async def _load_once(self, model: str, *, in_demand: bool) -> LoadedModel:
        """Load `model`. Requests that need it at the same time share one load."""
        if (task := self._loading.get(model)) is None:
            Reference.parse(model)
            task = self._loading[model] = asyncio.create_task(self._load(model, in_demand))
            task.add_done_callback(
                lambda done: (self._loading.pop(model), done.cancelled() or done.exception())
            )
        return await asyncio.shield(task)

    async def _load(self, model: str, in_demand: bool) -> LoadedModel:
        load = _LoadAttempt()
        try:
            loaded = await self._open(model, await asyncio.to_thread(self._look_up, model, load), load)
        except Unavailable:
            if model in self._loads:  # `_reload` then finds out whether the store or the model is at fault
                self._loads[model].retry_at = 0
            raise
        except NotFound as error:
            if self._health.exists(model):
                await asyncio.to_thread(require_store, self.store)
            self.loaded.pop(model, None)
            load.fault = Fault(Severity.ABSENT, str(error))
            self._record_attempt(model, load)
            raise
        except Exception as error:
            broken = _as_broken(model, error)
            load.fault = Fault(Severity.BROKEN, str(broken))
            self._record_attempt(model, load)
            raise broken from error

        # A version that cannot answer never replaces one that can, and takes no memory until it is wanted.
        fault, previous = loaded.engine.fault, self.loaded.get(model)
        needed = in_demand or model in self._settings.require
        if loaded.is_ready or loaded is previous or (not previous.is_ready if previous else needed):
            if loaded not in self.loaded.values():
                about = loaded.engine.manifest
                event("model_loaded", f"Loaded {about.reference}.", model=about.name, version=about.version)
            self.loaded[model] = loaded
        else:
            load.fault = fault
        self._record_attempt(model, load)
        self._unload(spare=loaded)
        return loaded

    def _look_up(self, model: str, load: _LoadAttempt) -> Manifest:
        """The manifest that `model` names. What was seen on the way is left in `load`."""
        name = Reference.parse(model).name
        record = load.record = self.store.promotion(name)
        try:
            manifest = self.store.manifest(model)
        except NotFound:
            if model != name or record.version is None or self.store.promotion(name) != record:
                raise
            raise BrokenBundle(
                f"The manifest of {name}@{record.version} is absent; restore it, or promote another version."
            ) from None
        if not self.store.objects.remote:  # on S3 a loaded version is all in memory, and listings are slow
            repository = self.store.repository(name)
            load.folders = (
                f"{repository.versions}/{manifest.version}",
                f"{repository.bundles}/{manifest.bundle}",
            )
            load.stamp = self._stamp(load.folders)
        return manifest

    async def _open(self, model: str, manifest: Manifest, load: _LoadAttempt) -> LoadedModel:
        """Open and check a version. One in memory is checked again only after a change or a fault."""
        # The graphs that were in use are ready before the first request reaches the new version.
        previous = self.loaded.get(model)
        graphs = manifest.graphs.keys() & list(previous.engine.sessions if previous else ())
        # A fault may lie in any graph, so it is over only when all of them have run.
        if model in self._settings.require or model in self._health.faults:
            graphs = set(manifest.graphs)
        loaded = next((each for each in self.versions() if each.holds(manifest)), None)
        if loaded is None:
            loop = asyncio.get_running_loop()

            def on_change() -> None:
                loop.call_soon_threadsafe(self._report_version, manifest)

            loaded = LoadedModel(MonitoredEngine(self.store, manifest, self.runtime, on_change))
        elif loaded.stamp == load.stamp and not loaded.engine.fault and graphs <= set(loaded.engine.sessions):
            return loaded
        # A model that comes back after it was unloaded has been verified, unless its files have changed.
        last = self._loads.get(model)
        is_same = last and load.stamp and (last.folders, last.stamp) == (load.folders, load.stamp)
        await asyncio.to_thread(
            loaded.engine.check, graphs, all_files=not is_same or model in self._health.faults
        )
        loaded.stamp = load.stamp
        return loaded

    # Reporting

    def _record_attempt(self, model: str, load: _LoadAttempt) -> None:
        """Keep track of `model` from here on, unless it is absent, or is a version that nothing uses."""
        absent = load.fault and load.fault.severity is Severity.ABSENT
        if model in self.loaded or model in self._settings.require or not (absent or "@" in model):
            load.pause = self._loads.get(model, load).pause
            self._loads[model] = load
            self._report(model, load.began)
            return
        self._health.forget(model)
        self._loads.pop(model, None)

    def _report_version(self, manifest: Manifest) -> None:
        for model, loaded in self.loaded.items():
            if loaded.engine.manifest is manifest:
                self._report(model, perf_counter())

    def _report(self, model: str, began: float) -> None:
        """Tell `Health` the state of `model`, and plan a retry if it has a fault."""
        load, loaded = self._loads[model], self.loaded.get(model)
        fault = load.fault
        if loaded:
            fault = fault or loaded.engine.fault
            fault = fault and Fault(Severity.DEGRADED if loaded.is_ready else Severity.BROKEN, fault.reason)
        load.pause = self._pause_after(began, load.pause) if fault else 0
        load.retry_at = perf_counter() + load.pause if fault else inf
        self._health.record(model, fault)

    def _unload(self, *, idle_before: float = 0, spare: LoadedModel | None = None) -> None:
        """Drop idle versions, and the least recently used for as long as memory is past its limit.

        A required one stays. One that could not be loaded again is never idle, and is the last to go.
        """
        required = {self.loaded.get(model) for model in self._settings.require}
        last_copies = {
            self.loaded.get(model)
            for model, fault in self._health.faults.items()
            if fault.severity is Severity.DEGRADED
        }
        by_age = sorted(
            self.versions(), key=lambda each: (each is spare, each in last_copies, each.last_used)
        )
        excess = sum(loaded.size for loaded in by_age) - self._settings.max_model_bytes
        for loaded in by_age:
            idle = loaded.last_used < idle_before and loaded not in last_copies
            if loaded not in required and (idle or (excess > 0 and loaded is not by_age[-1])):
                excess -= loaded.size
                for model in [model for model, each in self.loaded.items() if each is loaded]:
                    del self.loaded[model]
                    fault, load = self._health.faults.get(model), self._loads[model]
                    load.fault, load.began = fault and Fault(Severity.BROKEN, fault.reason), perf_counter()
                    self._record_attempt(model, load)


def _as_broken(model: str, error: Exception) -> BrokenBundle:
    if isinstance(error, BrokenBundle):
        return error
    return BrokenBundle(
        f"{model} cannot be loaded ({type(error).__name__}: {error}); restore it, or promote another version."
    )
