"""Data that comes through a pipe."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..api.errors import InvalidOption


@contextmanager
def as_file(data: str | None) -> Iterator[str | None]:
    """`data`, unless it is `-` or a pipe: then a copy, which readers can go back in without holding it."""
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
