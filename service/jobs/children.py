"""Heavy work goes to a child process, whose memory, CPU time and crashes are not the service's."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

_NICENESS = 10


@contextmanager
def child_process(module: str, order: dict[str, Any]) -> Iterator[subprocess.Popen[bytes]]:
    """Run `module` at low priority on one order, as `models.jobs.lifeline` describes. Leaving kills it."""
    # A new process group, not a new session: Linux gives each session an equal share whatever its niceness.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module], stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0
    ) as child:
        assert child.stdin is not None
        try:
            with suppress(ProcessLookupError, BrokenPipeError):  # an early death shows in the exit status
                os.setpriority(os.PRIO_PROCESS, child.pid, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
                os.write(child.stdin.fileno(), orjson.dumps(order, default=Path.__fspath__) + b"\n")
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
                os.killpg(child.pid, signal.SIGKILL)


def messages(child: subprocess.Popen[bytes]) -> Iterator[dict[str, Any]]:
    """What the child tells, until it ends. A kill can cut the last line short."""
    assert child.stdout is not None
    return (orjson.loads(line) for line in child.stdout if line.endswith(b"\n"))


def cause_of_death(child: subprocess.Popen[bytes]) -> str:
    """The end of a sentence about a child that ended without an answer."""
    status = child.wait()
    if status == -signal.SIGKILL:
        return "was killed, most likely for lack of memory; give it more, or use less data."
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"crashed ({how}); the log of the process that started it has more."
