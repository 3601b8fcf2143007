"""Numbers, names and lists as a sentence holds them."""

import re
from collections.abc import Sequence

import numpy as np

# XML cannot hold some of these, and the rest would turn the text around them backwards.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def inert(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def clipped(text: str, most: int) -> str:
    """On one line, and at most `most` characters."""
    text = " ".join(inert(text).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def named(name: object) -> str:
    """A user's own word inside a sentence of ours."""
    return f"“{clipped(str(name), 80)}”"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.03 or 0.99 < share < 1 else f"{share:.0%}"


def figure(number: float) -> str:
    """Three digits, or all that come before the point."""
    if abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.3g}" if abs(number) < 1e-5 else np.format_float_positional(number, 3, False, False, "-")


def as_text(value: object) -> str:
    """An option's or a metric's value."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return figure(value) if isinstance(value, float) else "none" if value is None else str(value)


def listed(words: Sequence[str], most: int = 4) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
