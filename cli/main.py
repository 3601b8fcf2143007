"""Runs a command line, and turns its failure into one line and an exit status."""

import gc
import os
import select
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NoReturn

from ..api.errors import InvalidOption, LatentryError
from ..api.extras import require_extra
from .commands import COMMANDS, parse
from .display import warn


class _WithoutPandas:
    """An import hook that hides pandas.

    Where pandas is installed, pyarrow imports it to look for its types, which a file never holds. That would
    be a third of the time of a command on a small file.
    """

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def main() -> NoReturn:
    """The entry point of the `latentry` command."""
    # Importing torch and tracing a graph make millions of objects that live on. At Python's default pace the
    # collector walks them again and again, and once more at exit: seconds of a small training run.
    gc.set_threshold(200_000, 20, 20)
    status = run(sys.argv[1:], owns_process=True)
    gc.freeze()
    sys.exit(status)


def run(words: Sequence[str], owns_process: bool = False) -> int:
    """Run a command line, and return its exit status. With `owns_process`, it may hide pandas for good."""
    # As an exception, SIGTERM gets the same cleaning up as Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(words, owns_process)
    except LatentryError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except BrokenPipeError:
        return _broken_pipe_status()
    except OSError as error:
        return _fail(
            f"{error.filename or 'The output'}: {error.strerror or error}; check the path, rights and space."
        )
    except MemoryError:
        return _fail("The machine ran out of memory; use fewer rows, smaller images or a smaller network.")
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _run(words: Sequence[str], owns_process: bool) -> None:
    try:
        arguments = parse(words)
        needs_no_pandas = arguments.command == "report" or COMMANDS[arguments.command].module in (
            "operations",
            "similar",
        )
        if owns_process and needs_no_pandas:
            sys.meta_path.insert(0, _WithoutPandas())
        with _as_seekable_file(getattr(arguments, "data", None)) as arguments.data:
            arguments.run(arguments)
    except ModuleNotFoundError:  # an installation with no extras has only the client's dependencies
        require_extra("cpu", "This command", ", or the gpu extra")
        raise
    finally:
        sys.stdout.flush()


@contextmanager
def _as_seekable_file(data: str | None) -> Iterator[str | None]:
    """Yield `data` or, for `-` or a pipe, the path of a temporary copy in which readers can seek."""
    if data is None or not (data == "-" or Path(data).is_fifo()):
        yield data
        return
    if data == "-" and sys.stdin.isatty():
        raise InvalidOption("DATA is '-', but nothing is piped in; pipe a file to the command, or name one.")
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="latentry-") as folder:
        copy = Path(folder, "stdin" if data == "-" else Path(data).name)
        pipe = nullcontext(sys.stdin.buffer) if data == "-" else Path(data).open("rb")  # noqa: SIM115
        with pipe as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        yield str(copy)


def _broken_pipe_status() -> int:
    """The exit status after a broken pipe: 0 for stdout, as with `| head`, but a failure for stderr.

    A warning that could not be printed may have stopped the work half way.
    """
    messages = select.poll()
    messages.register(sys.stderr, select.POLLERR)
    status = 128 + signal.SIGPIPE if messages.poll(0) else 0
    for stream in (sys.stdout, sys.stderr):  # or the flush at exit would fail as well
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _fail(message: str, status: int = 1) -> int:
    warn(message)
    return status
