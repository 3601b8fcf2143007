"""Uploaded data sets, kept as they came. An id is a digest of the content, so a file is stored once.

The same file can come under several names. Its record has the latest, and each job keeps its own.

datasets/ID/data          the file; written first
datasets/ID/record.json   what reading it showed; written last, so a data set appears atomically
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from ..api.errors import BrokenBundle, NotFound, quoted
from ..api.names import validate_name
from ..data.files.limits import LOCAL_ALLOWANCE
from ..data.files.source import Source
from .store import Store


class Datasets:
    """The data sets of a store."""

    def __init__(self, store: Store) -> None:
        self._objects = store.objects

    def add(self, path: Path, description: Mapping[str, Any]) -> str:
        """Store a file with its description, and return its id. Adding it again repairs a damaged copy."""
        id = _content_id(path)
        record = {"id": id, "bytes": path.stat().st_size, "created": datetime.now(UTC), **description}
        self._objects.put(_key(id, "data"), path)
        self._objects.put(_key(id, "record.json"), orjson.dumps(record))
        return id

    def describe(self, id: str) -> dict[str, Any]:
        """A data set's record: its id, size, time and file's name, and what reading it showed."""
        content = self._objects.get(_key(id, "record.json"))
        if content is None:
            raise _not_found(id)
        try:
            return {"file_name": None} | orjson.loads(content)  # a record of format 1 has none
        except orjson.JSONDecodeError as error:
            raise _damaged(id) from error

    def download(self, id: str, target: Path) -> None:
        """Copy a data set to a file, and verify its digest."""
        if not self._objects.download(_key(id, "data"), target):
            raise _not_found(id)
        if _content_id(target) != id:
            raise _damaged(id)

    def erase(self, id: str) -> None:
        """Delete a data set's record, and then its file."""
        self._objects.discard(_key(id, "record.json"))  # from here on, no job is accepted for it
        self._objects.erase(f"datasets/{id}")


def open_upload(path: Path, file_name: str | None, allowance: int = LOCAL_ALLOWANCE) -> Source:
    """The copy of a data set at `path`. Messages call it by the user's `file_name`, which is only text."""
    source = Source(file_name or "upload", path, allowance=allowance)
    return replace(source, member=Source.from_path(path).member) if source.format == "folder" else source


def _content_id(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _key(id: str, file: str) -> str:
    return f"datasets/{validate_name(id, 'data set id')}/{file}"


def _not_found(id: str) -> NotFound:
    return NotFound(f"There is no data set {quoted(id)}; send the file to POST /datasets and use its id.")


def _damaged(id: str) -> BrokenBundle:
    return BrokenBundle(f"The stored data set {id} is damaged; upload it again.")
