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
    """To a running service it is a store that is away: what is loaded goes on serving, and jobs wait."""


class NewerVersion(BrokenBundle):
    """Unlike a damaged version, it may not be removed or replaced."""


def format_in(content: bytes, url: str) -> int:
    """The format that a store's marker gives, which must be one that this program knows."""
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
    """A manifest as plain JSON. A field that the block finds absent or wrong is reported as damage."""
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
