"""Child processes for heavy work, whose memory, CPU time and crashes are not the service's."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import psutil

from ...api.errors import TooLarge, Unavailable
from .limits import Limits, oom_kills
from .scratch import scratch_folder

_NICENESS = 10
# A process fills about 50 MB in this time. A resource limit would count reserved addresses, of which
# CUDA and Arrow take gigabytes that they never use.
_POLL_SECONDS = 0.025


class Child:
    """A running child process, which a watchdog thread kills when it passes a limit or is abandoned."""

    def __init__(self, process: subprocess.Popen[bytes], limits: Limits, abandoned: threading.Event) -> None:
        self._process, self._limits, self._abandoned = process, limits, abandoned
        self._oom_kills, self._resident = oom_kills(), 0
        self._overrun: str | None = None
        self._killed = threading.Event()
        threading.Thread(target=self._watch, name="latentry-watchdog", daemon=True).start()

    def messages(self) -> Iterator[dict[str, Any]]:
        """What the child tells, until it ends. A kill can cut the last line short."""
        assert self._process.stdout is not None
        return (orjson.loads(line) for line in self._process.stdout if line.endswith(b"\n"))

    def kill(self) -> None:
        """End the child, and any process that it has started."""
        if not self._killed.is_set():
            self._killed.set()
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                os.killpg(self._process.pid, signal.SIGKILL)

    def overrun(self) -> str | None:
        """The limit that ended the child, if one did, in words that follow "The process"."""
        if not self._overrun and self._process.wait() == -signal.SIGKILL and oom_kills() > self._oom_kills:
            return f"was killed by the system for lack of memory, at {self._resident:,} bytes"
        return self._overrun

    def cause_of_death(self) -> str:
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
                self._resident = max(self._resident, process.memory_info().rss)
                if self._resident > memory:
                    self._overrun = f"passed the memory limit of {memory:,} bytes (see --max-job-bytes)"
                elif time.monotonic() - started > seconds:
                    self._overrun = f"passed the time limit of {seconds:,g} seconds (see --max-job-seconds)"
                if self._overrun or self._abandoned.is_set():
                    self.kill()


@contextmanager
def child_process(
    module: str, limits: Limits, abandoned: threading.Event | None = None, /, **order: Any
) -> Iterator[Child]:
    """Run `module` at low priority on one order, as `models.jobs.lifeline` describes. Leaving kills it."""
    command = [sys.executable, "-P", "-m", module]
    with (
        scratch_folder("job") as folder,
        # A new process group, not a new session: Linux gives each session a full share, however nice it is.
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as process,
    ):
        assert process.stdin is not None
        child = Child(process, limits, abandoned or threading.Event())
        try:
            with suppress(OSError):  # when memory runs out, Linux is to kill the child and not the service
                Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
            with suppress(ProcessLookupError, BrokenPipeError):  # an early death shows in the exit status
                niceness = max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0))
                os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
                os.write(process.stdin.fileno(), orjson.dumps({**order, "folder": str(folder)}) + b"\n")
            yield child
        finally:
            child.kill()


def ask(
    module: str, task: str, limits: Limits, abandoned: threading.Event | None = None, /, **order: Any
) -> dict[str, Any]:
    """The one answer of a child. `task` ends the phrase "The process that ..."."""
    with child_process(module, limits, abandoned, **order) as child:
        if (answer := next(child.messages(), None)) is not None:
            return answer
        if overrun := child.overrun():
            raise TooLarge(f"The process that {task} {overrun}; use less data, or allow it more.")
        raise Unavailable(f"The process that {task} {child.cause_of_death()}")


async def ask_async(module: str, task: str, limits: Limits, /, **order: Any) -> dict[str, Any]:
    """`ask` from the event loop. Cancelling the caller kills the child."""
    abandoned = threading.Event()
    try:
        return await asyncio.to_thread(ask, module, task, limits, abandoned, **order)
    finally:
        abandoned.set()
