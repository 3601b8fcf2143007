"""The object store: bytes under keys, in a folder or an S3 bucket. All access to a store goes through it."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from obstore.exceptions import BaseError

from ...api.errors import InvalidOption, Unavailable, quoted
from ..format import FORMAT, MARKER, MARKER_KEY, NewerStore, parse_marker
from .bucket import Bucket
from .folder import Folder

_RECHECK_SECONDS = 5.0  # how long a reader trusts the store's format; a writer checks it every time
_SLOW_FAILURE_SECONDS = 2.0  # a failure that takes longer than this starts an outage


class StoreFull(Unavailable):
    """A write found no space, or a quota used up."""


class Footprint(NamedTuple):
    """The total bytes of the objects in one folder, and when the first and the last were written."""

    size: int
    first: datetime
    last: datetime


class ObjectStore:
    """An object store whose writes are atomic. If it is in a newer format, every call raises `NewerStore`."""

    def __init__(self, url: str) -> None:
        scheme, is_url, _ = url.partition("://")
        if is_url and scheme not in ("s3", "file"):
            raise InvalidOption(
                f"A store at {quoted(scheme + '://')} is of an unknown kind; give a folder or an s3:// URL."
            )
        self.url, self.remote = url, url.startswith("s3://")
        self._outage: str | None = None  # the last call's error message, if that call failed slowly
        self._probe_lock = threading.Lock()
        self._trusted_until = 0.0
        try:
            self._backend = Bucket(url) if self.remote else Folder(url)
        except BaseError:
            raise InvalidOption(
                f"The store {url} cannot be opened; check it and the AWS_* variables."
            ) from None
        self.location = self._backend.location
        """The store's address, valid from any working directory."""

    def refuse_newer(self) -> None:
        """Raise `NewerStore` if the format is too new. An unreachable store passes, as it may come back."""
        try:
            self._check_format()
        except NewerStore:
            raise
        except Unavailable:
            pass

    # Reading

    def get(self, key: str) -> bytes | None:
        """An object's content, or None if there is no such object."""
        with self._reading():
            return self._content(key)

    def exists(self, key: str) -> bool:
        """Whether there is such an object. Its content is not fetched."""
        with self._reading(), suppress(FileNotFoundError):
            self._backend.client.head(key)
            return True
        return False

    def download(self, key: str, target: Path) -> bool:
        """Copy an object to a file, in constant memory. False if there is no such object."""
        with self._reading():
            try:
                stream = self._backend.get(key).stream()
            except FileNotFoundError:
                return False
            with target.open("wb") as file:
                file.writelines(stream)
        return True

    def children(self, prefix: str) -> list[str]:
        """The names directly under `prefix`, objects and folders alike, sorted."""
        with self._reading(), suppress(FileNotFoundError):
            listing = self._backend.client.list_with_delimiter(prefix)
            keys = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
            return sorted(key.rpartition("/")[2] for key in keys)
        return []

    def folders(self, prefix: str) -> list[str]:
        """Those of `children(prefix)` that are not objects."""
        with self._reading(), suppress(FileNotFoundError):
            listing = self._backend.client.list_with_delimiter(prefix)
            return sorted(key.rpartition("/")[2] for key in listing["common_prefixes"])
        return []

    def keys(self, prefix: str) -> list[str]:
        """Every key under `prefix`, at any depth, sorted."""
        with self._reading(), suppress(FileNotFoundError):
            return sorted(entry["path"] for page in self._backend.client.list(prefix) for entry in page)
        return []

    def footprints(self, prefix: str) -> dict[str, Footprint]:
        """The footprint of each of `children(prefix)`."""
        sizes, times = defaultdict(int), defaultdict(list)
        with self._reading():
            for key, size, written in self._backend.walk(prefix):
                child = key.removeprefix(f"{prefix}/").partition("/")[0]
                sizes[child] += size
                times[child].append(written)
        return {child: Footprint(sizes[child], min(times[child]), max(times[child])) for child in sizes}

    # Writing

    def put(self, key: str, content: bytes | Path) -> None:
        """Write bytes or a file's content, replacing any object under the key."""
        with self._writing(content):
            self._backend.put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free. Of any number of writers with distinct contents, one gets True."""
        with self._writing(content):
            return self._backend.create(key, content)

    def upgrade_format(self) -> None:
        """Mark the store with this release's format, as every non-empty write does."""
        with self._writing(MARKER):
            pass

    def discard(self, *keys: str) -> None:
        """Delete objects, ignoring those that are absent."""
        self._check_format()
        with self._translating_errors("written"):
            for key in keys:
                with suppress(FileNotFoundError):
                    self._backend.client.delete(key)

    def erase(self, prefix: str) -> None:
        """Delete every object under `prefix`."""
        self.discard(*self.keys(prefix))
        self._backend.remove_partial(prefix)

    def _check_format(self) -> int:
        """The store's format, or 0 if it has no marker yet."""
        with self._translating_errors("read"):
            marker = self._content(MARKER_KEY)
            found = 0 if marker is None else parse_marker(marker, self.url)
        self._trusted_until = time.monotonic() + _RECHECK_SECONDS
        return found

    def _content(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._backend.get(key).bytes())
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if time.monotonic() >= self._trusted_until:
            self._check_format()
        with self._translating_errors("read"):
            yield

    @contextmanager
    def _writing(self, content: bytes | Path) -> Iterator[None]:
        found = self._check_format()  # this also detects a silent server in seconds, before an upload
        with self._translating_errors("written"):
            self._backend.prepare()
            if not found:
                self._backend.create(MARKER_KEY, MARKER)
            elif found < FORMAT and content:  # an empty file must be possible on a full disk
                self._backend.put(MARKER_KEY, MARKER)
            yield

    @contextmanager
    def _translating_errors(self, verb: str) -> Iterator[None]:
        """Raise the backend's errors as `Unavailable`.

        During an outage one caller at a time waits for the store, and the others fail at once.
        """
        outage, began = self._outage, time.monotonic()
        if outage and not self._probe_lock.acquire(blocking=False):
            raise Unavailable(outage)
        try:
            yield
            self._outage = None
        except (BaseError, OSError) as error:
            cause = self._backend.cause_of(error)
            failure = (
                f"The store {self.url} could not be {verb} ({cause}); check its address, rights and space."
            )
            self._outage = failure if time.monotonic() - began > _SLOW_FAILURE_SECONDS else None
            raise (StoreFull if self._backend.is_full(error) else Unavailable)(failure) from None
        finally:
            if outage:
                self._probe_lock.release()
