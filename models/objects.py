"""Bytes under keys, in a folder or an S3 bucket. The only module that touches obstore."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from ..api.errors import InvalidOption, Unavailable, quoted


class Objects:
    """A store's objects. Each write is atomic: a reader sees all of it or none.

    A folder is made by the first write, so reading a store, or failing before a write, leaves no trace.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._folder: Path | None = None
        self._backend: ObjectStore | None = None
        if "://" not in url:
            self._folder = Path(url).expanduser().absolute()
        elif url.startswith("file://"):
            self._folder = Path(url2pathname(urlsplit(url).path))
        elif url.startswith("s3://"):
            with self._explained("opened"):
                self._backend = from_url(url)
        else:
            raise InvalidOption(
                f"The store {quoted(url)} is of an unknown kind; give a folder or an s3:// URL."
            )

    @property
    def location(self) -> str:
        """The store's address, valid from any working directory."""
        return str(self._folder or self.url)

    def get(self, key: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return bytes(self._open().get(key).bytes())
        return None

    def download(self, key: str, target: Path) -> bool:
        """Copy an object to a file, in level memory. False if there is no such object."""
        with self._explained("read"):
            try:
                stream = self._open().get(key).stream()
            except FileNotFoundError:
                return False
            with target.open("wb") as file:
                file.writelines(stream)
        return True

    def children(self, prefix: str) -> list[str]:
        """The names directly under `prefix`, objects and folders alike, sorted."""
        with self._explained("read"), suppress(FileNotFoundError):
            listing = self._open().list_with_delimiter(prefix)
            keys = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
            return sorted(key.rpartition("/")[2] for key in keys)
        return []

    def keys(self, prefix: str) -> list[str]:
        """Every key under `prefix`, at any depth, sorted."""
        with self._explained("read"), suppress(FileNotFoundError):
            return sorted(entry["path"] for page in self._open().list(prefix) for entry in page)
        return []

    def put(self, key: str, content: bytes | Path | IO[bytes]) -> None:
        with self._explained("written"):
            self._open(create=True).put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free. Of any number of writers, exactly one gets True."""
        with self._explained("written"):
            try:
                self._open(create=True).put(key, content, mode="create")
            except AlreadyExistsError:
                return False
        return True

    def erase(self, prefix: str) -> None:
        """Delete every object under `prefix`."""
        for key in self.keys(prefix):
            with self._explained("written"), suppress(FileNotFoundError):
                self._open().delete(key)

    def _open(self, create: bool = False) -> ObjectStore:
        if self._backend is None:
            assert self._folder is not None
            if create:
                self._folder.mkdir(parents=True, exist_ok=True)
            self._backend = LocalStore(self._folder.resolve(strict=True), automatic_cleanup=True)
        return self._backend

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise Unavailable(
                f"The store {self.url} could not be {verb} ({cause}); check its address, rights and space."
            ) from error
