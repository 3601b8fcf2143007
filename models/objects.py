"""Bytes under keys, in a folder or an S3 bucket."""

import os
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, ObjectStore

from ..api.errors import InvalidOption, Unavailable, quoted
from . import bucket

_RECORD_BYTES = 2**15  # anything larger is sent as an upload
_SLOW_FAILURE = 2.0  # seconds


class Footprint(NamedTuple):
    """What the objects in one folder take up, and when the first and the last of them were written."""

    size: int
    first: datetime
    last: datetime


class Objects:
    """A store's objects. Each write is atomic: a reader sees all of it or none.

    A folder is made by the first write, so reading a store, or failing before a write, leaves no trace.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self._folder: Path | None = None
        self._backend: ObjectStore | None = None
        self._uploader: ObjectStore | None = None
        self._silence: str | None = None  # the last call's failure, if it was slow in coming
        self._trying = threading.Lock()
        if "://" not in url:
            self._folder = Path(url).expanduser().absolute()
        elif url.startswith("file://"):
            from urllib.request import url2pathname  # slow to load: it brings an HTTP client

            self._folder = Path(url2pathname(urlsplit(url).path))
        elif url.startswith("s3://"):
            with self._explained("opened"):
                self._backend = bucket.connect(url, bucket.RECORD_PATIENCE)
        else:
            raise InvalidOption(
                f"A store at {quoted(url.partition('://')[0] + '://')} is of an unknown kind; "
                "give a folder or an s3:// URL."
            )

    @property
    def location(self) -> str:
        """The store's address, valid from any working directory."""
        return str(self._folder or self.url)

    @property
    def remote(self) -> bool:
        return self._folder is None

    # Reading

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

    def footprints(self, prefix: str) -> dict[str, Footprint]:
        """The footprint of each of `children(prefix)`."""
        sizes, times = defaultdict(int), defaultdict(list)
        with self._explained("read"):
            for key, size, written in self._walk(prefix):
                child = key.removeprefix(f"{prefix}/").partition("/")[0]
                sizes[child] += size
                times[child].append(written)
        return {child: Footprint(sizes[child], min(times[child]), max(times[child])) for child in sizes}

    # Writing

    def put(self, key: str, content: bytes | Path) -> None:
        with self._explained("written"):
            self._writer(key, content).put(key, content, max_concurrency=4)

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free. Of any number of writers with distinct contents, one gets True."""
        with self._explained("written"), suppress(AlreadyExistsError):
            self._writer(key, content).put(key, content, mode="create")
            return True
        # When a reply is lost the write is sent again, and is then refused because of its own first copy.
        return self.remote and self.get(key) == content

    def discard(self, key: str) -> None:
        with self._explained("written"), suppress(FileNotFoundError):
            self._open().delete(key)

    def erase(self, prefix: str) -> None:
        """Delete every object under `prefix`."""
        for key in self.keys(prefix):
            self.discard(key)
        if self._folder:  # what a killed writer had begun is in no listing
            shutil.rmtree(self._folder / prefix, ignore_errors=True)

    def _open(self, create: bool = False) -> ObjectStore:
        if self._backend is None:
            assert self._folder is not None
            if create:
                self._folder.mkdir(parents=True, exist_ok=True)
            self._backend = LocalStore(self._folder.resolve(strict=True), automatic_cleanup=True)
        return self._backend

    def _writer(self, key: str, content: bytes | Path) -> ObjectStore:
        if not self.remote or (isinstance(content, bytes) and len(content) <= _RECORD_BYTES):
            return self._open(create=True)
        with suppress(FileNotFoundError):  # a silent server is found out here, in seconds and not minutes
            self._open().head(key)
        self._silence = None  # so that no caller is turned away for the length of the upload
        self._uploader = self._uploader or bucket.connect(self.url, bucket.UPLOAD_PATIENCE)
        return self._uploader

    def _walk(self, prefix: str) -> Iterator[tuple[str, int, datetime]]:
        """Each object's key, size and time. In a folder, half-written files count too."""
        if self._folder is None:
            for page in self._open().list(prefix):
                yield from ((entry["path"], entry["size"], entry["last_modified"]) for entry in page)
            return
        for folder, _, files in os.walk(self._folder / prefix):
            for path in (Path(folder, file) for file in files):
                with suppress(FileNotFoundError):
                    facts, key = path.stat(), path.relative_to(self._folder).as_posix()
                    yield key, facts.st_size, datetime.fromtimestamp(facts.st_mtime, UTC)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        """While the store is silent, one caller at a time waits for it. The rest hold up no thread."""
        silence, began = self._silence, time.monotonic()
        if silence and not self._trying.acquire(blocking=False):
            raise Unavailable(silence)
        try:
            yield
            self._silence = None
        except (BaseError, OSError) as error:
            from_server = self.remote and not getattr(error, "errno", None)
            cause = bucket.cause_of(error) if from_server else str(error).partition("\n")[0]
            failure = (
                f"The store {self.url} could not be {verb} ({cause}); check its address, rights and space."
            )
            self._silence = failure if time.monotonic() - began > _SLOW_FAILURE else None
            raise Unavailable(failure) from None
        finally:
            if silence:
                self._trying.release()
