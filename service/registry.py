"""The versions in memory, kept in step with the store. What each load finds goes to `Health`."""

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
from ..models.store.promotions import Promotion
from .batcher import Batcher
from .checked_engine import CheckedEngine, require_store
from .health import Fault, Health, Severity
from .logs import event
from .settings import Settings

# ONNX Runtime keeps a graph's weights, a packed copy of them, and its own structures.
_BYTES_PER_FILE_BYTE, _BYTES_PER_GRAPH = 2, 2**20

# A scan of the store, or the reload of a faulty model, is repeated after so many polls. A slow one waits
# longer, so that it takes only this share of the time, but never longer than a minute.
_REPEAT_POLLS, _REPEAT_SHARE, _MAX_REPEAT_SECONDS = 5, 0.02, 60


@dataclass(eq=False)
class Served:
    """A version in memory. A request holds on to it, so a swap or an unloading fails none."""

    engine: CheckedEngine
    stamp: object = None  # its files' sizes and times when they were last verified
    lanes: dict[str, Batcher] = field(default_factory=dict)
    used: float = field(default_factory=perf_counter)
    steady: bool | None = None  # whether seeded `generate` requests may share a run, once that is known

    @property
    def size(self) -> int:
        return self.engine.fetched_bytes + sum(
            _BYTES_PER_FILE_BYTE * size + _BYTES_PER_GRAPH for size in list(self.engine.sizes.values())
        )

    @property
    def answers(self) -> bool:
        """Whether every operation works, as far as is known."""
        return not (fault := self.engine.fault) or fault.severity is Severity.DEGRADED


