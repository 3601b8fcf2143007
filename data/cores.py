"""How many CPU cores this process may use, for image decoding and for ONNX Runtime."""

import os
from contextlib import suppress
from math import ceil
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """The cores within a container's quota. ONNX Runtime does not see it, and extra threads are throttled."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, ceil(quota / period))
    return cores
