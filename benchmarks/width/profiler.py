"""Time and peak memory of calls, in this process and in the service that answers them."""

import ctypes
import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..memory import peak_megabytes, reset_peak, resident_megabytes

Call = Callable[[], Any]

_MAX_CALLS = 200


@dataclass
class Profiler:
    """Measures calls."""

    cpu: bool  # count the processor time of the caller and the service, instead of wall time
    min_seconds: float  # for which to repeat a call
    service_pid: int | None = None

    def __post_init__(self) -> None:
        self._baseline_megabytes = resident_megabytes(os.getpid(), children=False)

    def now(self) -> float:
        """The reading of the chosen clock, in seconds."""
        if not self.cpu:
            return time.perf_counter()
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        # The id of another process's CPU clock is computed as clock_getcpuclockid(3) does.
        served = time.clock_gettime(~self.service_pid << 3 | 2) if self.service_pid else 0
        return time.process_time() + ended.ru_utime + ended.ru_stime + served

    def time_once(self, call: Call) -> float:
        """The time of one call."""
        started = self.now()
        call()
        return self.now() - started

    def seconds(self, call: Call, min_calls: int = 2) -> float:
        """The time of the quickest of several calls."""
        times: list[float] = []
        while len(times) < min_calls or (sum(times) < self.min_seconds and len(times) < _MAX_CALLS):
            times.append(self.time_once(call))
        return min(times)

    def peak(self, call: Call, *, served: bool) -> tuple[Any, float]:
        """A call's result, and the peak megabytes of the service if it is `served`, or else of this process.

        What this process has accumulated since its start, such as other workloads' bodies, is not counted.
        """
        pid = self.service_pid if served and self.service_pid else os.getpid()
        ctypes.CDLL(None).malloc_trim(0)
        growth = 0 if served else resident_megabytes(os.getpid(), children=False) - self._baseline_megabytes
        reset_peak(pid)
        return call(), peak_megabytes(pid) - growth
