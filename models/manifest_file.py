"""`manifest.json` as plain JSON. A listing reads it so, and loads neither pydantic nor numpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from ..api.errors import BrokenBundle

FORMAT = 1


@contextmanager
def manifest_fields(content: bytes, reference: str) -> Iterator[dict[str, Any]]:
    """The file's fields. One that the block finds absent or wrong is reported as damage."""
    try:
        fields = orjson.loads(content)
        if fields["format"] > FORMAT:
            raise BrokenBundle(
                f"The model {reference} is stored in format {fields['format']} and this program reads "
                f"up to format {FORMAT}; upgrade Latentry."
            )
        yield fields
    except (ValueError, KeyError, TypeError) as error:
        raise BrokenBundle(
            f"The manifest of {reference} is damaged; restore it, or promote another version."
        ) from error
