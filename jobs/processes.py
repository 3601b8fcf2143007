"""Child processes for heavy work, whose memory, CPU time and crashes are not the service's.

Each child has limits on its time and memory, and a scratch folder. `watchdog` is the child's side.
"""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import orjson
import psutil

from ..api.errors import TooLarge, Unavailable

MAX_JOB_SECONDS = 6 * 3600

_MEMORY_SHARE = 0.9  # of the machine's, for the parent and one child together
_CGROUPS = Path("/sys/fs/cgroup")
_SCRATCH_SUFFIX = ".scratch"  # tells our folders from any other of a like name
_NICENESS = 10
# Memory is polled, because an rlimit would count reserved addresses, of which CUDA and Arrow take gigabytes
# that they never use. A process fills about 50 MB in this time.
_POLL_SECONDS = 0.025

Purpose = Literal["upload", "job"]


@dataclass(frozen=True)
class ProcessLimits:
    """A child's limits: wall-clock seconds, and resident bytes or None for what the machine can spare."""

    seconds: float = MAX_JOB_SECONDS
    bytes: int | None = None

    def memory(self) -> int:
        """The limit in bytes for a child that starts now."""
        return self.bytes or int(_MEMORY_SHARE * usable_memory()) - psutil.Process().memory_info().rss


DEFAULT_LIMITS = ProcessLimits()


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


@contextmanager
def scratch_folder(purpose: Purpose) -> Iterator[Path]:
    """Yield a private temporary folder, which is erased on leaving or else by the next `erase_abandoned`.

    It holds users' data, so it must not outlive a killed process for long. Its owner holds a file lock on it,
    which the system releases however the owner dies.
    """
    while True:
        folder = Path(tempfile.mkdtemp(_SCRATCH_SUFFIX, f"latentry-{purpose}-"))
        try:
            lock = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:  # another process erased it before it was locked
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_SH)
            if folder.exists():
                yield folder
                return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)


def erase_abandoned() -> None:
    """Erase this user's scratch folders whose owner has died."""
    for purpose in get_args(Purpose):
        for path in Path(tempfile.gettempdir()).glob(f"latentry-{purpose}-*{_SCRATCH_SUFFIX}"):
            with suppress(OSError):  # it is in use, gone, or a link
                lock = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
                try:
                    if os.fstat(lock).st_uid == os.getuid():
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(path)
                finally:
                    os.close(lock)


class ChildProcess:
    """A running child process, which a watchdog thread kills when it passes a limit or is cancelled."""

    def __init__(
        self, process: subprocess.Popen[bytes], limits: ProcessLimits, cancelled: threading.Event
    ) -> None:
        self._process, self._limits, self._cancelled = process, limits, cancelled
        self._oom_kills, self._peak_bytes = oom_kills(), 0
        self._exceeded: str | None = None
        self._killed = threading.Event()
        threading.Thread(target=self._watch, name="latentry-watchdog", daemon=True).start()

    def messages(self) -> Iterator[dict[str, Any]]:
        """Yield the child's messages until it ends. A kill can cut the last line short."""
        assert self._process.stdout is not None
        return (orjson.loads(line) for line in self._process.stdout if line.endswith(b"\n"))

    def kill(self) -> None:
        """End the child, and any process that it has started."""
        if not self._killed.is_set():
            self._killed.set()
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                os.killpg(self._process.pid, signal.SIGKILL)

    def exceeded_limit(self) -> str | None:
        """The limit that ended the child, if one did, in words that follow "The process"."""
        if not self._exceeded and self._process.wait() == -signal.SIGKILL and oom_kills() > self._oom_kills:
            return f"was killed by the system for lack of memory, at {self._peak_bytes:,} bytes"
        return self._exceeded

    def exit_reason(self) -> str:
        """The end of a sentence about a child that ended without an answer, within its limits."""
        status = self._process.wait()
        if status == -signal.SIGKILL:
            return "was killed, by an operator or for lack of memory; check that machine."
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"crashed ({how}); the log of the process that started it has more."

    def _watch(self) -> None:
        seconds, memory, started = self._limits.seconds, self._limits.memory(), time.monotonic()
        with suppress(psutil.Error):  # it has ended
            process = psutil.Process(self._process.pid)
            while not self._killed.wait(_POLL_SECONDS):
                self._peak_bytes = max(self._peak_bytes, process.memory_info().rss)
                if self._peak_bytes > memory:
                    self._exceeded = f"passed the memory limit of {memory:,} bytes (see --max-job-bytes)"
                elif time.monotonic() - started > seconds:
                    self._exceeded = f"passed the time limit of {seconds:,g} seconds (see --max-job-seconds)"
                if self._exceeded or self._cancelled.is_set():
                    self.kill()


@contextmanager
def child_process(
    module: str, limits: ProcessLimits, cancelled: threading.Event | None = None, /, **arguments: Any
) -> Iterator[ChildProcess]:
    """Run `module` at low priority on `arguments`, as `watchdog` describes. Leaving the block kills it."""
    command = [sys.executable, "-P", "-m", module]
    with (
        scratch_folder("job") as folder,
        # A new process group, not a new session: Linux gives each session a full share, however nice it is.
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as process,
    ):
        assert process.stdin is not None
        child = ChildProcess(process, limits, cancelled or threading.Event())
        try:
            with suppress(OSError):  # when memory runs out, Linux is to kill the child and not the service
                Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
            with suppress(ProcessLookupError, BrokenPipeError):  # an early death shows in the exit status
                niceness = max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0))
                os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
                os.write(process.stdin.fileno(), orjson.dumps({**arguments, "folder": str(folder)}) + b"\n")
            yield child
        finally:
            child.kill()


def run_child(
    module: str,
    task: str,
    limits: ProcessLimits,
    cancelled: threading.Event | None = None,
    /,
    **arguments: Any,
) -> dict[str, Any]:
    """Run a child, and return its one message. In an error, `task` ends the phrase "The process that ..."."""
    with child_process(module, limits, cancelled, **arguments) as child:
        if (answer := next(child.messages(), None)) is not None:
            return answer
        if exceeded := child.exceeded_limit():
            raise TooLarge(f"The process that {task} {exceeded}; use less data, or allow it more.")
        raise Unavailable(f"The process that {task} {child.exit_reason()}")


async def run_child_async(
    module: str, task: str, limits: ProcessLimits, /, **arguments: Any
) -> dict[str, Any]:
    """`run_child` from the event loop. Cancelling the caller kills the child."""
    cancelled = threading.Event()
    try:
        return await asyncio.to_thread(run_child, module, task, limits, cancelled, **arguments)
    finally:
        cancelled.set()
