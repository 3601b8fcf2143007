"""Bodies that arrive in chunks, over REST or gRPC."""

import asyncio
from collections.abc import AsyncIterator

from ...api.errors import RequestTimeout, TooLarge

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
