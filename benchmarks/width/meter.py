"""Time and peak memory of calls, in this process and in the service that answers them."""

import ctypes
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Call = Callable[[], Any]

_MOST_CALLS = 200


def megabytes(mark: str, pid: int | str = "self") -> float:
    """`mark` is VmRSS for what a process holds now, or VmHWM for its peak."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{mark}:")[2].split()[0]) * 1024 / 1e6


@dataclass
class Meter:
    cpu: bool
    """Whether to count processor time, the caller's and the service's together, and not the wall's."""
    patience: float
    """Seconds for which to repeat a call."""
    service: int | None = None

    def __post_init__(self) -> None:
        self._resting = megabytes("VmRSS")

    def now(self) -> float:
        if not self.cpu:
            return time.perf_counter()
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        served = time.clock_gettime(~self.service << 3 | 2) if self.service else 0  # clock_getcpuclockid(3)
        return time.process_time() + ended.ru_utime + ended.ru_stime + served

    def once(self, call: Call) -> float:
        started = self.now()
        call()
        return self.now() - started

    def seconds(self, call: Call, least_calls: int = 2) -> float:
        """The quickest of several calls."""
        times: list[float] = []
        while len(times) < least_calls or (sum(times) < self.patience and len(times) < _MOST_CALLS):
            times.append(self.once(call))
        return min(times)

    def peak(self, call: Call, *, served: bool) -> tuple[Any, float]:
        """A call's result, and the peak megabytes of the service or of this process.

        What this process has gathered since its start, such as other works' bodies, is not counted.
        """
        pid = self.service if served and self.service else os.getpid()
        ctypes.CDLL(None).malloc_trim(0)
        gathered = 0 if served else megabytes("VmRSS") - self._resting
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts the peak afresh
        return call(), megabytes("VmHWM", pid) - gathered
