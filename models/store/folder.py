"""Objects as local files. obstore makes a write atomic, and this module makes it private and durable."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from obstore.exceptions import AlreadyExistsError
from obstore.store import LocalStore

from ...api.errors import InvalidOption

if TYPE_CHECKING:
    from obstore import GetResult


class Folder:
    """The local backend of `ObjectStore`. The first write makes the folder, so reading leaves no trace."""

    def __init__(self, url: str) -> None:
        if url.startswith("file://"):
            if (parts := urlsplit(url)).netloc not in ("", "localhost"):
                raise InvalidOption(f"The store {url} names a host; write file:///PATH, or the path alone.")
            url = unquote(parts.path)
        self._root = Path(url).expanduser().absolute()
        self.location = str(self._root)

    @cached_property
    def client(self) -> LocalStore:
        """obstore's client. `FileNotFoundError` until the folder exists."""
        return LocalStore(self._root.resolve(strict=True), automatic_cleanup=True)

    def get(self, key: str) -> "GetResult":
        """Begin to read an object. `FileNotFoundError` if it is absent."""
        return self.client.get(key)

    def walk(self, prefix: str) -> Iterator[tuple[str, int, datetime]]:
        """Each file's key, size and time. Unlike obstore's listing, it includes partial files."""
        for folder, _, files in os.walk(self._root / prefix):
            for path in (Path(folder, file) for file in files):
                with suppress(FileNotFoundError):
                    stat, key = path.stat(), path.relative_to(self._root).as_posix()
                    yield key, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC)

    def prepare(self) -> None:
        """Make the folder if it is absent, hidden from other users and from git, as it will hold rows."""
        with suppress(FileExistsError):
            self._root.mkdir(mode=0o700, parents=True)
            (self._root / ".gitignore").write_text("*\n")

    def put(self, key: str, content: bytes | Path) -> None:
        """Write an object, and flush it to the disk."""
        self.client.put(key, content, max_concurrency=4)
        self._flush(key)

    def create(self, key: str, content: bytes) -> bool:
        """`put`, but only if the key is free."""
        try:
            self.client.put(key, content, mode="create")
        except AlreadyExistsError:
            return False
        self._flush(key)
        return True

    def remove_partial(self, prefix: str) -> None:
        """Remove the partial files that killed writers left under `prefix`."""
        shutil.rmtree(self._root / prefix, ignore_errors=True)

    def cause_of(self, error: Exception) -> str:
        """A failure's cause in one line."""
        return str(error).partition("\n")[0]

    def is_full(self, error: Exception) -> bool:
        """Whether an error means no space or no quota. obstore keeps only the text of the system's error."""
        return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))

    def _flush(self, key: str) -> None:
        """Sync a file and its folders, or a power cut could keep a manifest and lose its earlier files."""
        for path in (key, *Path(key).parents):
            try:
                descriptor = os.open(self._root / path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
            except OSError as error:  # it was erased meanwhile, or this file system flushes no folders
                if error.errno not in (errno.ENOENT, errno.EINVAL):
                    raise
