"""An engine that keeps track of its version's damaged files and failing graphs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from ..api.errors import BrokenBundle, LatentryError, Unavailable
from ..models.engine import Engine
from ..models.manifest import (
    HELD_OUT,
    HELD_OUT_LABELS,
    INDEX,
    REPORT_ROWS,
    TEACHER,
    TEACHER_WEIGHTS,
    WEIGHTS,
    Manifest,
)
from ..models.runtime import Runtime, Session
from ..models.store import Store
from .health import Fault, Severity

_TRAINING_FILES = {WEIGHTS, HELD_OUT, HELD_OUT_LABELS, REPORT_ROWS, TEACHER, TEACHER_WEIGHTS}


def require_store(store: Store) -> None:
    """Raise `Unavailable` if a store that has held models is away. An unmounted folder looks empty."""
    if not store.objects.children(""):
        raise Unavailable(f"The store {store.objects.url} has become empty; check that it is mounted.")


class MonitoredEngine(Engine):
    """An `Engine` that records each fault that it meets, in `check` or in a request, and each recovery."""

    def __init__(
        self, store: Store, manifest: Manifest, runtime: Runtime, on_change: Callable[[], object]
    ) -> None:
        """`on_change` is called, from any thread, when `fault` may have changed."""
        super().__init__(store, manifest, runtime)
        self._source, self._on_change = store, on_change
        self._cache: dict[str, bytes] = {}  # on S3 files are kept, so that no call depends on the network
        self._damaged: dict[str, str] = {}  # why a file cannot be read
        self._failing: dict[str, str] = {}  # why a graph cannot be opened or run
        self.index.is_polled = True

    @property
    def cached_bytes(self) -> int:
        """The size of the files that are kept in memory."""
        return sum(map(len, list(self._cache.values())))

    @property
    def fault(self) -> Fault | None:
        """The worst fault. A damaged file fails no operation if its graph is open, or if it is no graph."""
        damaged, failing = dict(self._damaged), dict(self._failing)
        for graph in self.manifest.graphs:
            unreadable = graph not in self.sessions and damaged.get(f"{graph}.onnx")
            if reason := unreadable or failing.get(graph):
                return Fault(Severity.BROKEN, reason)
        if INDEX in damaged and not self.index.is_open:
            return Fault(Severity.BROKEN, damaged[INDEX])
        return next((Fault(Severity.DEGRADED, reason) for reason in damaged.values()), None)

    def check(self, graphs: Iterable[str], *, all_files: bool) -> None:
        """Run `graphs` once, and with `all_files` verify the files. Raise only if the first graph fails."""
        opened, first = set(self.sessions), self.manifest.operations[0]
        self.warm(first)
        for graph in {*graphs, *self._failing} - {first}:
            with suppress(BrokenBundle):
                self.warm(graph)
        self.refresh_index()
        just_read = {INDEX, *(f"{graph}.onnx" for graph in set(self.sessions) - opened)}
        for file in sorted(self.manifest.checksums.keys() - _TRAINING_FILES - just_read) if all_files else ():
            with suppress(BrokenBundle):
                self.read(file)

    def refresh_index(self) -> None:
        """Load the index, or the rows that were added to it. If a file is damaged, those in memory stay."""
        with suppress(BrokenBundle), self._recording(self._damaged, INDEX):
            self.index.refresh()

    def read(self, file: str) -> bytes:
        if content := self._cache.get(file):
            return content
        with self._recording(self._damaged, file):
            try:
                content = super().read(file)
            except (BrokenBundle, Unavailable) as error:
                require_store(self._source)  # if the rest of the store can be read, the file is at fault
                if isinstance(error, BrokenBundle):
                    raise
                raise BrokenBundle(f"The file {file} of {self.manifest.reference}: {error}") from error
        if self._source.objects.remote:
            self._cache[file] = content
        return content

    def open(self, graph: str) -> Session:
        with self._recording(self._failing, graph):
            return super().open(graph)

    def warm(self, graph: str) -> None:
        with self._recording(self._failing, graph):
            super().warm(graph)

    @contextmanager
    def _recording(self, faults: dict[str, str], key: str) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            raise
        except LatentryError as error:
            if faults.get(key) != str(error):
                faults[key] = str(error)
                self._on_change()
            raise
        if faults.pop(key, None):
            self._on_change()
