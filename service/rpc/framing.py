"""Protobuf's wire format, for adding and finding a long message's fields without handing it to protobuf.

protobuf copies a long field three times while it holds the GIL, which for a large tensor stalls every other
request. On the wire a message is only its fields one after another, so they can be put behind it, and the
one `bytes.join` that remains lets other threads run.
"""

from collections.abc import Iterator, Sequence

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # by wire type


def field(number: int, content: Sequence[bytes]) -> list[bytes]:
    """A serialised field of bytes, or of a message, whose value is `content` joined. It is left in parts."""
    return [_varint(number << 3 | _LENGTH_DELIMITED), _varint(sum(map(len, content))), *content]


def find_fields(content: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its value starts and ends. It stops at damage, as protobuf does."""
    while at < end:
        tag, start = _read_varint(content, at, end)
        if tag & 7 == _VARINT:
            _, at = _read_varint(content, start, end)
        elif tag & 7 == _LENGTH_DELIMITED:
            length, start = _read_varint(content, start, end)
            at = start + length
        else:
            at = start + _FIXED_BYTES.get(tag & 7, 0)
        if at <= end:
            yield tag >> 3, start, at


def _read_varint(content: bytes, at: int, end: int) -> tuple[int, int]:
    """The number, and where it ends: past `end` if it is cut short or too long."""
    number = 0
    for place, digit in enumerate(content[at : at + 10]):
        number |= (digit & 0x7F) << 7 * place
        if digit < 0x80:
            return number, at + place + 1
    return 0, end + 1


def _varint(number: int) -> bytes:
    """Encode a varint: seven bits a byte, the lowest first, with the top bit set if more follow."""
    digits = []
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*digits, number))
