"""Model names, references such as `customers` or `customers@3`, and how column names are compared."""

import re
from typing import NamedTuple
from unicodedata import normalize

from .errors import InvalidOption, quoted

DEFAULT_STORE = "./latentry-store"

# A name becomes a folder, a header and a metric label, so it holds nothing that means something there.
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_-]|\.(?!\.)){0,99}")
_VERSION = re.compile(r"[0-9]{1,9}")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|#")


def validate_name(name: str, noun: str = "model name") -> str:
    """Return `name` if it is safe as one segment of a path in the store, or raise `InvalidOption`."""
    if not _NAME.fullmatch(name):
        raise InvalidOption(
            f"{quoted(name)} is not a valid {noun}; use up to 100 ASCII letters, digits, '-', '_' and '.', "
            "starting with a letter or a digit."
        )
    return name


class Reference(NamedTuple):
    """A model's name and a version of it. No version means the promoted one."""

    name: str
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """Parse `name` or `name@3`."""
        name, at, version = text.partition("@")
        if at and not _VERSION.fullmatch(version):
            raise InvalidOption(f"{quoted(text)} has no version number after '@'; write NAME or NAME@3.")
        return cls(validate_name(name), int(version) if at else None)

    def __str__(self) -> str:
        return self.name if self.version is None else f"{self.name}@{self.version}"


def normalise_text(text: str) -> str:
    """Collapse white space, drop NUL characters and compose accents (NFC)."""
    return normalize("NFC", " ".join(text.replace("\0", "").split()))


def column_key(column: str) -> str:
    """A column's name for loose matching, which ignores case, `_` against space, and a leading `'`."""
    return re.sub(r"[\s_]+", " ", column.casefold().removeprefix("'"))


def name_words(column: str) -> list[str]:
    """The words of a column's name, in lower case: `customerID_2` has `customer` and `id`."""
    return [word.lower() for word in _WORDS.findall(column)]
