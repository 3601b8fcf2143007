"""Objects in an S3 bucket, with short timeouts, and with error messages that hold no credential."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from ...api.errors import InvalidOption, SetupError
from ..format import MARKER, MARKER_KEY

if TYPE_CHECKING:
    from obstore import GetResult

RECORD_TIMEOUT = timedelta(seconds=2.5)
"""How long the server may be silent. By its own defaults, obstore would hold a caller for three minutes."""

FILE_TIMEOUT = timedelta(minutes=2)
"""The same for a file or a part of one, which must all arrive before the server answers."""

_RECORD_BYTES = 2**15  # anything larger is sent as a file
_PART_BYTES, _MAX_PARTS = 5 * 2**20, 10_000  # S3's limits on an upload in parts
_CONFLICT_PAUSES = (0.05, 0.2, 0.8, 2.0)  # seconds

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_URL = re.compile(r"s3://[\w.-]+(/[^@?#]*)?")
_HINTS = {
    "AccessDenied": ", as it also does for an absent object if the keys lack s3:ListBucket",
    "RequestTimeTooSkewed": ", so this machine's clock is wrong",
}


class Bucket:
    """The S3 backend of `ObjectStore`. `Folder` has the same methods."""

    def __init__(self, url: str) -> None:
        self.location = url
        self.client = _connect(url, RECORD_TIMEOUT)
        self._is_verified = False

    def get(self, key: str) -> "GetResult":
        """Begin to read an object. `FileNotFoundError` if it is absent."""
        reply = self.client.get(key)
        # obstore resumes a broken download only within its timeout, counted from the first request.
        return reply if reply.meta["size"] <= _PART_BYTES else self._file_client.get(key)

    def walk(self, prefix: str) -> Iterator[tuple[str, int, datetime]]:
        """Each object's key, size and time."""
        for page in self.client.list(prefix):
            yield from ((entry["path"], entry["size"], entry["last_modified"]) for entry in page)

    def prepare(self) -> None:
        """Check once that the server honours create-only writes. If not, writers would erase each other."""
        if not self._is_verified:
            with suppress(AlreadyExistsError):
                for _ in range(2):
                    self.client.put(MARKER_KEY, MARKER, mode="create")
                raise SetupError(
                    f"The server of {self.location} ignores If-None-Match, so one writer could overwrite "
                    "another's version; upgrade it, or use a folder."
                )
            self._is_verified = True

    def put(self, key: str, content: bytes | Path) -> None:
        """Write an object, in parts if it is large."""
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        part = max(_PART_BYTES, size // _MAX_PARTS + 1)
        self._client_for(size).put(key, content, chunk_size=part, max_concurrency=4)

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free. After an error, the stored content shows whether it was written."""
        pauses = iter(_CONFLICT_PAUSES)
        while True:
            try:
                self._client_for(len(content)).put(key, content, mode="create")
                return True
            except BaseError as error:
                with suppress(FileNotFoundError):  # it is our own if only the reply was lost
                    return bytes(self.client.get(key).bytes()) == content
                # obstore reports 409, which asks for another try, as if the key were taken.
                if not isinstance(error, AlreadyExistsError) or (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)

    def remove_partial(self, prefix: str) -> None:
        """Do nothing: the bucket's lifecycle rule removes incomplete uploads."""

    def cause_of(self, error: Exception) -> str:
        """A failure's cause in a few words. S3's reply is never quoted, as it can echo the credentials."""
        text = str(error)
        if getattr(error, "errno", None):  # an error from the local file, not from S3
            return text
        if "Received redirect" in text:
            return "the bucket is in another region than AWS_REGION"
        if found := re.search(r"<Code>(\w+)</Code>", text) or re.search(r"status code: (\d{3}[\w ]*)", text):
            return f"the server answered {found[1].strip()}{_HINTS.get(found[1], '')}"
        if re.search(r"/latest/(api/token|meta-data)", text):
            return "no keys were found, in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or from a role"
        if re.search(r"time[ d]*out", text, re.IGNORECASE):
            return "the server did not answer in time"
        return "the server could not be reached" if "HTTP error" in text else "its reply made no sense"

    def is_full(self, error: Exception) -> bool:
        """Always False: a bucket has no size, and servers share no error code for a quota."""
        return False

    @cached_property
    def _file_client(self) -> S3Store:
        return _connect(self.location, FILE_TIMEOUT)

    def _client_for(self, size: int) -> S3Store:
        return self.client if size <= _RECORD_BYTES else self._file_client


def _connect(url: str, timeout: timedelta) -> S3Store:
    """A client that takes its endpoint, region and keys from the `AWS_*` variables."""
    if not _URL.fullmatch(url):
        raise InvalidOption(
            "The store's URL cannot be read; write s3://BUCKET[/PREFIX], with the keys in "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    for variable in _KEYS:
        if re.search(r"[^!-~]", os.environ.get(variable, "")):  # obstore would panic
            raise InvalidOption(f"{variable} holds a line break or another stray character; remove it.")
    return S3Store.from_url(
        url,
        disable_bulk_delete=True,  # keys are deleted one at a time, and some servers lack DeleteObjects
        client_options={
            "allow_http": _endpoint_is_plain_http(),
            "connect_timeout": RECORD_TIMEOUT,
            "read_timeout": timeout,
            "timeout": timedelta(hours=1),  # a long download may go on for as long as it moves
        },
        retry_config={"max_retries": 3, "retry_timeout": 1.2 * timeout},
    )


def _endpoint_is_plain_http() -> bool:
    variable = next((name for name in _ENDPOINTS if name in os.environ), None)
    if variable is None:
        return False
    if not re.fullmatch(r"https?://[^\s@/]+(/\S*)?", os.environ[variable]):
        raise InvalidOption(f"{variable} cannot be read; write https://HOST[:PORT], with no keys in it.")
    return urlsplit(os.environ[variable]).scheme == "http"
