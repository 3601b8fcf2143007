"""The limits on a child process's time and memory, and what the system says about memory."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

MAX_JOB_SECONDS = 6 * 3600

_MEMORY_SHARE = 0.9  # of the machine's, for the parent and one child together
_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Limits:
    """Wall-clock seconds, and bytes of resident memory: by default, what the machine can spare."""

    seconds: float = MAX_JOB_SECONDS
    bytes: int | None = None

    def memory(self) -> int:
        """The limit in bytes for a child that starts now."""
        return self.bytes or int(_MEMORY_SHARE * usable_memory()) - psutil.Process().memory_info().rss


DEFAULT_LIMITS = Limits()


def usable_memory() -> int:
    """The machine's memory in bytes, or the limit of this process's container or systemd unit if lower."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError):  # only Linux has control groups
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):  # version 2, and version 1
                file = "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in (own := Path(group.lstrip("/")), *own.parents):
                    with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                        limits.append(int((_CGROUPS / controllers / folder / file).read_text()))
    return min(limits)


def oom_kills() -> int:
    """How many processes Linux has killed for lack of memory since it started."""
    with suppress(OSError):
        counters = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
        return int(counters.get("oom_kill", 0))
    return 0
