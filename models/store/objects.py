"""Bytes under keys, in a folder or an S3 bucket. Nothing reaches a store by any other way."""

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
from ..format import FORMAT, MARKER, MARKER_KEY, NewerStore, format_in
from .bucket import Bucket
from .folder import Folder

_RECHECK = 5.0  # seconds for which a reader trusts the store's format; a writer looks every time
_SLOW_FAILURE = 2.0  # seconds


class StoreFull(Unavailable):
    """A write found no space, or a quota used up."""


class Footprint(NamedTuple):
    """What the objects in one folder take up, and when the first and the last of them were written."""

    size: int
    first: datetime
    last: datetime


class Objects:
    """Each write is atomic: a reader sees all of it or none. A store in a newer format refuses every call."""

    def __init__(self, url: str) -> None:
        scheme, is_url, _ = url.partition("://")
        if is_url and scheme not in ("s3", "file"):
            raise InvalidOption(
                f"A store at {quoted(scheme + '://')} is of an unknown kind; give a folder or an s3:// URL."
            )
        self.url, self.remote = url, url.startswith("s3://")
        self._silence: str | None = None  # the last call's failure, if it was slow in coming
        self._trying = threading.Lock()
        self._trusted_until = 0.0
        try:
            self._place = Bucket(url) if self.remote else Folder(url)
        except BaseError:
            raise InvalidOption(
                f"The store {url} cannot be opened; check it and the AWS_* variables."
            ) from None
        self.location = self._place.location
        """The store's address, valid from any working directory."""

    def refuse_newer(self) -> None:
        """For a process that is starting, and would wait for a store that is only away."""
        try:
            self._check_format()
        except NewerStore:
            raise
        except Unavailable:
            pass

    # Reading

    def get(self, key: str) -> bytes | None:
        with self._reading():
            return self._content(key)

    def download(self, key: str, target: Path) -> bool:
        """Copy an object to a file, in level memory. False if there is no such object."""
        with self._reading():
            try:
                stream = self._place.get(key).stream()
            except FileNotFoundError:
                return False
            with target.open("wb") as file:
                file.writelines(stream)
        return True

    def children(self, prefix: str) -> list[str]:
        """The names directly under `prefix`, objects and folders alike, sorted."""
        with self._reading(), suppress(FileNotFoundError):
            listing = self._place.client.list_with_delimiter(prefix)
            keys = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
            return sorted(key.rpartition("/")[2] for key in keys)
        return []

    def folders(self, prefix: str) -> list[str]:
        """Those of `children(prefix)` that are not objects."""
        with self._reading(), suppress(FileNotFoundError):
            listing = self._place.client.list_with_delimiter(prefix)
            return sorted(key.rpartition("/")[2] for key in listing["common_prefixes"])
        return []

    def keys(self, prefix: str) -> list[str]:
        """Every key under `prefix`, at any depth, sorted."""
        with self._reading(), suppress(FileNotFoundError):
            return sorted(entry["path"] for page in self._place.client.list(prefix) for entry in page)
        return []

    def footprints(self, prefix: str) -> dict[str, Footprint]:
        """The footprint of each of `children(prefix)`."""
        sizes, times = defaultdict(int), defaultdict(list)
        with self._reading():
            for key, size, written in self._place.walk(prefix):
                child = key.removeprefix(f"{prefix}/").partition("/")[0]
                sizes[child] += size
                times[child].append(written)
        return {child: Footprint(sizes[child], min(times[child]), max(times[child])) for child in sizes}

    # Writing

    def put(self, key: str, content: bytes | Path) -> None:
        with self._writing(content):
            self._place.put(key, content)

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free. Of any number of writers with distinct contents, one gets True."""
        with self._writing(content):
            return self._place.create(key, content)

    def raise_format(self) -> None:
        """Mark the store with this release's format, as any write does that is not empty."""
        with self._writing(MARKER):
            pass

    def discard(self, *keys: str) -> None:
        self._check_format()
        with self._explained("written"):
            for key in keys:
                with suppress(FileNotFoundError):
                    self._place.client.delete(key)

    def erase(self, prefix: str) -> None:
        """Delete every object under `prefix`."""
        self.discard(*self.keys(prefix))
        self._place.sweep(prefix)

    def _check_format(self) -> int:
        """The store's format, or 0 if it has no marker yet."""
        with self._explained("read"):
            marker = self._content(MARKER_KEY)
            found = 0 if marker is None else format_in(marker, self.url)
        self._trusted_until = time.monotonic() + _RECHECK
        return found

    def _content(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return bytes(self._place.get(key).bytes())
        return None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if time.monotonic() >= self._trusted_until:
            self._check_format()
        with self._explained("read"):
            yield

    @contextmanager
    def _writing(self, content: bytes | Path) -> Iterator[None]:
        found = self._check_format()  # which also finds a silent server out in seconds, before an upload
        with self._explained("written"):
            self._place.prepare()
            if not found:
                self._place.create(MARKER_KEY, MARKER)
            elif found < FORMAT and content:  # an empty file must be possible on a full disk
                self._place.put(MARKER_KEY, MARKER)
            yield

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
            cause = self._place.cause_of(error)
            failure = (
                f"The store {self.url} could not be {verb} ({cause}); check its address, rights and space."
            )
            self._silence = failure if time.monotonic() - began > _SLOW_FAILURE else None
            raise (StoreFull if self._place.is_full(error) else Unavailable)(failure) from None
        finally:
            if silence:
                self._trying.release()
