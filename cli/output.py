"""Writes a command's results to a pipe, or atomically to a file or a folder."""

import sys
from collections.abc import Iterable
from pathlib import Path

from ..api.output_files import CSV, atomic_output, named_media_type, output_media_type
from ..data.result import Result
from ..data.writers.files import write_path, write_stream


def save(results: Iterable[Result], output: str, format: str | None, *inputs: str | None) -> None:
    """Write `results` to `output`, or to stdout for `-`. A `format` overrides the output's suffix."""
    printed = named_media_type(output, format) or CSV
    if output == "-":
        write_stream(results, printed, sys.stdout.buffer)
    elif (descriptor := _descriptor(Path(output).expanduser())) is not None:
        with open(descriptor, "wb", closefd=False) as stream:  # never replaced, as `>>` may be appending
            write_stream(results, printed, stream)
    else:
        media_type = output_media_type(output, format, other_advice=", or pass --format")
        with atomic_output(output, *inputs) as temporary:
            write_path(results, media_type, temporary)


def _descriptor(path: Path) -> int | None:
    """The file descriptor behind a path such as /dev/stderr or /dev/fd/3, or None for any other path."""
    while path.is_symlink() and path.exists():
        if path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None
