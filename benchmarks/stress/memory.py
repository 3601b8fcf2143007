"""The peak resident memory of the services that this process starts, together with their children."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from ..workbench import resident_megabytes

LIMIT_MEGABYTES = 1000
_KILL_MEGABYTES = 3000  # so that a fault does not take the machine with it
_INTERVAL = 0.02


@dataclass
class Peak:
    """The most that was resident at one time."""

    megabytes: float = 0.0


@contextmanager
def peak_memory() -> Iterator[Peak]:
    """Samples the memory while the block runs."""
    peak, ended = Peak(), threading.Event()

    def watch() -> None:
        service = None
        while not ended.wait(_INTERVAL):
            with suppress(psutil.NoSuchProcess):
                children = () if service and service.is_running() else psutil.Process().children()
                if service := next((child for child in children if "serve" in child.cmdline()), service):
                    peak.megabytes = max(peak.megabytes, resident_megabytes(service.pid))
                    if peak.megabytes > _KILL_MEGABYTES:
                        for process in (*service.children(recursive=True), service):
                            process.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        ended.set()
        watcher.join()
