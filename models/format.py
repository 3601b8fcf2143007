"""The number of the stored format, and the refusal of a later one. docs/store.md has the rule for raising it.

A store's marker covers all that it holds. A manifest repeats the number, as it also travels on its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from ..api.errors import BrokenBundle, Unavailable

FORMAT = 2

MARKER_KEY = "latentry.json"
MARKER = orjson.dumps({"format": FORMAT})


class NewerStore(Unavailable):
    """The store is in a newer format. As in an outage, loaded models go on serving, and jobs wait."""


class NewerVersion(BrokenBundle):
    """A version is in a newer format. Unlike a damaged one, it may not be removed or replaced."""


def parse_marker(content: bytes, url: str) -> int:
    """The format that a store's marker gives, or `NewerStore` if this program does not know it."""
    try:
        if (number := orjson.loads(content)["format"]) > FORMAT:
            raise NewerStore(_too_new(f"The store {url}", number))
        return number
    except (ValueError, KeyError, TypeError):
        raise Unavailable(
            f"The file {MARKER_KEY} in {url} gives no format; restore it, or name another store."
        ) from None


@contextmanager
def manifest_fields(content: bytes, reference: str) -> Iterator[dict[str, Any]]:
    """Yield a manifest as plain JSON. A missing or wrong field in the block raises `BrokenBundle`."""
    try:
        fields = orjson.loads(content)
        if fields["format"] > FORMAT:
            raise NewerVersion(_too_new(f"The model {reference}", fields["format"]))
        yield fields
    except (ValueError, KeyError, TypeError) as error:
        raise BrokenBundle(
            f"The manifest of {reference} is damaged; restore it, or promote another version."
        ) from error


def _too_new(subject: str, number: int) -> str:
    return f"{subject} is in format {number}, and this program knows up to format {FORMAT}; upgrade Latentry."
