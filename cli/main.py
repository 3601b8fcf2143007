"""Finds the command, runs it, and turns its failure into one line and an exit status."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ..api.errors import LatentryError, quoted, suggest
from ..api.names import DEFAULT_STORE

# Each command's module, and its line of help. A module has `configure(name, parser)`, which sets `run`.
COMMANDS = {
    "demo": ("demo", "train on real data, serve it, and call every operation"),
    "train": ("train", "train a model, or the next version of one"),
    "serve": ("serve", "serve the store's models over REST and gRPC"),
    "worker": ("serve", "run retraining jobs from Redis"),
    "encode": ("offline", "turn a file's rows into codes"),
    "reconstruct": ("offline", "rebuild a file's rows, and score how odd they are"),
    "cluster": ("offline", "assign a file's rows to clusters"),
    "denoise": ("offline", "clean a file's rows and fill their gaps"),
    "predict": ("offline", "predict the labels of a file's rows"),
    "generate": ("offline", "make new rows"),
    "evaluate": ("evaluate", "measure how well a model answers on a file's rows"),
    "report": ("report", "draw what a model found, as one HTML file"),
    "methods": ("methods", "list the methods, or one method's options"),
    "models": ("store", "list the stored models"),
    "show": ("store", "show a model's versions, columns and metrics"),
    "promote": ("store", "serve a version under its name"),
    "rollback": ("store", "go back to the version that was served before"),
    "copy": ("copy", "copy a version to another store"),
    "prune": ("prune", "remove old versions, data sets and job records"),
    "export": ("store", "write a model's graphs, for any ONNX runtime"),
    "quantize": ("quantize", "store a faster, slightly less exact int8 version"),
    "jobs": ("jobs", "list, follow or cancel retraining jobs"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"latentry: {message}; see `{self.prog} --help`.\n")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # Importing torch and tracing a graph make millions of objects that live on. At Python's default pace the
    # collector walks them again and again, and once more at exit: seconds of a small training run.
    gc.set_threshold(200_000, 20, 20)
    status = run(sys.argv[1:] if arguments is None else arguments)
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    # As an exception, SIGTERM gets the same cleaning up as Ctrl-C.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        given = _parse(arguments)
        given.run(given)
        sys.stdout.flush()
    except LatentryError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    except BrokenPipeError:  # the reader has what it wanted, as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        return _fail(
            f"{error.filename or 'The output'}: {error.strerror or error}; check the path, rights and space."
        )
    except MemoryError:
        return _fail("The machine ran out of memory; use fewer rows, smaller images or a smaller network.")
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="latentry",
        usage="latentry COMMAND [options]",
        description="Turn a raw table or a set of images, with no labels, into a served model.\n\ncommands:\n"
        + "\n".join(f"  {name:<14}{summary}" for name, (_, summary) in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    parser.add_argument("line", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    outer = parser.parse_args(arguments)
    if outer.version:
        from importlib.metadata import version

        print(f"latentry {version('latentry')}")
        parser.exit()
    if not outer.line:
        parser.print_help()
        parser.exit()
    name, *rest = outer.line
    if name not in COMMANDS:
        parser.exit(2, f"latentry: There is no command {quoted(name)}; {suggest(name, COMMANDS)}\n")

    module, summary = COMMANDS[name]
    command = _Parser(
        prog=f"latentry {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    command.add_argument(
        "--store",
        default=outer.store or os.environ.get("LATENTRY_STORE") or DEFAULT_STORE,
        help=f"A folder or an s3:// URL. (default: LATENTRY_STORE, or {DEFAULT_STORE})",
    )
    import_module(f".commands.{module}", __package__).configure(name, command)
    return command.parse_intermixed_args(rest)


def _fail(message: str, status: int = 1) -> int:
    print(f"latentry: {message}", file=sys.stderr)
    return status
