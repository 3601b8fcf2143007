"""Writing under a name that the user gave, at no risk to what is there."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..api.errors import InvalidOption


@contextmanager
def drafted(output: str, *inputs: str | None) -> Iterator[Path]:
    """Where to write the file or folder that becomes `output` once it is whole.

    A failure thus costs no earlier file of that name. None of the `inputs` is ever replaced.
    """
    path = Path(output).expanduser()
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    path = path.resolve()
    if path.is_file():
        inputs += ("/dev/stdin",)  # which leads to the file after a shell's `<`
        _check_replaceable(path, [Path(each).expanduser().resolve() for each in inputs if each])
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".latentry-") as scratch:
        yield (draft := Path(scratch, path.name))
        if path.exists():  # a private file stays private
            shutil.copymode(path, draft)
        draft.replace(path)


def _check_replaceable(file: Path, inputs: list[Path]) -> None:
    if any(file.is_relative_to(each) or (each.exists() and file.samefile(each)) for each in inputs):
        raise InvalidOption(f"The output {file} is also the input, which would be lost; give -o a new name.")
    if not os.access(file, os.W_OK):
        raise InvalidOption(f"The file {file} is read-only; give -o a new name, or remove it first.")
