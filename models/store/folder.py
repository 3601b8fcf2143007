"""Objects as files. obstore makes a write atomic; keeping it private and through a power cut is done here."""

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
    """It is made by the first write, so reading a store, or failing before a write, leaves no trace."""

    def __init__(self, url: str) -> None:
        if url.startswith("file://"):
            if (parts := urlsplit(url)).netloc not in ("", "localhost"):
                raise InvalidOption(f"The store {url} names a host; write file:///PATH, or the path alone.")
            url = unquote(parts.path)
        self._root = Path(url).expanduser().absolute()
        self.location = str(self._root)

    @cached_property
    def client(self) -> LocalStore:
        return LocalStore(self._root.resolve(strict=True), automatic_cleanup=True)

    def get(self, key: str) -> "GetResult":
        return self.client.get(key)

    def walk(self, prefix: str) -> Iterator[tuple[str, int, datetime]]:
        """Each file's key, size and time. Half-written ones count, which obstore does not list."""
        for folder, _, files in os.walk(self._root / prefix):
            for path in (Path(folder, file) for file in files):
                with suppress(FileNotFoundError):
                    facts, key = path.stat(), path.relative_to(self._root).as_posix()
                    yield key, facts.st_size, datetime.fromtimestamp(facts.st_mtime, UTC)

    def prepare(self) -> None:
        """A new store is kept from other users and from git, as it will hold rows."""
        with suppress(FileExistsError):
            self._root.mkdir(mode=0o700, parents=True)
            (self._root / ".gitignore").write_text("*\n")

    def put(self, key: str, content: bytes | Path) -> None:
        self.client.put(key, content, max_concurrency=4)
        self._flush(key)

    def create(self, key: str, content: bytes) -> bool:
        try:
            self.client.put(key, content, mode="create")
        except AlreadyExistsError:
            return False
        self._flush(key)
        return True

    def sweep(self, prefix: str) -> None:
        """Remove what killed writers had begun."""
        shutil.rmtree(self._root / prefix, ignore_errors=True)

    def cause_of(self, error: Exception) -> str:
        return str(error).partition("\n")[0]

    def is_full(self, error: Exception) -> bool:
        """obstore keeps only the text of the system's error."""
        return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))

    def _flush(self, key: str) -> None:
        """Without this, a power cut could keep a manifest and lose the files that were written before it."""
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
