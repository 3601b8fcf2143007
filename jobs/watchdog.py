"""A child process's end of the pipes to the service or the worker that started it.

The parent writes the child's arguments as one line of JSON, and keeps the pipe open. The child answers in
lines of JSON. The system closes the pipe however the parent dies, and the child then kills itself.
"""

import os
import shutil
import signal
import sys
import threading
from typing import Any

import orjson


class ParentWatchdog:
    """Reads the parent's arguments, sends it messages, and ends this process when the parent dies.

    The argument `folder` is a scratch folder, which becomes the working directory.
    """

    def __init__(self) -> None:
        self.arguments: dict[str, Any] = orjson.loads(sys.stdin.buffer.readline())
        self._answers = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever a library prints must not be taken for an answer
        os.chdir(self.arguments["folder"])
        threading.Thread(target=self._watch, daemon=True).start()

    def send(self, **message: Any) -> None:
        """Send the parent one message."""
        try:
            self._answers.write(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))
            self._answers.flush()
        except BrokenPipeError:
            self._die()

    def _watch(self) -> None:
        os.read(0, 1)  # returns only when the pipe closes
        self._die()

    def _die(self) -> None:
        shutil.rmtree(self.arguments["folder"], ignore_errors=True)
        # A negative pid kills the whole process group, if this process leads one.
        os.kill(-os.getpid() if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)