@dataclass
class _Load:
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
        self.served: dict[str, Served] = {}
        self._loads: dict[str, _Load] = {}  # for every name in the store, and each version in use or required
        self._loading: dict[str, asyncio.Task[Served]] = {}
        self._held_up: set[str] = set()  # the duties that last found the store away

    @property
    def broken(self) -> dict[str, str]:
        """The reason for each promoted model that has a fault, by name."""
        return self._health.status().broken

    async def get(self, model: str) -> Served:
        return self.served.get(model) or await self._load_once(model, in_demand=True)

    def distinct(self) -> set[Served]:
        return set(self.served.values())

    async def require_answering(self, model: str) -> None:
        """Load `model` if need be, and raise unless all of its operations can answer."""
        served, failing = await self.get(model), self._health.status().failing
        name = Reference.parse(model).name
        if reason := failing.get(model) or (self.served.get(name) is served and failing.get(name)):
            raise BrokenBundle(reason)

    async def follow(self) -> None:
        """Follow the promotions of the models in use, and retry faulty ones, while the service runs."""
        while True:
            await asyncio.sleep(self._settings.poll_seconds)
            self._health.share()
            with self._store_guard("poll"):
                await self._poll()

    async def keep_scanning(self) -> None:
        """Load each promoted or required model, and then look for the changes that `follow` does not see."""
        pause = 0.0
        while True:
            with self._store_guard("scan"):
                began = perf_counter()
                changed = await self._scan()
                pause = self._pause_after(began, pause)
                for model in changed:
                    await self._try(model)
                self._health.preloaded = True
                self._health.share()
            await asyncio.sleep(pause if self._health.preloaded else self._settings.poll_seconds)

    async def refresh(self, name: str) -> None:
        """Follow a change to `name` now. When this returns, requests get the new version."""
        if pending := [task for model, task in self._loading.items() if Reference.parse(model).name == name]:
            await asyncio.wait(pending)  # they may have read the store before the change
        for model in [name, *(model for model in self._loads if model.startswith(f"{name}@"))]:
            await self._try(model)

    # Finding what has changed

    async def _poll(self) -> None:
        now = perf_counter()
        loads = {
            model: load for model, load in self._loads.items() if model in self.served or load.retry_at < inf
        }
        changed = await asyncio.to_thread(self._changed_records, loads)
        for model in [*changed, *(model for model in loads.keys() - changed if loads[model].retry_at <= now)]:
            await self._try(model)
        self._unload(idle_before=perf_counter() - self._settings.idle_seconds)

    async def _scan(self) -> list[str]:
        """The models that are new, were promoted while not in memory, or whose files have changed."""
        names = await asyncio.to_thread(lambda: {repository.name for repository in self.store.repositories()})
        required = set(self._settings.require)
        new = await asyncio.to_thread(self._records, names - required - self._loads.keys())
        for name, record in new.items():
            if record and record.version is None:  # deleted or never promoted, so there is nothing to load
                self._loads.setdefault(name, _Load(record))

        loads = dict(self._loads)
        unloaded = {model: load for model, load in loads.items() if model not in self.served}
        changed = await asyncio.to_thread(
            lambda: self._changed_records(unloaded) | self._changed_files(loads)
        )
        return sorted(changed | ((new.keys() | required) - loads.keys()))

    def _records(self, names: Iterable[str]) -> dict[str, Promotion | None]:
        return {name: self._record(name, None) for name in names}

    def _record(self, name: str, seen: Promotion | None) -> Promotion | None:
        """The latest promotion record, or None if this name's cannot be read."""
        try:
            return self.store.promotion(name, seen)
        except Unavailable:
            require_store(self.store)
        except Exception:  # a load meets the same error, and reports it
            pass
        return None

    def _changed_records(self, loads: dict[str, _Load]) -> set[str]:
        latest = cache(self._record)  # a name is asked about once, however many of its versions are loaded
        return {
            model
            for model, load in loads.items()
            if latest(Reference.parse(model).name, load.record) != load.record
        }

    def _changed_files(self, loads: dict[str, _Load]) -> set[str]:
        return {
            model for model, load in loads.items() if load.folders and self._stamp(load.folders) != load.stamp
        }

    def _stamp(self, folders: Iterable[str]) -> object:
        with suppress(Unavailable):  # reading the files tells which is at fault
            return [self.store.objects.footprints(folder) for folder in folders]
        return None

    def _pause_after(self, began: float, last_pause: float) -> float:
        """Seconds until work is repeated. Any one run may have been held up, so a pause at most doubles."""
        slow = min((perf_counter() - began) / _REPEAT_SHARE, 2 * last_pause, _MAX_REPEAT_SECONDS)
        return max(_REPEAT_POLLS * self._settings.poll_seconds, slow)

    @contextmanager
    def _store_guard(self, duty: str) -> Iterator[None]:
        """Logs an outage once, however many duties meet it, and however often."""
        try:
            yield
            self._held_up.discard(duty)
        except Unavailable as error:
            if not self._held_up:
                event("store_away", f"{error} Loaded models go on serving.", logging.WARNING)
            self._held_up.add(duty)

    # Loading

    async def _try(self, model: str) -> None:
        """Load `model` for no caller. It raises only if the store is away."""
        try:
            await self._load_once(model, in_demand=False)
        except Unavailable as error:
            await asyncio.to_thread(require_store, self.store)
            self._conclude(model, _Load(fault=Fault(Severity.BROKEN, f"{model} cannot be loaded: {error}")))
        except LatentryError:
            pass

    async def _load_once(self, model: str, *, in_demand: bool) -> Served:
        """Callers that ask at the same time share one load."""
        if (task := self._loading.get(model)) is None:
            Reference.parse(model)
            task = self._loading[model] = asyncio.create_task(self._load(model, in_demand))
            task.add_done_callback(
                lambda done: (self._loading.pop(model), done.cancelled() or done.exception())
            )
        return await asyncio.shield(task)

    async def _load(self, model: str, in_demand: bool) -> Served:
        load = _Load()
        try:
            served = await self._open(model, await asyncio.to_thread(self._look_up, model, load), load)
        except Unavailable:
            if model in self._loads:
                self._loads[model].retry_at = 0  # `_try` finds out whether the store or the model is at fault
            raise
        except NotFound as error:
            if self._health.exists(model):
                await asyncio.to_thread(require_store, self.store)
            self.served.pop(model, None)
            load.fault = Fault(Severity.ABSENT, str(error))
            self._conclude(model, load)
            raise
        except Exception as error:
            broken = _as_broken(model, error)
            load.fault = Fault(Severity.BROKEN, str(broken))
            self._conclude(model, load)
            raise broken from error

        # A version that cannot answer never replaces one that can, and takes no memory until it is wanted.
        fault, previous = served.engine.fault, self.served.get(model)
        needed = in_demand or model in self._settings.require
        if served.answers or served is previous or (not previous.answers if previous else needed):
            if served not in self.served.values():
                about = served.engine.manifest
                event("model_loaded", f"Loaded {about.reference}.", model=about.name, version=about.version)
            self.served[model] = served
        else:
            load.fault = fault
        self._conclude(model, load)
        self._unload(spare=served)
        return served

    def _look_up(self, model: str, load: _Load) -> Manifest:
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
        if not self.store.objects.remote:  # on S3 a loaded version is all in memory, and listings are dear
            repository = self.store.repository(name)
            load.folders = (
                f"{repository.versions}/{manifest.version}",
                f"{repository.bundles}/{manifest.bundle}",
            )
            load.stamp = self._stamp(load.folders)
        return manifest

    async def _open(self, model: str, manifest: Manifest, load: _Load) -> Served:
        """The version, checked. If it is in memory already, that is repeated only where there is cause."""
        # The graphs that callers were using are ready before the first of them reaches the new version.
        previous = self.served.get(model)
        graphs = manifest.graphs.keys() & list(previous.engine.sessions if previous else ())
        # A fault may lie in any graph, so it is over only when all of them have run.
        if model in self._settings.require or model in self._health.faults:
            graphs = set(manifest.graphs)
        served = next((held for held in self.served.values() if _same(held.engine.manifest, manifest)), None)
        if served is None:
            loop = asyncio.get_running_loop()

            def on_change() -> None:
                loop.call_soon_threadsafe(self._report_version, manifest)

            served = Served(CheckedEngine(self.store, manifest, self.runtime, on_change))
        elif served.stamp == load.stamp and not served.engine.fault and graphs <= set(served.engine.sessions):
            return served
        # A model that comes back after it was unloaded has been verified, unless its files have changed.
        last = self._loads.get(model)
        is_same = last and load.stamp and (last.folders, last.stamp) == (load.folders, load.stamp)
        await asyncio.to_thread(
            served.engine.check, graphs, all_files=not is_same or model in self._health.faults
        )
        served.stamp = load.stamp
        return served

    # Reporting

    def _conclude(self, model: str, load: _Load) -> None:
        absent = load.fault and load.fault.severity is Severity.ABSENT
        if model in self.served or model in self._settings.require or not (absent or "@" in model):
            load.pause = self._loads.get(model, load).pause
            self._loads[model] = load
            self._report(model, load.began)
            return
        self._health.forget(model)
        self._loads.pop(model, None)

    def _report_version(self, manifest: Manifest) -> None:
        for model, served in self.served.items():
            if served.engine.manifest is manifest:
                self._report(model, perf_counter())

    def _report(self, model: str, began: float) -> None:
        """Tell `Health` what callers of `model` get now, and plan a retry if it has a fault."""
        load, served = self._loads[model], self.served.get(model)
        fault = load.fault
        if served:
            fault = fault or served.engine.fault
            fault = fault and Fault(Severity.DEGRADED if served.answers else Severity.BROKEN, fault.reason)
        load.pause = self._pause_after(began, load.pause) if fault else 0
        load.retry_at = perf_counter() + load.pause if fault else inf
        self._health.record(model, fault)

    def _unload(self, *, idle_before: float = 0, spare: Served | None = None) -> None:
        """Drop idle versions, and the least recently used for as long as memory is past its limit.

        A required one stays. One that could not be loaded again is never idle, and is the last to go.
        """
        required = {self.served.get(model) for model in self._settings.require}
        last_copies = {
            self.served.get(model)
            for model, fault in self._health.faults.items()
            if fault.severity is Severity.DEGRADED
        }
        by_age = sorted(self.distinct(), key=lambda held: (held is spare, held in last_copies, held.used))
        excess = sum(served.size for served in by_age) - self._settings.max_model_bytes
        for served in by_age:
            idle = served.used < idle_before and served not in last_copies
            if served not in required and (idle or (excess > 0 and served is not by_age[-1])):
                excess -= served.size
                for model in [model for model, held in self.served.items() if held is served]:
                    del self.served[model]
                    fault, load = self._health.faults.get(model), self._loads[model]
                    load.fault, load.began = fault and Fault(Severity.BROKEN, fault.reason), perf_counter()
                    self._conclude(model, load)


def _same(held: Manifest, read: Manifest) -> bool:
    """A manifest is compared whole, since one that was damaged and then restored names the same bundle."""
    return held.bundle == read.bundle and held.model_dump_json() == read.model_dump_json()


def _as_broken(model: str, error: Exception) -> BrokenBundle:
    if isinstance(error, BrokenBundle):
        return error
    return BrokenBundle(
        f"{model} cannot be loaded ({type(error).__name__}: {error}); restore it, or promote another version."
    )
