"""Bodies that arrive in chunks, over REST or gRPC.

Uploaded data sets: received to the disk, and read by a child process.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from ..api.errors import RequestTimeout, TooLarge, Unavailable
from ..models.datasets import Datasets
from ..models.store import Store
from . import inspection
from .processes import ProcessLimits, ask_async, erase_abandoned, scratch_folder

_SILENCE = 60.0  # seconds that a sender may stall


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The upload is past the limit of {limit:,} bytes; compress it, or send less.")


async def bounded(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    """`chunks`, for as long as they keep coming and stay within `limit` bytes."""
    size = 0
    try:
        while (chunk := await asyncio.wait_for(anext(chunks, None), _SILENCE)) is not None:
            size += len(chunk)
            check_size(size, limit)
            yield chunk
    except TimeoutError:
        raise RequestTimeout(f"The upload stalled after {size:,} bytes; send it again.") from None


# Other uploads wait for a read, so it gets only this share of a job's time, or these seconds if that is more.
_READING_SHARE, _READING_SECONDS = 1 / 24, 900


class Uploads:
    """Reads one file at a time, which bounds their memory. Cancelling a call stops its reading."""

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

    async def add(self, path: Path) -> dict[str, Any]:
        """Store a file as a data set, and describe it."""
        id = await asyncio.to_thread(self._datasets.add, path, await self._inspect(path))
        return await asyncio.to_thread(self._datasets.describe, id)

    async def read(self, id: str, /, **order: Any) -> dict[str, Any]:
        """What `inspection` finds in a stored data set, given `order`."""
        with _scratch_file() as path:
            await asyncio.to_thread(self._datasets.download, id, path)
            return await self._inspect(path, **order)

    async def _inspect(self, path: Path, /, **order: Any) -> dict[str, Any]:
        order |= {"path": str(path.absolute()), "store": self._store.objects.location}
        self._deadlines.add(deadline := asyncio.timeout_at(self._stop_at))
        try:
            async with deadline, self._reading:
                answer = await ask_async(inspection.__name__, "read the upload", self._limits, **order)
        except TimeoutError:
            raise Unavailable("The service is stopping, and has not read the file; send it again.") from None
        finally:
            self._deadlines.discard(deadline)
        return inspection.described(answer)


@asynccontextmanager
async def received(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[Path]:
    """A temporary file with a body that arrives in chunks, of up to `limit` bytes in all."""
    with _scratch_file() as path:
        with path.open("wb") as file:
            async for chunk in bounded(chunks, limit):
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
