"""Decompressing and parsing a gRPC message, with the memory that each takes counted first.

gRPC would decompress every waiting message at once, before its key is checked, so the server turns that off.
"""

import zlib
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from ...api.errors import BadRequest, TooLarge
from ...data.files.limits import Limit
from ..core import Core
from ..request import RequestContext
from .framing import find_fields

M = TypeVar("M", bound=Message)

SHORT_BYTES = 2**14  # a message up to this size is parsed and read at once
LONG_BYTES = 2**20  # protobuf copies a message while it holds the GIL, so longer ones are interleaved
PARSED_BYTES = Limit(640 * 2**20, 20, "bytes", "send fewer rows at a time, or as columns or Arrow")

_GZIP_OR_DEFLATE = (b"\x1f\x8b", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_WALKED_FIELDS, _WALKED_LEAF_FIELDS = 50_000, 16  # in all, and of a message that has none inside it
# The most memory that protobuf was measured to take: for a message inside another, and for each byte of
# a list of integers or of nested messages.
_MESSAGE_BYTES, _LIST_RATE, _NESTED_RATE = 256, 16, 80
_UNEXPANDED = {FieldDescriptor.TYPE_DOUBLE, FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_BOOL}
# These hold lists that are too long to walk, so the bytes that can start an entry are counted instead.
_BYTES_PER_TAG = {
    "latentry.v1.Rows": {0x0A: 140, 0x2A: 200},  # a row, a cell, its name or a list's item; a nested object
    "latentry.v1.Cells": {0x1A: 32},
    "latentry.v1.Files": {0x0A: 32},
}


async def parse_request(
    core: Core, context: RequestContext, kind: type[M], content: bytes, overhead: int = 0
) -> tuple[M, int]:
    """Parse a message that carries rows, and give its size once decompressed. `context` holds its memory.

    `overhead` is the message's `parsing_overhead`, if that has been computed.
    """
    if content.startswith(_GZIP_OR_DEFLATE):
        content, overhead = await _decompress_request(core, content, context.hold), 0
    else:
        context.hold(len(content))
    if len(content) <= LONG_BYTES:
        # grpc.aio hands over one call at a time, a few iterations of the loop apart, even when many have
        # arrived, so each would miss the others' batch. Parsing them back to back is also a tenth quicker.
        await core.executors.debounce()
    if len(content) <= SHORT_BYTES:
        return _deserialise(kind, content), len(content)

    def parse() -> M:
        PARSED_BYTES.check(size := overhead or parsing_overhead(kind, content), "The message", len(content))
        context.hold(size)
        return _deserialise(kind, content)

    return await core.executors.interleave(parse) if len(content) > LONG_BYTES else parse(), len(content)


async def measure_message(core: Core, kind: type[Message], content: bytes) -> tuple[bytes, int]:
    """A stream's message, decompressed if it can be, and its `parsing_overhead`."""
    if content.startswith(_GZIP_OR_DEFLATE):
        try:
            content = await _decompress_request(core, content, lambda _: None)
        except BadRequest:  # `parse_request` meets it again, and the reply reports it
            return content, core.settings.max_message_bytes
    return content, parsing_overhead(kind, content) if len(content) > SHORT_BYTES else 0


async def _decompress_request(core: Core, content: bytes, hold: Callable[[int], object]) -> bytes:
    limit = core.settings.max_message_bytes
    try:
        return decompress(content, min(SHORT_BYTES, limit))
    except TooLarge:
        return await core.executors.unpacking.run(decompress, content, limit, hold)


def parse_message(kind: type[M], content: bytes, limit: int = LONG_BYTES) -> M:
    """Parse a message that carries no rows, and may be `limit` bytes long."""
    return _deserialise(kind, decompress(content, limit))


def decompress(content: bytes, limit: int, hold: Callable[[int], object] = lambda _: None) -> bytes:
    """Decompress a message, if it is compressed, to at most `limit` bytes. `hold` is told of each part."""
    parts, size = [content], len(content)
    if content.startswith(_GZIP_OR_DEFLATE):
        stream, parts, size = zlib.decompressobj(32 + zlib.MAX_WBITS), [], 0
        try:
            # The steps double, since zlib copies the input that each one leaves.
            while size <= limit and (part := stream.decompress(content, min(size + SHORT_BYTES, limit + 1))):
                hold(len(part))
                parts.append(part)
                content, size = stream.unconsumed_tail, size + len(part)
        except zlib.error as error:
            raise BadRequest(f"The message cannot be decompressed ({error}); send it again.") from None
        if size <= limit and not stream.eof:
            raise BadRequest("The compressed message is cut short; send it whole.")
    if size > limit:
        raise TooLarge(f"The message is past the limit of {limit:,} bytes; send less at a time.")
    return b"".join(parts)


def parsing_overhead(kind: type[Message], content: bytes) -> int:
    """A bound on the memory that a message takes once parsed, beyond a copy of its bytes."""
    size, remaining = 0, _WALKED_FIELDS
    messages: deque[tuple[Any, int, int]] = deque([(kind.DESCRIPTOR, 0, len(content))])
    while messages:
        descriptor, at, end = messages.popleft()  # breadth first, so that only long lists are left unwalked
        if costs := _BYTES_PER_TAG.get(descriptor.full_name):
            # A tag may be padded to several bytes, and then its first has the top bit set.
            size += sum(
                cost * content.count(tag | top, at, end) for tag, cost in costs.items() for top in (0, 128)
            )
            continue
        is_nested = any(field.message_type for field in descriptor.fields)
        limit, walked = remaining if is_nested else min(remaining, _WALKED_LEAF_FIELDS), 0
        for number, start, at in islice(find_fields(content, at, end), limit):  # noqa: B020
            walked += 1
            if (field := descriptor.fields_by_number.get(number)) is None:
                continue
            if field.message_type:
                size += _MESSAGE_BYTES
                messages.append((field.message_type, start, at))
            elif field.is_packed and field.type not in _UNEXPANDED:
                size += _LIST_RATE * (at - start)
        remaining -= walked
        if at < end and walked == limit:
            size += (_NESTED_RATE if is_nested else _LIST_RATE) * (end - at)
    return size


def text_field(content: bytes, number: int) -> str:
    """One field of a message that was refused before it was parsed, or "" if it is not readily found."""
    fields = islice(find_fields(content, 0, len(content)), _WALKED_FIELDS)
    found = (content[start:end] for each, start, end in fields if each == number)
    return "" if content.startswith(_GZIP_OR_DEFLATE) else next(found, b"").decode(errors="replace")


def _deserialise(kind: type[M], content: bytes) -> M:
    try:
        return kind.FromString(content)
    except DecodeError:
        raise BadRequest(
            f"The message is not a valid {kind.DESCRIPTOR.full_name}; check the client's stubs."
        ) from None
