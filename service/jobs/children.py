"""Heavy work goes to a child process, whose memory, CPU time and crashes are not the service's."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from ...api.errors import Unavailable

_NICENESS = 10


@contextmanager
def child_process(module: str, **order: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `module` at low priority on one order, as `models.jobs.lifeline` describes. Leaving kills it."""
    command = [sys.executable, "-P", "-m", module]
    with (
        TemporaryDirectory(prefix="latentry-job-") as folder,
        # A new process group, not a new session: Linux gives each session a full share, however nice it is.
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as child,
    ):
        assert child.stdin is not None
        try:
            with suppress(ProcessLookupError, BrokenPipeError):  # an early death shows in the exit status
                os.setpriority(os.PRIO_PROCESS, child.pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
                os.write(child.stdin.fileno(), orjson.dumps({**order, "folder": folder}) + b"\n")
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                os.killpg(child.pid, signal.SIGKILL)


def messages(child: subprocess.Popen[bytes]) -> Iterator[dict[str, Any]]:
    """What the child tells, until it ends. A kill can cut the last line short."""
    assert child.stdout is not None
    return (orjson.loads(line) for line in child.stdout if line.endswith(b"\n"))


def ask(module: str, task: str, **order: Any) -> dict[str, Any]:
    """The one answer of a child. `task` ends the phrase "The process that ..."."""
    with child_process(module, **order) as child:
        answer = next(messages(child), None)
        if answer is None:
            raise Unavailable(f"The process that {task} {cause_of_death(child)}")
    return answer


def cause_of_death(child: subprocess.Popen[bytes]) -> str:
    """The end of a sentence about a child that ended without an answer."""
    status = child.wait()
    if status == -signal.SIGKILL:
        return "was killed, most likely for lack of memory; give it more, or use less data."
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"crashed ({how}); the log of the process that started it has more."
