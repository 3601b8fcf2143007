"""Temporary folders that do not outlive a killed process for long, since they hold users' data.

The owner holds a file lock on its folder, which the system releases however the owner dies.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

Purpose = Literal["upload", "job"]

_SUFFIX = ".scratch"  # tells these folders from any other of a like name


@contextmanager
def scratch_folder(purpose: Purpose) -> Iterator[Path]:
    """A new private folder, which is erased on leaving, or else by the next `erase_abandoned`."""
    while True:
        folder = Path(tempfile.mkdtemp(_SUFFIX, f"latentry-{purpose}-"))
        try:
            lock = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:  # another process swept it before it was locked
            continue
        try:
            fcntl.flock(lock, fcntl.LOCK_SH)
            if folder.exists():
                yield folder
                return
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(lock)


def erase_abandoned() -> None:
    """Erase this user's scratch folders whose owner has died."""
    for purpose in get_args(Purpose):
        for path in Path(tempfile.gettempdir()).glob(f"latentry-{purpose}-*{_SUFFIX}"):
            with suppress(OSError):  # it is in use, gone, or a link
                lock = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
                try:
                    if os.fstat(lock).st_uid == os.getuid():
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(path)
                finally:
                    os.close(lock)
