"""Runs a command line, and turns its failure into one line and an exit status."""

import gc
import os
import select
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ..api.errors import LatentryError
from .display import warn
from .parser import COMMANDS, parse
from .pipes import as_file


class _WithoutPandas:
    """Wherever pandas is installed, pyarrow imports it to look for its types, which a file never holds.
    That would be a third of a small file's whole command."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> NoReturn:
    # Importing torch and tracing a graph make millions of objects that live on. At Python's default pace the
    # collector walks them again and again, and once more at exit: seconds of a small training run.
    gc.set_threshold(200_000, 20, 20)
    status = run(sys.argv[1:], alone=True)
    gc.freeze()
    sys.exit(status)


def run(words: Sequence[str], alone: bool = False) -> int:
    """Run a command line, and return its exit status. `alone` says that the process does nothing else."""
    # As an exception, SIGTERM gets the same cleaning up as Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(words, alone)
    except LatentryError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except BrokenPipeError:
        return _cut_off()
    except OSError as error:
        return _fail(
            f"{error.filename or 'The output'}: {error.strerror or error}; check the path, rights and space."
        )
    except MemoryError:
        return _fail("The machine ran out of memory; use fewer rows, smaller images or a smaller network.")
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _run(words: Sequence[str], alone: bool) -> None:
    try:
        arguments = parse(words)
        if alone and COMMANDS[arguments.command].module in ("offline", "report"):
            sys.meta_path.insert(0, _WithoutPandas())
        with as_file(getattr(arguments, "data", None)) as arguments.data:
            arguments.run(arguments)
    finally:
        sys.stdout.flush()


def _cut_off() -> int:
    """A pipe has closed. `| head` has all that it wanted, but a failed message may have stopped the work."""
    messages = select.poll()
    messages.register(sys.stderr, select.POLLERR)
    status = 128 + signal.SIGPIPE if messages.poll(0) else 0
    for stream in (sys.stdout, sys.stderr):  # or the flush at exit would fail as well
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _fail(message: str, status: int = 1) -> int:
    warn(message)
    return status
