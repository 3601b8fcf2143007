"""Resident memory of processes, in megabytes of 10^6 bytes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.02


def resident_megabytes(pid: int, children: bool = True) -> float:
    """What a process holds at present, by default together with all its descendants."""
    process = psutil.Process(pid)
    processes = [process, *process.children(recursive=True)] if children else [process]
    return sum(each.memory_info().rss for each in processes) / 1e6


def peak_megabytes(pid: int) -> float:
    """The kernel's high-water mark for one process, or 0 once the process is exiting."""
    fields = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
    return int(fields[0]) * 1024 / 1e6 if fields else 0


def reset_peak(pid: int) -> None:
    """Lower a process's high-water mark to what it holds at present."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")


@dataclass
class Peak:
    """The largest sample so far."""

    megabytes: float = 0


@contextmanager
def track_peak(sample: Callable[[], float]) -> Iterator[Peak]:
    """Call `sample` from a thread while the block runs, and keep its largest value."""
    peak, ended = Peak(), threading.Event()

    def watch() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                peak.megabytes = max(peak.megabytes, sample())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        ended.set()
        watcher.join()
