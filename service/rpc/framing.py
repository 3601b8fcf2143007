"""Adds long byte fields to a serialised message without handing them to protobuf.

protobuf copies such a field three times while it holds the GIL, which for a large tensor stalls every other
request. On the wire a message is only its fields one after another, so they can be put behind it, and the
one `bytes.join` that remains lets other threads run.
"""

from collections.abc import Sequence

_LENGTH_DELIMITED = 2


def field(number: int, content: Sequence[bytes]) -> list[bytes]:
    """The pieces of a field of bytes, or of a message, whose value is `content` joined."""
    return [_varint(number << 3 | _LENGTH_DELIMITED), _varint(sum(map(len, content))), *content]


def _varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first; the top bit says that more follow."""
    digits = []
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*digits, number))
