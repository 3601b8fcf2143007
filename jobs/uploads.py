"""Uploaded data sets: received in chunks to a temporary file, and read by a child process."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from ..api.errors import (
    BrokenBundle,
    InvalidInput,
    InvalidOption,
    NotFound,
    RequestTimeout,
    TooLarge,
    Unavailable,
    UnreadableFile,
)
from ..models.datasets import Datasets
from ..models.store import Store
from .processes import ProcessLimits, erase_abandoned, run_child_async, scratch_folder

_INSPECTION = "latentry.jobs.inspection"
_ERRORS = {
    kind.code: kind for kind in (InvalidInput, InvalidOption, TooLarge, Unavailable, BrokenBundle, NotFound)
}
_STALL_SECONDS = 60.0  # how long a sender may pause
# Other uploads wait for a read, so it gets only this share of a job's time, or these seconds if that is more.
_READING_SHARE, _READING_SECONDS = 1 / 24, 900


def check_size(size: int, limit: int) -> None:
    """Raise `TooLarge` if a body of `size` bytes is past `limit`."""
    if size > limit:
        raise TooLarge(f"The upload is past the limit of {limit:,} bytes; compress it, or send less.")


async def limit_stream(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    """Yield `chunks`, and raise if they stall or pass `limit` bytes in all."""
    size = 0
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), _STALL_SECONDS)) is not None:
            size += len(chunk)
            check_size(size, limit)
            yield chunk
    except TimeoutError:
        raise RequestTimeout(f"The upload stalled after {size:,} bytes; send it again.") from None


class Uploads:
    """Stores and inspects uploads, one at a time to bound memory. Cancelling a call kills its child."""

    def __init__(self, store: Store, limits: ProcessLimits) -> None:
        self._store, self._datasets = store, Datasets(store)
        seconds = min(limits.seconds, max(_READING_SECONDS, _READING_SHARE * limits.seconds))
        self._limits = ProcessLimits(seconds, limits.bytes)
        self._reading = asyncio.Lock()
        self._stop_at: float | None = None
        self._deadlines: set[asyncio.Timeout] = set()
        erase_abandoned()

    def stop(self, grace: float) -> None:
        """Refuse the files that have not been read `grace` seconds from now. Call it on the event loop."""
        self._stop_at = asyncio.get_running_loop().time() + grace
        for deadline in self._deadlines:
            deadline.reschedule(self._stop_at)

    async def add(self, path: Path, file_name: str | None = None) -> dict[str, Any]:
        """Store a file as a data set, and describe it. `file_name` is what its sender calls it."""
        id = await asyncio.to_thread(self._datasets.add, path, await self._inspect(path, file_name=file_name))
        return await asyncio.to_thread(self._datasets.describe, id)

    async def read(self, id: str, file_name: str | None, /, **arguments: Any) -> dict[str, Any]:
        """Describe a stored data set as read with `options`, or give the `plan` of a `job` on it."""
        with _scratch_file() as path:
            await asyncio.to_thread(self._datasets.download, id, path)
            file_name = file_name or (await asyncio.to_thread(self._datasets.describe, id))["file_name"]
            return await self._inspect(path, file_name=file_name, **arguments)

    async def _inspect(self, path: Path, /, **arguments: Any) -> dict[str, Any]:
        arguments |= {"path": str(path.absolute()), "store": self._store.objects.location}
        self._deadlines.add(deadline := asyncio.timeout_at(self._stop_at))
        try:
            async with deadline, self._reading:
                answer = await run_child_async(_INSPECTION, "read the upload", self._limits, **arguments)
        except TimeoutError:
            raise Unavailable("The service is stopping, and has not read the file; send it again.") from None
        finally:
            self._deadlines.discard(deadline)
        if "error" in answer:
            raise _ERRORS.get(answer["code"], UnreadableFile)(answer["error"])
        return answer


@asynccontextmanager
async def receive_to_file(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[Path]:
    """Write a body of up to `limit` bytes to a temporary file, and yield its path."""
    with _scratch_file() as path:
        with path.open("wb") as file:
            async for chunk in limit_stream(chunks, limit):
                await asyncio.to_thread(file.write, chunk)
        yield path


@contextmanager
def _scratch_file() -> Iterator[Path]:
    try:
        with scratch_folder("upload") as folder:
            yield folder / "data"
    except OSError as error:
        raise Unavailable(
            f"The upload could not be kept ({error.strerror}); check the service's temporary folder."
        ) from error
