"""Request bodies that come with a `Content-Encoding`, unpacked as they arrive."""

import asyncio
import zlib

from starlette.types import Message, Receive

from ...api.errors import BadRequest, TooLarge, UnsupportedMediaType, quoted

_GZIP_NAMES = {"gzip", "x-gzip"}
_OTHER_NAMES = {"deflate", "br", "zstd", "compress", "x-compress", "snappy", "lz4", "bzip2", "xz"}
_GZIP = 16 + zlib.MAX_WBITS
_INLINE_BYTES = 2**16  # a body's first bytes are unpacked on the event loop, in about 0.2 ms
_STEP_BYTES = 2**20  # the most that is unpacked before the route's own limit is checked again
_SLICE_BYTES = 2**12  # zlib copies the input that it leaves, so it is given little at a time
_MAX_PADDING_BYTES = 2**20
# The readers' limits grow with a file's stored size, so a few bytes sent must not be stored as a large file.
_ANY_RATIO_BYTES, _MAX_RATIO = 2**26, 50


def decode_body(receive: Receive, encoding: bytes) -> Receive:
    """A `receive` that gives the plain body, so that every route's limits apply to what is unpacked."""
    names = [name.strip() for name in encoding.decode("latin-1").lower().split(",")]
    names = [name for name in names if name in _GZIP_NAMES | _OTHER_NAMES]  # some clients put a charset there

    async def refuse() -> Message:
        raise UnsupportedMediaType(
            f"A body in the Content-Encoding {quoted(', '.join(names))} cannot be read; send it in gzip, "
            "or uncompressed."
        )

    if not names:
        return receive
    return _Gunzip(receive) if len(names) == 1 and names[0] in _GZIP_NAMES else refuse


class _Gunzip:
    """An ASGI `receive` over a gzip body of one or more members. Each message holds at most one step."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._member = None  # the decompressor, from a member's first byte to its last
        self._input, self._more_input, self._ended = memoryview(b""), True, False
        self._read = self._written = 0

    async def __call__(self) -> Message:
        if self._ended:  # only a disconnection can follow
            return await self._receive()
        if not self._input and self._more_input:
            message = await self._receive()
            if message["type"] != "http.request":
                return message
            self._input, self._more_input = memoryview(message["body"]), message["more_body"]
        if self._written < _INLINE_BYTES and self._read + len(self._input) <= _INLINE_BYTES // 4:
            body = self._unpack(_INLINE_BYTES)
        else:
            body = await asyncio.to_thread(self._unpack, _STEP_BYTES)
        self._ended = not self._input and not self._more_input
        if self._ended and self._member:
            raise BadRequest("The gzip body is cut short; send it whole.")
        return {"type": "http.request", "body": body, "more_body": not self._ended}

    def _unpack(self, limit: int) -> bytes:
        """Up to `limit` bytes. A member's checksum comes last, so nothing is pending once its input ends."""
        parts = []
        while self._input and limit:
            member = self._member or zlib.decompressobj(_GZIP)
            given = self._input[:_SLICE_BYTES]
            try:
                parts.append(part := member.decompress(given, limit))
            except zlib.error as error:
                raise BadRequest(
                    f"The body is not valid gzip ({error}); compress it, or leave Content-Encoding out."
                ) from None
            used = len(given) - len(member.unused_data if member.eof else member.unconsumed_tail)
            self._member, self._input = None if member.eof else member, self._input[used:]
            self._read, self._written, limit = self._read + used, self._written + len(part), limit - len(part)
            # Empty blocks or members could go on for ever, and never reach a limit on what is unpacked.
            if self._read > 2 * self._written + _MAX_PADDING_BYTES:
                raise BadRequest("The gzip body is far longer than its content; compress it again.")
            if self._written > max(_ANY_RATIO_BYTES, _MAX_RATIO * self._read):
                raise TooLarge(
                    f"The gzip body unpacks to over {_ANY_RATIO_BYTES:,} bytes and {_MAX_RATIO} times "
                    "its size; send the .gz file itself, with no Content-Encoding."
                )
        return b"".join(parts)
